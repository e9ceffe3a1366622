"""The compact network behind the shipped denoiser and predictors."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from gsnr.networks.precision import fast_precision

_BACKGROUND = 4  # the local mean is taken over this many folded pixels a side


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _convolution(width, width), _convolution(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(x)


def _stage(width: int, blocks: int) -> nn.Sequential:
    return nn.Sequential(*(_Residual(width) for _ in range(blocks)))


class CompactNet(nn.Module):
    """A bias-free residual U-Net that works on `fold` x `fold` tiles of pixels.

    It has no biases, takes the noise level as a plane and never sees the local mean, so
    f(a x + b, a σ) = a f(x, σ) + b for every a > 0: its result is free of the data's units.
    One set of weights serves colour and grey; other channel counts go through one by one as grey.
    """

    def __init__(self, fold: int = 2, widths: Sequence[int] = (64,), blocks: Sequence[int] = (6,)) -> None:
        super().__init__()
        self.settings = {"fold": fold, "widths": list(widths), "blocks": list(blocks)}
        self.fold = fold
        self.period = fold * max(_BACKGROUND, 2 ** (len(widths) - 1))
        self.head = _convolution(3 * fold**2 + 1, widths[0])
        self.descend = nn.ModuleList(map(_stage, widths[:-1], blocks))
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2, bias=False) for a, b in pairwise(widths))
        self.middle = _stage(widths[-1], blocks[-1])
        self.up = nn.ModuleList(
            nn.ConvTranspose2d(b, a, 2, stride=2, bias=False) for a, b in pairwise(widths)
        )
        self.ascend = nn.ModuleList(map(_stage, widths[:-1], blocks))
        self.tail = _convolution(widths[0], 3 * fold**2)
        nn.init.zeros_(self.tail.weight)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, x: Tensor, sigma: float | Tensor = 0.0) -> Tensor:
        batch, channels, height, width = x.shape
        sigma = torch.as_tensor(sigma, dtype=x.dtype, device=x.device).reshape(-1, 1, 1, 1)
        if channels == 3:
            return x + self._correction(x, sigma.expand(batch, 1, 1, 1))
        # Grey is the brightness axis of the colour cube, which keeps the noise level.
        grey = (x.reshape(-1, 1, height, width) / math.sqrt(3)).expand(-1, 3, -1, -1)
        correction = self._correction(grey, sigma.expand(batch, channels, 1, 1).reshape(-1, 1, 1, 1))
        return x + correction.sum(1).reshape(x.shape) / math.sqrt(3)

    def _correction(self, x: Tensor, sigma: Tensor) -> Tensor:
        height, width = x.shape[-2:]
        if height % self.period or width % self.period:
            x = functional.pad(x, (0, -width % self.period, 0, -height % self.period), mode="replicate")
        # Removing the local mean also keeps faint detail above the round-off of bfloat16.
        coarse = functional.avg_pool2d(x, self.fold * _BACKGROUND)
        detail = x - functional.interpolate(coarse, size=x.shape[-2:], mode="bilinear")
        folded = functional.pixel_unshuffle(detail, self.fold)
        features = torch.cat([folded, sigma.expand(-1, 1, *folded.shape[-2:])], 1)
        with fast_precision(x.device):
            features = self._body(features.to(self.head.weight.dtype, memory_format=torch.channels_last))
        features = features.to(x.dtype, memory_format=torch.contiguous_format)
        return functional.pixel_shuffle(features, self.fold)[..., :height, :width]

    def _body(self, features: Tensor) -> Tensor:
        features = self.head(features)
        skips = []
        for stage, down in zip(self.descend, self.down, strict=True):
            skips.append(stage(features))
            features = down(skips[-1])
        features = self.middle(features)
        for level in reversed(range(len(skips))):
            features = self.ascend[level](self.up[level](features).add_(skips[level]))
        return self.tail(features)
