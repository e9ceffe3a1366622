"""Convolution followed by sub-sampling, on a picture or on a scene that goes on beyond its frame."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.errors import check_choice
from gsnr.linalg.arrays import Constant, LinearMap
from gsnr.linalg.blocks import RANK_TOLERANCE, Blocks
from gsnr.linalg.borders import enlarged, mirrored_index, smooth_fill
from gsnr.linalg.kernels import combined, is_centred, profiles
from gsnr.linalg.krylov import EXACT, Effort, cg
from gsnr.linalg.transforms import COSINE, HARTLEY, circular_filter, dct, fast_length, idct
from gsnr.operators.algebra import Maps
from gsnr.operators.base import WELL_CONDITIONED, Operator, Scene, Structure, selection
from gsnr.operators.response import Response
from gsnr.space import Shape, Space

BORDERS = ("unknown", "mirror", "periodic")
DEFAULT_THRESHOLD = 0.05  # noise of 0.01 on a photograph, whose contrast is about 0.2


class Convolution(Operator):
    """`scipy.ndimage.convolve(x, kernel)[o::scale, o::scale]` with o = (scale − 1) // 2.

    `edge` says what lies beyond the picture. "unknown" simulates as "mirror" does, but restores without
    assuming so. At scale 1, directions weaker than `threshold` ‖H‖ make up an effective null space.
    """

    def __init__(
        self, shape: Shape, kernel: Tensor, scale: int, edge: str, threshold: float | None = None
    ) -> None:
        check_choice("border", edge, BORDERS)
        space = Space.of(shape)
        self.kernel, self.scale, self.edge, self._given_threshold = kernel, scale, edge, threshold
        self.threshold = (scale == 1) * max(
            DEFAULT_THRESHOLD if threshold is None else threshold, RANK_TOLERANCE
        )
        self._response = Response(kernel, scale, space.sides, edge == "periodic")
        self._cosine = self._response.is_cosine
        self.direct = self._cosine or edge == "periodic"
        structure = Structure(
            channelwise=True,
            averages=True,
            repeats=True,
            lattice=scale > 1,
            symmetric=is_centred(kernel, scale)
            and kernel.shape == kernel.mT.shape
            and kernel.allclose(kernel.mT),
            period=scale,
            reach=max(kernel.shape[-2:]) // 2,
            border="mirror" if self._cosine or (scale > 1 and not self.direct) else "periodic",
            kernel=kernel,
        )
        super().__init__(space, (*space.channel_axis, *(side // scale for side in space.sides)), structure)
        # No transform diagonalises a lopsided blur with a mirrored border; the periodic one is close.
        self._periodic = None if self.direct or scale > 1 else self.on(space, "periodic")

    def forward(self, x: Tensor) -> Tensor:
        return self._response.forward(x)

    def backward(self, y: Tensor) -> Tensor:
        return self._response.backward(y)

    def normal(self, x: Tensor) -> Tensor:
        if self.edge == "periodic" and self.scale == 1:
            return self._filtered(x, self._row_power.like(x))
        return super().normal(x)

    def _filtered(self, x: Tensor, gains: Tensor) -> Tensor:
        """With `gains` on the coefficients of the transform that diagonalises HHᵀ."""
        dimensions = self.space.dimensions
        if self._cosine:
            return idct(dct(x, dimensions) * gains, dimensions)
        return circular_filter(x, gains, dimensions)

    @property
    def _row_power(self) -> Constant:
        return self._response.row_power

    @cached_property
    def norm(self) -> float:
        if self.direct and self.space.is_volume and self.scale == 1 and self.kernel.min() >= 0:
            return 1.0  # the gain at zero frequency, without the memory of a whole spectrum
        return self._row_power.value.max().sqrt().item() if self.direct else super().norm

    @property
    def ill_conditioned(self) -> bool:
        return (
            super().ill_conditioned
            or self._row_power.value.min().sqrt().item() < WELL_CONDITIONED * self.norm
        )

    @property
    def _floor(self) -> float:
        """The largest gain that counts as none."""
        return self.norm * max(self.threshold, RANK_TOLERANCE)

    def _row_gains(self, y: Tensor, damping: float) -> Tensor:
        gains = (self._row_power.like(y) + damping).reciprocal_()
        return gains if damping else gains.where((self._row_power.value > self._floor**2).to(y.device), 0)

    def row_solver(self, y: Tensor, damping: float) -> LinearMap:
        """(HHᵀ + damping I)⁺ on measurements like y, for a direct operator."""
        gains = self._row_gains(y, damping)
        return lambda v: self._filtered(v, gains)

    def preconditioner(self, damping: float) -> LinearMap | None:
        if self.edge != "periodic" or self.scale > 1:
            return super().preconditioner(damping)
        gains = Constant(damping / (self._row_power.value + damping))
        return lambda x: self._filtered(x, gains.like(x))

    def null_part(self, x: Tensor) -> Tensor:
        if self.scale > 1 or not self.direct:
            return super().null_part(x)
        unseen = (self._row_power.value <= self._floor**2).to(x)
        return self._filtered(x, unseen)

    def inverse(self, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        if self._response.is_box:
            return self.backward(y / (1 / self._response.block + damping))
        if self.edge == "periodic" and self.scale == 1:
            transfer = self._response.transfer.like(y)
            return self._filtered(y, transfer.conj() * self._row_gains(y, damping)[..., : transfer.shape[-1]])
        if self.direct:
            return self.backward(self.row_solver(y, damping)(y))
        if damping or self.scale > 1:
            return super().inverse(y, damping, effort)
        # The pseudo-inverse takes the effective null space for an exact one.
        return (self @ Maps(self.space, lambda x: x - self.null_part(x))).inverse(y, effort=effort)

    @property
    def blocks(self) -> Blocks | None:
        if self._cosine:
            return Blocks(COSINE.over(self.space.dimensions), *self._response.groups, self._floor)
        if self.direct and self.scale == 1:
            return Blocks.diagonal(
                HARTLEY.over(self.space.dimensions), self._row_power.value.sqrt(), self._floor
            )
        return None

    @property
    def surrogate(self) -> Operator:
        return self._periodic.with_channels(*self.space.channel_axis or [None]) if self._periodic else self

    def on(self, shape: Shape, edge: str) -> Convolution:
        """The same kernel and scale on another picture."""
        return Convolution(shape, self.kernel, self.scale, edge, self._given_threshold)

    def patch(self, sides: Sequence[int], corner: Sequence[int] = (0, 0)) -> Convolution:
        return self.on(self.space.resized(sides), "mirror" if self.edge == "mirror" else "unknown")

    def at_noise(self, relative_noise: float) -> Operator:
        if self.scale > 1:
            return super().at_noise(relative_noise)
        if self._given_threshold is not None:
            return self
        periodic = self._periodic and self._periodic.at_noise(relative_noise)
        return self._with(threshold=min(max(relative_noise, RANK_TOLERANCE), 0.5), _periodic=periodic)

    def scene(self, then: Operator | None = None) -> Scene:
        if then is None:
            return Scene(self) if self.direct and self.edge != "unknown" else framed(self)
        if then.structure.selects:
            return framed(self, selection(then), then.backward)
        if then.structure.kernel is None or self.scale > 1:
            return super().scene(then)
        # A periodic blur ahead of a mirrored filter is neither, so nothing is assumed of that border.
        kernel = combined(self.kernel, then.structure.kernel)
        edge = "mirror" if self.edge == "mirror" else "unknown"
        return Convolution(self.space, kernel, then.structure.period, edge).scene()

    def as_picture(self, y: Tensor) -> tuple[Tensor, None]:
        return self.space.as_planes(y), None

    def power_spectrum(self) -> Tensor:
        return self._response.power

    def settings(self) -> dict[str, Any]:
        return {"kind": "convolution", "scale": self.scale, "kernel": self.kernel.tolist()}


class Framed(Operator):
    """A periodic convolution of which only the `observed` outputs are measured.

    Its null modes are those of the periodic convolution, none of which it sees any better.
    """

    def __init__(self, core: Convolution, observed: Tensor, frame: list[Any]) -> None:
        """`frame` holds the outputs along each axis that lie inside the user's picture."""
        self._core, self._observed, self._frame = core, Constant(observed), frame
        super().__init__(
            core.space,
            core.measured_shape,
            Structure(observed.ndim == core.space.dimensions, observed=self._observed),
        )
        self._weights = Constant(observed.float())
        self._axes, self.threshold = observed.ndim, core.threshold

    @cached_property
    def _hidden(self) -> Constant:
        return Constant((~self._observed.value).flatten().nonzero()[:, 0])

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
    def surrogate(self) -> Operator:
        return self._core.with_channels(*self.space.channel_axis or [None])

    def preconditioner(self, damping: float) -> LinearMap | None:
        return self._core.preconditioner(damping)

    def at_noise(self, relative_noise: float) -> Self:
        core = self._core.at_noise(relative_noise)
        return self._with(_core=core, threshold=core.threshold)

    def initial_guess(self, y: Tensor) -> Tensor:
        space, known = self.space, self._observed.like(y)[..., *self._frame]
        filled = smooth_fill(y[..., *self._frame], known, space.dimensions)
        for axis, profile, part in zip(space.axes, profiles(self._core.kernel), self._frame, strict=True):
            # Undo the kernel's shift, and reflect oddly, so that a slope goes on beyond the frame.
            size, length = filled.shape[axis], y.shape[axis]
            centroid = (profile * (torch.arange(len(profile)) - len(profile) // 2)).sum().item()
            before = part.start - round(centroid / self._core.scale)
            nearest = (torch.arange(length) - before).clamp(0, size - 1).to(y.device)
            opposite = mirrored_index(size, before, length, repeat_edge=False).to(y.device)
            filled = 2 * filled.index_select(axis, nearest) - filled.index_select(axis, opposite)
        lead, sides = y.shape[: -space.dimensions], y.shape[-space.dimensions :]
        planes = enlarged(filled.reshape(-1, 1, *sides), space.dimensions, size=space.sides)
        return planes.reshape(*lead, *space.sides)

    def power_spectrum(self) -> Tensor:
        return self._core.power_spectrum() * self._weights.value.mean(dtype=torch.float64)


def framed(convolution: Convolution, known: Tensor | None = None, spread: LinearMap = lambda y: y) -> Scene:
    """The scene behind a convolution's frame. `spread` lays measurements out on its `known` outputs."""
    scale, space = convolution.scale, convolution.space
    step = max(scale, 2)  # margins keep the phase of the sampling, and of a mosaic
    padding: list[int] = []
    frame, sides = [], []
    for size, taps in zip(space.sides, convolution.kernel.shape, strict=True):
        margin = 0 if convolution.edge == "periodic" else math.ceil(taps // 2 / step) * step
        side = fast_length(size + 2 * margin, 4 * scale) if margin else size
        margin = (side - size) // 2 // step * step
        padding = [margin // scale, (side - size - margin) // scale, *padding]
        frame.append(slice(margin, margin + size))
        sides.append(side)
    known = (
        torch.ones(convolution.measured_shape[-space.dimensions :], dtype=torch.bool)
        if known is None
        else known
    )
    outputs = [slice(part.start // scale, part.stop // scale) for part in frame]
    operator = Framed(
        convolution.on(space.resized(sides), "periodic"), functional.pad(known, padding), outputs
    )
    return Scene(operator, lambda y: functional.pad(spread(y), padding), tuple(frame))
