"""Deep Image Prior."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gsnr.networks.decoder import Decoder
from gsnr.networks.seeding import seeded
from gsnr.problem import Problem

_MEMORY = 0.05  # the running mean of the pictures looks back over this share of the steps taken


@dataclass(frozen=True)
class DIP:
    """Adam on f(network()), from random weights. It yields a running mean, which smooths Adam's jitter.

    `network(channels, (H, W))` makes a module that takes nothing and returns a picture (1, channels, H, W).
    """

    steps: int
    seed: int = 0
    rate: float = 0.01
    network: Callable[[int, tuple[int, ...]], nn.Module] = Decoder

    def __len__(self) -> int:
        return self.steps

    def __call__(self, problem: Problem, x: Tensor) -> Iterator[Tensor]:
        planes = math.prod(x.shape[:-2]) * (1 + x.is_complex())
        with seeded(self.seed):
            network = self.network(planes, tuple(x.shape[-2:])).to(x.device)
        optimiser = torch.optim.Adam(network.parameters(), self.rate, fused=True)
        for step in range(self.steps):
            with torch.enable_grad():
                drawn = network()
                drawn = torch.complex(*drawn.chunk(2, 1)) if x.is_complex() else drawn
                drawn = drawn.reshape(x.shape).to(x.dtype)
                drawn.backward(problem.grad(drawn.detach()).detach() / problem.operator.norm**2)
            optimiser.step()
            optimiser.zero_grad()
            x = torch.lerp(x.detach(), drawn.detach(), 1 / (1 + _MEMORY * step))
            yield x
