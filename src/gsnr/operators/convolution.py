"""Convolution followed by sub-sampling: the common form of blur and down-sampling."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from gsnr.errors import check_choice
from gsnr.linalg.arrays import Constant, LinearMap
from gsnr.linalg.blocks import RANK_TOLERANCE, Blocks
from gsnr.linalg.cg import EXACT, Effort
from gsnr.linalg.transforms import COSINE, HARTLEY, circular_filter, dct, idct
from gsnr.operators.base import WELL_CONDITIONED, Operator, Scene, picture_shape
from gsnr.operators.framed import framed
from gsnr.operators.response import Response

BORDERS = ("unknown", "mirror", "periodic")
DEFAULT_THRESHOLD = 0.05  # noise of 0.01 on a photograph, whose contrast is about 0.2


class Convolution(Operator):
    """`scipy.ndimage.convolve(x, kernel)[o::scale, o::scale]` with o = (scale − 1) // 2.

    `edge` says what lies beyond the picture. "unknown" simulates as "mirror" does, but restores without
    assuming so. At scale 1, directions weaker than `threshold` ‖H‖ make up an effective null space.
    """

    planar = True

    def __init__(
        self, shape: Sequence[int], kernel: Tensor, scale: int, edge: str, threshold: float | None = None
    ) -> None:
        check_choice("border", edge, BORDERS)
        *lead, height, width = picture_shape(shape)
        super().__init__(shape, (*lead, height // scale, width // scale))
        self.kernel, self.scale, self.edge, self.threshold = kernel, scale, edge, threshold
        self.period, self.reach = scale, max(kernel.shape) // 2
        self.exact_null = scale > 1
        self._response = Response(kernel, scale, (height, width), edge == "periodic")
        self._cosine = self._response.is_cosine
        self.direct = self._cosine or edge == "periodic"
        self.border = "mirror" if self._cosine or (scale > 1 and not self.direct) else "periodic"
        # No transform diagonalises a lopsided blur with a mirrored border; the periodic one is close.
        self._periodic = None if self.direct or self.exact_null else self.on(shape, "periodic")

    def forward(self, x: Tensor) -> Tensor:
        return self._response.forward(x)

    def backward(self, y: Tensor) -> Tensor:
        return self._response.backward(y)

    def normal(self, x: Tensor) -> Tensor:
        if self.edge == "periodic" and self.scale == 1:
            return circular_filter(x, self._row_power.like(x))
        return super().normal(x)

    @property
    def _row_power(self) -> Constant:
        return self._response.row_power

    @cached_property
    def norm(self) -> float:
        return self._row_power.value.max().sqrt().item() if self.direct else super().norm

    @property
    def gain(self) -> float:
        return 1.0

    @property
    def amplifies(self) -> bool:
        return super().amplifies or self._row_power.value.min().sqrt().item() < WELL_CONDITIONED * self.norm

    @property
    def leak(self) -> float:
        threshold = DEFAULT_THRESHOLD if self.threshold is None else self.threshold
        return self.norm * max(0 if self.exact_null else threshold, RANK_TOLERANCE)

    def _row_gains(self, y: Tensor, damping: float) -> Tensor:
        gains = (self._row_power.like(y) + damping).reciprocal_()
        return (
            gains if damping else torch.where((self._row_power.value > self.leak**2).to(y.device), gains, 0)
        )

    def row_solver(self, y: Tensor, damping: float) -> LinearMap:
        """(HHᵀ + damping I)⁺ on measurements like y, for a direct operator."""
        gains = self._row_gains(y, damping)
        return (lambda v: idct(dct(v) * gains)) if self._cosine else (lambda v: circular_filter(v, gains))

    def null_part(self, x: Tensor) -> Tensor:
        if self.exact_null or not self.direct:
            return super().null_part(x)
        unseen = (self._row_power.value <= self.leak**2).to(x)
        return idct(dct(x) * unseen) if self._cosine else circular_filter(x, unseen)

    def inverse(self, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        if self._response.is_box:
            return self.backward(y / (self.scale**-2 + damping))
        if self.edge == "periodic" and self.scale == 1:
            transfer = self._response.transfer.like(y)
            return circular_filter(y, transfer.conj() * self._row_gains(y, damping)[:, : transfer.shape[1]])
        if self.direct:
            return self.backward(self.row_solver(y, damping)(y))
        if damping or self.exact_null:
            return super().inverse(y, damping, effort)
        return _Visible(self).inverse(y, effort=effort)

    @property
    def blocks(self) -> Blocks | None:
        if self._cosine:
            return Blocks(COSINE, *self._response.groups, self.leak)
        if self.direct and self.scale == 1:
            return Blocks.diagonal(HARTLEY, self._row_power.value.sqrt(), self.leak)
        return None

    @property
    def twin(self) -> Operator:
        return self if self._periodic is None else self._periodic.with_channels_of(self)

    def with_channels_of(self, other: Operator) -> Convolution:
        if other.shape == self.shape:
            return self
        return self.with_channels(other.channels if len(other.shape) == 3 else None)

    def on(self, shape: Sequence[int], edge: str) -> Convolution:
        """The same kernel and scale on another picture."""
        return Convolution(shape, self.kernel, self.scale, edge, self.threshold)

    def at_noise(self, relative_noise: float) -> Convolution:
        if self.exact_null or self.threshold is not None:
            return self
        tuned = copy.copy(self)
        tuned._periodic = self._periodic and self._periodic.at_noise(relative_noise)
        tuned.threshold = min(relative_noise, 0.5)
        return tuned

    def scene(self) -> Scene:
        return Scene(self) if self.direct and self.edge != "unknown" else framed(self)

    def as_picture(self, y: Tensor) -> tuple[Tensor, None]:
        return y, None

    def power(self) -> Tensor:
        return self._response.power

    def settings(self) -> dict[str, Any]:
        return {"kind": "convolution", "scale": self.scale, "kernel": self.kernel.tolist()}


class _Visible(Operator):
    """An operator with its effective null space made exact, which is what its pseudo-inverse inverts."""

    def __init__(self, operator: Operator) -> None:
        super().__init__(operator.shape, operator.measured_shape)
        self._operator = operator

    def forward(self, x: Tensor) -> Tensor:
        return self._operator.forward(x - self._operator.null_part(x))

    def backward(self, y: Tensor) -> Tensor:
        x = self._operator.backward(y)
        return x - self._operator.null_part(x)
