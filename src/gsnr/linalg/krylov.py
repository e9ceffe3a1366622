"""Krylov methods on batches: conjugate gradients, least squares and Lanczos quadrature."""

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


def least_squares(
    apply: LinearMap, adjoint: LinearMap, norm: float, b: Tensor, damping: float, effort: Effort, what: str
) -> tuple[Tensor, Tensor]:
    """The smallest x that minimises ‖A x − b‖² + damping ‖x‖², and b − A x, for each b in a batch.

    This is CGLS. CG on the normal equations would let round-off gather outside A's range, where no step can
    remove it. It ends when the gradient is under `effort.tolerance` ‖A‖ ‖b‖, where `norm` is ‖A‖.
    """
    unit = b.abs().amax(tuple(range(1, b.ndim)), keepdim=True).clamp_min(torch.finfo(b.dtype).tiny)
    residual = b / unit
    direction = adjoint(residual)
    x, energy = torch.zeros_like(direction), inner(direction, direction).flatten()
    start = norm**2 * inner(residual, residual).flatten()

    def each(numbers: Tensor, batch: Tensor) -> Tensor:
        return numbers.view(-1, *[1] * (batch.ndim - 1)) * batch

    for _ in range(effort.limit):
        active = energy > effort.tolerance**2 * start
        if not active.any():
            return each(unit, x), unit * residual
        image = apply(direction)
        curvature = inner(image, image).flatten() + damping * inner(direction, direction).flatten()
        step = torch.where(active, energy / curvature, 0)
        x, residual = x + each(step, direction), residual - each(step, image)
        descent = adjoint(residual) - damping * x
        energy, previous = inner(descent, descent).flatten(), energy
        direction = descent + each(torch.where(active, energy / previous, 0), direction)
    raise not_converged(what, effort, (energy / start).nan_to_num().max().sqrt().item())


def spectral_measure(apply: LinearMap, start: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """Nodes and weights (B, k) in float64 with Σ weights f(nodes) ≈ ⟨start, f(A) start⟩, for each in a batch.

    The extreme nodes approach A's extreme eigenvalues from the inside.
    """
    energy = inner(start, start)
    tiny = torch.finfo(energy.dtype).tiny
    vector, previous = start / energy.sqrt().clamp_min(tiny), torch.zeros_like(start)
    # The bands are made first: small tensors kept among large ones would stop those being reused.
    diagonal, beside = (energy.new_zeros(steps + 1, *energy.shape) for _ in range(2))
    for step in range(steps):
        image = apply(vector).addcmul(beside[step], previous, value=-1)
        diagonal[step] = inner(vector, image).detach()
        image = image.addcmul(diagonal[step], vector, value=-1)
        beside[step + 1] = inner(image, image).sqrt().detach()
        if (beside[step + 1] <= 1e3 * torch.finfo(energy.dtype).eps * diagonal[step].abs()).all():
            break
        vector, previous = image / beside[step + 1].clamp_min(tiny), vector
    centre, lower = (band[: step + 1].flatten(1).T.double().cpu() for band in (diagonal, beside))
    nodes, vectors = torch.linalg.eigh(centre.diag_embed() + lower[:, 1:].diag_embed(-1))
    return nodes, vectors[:, 0].square() * energy.reshape(-1, 1).double().cpu()


def largest_eigenvalue(apply: LinearMap, start: Tensor, steps: int = 30) -> float:
    return spectral_measure(apply, start, steps)[0].max().item()
