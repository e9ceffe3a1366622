"""The optimiser of every network trained here."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from gsnr.linalg.hardware import fast_precision

MOMENTUM, DECAY = 0.95, 0.05
_QUINTIC, _ROUNDS = (3.4445, -4.7750, 2.0315), 5
ADAM_RMS = 0.2  # of a typical Adam update, so that one rate serves both
_MUON_MIN_SIDE = 8  # a thinner matrix has too few directions to gain from orthogonalising


def orthogonalised(matrices: Tensor) -> Tensor:
    """The same singular vectors, with singular values near 1.

    Parameters
    ----------
    matrices
        One matrix, or a stack (B, M, N) of them.
    """
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalised(matrices.mT).mT
    linear, cubic, quintic = _QUINTIC
    x = matrices / matrices.norm(dim=(-2, -1), keepdim=True).clamp_min(1e-7)
    add_product = torch.addmm if x.ndim == 2 else torch.baddbmm
    with fast_precision(x.device):
        for _ in range(_ROUNDS):
            gram = x @ x.mT
            x = add_product(x, add_product(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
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
            ahead = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)
            length = rate * ADAM_RMS * math.sqrt(max(matrix.shape))
            matrix.mul_(1 - rate * DECAY).sub_(orthogonalised(ahead), alpha=length)


def _as_matrix(tensor: Tensor) -> Tensor:
    """A 2-D view of a weight, sharing its memory in either layout."""
    in_memory_order = tensor if tensor.is_contiguous() else tensor.permute(0, 2, 3, 1)
    return in_memory_order.view(len(tensor), -1)


class Optimiser:
    """Muon for convolutions and matrices, Adam for the rest.

    Muon reaches a given loss in a fraction of Adam's steps, which is what makes training on a CPU practical.
    """

    def __init__(self, network: nn.Module, rate: float) -> None:
        self.weights = [weight for weight in network.parameters() if weight.requires_grad]
        self._rate = rate
        self._matrices = {
            weight: _as_matrix(weight.detach())
            for weight in self.weights
            if weight.ndim in (2, 4) and min(len(weight), weight[0].numel()) >= _MUON_MIN_SIDE
        }
        others = [weight for weight in self.weights if weight not in self._matrices]
        self._parts: list[torch.optim.Optimizer] = []
        if self._matrices:
            self._parts.append(Muon(list(self._matrices.values())))
        if others:
            self._parts.append(torch.optim.Adam(others))

    def step(self, pace: float) -> None:
        """Take one step at `pace` times the peak rate, and clear the gradients."""
        nn.utils.clip_grad_norm_(self.weights, 1.0)
        for weight, matrix in self._matrices.items():
            matrix.grad = None if weight.grad is None else _as_matrix(weight.grad)
        for part in self._parts:
            part.param_groups[0]["lr"] = self._rate * pace
            part.step()
        for weight in self.weights:
            weight.grad = None

    def state(self) -> dict[str, Tensor]:
        return {
            f"{number}.{index}.{name}": value
            for number, part in enumerate(self._parts)
            for index, entry in part.state_dict()["state"].items()
            for name, value in entry.items()
        }

    def load_state(self, tensors: dict[str, Tensor]) -> None:
        states = [part.state_dict() for part in self._parts]
        for key, value in tensors.items():
            number, index, name = key.split(".")
            states[int(number)]["state"].setdefault(int(index), {})[name] = value
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)
