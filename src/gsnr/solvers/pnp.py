"""Plug-and-play and RED. Each takes one step for each of its `strengths`, the denoiser's σ at that step."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.executor import Denoiser
from gsnr.objective.problem import Problem
from gsnr.solvers.driver import Solver


def checked_step(step: float | None, lipschitz: float, stable_below: float) -> float:
    """1 / L unless a step is given, which must be one that the method is stable for."""
    if step is None:
        return 1 / lipschitz
    if not 0 < step * lipschitz < stable_below:
        raise InputError(
            f"the step {step:.3g} is outside the stable range (0, {stable_below / lipschitz:.3g}); "
            f"use {1 / lipschitz:.3g}, or leave it out"
        )
    return step


@dataclass(frozen=True)
class PlugAndPlay:
    denoiser: Denoiser
    strengths: Sequence[float]

    def __len__(self) -> int:
        return len(self.strengths)


@dataclass(frozen=True)
class PGD(PlugAndPlay):
    """x ← D(x − step ∇f(x)): the paper's Algorithm 2."""

    step: float | None = None

    def __call__(self, problem: Problem, x: Tensor) -> Iterator[Tensor]:
        step = checked_step(self.step, problem.lipschitz, 2)
        for sigma in self.strengths:
            x = self.denoiser(x - step * problem.grad(x), sigma)
            yield x


@dataclass(frozen=True)
class FISTA(PlugAndPlay):
    """PGD from a point extrapolated with Nesterov's momentum."""

    step: float | None = None

    def __call__(self, problem: Problem, x: Tensor) -> Iterator[Tensor]:
        step = checked_step(self.step, problem.lipschitz, 4 / 3)
        ahead, momentum = x, 1.0
        for sigma in self.strengths:
            x, previous = self.denoiser(ahead - step * problem.grad(ahead), sigma), x
            following = (1 + math.sqrt(1 + 4 * momentum**2)) / 2
            ahead, momentum = x + (momentum - 1) / following * (x - previous), following
            yield x


@dataclass(frozen=True)
class RED(PlugAndPlay):
    """Steepest descent on ∇f(x) + τ (x − D(x)). By default τ is f's Lipschitz constant."""

    step: float | None = None
    tau: float | None = None

    def __call__(self, problem: Problem, x: Tensor) -> Iterator[Tensor]:
        tau = problem.lipschitz if self.tau is None else self.tau
        step = checked_step(self.step, problem.lipschitz + tau, 2)
        for sigma in self.strengths:
            x = x - step * (problem.grad(x) + tau * (x - self.denoiser(x, sigma)))
            yield x


@dataclass(frozen=True)
class HQS(PlugAndPlay):
    """x ← D(prox_f(x)), with the prox's step `pull` σ² / variance tied to the denoiser's σ."""

    pull: float = 1.0

    def __call__(self, problem: Problem, x: Tensor) -> Iterator[Tensor]:
        for sigma in self.strengths:
            x = self.denoiser(problem.prox(x, self.pull * sigma**2 / problem.variance), sigma)
            yield x


@dataclass(frozen=True)
class ADMM(PlugAndPlay):
    """HQS with a running sum u of the disagreement between the two halves."""

    pull: float = 1.0

    def __call__(self, problem: Problem, x: Tensor) -> Iterator[Tensor]:
        u, before = torch.zeros_like(x), math.inf
        for sigma in self.strengths:
            u = u * min(sigma / before, 1)  # u is noise of about σ to the denoiser, and shrinks with it
            noisy = problem.prox(x - u, self.pull * sigma**2 / problem.variance) + u
            x = self.denoiser(noisy, sigma)
            u, before = noisy - x, sigma
            yield x


@dataclass(frozen=True)
class OnePass(PlugAndPlay):
    """D(H⁺y): all that is needed where H hides nothing."""

    def __call__(self, problem: Problem, x: Tensor) -> Iterator[Tensor]:
        yield self.denoiser(problem.fidelity.operator.inverse(problem.fidelity.y), self.strengths[-1])


@dataclass(frozen=True)
class WithFinalProx:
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
