"""NPN, and GSNR as its paper has it: a network of H⁺y predicts S x, and a solver is drawn towards that.

They differ only in S. NPN's is free of geometry: random null vectors, or rows learned with the network.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsnr.baselines.given import Given
from gsnr.graphs.grid import Identity
from gsnr.linalg.arrays import Array, LinearMap, inner, like
from gsnr.modes.base import NullModes, Weighting
from gsnr.modes.select import null_modes
from gsnr.networks.rivals import LearnedSubspace
from gsnr.operators.base import Operator
from gsnr.training.loop import Loss
from gsnr.training.losses import Source

_ORTHONORMAL_WEIGHT = 0.01  # NPN's λ₂; its λ₁ is 1 here, which makes the rest the error of z + SᵀG(y)


class LearnedModes(NullModes):
    """S x = the learned rows applied to Pn x, so that H Sᵀ = 0 whatever they are."""

    def __init__(self, operator: Operator, subspace: LearnedSubspace) -> None:
        super().__init__(operator, Identity(), "training", "its rows were learned with the network")
        self._subspace = subspace
        self._grid = (len(subspace.rows), *(math.ceil(side / subspace.tile) for side in operator.shape[-2:]))
        self.count, self.nullity = math.prod(self._grid), operator.nullity
        self.cutoff = self.following = 1.0

    @property
    def eigenvalues(self) -> np.ndarray:
        return np.ones(self.count)

    def analyze(self, x: Array) -> Array:
        pictures, batch = self.operator.pictures(x)
        planes = self.operator.null_part(pictures).reshape(len(pictures), -1, *pictures.shape[-2:])
        return like(self._subspace.analyze(planes).reshape(*batch, self.count), x)

    def synthesize(self, a: Array) -> Array:
        shape = self.operator.shape
        planes = self._subspace.synthesize(torch.as_tensor(a).reshape(-1, *self._grid), shape[-2:])
        return like(self.operator.null_part(planes.reshape(-1, *shape)).reshape(*a.shape[:-1], *shape), a)

    def weighted(self, weighting: Weighting) -> LinearMap:
        weight = weighting(torch.ones(1, dtype=torch.float64)).item()
        return lambda x: weight * self.synthesize(self.analyze(x))


def modes_of(network: Any, operator: Operator, graph: str, share: float) -> NullModes:
    if isinstance(network, LearnedSubspace):
        return LearnedModes(operator, network)
    return null_modes(operator, graph, share)


def prediction(network: Any, given: Given) -> Tensor:
    """The picture t, of which G(y) = S t."""
    return given.through(network.network if isinstance(network, LearnedSubspace) else network, given.pinv)


def _log_rms(energy: Tensor, size: int) -> Tensor:
    return (energy / size + 1e-7).sqrt().mean().log()


def subspace_loss(network: Any, source: Source, graph: str, share: float) -> Loss:
    """‖G(y) − S x‖², the paper's Eq. 7; for a learned S, with NPN's two penalties against collapse."""
    projectors: dict[tuple[int, ...], LinearMap] = {}

    def projector(operator: Operator) -> LinearMap:
        if operator.twin.blocks is None and operator.patch(operator.period, operator.period) is not None:
            return operator.null_part  # each patch would have an S of its own, so every mode is learned
        if operator.shape not in projectors:
            projectors[operator.shape] = null_modes(operator, graph, share).weighted(torch.ones_like)
        return projectors[operator.shape]

    def loss(generator: torch.Generator) -> Tensor:
        batch = source(generator)
        given = Given.of(batch.operator, batch.y, batch.noise)
        operator, error = given.operator, given.error(prediction(network, given), batch.truth)
        if not isinstance(network, LearnedSubspace):
            return _log_rms(inner(error, projector(operator)(error)), operator.size)
        modes, unseen = (
            LearnedModes(operator, network),
            operator.null_part(given.error(given.pinv, batch.truth)),
        )
        probe = torch.randn(1, modes.count, generator=generator).to(error)
        residuals = modes.analyze(error), unseen - modes.project(unseen)
        skew = (modes.analyze(modes.synthesize(probe)) - probe).square().sum()
        energy = sum(inner(part, part).flatten() for part in residuals) + _ORTHONORMAL_WEIGHT * skew
        return _log_rms(energy, operator.size)

    return loss
