"""Codings of light in which noise is about even, so that a denoiser can work in them."""

import math
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

_BRIGHTEST = 1e4  # times the brightest measurement


@dataclass(frozen=True)
class Curve:
    """The coding that changes nothing. The others keep 1 at 1, and go on as a line below black."""

    def encode(self, light: Tensor) -> Tensor:
        return light

    def decode(self, coded: Tensor) -> Tensor:
        return coded

    def slope(self, coded: Tensor) -> Tensor | float:
        """The light in one step of the code."""
        return 1.0


@dataclass(frozen=True)
class SRGB(Curve):
    def encode(self, light: Tensor) -> Tensor:
        return (
            1.055 * light.clamp_min(0.0031308) ** (1 / 2.4) - 0.055 + 12.92 * (light - 0.0031308).clamp_max(0)
        )

    def decode(self, coded: Tensor) -> Tensor:
        return ((coded.clamp_min(0.04045) + 0.055) / 1.055) ** 2.4 + (coded - 0.04045).clamp_max(0) / 12.92

    def slope(self, coded: Tensor) -> Tensor:
        return 2.4 / 1.055 * ((coded.clamp_min(0.04045) + 0.055) / 1.055) ** 1.4


@dataclass(frozen=True)
class Anscombe(Curve):
    """Evens out a variance that is proportional to v + v² / `knee`, where v = light − `dark` + `toe`.

    It is a root, which turns into a logarithm above the knee. Below `dark` the variance is constant.
    """

    dark: float
    toe: float
    knee: float

    def _angle(self, above: float) -> float:
        return math.asinh(math.sqrt((above + self.toe) / self.knee))

    @cached_property
    def _span(self) -> float:
        return self._angle(max(1 - self.dark, self.toe)) - self._angle(0)

    @cached_property
    def _least_slope(self) -> float:
        return self._span * self.knee * math.sinh(2 * self._angle(0))

    def _rise(self, coded: Tensor) -> Tensor:
        """Limited, so that a denoiser's overshoot cannot overflow."""
        return (coded * self._span).clamp(0, self._angle(_BRIGHTEST) - self._angle(0))

    def encode(self, light: Tensor) -> Tensor:
        above = light - self.dark
        angle = ((above.clamp_min(0) + self.toe) / self.knee).sqrt().asinh()
        return (angle - self._angle(0)) / self._span + above.clamp_max(0) / self._least_slope

    def decode(self, coded: Tensor) -> Tensor:
        rise = self._rise(coded)
        # sinh² a − sinh² b, as a product that does not cancel.
        above = self.knee * rise.sinh() * (rise + 2 * self._angle(0)).sinh()
        return above + coded.clamp_max(0) * self._least_slope + self.dark

    def slope(self, coded: Tensor) -> Tensor:
        return self._span * self.knee * (2 * (self._rise(coded) + self._angle(0))).sinh()
