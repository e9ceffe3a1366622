"""What every back end offers, and the form that explicit modes share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gsnr.errors import InputError
from gsnr.graphs.base import Graph
from gsnr.linalg.arrays import Array, Constant, LinearMap, batched
from gsnr.linalg.ties import TIE, settle
from gsnr.operators.base import Operator, checked_map

Weighting = Callable[[Tensor], Tensor]  # from eigenvalues to one weight each


def restricted_laplacian(operator: Operator, graph: Graph) -> LinearMap:
    """T = Pn L Pn, on batches (B, *shape)."""
    return lambda x: operator.null_part(graph(operator.null_part(x)))


def restricted_eigh(laplacian: Tensor, seen: Tensor, bound: float, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenpairs of a batch of Pn L Pn, where `seen` is I − Pn. Measured directions get 2 bound.

    T itself is zero on them, so its lowest eigenvectors would be the ones that are not wanted.
    """
    unseen = torch.eye(seen.shape[-1]) - seen
    shifted = unseen @ laplacian @ unseen + 2 * bound * seen
    values, vectors = torch.linalg.eigh(shifted)
    return values, settle(values, vectors, weights, bound)


def indefinite(graph: Graph) -> InputError:
    return InputError(f"the {graph.name} graph is indefinite on this null space; use sym, or D − A")


def check_count(count: int | None, nullity: int) -> None:
    if not nullity:
        raise InputError("this operator has no null space, so no null modes; for a blur, raise its threshold")
    if count is not None and count > nullity:
        raise InputError(f"{count} modes were asked for, but the null space has only {nullity}; lower p")


@dataclass(frozen=True)
class Basis:
    """The lowest modes as a back end found them, and the dimension of the null space if it is known."""

    values: Tensor
    analyze: LinearMap  # (B, *shape) to (B, k)
    synthesize: LinearMap
    nullity: int | None
    weighted: Callable[[Weighting], LinearMap] | None = None  # a quicker Sᵀ diag(w) S over all of them

    @classmethod
    def of_vectors(
        cls, values: Tensor, vectors: Tensor, shape: tuple[int, ...], nullity: int | None
    ) -> Basis:
        columns = Constant(vectors.contiguous())
        return cls(
            values,
            lambda x: x.flatten(1) @ columns.like(x).to(x.dtype).conj(),
            lambda a: (a @ columns.like(a).to(a.dtype).T).reshape(-1, *shape),
            nullity,
        )


class NullModes(ABC):
    """The `count` smoothest null modes, the rows of S. `backend` found them, for the `reason` given."""

    orthonormal = False  # S has orthonormal rows, so SᵀS is a projector
    count: int
    nullity: int | None
    cutoff: float  # μ_p, the graph frequency of the last mode
    following: float  # μ_{p+1}, or infinity when every mode is kept

    def __init__(self, operator: Operator, graph: Graph, backend: str, reason: str) -> None:
        self.operator, self.graph, self.backend, self.reason = operator, graph, backend, reason

    @abstractmethod
    def weighted(self, weighting: Weighting) -> LinearMap:
        """The map Sᵀ diag(weighting(μ)) S, on batches (B, *shape)."""

    @property
    @abstractmethod
    def eigenvalues(self) -> np.ndarray:
        """μ_1 ≤ ... ≤ μ_p."""

    @abstractmethod
    def analyze(self, x: Array) -> Array:
        """S x: one coefficient for each mode."""

    @abstractmethod
    def synthesize(self, a: Array) -> Array:
        """Sᵀ a: the picture with these coefficients."""

    def project(self, x: Array) -> Array:
        """W x = SᵀS x."""
        return checked_map(self.weighted(torch.ones_like), self.operator.space.batch, x)

    @property
    def gap(self) -> float:
        """μ_{p+1} − μ_p. At zero the cut splits a repeated eigenvalue, and the graph's seed decides."""
        gap = self.following - self.cutoff
        return gap if gap > TIE * self.graph.bound else 0.0

    def __len__(self) -> int:
        return self.count

    def __repr__(self) -> str:
        return f"<{self.count} null modes of the {self.graph.name} graph, by {self.backend}: {self.reason}>"


class ExplicitModes(NullModes):
    """Modes with a basis. One found for a single channel serves each of `copies` channels in turn."""

    orthonormal = True

    def __init__(
        self,
        operator: Operator,
        graph: Graph,
        backend: str,
        reason: str,
        basis: Basis,
        count: int | None,
        copies: int,
    ) -> None:
        super().__init__(operator, graph, backend, reason)
        self._basis, self._copies = basis, copies
        self._part = (operator.with_channels(None) if graph.channelwise else operator).shape
        values = basis.values[:, None].expand(-1, copies).flatten()
        self.nullity = None if basis.nullity is None else basis.nullity * copies
        check_count(count, len(values))
        if values[0] < -1e-6 * graph.bound:  # a Laplacian in float32 is off by less
            raise indefinite(graph)
        self.count = len(values) if count is None else count
        self._values = values[: self.count].clamp_min(0)
        self.cutoff = self._values[-1].item()
        self.following = values[self.count].item() if self.count < len(values) else math.inf

    @property
    def eigenvalues(self) -> np.ndarray:
        return self._values.numpy().copy()

    def coefficients(self, x: Tensor) -> Tensor:
        by_channel = self._basis.analyze(x.reshape(-1, *self._part)).unflatten(0, (len(x), self._copies))
        return by_channel.mT.flatten(1)[:, : self.count]

    def picture(self, a: Tensor) -> Tensor:
        padded = functional.pad(a, (0, len(self._basis.values) * self._copies - self.count))
        by_channel = padded.unflatten(1, (-1, self._copies)).mT.flatten(0, 1)
        return self._basis.synthesize(by_channel).reshape(-1, *self.operator.shape)

    def weighted(self, weighting: Weighting) -> LinearMap:
        if self._basis.weighted and self.count == self.nullity:
            by_channel = self._basis.weighted(weighting)
            return lambda x: by_channel(x.reshape(-1, *self._part)).reshape(x.shape)
        weights = Constant(weighting(self._values))
        return lambda x: self.picture(self.coefficients(x) * weights.like(x))

    def analyze(self, x: Array) -> Array:
        return checked_map(self.coefficients, self.operator.space.batch, x)

    def synthesize(self, a: Array) -> Array:
        is_complex = self.operator.space.is_complex
        return checked_map(self.picture, lambda a: batched(a, (self.count,), "coefficients", is_complex), a)
