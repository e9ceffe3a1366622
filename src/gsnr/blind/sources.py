"""The PSF of a field of stars or beads, flat or in 3-D: the median of its lone sources."""

import numpy as np
import scipy

from gsnr.files.psf import clean_psf

_CLEAR = 12  # standard deviations of the sky
_MOST, _LEAST = 60, 3  # sources
_SKY = 0.8  # the least share of the field that is near the sky's level
_REACH = 3.5  # widths at half the peak
_ALIKE = 0.93  # the correlation of a source with the median of all
_CANDIDATES = 400


def _widths(light: np.ndarray, peak: np.ndarray) -> list[int]:
    """Along each axis, the run of pixels above half of a source's peak."""
    runs = []
    for axis, at in enumerate(peak):
        line = light[*peak[:axis], :, *peak[axis + 1 :]]
        low = np.r_[-1, np.flatnonzero(line < line[at] / 2), len(line)]
        runs.append(int(low[low > at].min() - low[low < at].max() - 1))
    return runs


def _centred(stamp: np.ndarray) -> np.ndarray:
    core = (stamp - stamp[tuple(side // 2 for side in stamp.shape)] / 3).clip(0)
    labels = scipy.ndimage.label(core)[0]
    centre = scipy.ndimage.center_of_mass(core * (labels == labels[tuple(side // 2 for side in stamp.shape)]))
    return scipy.ndimage.shift(stamp, np.array(stamp.shape) // 2 - centre, mode="nearest")


def psf_of_sources(values: np.ndarray, clipped: np.ndarray) -> tuple[np.ndarray, int] | None:
    """The PSF and the number of sources behind it, or None if `values` are no such field."""
    few = values.ravel()[:: values.size // 2**18 | 1]
    sky = np.median(few)
    noise = max(1.48 * np.median(abs(few - sky)), 1e-4 * (values.max() - sky))
    if np.mean(abs(few - sky) < 4 * noise) < _SKY or values.max() - sky < _CLEAR * noise:
        return None
    light = np.float32(values - sky)
    smooth = scipy.ndimage.uniform_filter(light, 3)
    peaks = np.argwhere((smooth > _CLEAR / 2 * noise) & (smooth == scipy.ndimage.maximum_filter(smooth, 5)))
    peaks = peaks[np.argsort(-smooth[*peaks.T])[:_CANDIDATES]]
    if len(peaks) < _LEAST:
        return None
    widths = np.array([_widths(smooth, peak) for peak in peaks])
    # Galaxies and clumps are wider than points, and never narrower.
    narrow = np.quantile(widths[: max(len(peaks) // 2, _LEAST)], 0.3, axis=0)
    reach = np.minimum(np.ceil(_REACH * narrow), (np.array(light.shape) - 1) // 3).astype(int)
    stamps: list[np.ndarray] = []
    for peak, width in zip(peaks, widths, strict=True):
        start, stop = np.maximum(peak - reach, 0), np.minimum(peak + reach + 1, light.shape)
        where = tuple(map(slice, start, stop, strict=True))
        cut = np.c_[start - peak + reach, peak + reach + 1 - stop]  # wings beyond the frame count as dark
        lone = (cut.max(1) <= reach / 2).all() and (width <= 1.25 * narrow + 0.5).all()
        if lone and len(stamps) < _MOST and not clipped[where].any():
            stamps.append(_centred(np.pad(light[where], cut)))
    if len(stamps) < _LEAST:
        return None
    each = np.array(stamps).reshape(len(stamps), -1)
    heights = each[:, each.shape[1] // 2, None]
    usual = np.median(each / heights, 0)
    core = usual > 0.05
    alike = each[:, core] @ usual[core] > _ALIKE * np.linalg.norm(each[:, core], axis=1) * np.linalg.norm(
        usual[core]
    )
    if alike.sum() < max(_LEAST, 0.6 * len(each)) or core.mean() > 0.3:
        return None
    # A median forgets the neighbours, and its weights favour the sources with the least noise.
    weights = np.minimum(heights[alike, 0], np.quantile(heights[alike], 0.75)).astype(float) ** 2
    median = np.quantile((each / heights)[alike], 0.5, 0, method="inverted_cdf", weights=weights)
    psf = clean_psf(median.reshape(2 * reach + 1))[0].clip(0)
    return psf / psf.sum(), int(alike.sum())
