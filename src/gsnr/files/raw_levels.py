"""What a RAW file's tags leave out, read from its counts: where they saturate, and how its greens differ."""

import numpy as np

_SAMPLE = 1 << 18  # sites
_PLATEAU = 0.02  # the width of a pile of saturated counts, as a share of the range
_LOWEST_WHITE = 2 / 3  # of the stated range
_LEAST_SITES = 16  # fewer may be hot pixels, or chance
_MAX_IMBALANCE = 0.1  # of either green from their mean; more than this is the scene's doing
_FIT_STEPS = 8
_BAND_ROWS = 128


def saturation_level(sites: list[np.ndarray], greens: list[int], black: float, white: float) -> float:
    """The count at which the four `sites` stop rising: `white`, unless they pile up below it.

    A bright, even subject piles up too. But it is noisy, and it gives each colour a different count.
    """
    width = _PLATEAU * (white - black)
    bright = [site[site > black + _LOWEST_WHITE * (white - black)] for site in sites]
    if min(bright[green].size for green in greens) < _LEAST_SITES:
        return white
    top = min(float(np.partition(bright[green], -_LEAST_SITES)[-_LEAST_SITES]) for green in greens)
    piles = [values[values > top - width] for values in bright]
    piled = [
        pile.size >= _LEAST_SITES
        and pile.size > 2 * np.count_nonzero((values <= top - width) & (values > top - 2 * width))
        and np.median(pile) < top + width
        for pile, values in zip(piles, bright, strict=True)
    ]
    if not all(piled[green] for green in greens):
        return white
    pile, sample = np.concatenate([piles[green] for green in greens]), _sampled(sites[greens[0]])
    below = (sample[:, 1:] <= top - width) & (sample[:, :-1] <= top - width)
    is_noisy = np.count_nonzero(below & (sample[:, 1:] != sample[:, :-1])) > np.count_nonzero(below) / 2
    if sum(piled) == len(greens) and not (is_noisy and np.mean(pile == top) > 0.5):
        return white
    # Pixels saturate at slightly different counts, and all of them must come out white.
    level = np.median(pile)
    return min(white, float(level - 4 * np.median(np.abs(pile - level))))


def equalise_greens(mosaic: np.ndarray, first_green: int) -> None:
    """Scale the two greens of a balanced `mosaic`, in place, to their mean response.

    `first_green` is the column of the top row's first green. Light leaks between neighbours by an amount
    that depends on its angle, so the ratio may vary slowly across the frame.
    """
    upper, lower = mosaic[::2, first_green::2], mosaic[1::2, 1 - first_green :: 2]
    height, width = min(len(upper), len(lower)), min(upper.shape[1], lower.shape[1])
    if min(height, width) < _LEAST_SITES:
        return
    step = max(1, round((height * width / _SAMPLE) ** 0.5))
    rows, columns = np.mgrid[1 : height - 1 : step, 1 : width - 1 : step].reshape(2, -1)
    # Both means are centred on the same point and equally wide, so that slope and curvature cancel.
    near = np.array([upper[rows + down, columns + right - first_green] for down, right in np.ndindex(2, 2)])
    around = np.array([lower[rows + down - 1, columns + right - 1] for down, right in np.ndindex(3, 3)])
    first, second = near.mean(0), np.outer([1, 6, 1], [1, 6, 1]).ravel() / 64 @ around
    level, detail = (first + second) / 2, np.ptp(near, axis=0) + np.ptp(around, axis=0)
    usable = (level > 0) & (np.maximum(near.max(0), around.max(0)) < 1 - _MAX_IMBALANCE)
    if np.count_nonzero(usable) < _LEAST_SITES**2:
        return
    usable[usable] = (contrast := detail[usable] / level[usable]) <= np.median(contrast)
    y, x = 2 * rows[usable] / height - 1, 2 * columns[usable] / width - 1
    fit = _robust_fit(np.stack(_quadratic(y, x), 1), ((first - second) / 2)[usable] / level[usable])
    for site, sign in ((upper, 1), (lower, -1)):
        across = (2 * np.arange(site.shape[1]) / width - 1).clip(x.min(), x.max())
        for top in range(0, len(site), _BAND_ROWS):
            band = site[top : top + _BAND_ROWS]
            down = (2 * (top + np.arange(len(band))[:, None]) / height - 1).clip(y.min(), y.max())
            imbalance = sum(weight * term for weight, term in zip(fit, _quadratic(down, across), strict=True))
            band /= 1 + sign * np.clip(imbalance, -_MAX_IMBALANCE, _MAX_IMBALANCE)


def _sampled(site: np.ndarray) -> np.ndarray:
    return site[:: max(1, site.size // _SAMPLE)]


def _quadratic(y: np.ndarray, x: np.ndarray) -> list[np.ndarray]:
    return [np.ones_like(x), y, x, y * y, y * x, x * x]


def _robust_fit(terms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Least squares with Cauchy weights. All terms but the first stay small unless the data insist."""
    fit = np.zeros(terms.shape[1])
    fit[0] = np.median(values)
    for _ in range(_FIT_STEPS):
        errors = values - terms @ fit
        scale = 3 * np.median(np.abs(errors))
        if not scale:
            break
        weighted = terms.T / (1 + (errors / scale) ** 2)
        prior = np.diag([0.0] + [(scale / (_MAX_IMBALANCE / 10)) ** 2] * (len(fit) - 1))
        fit = np.linalg.solve(weighted @ terms + prior, weighted @ values)
    return fit
