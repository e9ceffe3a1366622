"""Recovery bounds for x ← D(x − step ∇f(x)): those of Liu et al. (2021), and one that allows a null space.

They ask for constants of the denoiser, which are sampled. A sampled δ or Lipschitz constant can only be too
small, and a sampled μ too large. Each flatters the method.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from gsnr.diagnostics.conditioning import Conditioning, Figure
from gsnr.graphs.grid import Grid
from gsnr.linalg.arrays import length
from gsnr.objective.problem import Problem
from gsnr.operators.base import Operator
from gsnr.solvers.driver import run
from gsnr.solvers.pnp import RED

Map = Callable[[Tensor], Tensor]  # a denoiser at one strength, on (1, *shape)


@dataclass(frozen=True)
class DenoiserConstants:
    delta: Figure  # ‖R(x)‖ ≤ δ, for the residual R = I − D
    alpha: Figure  # the Lipschitz constant of R
    lipschitz: Figure  # that of D, which is nonexpansive if this is at most 1
    restricted: Figure  # μ, with ‖H (x − z)‖² ≥ μ ‖x − z‖² for x and z in the range of D


def sample_constants(
    denoise: Map, operator: Operator, points: Tensor, radius: float, rounds: int = 2, seed: int = 0
) -> DenoiserConstants:
    """From pairs of pictures that lie `radius` apart (RMS), around each of `points` (B, *shape).

    Random directions miss the extremes, so each pair sets the direction of the next, as in power iteration.
    """
    generator = torch.Generator().manual_seed(seed)
    delta, alpha, lipschitz, restricted = 0.0, 0.0, 0.0, math.inf
    for x in points.split(1):
        clean = denoise(x)
        delta = max(delta, length(x - clean))
        white = operator.space.random(1, generator).to(x)
        searches: list[tuple[Tensor, Callable[[Tensor, Tensor], Tensor], int]] = [
            (white, lambda nudge, moved: nudge - moved, rounds),  # what D removes
            (Grid()(x), lambda nudge, moved: moved, rounds),  # fine detail, which it may sharpen
            (torch.ones_like(x), lambda nudge, moved: moved, 0),  # brightness, which it should keep
            (operator.null_part(white), lambda nudge, moved: operator.null_part(moved), rounds),
        ]
        for nudge, follow, repeats in searches:
            for _ in range(1 + repeats):
                if not length(nudge):
                    break
                nudge = nudge * (radius * math.sqrt(operator.space.size) / length(nudge))
                moved = denoise(x + nudge) - clean
                delta = max(delta, length(x + nudge - clean - moved))
                alpha = max(alpha, length(nudge - moved) / length(nudge))
                lipschitz = max(lipschitz, length(moved) / length(nudge))
                if length(moved):
                    restricted = min(restricted, (length(operator.forward(moved)) / length(moved)) ** 2)
                nudge = follow(nudge, moved)
    values = delta, alpha, lipschitz, min(restricted, operator.norm**2)
    return DenoiserConstants(*(Figure(value, False) for value in values))


@dataclass(frozen=True)
class Bound:
    """Each step multiplies the distance to the truth by at most `factor`, and then adds at most `offset`."""

    factor: Figure
    offset: Figure

    def errors(self, first: float, steps: int) -> list[float]:
        """The bound on the distance at the start, and after each step."""
        errors = [first]
        for _ in range(steps):
            errors.append(self.factor.value * errors[-1] + self.offset.value)
        return errors

    @property
    def limit(self) -> Figure:
        value = self.offset.value / (1 - self.factor.value) if self.factor.value < 1 else math.inf
        return Figure.derived(value, self.factor, self.offset)

    @property
    def standing(self) -> str:
        """Whether it guarantees anything. Sampled constants can refute that, and can never certify it."""
        if self.factor.value >= 1:
            return "refuted"
        return "certified" if self.limit.proven else "not refuted"


def admissible_steps(hessian: Conditioning, alpha: float) -> tuple[float, float] | None:
    """The steps for which Theorem 1's c is below 1. There are some only if α < 2μ / (λ − μ)."""
    mu, lam = hessian.least.value, hessian.largest.value
    if not mu or alpha * (lam - mu) >= 2 * mu:
        return None
    return alpha / (mu * (1 + alpha)), (2 + alpha) / (lam * (1 + alpha))


def printed_factor(hessian: Conditioning, alpha: Figure, step: float) -> Figure:
    """Theorem 1's c = (1 + α) max(|1 − step μ|, |1 − step λ|). It is valid if μ holds on all pictures."""
    return Figure.derived((1 + alpha.value) * hessian.rate(step), alpha, hessian.least, hessian.largest)


def restricted_factor(hessian: Conditioning, alpha: Figure, step: float) -> Figure:
    """(1 + α) √(1 − step μ (2 − step λ)): what is left of c if μ holds only on the range of D."""
    mu, lam = hessian.least.value, hessian.largest.value
    shrink = math.sqrt(max(1 - step * mu * (2 - step * lam), 0)) if step * lam <= 2 else step * lam - 1
    return Figure.derived((1 + alpha.value) * shrink, alpha, hessian.least, hessian.largest)


def theorem_2(
    problem: Problem,
    hessian: Conditioning,
    constants: DenoiserConstants,
    step: float,
    truth: Tensor,
    distance: Figure,
) -> Bound:
    """`distance` is from the truth to the nearest picture that D leaves alone. The term counts as data.

    Theorem 1 is the same factor with no offset, for a truth that D leaves alone and that f fits exactly.
    """
    mu, lam, alpha = hessian.least.value, hessian.largest.value, constants.alpha.value
    factor, offset = printed_factor(hessian, constants.alpha, step), math.inf
    if mu and alpha:
        misfit = math.sqrt(2 * max(problem.value(truth).item(), 0))
        parts = (1 + 2 * math.sqrt(lam / mu)) * distance.value, 2 * misfit / math.sqrt(mu)
        offset = (1 + factor.value) * (sum(parts) + constants.delta.value * (1 + 1 / alpha))
    return Bound(factor, Figure.derived(offset, factor, constants.delta, distance))


def joined_bound(
    problem: Problem, hessian: Conditioning, denoise: Map, lipschitz: Figure, step: float, truth: Tensor
) -> Bound:
    """‖x' − x*‖ ≤ L ‖I − step M‖ ‖x − x*‖ + L step ‖b‖ + ‖x* − D(x*)‖, for any L-Lipschitz denoiser.

    b = −∇f(x*) holds the noise, the predictor's error and the graph's pull. The GSNR term makes ‖I − step M‖
    less than 1 although H has a null space, and the last two parts of b are the bias that this costs.
    """
    factor = Figure.derived(lipschitz.value * hessian.rate(step), lipschitz, hessian.least, hessian.largest)
    offset = lipschitz.value * step * length(problem.grad(truth)) + length(truth - denoise(truth))
    return Bound(factor, Figure.derived(offset, lipschitz))


def red_drift(problem: Problem, denoise: Map, solution: Tensor, steps: int = 10) -> Figure:
    """How far RED moves from a PnP solution, relative to its size. Under Theorem 3 it stays put."""
    moved = run(RED(lambda x, _: denoise(x), [0.0] * steps), problem, solution).x
    return Figure(length(moved - solution) / (length(solution) or 1), False)
