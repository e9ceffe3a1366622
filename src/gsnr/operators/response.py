"""A kernel on a picture of one size: the products themselves, and their spectra."""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
import scipy
import torch
from torch import Tensor
from torch.nn import functional

from gsnr.linalg import kernels
from gsnr.linalg.arrays import Constant
from gsnr.linalg.borders import mirrored_index
from gsnr.linalg.sparse import SparseMap
from gsnr.linalg.transforms import circular_filter, fast_length


class Response:
    """Convolution and sub-sampling of planes (..., H, W) or volumes (..., Z, Y, X).

    Operators that differ only in their channels or threshold share one, and so share what it has worked out.
    """

    def __init__(self, kernel: Tensor, scale: int, sides: Sequence[int], periodic: bool) -> None:
        self._kernel, self._scale, self._sides, self._periodic = kernel, scale, sides, periodic
        self.is_cosine = not periodic and kernels.is_centred(kernel, scale)
        self.is_box = set(kernel.shape) == {scale} and bool(kernel.min() == kernel.max())
        self._axes, self.block = range(-len(sides), 0), scale ** len(sides)
        # The FFT runs on the picture inside a mirrored margin, or on the picture alone if that is periodic.
        self._before = [0 if periodic else (taps - 1) // 2 for taps in kernel.shape]
        self._padded = [
            size if periodic else fast_length(size + taps - 1)
            for size, taps in zip(sides, kernel.shape, strict=True)
        ]
        self._samples: list[Any] = [
            slice(before + (scale - 1) // 2, before + size, scale)
            for before, size in zip(self._before, sides, strict=True)
        ]

    @cached_property
    def transfer(self) -> Constant:
        return Constant(kernels.transfer(self._kernel, *self._padded))

    @cached_property
    def groups(self) -> tuple[Tensor, Tensor]:
        return kernels.cosine_groups(self._kernel, self._scale, *self._sides)

    @cached_property
    def power(self) -> Tensor:
        return kernels.power(self._kernel, *self._sides) / self.block

    @cached_property
    def row_power(self) -> Constant:
        """The eigenvalues of HHᵀ, in the DCT or the FFT of the measurements."""
        coarse = [size // self._scale for size in self._sides]
        if self.is_cosine:
            return Constant(torch.linalg.vector_norm(self.groups[1], dim=-1).square().reshape(coarse))
        aliases = self.power.reshape([size for side in coarse for size in (self._scale, side)])
        return Constant(aliases.sum(tuple(range(0, aliases.ndim, 2))))

    @cached_property
    def _factors(self) -> list[SparseMap] | None:
        """A separable kernel as one matrix for each axis, which computes only the samples that are kept."""
        profiles = kernels.profiles(self._kernel)
        separated = reduce(lambda product, profile: product[..., None] * profile, profiles)
        if self._scale == 1 or self._periodic or not self._kernel.allclose(separated, 0, 1e-15):
            return None
        factors = []
        for size, profile in zip(self._sides, profiles, strict=True):
            taps, count = len(profile), size // self._scale
            source = mirrored_index(size, (taps - 1) // 2, size + taps - 1).unfold(0, taps, 1)
            columns = source[(self._scale - 1) // 2 :: self._scale].flatten().numpy()
            entries = profile.flip(0).repeat(count).numpy(), (np.arange(count).repeat(taps), columns)
            factors.append(SparseMap(scipy.sparse.coo_array(entries, shape=(count, size))))
        return factors

    def _mirrors(self, x: Tensor) -> list[tuple[int, Tensor]]:
        return [
            (axis, mirrored_index(self._sides[axis], self._before[axis], self._padded[axis]).to(x.device))
            for axis in (() if self._periodic else self._axes)
        ]

    def forward(self, x: Tensor) -> Tensor:
        if self.is_box:
            return (functional.avg_pool3d if len(self._axes) == 3 else functional.avg_pool2d)(x, self._scale)
        if self._factors:
            for axis in self._axes:
                x = self._factors[axis].along(x, axis)
            return x.contiguous()
        for axis, index in self._mirrors(x):
            x = x.index_select(axis, index)
        return circular_filter(x, self.transfer.like(x), len(self._axes))[..., *self._samples]

    def backward(self, y: Tensor) -> Tensor:
        if self.is_box:
            return reduce(
                lambda x, axis: x.repeat_interleave(self._scale, axis), self._axes[::-1], y / self.block
            )
        if self._factors:
            for axis in reversed(self._axes):
                y = self._factors[axis].along(y, axis, transposed=True)
            return y.contiguous()
        x, dimensions = y, len(self._axes)
        if list(y.shape[-dimensions:]) != self._padded:
            x = y.new_zeros(*y.shape[:-dimensions], *self._padded)
            x[..., *self._samples] = y
        x = circular_filter(x, self.transfer.like(x).conj(), dimensions)
        for axis, index in self._mirrors(x):
            x = torch.zeros_like(x.narrow(axis, 0, self._sides[axis])).index_add_(axis, index, x)
        return x
