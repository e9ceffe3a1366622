"""The data fit and the GSNR term as one least-squares problem."""

import torch
from torch import Tensor

from gsnr.graphs.functions import graph_function
from gsnr.linalg.arrays import LinearMap
from gsnr.modes.filter import FilterModes
from gsnr.modes.select import null_modes
from gsnr.operators.base import Operator
from gsnr.penalty import Penalty


class Stacked(Operator):
    """[H; R] with flat real measurements, where the term is ½‖R x − `expected`‖²."""

    def __init__(self, operator: Operator, term: Penalty | None, y: Tensor) -> None:
        self.complex_pictures, self.tolerance = operator.complex_pictures, operator.tolerance
        self._rows: list[tuple[LinearMap, LinearMap]] = [(operator.forward, operator.backward)]
        self._parts, self.is_exact = [y], True
        if term is not None:
            self._add_term(term, torch.zeros_like(operator.backward(y)))
        self.expected = _flat(self._parts)
        super().__init__(operator.shape, self.expected.shape[1:])

    def _add(self, apply: LinearMap, adjoint: LinearMap, point: Tensor) -> None:
        self._rows.append((apply, adjoint))
        self._parts.append(apply(point))

    def _add_term(self, term: Penalty, zero: Tensor) -> None:
        unseen, graph, weight = term.operator.null_part, term.graph, term.gamma_graph**0.5
        if term.gamma and term.modes is not None and term.target is not None:
            pull = term.modes.weighted(lambda mu: term.weights(mu).sqrt())
            self._add(pull, pull, term.target.to(zero))
            self.is_exact = not isinstance(term.modes, FilterModes)
        if not weight:
            return
        centre = term.centre.to(zero) if term.form == "conditional" and term.centre is not None else zero
        if term.form == "residual":
            self._add(lambda x: weight * unseen(graph(x)), lambda r: weight * graph(unseen(r)), centre)
        elif root := graph_function(graph, torch.sqrt, zero.shape[-2:]):
            self._add(lambda x: weight * root(unseen(x)), lambda r: weight * unseen(root(r)), centre)
        else:
            modes = null_modes(term.operator, graph, None)
            pull = modes.weighted(lambda mu: weight * mu.sqrt())
            self._add(pull, pull, centre)
            self.is_exact &= not isinstance(modes, FilterModes)

    def forward(self, x: Tensor) -> Tensor:
        return _flat([apply(x) for apply, _ in self._rows])

    def backward(self, y: Tensor) -> Tensor:
        pieces = y.split([part.numel() * (1 + part.is_complex()) for part in self._parts], 1)
        pictures = []
        for (_, adjoint), piece, part in zip(self._rows, pieces, self._parts, strict=True):
            piece = torch.complex(*piece.chunk(2, 1)) if part.is_complex() else piece
            pictures.append(adjoint(piece.reshape(-1, *part.shape[1:])))
        return sum(pictures[1:], pictures[0])


def as_real(x: Tensor) -> Tensor:
    return torch.cat([x.real, x.imag], 1) if x.is_complex() else x


def _flat(parts: list[Tensor]) -> Tensor:
    return torch.cat([as_real(part.flatten(1)) for part in parts], 1)
