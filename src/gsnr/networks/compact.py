"""The compact network behind the shipped denoiser and predictors."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from gsnr.linalg.hardware import fast_precision

Memory = tuple[Tensor, Tensor]  # the finest and the coarsest features of the call before
_BACKGROUND = 4  # the local mean is taken over this many folded pixels a side


def _convolution(inputs: int, outputs: int, size: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)


def _silent(layer: nn.Conv2d) -> nn.Conv2d:
    nn.init.zeros_(layer.weight)
    return layer


class _Residual(nn.Module):
    def __init__(self, width: int, wide: bool) -> None:
        super().__init__()
        hidden, size = (2 * width, 1) if wide else (width, 3)
        self.first, self.second = _convolution(width, hidden), _convolution(hidden, width, size)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(x)


def _stage(wide: bool, width: int, blocks: int) -> nn.Sequential:
    return nn.Sequential(*(_Residual(width, wide) for _ in range(blocks)))


def _as_colour(x: Tensor) -> Tensor:
    """Grey is the brightness axis of the colour cube, which keeps the noise level."""
    return x if x.shape[1] == 3 else (x.reshape(-1, 1, *x.shape[-2:]) / math.sqrt(3)).expand(-1, 3, -1, -1)


class CompactNet(nn.Module):
    """A bias-free residual U-Net that works on `fold` x `fold` tiles of pixels.

    It has no biases, takes the noise level as a plane and never sees the local mean, so
    f(a x + b, a σ) = a f(x, σ) + b for every a > 0: its result is free of the data's units.
    One set of weights serves colour and grey; other channel counts go through one by one as grey.
    One that `remembers` can also take up, inside a solver, where its last call left off.
    A `wide` one has twice the rectifiers at about the same cost, and learns faster.
    """

    def __init__(
        self,
        fold: int = 2,
        widths: Sequence[int] = (64,),
        blocks: Sequence[int] = (6,),
        remembers: bool = False,
        wide: bool = False,
    ) -> None:
        super().__init__()
        self.settings = {"fold": fold, "widths": list(widths), "blocks": list(blocks), "remembers": remembers}
        self.settings |= {"wide": True} if wide else {}
        self.fold, self.remembers, stage = fold, remembers, partial(_stage, wide)
        self.period = fold * max(_BACKGROUND, 2 ** (len(widths) - 1))
        self.head = _convolution(3 * fold**2 + 1, widths[0])
        self.descend = nn.ModuleList(map(stage, widths[:-1], blocks, strict=False))
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2, bias=False) for a, b in pairwise(widths))
        self.middle = stage(widths[-1], blocks[-1])
        self.up = nn.ModuleList(
            nn.ConvTranspose2d(b, a, 2, stride=2, bias=False) for a, b in pairwise(widths)
        )
        self.ascend = nn.ModuleList(map(stage, widths[:-1], blocks, strict=False))
        self.tail = _silent(_convolution(widths[0], 3 * fold**2))
        if remembers:
            self.news = _silent(_convolution(3 * fold**2, widths[0]))
            self.carry = nn.ModuleList(
                _silent(_convolution(width, width, 1)) for width in (widths[0], widths[-1])
            )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, x: Tensor, sigma: float | Tensor = 0.0) -> Tensor:
        return self.recall(x, sigma)[0]

    def recall(
        self, x: Tensor, sigma: float | Tensor, news: Tensor | None = None, memory: Memory | None = None
    ) -> tuple[Tensor, Memory]:
        """The result and the next `memory`. `news` is what the solver has added to the last result."""
        colour = self._padded(_as_colour(x))
        # Removing the local mean also keeps faint detail above the round-off of bfloat16.
        coarse = functional.avg_pool2d(colour, self.fold * _BACKGROUND)
        detail = self._folded(
            colour - functional.interpolate(coarse, size=colour.shape[-2:], mode="bilinear")
        )
        level = torch.as_tensor(sigma).to(detail).reshape(-1, 1).expand(len(x), len(colour) // len(x))
        level = level.reshape(-1, 1, 1, 1).expand(-1, 1, *detail.shape[-2:])
        with fast_precision(x.device):
            features = self.head(torch.cat([detail, level], 1).contiguous(memory_format=torch.channels_last))
            if news is not None:
                news = self._folded(self._padded(_as_colour(news)))
                features.add_(self.news(news.contiguous(memory_format=torch.channels_last)))
            memory = self._body(features, memory)
            folded = self.tail(memory[0])
        correction = functional.pixel_shuffle(
            folded.to(x.dtype, memory_format=torch.contiguous_format), self.fold
        )
        correction = correction[..., : x.shape[-2], : x.shape[-1]]
        return x + (
            correction if x.shape[1] == 3 else correction.sum(1).reshape(x.shape) / math.sqrt(3)
        ), memory

    def _padded(self, x: Tensor) -> Tensor:
        below, beside = (-size % self.period for size in x.shape[-2:])
        return functional.pad(x, (0, beside, 0, below), mode="replicate") if below or beside else x

    def _folded(self, x: Tensor) -> Tensor:
        return functional.pixel_unshuffle(x.to(self.head.weight.dtype), self.fold)

    def _body(self, features: Tensor, memory: Memory | None) -> Memory:
        features = features if memory is None else features.add_(self.carry[0](memory[0]))
        skips = []
        for stage, down in zip(self.descend, self.down, strict=True):
            skips.append(stage(features))
            features = down(skips[-1])
        features = coarsest = self.middle(
            features if memory is None else features.add_(self.carry[1](memory[1]))
        )
        for level in reversed(range(len(skips))):
            features = self.ascend[level](self.up[level](features).add_(skips[level]))
        return features, coarsest
