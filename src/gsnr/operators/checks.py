"""Tests of a map that somebody else wrote: is it linear, and is its adjoint right?"""

from dataclasses import dataclass

import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.arrays import as_real
from gsnr.operators.base import Operator, check_operator

ROUND_OFF = 1e-4  # the largest relative error that single precision explains
_PROBES = 4  # of each kind; every pair of them is one dot product


def _real_rows(batch: Tensor) -> Tensor:
    return as_real(batch.flatten(1), 1)


def linearity_error(operator: Operator) -> float:
    """The relative error of H(a u + b v) = a H u + b H v. For a linear map, this is its round-off."""
    u, v = operator.space.random(2, torch.Generator().manual_seed(0))
    a, b = (0.7j if operator.space.is_complex else 0.7), -1.9
    of_u, of_v, of_both = operator.forward(torch.stack([u, v, a * u + b * v]))
    if not of_both.isfinite().all() or not of_both.any():
        raise InputError("the operator returns NaN, infinity or only zeros; it must be a linear map")
    error = ((of_both - a * of_u - b * of_v).norm() / of_both.norm()).item()
    if not error <= ROUND_OFF:
        raise InputError(
            f"the operator is not linear (relative error {error:.1e}); leave out noise, offsets and clipping"
        )
    return error


@dataclass(frozen=True)
class Mismatch:
    """How far `backward` is from Hᵀ, relative to H in the Frobenius norm, and the factor that explains it."""

    error: float
    factor: float | None

    @classmethod
    def of(cls, operator: Operator) -> Mismatch:
        generator = torch.Generator().manual_seed(0)
        x = operator.space.random(_PROBES, generator)
        seen = operator.forward(x)
        y = torch.randn(seen.shape, generator=generator, dtype=seen.dtype)
        there, back = _real_rows(seen) @ _real_rows(y).T, _real_rows(x) @ _real_rows(operator.backward(y)).T
        factor = ((there * back).sum() / there.square().sum()).item()
        explains = (back - factor * there).norm() < 0.1 * (back - there).norm()
        return cls(((back - there).norm() / there.norm()).item(), factor if explains else None)

    def check(self, tolerance: float, remedy: str) -> float:
        if not self.error <= tolerance:
            cause = (
                f"it is {self.factor:.4g} times the true one" if self.factor else f"off by {self.error:.1e}"
            )
            raise InputError(f"the adjoint fails the dot test ⟨Hx, y⟩ = ⟨x, Hᵀy⟩ ({cause}); {remedy}")
        return self.error


def dot_test(operator: Operator, tolerance: float = ROUND_OFF) -> float:
    """The relative error of ⟨Hx, y⟩ = ⟨x, Hᵀy⟩ on random pairs.

    Parameters
    ----------
    operator
        H.
    tolerance
        A larger error raises InputError.
    """
    check_operator(operator)
    return Mismatch.of(operator).check(tolerance, "correct `backward`")
