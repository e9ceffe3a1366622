"""Eigenpairs of a diagonal matrix on the hyperplane at right angles to one row, for many at once.

The eigenvalues are the roots of Σ h² / (λ − μ), one between each two neighbouring λ, and the eigenvectors
are h / (λ − μ). A root is held as its distance from the nearer λ, so that no digits are lost however close
it lies. This takes b operations for a root, where a general solver takes b² for each.
"""

import numpy as np

_SETTLED = 1e-12  # a root that round-off keeps moving by more than this is left to a general solver
_STEPS = 16


def _next_offset(
    own: np.ndarray, span: np.ndarray, offset: np.ndarray, rest: np.ndarray, slope: np.ndarray
) -> np.ndarray:
    """The root when the nearer pole is kept exactly, and the rest is one pole at `span` plus a constant."""
    far = slope * (span - offset) ** 2
    level = (rest - slope * (span - offset)) * span
    middle, root = level + own + far, np.sqrt((level - own + far) ** 2 + 4 * own * far)
    return span * np.where(middle > 0, 2 * own / (middle + root), (middle - root) / (2 * level))


def _offsets(poles: np.ndarray, weights: np.ndarray, own: np.ndarray, span: np.ndarray) -> np.ndarray:
    """Roots between a pole of weight `own` at zero and one at `span`; NaN for one that does not settle."""
    found, columns, offset = np.full(len(span), np.nan), np.arange(len(span)), span / 2
    for _ in range(_STEPS):
        distance = poles - offset
        terms = weights / distance
        rest = terms.sum(0)
        before, offset = (
            offset,
            _next_offset(own, span, offset, rest, np.divide(terms, distance, terms).sum(0)),
        )
        moving = np.abs(offset - before) > _SETTLED * np.abs(offset)
        found[columns] = np.where(moving, np.nan, offset)
        if not moving.any():
            break
        if moving.mean() < 0.6:
            poles, weights, own, span, offset, columns = (
                part.compress(moving, -1) for part in (poles, weights, own, span, offset, columns)
            )
    return found


def constrained_eigenpairs(
    diagonal: np.ndarray, row: np.ndarray, count: int, least_gap: float
) -> tuple[np.ndarray, np.ndarray]:
    """The `count` lowest eigenvalues (count, G) and unit vectors (b, count, G), from arrays (b, G).

    The values are NaN for a problem that needs a general solver: one with a zero in its row, or with
    diagonal entries closer than `least_gap`.
    """
    weights, order = row**2, diagonal.argsort(0)
    ascending, ranked = (np.take_along_axis(part, order, 0) for part in (diagonal, weights))
    lower, upper = ascending[:count], ascending[1 : count + 1]
    with np.errstate(all="ignore"):
        from_lower = (weights[:, None] / (diagonal[:, None] - (lower + upper) / 2)).sum(0) > 0
        origin = np.where(from_lower, lower, upper)
        own = np.where(from_lower, ranked[:count], ranked[1 : count + 1])
        span = np.where(from_lower, upper, lower) - origin
        poles = diagonal[:, None] - origin
        others = weights[:, None] * (poles != 0)
        offset = _offsets(
            poles.reshape(len(row), -1), others.reshape(len(row), -1), own.ravel(), span.ravel()
        ).reshape(span.shape)
        vectors = np.divide(row[:, None], np.subtract(poles, offset, poles), poles)
        lengths = np.sqrt(np.einsum("bkg,bkg->kg", vectors, vectors))
        vectors /= lengths
    regular = np.isfinite(lengths).all(0) & (np.diff(ascending, axis=0) > least_gap).all(0) & row.all(0)
    return np.where(regular, origin + offset, np.nan), vectors
