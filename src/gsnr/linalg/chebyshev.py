"""Functions of a symmetric map with spectrum in [0, bound], by Jackson-damped Chebyshev polynomials."""

import math
from collections.abc import Callable, Iterator
from itertools import islice, pairwise

import numpy as np
import torch
from torch import Tensor

from gsnr.linalg.arrays import LinearMap, inner

_NODES_PER_TERM = 16


def _terms(apply: LinearMap, bound: float, x: Tensor) -> Iterator[Tensor]:
    """T_0(A) x, T_1(A) x, ... for A = 2 apply / bound − I."""
    yield x
    previous, current = x, apply(x) * (2 / bound) - x
    while True:
        yield current
        previous, current = current, (apply(current) * (4 / bound)).sub_(current, alpha=2).sub_(previous)


def _jackson(count: int) -> Tensor:
    """The damping that keeps a polynomial inside the range of the function that it approximates."""
    k, angle = torch.arange(count, dtype=torch.float64), math.pi / (count + 1)
    return ((count + 1 - k) * (k * angle).cos() + (k * angle).sin() / math.tan(angle)) / (count + 1)


def _primitives(bound: float, count: int, cut: float, cells: int) -> tuple[Tensor, Tensor]:
    """Angles that cut [0, cut] into cells, and each damped term's integral over each cell."""
    edges = torch.linspace(
        math.acos(min(max(2 * cut / bound - 1, -1), 1)), math.pi, cells + 1, dtype=torch.float64
    )
    k = torch.arange(count, dtype=torch.float64)[:, None]
    return edges, _jackson(count)[:, None] * torch.where(
        k > 0, 2 * (k * edges).sin() / k, edges
    ).diff() / math.pi


def step(bound: float, count: int, cut: float) -> Tensor:
    """The damped series of the function that is one up to `cut`, and zero above it."""
    return _primitives(bound, count, cut, 1)[1][:, 0]


def coefficients(
    function: Callable[[Tensor], Tensor], bound: float, count: int, cut: float = math.inf
) -> Tensor:
    """The damped series of `function` up to `cut`, and of zero above it."""
    edges, integrals = _primitives(bound, count, cut, _NODES_PER_TERM * count)
    return integrals @ function(bound * (((edges[1:] + edges[:-1]) / 2).cos() + 1) / 2)


def evaluate(apply: LinearMap, bound: float, series: Tensor, x: Tensor) -> Tensor:
    total = torch.zeros_like(x)
    for coefficient, term in zip(series.tolist(), _terms(apply, bound, x), strict=False):
        total = total.add(term, alpha=coefficient)
    return total


def moments(apply: LinearMap, bound: float, count: int, x: Tensor) -> Tensor:
    """⟨x, T_k x⟩ for k < count, as (B, count); `moments @ series` is then ⟨x, f(A) x⟩."""
    products = []
    # T_2k = 2 T_k² − T_0 and T_2k+1 = 2 T_k T_k+1 − T_1 halve the number of products.
    for term, following in islice(pairwise(_terms(apply, bound, x)), (count + 1) // 2):
        products.append(torch.cat([inner(term, term), inner(term, following)], 1).reshape(-1, 2))
    pairs = torch.stack(products, 1).double().cpu()
    return (2 * pairs - pairs[:, :1]).flatten(1)[:, :count]


def interpolated(function: Callable[[np.ndarray], np.ndarray], bound: float, degree: int) -> Tensor:
    """The undamped series of a smooth `function`, which converges far sooner."""
    return torch.from_numpy(
        np.polynomial.chebyshev.chebinterpolate(lambda t: function(bound * (t + 1) / 2), degree)
    )
