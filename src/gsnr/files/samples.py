"""Between the numbers that a file stores and floats in which an integer type spans 0..1."""

import numpy as np
from numpy.typing import DTypeLike

_BAND = 1 << 20  # samples converted at a time, so that no full-size float64 copy exists


def has_range(dtype: DTypeLike) -> bool:
    """Whether the type's range means black to white. 64 bits are just NumPy's default for counts."""
    return np.dtype(dtype).kind in "iu" and np.dtype(dtype).itemsize <= 4


def count_range(dtype: DTypeLike) -> tuple[int, int]:
    """The scale and offset by which a stored number is scale × float + offset."""
    if not has_range(dtype):
        return 1, 0
    limits = np.iinfo(np.dtype(dtype).str)
    return limits.max - limits.min, limits.min


def to_floats(samples: np.ndarray) -> np.ndarray:
    """A C-ordered copy in native byte order, in the narrowest float type that loses nothing."""
    floats = np.array(samples, dtype=np.result_type(samples.dtype, np.float32), order="C")
    if has_range(samples.dtype):
        limits = np.iinfo(samples.dtype)
        if limits.min:
            floats -= limits.min
        floats /= limits.max - limits.min
    return floats


def store_floats(floats: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` from floats of the same shape (..., H, W), rounding and clipping for integers."""
    if out.dtype.kind == "f":
        out[...] = floats
        return
    limits = np.iinfo(out.dtype)
    rows = max(1, _BAND // floats[..., 0, :].size)
    for top in range(0, floats.shape[-2], rows):
        band = floats[..., top : top + rows, :].astype(np.float64)
        if has_range(out.dtype):
            band *= limits.max - limits.min
            band += limits.min
        out[..., top : top + rows, :] = np.rint(band, out=band).clip(limits.min, limits.max, out=band)


def nearest(planes: np.ndarray, height: int, width: int) -> np.ndarray:
    """(..., H, W) resampled over the same field, each pixel taken from the one that holds its centre."""
    for axis, side in ((-2, height), (-1, width)):
        planes = planes.take((2 * np.arange(side) + 1) * planes.shape[axis] // (2 * side), axis)
    return planes
