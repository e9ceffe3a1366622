"""The GSNR term, written once for every solver."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from gsnr.errors import InputError, check_choice
from gsnr.graphs.base import Graph
from gsnr.linalg.arrays import LinearMap, inner
from gsnr.linalg.krylov import Effort, cg, largest_eigenvalue
from gsnr.modes.base import NullModes, Weighting, restricted_laplacian
from gsnr.operators.base import Operator

FORMS = ("conditional", "null", "residual")
_LANCZOS_MARGIN = 1.01  # Lanczos approaches the largest eigenvalue from below


@dataclass(frozen=True, eq=False)
class Penalty:
    """½ ⟨x − t, Sᵀ diag(γ) S (x − t)⟩ + ½ γ_g ⟨x − c, B (x − c)⟩, on batches (B, *shape).

    Parameters
    ----------
    operator
        The instrument, whose null projector is Pn.
    graph
        L, in T = Pn L Pn.
    modes
        S. Without them SᵀS is Pn: every mode, with no basis.
    target
        The predicted picture t.
    gamma
        γ: a number, or a function of each mode's eigenvalue.
    gamma_graph
        γ_g.
    centre
        The Gaussian-field mean c.
    form
        "conditional" is B = T about c, the field's prior given the data. The paper's are about zero: "null"
        is B = T, which pulls towards H⁺y, and "residual" is B = L Pn L.
    """

    operator: Operator
    graph: Graph
    modes: NullModes | None = None
    target: Tensor | None = None
    gamma: float | Weighting = 0.0
    gamma_graph: float = 0.0
    centre: Tensor | None = None
    form: str = "conditional"

    def __post_init__(self) -> None:
        check_choice("graph penalty", self.form, FORMS)
        if self.gamma and (self.target is None or (callable(self.gamma) and self.modes is None)):
            raise InputError("gamma needs a predicted `target`, and as a function it needs `modes` too")
        if self.gamma_graph and self.form == "conditional" and self.centre is None:
            raise InputError("the conditional graph penalty needs the Gaussian-field mean as its `centre`")

    def weights(self, eigenvalues: Tensor) -> Tensor:
        """γ for the modes with these `eigenvalues`."""
        return self.gamma(eigenvalues) if callable(self.gamma) else torch.full_like(eigenvalues, self.gamma)

    def weighted(self, weighting: Weighting) -> LinearMap:
        """Sᵀ diag(`weighting`(γ)) S."""
        if self.modes is not None:
            return self.modes.weighted(lambda mu: weighting(self.weights(mu)))
        weight = weighting(self.weights(torch.zeros((), dtype=torch.float64))).item()
        return lambda x: weight * self.operator.null_part(x)

    def _residual_form(self, x: Tensor) -> Tensor:
        return self.graph(self.operator.null_part(self.graph(x)))

    @cached_property
    def _parts(self) -> list[tuple[LinearMap, Tensor | float]]:
        """Each quadratic's Hessian, and the point that it pulls towards."""
        parts: list[tuple[LinearMap, Tensor | float]] = []
        if self.gamma and self.target is not None:
            parts.append((self.weighted(torch.clone), self.target))
        if self.gamma_graph:
            restricted = restricted_laplacian(self.operator, self.graph)
            shape = self._residual_form if self.form == "residual" else restricted
            centre = self.centre if self.form == "conditional" and self.centre is not None else 0.0
            parts.append((lambda x: self.gamma_graph * shape(x), centre))
        return parts

    def value(self, x: Tensor) -> Tensor:
        values = (inner(x - point, hessian(x - point)).flatten() / 2 for hessian, point in self._parts)
        return sum(values, x.real.new_zeros(len(x)))

    def grad(self, x: Tensor) -> Tensor:
        return sum((hessian(x - point) for hessian, point in self._parts), torch.zeros_like(x))

    def hessian(self, x: Tensor) -> Tensor:
        return sum((hessian(x) for hessian, _ in self._parts), torch.zeros_like(x))

    def prox(self, v: Tensor, step: float, effort: Effort) -> Tensor:
        if self.orthonormal and self.target is not None and not self.gamma_graph:
            return v - self.weighted(lambda gamma: 1 - 1 / (1 + step * gamma))(v - self.target)
        return v - cg(lambda d: self.hessian(d) + d / step, self.grad(v), effort)

    @property
    def orthonormal(self) -> bool:
        """Whether SᵀS is a true projector, and not a filter or a damped one."""
        return self.operator.surrogate.direct if self.modes is None else self.modes.orthonormal

    @property
    def null_only(self) -> bool:
        return self.form != "residual" or not self.gamma_graph

    @cached_property
    def lipschitz(self) -> float:
        start = self.operator.space.random(1, torch.Generator().manual_seed(0), double=False)
        return _LANCZOS_MARGIN * max(largest_eigenvalue(self.hessian, start), 0.0)
