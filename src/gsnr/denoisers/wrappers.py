"""Wrappers that turn one denoiser into another."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.borders import mirrored_index
from gsnr.linalg.executor import SYMMETRIES, Denoiser, Executor, Region
from gsnr.networks.compact import CompactNet, Memory

_DEPTH_CONTRAST = 1.2  # slices differ more than colours do, so their differences are shown this much larger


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
class Slabs:
    """A denoiser of colour pictures on volumes: three neighbouring slices share their detail as colours do.

    That sees along z, in a third of the passes. The first slab is `shift` slices thinner.
    """

    denoiser: Denoiser
    shift: int = 0

    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        depth = x.shape[-3]
        index = mirrored_index(depth, self.shift, 3 * math.ceil((depth + self.shift) / 3)).to(x.device)
        slabs = x.index_select(-3, index).view(-1, 3, *x.shape[-2:])
        clean = self.denoiser(slabs.mean(1, keepdim=True).lerp(slabs, _DEPTH_CONTRAST), sigma)
        clean = clean.mean(1, keepdim=True).lerp(clean, 1 / _DEPTH_CONTRAST)
        return clean.reshape(*x.shape[:-3], -1, *x.shape[-2:]).narrow(-3, self.shift, depth)


@dataclass(frozen=True)
class Framewise:
    """`denoiser` on and near a volume's `frame`. The margin, often most of the scene, is left alone."""

    denoiser: Denoiser
    frame: Region

    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        near: Region = tuple(slice(max(at.start - 2, 0), at.stop + 2) for at in self.frame)
        result = x.clone()
        result[..., *near] = self.denoiser(x[..., *near], sigma)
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
