"""What calibration asks of a scan's sampling, whether it lies on a grid or not."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gsnr.linalg.arrays import Constant, rms
from gsnr.operators.base import Operator

_OUTER, _LEAST_OUTER = 0.1, 200  # the share and the number of samples in which noise is looked for
_SPIKE = 3.0  # times the median energy; a stronger sample is signal
_ROUND_OFF = 1e-5  # of the samples' RMS
_PATCH = 4  # frequencies a side: neighbours that coils can tell from each other
_PERIOD = 12  # patches move by multiples of this, which keeps every 2nd, 3rd, 4th or 6th line regular


def excerpts(whole: int, side: int) -> tuple[Tensor, Tensor]:
    """The frequencies of a miniature's axis, and those of the `whole` axis that they copy, patch by patch."""
    own = torch.arange(side) - side // 2
    shifts = (own + _PATCH // 2) // _PATCH * _PATCH * (whole / side - 1)
    period = _PERIOD if whole >= 2 * side else 1
    most = (whole - side) // 2 // period
    return own, own + period * (shifts / period).round().long().clamp(-most, most)


class Evened(NamedTuple):
    """An operator that counts no part of k-space more than once, and the `weights` that y needs for it."""

    operator: Fourier
    weights: Constant

    def weighted(self, y: Tensor) -> Tensor:
        return y * self.weights.like(y)


class Fourier(Operator):
    """Samples of each channel's spectrum. Its methods here take one slice's channels, with no batch axis."""

    doubt = ""  # what to check of the sampling if no picture explains the data

    @abstractmethod
    def samples(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """The positions (M, 2) in cycles a pixel, and the values (C, M) that `y` has there."""

    @abstractmethod
    def evened(self, sides: Sequence[int]) -> Evened:
        """The same samples of a picture with these `sides`, which may add a margin to a trajectory's."""

    @abstractmethod
    def coarse(self, y: Tensor, side: int) -> tuple[Operator, Tensor, float]:
        """The central `side` × `side` frequencies as an evened problem: its operator, y and field of view."""

    @abstractmethod
    def redundant_noise(self, y: Tensor) -> float:
        """The noise by which the samples of the centre contradict each other; infinite if they cannot."""

    @abstractmethod
    def miniature(self, sides: Sequence[int]) -> Fourier:
        """It keeps the scan's `settings`, so that the scan's models accept it."""

    @abstractmethod
    def power_spectrum(self) -> Tensor: ...

    def as_sampled(self, y: Tensor) -> Fourier:
        """Without the samples that `y` shows were never taken. It refuses a `y` that cannot be its own."""
        return self

    def full_centre(self, y: Tensor) -> Tensor | None:
        """The fully sampled block (C, h, w) about frequency zero, if it is large enough to calibrate on."""
        return None

    def noise_covariance(self, y: Tensor) -> Tensor:
        """Between the channels, on each part of a value. It is read where the signal has faded most."""
        positions, values = self.samples(y)
        count = min(max(round(_OUTER * len(positions)), _LEAST_OUTER, 20 * len(y)), len(positions))
        outer = values[:, positions.norm(dim=1).topk(count).indices.to(y.device)].to(torch.complex128)
        relative = outer.abs().square()
        energy = (relative / relative.mean(1, keepdim=True).clamp_min(1e-300)).sum(0)
        outer = outer[:, energy <= _SPIKE * (1 + 2 / len(y)) * energy.median()]
        return outer @ outer.mH / (2 * outer.shape[1])

    def noise(self, y: Tensor, outer: float) -> float:
        """The white noise on `y`. In a quiet scan, what passes for it in the `outer` samples is signal."""
        level = min(outer, self.redundant_noise(y))
        return level * (level > _ROUND_OFF * rms(self.samples(y)[1]))
