"""Single-pixel sensing with Hadamard patterns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsnr.errors import InputError, check_choice
from gsnr.linalg.arrays import Constant
from gsnr.linalg.cg import EXACT, Effort
from gsnr.linalg.transforms import hadamard
from gsnr.operators.base import Operator, picture_shape

ORDERS = ("sequency", "sylvester")


def _by_sign_changes(size: int) -> np.ndarray:
    """The Sylvester row with 0, 1, 2, ... sign changes: the bit-reversed Gray code."""
    bits, gray = size.bit_length() - 1, np.arange(size) ^ (np.arange(size) >> 1)
    return sum((((gray >> bit) & 1) << (bits - 1 - bit) for bit in range(bits)), np.zeros(size, int))


class Hadamard(Operator):
    """The first `ratio` of the orthonormal Hadamard patterns, on each channel: y is (m,) or (C, m).

    "sequency" takes the patterns by their sign changes per pixel, down plus across, and equal sums by fewest
    changes down. "sylvester" takes the leading rows of `scipy.linalg.hadamard(H * W)`.
    """

    planar = direct = True
    norm = 1.0

    def __init__(self, shape: Sequence[int], ratio: float, order: str = "sequency") -> None:
        check_choice("Hadamard order", order, ORDERS)
        *lead, height, width = picture_shape(shape)
        if height.bit_count() != 1 or width.bit_count() != 1:
            raise InputError(f"Hadamard patterns need sides that are powers of two, not {height}x{width}")
        if not 0 < ratio <= 1:
            raise InputError(f"the Hadamard ratio is the share of patterns measured, in (0, 1], not {ratio}")
        count = max(1, round(ratio * height * width))
        super().__init__(shape, (*lead, count))
        self.order = order
        rows = np.arange(count)
        if order == "sequency":
            changes = np.add.outer(np.arange(height) * width, np.arange(width) * height)
            down, across = np.divmod(np.argsort(changes, axis=None, kind="stable")[:count], width)
            rows = _by_sign_changes(height)[down] * width + _by_sign_changes(width)[across]
        self._rows = Constant(torch.from_numpy(rows))

    def forward(self, x: Tensor) -> Tensor:
        return hadamard(x.flatten(-2)).index_select(-1, self._rows.like(x))

    def backward(self, y: Tensor) -> Tensor:
        spectrum = y.new_zeros(*y.shape[:-1], self.size // self.channels)
        return hadamard(spectrum.index_copy_(-1, self._rows.like(y), y)).unflatten(-1, self.shape[-2:])

    def inverse(self, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        return self.backward(y / (1 + damping))

    @property
    def nullity(self) -> int:
        return self.size - self.channels * self.measured_shape[-1]

    def settings(self) -> dict[str, Any]:
        patterns = self.measured_shape[-1]
        return {"kind": "hadamard", "shape": list(self.shape[-2:]), "patterns": patterns, "order": self.order}
