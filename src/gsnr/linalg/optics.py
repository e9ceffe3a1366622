"""The PSF of a widefield microscope, from scalar diffraction."""

import math
from collections.abc import Sequence

import numpy as np

from gsnr.errors import InputError
from gsnr.linalg.arrays import sizes_in_words

_DEPTH = 16  # axial periods on each side of the focus, where the peak has fallen to about a thousandth
_STEEPEST = 1.5  # the tangent of the cone that is kept; steeper rays carry little of the light
_AIRY_RINGS, _MOST_RADIUS, _FADE = 8, 64, 0.25
_SUBPIXELS, _MOST_ASPECT = 3, 16


def widefield_psf(na: float, wavelength: float, index: float, voxel: Sequence[float]) -> np.ndarray:
    """The PSF of an ideal lens in a sample that matches its immersion, with sum 1.

    Each pixel gathers the light that falls on it. Far from the focus and the axis it is faded out.

    Parameters
    ----------
    na
        The numerical aperture.
    wavelength
        That of the emitted light, in nm.
    index
        The refractive index of the immersion.
    voxel
        Its sides in nm: (z, y, x), or (y, x) for the plane of focus alone.
    """
    from scipy.special import j0

    _check(na, wavelength, index, voxel)
    aperture, wavenumber = math.asin(na / index), 2 * math.pi * index / wavelength
    depth = _DEPTH * wavelength / index / (1 - math.cos(aperture)) * (len(voxel) == 3)
    reach = max(depth * min(math.tan(aperture), _STEEPEST), _AIRY_RINGS * wavelength / na / 2)
    reach = max(min(reach, _MOST_RADIUS * min(voxel[-2:])), 2 * max(voxel[-2:]))
    z = np.arange(min(round(depth / voxel[0]), _MOST_RADIUS) + 1) * voxel[0]
    radii = np.arange(0, 1.5 * reach + 2 * max(voxel[-2:]), wavelength / na / 40)
    # Debye's integral over the aperture, with enough nodes for its quickest phase.
    nodes, weights = np.polynomial.legendre.leggauss(32 + round(wavenumber * (reach + z[-1]) * aperture / 2))
    angles = aperture * (nodes + 1) / 2
    rays = (
        weights
        * np.sin(angles)
        * np.sqrt(np.cos(angles))
        * np.exp(1j * wavenumber * np.outer(z, np.cos(angles)))
    )
    profiles = np.abs(rays @ j0(wavenumber * np.outer(np.sin(angles), radii))) ** 2
    profiles *= np.sin(np.pi / 2 * ((1 - radii / reach) / _FADE).clip(0, 1)) ** 2
    halves = [int(reach / side) for side in voxel[-2:]]
    rows, columns = (
        ((np.arange((2 * half + 1) * _SUBPIXELS) + 0.5) / _SUBPIXELS - half - 0.5) * side
        for half, side in zip(halves, voxel[-2:], strict=True)
    )
    distance = np.hypot(rows[:, None], columns)
    planes = np.stack([np.interp(distance, radii, profile) for profile in profiles])
    planes = planes.reshape(len(z), -1, _SUBPIXELS, 2 * halves[1] + 1, _SUBPIXELS).sum((2, 4))
    psf = np.concatenate([planes[:0:-1], planes]) if len(voxel) == 3 else planes[0]
    return psf / psf.sum()


def _check(na: float, wavelength: float, index: float, voxel: Sequence[float]) -> None:
    if not 1 <= index <= 2:
        raise InputError(f"the refractive index lies between 1 for air and about 1.52 for oil, not {index:g}")
    if not 0.01 <= na < index:
        raise InputError(f"the NA lies above 0 and below the immersion's index of {index:g}, not at {na:g}")
    if not 200 <= wavelength <= 2500:
        raise InputError(f"the wavelength is in nm, such as 520, not {wavelength:g}")
    if len(voxel) not in (2, 3) or not all(5 <= side <= 1e5 for side in voxel):
        raise InputError(
            f"a voxel's sides are in nm, z first, such as 300x130x130, not {sizes_in_words(voxel)}"
        )
    if max(voxel[-2:]) > _MOST_ASPECT * min(voxel[-2:]):
        raise InputError(
            f"voxels of {sizes_in_words(voxel)} nm are past the limit of {_MOST_ASPECT} for the ratio of "
            "y to x; give their sides with z first"
        )
    if min(voxel[-2:]) > 4 * wavelength / na:
        raise InputError(
            f"voxels of {sizes_in_words(voxel)} nm are far wider than this lens blurs; "
            "give their size in the sample, which is the camera's pixel over the magnification"
        )
