"""NPN, and GSNR as its paper has it: a network of H⁺y predicts S x, and a solver is drawn towards that.

They differ only in S. NPN's is free of geometry: random null vectors, or rows learned with the network.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsnr.evaluation.rivals.end_to_end import RivalInput, rival_scene
from gsnr.graphs.grid import Identity
from gsnr.linalg.arrays import Array, LinearMap, inner, like
from gsnr.models.model import Model
from gsnr.modes.base import NullModes, Weighting
from gsnr.modes.select import null_modes
from gsnr.networks.rivals import LearnedSubspace
from gsnr.objective.penalty import Penalty
from gsnr.operators.base import Operator
from gsnr.restoration.restorer import Restorer
from gsnr.restoration.settings import Settings, applicable
from gsnr.training.loop import Loss
from gsnr.training.losses import Source

_ORTHONORMAL_WEIGHT = 0.01  # NPN's λ₂; its λ₁ is 1 here, which makes the rest the error of z + SᵀG(y)
_GAMMA, _GAMMA_GRAPH = 0.1, 0.01  # the GSNR paper's Table 3


class LearnedModes(NullModes):
    """S x = the learned rows applied to Pn x, so that H Sᵀ = 0 whatever they are."""

    def __init__(self, operator: Operator, subspace: LearnedSubspace) -> None:
        super().__init__(operator, Identity(), "training", "its rows were learned with the network")
        self._subspace = subspace
        self._grid = (len(subspace.rows), *(math.ceil(side / subspace.tile) for side in operator.space.sides))
        self.count, self.nullity = math.prod(self._grid), operator.nullity
        self.cutoff = self.following = 1.0

    @property
    def eigenvalues(self) -> np.ndarray:
        return np.ones(self.count)

    def analyze(self, x: Array) -> Array:
        pictures, batch = self.operator.space.batch(x)
        planes = self.operator.null_part(pictures).reshape(len(pictures), -1, *pictures.shape[-2:])
        return like(self._subspace.analyze(planes).reshape(*batch, self.count), x)

    def synthesize(self, a: Array) -> Array:
        shape = self.operator.shape
        planes = self._subspace.synthesize(torch.as_tensor(a).reshape(-1, *self._grid), shape[-2:])
        return like(self.operator.null_part(planes.reshape(-1, *shape)).reshape(*a.shape[:-1], *shape), a)

    def weighted(self, weighting: Weighting) -> LinearMap:
        weight = weighting(torch.ones(1, dtype=torch.float64)).item()
        return lambda x: weight * self.synthesize(self.analyze(x))


def prediction(network: Any, given: RivalInput) -> Tensor:
    """The picture t, of which G(y) = S t."""
    return given.through(network.network if isinstance(network, LearnedSubspace) else network, given.z)


def _log_rms(energy: Tensor, size: int) -> Tensor:
    return (energy / size + 1e-7).sqrt().mean().log()


def subspace_loss(network: Any, source: Source, graph: str, share: float) -> Loss:
    """‖G(y) − S x‖², the paper's Eq. 7; for a learned S, with NPN's two penalties against collapse."""
    projectors: dict[tuple[int, ...], LinearMap] = {}

    def projector(operator: Operator) -> LinearMap:
        if operator.surrogate.blocks is None and operator.patch([operator.structure.period] * 2):
            return operator.null_part  # each patch would have an S of its own, so every mode is learned
        if operator.shape not in projectors:
            projectors[operator.shape] = null_modes(operator, graph, share).weighted(torch.ones_like)
        return projectors[operator.shape]

    def loss(generator: torch.Generator) -> Tensor:
        batch = source(generator)
        given = RivalInput.of(batch.operator, batch.y, batch.levels.noise)
        operator, error = given.operator, given.error(prediction(network, given), batch.truth)
        if not isinstance(network, LearnedSubspace):
            return _log_rms(inner(error, projector(operator)(error)), operator.space.size)
        modes = LearnedModes(operator, network)
        unseen = operator.null_part(given.error(given.z, batch.truth))
        probe = torch.randn(1, modes.count, generator=generator).to(error)
        residuals = modes.analyze(error), unseen - modes.project(unseen)
        skew = (modes.analyze(modes.synthesize(probe)) - probe).square().sum()
        energy = sum(inner(part, part).flatten() for part in residuals) + _ORTHONORMAL_WEIGHT * skew
        return _log_rms(energy, operator.space.size)

    return loss


def as_in_the_paper(
    model: Model | None, operator: Operator, noise: float, options: dict[str, Any]
) -> Callable[[Tensor], Tensor]:
    """Algorithm 2, or another solver in its place: from H⁺y + SᵀG(y), with the term of Eq. 8.

    Without a model it starts from H⁺y and has no term. Pictures are in 0..1, with one batch axis.
    """
    fixed = {"model": "none", "term": False, "noise": noise, "peak": 1.0}
    settings = Settings.of(applicable(options := {"solver": "pgd", "penalty": "null"} | options))
    restorer = Restorer(operator, **applicable(options | fixed))
    gamma = _GAMMA if settings.gamma is None else settings.gamma
    gamma_graph = _GAMMA_GRAPH if settings.gamma_graph is None else settings.gamma_graph

    @cache
    def subspace(model: Model) -> NullModes:
        seen = rival_scene(operator, noise).operator
        if isinstance(model.network, LearnedSubspace):
            return LearnedModes(seen, model.network)
        return null_modes(seen, model.graph["name"], model.graph["modes"])

    def restore(y: Tensor) -> Tensor:
        if not y.any():
            return operator.backward(y)
        setup, given = restorer.prepare(y[0]), RivalInput.of(operator, y, noise)
        x = given.z.to(setup.start)
        problem = replace(setup.problem, fidelity=replace(given, y=setup.problem.fidelity.y))
        if model is not None:
            modes, target = subspace(model), prediction(model.network, given).to(x)
            power = given.operator.norm**2
            weights = gamma * power, gamma_graph * power * (model.kind == "gsnr-paper")
            term = Penalty(given.operator, modes.graph, modes, target, *weights, setup.mean, settings.penalty)
            x, problem = x + modes.project(target - x), replace(problem, term=term)
        return restorer.solve(replace(setup, start=x, problem=problem))

    return restore
