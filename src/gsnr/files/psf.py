"""Makes a blur kernel of a picture of a bead or a star, and leaves a computed kernel as it is."""

import numpy as np
from numpy.typing import ArrayLike

from gsnr.errors import InputError
from gsnr.files.psf_noise import Floor, above_noise, floor_of, smoothed, without_spikes

_EMPTY = 0.05  # a row with this share of another's energy is empty beside it
_CORE = 0.15  # of the peak: the part of a bead that is clear enough to place it by
_LOPSIDED = 0.12  # the most of a bead's light that has no counterpart across its centre
_STRAY = 0.05  # of the peak: brighter than the lopsided lobes of an aberrated lens
_LEAST_SHIFT = 0.05  # pixels


def clean_psf(kernel: ArrayLike) -> tuple[np.ndarray, list[str]]:
    """The kernel behind a measured PSF, and a short phrase for each thing that was done to it.

    A `kernel` of two or three axes, z first, is moved out of the corner layout of FFT code. If it then lies
    on a flat background or on noise it loses them, with hot pixels and other beads, and is cropped to odd
    sides. A bead is centred; a camera shake stays where it is. The values keep their units, and a kernel
    that needs none of this comes back with the same values and shape, and no phrases.
    """
    values = np.asarray(kernel)
    if values.ndim not in (2, 3) or values.dtype.kind not in "biuf" or not values.size:
        raise InputError(f"the PSF is {values.dtype} of shape {values.shape}; give a real 2-D or 3-D one")
    if not np.isfinite(values).all():
        raise InputError("the PSF holds NaN or infinity; replace them with numbers")
    values, notes = values.astype(np.float64), []
    if axes := _corner_axes(values):
        values = np.fft.fftshift(values, axes)
        notes.append("centre moved from the corners")
    _check_depth_first(values)
    floor = floor_of(values)
    if floor is None:
        return values, notes
    light, spikes = without_spikes(values - floor.level, floor.noise)
    height = smoothed(light, 1).max()
    if height <= floor.least_peak:
        return values, notes
    if abs(floor.level) > floor.noise / 2:
        notes.append(f"background of {100 * floor.level / light.max():.2g}% of the peak removed")
    if spikes:
        notes.append(f"{spikes} hot or dead pixel{'s' * (spikes > 1)} removed")
    return _isolated(light, floor, notes), notes


def _check_depth_first(kernel: np.ndarray) -> None:
    """A lens's PSF is round within a slice. One that is round across its first two axes has z last."""
    if kernel.ndim < 3 or not kernel.shape[0] == kernel.shape[1] != kernel.shape[2]:
        return
    smooth = smoothed(kernel - np.median(kernel), 0.7)
    z, y, x = np.unravel_index(smooth.argmax(), smooth.shape)
    first, second, last = (line.clip(0).sum() for line in (smooth[:, y, x], smooth[z, :, x], smooth[z, y]))
    if abs(first - second) < 0.03 * first and last > 1.2 * first:
        raise InputError(
            f"the PSF of shape {kernel.shape} has its z axis last, as MATLAB keeps it; save it with z first"
        )


def _corner_axes(kernel: np.ndarray) -> tuple[int, ...]:
    """The axes along which the kernel is cut in two by the border, with its centre at index 0."""
    axes = tuple(axis for axis, side in enumerate(kernel.shape) if side > 2)
    if not axes or np.count_nonzero(kernel) <= 2:  # two dots are a double image
        return ()
    # Symmetry about the centre settles it, even for a kernel that fills its frame.
    centred = np.fft.fftshift(kernel, axes)
    middle = tuple(side // 2 for side in kernel.shape)
    if _is_symmetric(centred) and centred[middle] == kernel.max() > kernel[middle]:
        return axes
    # A vibration dwells at both ends of its path, but it does not light all four corners.
    corners = kernel[..., [0, 0, -1, -1], [0, -1, 0, -1]]
    if np.allclose(kernel, np.flip(kernel), atol=0) and (kernel.size % 2 or not corners.all()):
        return ()
    energy = (kernel - (np.median(kernel) if kernel.size > 50 else 0)).clip(0) ** 2
    starts, wraps = set(), set()
    for axis in axes:
        profile = np.moveaxis(energy, axis, 0).reshape(kernel.shape[axis], -1).sum(1)
        seam = (len(profile) + 1) // 2
        if profile[seam - 1 : seam + 1].max() < _EMPTY * profile[0]:
            starts.add(axis)
        if profile[seam - 1 : seam + 1].max() < _EMPTY * profile[-1]:
            wraps.add(axis)
    # A stack's planes may be in the corner layout while its z is not.
    in_plane = {axis for axis in axes if axis >= kernel.ndim - 2}
    return tuple(sorted(starts | wraps)) if starts & wraps and in_plane <= starts | wraps else ()


def _is_symmetric(kernel: np.ndarray) -> bool:
    """About index size // 2."""
    inner = kernel[tuple(slice(1 - side % 2, None) for side in kernel.shape)]
    return np.abs(inner - np.flip(inner)).max() <= 1e-6 * np.abs(kernel).max()


def _isolated(light: np.ndarray, floor: Floor, notes: list[str]) -> np.ndarray:
    """The PSF alone, centred and cropped, from a picture with no background."""
    middle, smooth = np.array(light.shape) // 2, smoothed(light, 1)
    core = _core(smooth, floor)
    weights = np.where(core, smooth - smooth[core].min() * (np.ptp(smooth[core]) > 0), 0)
    centre = np.argwhere(core).T @ weights[core] / weights.sum()
    if _is_bead(smooth, core, centre, floor):
        light, strays = _without_strays(light, smooth, core, centre)
        if strays:
            notes.append(f"{strays} other spot{'s' * (strays > 1)} removed")
    else:
        core = smooth > max(floor.least_peak, _STRAY * smooth.max())  # a shake's path may have gaps
        places = np.argwhere(core)
        around_middle = ((places.min(0) <= middle) & (middle <= places.max(0))).all()
        centre = middle if around_middle else np.rint(places.T @ smooth[core] / smooth[core].sum())
    light = above_noise(light, core, floor)
    notes.append("noise floor removed")
    whole = np.rint(centre).astype(int)
    kernel = _cropped(light.clip(0), whole)
    fraction = np.where(np.abs(centre - whole) > _LEAST_SHIFT, centre - whole, 0)
    if fraction.any():
        from scipy.ndimage import shift

        kernel = shift(kernel, -fraction, order=5, mode="nearest").clip(0)
    if (moved := np.linalg.norm(whole + fraction - middle)) > 0:
        notes.append(
            f"centre moved by {moved:.2g} pixels" if moved < 10 else f"centre moved by {moved:.0f} pixels"
        )
    if kernel.size < light.size:
        notes.append(f"cropped to {'x'.join(map(str, kernel.shape))}")
    return kernel


def _core(smooth: np.ndarray, floor: Floor) -> np.ndarray:
    """The bright part of the spot that is meant: of the bright ones, the nearest to the middle."""
    from scipy.ndimage import label

    spots, _ = label(smooth > _CORE * smooth.max())
    places = np.argwhere(smooth > max(2 * _CORE * smooth.max(), floor.least_peak))
    nearest = places[np.square(places - np.array(smooth.shape) // 2).sum(1).argmin()]
    return spots == spots[tuple(nearest)]


def _is_bead(smooth: np.ndarray, core: np.ndarray, centre: np.ndarray, floor: Floor) -> bool:
    """Whether the light that joins the `core` balances about its `centre`, as a shake's does not."""
    from scipy.ndimage import binary_propagation

    least = max(_STRAY * smooth[core].max(), floor.least_peak / 4)
    spot = np.where(binary_propagation(core, mask=smooth > least), smooth - least, 0).clip(0)
    return np.abs(spot - _mirrored(spot, centre)).sum() / 2 <= _LOPSIDED * spot.sum()


def _mirrored(values: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Reflected through the point `centre`, with zeros from beyond the frame."""
    from scipy.ndimage import affine_transform

    return affine_transform(values, -np.eye(values.ndim), 2 * centre, order=1, mode="grid-constant")


def _without_strays(
    light: np.ndarray, smooth: np.ndarray, core: np.ndarray, centre: np.ndarray
) -> tuple[np.ndarray, int]:
    """Cover each separate spot that has no counterpart across the centre with what does lie there."""
    from scipy.ndimage import binary_dilation, label, maximum_filter

    across, peak = _mirrored(smooth, centre).clip(0), smooth[core].max()
    tops = (smooth == maximum_filter(smooth, 3)) & (smooth > np.maximum(_STRAY * peak, 4 * across)) & ~core
    excess, _ = label((smooth > 2 * across + 1e-3 * peak) & ~core)
    strays = np.unique(excess[tops])
    if not strays.size:
        return light, 0
    covered = binary_dilation(np.isin(excess, strays), iterations=2) & ~core
    return np.where(covered, _mirrored(light, centre), light), strays.size


def _cropped(light: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The smallest box of odd sides about `centre` that holds all the light."""
    places = np.argwhere(light > 0) - centre
    radii = np.abs(places).max(0)
    kernel = np.zeros(2 * radii + 1)
    kernel[tuple((places + radii).T)] = light[light > 0]
    return kernel
