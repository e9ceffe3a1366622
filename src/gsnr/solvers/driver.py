"""The one loop around every solver: stopping, history, progress and the check for divergence."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from gsnr.errors import ConvergenceError
from gsnr.linalg.arrays import length
from gsnr.objective.problem import Problem

_BLOW_UP = 1e3  # an iterate this many times larger than the start, or than the data imply, has diverged


class Solver(Protocol):
    """Yields its estimate (B, *shape) after each of len(solver) steps. It keeps no state between runs."""

    def __call__(self, problem: Problem, x: Tensor, /) -> Iterator[Tensor]: ...
    def __len__(self) -> int: ...


@dataclass(frozen=True)
class Step:
    change: float  # ‖x_k − x_{k−1}‖ / ‖x_k‖
    seconds: float  # since the run began


@dataclass(frozen=True)
class Run:
    x: Tensor
    status: str  # "converged": the iterates stopped moving; "completed": every planned step was taken
    history: tuple[Step, ...]


def run(
    solver: Solver,
    problem: Problem,
    start: Tensor,
    tolerance: float = 0.0,
    watch: Callable[[Tensor], None] | None = None,
) -> Run:
    """Iterate until the relative change is at most `tolerance`, calling `watch` with each iterate."""
    began, x = time.perf_counter(), start
    history: list[Step] = []
    implied = length(problem.fidelity.y) / problem.fidelity.operator.norm
    limit = _BLOW_UP * max(length(start), implied) or math.inf
    for following in solver(problem, start):
        size = length(following)
        if not size < limit:
            raise ConvergenceError(
                f"the solver {'diverged' if math.isfinite(size) else 'met NaN or infinity'} at step "
                f"{len(history) + 1}; check the denoiser, or lower the step"
            )
        history.append(Step(length(following - x) / (size or 1), time.perf_counter() - began))
        x = following
        if watch:
            watch(x)
        if history[-1].change <= tolerance:
            return Run(x, "converged", tuple(history))
    return Run(x, "completed", tuple(history))
