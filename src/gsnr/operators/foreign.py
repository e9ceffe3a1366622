"""Operators that come from outside: functions, and those of deepinv, PyLops and SciPy."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy
import torch
from torch import Tensor

from gsnr.errors import InputError, import_extra
from gsnr.linalg.arrays import Data, apply_linear, single
from gsnr.operators.base import Operator, Structure, response_summary
from gsnr.operators.calls import Call
from gsnr.operators.checks import ROUND_OFF, Mismatch, linearity_error
from gsnr.operators.matrix import Matrix
from gsnr.space import Shape, Space

_ABOVE_ROUND_OFF = 10  # iterating reaches this multiple of the error that one call makes
_APPROXIMATE = 0.4  # an adjoint that is further off is a mistake, not another discretisation


class Function(Operator):
    """A linear function, in NumPy or torch.

    Linearity and the adjoint are tested at once, and the round-off that those tests meet sets `tolerance`.

    Parameters
    ----------
    forward
        From one picture, with no batch axis, to real or complex measurements.
    shape
        That of a picture, or its `Space`.
    adjoint
        Its adjoint. Without it, autograd supplies one.
    real
        Whether the pictures are real, not complex.
    """

    _REMEDY = "correct it, or leave it out and write the function in torch"

    def __init__(
        self,
        forward: Callable[[Any], Any],
        shape: Shape,
        adjoint: Callable[[Any], Any] | None = None,
        *,
        real: bool = True,
    ) -> None:
        space = Space.of(shape)
        super().__init__(replace(space, is_complex=space.is_complex or not real), ())
        picture = self.space.random(1, torch.Generator().manual_seed(0))[0]
        self._forward = Call.that_works(forward, picture, "the function")
        measured = self._forward(picture)
        self.measured_shape, self._returned_shape = tuple(measured.shape) or (1,), measured.shape
        self.structure = Structure(complex_measurements=measured.is_complex())
        round_off = linearity_error(self)
        if adjoint is not None:
            self._adjoint = Call.that_works(adjoint, measured, "the adjoint")
            if (found := self._adjoint(measured).shape).numel() != self.space.size:
                raise InputError(f"the adjoint must return a picture of {self.shape}, not {tuple(found)}")
        if adjoint is None or self._is_approximate():
            self._adjoint = self._forward.transposed(picture)
        round_off = max(round_off, Mismatch.of(self).check(ROUND_OFF, self._REMEDY))
        self.tolerance = max(Operator.tolerance, _ABOVE_ROUND_OFF * round_off)

    def _is_approximate(self) -> bool:
        """Whether the given adjoint should make way for autograd's."""
        return False

    def _measure(self, x: Tensor) -> Tensor:
        y = torch.stack([self._forward(picture) for picture in x]).reshape(-1, *self.measured_shape)
        return y.to(x.device, x.dtype.to_complex() if y.is_complex() else x.dtype.to_real())

    def _spread(self, y: Tensor) -> Tensor:
        x = torch.stack([self._adjoint(one.reshape(self._returned_shape)).reshape(self.shape) for one in y])
        return x.to(y.device, y.dtype.to_complex()) if self.space.is_complex else x.real.to(y.real)

    def forward(self, x: Tensor) -> Tensor:
        return apply_linear(self._measure, self._spread, x)

    def backward(self, y: Tensor) -> Tensor:
        return apply_linear(self._spread, self._measure, y)

    def settings(self) -> dict[str, Any]:
        summary = response_summary(lambda v: self(v.reshape(self.shape)), self.space.size)
        return {"kind": "function", "shape": list(self.shape), "matrix": summary}


def _joined(parts: Any) -> Tensor:
    return torch.cat([part.flatten(1) for part in parts], 1)


class _Physics(Function):
    """A deepinv LinearPhysics, of which only `A` and `A_adjoint` are used."""

    _REMEDY = "correct A_adjoint, or for Tomography pass adjoint_via_backprop=True"

    def __init__(self, physics: Any, space: Space, real: bool) -> None:
        shape = space.shape
        batch_of_one = (1, *(1, *shape)[-3:])
        self._parts: list[torch.Size] = []  # the shapes that A returns
        self._is_stacked = False  # A returns a list, which becomes one flat row

        def forward(x: Tensor) -> Tensor:
            y = physics.A(single(x).reshape(batch_of_one))
            self._is_stacked = not isinstance(y, Tensor)
            self._parts = [part.shape for part in (y if self._is_stacked else [y])]
            y = _joined(y) if self._is_stacked else y
            if len(y) != 1:
                raise InputError(f"it holds settings for a batch of {len(y)} pictures, not for one")
            return y[0] if len(shape) == 3 else y[0].squeeze(0)

        def adjoint(y: Tensor) -> Tensor:
            pieces = single(y).flatten().split([part.numel() for part in self._parts])
            parts = list(map(torch.reshape, pieces, self._parts, strict=True))
            if self._is_stacked:
                return physics.A_adjoint(import_extra("deepinv.utils", "deepinv").TensorList(parts))
            return physics.A_adjoint(parts[0])

        super().__init__(forward, space, adjoint, real=real)

    def _is_approximate(self) -> bool:
        return ROUND_OFF < Mismatch.of(self).error < _APPROXIMATE

    def measurements(self, y: Data) -> tuple[Tensor, tuple[int, ...]]:
        is_list = self._is_stacked and not isinstance(y, Tensor | np.ndarray)
        return super().measurements(_joined(y) if is_list else y)


def _from_products(operator: Any, space: Space, real: bool) -> Function:
    (rows, columns), shape = operator.shape, space.shape
    if columns != space.size:
        raise InputError(f"the operator has {columns} columns, but {shape} has {space.size} values; check it")

    def apply(product: Callable, result: Sequence[int], x: np.ndarray) -> np.ndarray:
        return np.asarray(product(np.asarray(x).ravel())).reshape(result)

    measured = getattr(operator, "dimsd", (rows,))  # PyLops knows the shape of its data
    return Function(
        partial(apply, operator.matvec, measured), space, partial(apply, operator.rmatvec, shape), real=real
    )


def as_operator(thing: object, shape: Shape, *, real: bool = True) -> Operator:
    """An operator from somebody else's.

    Parameters
    ----------
    thing
        A deepinv LinearPhysics, a PyLops operator, a SciPy LinearOperator, a dense or sparse matrix, a torch
        function, or a pair (forward, adjoint).
    shape
        That of a picture, or its `Space`.
    real
        Whether the pictures are real, not complex.
    """
    shape = Space.of(shape)
    if isinstance(thing, Operator):
        if thing.shape != shape.shape:
            raise InputError(
                f"the operator is for pictures of {thing.shape}, not {shape.shape}; make a new one"
            )
        return thing
    if hasattr(thing, "A") and hasattr(thing, "A_adjoint"):
        return _Physics(thing, shape, real)
    if hasattr(thing, "matvec") and hasattr(thing, "rmatvec"):
        return _from_products(thing, shape, real)
    if isinstance(thing, np.ndarray | Tensor) or scipy.sparse.issparse(thing):
        if not real:
            raise InputError("a matrix measures real pictures; for complex ones, wrap it in a LinearOperator")
        return Matrix(thing, shape)
    if isinstance(thing, tuple | list) and len(thing) == 2 and all(map(callable, thing)):
        return Function(thing[0], shape, thing[1], real=real)
    if callable(thing):
        return Function(thing, shape, real=real)
    raise InputError(
        f"cannot make an operator of {type(thing).__name__}; give a matrix, a function, a LinearOperator "
        "or a deepinv LinearPhysics"
    )
