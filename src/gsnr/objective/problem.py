"""The smooth part of the objective, as a solver sees it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.krylov import EXACT, Effort, cg
from gsnr.objective.fidelity import Fidelity


class Term(Protocol):
    """A convex quadratic that is added to the data fit."""

    def value(self, x: Tensor) -> Tensor: ...
    def grad(self, x: Tensor) -> Tensor: ...
    def hessian(self, x: Tensor) -> Tensor: ...
    def prox(self, v: Tensor, step: float, effort: Effort) -> Tensor: ...

    @property
    def lipschitz(self) -> float: ...

    @property
    def null_only(self) -> bool:
        """Whether it depends on the null-space part of x alone."""


@dataclass(frozen=True, eq=False)
class Problem:
    """f(x) = fidelity(x) + term(x), on batches (B, *shape).

    Parameters
    ----------
    fidelity
        The data fit.
    term
        A convex quadratic, such as a `Penalty`.
    variance
        exp(−f / variance) is read as a likelihood, so a prior of strength σ gets the step σ² / variance.
    effort
        How closely `prox` iterates, where it has to.
    """

    fidelity: Fidelity
    term: Term | None = None
    variance: float = 1.0
    effort: Effort = EXACT

    def __post_init__(self) -> None:
        if not isinstance(self.fidelity, Fidelity):
            raise InputError("a Problem begins with its data fit; write Problem(Fidelity(operator, y), term)")

    def value(self, x: Tensor) -> Tensor:
        """f for each picture of `x`, (B,)."""
        fit = self.fidelity.value(x)
        return fit if self.term is None else fit + self.term.value(x)

    def grad(self, x: Tensor) -> Tensor:
        """∇f at `x`."""
        fit = self.fidelity.grad(x)
        return fit if self.term is None else fit + self.term.grad(x)

    def hessian(self, x: Tensor) -> Tensor:
        """∇²f times `x`."""
        fit = self.fidelity.operator.normal(x)
        return fit if self.term is None else fit + self.term.hessian(x)

    @cached_property
    def _overlap(self) -> float:
        """The most of the data fit's curvature that lies where the term acts."""
        operator = self.fidelity.operator
        if self.term is None or self.term.null_only:
            return (self.term is not None) * (operator.threshold * operator.norm) ** 2
        return math.inf

    @cached_property
    def lipschitz(self) -> float:
        """A tight upper bound on the largest eigenvalue of the whole Hessian."""
        operator = self.fidelity.operator
        fit, term = operator.norm**2, 0.0 if self.term is None else self.term.lipschitz
        apart = not self._overlap or (operator.direct and self._overlap < math.inf)
        return max(fit, self._overlap + term) if apart else fit + term

    def prox(self, v: Tensor, step: float) -> Tensor:
        """argmin f(x) + ‖x − `v`‖² / (2 `step`)."""
        effort = self.fidelity.operator.affordable(self.effort)
        moved = v if self.term is None else self.term.prox(v, step, effort)
        x = self.fidelity.prox(moved, step, self.effort)
        if step * self._overlap <= 3 * self.effort.tolerance:
            return x
        # The two parts overlap, so one after the other is only a good start.
        residual = (v - x) / step - self.grad(x)
        precondition = self.fidelity.operator.preconditioner(1 / step)
        return x + cg(lambda d: self.hessian(d) + d / step, residual, effort, precondition)
