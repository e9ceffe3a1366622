"""Convolution followed by sub-sampling: the common form of blur and down-sampling."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.errors import check_choice
from gsnr.linalg.arrays import Constant
from gsnr.linalg.blocks import RANK_TOLERANCE, Blocks
from gsnr.linalg.borders import mirrored_index
from gsnr.linalg.cg import EXACT, Effort
from gsnr.linalg.transforms import COSINE, HARTLEY, circular_filter, dct, fast_length, idct
from gsnr.operators import kernels
from gsnr.operators.base import WELL_CONDITIONED, Operator, Scene, picture_shape
from gsnr.operators.framed import framed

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
        self._cosine = edge != "periodic" and kernels.is_centred(kernel, scale)
        self.direct = self._cosine or edge == "periodic"
        self.border = "mirror" if self._cosine or (scale > 1 and not self.direct) else "periodic"
        self._is_box = kernel.shape == (scale, scale) and bool((kernel == kernel[0, 0]).all())
        # The FFT runs on the picture inside a mirrored margin, or on the picture alone if that is periodic.
        self._before = [0 if edge == "periodic" else (taps - 1) // 2 for taps in kernel.shape]
        self._padded = [
            size if edge == "periodic" else fast_length(size + taps - 1)
            for size, taps in zip((height, width), kernel.shape, strict=True)
        ]
        self._samples = [
            slice(before + (scale - 1) // 2, before + size, scale)
            for before, size in zip(self._before, (height, width), strict=True)
        ]

    @cached_property
    def _transfer(self) -> Constant:
        return Constant(kernels.transfer(self.kernel, *self._padded))

    def _mirrors(self, x: Tensor) -> list[tuple[int, Tensor]]:
        return [
            (axis, mirrored_index(self.shape[axis], self._before[axis], self._padded[axis]).to(x.device))
            for axis in (() if self.edge == "periodic" else (-2, -1))
        ]

    def forward(self, x: Tensor) -> Tensor:
        if self._is_box:
            return functional.avg_pool2d(x, self.scale)
        for axis, index in self._mirrors(x):
            x = x.index_select(axis, index)
        return circular_filter(x, self._transfer.like(x))[..., self._samples[0], self._samples[1]]

    def backward(self, y: Tensor) -> Tensor:
        if self._is_box:
            return (y / self.scale**2).repeat_interleave(self.scale, -1).repeat_interleave(self.scale, -2)
        x = y
        if list(y.shape[-2:]) != self._padded:
            x = y.new_zeros(*y.shape[:-2], *self._padded)
            x[..., self._samples[0], self._samples[1]] = y
        x = circular_filter(x, self._transfer.like(x).conj())
        for axis, index in self._mirrors(x):
            x = torch.zeros_like(x.narrow(axis, 0, self.shape[axis])).index_add_(axis, index, x)
        return x

    @cached_property
    def _groups(self) -> tuple[Tensor, Tensor]:
        return kernels.cosine_groups(self.kernel, self.scale, *self.shape[-2:])

    @cached_property
    def _row_power(self) -> Constant:
        """The eigenvalues of HHᵀ, in the DCT or the FFT of the measurements."""
        height, width = self.measured_shape[-2:]
        if self._cosine:
            return Constant(self._groups[1].square().sum(-1).reshape(height, width))
        aliases = kernels.power(self.kernel, *self.shape[-2:]).reshape(self.scale, height, self.scale, width)
        return Constant(aliases.mean((0, 2)) / self.scale**2)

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

    def solve_rows(self, y: Tensor, damping: float) -> Tensor:
        """(HHᵀ + damping I)⁺ y, for a direct operator."""
        gain = 1 / (self._row_power.like(y) + damping)
        if not damping:
            gain = torch.where((self._row_power.value > self.leak**2).to(y.device), gain, 0)
        return idct(dct(y) * gain) if self._cosine else circular_filter(y, gain)

    def inverse(self, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        if self._is_box:
            return self.backward(y / (self.scale**-2 + damping))
        if self.direct:
            return self.backward(self.solve_rows(y, damping))
        if damping or self.exact_null:
            return super().inverse(y, damping, effort)
        return _Visible(self).inverse(y, effort=effort)

    @property
    def blocks(self) -> Blocks | None:
        if self._cosine:
            return Blocks(COSINE, *self._groups, self.leak)
        if self.direct and self.scale == 1:
            return Blocks.diagonal(HARTLEY, self._row_power.value.sqrt(), self.leak)
        return None

    @property
    def twin(self) -> Operator:
        # No transform diagonalises a lopsided blur with a mirrored border; the periodic one differs only there.
        return self if self.direct or self.exact_null else self._periodic.with_channels_of(self)

    @cached_property
    def _periodic(self) -> "Convolution":
        return self.on(self.shape, "periodic")

    def with_channels_of(self, other: Operator) -> "Convolution":
        return self.with_channels(other.channels if len(other.shape) == 3 else None)

    def on(self, shape: Sequence[int], edge: str) -> "Convolution":
        """The same kernel and scale on another picture."""
        return Convolution(shape, self.kernel, self.scale, edge, self.threshold)

    def at_noise(self, relative_noise: float) -> "Convolution":
        if self.exact_null or self.threshold is not None:
            return self
        tuned = copy.copy(self)
        tuned.__dict__.pop("_periodic", None)
        tuned.threshold = min(relative_noise, 0.5)
        return tuned

    def scene(self) -> Scene:
        return Scene(self) if self.direct and self.edge != "unknown" else framed(self)

    def as_picture(self, y: Tensor) -> tuple[Tensor, None]:
        return y, None

    def power(self) -> Tensor:
        return kernels.power(self.kernel, *self.shape[-2:]) / self.scale**2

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
