"""Cartesian MRI."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.fft import fft, fftshift, ifft, ifftshift

from gsnr.errors import InputError
from gsnr.linalg.arrays import Constant, Data
from gsnr.linalg.blocks import RANK_TOLERANCE, Blocks
from gsnr.linalg.krylov import EXACT, Effort
from gsnr.linalg.transforms import FOURIER, HARTLEY, circular_filter
from gsnr.operators.base import Structure, fingerprint
from gsnr.operators.coil_maps import KERNEL, middle_of, patches
from gsnr.operators.diagonal import as_mask
from gsnr.operators.fourier import Evened, Fourier, excerpts
from gsnr.space import Shape, Space

_PLANE = (-2, -1)
_CENTRE = range(2 * KERNEL, 25)  # the sides of a block to calibrate on


class KSpace(Fourier):
    """Centred orthonormal k-space.

    Parameters
    ----------
    shape
        That of a picture, or its `Space`.
    sampled
        (H, W), and non-zero where a sample was taken. The rest of y is zero.
    real
        Whether the pictures are real, not complex.
    """

    direct = True

    def __init__(self, shape: Shape, sampled: Data, real: bool = False) -> None:
        space = replace(Space.of(shape), is_complex=not real)
        self._sampled = Constant(as_mask(sampled, [space.shape[-2:]]))
        structure = Structure(True, border="periodic", observed=self._sampled, complex_measurements=True)
        super().__init__(space, space.shape, structure)
        weights = ifftshift(self._sampled.value.double())
        # A real picture's spectrum is symmetric, so a sample at k also measures −k.
        power = (weights + weights.flip(_PLANE).roll((1, 1), _PLANE)) / 2 if real else weights
        self._weights, self._power = Constant(weights), Constant(power)
        self.norm = power.max().sqrt().item()

    def forward(self, x: Tensor) -> Tensor:
        return fftshift(FOURIER.forward(ifftshift(x, _PLANE)) * self._weights.like(x), _PLANE)

    def _weighted_back(self, y: Tensor, weights: Tensor) -> Tensor:
        x = FOURIER.inverse(ifftshift(y, _PLANE) * weights)
        return fftshift(x if self.space.is_complex else x.real, _PLANE)

    def backward(self, y: Tensor) -> Tensor:
        return self._weighted_back(y, self._weights.like(y))

    def normal(self, x: Tensor) -> Tensor:
        """A filter commutes with the shifts that centre the picture, so they cancel."""
        power = self._power.like(x)
        if x.is_complex() and (axis := self._across_lines):
            return ifft(fft(x, dim=axis).mul_(power), dim=axis)
        return circular_filter(x, power)

    @cached_property
    def _across_lines(self) -> int | None:
        """If whole lines were read, only the axis across them needs a transform."""
        power = self._power.value
        return -1 if (power == power[:1]).all() else -2 if (power == power[:, :1]).all() else None

    def inverse(self, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        weights = self._weights.like(y)
        return self._weighted_back(y, torch.where(weights > 0, 1 / (self._power.like(y) + damping), 0))

    @property
    def blocks(self) -> Blocks:
        transform = FOURIER if self.space.is_complex else HARTLEY
        return Blocks.diagonal(transform, self._power.value.sqrt(), RANK_TOLERANCE)

    def power_spectrum(self) -> Tensor:
        return self._power.value

    def settings(self) -> dict[str, Any]:
        return {"kind": "kspace", "mask": fingerprint(self._sampled.value), "real": not self.space.is_complex}

    def miniature(self, sides: Sequence[int]) -> KSpace:
        rows, columns = (
            excerpts(whole, side)[1] + whole // 2 for whole, side in zip(self.space.sides, sides, strict=True)
        )
        space, real = self.space.resized(sides), not self.space.is_complex
        return KSpace(space, self._sampled.value[rows][:, columns], real)._with(settings=self.settings)

    def samples(self, y: Tensor) -> tuple[Tensor, Tensor]:
        sampled, sides = self._sampled.value, torch.tensor(self.space.sides)
        return (sampled.nonzero() - sides // 2) / sides, y[:, self._sampled.like(y)]

    def as_sampled(self, y: Tensor) -> KSpace:
        return KSpace(self.space, y.any(0), not self.space.is_complex)

    def evened(self, sides: Sequence[int]) -> Evened:
        return Evened(self, Constant(torch.ones(())))

    @cached_property
    def _full_sides(self) -> tuple[int, ...] | None:
        sampled = self._sampled.value
        blocks = product(*([n for n in _CENTRE if n <= side] for side in sampled.shape))
        return max(
            (sides for sides in blocks if middle_of(sampled, sides).all()), key=math.prod, default=None
        )

    def full_centre(self, y: Tensor) -> Tensor | None:
        return None if self._full_sides is None else middle_of(y, self._full_sides)

    def coarse(self, y: Tensor, side: int) -> tuple[KSpace, Tensor, float]:
        sampled = middle_of(self._sampled.value, (side, side))
        near = middle_of(sampled, (min(side, 5),) * 2)
        # Without neighbours along both axes, a map that is shifted by part of the picture fits as well.
        if not ((near[1:] & near[:-1]).any() and (near[:, 1:] & near[:, :-1]).any()):
            raise InputError(
                "the centre of k-space has no neighbouring samples, so it cannot tell the coils' maps; "
                "give them"
            )
        return KSpace((side, side), sampled), middle_of(y, (side, side)), 1.0

    def redundant_noise(self, y: Tensor) -> float:
        """Smooth maps leave most singular values of the calibration matrix to the noise."""
        if len(y) < 4 or (block := self.full_centre(y)) is None:
            return math.inf
        probe = torch.randn(block.shape, dtype=block.dtype, generator=torch.Generator().manual_seed(0))
        data, unit = (torch.linalg.svdvals(patches(one)).quantile(0.3).item() for one in (block, probe))
        return data / unit / math.sqrt(2)
