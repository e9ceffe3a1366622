"""Ending a solver on its data step."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor

from gsnr.problem import Problem
from gsnr.solvers.driver import Solver


@dataclass(frozen=True)
class EndingOnProx:
    """Yields prox_f of the solver's last iterate.

    Without noise the denoiser should not have the last word: where the Problem knows better, it takes back
    what the denoiser smoothed away.
    """

    solver: Solver
    step: float

    def __len__(self) -> int:
        return len(self.solver)

    def __call__(self, problem: Problem, x: Tensor) -> Iterator[Tensor]:
        for count, iterate in enumerate(self.solver(problem, x), 1):
            yield problem.prox(iterate, self.step) if count == len(self) else iterate
