"""Richardson-Lucy with momentum, held to a denoiser's result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor

from gsnr.linalg.executor import Denoiser
from gsnr.objective.emission import Emission
from gsnr.objective.problem import Problem

_DELAY = 1.5  # steps, after which the momentum is a half
_OVERSTEP = 0.5  # of Kim and Fessler's second momentum; all of it would need the exact curvature
_FREEDOM = 0.3  # the power of a voxel's brightness by which its tie loosens
_SETTLING = 2  # steps at the end, which put back the light that denoising took from bright spots


@dataclass(frozen=True)
class Accelerated:
    """HQS for an `Emission` fit, whose prox is `inner` projected gradient steps that keep their momentum.

    A step costs H and Hᵀ once. Positivity lets these steps reach frequencies that H does not pass.
    """

    denoisers: Sequence[Denoiser]  # which take turns
    strengths: Sequence[float]
    pull: float
    inner: int

    def __len__(self) -> int:
        return len(self.strengths)

    def __call__(self, problem: Problem, x: Tensor) -> Iterator[Tensor]:
        fit = cast(Emission, problem.fidelity)
        floor = torch.as_tensor(0.0 if fit.floor is None else fit.floor).clamp_min(0).to(x)
        x = ahead = anchor = x.maximum(floor)
        taken = 0
        for stage, sigma in enumerate(self.strengths, 1):
            step = self.pull * sigma**2 / problem.variance
            tie = _ties(anchor) / step
            anchor = anchor if problem.term is None else problem.term.prox(anchor, step, problem.effort)
            rate = (fit.curvature + tie).reciprocal()
            for _ in range(self.inner):
                slope = fit.descent(ahead).addcmul_(tie, ahead).addcmul_(tie, anchor, value=-1)
                following = slope.mul_(rate).neg_().add_(ahead).clamp_min_(floor)
                momentum = taken / (taken + _DELAY)
                extra = _OVERSTEP * momentum
                ahead = (following * (1 + momentum + extra)).sub_(x, alpha=momentum).sub_(ahead, alpha=extra)
                x, ahead, taken = following, ahead.clamp_min_(floor), taken + 1
            anchor = self.denoisers[(stage - 1) % len(self.denoisers)](x, sigma).maximum(floor)
            for _ in range(_SETTLING if stage == len(self) else 0):
                anchor = anchor.addcmul(rate, fit.descent(anchor), value=-1).maximum(floor)
            yield anchor


def _ties(anchor: Tensor) -> Tensor:
    """How firmly each voxel is held. A denoiser is surer of the dark than of what stands out from it."""
    level = anchor.detach().clamp_min(0)
    level.add_(0.1 * level.mean() + 1e-9)
    return level.div_(level.square().mean() / level.mean()).pow_(-_FREEDOM)
