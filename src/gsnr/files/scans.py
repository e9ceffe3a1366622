"""MRI's files: k-space, coil maps and trajectories, in the layouts of BART, fastMRI, NumPy and MATLAB."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gsnr.errors import InputError
from gsnr.files.arrays import file_of, read_array
from gsnr.files.cfl import COILS, SETS, map_cfl
from gsnr.files.containers import open_hdf5
from gsnr.files.failures import reading
from gsnr.files.limits import check_count
from gsnr.files.npy import map_npy

SCAN_SUFFIXES = frozenset({".cfl", ".h5"})
_WITHOUT_H5PY = "save its measurements as .npy"
MOST_COLOURS = 4  # more channels than these, on the last axis, are coils


class Scan(NamedTuple):
    pages: np.ndarray  # (slices, C, H, W), or (slices, C, M) along a trajectory
    of_coils: bool  # whether the layout says that C counts coils, and not a picture's channels


def _suffix(path: str | Path) -> str:
    return file_of(path).suffix.lower()


def holds_kspace(path: Path) -> bool:
    """Whether the file is k-space, if nothing else is said of it."""
    if _suffix(path) not in {*SCAN_SUFFIXES, ".npy"}:
        return False
    with reading(path):
        if _suffix(path) == ".h5":
            with open_hdf5(path, _WITHOUT_H5PY) as file:
                return "kspace" in file
        return _suffix(path) == ".cfl" or np.iscomplexobj(map_npy(path))


def _from_bart(path: Path) -> np.ndarray:
    """(slices, sets, coils, three axes of space). Every later axis, such as time, counts as slices."""
    with reading(path):
        array = map_cfl(path)
        return np.array(
            array.reshape(*array.shape[: SETS + 1], -1, order="F").transpose(5, SETS, COILS, 0, 1, 2)
        )


def _planes(path: Path, array: np.ndarray) -> np.ndarray:
    """Without the axis of space that a slice lacks."""
    if 1 not in array.shape[-3:]:
        raise InputError(f"{path} has three axes of space; split it into slices, or give --coils auto")
    return array.squeeze(-1 - array.shape[:-4:-1].index(1))


def _from_fastmri(path: Path) -> np.ndarray:
    with reading(path), open_hdf5(path, _WITHOUT_H5PY) as file:
        if "kspace" not in file or file["kspace"].ndim not in (3, 4) or file["kspace"].dtype.kind != "c":
            raise InputError(
                f"{path} has no complex 'kspace' of slices x coils x H x W, as fastMRI's files do"
            )
        check_count(path, [2, *file["kspace"].shape])
        array = file["kspace"][()]
    return array if array.ndim == 4 else array[:, None]


def _complex(path: str | Path, array: np.ndarray, least_axes: int) -> np.ndarray:
    if np.iscomplexobj(array):
        return array
    if array.shape[-1:] == (2,) and array.ndim > least_axes:
        return array[..., 0] + 1j * array[..., 1]
    if array.any():
        raise InputError(f"{path} holds real numbers, but k-space is complex; save it with its phase")
    return array + 0j


def read_kspace(path: Path, size: tuple[int, ...] | None) -> Scan:
    """Cartesian k-space. Without its `size`, the longest two neighbouring axes are the picture's."""
    if _suffix(path) == ".h5":
        return Scan(_from_fastmri(path), True)
    if _suffix(path) == ".cfl":
        array = _from_bart(path)
        if 1 not in array.shape[3:]:  # the readout is whole, so its inverse FFT leaves slices
            array = np.fft.fftshift(np.fft.ifft(np.fft.ifftshift(array, 3), axis=3, norm="ortho"), 3)
            array = np.moveaxis(array, 3, 2)
        else:
            array = _planes(path, array)
        return Scan(array.reshape(-1, *array.shape[-3:]), True)
    array = np.atleast_3d(_complex(path, stored := read_array(path), 2))
    pairs = {axis: array.shape[axis : axis + 2] for axis in range(array.ndim - 1) if array.ndim < 5}
    if fitting := [axis for axis, pair in pairs.items() if size in (None, pair)]:
        # On a tie, a mask's size has always meant channels last.
        axis = fitting[0] if size else max(reversed(fitting), key=lambda axis: min(pairs[axis]))
        pages = np.moveaxis(array, (axis, axis + 1), (-2, -1))
        pages = pages[None] if pages.ndim == 3 else pages if axis else pages.swapaxes(0, 1)
        return Scan(pages, axis == array.ndim - 2 or pages.shape[1] > MOST_COLOURS)
    raise InputError(
        f"{path} has shape {stored.shape}, but k-space is {size or 'HxW'} for each coil; "
        "check the mask, or give --trajectory if the samples lie on no grid"
    )


def read_samples(path: Path, layout: tuple[int, ...]) -> Scan:
    """k-space along a trajectory whose positions were stored in this `layout`, such as spokes × samples."""
    count = math.prod(layout)
    if _suffix(path) == ".cfl":
        array = _from_bart(path)
        array = stored = array.transpose(0, 1, 2, 5, 4, 3).reshape(
            -1, array.shape[2], math.prod(array.shape[3:])
        )
    else:
        array = _complex(path, stored := read_array(path), 1)
    for axes in (layout, (count,)):
        lead = array.ndim - len(axes)
        if lead in (0, 1, 2) and array.shape[lead:] == axes:
            return Scan(array.reshape(len(array) if lead == 2 else 1, -1, count), True)
        if lead == 1 and array.shape[:-1] == axes:
            return Scan(array.reshape(count, -1).T[None], True)
    raise InputError(
        f"{path} has shape {stored.shape}, but the trajectory has {'x'.join(map(str, layout))} positions; "
        "save it as coils x samples, in the trajectory's order"
    )


class Positions(NamedTuple):
    points: np.ndarray  # (..., 2)
    per_view: bool  # in cycles a field of view, as BART has them, and not in cycles a pixel


def read_trajectory(path: str | Path) -> Positions:
    """From (..., 2), (2, ...), or complex numbers. A third coordinate must be zero."""
    points, from_bart = read_array(path), _suffix(path) == ".cfl"
    if from_bart:
        points = points.real.T
    elif np.iscomplexobj(points):
        points = np.stack([points.real, points.imag], -1).squeeze()
    if points.ndim > 1 and points.shape[-1] not in (2, 3) and len(points) in (2, 3):
        points = np.moveaxis(points, 0, -1)
    if points.ndim < 2 or points.shape[-1] not in (2, 3):
        raise InputError(f"the trajectory {path} has shape {points.shape}; save it as Mx2")
    if points[..., 2:].any():
        raise InputError(f"the trajectory {path} has a third coordinate; restore the scan slice by slice")
    return Positions(points[..., :2], from_bart)


def read_maps(path: str | Path, size: tuple[int, ...], slices: int = 1) -> np.ndarray:
    """Coil maps (sets, C, H, W) that serve all the `slices` of a scan of this `size`."""
    by_slice = f"{path} has maps for several slices; split it and the scan, or give --coils auto"
    if _suffix(path) == ".cfl":
        array = _planes(Path(path), _from_bart(Path(path)))
        if len(array) > 1:
            raise InputError(by_slice)
        array = array[0]
    else:
        array = read_array(path)
    if array.ndim not in (3, 4) or size not in (array.shape[-2:], array.shape[:2]):
        raise InputError(
            f"the coil maps {path} have shape {array.shape}, but the picture is {size[0]}x{size[1]}"
        )
    if array.shape[-2:] != size:
        array = array.reshape(*array.shape[:3], -1).transpose(3, 2, 0, 1)
    maps = array.reshape(-1, *array.shape[-3:])
    if len(maps) == slices > 1 and _suffix(path) != ".cfl":  # only BART's layout tells sets from slices
        raise InputError(by_slice)
    return maps
