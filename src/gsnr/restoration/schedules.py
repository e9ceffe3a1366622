"""Default strengths and step counts, from the noise and the picture's contrast.

The constants were set on held-out training pictures. The shipped denoiser is trained inside `learned`.
"""

import math
from dataclasses import dataclass, replace
from typing import cast

from gsnr.objective.fidelity import Levels
from gsnr.operators.base import Operator, least_damping
from gsnr.operators.radon import Radon

_TV_STRENGTH, _TV_PULL = 0.1, 6.0
_ROUND_OFF = 0.001  # of the contrast: the noise that is assumed of exact data
_SPARSE = 12  # radians × pixels; views further apart than this leave streaks that take longer to clear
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


def _floored(operator: Operator, levels: Levels) -> tuple[Levels, float]:
    """Levels whose noise is not quite zero, as no model is exact; and the noise on H⁺y over the contrast."""
    least = max(least_damping(operator) ** 0.5, _ROUND_OFF * operator.norm) * levels.contrast
    levels = replace(levels, noise=max(levels.noise, least))
    return levels, levels.noise / operator.norm / levels.contrast


def learned(operator: Operator, levels: Levels, solver: str) -> Schedule:
    """For a denoiser that removes Gaussian noise of standard deviation σ."""
    (levels, inverted), contrast = _floored(operator, levels), levels.contrast
    if solver in _GRADIENT_STEPS:
        last = max(1.2 * inverted, 0.04) * contrast
        variance = max(levels.noise, last * operator.norm) ** 2
        return Schedule(max(0.3 * contrast, last), last, _GRADIENT_STEPS[solver], 1.0, variance)
    relative = levels.relative_noise(operator)
    last = math.sqrt(relative**2 + (0.1 * relative if operator.ill_conditioned else 0.01))
    first, steps = (0.8, 24) if solver == "hqs" else (0.5, 10)
    return Schedule(max(first, 2 * last) * contrast, last * contrast, steps, 2.0, levels.noise**2)


def deconvolving(operator: Operator, levels: Levels, solver: str) -> Schedule:
    """For photon counts from a blurred volume. Its haze hides most of its contrast, so σ is far larger."""
    levels = _floored(operator, levels)[0]
    usual = math.sqrt(levels.noise * levels.contrast)
    return Schedule(8 * usual, 1.3 * usual, 6, 6.0, levels.noise**2)


def projecting(operator: Operator, levels: Levels, solver: str) -> Schedule:
    """For the same denoiser on a sinogram, whose ‖H‖ is that of a flat picture and says nothing of detail."""
    contrast, noise = levels.contrast, levels.noise
    views, side = operator.measured_shape[-2], max(operator.space.sides)
    pull, sparse = min(max(2 * (side / 4 / views) ** 0.25, 1.3), 3), cast(Radon, operator).gap > _SPARSE
    last = min(
        0.1 * contrast, math.inf if sparse else 0.02 * contrast + 0.5 * noise / min(views, side) ** 0.5
    )
    # A real ray that grazes an edge is wrong by up to one pixel of the picture's contrast.
    grazing = min(0.8 * contrast, 0.5 * noise + 0.05 * contrast)
    return Schedule(0.5 * contrast, last, 8 if sparse else 6, pull, noise**2 + grazing**2)


def unfolding(operator: Operator, levels: Levels, solver: str) -> Schedule:
    """For the same denoiser on coils or a trajectory, whose sparse start is nearly free of ghosts."""
    usual = learned(operator, levels, solver)
    return replace(usual, first=max(0.3 * levels.contrast, usual.last), steps=6, pull=3.0)


def denoising(operator: Operator, levels: Levels, solver: str) -> Schedule:
    """For measurements that are the picture itself, with noise."""
    noise = _floored(operator, levels)[0].noise
    return Schedule(noise, noise, 1, 1.0, noise**2)


def refining(operator: Operator, levels: Levels, solver: str) -> Schedule:
    """For the same denoiser after a learned predictor, which leaves it little to do."""
    floored = _floored(operator, levels)[0]
    last = math.hypot(0.1, floored.relative_noise(operator)) * levels.contrast
    return Schedule(1.5 * last, last, 3 if levels.noise else 2, 2.0, floored.noise**2)


def thresholding(operator: Operator, levels: Levels, solver: str) -> Schedule:
    """For TV and wavelets, whose σ sets a threshold. Every solver is given about the same objective."""
    levels, inverted = _floored(operator, levels)
    strength, pull, variance = _TV_STRENGTH * levels.contrast, _TV_PULL / (1 + 6 * inverted), levels.noise**2
    if solver in ("auto", "admm"):
        return Schedule(strength, strength, 12, pull, variance)
    # Without a dual variable, the threshold itself has to be small.
    last = max(inverted**2 / (pull * _TV_STRENGTH), 0.01) * levels.contrast
    if solver == "hqs":
        return Schedule(max(3 * strength, last), last, 40, pull * strength / last, variance)
    variance = max(variance, pull * strength * last * operator.norm**2)
    return Schedule(max(strength, last), last, _GRADIENT_STEPS[solver], pull, variance)


def descending(operator: Operator, levels: Levels, solver: str, slack: float = 0.0) -> Schedule:
    """For a solver with a prior of its own. `slack` is its least misfit, over the contrast."""
    # A gradient step cannot weigh a nearly exact data fit against the term, so it gets a looser fit.
    schedule = learned(operator, levels, "admm" if solver == "diffpir" else "pgd")
    return replace(schedule, variance=max(schedule.variance, (slack * levels.contrast * operator.norm) ** 2))
