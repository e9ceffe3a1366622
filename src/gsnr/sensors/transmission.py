"""From a tomograph's counts to line integrals. Each function takes one slice's views × detector."""

from collections.abc import Callable

import numpy as np

_RIM = 0.02  # of the detector, at each end, where the open beam is looked for
_AIR = 0.05  # the most by which the open beam drifts, as a line integral
_ALIKE = 2  # neighbouring views whose errors are much the same
_SHARPEST = 400  # keeps stripes narrow, since a broad one cannot be told from the object
_OPAQUE = 30  # no beam survives a longer line integral
LEAST_VIEWS = 60  # with fewer, the object's own traces pass for the detector's faults


def _rims(y: np.ndarray) -> np.ndarray:
    """The mean at each end of each view, (views, 2)."""
    rim = max(round(_RIM * y.shape[1]), 1)
    return np.stack([y[:, :rim].mean(1), y[:, -rim:].mean(1)], 1)


def are_counts(y: np.ndarray) -> bool | None:
    """Whether the object is a shadow on a bright ground. None if neither end of the detector can tell."""
    y = np.nan_to_num(y, nan=0, posinf=0, neginf=0)
    (low, middle, high), ends = np.quantile(y, [0.001, 0.5, 0.98]), _rims(y).mean(0)
    if low > -0.05 * high and ends.max() > max(y.mean(), middle - 0.1 * (high - low)):
        return True
    return None if high > _OPAQUE and ends.min() > 0.2 * high else False


def is_cut_off(y: np.ndarray) -> bool:
    """Whether the object behind these line integrals reaches beyond the detector."""
    return bool(np.quantile(abs(_rims(y)), 0.9, axis=0).max() > 0.2 * np.quantile(abs(y), 0.99) > 0)


def filled(y: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    """With the `unknown` values interpolated along the detector. A view with no other value stays zero."""
    y, places = np.where(unknown, 0, y), np.arange(y.shape[1])
    for view in np.flatnonzero(unknown.any(1) & ~unknown.all(1)):
        y[view] = np.interp(places, places[~unknown[view]], y[view, ~unknown[view]])
    return y


def line_integrals(counts: np.ndarray, dark: np.ndarray | float, flat: np.ndarray | None) -> np.ndarray:
    """−log of the share of the beam that passed. With no `flat`, the detector's ends show the open beam."""
    light = counts - dark
    with np.errstate(divide="ignore", invalid="ignore"):
        # No count at all is a ray that was all but stopped where its neighbours are dark too.
        least = 0.5 * np.min(light, where=light > 0, initial=np.inf)
        around = np.maximum(np.roll(light, 1, 1), np.roll(light, -1, 1))
        starved = (light <= 0) & (around < min(20 * least, 0.1 * np.nanmedian(np.fmax.reduce(light, 1))))
        y = -np.log(np.where(starved, least, light) / (1 if flat is None else flat - dark))
    y = filled(y, ~np.isfinite(y))
    if len(y) >= LEAST_VIEWS:
        y = filled(y, _zingers(y))
    rims = _rims(y)
    if flat is None:
        y, rims = (values - np.quantile(rims, 0.3, axis=0).min() for values in (y, rims))
    # The beam drifts between the flats and the views, which shows wherever an end is clear of the object.
    ends, noise = rims.min(1), np.median(np.abs(np.diff(rims, axis=0))) if len(y) > 1 else 0.0
    if np.abs(np.median(ends)) > _AIR + noise or np.abs(np.median(ends)) > 0.1 * np.quantile(y, 0.99):
        return y
    both = np.abs(rims[:, 0] - rims[:, 1]) < 4 * noise
    drift = np.where(both, rims.mean(1), ends)
    drifts = rims.std(0).all() and np.corrcoef(rims.T)[0, 1] > 0.7  # noise alone would differ at the two ends
    return y - (drift[:, None] if drifts else np.median(drift))


def _zingers(y: np.ndarray) -> np.ndarray:
    """Where a stray photon struck the sensor, and made one ray far brighter than all around it."""
    views, width = y.shape
    padded = np.pad(y, 1, "reflect")
    around = [padded[i : i + views, j : j + width] for i, j in np.ndindex(3, 3) if (i, j) != (1, 1)]
    low, high = np.min(around, 0), np.max(around, 0)
    return low - y > 2 * (high - low) + 0.05


def without_stripes(y: np.ndarray, centre: float | None) -> tuple[np.ndarray, int]:
    """Without the faults of single detector pixels, which would become rings; and how many were dead.

    A ring in the object leaves a stripe on both sides of the `centre`, so such pairs stay.
    """
    views, width = y.shape
    if views < LEAST_VIEWS or width < 16 or not y.any():
        return y, 0
    places = np.arange(width)

    def mirrored(values: np.ndarray) -> np.ndarray:
        return 0 * values if centre is None else np.interp(2 * centre - places, places, values, 0, 0)

    dead = _dead(y, mirrored)
    y = filled(y, np.broadcast_to(dead, y.shape))
    return y - _offsets(y, mirrored).astype(y.dtype), int(dead.sum())


def _dead(y: np.ndarray, mirrored: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The pixels that stand out from their neighbours by an amount that changes, but lasts for many views."""
    views, padded = len(y), np.pad(y, ((0, 0), (2, 2)), "reflect")
    standing, bends = y - _running_median(y, 5), np.diff(padded[:, 1:-1], 2)
    spells = [slice(start, start + views // 6) for start in range(0, views - views // 6 + 1, views // 12)]
    height, unrest, usual, step = (
        np.array([np.median(abs(one[spell]), 0) for spell in spells])
        for one in (standing, standing - np.median(standing, 0), bends, padded[:, 4:] - padded[:, :-4])
    )
    least = 1.5 * _running_median(usual, 15) + 2e-3 * np.abs(y).max()
    # The rim of a shell lingers on one pixel too, but it has matter on one side and none on the other.
    faulty = (unrest > least) & (height > least + 1.5 * step)
    # A thin wall has none on either side, but it visits the pixels nearby, or its other side lies opposite.
    worst, peaks = unrest.max(0), np.pad(np.quantile(abs(standing), 0.98, 0), 2)
    visited = 2 * np.maximum(peaks[4:], peaks[:-4]) > height.max(0)
    return faulty.any(0) & ~visited & (worst > 3 * mirrored(worst))


def _offsets(y: np.ndarray, mirrored: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """What a wrong gain adds to each pixel. It bends every view alike; the object's bends come and go."""
    from scipy.ndimage import maximum_filter1d, uniform_filter
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import spsolve

    bends, width = np.diff(y.astype(np.float64), 2), y.shape[1]
    spread = uniform_filter((bends - np.median(bends, 0)) ** 2, (9, 3))
    weights = 1 / (spread + 0.3 * np.median(spread) + (1e-4 * float(np.abs(y).max())) ** 2)
    bend, variance = (weights * bends).sum(0) / weights.sum(0), _ALIKE / weights.sum(0)
    # The wall of a tube that stands a little off the axis bends many views alike, but not all.
    change = np.var([np.median(spell, 0) for spell in np.array_split(bends, 6)], 0)
    variance += (change / 3 - np.median(change)).clip(0)
    usual = (np.median(np.abs(bend)) / 0.6745) ** 2
    other = mirrored(np.pad(bend, 1))[1:-1]
    stands_out = bend**2 > 12 * np.maximum(usual, variance)
    ring = maximum_filter1d(stands_out & (abs(bend - other) < 0.4 * abs(bend + other)), 5)
    precision = ~ring / (variance + usual / _SHARPEST)
    second = diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(width - 2, width))
    offsets, prior = np.pad(bend * stands_out, 1), max(usual - np.median(variance), 0.01 * usual) / 6 + 1e-30
    for _ in range(3):  # a few pixels are far worse than the rest
        normal = second.T @ diags_array(precision) @ second + diags_array(1 / (prior + offsets**2 / 4))
        offsets = spsolve(normal.tocsc(), second.T @ (precision * bend))
    return offsets


def _running_median(y: np.ndarray, size: int) -> np.ndarray:
    """Along each row. SciPy's filter is many times quicker on one long line."""
    from scipy.ndimage import median_filter

    padded = np.pad(y, ((0, 0), (size // 2,) * 2), "reflect")
    return median_filter(padded.ravel(), size).reshape(padded.shape)[:, size // 2 : -(size // 2)]
