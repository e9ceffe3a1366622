"""Tells the light of a measured PSF from the camera's background and noise."""

from dataclasses import dataclass

import numpy as np

_LEAST_SIDE = 7  # a smaller picture has no room for a background
_FAR = 0.2  # the share of the pixels, farthest from the light, that shows the background
_MOST = 2 / 3  # more of the background than noise that was cut off at zero leaves at one value
_PRECISION = 1e-6  # of the range: below this lies the rounding of floats
_CLEAR = 3  # standard deviations
_LIKELY = 2  # standard deviations, which is enough beside light that is already certain
_SVD_SIDE = 256
_SCALES = (2, 4, 8)  # Gaussian sigmas in pixels, at which ever fainter wings are looked for


@dataclass(frozen=True, eq=False)
class Floor:
    """What a picture of a PSF shows where there is no light. Errors are standard deviations."""

    where: np.ndarray
    level: float
    noise: float
    smooth_noise: float
    """The noise that is left by `smoothed(values, 1)`, which is more if neighbours share theirs."""
    level_error: float

    @property
    def least_peak(self) -> float:
        """The smoothed height that noise alone does not reach."""
        return 4 * _CLEAR * self.smooth_noise


def smoothed(values: np.ndarray, sigma: float) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(values, sigma * (np.array(values.shape) > 1), mode="constant")


def floor_of(kernel: np.ndarray) -> Floor | None:
    """The background of a measured `kernel`, or None if its rim is the kernel's own."""
    if min(kernel.shape[-2:]) < _LEAST_SIDE:
        return None
    far = _far_from_light(kernel)
    rim, span = kernel[far], np.ptp(kernel)
    level = np.median(rim)
    spread, step = _spread(rim - level), np.diff(np.unique(kernel)).min(initial=span)
    if np.mean(np.abs(rim - level) <= 1e-9 * span) > _MOST:
        if level <= _PRECISION * span or level - kernel.min() > span / 20:
            return None
        if np.mean(np.abs(kernel - level) <= span / 1000) < 1.5 * _FAR:  # the last step of rounded wings
            return None
    elif not _is_noisy(kernel, far, level, spread, step):
        return None
    rim = rim[np.abs(rim - level) <= 2 * _CLEAR * spread + 1.5 * step]
    level, noise = rim.mean(), max(rim.std(), _PRECISION * span)
    white = noise * (2 * np.sqrt(np.pi)) ** (-np.count_nonzero(np.array(kernel.shape) > 1) / 2)
    found = _spread(smoothed(kernel - level, 1)[far])
    return Floor(far, level, noise, np.clip(found, white, noise), noise / np.sqrt(rim.size))


def without_spikes(light: np.ndarray, noise: float) -> tuple[np.ndarray, int]:
    """The `light` with pixels that tower over all their neighbours replaced, and how many there were."""
    from scipy.ndimage import maximum_filter, uniform_filter

    around = np.ones((3, 3), bool)
    around[1, 1] = False
    planes = (-2, -1)
    highest = maximum_filter(np.abs(light), footprint=around, mode="constant", axes=planes)
    # The brightest pixel of a spot half a pixel wide has 7 times its neighbours' light.
    spikes = np.abs(light) > 8 * (highest - _CLEAR * noise).clip(0) + 2 * _CLEAR * noise
    others = np.where(spikes, 0, light)
    return np.where(spikes, uniform_filter(others, 3, axes=planes) * 9 / 8, light), int(spikes.sum())


def above_noise(light: np.ndarray, core: np.ndarray, floor: Floor) -> np.ndarray:
    """The `light` that joins the `core`: each part smoothed just enough to stand clear of the noise.

    A threshold alone would cut off the wings, which are faint but can hold most of the light.
    """
    from scipy.ndimage import binary_dilation, binary_propagation, label

    smooth = smoothed(light, 1)
    clear = smooth > _CLEAR * floor.smooth_noise
    kept = binary_propagation(core, mask=clear | core)
    spots, _ = label(clear & ~kept)
    strays = np.isin(spots, spots[(smooth > floor.least_peak) & (spots > 0)])
    usable = ~binary_dilation(strays, iterations=2)
    cleaned = np.where(kept, light, 0)
    axes = np.count_nonzero(np.array(light.shape) > 1)
    for scale in _SCALES:
        rest = usable & ~kept
        share = np.maximum(smoothed(rest.astype(float), scale), 1e-9)
        mean = smoothed(light * rest, scale) / share
        error = np.hypot(floor.smooth_noise / np.sqrt(share * scale**axes), floor.level_error)
        error = np.maximum(error, _spread(mean[floor.where]))  # a real background is not quite even
        grown = binary_dilation(kept, iterations=2 * scale, mask=mean > _LIKELY * error)
        cleaned, kept = np.where(grown & ~kept, mean, cleaned), grown
    return cleaned


def _far_from_light(kernel: np.ndarray) -> np.ndarray:
    """Measured within the planes and near the focus: further out, a defocused cone lights the corners too."""
    from scipy.ndimage import median_filter

    planes = kernel.reshape(-1, *kernel.shape[-2:])
    focus = median_filter(planes, 2, axes=(1, 2)).max((1, 2)).argmax() if len(planes) > 1 else 0
    from_focus = np.abs(np.arange(len(planes)) - focus)
    near = from_focus <= max(len(planes) * _FAR / 2, 1)
    plane = median_filter(planes[near].mean(0), 3)
    energy = (plane - np.median(plane)).clip(0) ** 2
    places = np.indices(plane.shape)
    centre = (places * energy).sum((1, 2)) / energy.sum() if energy.any() else np.array(plane.shape) // 2
    distance = np.hypot(*(places - centre[:, None, None]))
    return (near[:, None, None] & (distance >= np.quantile(distance, 1 - _FAR))).reshape(kernel.shape)


def _is_noisy(kernel: np.ndarray, far: np.ndarray, level: float, spread: float, step: float) -> bool:
    """Whether the `far` pixels, which lie about `level` with this `spread`, carry a camera's noise.

    `step` is the least difference between two values, whose rounding is no such noise.
    """
    if np.allclose(kernel, np.flip(kernel), rtol=0, atol=_PRECISION * np.ptp(kernel)):
        return False
    # Fourth differences along rows and columns keep the size of white noise, and little of smooth wings.
    differences = np.diff(np.diff(kernel, 4, -1), 4, -2) / 70
    rough = _spread(np.pad(differences, [(0, 0)] * (kernel.ndim - 2) + [(2, 2)] * 2, "symmetric")[far])
    # Noise has full rank. Symmetric, separable and band-limited kernels do not, however they ripple.
    plane = kernel[np.unravel_index(kernel.argmax(), kernel.shape)[:-2]][:_SVD_SIDE, :_SVD_SIDE]
    random = np.quantile(np.linalg.svdvals(plane), 0.25) / (0.4 * np.sqrt(max(plane.shape)))
    rounding = max(step / 2, _PRECISION * np.ptp(kernel))
    if random < min(rough, spread) / 4 or min(rough, spread, 1.2 * random) < rounding:
        return False
    # With no offset under it, a rim that is not mostly noise is the kernel's own.
    return level > _CLEAR * spread or spread / 2 < min(
        rough, 2 * random, np.quantile(np.abs(kernel[far] - level), 0.75)
    )


def _spread(deviations: np.ndarray) -> float:
    """A standard deviation that ignores a tenth of outliers, and holds for whole counts too."""
    sizes = np.abs(deviations)
    return float(np.sqrt(np.mean(np.minimum(sizes, 2 * np.quantile(sizes, 0.85)) ** 2)))
