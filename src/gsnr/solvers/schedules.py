"""Default strengths and step counts, from the noise and the picture's contrast.

The constants were set on held-out training pictures. The shipped denoiser is trained inside `learned`.
"""

import math
from dataclasses import dataclass, replace

from gsnr.operators.base import Operator

_TV_STRENGTH, _TV_PULL = 0.1, 6.0
_GRADIENT_STEPS = {"pgd": 100, "fista": 60, "red": 150}


@dataclass(frozen=True)
class Schedule:
    """The denoiser's σ falls from `first` to `last` by a constant factor. `variance` is the Problem's."""

    first: float
    last: float
    steps: int
    pull: float
    variance: float

    @property
    def strengths(self) -> list[float]:
        ratio = self.first / self.last
        return [self.last * ratio ** (left / max(self.steps - 1, 1)) for left in reversed(range(self.steps))]

    def overridden(self, strength: float | None, steps: int | None) -> Schedule:
        last = strength or self.last
        return replace(self, first=max(self.first, last), last=last, steps=steps or self.steps)


def _levels(operator: Operator, noise: float, contrast: float) -> tuple[float, float]:
    """The noise over the contrast, and its variance; neither is quite zero, as no model is exact."""
    relative = max(noise / operator.norm / contrast, 0.007 if operator.amplifies else 0.001)
    return relative, (relative * contrast * operator.norm) ** 2


def learned(operator: Operator, noise: float, contrast: float, solver: str = "admm") -> Schedule:
    """For a denoiser that removes Gaussian noise of standard deviation σ."""
    relative, variance = _levels(operator, noise, contrast)
    if solver in _GRADIENT_STEPS:
        last = max(1.2 * relative, 0.04) * contrast
        variance = max(variance, (last * operator.norm) ** 2)
        return Schedule(max(0.3 * contrast, last), last, _GRADIENT_STEPS[solver], 1.0, variance)
    relative *= operator.norm / operator.gain
    last = math.sqrt(relative**2 + (0.1 * relative if operator.amplifies else 0.01))
    first, steps = (0.5, 10) if solver == "admm" else (0.8, 24)
    return Schedule(max(first, 2 * last) * contrast, last * contrast, steps, 2.0, variance)


def refining(operator: Operator, noise: float, contrast: float) -> Schedule:
    """For the same denoiser after a learned predictor, which leaves it little to do."""
    relative, variance = _levels(operator, noise, contrast)
    last = math.hypot(0.1, relative * operator.norm / operator.gain) * contrast
    return Schedule(1.5 * last, last, 3 if noise else 2, 2.0, variance)


def thresholding(operator: Operator, noise: float, contrast: float, solver: str = "admm") -> Schedule:
    """For TV and wavelets, whose σ sets a threshold. Every solver is given about the same objective."""
    relative, variance = _levels(operator, noise, contrast)
    strength, pull = _TV_STRENGTH * contrast, _TV_PULL / (1 + 6 * relative)
    if solver == "admm":
        return Schedule(strength, strength, 12, pull, variance)
    # Without a dual variable, the threshold itself has to be small.
    last = max(relative**2 / (pull * _TV_STRENGTH), 0.01) * contrast
    if solver == "hqs":
        return Schedule(max(3 * strength, last), last, 40, pull * strength / last, variance)
    variance = max(variance, pull * strength * last * operator.norm**2)
    return Schedule(max(strength, last), last, _GRADIENT_STEPS[solver], pull, variance)
