"""Cartesian MRI."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.fft import fftshift, ifftshift

from gsnr.linalg.arrays import Constant, Data
from gsnr.linalg.blocks import RANK_TOLERANCE, Blocks
from gsnr.linalg.krylov import EXACT, Effort
from gsnr.linalg.transforms import FOURIER, HARTLEY, circular_filter
from gsnr.operators.base import Operator, Structure, fingerprint
from gsnr.operators.diagonal import as_mask
from gsnr.space import Shape, Space

_PLANE = (-2, -1)


class KSpace(Operator):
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

    direct, family = True, "kspace"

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
        return circular_filter(x, self._power.like(x))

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
