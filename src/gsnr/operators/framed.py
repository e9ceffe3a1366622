"""A convolution of a scene that goes on beyond the frame."""

import copy
import math
from typing import TYPE_CHECKING, Self

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.linalg.arrays import Constant, LinearMap
from gsnr.linalg.borders import mirrored_index, smooth_fill
from gsnr.linalg.cg import EXACT, Effort, cg
from gsnr.linalg.transforms import fast_length
from gsnr.operators.base import Operator, Scene

if TYPE_CHECKING:
    from gsnr.operators.convolution import Convolution


class Framed(Operator):
    """A periodic convolution of which only the `observed` outputs are measured.

    Its null modes are those of the periodic convolution, none of which it sees any better.
    """

    observed: Constant

    def __init__(self, core: Convolution, observed: Tensor, frame: list[slice]) -> None:
        """`frame` holds the rows and the columns of the outputs that lie inside the user's picture."""
        super().__init__(core.shape, core.measured_shape)
        self._core, self.observed, self._frame = core, Constant(observed), frame
        self._weights = Constant(observed.double())
        self._hidden, self._axes = Constant((~observed).flatten().nonzero()[:, 0]), observed.ndim
        self.planar, self.exact_null = observed.ndim == 2, core.exact_null

    def forward(self, x: Tensor) -> Tensor:
        return self._core.forward(x) * self._weights.like(x)

    def backward(self, y: Tensor) -> Tensor:
        return self._core.backward(y * self._weights.like(y))

    def inverse(self, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        if not damping:
            return super().inverse(y, effort=effort)
        # Give the unobserved outputs the values that the answer fits exactly, so that they pull on nothing.
        hidden, solve = self._hidden.like(y), self._core.row_solver(y, damping)

        def pull(measured: Tensor) -> Tensor:
            return solve(measured).flatten(-self._axes).index_select(-1, hidden)

        def placed(values: Tensor, around: Tensor) -> Tensor:
            return around.flatten(-self._axes).index_copy(-1, hidden, values).view(y.shape)

        y, zeros = y * self._weights.like(y), torch.zeros_like(y)
        if len(hidden):
            y = placed(-cg(lambda values: pull(placed(values, zeros)), pull(y), effort), y)
        return self._core.inverse(y, damping)

    @property
    def norm(self) -> float:  # type: ignore[override]
        """An upper bound, and a close one unless most outputs are missing."""
        return self._core.norm

    @property
    def twin(self) -> Operator:
        return self._core.with_channels_of(self)

    def at_noise(self, relative_noise: float) -> Self:
        tuned = copy.copy(self)
        tuned._core = self._core.at_noise(relative_noise)
        return tuned

    def sketch(self, y: Tensor) -> Tensor:
        rows, columns = self._frame
        filled = smooth_fill(y[..., rows, columns], self.observed.like(y)[..., rows, columns])
        for axis, across, part in zip((-2, -1), (-1, -2), self._frame, strict=True):
            # Undo the kernel's shift, and reflect oddly, so that a slope goes on beyond the frame.
            profile, size, length = self._core.kernel.sum(across), filled.shape[axis], y.shape[axis]
            centroid = (profile * (torch.arange(len(profile)) - len(profile) // 2)).sum().item()
            before = part.start - round(centroid / self._core.scale)
            nearest = (torch.arange(length) - before).clamp(0, size - 1).to(y.device)
            opposite = mirrored_index(size, before, length, repeat_edge=False).to(y.device)
            filled = 2 * filled.index_select(axis, nearest) - filled.index_select(axis, opposite)
        planes = functional.interpolate(
            filled.reshape(-1, 1, *y.shape[-2:]), self.shape[-2:], mode="bilinear"
        )
        return planes.reshape(*y.shape[:-2], *self.shape[-2:])

    def power(self) -> Tensor:
        return self._core.power() * self._weights.value.mean()


def framed(convolution: Convolution, known: Tensor | None = None, spread: LinearMap = lambda y: y) -> Scene:
    """The scene behind a convolution's frame. `spread` lays measurements out on its `known` outputs."""
    scale, (*lead, height, width) = convolution.scale, convolution.shape
    step = max(scale, 2)  # margins keep the phase of the sampling, and of a mosaic
    padding: list[int] = []
    frame, sides = [], []
    for size, taps in zip((height, width), convolution.kernel.shape, strict=True):
        margin = 0 if convolution.edge == "periodic" else math.ceil(taps // 2 / step) * step
        side = fast_length(size + 2 * margin, 4 * scale) if margin else size
        margin = (side - size) // 2 // step * step
        padding = [margin // scale, (side - size - margin) // scale, *padding]
        frame.append(slice(margin, margin + size))
        sides.append(side)
    known = torch.ones(convolution.measured_shape[-2:], dtype=torch.bool) if known is None else known
    outputs = [slice(part.start // scale, part.stop // scale) for part in frame]
    operator = Framed(convolution.on((*lead, *sides), "periodic"), functional.pad(known, padding), outputs)
    return Scene(operator, lambda y: functional.pad(spread(y), padding), (frame[0], frame[1]))
