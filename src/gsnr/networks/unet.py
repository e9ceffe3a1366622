"""The U-Net of the GSNR paper."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gsnr.linalg.hardware import fast_precision

_LEVELS = 4


def _double_convolution(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(outputs, outputs, 3, padding=1),
        nn.ReLU(),
    )


class UNet(nn.Module):
    """Four levels of C, 2C, 4C and 8C channels, max-pooled down and repeated up, added to its input."""

    period = 2 ** (_LEVELS - 1)

    def __init__(self, channels: int = 3, width: int = 64) -> None:
        super().__init__()
        self.settings = {"channels": channels, "width": width}
        widths = [width * 2**level for level in range(_LEVELS)]
        self.encoder = nn.ModuleList(map(_double_convolution, [channels, *widths], widths, strict=False))
        self.decoder = nn.ModuleList(_double_convolution(3 * size, size) for size in widths[-2::-1])
        self.tail = nn.Conv2d(width, channels, 1)
        for weight in self.tail.parameters():
            nn.init.zeros_(weight)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, x: Tensor, sigma: float | Tensor = 0.0) -> Tensor:
        height, width = x.shape[-2:]
        features = functional.pad(
            x - 0.5, (0, -width % self.period, 0, -height % self.period), mode="replicate"
        )
        features = features.to(self.tail.weight.dtype, memory_format=torch.channels_last)
        with fast_precision(x.device):
            skips: list[Tensor] = []
            for block in self.encoder:
                skips.append(block(functional.max_pool2d(skips[-1], 2) if skips else features))
            features = skips.pop()
            for block in self.decoder:
                features = block(
                    torch.cat([functional.interpolate(features, scale_factor=2), skips.pop()], 1)
                )
            correction = self.tail(features)
        return x + correction[..., :height, :width].to(x.dtype)
