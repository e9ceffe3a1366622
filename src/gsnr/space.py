"""What a picture is."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import torch
from torch import Tensor

from gsnr.errors import InputError, TooLargeError
from gsnr.linalg.arrays import Data, batched

MAX_VALUES = 1_000_000_000  # of one picture: 333 megapixels in colour


@dataclass(frozen=True)
class Space:
    """The pictures that an operator measures. Wherever a shape is asked for, a Space says more.

    Parameters
    ----------
    shape
        (C, H, W), or (H, W) for one channel. A volume is (C, Z, Y, X).
    colour
        Whether the channels are red, green and blue, and so share their detail. By default a flat
        picture's three are.
    spacing
        The distance between pixels along each spatial axis, in any one unit. By default all are equal.
    is_complex
        Whether the values have a phase.
    dimensions
        The number of spatial axes. Give 3 for a volume (Z, Y, X) with no channel axis.
    """

    shape: tuple[int, ...]
    colour: bool | None = None
    spacing: tuple[float, ...] | None = None
    is_complex: bool = False
    dimensions: int = 2

    def __post_init__(self) -> None:
        sizes = tuple(self.shape) if isinstance(self.shape, Sequence) else ()
        if len(sizes) == 4:
            object.__setattr__(self, "dimensions", 3)
        if len(sizes) - self.dimensions not in (0, 1) or not all(
            isinstance(n, Integral) and n > 0 for n in sizes
        ):
            raise InputError(
                f"a shape is (C, H, W), (H, W) or (C, Z, Y, X) in positive whole numbers, not {self.shape}"
            )
        if len(sizes) == 3 > self.dimensions and sizes[2] in (3, 4) and min(sizes[:2]) > 4 * sizes[2]:
            raise InputError(f"the shape {sizes} has its channels last; expected {(sizes[2], *sizes[:2])}")
        object.__setattr__(self, "shape", tuple(map(int, sizes)))
        colour = self.channels == 3 and self.colour is not False and not self.is_volume
        object.__setattr__(self, "colour", colour)
        if self.size > MAX_VALUES:
            raise TooLargeError(
                f"a picture of shape {sizes} is past the limit of {MAX_VALUES:,} values; crop it"
            )
        if self.spacing and not (len(self.spacing) == self.dimensions and min(self.spacing) > 0):
            raise InputError(f"the spacing is {self.dimensions} lengths above 0, not {self.spacing}")

    @classmethod
    def of(cls, shape: Shape) -> Space:
        """`shape` itself if it is a Space, and otherwise the usual one of that shape."""
        return shape if isinstance(shape, Space) else cls(shape)  # type: ignore[arg-type]

    @classmethod
    def real_planes(cls, shape: Shape) -> Space:
        """The Space of `shape`, for an instrument that measures only real pictures with two axes."""
        if (space := cls.of(shape)).is_complex or space.dimensions != 2:
            raise InputError(
                "this operator measures real pictures with two spatial axes; pass each part on its own"
            )
        return space

    @property
    def is_volume(self) -> bool:
        return self.dimensions == 3

    @property
    def axes(self) -> tuple[int, ...]:
        """The spatial axes, counted from the end."""
        return tuple(range(-self.dimensions, 0))

    @property
    def sides(self) -> tuple[int, ...]:
        return self.shape[-self.dimensions :]

    @property
    def channel_axis(self) -> tuple[int, ...]:
        """(C,), or () if there is none."""
        return self.shape[: -self.dimensions]

    @property
    def channels(self) -> int:
        return math.prod(self.channel_axis)

    @property
    def size(self) -> int:
        """n, the number of values in a picture."""
        return math.prod(self.shape)

    @property
    def edge_weights(self) -> tuple[float, ...]:
        """A grid graph's weight along each axis: the inverse square of the spacing, at most 1."""
        spacing = self.spacing or (1.0,) * self.dimensions
        return tuple((min(spacing) / length) ** 2 for length in spacing)

    def resized(self, sides: Iterable[int]) -> Space:
        """The same kind of picture with other `sides`."""
        return replace(self, shape=(*self.channel_axis, *sides))

    def batch(self, x: Data) -> tuple[Tensor, tuple[int, ...]]:
        """The pictures `x`, checked and with one batch axis, and the batch axes that they came with."""
        return batched(x, self.shape, "a picture", self.is_complex)

    def as_planes(self, x: Tensor) -> Tensor:
        """A volume's slices one below the other, so that `x` ends in one plane for each channel."""
        return x.flatten(-3, -2) if self.is_volume else x

    def random(self, count: int, generator: torch.Generator, double: bool = True) -> Tensor:
        """`count` pictures of white noise from `generator`, in float64 if `double`."""
        dtype = torch.float64 if double else torch.float32
        return torch.randn(
            count, *self.shape, generator=generator, dtype=dtype.to_complex() if self.is_complex else dtype
        )


type Shape = Sequence[int] | Space
