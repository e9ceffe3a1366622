"""Modes with no basis: W as a polynomial of T, in O(n) memory for any operator."""

import math
from typing import NoReturn

import numpy as np
import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.graphs.base import Graph
from gsnr.linalg import chebyshev
from gsnr.linalg.arrays import Array, LinearMap
from gsnr.modes.base import NullModes, Weighting, check_count, indefinite
from gsnr.operators.base import Operator

_TERMS = 50  # for the 4-neighbour grid; a graph with a wider spectrum gets more
_COUNTED_MODES = 10_000  # probes x p: the count's standard error is √(2 / this), or 1.4%
_VALUES_AT_ONCE = 2**18


class FilterModes(NullModes):
    """A smooth step in T whose trace is p. It is not a projector: its values lie between 0 and 1."""

    def __init__(
        self, operator: Operator, graph: Graph, reason: str, count: int | None, probed: Operator
    ) -> None:
        """`probed` is the operator on one channel, if all are alike, and otherwise the operator itself."""
        super().__init__(operator, graph, "filter", reason)
        self._terms = round(_TERMS * math.sqrt(max(graph.bound / 8, 1)))
        copies = operator.space.size // probed.space.size
        probes = min(math.ceil(_COUNTED_MODES * copies / (count or operator.space.size)), 256)
        generator = torch.Generator().manual_seed(graph.seed)
        at_once = max(1, _VALUES_AT_ONCE // probed.space.size)
        total = torch.zeros(self._terms, dtype=torch.float64)
        for first in range(0, probes, at_once):
            signs = probed.space.random(min(at_once, probes - first), generator, double=False).sgn()
            total += self._moments(probed, signs).sum(0)
        counted = total[0].item() * copies / probes
        self.nullity = round(counted) if operator.nullity is None else operator.nullity
        check_count(count, self.nullity)
        if not total.abs().max() <= 1.01 * total[0]:  # the polynomials pass one only outside [0, bound]
            raise indefinite(graph)
        self._density = total * (self.nullity / total[0])
        self.count = count or self.nullity
        self.cutoff = self.cut_for(self.count)
        self.following = self.cut_for(self.count + 1) if self.count < self.nullity else math.inf

    def _moments(self, operator: Operator, x: Tensor) -> Tensor:
        inside = operator.null_part(x)
        return chebyshev.moments(
            lambda v: operator.null_part(self.graph(v)), self.graph.bound, self._terms, inside
        )

    def _series(self, weighting: Weighting, cut: float) -> Tensor:
        return chebyshev.coefficients(weighting, self.graph.bound, self._terms, cut)

    def count_below(self, cut: float) -> float:
        """About how many eigenvalues lie under `cut`."""
        return float(self._density @ chebyshev.step(self.graph.bound, self._terms, cut))

    def cut_for(self, count: float) -> float:
        """The graph frequency under which about `count` modes lie."""
        low, high = 0.0, self.graph.bound
        if count >= (self.nullity or 0):
            return high
        for _ in range(30):
            middle = (low + high) / 2
            low, high = (middle, high) if self.count_below(middle) < count else (low, middle)
        return high

    def energy_below(self, x: Tensor, cuts: list[float]) -> Tensor:
        """For each picture in a batch, its energy in the modes under each cut: (B, len(cuts))."""
        steps = torch.stack([chebyshev.step(self.graph.bound, self._terms, cut) for cut in cuts])
        return self._moments(self.operator, x) @ steps.T

    def weighted(self, weighting: Weighting) -> LinearMap:
        series, null_part = self._series(weighting, self.cutoff), self.operator.null_part
        return lambda x: chebyshev.evaluate(
            lambda v: null_part(self.graph(v)), self.graph.bound, series, null_part(x)
        )

    def _no_basis(self) -> NoReturn:
        raise InputError(
            'the filter back end has no basis, only `project`; ask for backend="iterative" or "dense"'
        )

    @property
    def eigenvalues(self) -> np.ndarray:
        self._no_basis()

    def analyze(self, x: Array) -> Array:
        self._no_basis()

    def synthesize(self, a: Array) -> Array:
        self._no_basis()
