"""Operators made of others, or of a pair of maps."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.arrays import Array, LinearMap, as_real, like
from gsnr.operators.base import Operator, Structure, check_operator
from gsnr.space import Space


class Maps(Operator):
    """A map from the pictures of `space` to themselves, with its `adjoint` unless it is symmetric."""

    def __init__(self, space: Space, apply: LinearMap, adjoint: LinearMap | None = None) -> None:
        super().__init__(space, space.shape, Structure(complex_measurements=space.is_complex))
        self._apply, self._adjoint = apply, adjoint or apply

    def forward(self, x: Tensor) -> Tensor:
        return self._apply(x)

    def backward(self, y: Tensor) -> Tensor:
        return self._adjoint(y)


class Stack(Operator):
    """Several measurements of one picture. y is one flat real row, which `join` makes of theirs.

    Parameters
    ----------
    operators
        Operators on the same pictures.
    """

    def __init__(self, operators: Sequence[Operator]) -> None:
        self.operators = tuple(operators)
        for operator in self.operators:
            check_operator(operator)
        if len({operator.space for operator in self.operators}) != 1:
            raise InputError("a stack needs operators that all measure the same pictures; check their shapes")
        self._lengths = [
            math.prod(one.measured_shape) * (1 + one.structure.complex_measurements) for one in self.operators
        ]
        super().__init__(self.operators[0].space, (sum(self._lengths),))
        self.tolerance = max(one.tolerance for one in self.operators)

    def join(self, measurements: Sequence[Array]) -> Array:
        """y from each operator's own `measurements`, which have the same batch axes."""
        parts = [one.measurements(y) for one, y in zip(self.operators, measurements, strict=True)]
        joined = torch.cat([as_real(y.flatten(1), 1) for y, _ in parts], 1)
        return like(joined.reshape(*parts[0][1], -1), measurements[0])

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([as_real(one.forward(x).flatten(1), 1) for one in self.operators], 1)

    def backward(self, y: Tensor) -> Tensor:
        def back(one: Operator, row: Tensor) -> Tensor:
            row = torch.complex(*row.chunk(2, 1)) if one.structure.complex_measurements else row
            return one.backward(row.reshape(-1, *one.measured_shape))

        return reduce(torch.add, map(back, self.operators, y.split(self._lengths, 1), strict=True))

    def settings(self) -> dict[str, Any]:
        parts = enumerate(one.settings() for one in self.operators)
        return {"kind": "stack"} | {f"{key} {index}": part[key] for index, part in parts for key in part}
