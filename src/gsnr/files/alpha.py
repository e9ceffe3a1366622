"""Restoring a picture with transparency: its colours and its opacity each on their own."""

from dataclasses import replace

import numpy as np

from gsnr.files.picture import Picture

_FAINT = 1 / 4  # below this share of the greatest opacity, editors store a colour only roughly
_MAX_RINGING = 0.015  # RMS beside the outline; twice the most that a matching instrument leaves
_RIPPLE = 0.04  # a step this close to either end of the range has arrived there


def bled(picture: Picture) -> Picture:
    """The `picture` with the visible colours spread under its transparent pixels, ready to be restored.

    What lies under them is arbitrary, often black, and its edge would ring into view. This is the
    premultiplied picture laid over its own local mean, so nothing has to be divided by alpha afterwards.
    """
    alpha = picture.alpha
    if alpha is None or alpha.min() >= _FAINT * alpha.max():
        return picture
    weights = (alpha / (_FAINT * alpha.max())).clip(0, 1).astype(picture.pixels.real.dtype, copy=False)
    return replace(picture, pixels=_push_pull(np.where(weights > 0, picture.pixels, 0) * weights, weights))


def has_outline(picture: Picture) -> bool:
    """Whether the `picture` has an opacity that varies, and so is worth restoring."""
    return picture.alpha is not None and bool(picture.alpha.min() < picture.alpha.max())


def with_restored_alpha(result: Picture, restored: np.ndarray) -> Picture:
    """The `result` of `with_pixels`, with the alpha that was `restored` by the same operator as its colours.

    Where the opacity was flat it stays exactly so. An outline that was cut after the blur rings when it is
    deblurred, and a page on which it does keeps the alpha that it had.
    """
    if result.alpha is None:
        return result
    pairs = zip(result.alpha[:, 0], restored.reshape(result.alpha.shape)[:, 0], strict=True)
    return replace(result, alpha=np.stack([_without_ringing(*pair) for pair in pairs])[:, None])


def _without_ringing(plain: np.ndarray, sharp: np.ndarray) -> np.ndarray:
    from scipy.ndimage import maximum_filter, minimum_filter

    varies = maximum_filter(plain, 3) > minimum_filter(plain, 3)
    beside = maximum_filter(varies, 5) & ~varies
    low, high, change = plain.min(), plain.max(), np.abs(sharp - plain)
    if beside.any() and np.sqrt(np.mean(change[beside] ** 2)) > _MAX_RINGING * (high - low):
        return plain
    ripple = _RIPPLE * (high - low)
    step = maximum_filter(change, 9) > ripple  # a gentle ramp keeps its faint end
    ends = [~varies, step & (sharp < low + ripple), step & (sharp > high - ripple)]
    return np.select(ends, [plain, low, high], sharp.clip(0, 1))


def _push_pull(weighted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Make up each weight to one from a pyramid of weighted means of (pages, C, H, W)."""
    mean = weighted / np.maximum(weights, np.finfo(weights.dtype).tiny)
    height, width = weights.shape[2:]
    if height == width == 1 or weights.min() >= 1:
        return mean
    coarse = _doubled(_doubled(_push_pull(_block_sums(weighted), _block_sums(weights)), 2), 3)
    share = np.minimum(weights, 1)
    return share * mean + (1 - share) * coarse[..., :height, :width]


def _block_sums(planes: np.ndarray) -> np.ndarray:
    for axis in (2, 3):
        planes = np.add.reduceat(planes, np.arange(0, planes.shape[axis], 2), axis)
    return planes


def _doubled(planes: np.ndarray, axis: int) -> np.ndarray:
    """Linear interpolation to twice the samples."""
    fine = np.arange(2 * planes.shape[axis])
    near, far = (planes.take(at // 2, axis, mode="clip") for at in (fine, fine + 2 * (fine % 2) - 1))
    return 0.75 * near + 0.25 * far
