"""Least squares to full accuracy, for a map of any rank and in any units."""

import torch
from torch import Tensor

from gsnr.linalg.arrays import LinearMap, inner
from gsnr.linalg.cg import Effort, not_converged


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
