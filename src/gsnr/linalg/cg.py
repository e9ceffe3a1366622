"""Conjugate gradients on a batch of symmetric positive semi-definite systems."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gsnr.errors import ConvergenceError
from gsnr.linalg.arrays import LinearMap, inner


@dataclass(frozen=True)
class Effort:
    """When to stop: at a relative residual, or after `limit` steps, which is an error if `strict`."""

    tolerance: float
    limit: int
    strict: bool = False


EXACT = Effort(0.0, 5000, strict=True)  # as far as the precision allows
QUICK = Effort(0.03, 20)  # for a step inside an outer iteration, which corrects what is left
_ROUND_OFF = 30  # in units of machine epsilon


def not_converged(what: str, effort: Effort, left: float) -> ConvergenceError:
    return ConvergenceError(
        f"{what} did not converge in {effort.limit} steps (relative residual {left:.1e}): the operator "
        "is too ill-conditioned for it; give a small one as a matrix, which is factorised instead"
    )


def cg(
    apply: LinearMap,
    b: Tensor,
    effort: Effort = EXACT,
    precondition: LinearMap | None = None,
    what: str = "a linear solve",
) -> Tensor:
    """Solve apply(x) = b from x = 0. The first axis is the batch; the answer is free of b's units."""
    floor = torch.finfo(b.dtype).tiny
    unit = b.detach().abs().amax(tuple(range(1, b.ndim)), keepdim=True).clamp_min(floor)
    residual = b / unit
    x = torch.zeros_like(b)
    direction = precondition(residual) if precondition else residual
    energy = first = inner(residual, direction)
    goal = first.detach() * max(effort.tolerance, _ROUND_OFF * torch.finfo(b.dtype).eps) ** 2
    for _ in range(effort.limit):
        active = energy > goal
        if not active.any():
            break
        image = apply(direction)
        curvature = inner(direction, image)
        active &= curvature > 0
        step = active * energy / torch.where(active, curvature, 1)
        x = torch.addcmul(x, step, direction)
        residual = torch.addcmul(residual, step, image, value=-1)
        smoothed = precondition(residual) if precondition else residual
        energy, previous = inner(residual, smoothed), energy
        direction = torch.addcmul(smoothed, active * energy / torch.where(active, previous, 1), direction)
    if effort.strict and not (energy <= goal).all():
        raise not_converged(what, effort, (energy / first.clamp_min(floor)).max().sqrt().item())
    return x * unit
