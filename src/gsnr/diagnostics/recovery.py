"""Recovery bounds for x ← D(x − step ∇f(x)): those of Liu et al. (2021), and one that allows a null space."""

import math
from dataclasses import dataclass

from torch import Tensor

from gsnr.diagnostics.conditioning import Conditioning
from gsnr.diagnostics.constants import DenoiserConstants, Map, size
from gsnr.diagnostics.evidence import Figure
from gsnr.problem import Problem
from gsnr.solvers.driver import run
from gsnr.solvers.pnp import RED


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
    offset = lipschitz.value * step * size(problem.grad(truth)) + size(truth - denoise(truth))
    return Bound(factor, Figure.derived(offset, lipschitz))


def red_drift(problem: Problem, denoise: Map, solution: Tensor, steps: int = 10) -> Figure:
    """How far RED moves from a PnP solution, relative to its size. Under Theorem 3 it stays put."""
    moved = run(RED(lambda x, _: denoise(x), [0.0] * steps), problem, solution).x
    return Figure(size(moved - solution) / (size(solution) or 1), False)
