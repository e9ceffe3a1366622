"""Deep Image Prior, and its untrained network."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from gsnr.linalg.contexts import seeded
from gsnr.linalg.hardware import fast_precision
from gsnr.objective.problem import Problem

_MEMORY = 0.05  # the running mean of the pictures looks back over this share of the steps taken


class Decoder(nn.Module):
    """Grows a fixed random code into one picture (1, `channels`, *`size`), by doubling its sides."""

    code: Tensor

    def __init__(self, channels: int, size: tuple[int, ...], width: int = 48, levels: int = 4) -> None:
        super().__init__()
        self.size = size
        self.register_buffer(
            "code", torch.randn(1, width, *(max(math.ceil(side / 2**levels), 2) for side in size))
        )
        self.levels = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width, width, 3, padding=1, padding_mode="replicate"),
                nn.Upsample(scale_factor=2, mode="bilinear"),
                nn.LeakyReLU(0.2),
                nn.BatchNorm2d(width, track_running_stats=False),
            )
            for _ in range(levels)
        )
        self.tail = nn.Conv2d(width, channels, 1)
        nn.init.zeros_(self.tail.weight)
        nn.init.constant_(self.tail.bias, 0.5)  # type: ignore[arg-type]
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self) -> Tensor:
        features = self.code
        with fast_precision(features.device):
            for level in self.levels:
                features = level(features)
        # A small gain keeps Adam's fixed-size steps from shaking the picture.
        weight = self.tail.weight / 8
        picture = functional.conv2d(features.float(), weight, self.tail.bias)
        return picture[..., : self.size[0], : self.size[1]]


@dataclass(frozen=True)
class DIP:
    """Adam on f(network()), from random weights. It yields a running mean, which smooths Adam's jitter.

    Parameters
    ----------
    steps, rate
        Adam's.
    seed
        Seeds the weights.
    network
        `network(channels, (H, W))` makes a module that takes nothing and returns (1, channels, H, W).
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
                drawn.backward(problem.grad(drawn.detach()).detach() / problem.fidelity.operator.norm**2)
            optimiser.step()
            optimiser.zero_grad()
            x = torch.lerp(x.detach(), drawn.detach(), 1 / (1 + _MEMORY * step))
            yield x
