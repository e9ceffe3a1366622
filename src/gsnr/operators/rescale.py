"""Down-sampling by a scale that is no whole number, so that each measurement has weights of its own."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg import kernels
from gsnr.linalg.arrays import sizes_in_words
from gsnr.linalg.borders import enlarged
from gsnr.linalg.resampling import Resampling, area, cubic
from gsnr.operators.base import Operator, Structure
from gsnr.operators.convolution import Convolution
from gsnr.space import Space


class Rescale(Operator):
    """Pillow's `resize` to the sides over `scale`, rounded: both pictures span the same frame.

    `name` is that of a kernel as wide as a measurement. With none it only interpolates, as behind a blur.
    `downsample` makes the instrument of a whole scale.
    """

    def __init__(
        self, space: Space, scale: float, name: str | None, downsample: Callable[..., Operator]
    ) -> None:
        self.scale, self._downsample, self.blind = scale, downsample, name == "auto"
        self._name = "bicubic" if self.blind else name
        self._coarse = [round(side / scale) for side in space.sides]
        if not all(self._coarse):
            raise InputError(
                f"{sizes_in_words(space.sides)} pixels are too few for the scale {scale:g}; give more"
            )
        structure = Structure(channelwise=True, averages=True, reach=math.ceil(2 * scale if name else 2))
        super().__init__(space, (*space.channel_axis, *self._coarse), structure)

    @cached_property
    def _resampling(self) -> Resampling:
        shape = area if self._name == "box" else cubic
        return Resampling(self.space.sides, self._coarse, shape, widened=bool(self._name))

    def forward(self, x: Tensor) -> Tensor:
        return self._resampling(x)

    def backward(self, y: Tensor) -> Tensor:
        return self._resampling.transposed(y)

    @property
    def nullity(self) -> int:
        return self.space.size - math.prod(self.measured_shape)

    @property
    def ill_conditioned(self) -> bool:
        return False

    def refined(self) -> Operator:
        whole = math.ceil(self.scale)
        space = self.space.resized([whole * side for side in self._coarse])
        if self._name:
            return self._downsample(space, whole, "auto" if self.blind else self._name)
        count, width = 8 + whole % 2, whole / self.scale
        taps = cubic((np.arange(count) - (count - 1) / 2) / width, width)
        kernel = reduce(np.multiply.outer, [taps] * space.dimensions)
        return Convolution(space, kernels.normalised(kernel, "kernel", space.dimensions), whole, "mirror")

    def with_psf(self, psf: Tensor | None) -> Operator:
        known = self.patch(self.space.sides)
        return known if psf is None else known @ Convolution(self.space, psf, 1, "unknown")

    def patch(self, sides: Sequence[int], corner: Sequence[int] = (0, 0)) -> Rescale:
        """The part is resized on its own, so its measurements are not among those of the whole."""
        return Rescale(self.space.resized(sides), self.scale, self._name, self._downsample)

    def initial_guess(self, y: Tensor) -> Tensor:
        planes = enlarged(y.reshape(-1, 1, *self._coarse), self.space.dimensions, size=self.space.sides)
        return planes.reshape(*y.shape[: -self.space.dimensions], *self.space.sides)

    def as_picture(self, y: Tensor) -> tuple[Tensor, None]:
        return self.space.as_planes(y), None

    def settings(self) -> dict[str, Any]:
        return {"kind": "downsample", "scale": self.scale, "kernel": self._name or "none"}
