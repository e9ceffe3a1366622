"""A small instrument by its singular vectors, for an analysis that projects thousands of times."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from gsnr.linalg.arrays import Constant
from gsnr.linalg.krylov import EXACT, Effort
from gsnr.modes.dense import dense_matrix
from gsnr.operators.base import Operator

_LARGEST = 48**2  # values; past it, the matrix is no quicker than the damped projector


class _Tabulated(Operator):
    """One measurement for each direction above the threshold. White noise stays white on them."""

    direct = True

    def __init__(self, operator: Operator) -> None:
        part, space = operator.with_channels(None), operator.space
        powers, vectors = torch.linalg.eigh(dense_matrix(part.normal, part))
        seen = powers > operator.threshold**2 * powers[-1]
        lead = space.channel_axis if operator.structure.channelwise else ()
        structure = replace(operator.structure, observed=None, complex_measurements=space.is_complex)
        super().__init__(space, (*lead, int(seen.sum())), structure)
        self.norm, self._powers = powers[-1].sqrt().item(), Constant(powers[seen])
        columns = vectors[:, seen] * powers[seen].sqrt()
        self._there, self._back = Constant(columns.conj().resolve_conj()), Constant(columns.T.contiguous())
        self._plane, self.threshold = part.shape, operator.threshold

    @property
    def nullity(self) -> int:
        return self.space.size - math.prod(self.measured_shape)

    def forward(self, x: Tensor) -> Tensor:
        matrix = self._there.like(x)
        return x.flatten(-len(self._plane)).to(matrix) @ matrix

    def backward(self, y: Tensor) -> Tensor:
        return (y @ self._back.like(y)).unflatten(-1, self._plane)

    def inverse(self, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        return self.backward(y / (self._powers.like(y) + damping))


def tabulated(operator: Operator) -> Operator:
    """An `operator` that has a threshold; if it is small, with all below that as an exact null space."""
    return _Tabulated(operator) if operator.with_channels(None).space.size <= _LARGEST else operator
