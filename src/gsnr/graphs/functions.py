"""Functions of a Laplacian, for graphs that a transform diagonalises."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gsnr.graphs.base import Graph
from gsnr.linalg.arrays import Constant, LinearMap, mix_channels
from gsnr.linalg.transforms import COSINE, HARTLEY


def graph_function(
    graph: Graph, function: Callable[[Tensor], Tensor], sides: Sequence[int]
) -> LinearMap | None:
    """f(L) on batches of pictures with these sides, or None if no transform diagonalises L."""
    for transform in (COSINE, HARTLEY):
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
        if x.is_complex():
            return torch.complex(apply(x.real), apply(x.imag))
        x = x if axes is None else mix_channels(axes.T, x)
        x = transform.inverse(transform.forward(x) * gains.like(x))
        return x if axes is None else mix_channels(axes, x)

    return apply
