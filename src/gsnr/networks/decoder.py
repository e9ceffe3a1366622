"""The untrained network of Deep Image Prior."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from gsnr.networks.precision import fast_precision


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
        return functional.conv2d(features.float(), weight, self.tail.bias)[
            ..., : self.size[0], : self.size[1]
        ]
