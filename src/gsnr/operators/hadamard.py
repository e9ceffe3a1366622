"""Single-pixel sensing with Hadamard patterns."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsnr.errors import InputError, check_choice
from gsnr.linalg.arrays import Constant
from gsnr.linalg.krylov import EXACT, Effort
from gsnr.linalg.transforms import hadamard, hadamard_core, paley
from gsnr.operators.base import Operator, Structure
from gsnr.space import Shape, Space

ORDERS = ("sequency", "sylvester")


def _sign_changes(size: int) -> np.ndarray:
    """How often each row of the Hadamard matrix changes sign, without forming the matrix."""
    core = hadamard_core(size) or 1
    positive = paley(core).numpy() > 0 if core > 1 else np.ones((1, 1), bool)
    changes = (positive[:, 1:] != positive[:, :-1]).sum(1)
    while len(changes) < size:
        # Rows (r, r) and (r, −r) gain a change at the join or not; with even changes, r ends as it began.
        changes = np.concatenate([2 * changes + changes % 2, 2 * changes + 1 - changes % 2])
    return changes


class Hadamard(Operator):
    """Orthonormal Hadamard patterns, on each channel: y is (m,) or (C, m).

    Parameters
    ----------
    shape
        That of a picture, or its `Space`. A side is 1, 12 or 20 times a power of two; the last two bring in
        a Paley matrix as a Kronecker factor.
    ratio
        The share of the patterns that is measured.
    order
        "sequency" takes patterns by their sign changes per pixel, down plus across, and equal sums by fewest
        changes down. "sylvester" takes the leading rows of `scipy.linalg.hadamard(H * W)`.
    """

    direct, norm = True, 1.0

    def __init__(self, shape: Shape, ratio: float, order: str = "sequency") -> None:
        check_choice("Hadamard order", order, ORDERS)
        *lead, height, width = Space.real_planes(shape).shape
        if not (hadamard_core(height) and hadamard_core(width)):
            raise InputError(
                f"Hadamard patterns need sides of 1, 12 or 20 times a power of two, not {height}x{width}; "
                "crop to such sides as 48, 64, 80, 96 or 128"
            )
        if not 0 < ratio <= 1:
            raise InputError(f"the Hadamard ratio is the share of patterns measured, in (0, 1], not {ratio}")
        count = max(1, round(ratio * height * width))
        super().__init__(shape, (*lead, count), Structure(channelwise=True))
        self.order = order
        rows = np.arange(count)
        if order == "sequency":
            down, across = _sign_changes(height)[:, None], _sign_changes(width)
            rank = (down * width + across * height) * height + down
            rows = np.argsort(rank, axis=None, kind="stable")[:count].copy()
        self._rows = Constant(torch.from_numpy(rows))

    def forward(self, x: Tensor) -> Tensor:
        return hadamard(x, 2).flatten(-2).index_select(-1, self._rows.like(x))

    def backward(self, y: Tensor) -> Tensor:
        spectrum = y.new_zeros(*y.shape[:-1], math.prod(self.space.sides))
        spectrum = spectrum.index_copy_(-1, self._rows.like(y), y).unflatten(-1, self.space.sides)
        return hadamard(spectrum, 2, transposed=True)

    def inverse(self, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        return self.backward(y / (1 + damping))

    @property
    def nullity(self) -> int:
        return self.space.size - self.space.channels * self.measured_shape[-1]

    def settings(self) -> dict[str, Any]:
        patterns = self.measured_shape[-1]
        return {
            "kind": "hadamard",
            "shape": list(self.space.sides),
            "patterns": patterns,
            "order": self.order,
        }
