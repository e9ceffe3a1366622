"""The smooth part of the objective, as a solver sees it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from torch import Tensor

from gsnr.linalg.arrays import LinearMap, inner
from gsnr.linalg.cg import EXACT, Effort, cg
from gsnr.operators.base import Operator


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
    """f(x) = ½‖Hx − y‖² + term(x), on batches (B, *shape).

    exp(−f / variance) is read as a likelihood, so a prior of strength σ pairs with the step σ² / variance.
    """

    operator: Operator
    y: Tensor
    term: Term | None = None
    variance: float = 1.0
    effort: Effort = EXACT

    def value(self, x: Tensor) -> Tensor:
        """f for each picture, (B,)."""
        misfit = self.operator.forward(x) - self.y
        fit = inner(misfit, misfit).flatten() / 2
        return fit if self.term is None else fit + self.term.value(x)

    def grad(self, x: Tensor) -> Tensor:
        fit = self.operator.backward(self.operator.forward(x) - self.y)
        return fit if self.term is None else fit + self.term.grad(x)

    def hessian(self, x: Tensor) -> Tensor:
        fit = self.operator.normal(x)
        return fit if self.term is None else fit + self.term.hessian(x)

    @property
    def _separable(self) -> bool:
        return self.term is None or (self.term.null_only and self.operator.exact_null)

    @cached_property
    def lipschitz(self) -> float:
        """A tight upper bound on the largest eigenvalue of the whole Hessian."""
        fit, term = self.operator.norm**2, 0.0 if self.term is None else self.term.lipschitz
        if self._separable:
            return max(fit, term)
        if self.term is not None and self.term.null_only and self.operator.direct:
            return max(fit, self.operator.leak**2 + term)
        return fit + term

    def prox(self, v: Tensor, step: float) -> Tensor:
        """argmin f(x) + ‖x − v‖² / (2 step)."""
        x = v if self.term is None else self.term.prox(v, step, self.effort)
        x = self.operator.nearest(x, self.y, 1 / step, self.effort)
        if self._separable or self._overlap(step) < 3 * self.effort.tolerance:
            return x
        # The two parts overlap, so one after the other is only a good start.
        residual = (v - x) / step - self.grad(x)
        return x + cg(lambda d: self.hessian(d) + d / step, residual, self.effort, self._preconditioner(step))

    def fitted(self, x: Tensor) -> Tensor:
        """x moved to agree with y, so that what was measured without noise comes back as it was."""
        operator = self.operator
        damping = 1e-3 * operator.norm**2 if operator.amplifies else 0.0
        return operator.nearest(x, self.y, damping, self.effort)

    def _overlap(self, step: float) -> float:
        """The relative error of taking the term's prox and the data's in turn."""
        return step * self.operator.twin.leak**2 if self.term is None or self.term.null_only else math.inf

    def _preconditioner(self, step: float) -> LinearMap | None:
        twin = self.operator.twin
        return (lambda x: x - twin.inverse(twin.forward(x), 1 / step)) if twin.direct else None
