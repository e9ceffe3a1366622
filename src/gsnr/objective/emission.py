"""The data fit for photon counts from a blurred volume, in the form that makes a gradient step cheap."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import torch
from torch import Tensor

from gsnr.objective.recorded import RecordedFidelity
from gsnr.sensors.curves import Curve

_LEAST_SEEN = 0.05  # of the most; a voxel that the measurements hardly see must not take huge steps


@dataclass(frozen=True)
class Root(Curve):
    """Evens out a variance that is proportional to light − `dark` + `toe`. Below `dark` it is constant."""

    dark: float
    toe: float

    @cached_property
    def span(self) -> float:
        """The root of that variance rises by this for each unit of the code."""
        return (max(1 - self.dark, self.toe) + self.toe) ** 0.5 - self.toe**0.5

    def encode(self, light: Tensor) -> Tensor:
        above = light - self.dark
        rise = above / ((above.clamp_min(0) + self.toe).sqrt() + self.toe**0.5)
        return rise / self.span

    def decode(self, coded: Tensor) -> Tensor:
        rise = coded * self.span
        return rise * (rise.clamp_min(0) + 2 * self.toe**0.5) + self.dark

    def slope(self, coded: Tensor) -> Tensor:
        return 2 * self.span * (coded.clamp_min(0) * self.span + self.toe**0.5)


@dataclass(frozen=True, eq=False, kw_only=True)
class Emission(RecordedFidelity):
    """A `RecordedFidelity` whose curve is a `Root`, for an operator that averages.

    With r the root of a voxel's light, a step of 1 / `curvature` down `descent` is one of Richardson and
    Lucy's to first order.
    """

    @property
    def _coding(self) -> Root:
        return cast(Root, self.curve)

    def _root(self, u: Tensor) -> Tensor:
        return u + self._coding.toe**0.5 / self._coding.span

    @cached_property
    def _counts(self) -> Tensor:
        """The weighted measurements, in units of the squared root."""
        curve = self._coding
        return self.weights * (curve.decode(self.y) - curve.dark + curve.toe) / curve.span**2

    @cached_property
    def curvature(self) -> Tensor:
        """A bound on the fit's curvature at each voxel, near its minimum."""
        seen = self.operator.backward(self.weights)
        return seen.clamp_min(_LEAST_SEEN * seen.max())

    def descent(self, u: Tensor) -> Tensor:
        """The gradient of the Poisson likelihood, for `u` of at least 0, in few passes over memory."""
        root = self._root(u)
        passed = self.operator.forward(root.square()).clamp_min(self._coding.toe / self._coding.span**2)
        errors = torch.addcdiv(self.weights, self._counts, passed, value=-1)
        if self.bounds is not None:
            errors = errors * (errors * self.bounds <= 0)
        return self.operator.backward(errors).mul_(root).div_(2)
