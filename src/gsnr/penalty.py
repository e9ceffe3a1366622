"""The GSNR term, written once for every solver."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from gsnr.errors import InputError, check_choice
from gsnr.graphs.base import Graph
from gsnr.linalg.arrays import LinearMap, inner
from gsnr.linalg.cg import Effort, cg
from gsnr.linalg.lanczos import largest_eigenvalue
from gsnr.modes.base import ExplicitModes, NullModes, Weighting, restricted_laplacian
from gsnr.operators.base import Operator

FORMS = ("conditional", "null", "residual")
_LANCZOS_MARGIN = 1.01  # Lanczos approaches the largest eigenvalue from below


@dataclass(frozen=True, eq=False)
class Penalty:
    """½ ⟨x − t, Sᵀ diag(γ) S (x − t)⟩ + ½ γ_g ⟨x − c, B (x − c)⟩, on batches (B, *shape).

    `target` is the predicted picture t, and `gamma` is a number or a function of each mode's eigenvalue.
    The graph part has three forms:

    - "conditional": B = T about the Gaussian-field mean c = `centre`; the field's prior given the data.
    - "null": B = T about zero, the paper's ½ xᵀT x, which pulls towards H⁺y.
    - "residual": B = L Pn L about zero, the paper's ½‖Pn L x‖².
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
        if self.gamma and (self.modes is None or self.target is None):
            raise InputError("a weight on the modes needs `modes` and a predicted `target`")
        if self.gamma_graph and self.form == "conditional" and self.centre is None:
            raise InputError("the conditional graph penalty needs the Gaussian-field mean as its `centre`")

    def weights(self, eigenvalues: Tensor) -> Tensor:
        """γ for the modes with these eigenvalues."""
        return self.gamma(eigenvalues) if callable(self.gamma) else torch.full_like(eigenvalues, self.gamma)

    def _residual_form(self, x: Tensor) -> Tensor:
        return self.graph(self.operator.null_part(self.graph(x)))

    @cached_property
    def _parts(self) -> list[tuple[LinearMap, Tensor | float]]:
        """Each quadratic's Hessian, and the point that it pulls towards."""
        parts: list[tuple[LinearMap, Tensor | float]] = []
        if self.gamma and self.modes is not None and self.target is not None:
            parts.append((self.modes.weighted(self.weights), self.target))
        if self.gamma_graph:
            shape = (
                self._residual_form
                if self.form == "residual"
                else restricted_laplacian(self.operator, self.graph)
            )
            centre = self.centre if self.form == "conditional" and self.centre is not None else 0.0
            parts.append((lambda x: self.gamma_graph * shape(x), centre))
        return parts

    def value(self, x: Tensor) -> Tensor:
        zero = x.real.new_zeros(len(x))
        return sum(
            (inner(x - point, hessian(x - point)).flatten() / 2 for hessian, point in self._parts), zero
        )

    def grad(self, x: Tensor) -> Tensor:
        return sum((hessian(x - point) for hessian, point in self._parts), torch.zeros_like(x))

    def hessian(self, x: Tensor) -> Tensor:
        return sum((hessian(x) for hessian, _ in self._parts), torch.zeros_like(x))

    def prox(self, v: Tensor, step: float, effort: Effort) -> Tensor:
        if isinstance(self.modes, ExplicitModes) and self.target is not None and not self.gamma_graph:
            pull = self.modes.weighted(lambda mu: 1 - 1 / (1 + step * self.weights(mu)))
            return v - pull(v - self.target)
        return v - cg(lambda d: self.hessian(d) + d / step, self.grad(v), effort)

    @property
    def null_only(self) -> bool:
        return self.form != "residual" or not self.gamma_graph

    @cached_property
    def lipschitz(self) -> float:
        start = self.operator.random_pictures(1, torch.Generator().manual_seed(0), double=False)
        return _LANCZOS_MARGIN * max(largest_eigenvalue(self.hessian, start), 0.0)
