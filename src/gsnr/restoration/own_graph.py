"""Refines a solver's result on the picture's own graph, which knows where the picture repeats itself."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.graphs.patches import SIDE, PatchSmoother
from gsnr.linalg.arrays import as_real
from gsnr.linalg.executor import Executor, Region
from gsnr.linalg.hardware import require_memory
from gsnr.objective.problem import Problem
from gsnr.operators.base import Operator
from gsnr.solvers.driver import Solver

_STRENGTHS = np.geomspace(0.12, 0.03, 3).tolist()  # of the contrast; the graph is built anew for each
_STEPS, _MOMENTUM = 4, 0.7
_SHARE = 0.65  # of the refinement that is kept: its errors and the network's partly cancel
_TILES = Executor(margin=8, tile=160)
_BYTES = 300  # of the graph, for each pixel


def gains_from_own_graph(operator: Operator, noise: float) -> bool:
    """Whether whole details are unseen. After a blur, a mosaic or a noisy reduction, the graph does harm."""
    space, structure = operator.space, operator.structure
    harmed = operator.ill_conditioned or (structure.lattice and (structure.selects or noise > 0))
    flat = not space.is_volume and min(space.sides) >= 2 * SIDE
    return flat and not harmed and operator.nullity != 0


class _Smoother:
    """One graph for each tile of each picture in a batch."""

    def __init__(self, strength: float) -> None:
        self._strength = strength
        self._graphs: dict[tuple[Region, int], PatchSmoother] = {}

    def __call__(self, x: Tensor, guide: Tensor) -> Tensor:
        planes, guides = (as_real(one.reshape(len(one), -1, *one.shape[-2:]), 1) for one in (x, guide))

        def smooth(where: Region, index: int) -> Tensor:
            if (where, index) not in self._graphs:
                self._graphs[where, index] = PatchSmoother(guides[index][:, *where].detach(), self._strength)
            return self._graphs[where, index](planes[index][:, *where])

        smoothed = _TILES.blend(
            lambda where: torch.stack([smooth(where, at) for at in range(len(x))]), x.shape[-2:]
        )
        return (torch.complex(*smoothed.chunk(2, 1)) if x.is_complex() else smoothed).reshape(x.shape)


@dataclass(frozen=True)
class WithOwnGraph:
    """After `solver`, if there is one, alternates the graph's smoother with the problem's prox."""

    solver: Solver | None
    contrast: float

    def __len__(self) -> int:
        return len(self.solver or ()) + len(_STRENGTHS)

    def __call__(self, problem: Problem, x: Tensor) -> Iterator[Tensor]:
        if min(x.shape[-2:]) < SIDE or problem.fidelity.operator.space.is_volume:
            raise InputError(
                f"the own graph is for flat pictures of {SIDE} pixels a side or more; leave it out"
            )
        require_memory(_BYTES * len(x) * x.shape[-2:].numel(), "the picture's own graph", "crop the picture")
        for x in self.solver(problem, x) if self.solver else ():  # noqa: B020
            yield x
        z = before = x
        for strength in (share * self.contrast for share in _STRENGTHS):
            smoother, guide = _Smoother(strength), z
            for _ in range(_STEPS):
                smoothed = smoother(z + _MOMENTUM * (z - before), guide)
                z, before = problem.prox(smoothed, strength**2 / problem.variance), z
            yield x + _SHARE * (z - x)
