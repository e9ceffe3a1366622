"""Cartesian MRI."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fft import fftshift, ifftshift

from gsnr.linalg.arrays import Constant
from gsnr.linalg.blocks import RANK_TOLERANCE, Blocks
from gsnr.linalg.cg import EXACT, Effort
from gsnr.linalg.transforms import FOURIER, HARTLEY, circular_filter
from gsnr.operators.base import Operator
from gsnr.operators.fingerprints import fingerprint
from gsnr.operators.mask import as_mask

_PLANE = (-2, -1)


class KSpace(Operator):
    """Centred orthonormal k-space, zero where `sampled` is. Pictures are complex unless `real`."""

    planar = direct = complex_measurements = True
    border = "periodic"
    observed: Constant

    def __init__(self, shape: Sequence[int], sampled: Any, real: bool = False) -> None:
        super().__init__(shape, shape)
        self.observed = Constant(as_mask(sampled, [self.shape[-2:]]))
        self.complex_pictures = not real
        weights = ifftshift(self.observed.value.double())
        # A real picture's spectrum is symmetric, so a sample at k also measures −k.
        power = (weights + weights.flip(_PLANE).roll((1, 1), _PLANE)) / 2 if real else weights
        self._weights, self._power = Constant(weights), Constant(power)
        self.norm = power.max().sqrt().item()

    def forward(self, x: Tensor) -> Tensor:
        return fftshift(FOURIER.forward(ifftshift(x, _PLANE)) * self._weights.like(x), _PLANE)

    def _weighted_back(self, y: Tensor, weights: Tensor) -> Tensor:
        x = FOURIER.inverse(ifftshift(y, _PLANE) * weights)
        return fftshift(x if self.complex_pictures else x.real, _PLANE)

    def backward(self, y: Tensor) -> Tensor:
        return self._weighted_back(y, self._weights.like(y))

    def normal(self, x: Tensor) -> Tensor:
        """A filter commutes with the shifts that centre the picture, so they cancel."""
        return circular_filter(
            x.to(x.dtype.to_complex()) if self.complex_pictures else x, self._power.like(x)
        )

    def inverse(self, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        weights = self._weights.like(y)
        return self._weighted_back(y, torch.where(weights > 0, 1 / (self._power.like(y) + damping), 0))

    @property
    def blocks(self) -> Blocks:
        transform = FOURIER if self.complex_pictures else HARTLEY
        return Blocks.diagonal(transform, self._power.value.sqrt(), RANK_TOLERANCE)

    def power(self) -> Tensor:
        return self._power.value

    def settings(self) -> dict[str, Any]:
        return {"kind": "kspace", "mask": fingerprint(self.observed.value), "real": not self.complex_pictures}
