"""Wrappers that turn one denoiser into another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.tiles import in_tiles

Denoiser = Callable[[Tensor, float], Tensor]

# (transpose, axes to flip), ordered so that the first 2 and the first 4 are groups of their own
SYMMETRIES = [(turn, flips) for flips in ((), (-2, -1), (-1,), (-2,)) for turn in (False, True)]
NETWORK_TILE, NETWORK_MARGIN = 768, 32


def turned(x: Tensor, symmetry: int) -> Tensor:
    transpose, flips = SYMMETRIES[symmetry]
    x = x.flip(flips) if flips else x
    return x.mT if transpose else x


def turned_back(x: Tensor, symmetry: int) -> Tensor:
    transpose, flips = SYMMETRIES[symmetry]
    x = x.mT if transpose else x
    return x.flip(flips) if flips else x


@dataclass(frozen=True)
class Equivariant:
    """The mean over `symmetries`, by default all eight rotations and flips, with which it then commutes."""

    denoiser: Denoiser
    symmetries: Sequence[int] = range(len(SYMMETRIES))

    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        results = (turned_back(self.denoiser(turned(x, index), sigma), index) for index in self.symmetries)
        return sum(results, torch.zeros_like(x)) / len(self.symmetries)


@dataclass(frozen=True)
class Scaled:
    """Denoiser scaling, D(s x) / s: it tunes a denoiser trained at one noise level. A larger s is gentler."""

    denoiser: Denoiser
    scale: float

    def __post_init__(self) -> None:
        if not 0 < self.scale < torch.inf:
            raise InputError(f"the denoiser's scale must be positive, not {self.scale}")

    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        return self.denoiser(self.scale * x, sigma) / self.scale


@dataclass(frozen=True)
class Tiled:
    """Runs a network on overlapping tiles that start on multiples of `period`, to bound its memory."""

    network: Denoiser
    period: int = 8

    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        def run(rows: slice, columns: slice) -> Tensor:
            return self.network(x[..., rows, columns], sigma)

        return in_tiles(run, x.shape[-2:], NETWORK_TILE, NETWORK_MARGIN, self.period)


@dataclass(frozen=True)
class OnAnyPicture:
    """Lets a denoiser of real (B, C, H, W) take a solver's (B, H, W), or complex pictures part by part."""

    denoiser: Denoiser

    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        planes = x.reshape(len(x), -1, *x.shape[-2:])
        planes = torch.cat([planes.real, planes.imag]) if x.is_complex() else planes
        clean = self.denoiser(planes, sigma)
        if not isinstance(clean, Tensor) or clean.shape != planes.shape:
            raise InputError(
                f"the denoiser must return a tensor shaped like its input, {tuple(planes.shape)}"
            )
        clean = clean.to(planes.dtype)
        return (torch.complex(*clean.chunk(2)) if x.is_complex() else clean).reshape(x.shape)


def on_any_picture(network: Any, symmetries: Sequence[int] = (0,)) -> Denoiser:
    """One of our networks, in tiles that keep to its `period`, and averaged over `symmetries`."""
    return OnAnyPicture(Equivariant(Tiled(network, network.period), symmetries))
