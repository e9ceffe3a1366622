"""Wrappers that turn one denoiser into another."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.graphs.grid import Grid
from gsnr.linalg.executor import SYMMETRIES, Denoiser, Executor, Region
from gsnr.networks.compact import CompactNet, Memory


@dataclass(frozen=True)
class Equivariant:
    """A denoiser averaged over rotations and flips, with which it then commutes.

    Parameters
    ----------
    denoiser
        Any d(x, sigma) on (B, C, H, W).
    symmetries
        Which of the eight, numbered from 0.
    """

    denoiser: Denoiser
    symmetries: Sequence[int] = range(len(SYMMETRIES))

    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        return Executor(margin=None, symmetries=self.symmetries)(self.denoiser)(x, sigma)


@dataclass(frozen=True)
class Scaled:
    """Denoiser scaling, D(s x) / s: it tunes a denoiser trained at one noise level.

    Parameters
    ----------
    denoiser
        Any d(x, sigma) on (B, C, H, W).
    scale
        s. A larger one is gentler.
    """

    denoiser: Denoiser
    scale: float

    def __post_init__(self) -> None:
        if not 0 < self.scale < torch.inf:
            raise InputError(f"the denoiser's scale must be positive, not {self.scale}")

    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        return self.denoiser(self.scale * x, sigma) / self.scale


@dataclass(frozen=True)
class Framewise:
    """`denoiser` on a volume's `frame`. The margin, which may be most of the scene, is only smoothed."""

    denoiser: Denoiser
    frame: Region

    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        grid = Grid(weights=(1.0,) * 3)
        result = x.sub(grid(x), alpha=1 / grid.bound)
        result[..., *self.frame] = self.denoiser(x[..., *self.frame], sigma)
        return result


class Recurrent:
    """A network that builds on its earlier calls. It serves one run of one solver."""

    def __init__(self, network: CompactNet, executor: Executor) -> None:
        self._network, self._executor = network, executor
        self._last: Tensor | None = None
        self._memories: deque[Memory] = deque()  # each call meets the tiles and flips in the same order

    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        def recall(part: Tensor, news: Tensor | None = None) -> Tensor:
            memory = None if news is None else self._memories.popleft()
            clean, memory = self._network.recall(part, sigma, news, memory)
            self._memories.append(memory)
            return clean

        self._last = self._executor.run(recall, x, *([] if self._last is None else [x - self._last]))
        return self._last
