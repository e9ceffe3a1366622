"""Pictures and kernels on another grid, one axis after the other.

A filter takes distances in units of its width, and that width in pixels.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import scipy
import torch
from torch import Tensor

from gsnr.linalg.sparse import SparseMap

type Filter = Callable[[np.ndarray, float], np.ndarray]
_LOBES = 4  # no filter reaches further


def cubic(distance: np.ndarray, width: float = 1.0) -> np.ndarray:
    """Keys's, as in Pillow and MATLAB."""
    d = np.abs(distance)
    return np.where(d <= 1, (1.5 * d - 2.5) * d**2 + 1, (((2.5 - 0.5 * d) * d - 4) * d + 2) * (d < 2))


def area(distance: np.ndarray, width: float) -> np.ndarray:
    """The share of each pixel that a box covers."""
    return ((0.5 - np.abs(distance)) * width + 0.5).clip(0, 1)


def lanczos(distance: np.ndarray, width: float = 1.0) -> np.ndarray:
    return np.sinc(distance) * np.sinc(distance / _LOBES) * (np.abs(distance) < _LOBES)


def _weights(size: int, places: np.ndarray, shape: Filter, width: float) -> scipy.sparse.csr_array:
    """A row for each of the `places` among `size` pixels. What lies beyond those is left out of the mean."""
    reach = math.ceil(_LOBES * width)
    pixels = places.round().astype(int)[:, None] + np.arange(-reach, reach + 1)
    weights = shape((pixels - places[:, None]) / width, width) * (pixels >= 0) * (pixels < size)
    rows, taps = used = weights.nonzero()
    entries = (weights / weights.sum(1, keepdims=True))[used], (rows, pixels[rows, taps])
    return scipy.sparse.csr_array(entries, shape=(len(places), size))


class Resampling:
    """From the last axes with these `sides` to `fewer` pixels in the same frame, so that nothing shifts.

    A `widened` filter is as wide as a new pixel, against aliasing. Otherwise it interpolates.
    """

    def __init__(
        self, sides: Sequence[int], fewer: Sequence[int], shape: Filter, widened: bool = True
    ) -> None:
        self._maps = {}
        for axis, size, count in zip(range(-len(sides), 0), sides, fewer, strict=True):
            places = (np.arange(count) + 0.5) * size / count - 0.5
            self._maps[axis] = SparseMap(_weights(size, places, shape, size / count if widened else 1))

    def __call__(self, x: Tensor) -> Tensor:
        for axis, along_it in self._maps.items():
            x = along_it.along(x, axis)
        return x.contiguous()

    def transposed(self, y: Tensor) -> Tensor:
        for axis, along_it in reversed(self._maps.items()):
            y = along_it.along(y, axis, transposed=True)
        return y.contiguous()


def regridded(kernel: Tensor, sides: Sequence[int], new_sides: Sequence[int]) -> Tensor:
    """The kernel that blurs alike when a picture's `sides` become `new_sides`."""
    for axis in range(-min(kernel.ndim, len(sides)), 0):
        if (taps := kernel.shape[axis]) > 1:
            places = (np.arange(taps) - taps // 2) * new_sides[axis] / sides[axis]
            reach = math.ceil(-places[0]) + _LOBES - 1
            spread = torch.from_numpy(_weights(2 * reach + 1, places + reach, lanczos, 1).toarray())
            kernel = (kernel.movedim(axis, -1) @ spread.to(kernel)).movedim(-1, axis)
    return kernel


def warped(kernel: Tensor, factor: float, angle: float = 0.0, order: int = 5) -> Tensor:
    """A flat `kernel` widened by `factor` and turned anticlockwise by `angle` degrees.

    The negative lobes of the spline of this `order` stay. Without them the kernel would gain a halo.
    """
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    back, centre = np.array([[cos, sin], [-sin, cos]]) / factor, np.array(kernel.shape) // 2
    reach = np.ceil(factor**2 * abs(back) @ centre - 1e-9).astype(int)
    values = scipy.ndimage.affine_transform(
        kernel.numpy(), back, centre - back @ reach, 2 * reach + 1, order=order, mode="grid-constant"
    )
    return torch.from_numpy(values / values.sum())
