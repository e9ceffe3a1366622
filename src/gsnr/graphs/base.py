"""What every graph offers, and functions of its Laplacian."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from gsnr.linalg.arrays import Constant, LinearMap, by_parts, mix_channels
from gsnr.linalg.transforms import COSINE, HARTLEY, Transform


class Graph(ABC):
    """A symmetric Laplacian L, applied to pictures (..., H, W) or (..., C, H, W), or to volumes."""

    name: str
    bound: float  # no eigenvalue is larger
    channelwise = True  # it treats every channel alike and apart
    coupling: Tensor | None = None  # if set, L = coupling ⊗ (the spatial graph that `symbol` describes)
    seed = 0  # orders the modes inside a repeated eigenvalue

    @abstractmethod
    def __call__(self, x: Tensor) -> Tensor:
        """L x."""

    def symbol(self, transform: Transform, *sides: int) -> Tensor | None:
        """The spatial graph's eigenvalues on pictures of these `sides`, if `transform` diagonalises it."""
        return None

    def eigenvalues(self, sides: Sequence[int]) -> Tensor:
        """The `symbol` for these `sides`, of a graph that is known to have one."""
        return next(found for each in (COSINE, HARTLEY) if (found := self.symbol(each, *sides)) is not None)

    @property
    def spatial(self) -> Graph:
        """The graph on one channel, without any `coupling`."""
        return self

    def check(self, shape: tuple[int, ...]) -> None:  # noqa: B027 - most graphs fit any picture
        """Refuse pictures that this graph cannot act on."""


def graph_function(
    graph: Graph, function: Callable[[Tensor], Tensor], sides: Sequence[int]
) -> LinearMap | None:
    """f(L) on batches of pictures with these sides, or None if no transform diagonalises L."""
    for transform in (COSINE.over(len(sides)), HARTLEY.over(len(sides))):
        if (symbol := graph.symbol(transform, *sides)) is not None:
            break
    else:
        return None
    axes = None
    if graph.coupling is not None:
        strengths, axes = torch.linalg.eigh(graph.coupling)
        symbol = strengths[:, None, None] * symbol
    gains = Constant(function(symbol.clamp_min(0)))

    def apply(x: Tensor) -> Tensor:
        x = x if axes is None else mix_channels(axes.T, x)
        x = transform.inverse(transform.forward(x) * gains.like(x))
        return x if axes is None else mix_channels(axes, x)

    return partial(by_parts, apply)
