"""Muon (Jordan, 2024). torch's own always works in bfloat16, which is very slow where that is emulated."""

import math
from typing import Any

import torch
from torch import Tensor

from gsnr.networks.precision import fast_precision

_MOMENTUM, _DECAY = 0.95, 0.05
_QUINTIC, _ROUNDS = (3.4445, -4.7750, 2.0315), 5
_ADAM_RMS = 0.2  # of a typical Adam update, so that one rate serves both


def _orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    x = matrix / matrix.norm().clamp_min(1e-7)
    with fast_precision(x.device):
        for _ in range(_ROUNDS):
            gram = x @ x.T
            x = x.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


class Muon(torch.optim.Optimizer):
    """Steps along each matrix's orthogonalised Nesterov momentum."""

    def __init__(self, matrices: list[Tensor]) -> None:
        super().__init__(matrices, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        rate, matrices = self.param_groups[0]["lr"], self.param_groups[0]["params"]
        for matrix in (matrix for matrix in matrices if matrix.grad is not None):
            state = self.state[matrix]
            if not state:
                state["momentum_buffer"] = torch.zeros_like(matrix)
            momentum = state["momentum_buffer"]
            ahead = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)
            length = rate * _ADAM_RMS * math.sqrt(max(matrix.shape))
            matrix.mul_(1 - rate * _DECAY).sub_(_orthogonalised(ahead), alpha=length)
