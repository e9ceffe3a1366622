"""What every operator offers, and the iterative forms that serve one with no structure."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any, Self

import torch
from torch import Tensor

from gsnr.errors import InputError, TooLargeError
from gsnr.linalg.arrays import Array, Constant, LinearMap, apply_linear, batched, like
from gsnr.linalg.blocks import Blocks
from gsnr.linalg.cg import EXACT, Effort, cg
from gsnr.linalg.contexts import without_autocast
from gsnr.linalg.lanczos import largest_eigenvalue
from gsnr.linalg.least_squares import least_squares

WELL_CONDITIONED = 0.1  # the least ratio of smallest to largest singular value that counts as such
MAX_VALUES = 1_000_000_000  # channels x height x width of one picture: 333 megapixels in colour


def picture_shape(shape: Sequence[int]) -> tuple[int, ...]:
    sizes = tuple(shape) if isinstance(shape, Sequence) else ()
    if len(sizes) not in (2, 3) or not all(isinstance(size, Integral) and size > 0 for size in sizes):
        raise InputError(f"a picture's shape is (C, H, W) or (H, W) in positive whole numbers, not {shape}")
    if len(sizes) == 3 and sizes[2] in (3, 4) and min(sizes[:2]) > 4 * sizes[2]:
        raise InputError(f"the shape {sizes} has its channels last; expected {(sizes[2], *sizes[:2])}")
    if math.prod(map(int, sizes)) > MAX_VALUES:
        raise TooLargeError(f"a picture of shape {sizes} is past the limit of {MAX_VALUES:,} values; crop it")
    return tuple(map(int, sizes))


@dataclass(frozen=True)
class Scene:
    """The problem that is really solved: a picture with a margin, of which `frame` is the user's."""

    operator: Operator
    extend: LinearMap = lambda y: y  # from the user's measurements to this operator's
    frame: tuple[slice, slice] = (slice(None), slice(None))

    def crop(self, x: Tensor) -> Tensor:
        return x[..., self.frame[0], self.frame[1]]


class Operator(ABC):
    """A linear map H from pictures of `shape` to measurements of `measured_shape`.

    Calling it, `adjoint`, `pinv` and `project_null` check their input and take NumPy arrays or tensors with
    any batch axes. `forward`, `backward`, `inverse` and `null_part` are their unchecked forms, on tensors
    with exactly one batch axis. A subclass needs only `forward` and `backward`.
    """

    planar = False  # it treats every channel alike and apart, and `forward` takes any number of them
    direct = False  # `inverse` is a closed form
    exact_null = True  # H is zero on the null space, not merely weak
    complex_pictures = False
    complex_measurements = False
    border = "mirror"  # of the grid graph that suits it
    period = 1  # a patch starts and ends on a multiple of this many pixels
    reach: int | None = None  # if set, a measurement sees only this far, and large pictures go in tiles
    tolerance = 1e-14  # the relative accuracy that iterating on it can reach
    observed: Constant | None = None  # the entries of y that hold a measurement, if not all do

    def __init__(self, shape: Sequence[int], measured_shape: Sequence[int]) -> None:
        self.shape = picture_shape(shape)
        self.measured_shape = tuple(measured_shape)

    @abstractmethod
    def forward(self, x: Tensor) -> Tensor:
        """H x."""

    @abstractmethod
    def backward(self, y: Tensor) -> Tensor:
        """Hᵀ y."""

    def normal(self, x: Tensor) -> Tensor:
        """HᵀH x."""
        return self.backward(self.forward(x))

    def nearest(self, x: Tensor, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        """The z that minimises ‖H z − y‖² + damping ‖z − x‖², and of several the one nearest to x."""
        return x + self.inverse(y - self.forward(x), damping, effort)

    def inverse(self, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        """(HᵀH + damping I)⁺ Hᵀ y."""
        effort = self._reachable(effort)
        if not effort.strict:
            return cg(lambda x: self.normal(x).add(x, alpha=damping), self.backward(y), effort)

        def solve(apply: LinearMap, adjoint: LinearMap, b: Tensor) -> Tensor:
            fit = least_squares(apply, adjoint, self.norm, _double(b), damping, effort, "the pseudo-inverse")
            return _same_precision(fit[0], b)

        return apply_linear(
            partial(solve, self.forward, self.backward), partial(solve, self.backward, self.forward), y
        )

    def null_part(self, x: Tensor) -> Tensor:
        """Pn x."""
        if self.twin is not self:
            return self.twin.null_part(x)
        if self.direct:
            return x - self.inverse(self.forward(x))

        def project(v: Tensor) -> Tensor:
            # What no Hᵀw can fit is Pn v, and the gradient that the tolerance bounds is H Pn v itself.
            effort = self._reachable(EXACT)
            fit = least_squares(
                self.backward, self.forward, self.norm, _double(v), 0, effort, "the null projector"
            )
            return fit[1].to(v.dtype)

        return apply_linear(project, project, x)

    def _reachable(self, effort: Effort) -> Effort:
        return replace(effort, tolerance=max(effort.tolerance, self.tolerance))

    @without_autocast()
    def __call__(self, x: Array) -> Array:
        pictures, batch = self.pictures(x)
        return like(self.forward(pictures).reshape(*batch, *self.measured_shape), x)

    @without_autocast()
    def adjoint(self, y: Array) -> Array:
        measurements, batch = self.measurements(y)
        return like(self.backward(measurements).reshape(*batch, *self.shape), y)

    @without_autocast()
    def pinv(self, y: Array) -> Array:
        """H⁺ y: the smallest picture that fits y best."""
        measurements, batch = self.measurements(y)
        return like(self.inverse(measurements).reshape(*batch, *self.shape), y)

    @without_autocast()
    def project_null(self, x: Array) -> Array:
        """The part of x that H cannot see."""
        pictures, batch = self.pictures(x)
        return like(self.null_part(pictures).reshape(*batch, *self.shape), x)

    def pictures(self, x: Any) -> tuple[Tensor, tuple[int, ...]]:
        """Checked pictures with one batch axis, and the batch axes that they came with."""
        pictures, batch = batched(x, self.shape, "a picture")
        return _as_field(pictures, self.complex_pictures, "pictures"), batch

    def measurements(self, y: Any) -> tuple[Tensor, tuple[int, ...]]:
        """The same for measurements. Whatever stands where nothing was measured, NaN too, becomes zero."""
        measurements, batch = batched(y, self.measured_shape, "measurements")
        if self.observed is not None:
            # Choosing is ten times slower than multiplying, which only NaN and infinity would survive.
            observed, finite = self.observed.like(measurements), measurements.detach().sum().isfinite()
            measurements = measurements * observed if finite else torch.where(observed, measurements, 0)
        return _as_field(measurements, self.complex_measurements, "measurements"), batch

    def random_pictures(self, count: int, generator: torch.Generator, double: bool = True) -> Tensor:
        dtype = torch.float64 if double else torch.float32
        dtype = dtype.to_complex() if self.complex_pictures else dtype
        return torch.randn(count, *self.shape, generator=generator, dtype=dtype)

    @property
    def size(self) -> int:
        """n, the number of values in a picture."""
        return math.prod(self.shape)

    @property
    def channels(self) -> int:
        return self.shape[0] if len(self.shape) == 3 else 1

    @cached_property
    def norm(self) -> float:
        """‖H‖, the largest singular value."""
        start = self.random_pictures(1, torch.Generator().manual_seed(0))
        return math.sqrt(max(largest_eigenvalue(self.normal, start), 0))

    @property
    def gain(self) -> float:
        """How much larger a measurement is than a pixel, to compare noise on the one with the other."""
        return self.norm

    @property
    def amplifies(self) -> bool:
        """Whether H may have weak directions, so that fitting y exactly would blow up its noise."""
        return not (self.direct and self.exact_null)

    @property
    def leak(self) -> float:
        """The most that H sees of a unit vector in its null space."""
        return 0.0

    @property
    def nullity(self) -> int | None:
        """q, the dimension of the null space, where the structure tells it."""
        blocks = self.twin.blocks
        return None if blocks is None else blocks.nullity * self.channels // blocks.channels

    @property
    def blocks(self) -> Blocks | None:
        """H as small blocks in a transform, for one channel if it is planar."""
        return None

    @property
    def twin(self) -> Operator:
        """The operator whose null space stands for this one's: itself, unless that has no usable one."""
        return self

    def settings(self) -> dict[str, Any]:
        """What tells this instrument from another, as JSON, leaving out the picture's size where it can."""
        return {"kind": type(self).__name__.lower(), "shape": list(self.shape)}

    def with_channels(self, channels: int | None) -> Self:
        """A planar operator on (channels, H, W), or on (H, W) for None."""
        lead, twin = (channels,) if channels else (), copy.copy(self)
        twin.measured_shape = (*lead, *self.measured_shape[len(self.shape) - 2 :])
        twin.shape = (*lead, *self.shape[-2:])
        return twin

    def on_one_channel(self) -> Operator:
        """The operator on (H, W) if it treats all channels alike, and otherwise itself."""
        return self.with_channels(None) if self.planar else self

    def at_noise(self, relative_noise: float) -> Operator:
        """The operator whose effective null space suits this ratio of noise to signal."""
        return self

    def patch(self, height: int, width: int, top: int = 0, left: int = 0) -> Operator | None:
        """The same instrument on a part of the picture, or None if it sees only the whole."""
        return None

    def scene(self) -> Scene:
        return Scene(self)

    def sketch(self, y: Tensor) -> Tensor | None:
        """A cheap, rough picture to start iterating from."""
        return None

    def as_picture(self, y: Tensor) -> tuple[Tensor, Tensor | None] | None:
        """Measurements (B, C, h, w) that look like a picture, with the pixels known if not all are."""
        return None

    def power(self) -> Tensor | None:
        """HᵀH as a filter (H, W) in the Fourier domain, if it is nearly one."""
        return None

    def __repr__(self) -> str:
        details = (f"{key}={value}" for key, value in self.settings().items() if isinstance(value, str | int))
        return f"{type(self).__name__}({self.shape}, {', '.join(details)})"


def check_operator(operator: object) -> None:
    if not isinstance(operator, Operator):
        raise InputError(
            f"expected a gsnr operator, got {type(operator).__name__}; wrap it with gsnr.as_operator"
        )


def _double(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float64))


def _same_precision(x: Tensor, model: Tensor) -> Tensor:
    return x.to(model.dtype.to_complex() if x.is_complex() else model.dtype.to_real())


def _as_field(x: Tensor, is_complex: bool, what: str) -> Tensor:
    if x.is_complex() and not is_complex:
        raise InputError(f"this operator has real {what}, but got complex ones; pass each part on its own")
    return x.to(x.dtype.to_complex()) if is_complex else x
