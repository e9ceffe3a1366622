"""What every operator offers, and the iterative forms that serve one with no structure."""

import copy
import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg import chebyshev
from gsnr.linalg.arrays import Array, Constant, Data, LinearMap, apply_linear, batched, by_parts, like, rms
from gsnr.linalg.blocks import Blocks
from gsnr.linalg.contexts import without_autocast
from gsnr.linalg.executor import Region
from gsnr.linalg.krylov import EXACT, Effort, cg, largest_eigenvalue, least_squares
from gsnr.linalg.ties import scatter
from gsnr.space import Shape, Space

WELL_CONDITIONED = 0.1  # the least ratio of smallest to largest singular value that counts as such
MODEL_ERROR = 0.007  # of ‖H‖; no model is so exact that weaker directions can be inverted
_MISFIT = 3.0, 0.08  # of the noise and of the data; a sound model leaves less than one or the other
_SOFTEST, _SOFT_DEGREE = 0.15, 14  # the least threshold that a polynomial of this degree resolves to 1%


@dataclass(frozen=True)
class Structure:
    """What an operator may state of itself. The defaults claim nothing.

    Parameters
    ----------
    channelwise
        It treats every channel alike and apart, and `forward` takes any number of them.
    averages
        Each measurement is a weighted mean of nearby pixels, so the measurements form a picture.
    selects
        Each measurement is one of the picture's values.
    repeats
        It is the same everywhere, so that large pictures can go in tiles.
    lattice
        It samples a regular lattice, which a predictor can learn.
    rays
        Each measurement is an integral along a ray, and they lie as views × detector.
    symmetric
        Rotating or flipping the picture leaves it as it is.
    period
        A patch starts and ends on a multiple of this many pixels.
    reach
        How far from its own pixel a measurement sees.
    border
        That of the grid graph that suits it: "mirror" or "periodic".
    kernel
        The kernel, if it is a convolution that keeps one output in each `period`.
    observed
        The entries of y that hold a measurement, if not all do.
    complex_measurements
        Whether y has a phase.
    kspace
        The measurements sample k-space, but not so that a closed form inverts them.
    layout
        Settings that its scene evens out, so that they matter only in a product.
    """

    channelwise: bool = False
    averages: bool = False
    selects: bool = False
    repeats: bool = False
    lattice: bool = False
    symmetric: bool = False
    period: int = 1
    reach: int = 0
    border: str = "mirror"
    kernel: Tensor | None = None
    observed: Constant | None = None
    complex_measurements: bool = False
    kspace: bool = field(default=False, kw_only=True)
    layout: dict[str, str] = field(default_factory=dict)
    rays: bool = False


@dataclass(frozen=True)
class Scene:
    """The problem that is really solved: a picture with a margin, of which `frame` is the user's."""

    operator: Operator
    extend: LinearMap = lambda y: y  # from the user's measurements to this operator's
    frame: Region = ()

    def crop(self, x: Tensor) -> Tensor:
        """The user's part of the pictures `x`."""
        return x[..., *self.frame]


@dataclass(frozen=True)
class Calibration:
    """What is solved in place of an instrument, once one picture's measurements have told the rest of it."""

    operator: Operator
    y: Tensor
    noise: float  # white, on `y`
    picture: LinearMap = lambda x: x  # from the solution to the user's picture
    spread: LinearMap = lambda x: x  # likewise for its error bars
    notes: dict[str, str] = field(default_factory=dict)
    instrument: Operator | None = None  # the user's own, with what was found of it
    doubt: str = ""  # the likely cause, should the solution leave much of `y` unexplained

    def remarks(self, residual: float) -> dict[str, str]:
        """The `notes`, for a solution with this RMS `residual`."""
        size = rms(self.y) / math.sqrt(measured_share(self.operator))
        fits = residual < max(_MISFIT[0] * self.noise, _MISFIT[1] * size) or not self.doubt
        words = f"the result misses the data by {residual / size:.0%}; {self.doubt}"
        return self.notes | ({} if fits else {"mismatch": words})


class Operator(ABC):
    """A linear map H from pictures to measurements. `A @ B` measures with B, and then with A.

    Calling it, `adjoint`, `pinv` and `project_null` check their input and take NumPy arrays or tensors with
    any batch axes. `forward`, `backward`, `inverse` and `null_part` are their unchecked forms, on tensors
    with exactly one batch axis. A subclass needs only `forward` and `backward`.

    Parameters
    ----------
    shape
        That of a picture, or its `Space`.
    measured_shape
        That of one picture's measurements.
    structure
        What is known of the map, if anything.
    """

    blind = False  # its PSF is yet to be estimated, so it can only restore
    direct = False  # `inverse` is a closed form
    tolerance = 1e-14  # the relative accuracy that iterating on it can reach
    threshold = 0.0  # directions weaker than this share of ‖H‖ count as unseen; at 0 the null space is exact

    def __init__(
        self, shape: Shape, measured_shape: Sequence[int], structure: Structure | None = None
    ) -> None:
        self.space, self.structure = Space.of(shape), structure or Structure()
        self.shape, self.measured_shape = self.space.shape, tuple(measured_shape)

    @abstractmethod
    def forward(self, x: Tensor) -> Tensor:
        """H `x`."""

    @abstractmethod
    def backward(self, y: Tensor) -> Tensor:
        """Hᵀ `y`."""

    def normal(self, x: Tensor) -> Tensor:
        """HᵀH `x`."""
        return self.backward(self.forward(x))

    def inverse(self, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        """(HᵀH + `damping` I)⁺ Hᵀ `y`, as closely as `effort` says."""
        if not effort.strict:
            effort = replace(effort, tolerance=max(effort.tolerance, self.tolerance))
            precondition = self.preconditioner(damping) if damping else None
            return cg(lambda x: self.normal(x).add(x, alpha=damping), self.backward(y), effort, precondition)
        solve = partial(self._solve, 0, damping, effort)
        pair = self.forward, self.backward
        return apply_linear(partial(solve, *pair), partial(solve, *pair[::-1]), y)

    def preconditioner(self, damping: float) -> LinearMap | None:
        """A cheap map near a multiple of (HᵀH + `damping` I)⁻¹, if there is one."""
        surrogate = self.surrogate
        return (lambda x: x - surrogate.inverse(surrogate.forward(x), damping)) if surrogate.direct else None

    def affordable(self, effort: Effort) -> Effort:
        """`effort`, with fewer steps if this operator's start and preconditioner make them enough."""
        return effort

    def data_prox(self, x: Tensor, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        """The z that minimises ‖H z − `y`‖² + `damping` ‖z − `x`‖², as closely as `effort` says."""
        return x + self.inverse(y - self.forward(x), damping, effort)

    def null_part(self, x: Tensor) -> Tensor:
        """Pn `x`. With a threshold and no closed form it is the damped I − Hᵀ(HHᵀ + τ²)⁻¹H."""
        if self.surrogate is not self:
            return self.surrogate.null_part(x)
        if self.direct:
            return x - self.inverse(self.forward(x))
        if self.threshold:
            # Unlike a solve that is cut short, a fixed polynomial is linear and symmetric.
            degree = math.ceil(_SOFT_DEGREE * _SOFTEST / self.threshold)
            series = chebyshev.interpolated(lambda power: 1 / (1 + power / self.threshold**2), 1.02, degree)
            project: LinearMap = partial(chebyshev.evaluate, self.normal, 1.02 * self.norm**2, series)
        else:  # what no Hᵀw can fit is Pn x, and the gradient that the tolerance bounds is H Pn x itself
            project = partial(self._solve, 1, 0.0, EXACT, self.backward, self.forward)
        return apply_linear(project, project, x)

    def _solve(
        self, part: int, damping: float, effort: Effort, apply: LinearMap, adjoint: LinearMap, b: Tensor
    ) -> Tensor:
        """Part 0 of a least-squares fit is its solution, and part 1 its residual."""
        effort = replace(effort, tolerance=max(effort.tolerance, self.tolerance))
        double = b.to(torch.promote_types(b.dtype, torch.float64))
        what = ("the pseudo-inverse", "the null projector")[part]
        x = least_squares(apply, adjoint, self.norm, double, damping, effort, what)[part]
        return x.to(b.dtype.to_complex() if x.is_complex() else b.dtype.to_real())

    def __call__(self, x: Array) -> Array:
        """H `x`."""
        check_operator(self)
        return checked_map(self.forward, self.space.batch, x)

    def adjoint(self, y: Array) -> Array:
        """Hᵀ `y`."""
        return checked_map(self.backward, self.measurements, y)

    def pinv(self, y: Array) -> Array:
        """H⁺ `y`: the smallest picture that fits best."""
        return checked_map(self.inverse, self.measurements, y)

    def project_null(self, x: Array) -> Array:
        """The part of `x` that H cannot see."""
        return checked_map(self.null_part, self.space.batch, x)

    def measurements(self, y: Data) -> tuple[Tensor, tuple[int, ...]]:
        """As `Space.batch`, for `y`. Whatever stands where nothing was measured, NaN too, becomes zero."""
        y, batch = batched(y, self.measured_shape, "measurements", self.structure.complex_measurements)
        if (observed := self.structure.observed) is None:
            return y, batch
        # Choosing is ten times slower than multiplying, which only NaN and infinity would survive.
        known = observed.like(y)
        return y * known if y.detach().sum().isfinite() else torch.where(known, y, 0), batch

    @property
    def psf(self) -> Tensor | None:
        """The blur that a user stated, or that stands in until it is estimated."""
        return None

    def with_psf(self, psf: Tensor | None) -> Operator | None:
        """The same instrument with another `psf`. With none, it is what is left, if anything is."""
        return self

    def __matmul__(self, inner: Operator) -> Operator:
        check_operator(inner, blind=True)
        return Product(self, inner)

    @cached_property
    def norm(self) -> float:
        """‖H‖, the largest singular value."""
        start = self.space.random(1, torch.Generator().manual_seed(0))
        return math.sqrt(max(largest_eigenvalue(self.normal, start), 0))

    @property
    def nullity(self) -> int | None:
        """q, the dimension of the null space, where the structure tells it."""
        blocks = self.surrogate.blocks
        return None if blocks is None else blocks.nullity * self.space.channels // blocks.channels

    @property
    def is_identity(self) -> bool:
        """Whether the measurements are the picture itself."""
        return self.structure.selects and self.nullity == 0

    @property
    def ill_conditioned(self) -> bool:
        """Whether H may have weak directions, so that fitting y exactly would blow up its noise."""
        return not self.direct or self.threshold > 0

    @property
    def blocks(self) -> Blocks | None:
        """H as small blocks in a transform, for one channel if it is channelwise."""
        return None

    @property
    def surrogate(self) -> Operator:
        """The operator whose null space stands for this one's: itself, unless that has no usable one."""
        return self

    def settings(self) -> dict[str, Any]:
        """What tells this instrument from another, as JSON, leaving out the picture's size where it can."""
        return {"kind": type(self).__name__.lower(), "shape": list(self.shape)}

    def _with(self, **attributes: object) -> Self:
        changed = copy.copy(self)
        vars(changed).update(attributes)
        return changed

    def with_channels(self, channels: int | None, colour: bool | None = None) -> Operator:
        """A channelwise operator on this many `channels`, or for None on no such axis. Any other is kept.

        `colour` is as in `Space`.
        """
        lead = (channels,) if channels else ()
        if not self.structure.channelwise or (lead == self.space.channel_axis and colour is None):
            return self
        space = replace(self.space, shape=(*lead, *self.space.sides), colour=colour)
        measured = (*lead, *self.measured_shape[len(self.space.channel_axis) :])
        return self._with(space=space, shape=space.shape, measured_shape=measured)

    def channels_apart(self) -> Sequence[Operator]:
        """The operator on each channel, if there are several and they share nothing."""
        independent = self.structure.channelwise and self.space.channels > 1 and not self.space.colour
        return [self.with_channels(1)] * self.space.channels if independent else []

    def at_noise(self, relative_noise: float) -> Operator:
        """The operator whose null space, at bounded cost, also holds what `relative_noise` drowns."""
        return self if self.direct else self._with(threshold=min(max(relative_noise, _SOFTEST), 0.5))

    def patch(self, sides: Sequence[int], corner: Sequence[int] = (0, 0)) -> Operator | None:
        """The same instrument on the part with these `sides` and `corner`; None if it sees only the whole."""
        return None

    def miniature(self, sides: Sequence[int]) -> Operator | None:
        """For one with no `patch`: an instrument with these `sides` that loses about the same share."""
        return None

    def refined(self) -> Operator | None:
        """The same measurements of the same scene from more pixels, if that is easier to restore."""
        return None

    def regridded(self, space: Space) -> Operator | None:
        """For one that maps pictures to pictures: the same on the finer grid of `space`."""
        return None

    def scene(self, then: Operator | None = None) -> Scene:
        """What to solve for, if the measurements are measured again by `then`."""
        return Scene(self if then is None else then @ self)

    def calibrated(self, y: Tensor, noise: float | None, denoise: bool) -> Calibration | None:
        """What to solve for one picture's `y`, if not this. `noise` and `denoise` are the user's."""
        return None

    def initial_guess(self, y: Tensor) -> Tensor | None:
        """A cheap, rough picture for `y` to start iterating from."""
        return None

    def as_picture(self, y: Tensor) -> tuple[Tensor, Tensor | None] | None:
        """`y` as a picture (B, C, h, w) if it looks like one, with the pixels known if not all are."""
        return None

    def power_spectrum(self) -> Tensor | None:
        """HᵀH as a filter (H, W) in the Fourier domain, if it is nearly one."""
        return None

    def __repr__(self) -> str:
        details = (f"{key}={value}" for key, value in brief_settings(self).items())
        return f"{type(self).__name__}({self.shape}, {', '.join(details)})"


class Product(Operator):
    """`outer @ inner`: what `inner` measures is the picture that `outer` measures."""

    def __init__(self, outer: Operator, inner: Operator) -> None:
        if outer.shape != inner.measured_shape:
            raise InputError(
                f"the left operator takes {outer.shape}, but the right one gives {inner.measured_shape}; "
                "A @ B measures with B first"
            )
        self.outer, self.inner, last, first = outer, inner, outer.structure, inner.structure
        self._scale = inner.space.sides[-1] // outer.space.sides[-1] if first.averages else 1
        shared = ("channelwise", "averages", "repeats")
        structure = Structure(
            **{name: getattr(last, name) and getattr(first, name) for name in shared},
            period=math.lcm(self._scale * last.period, first.period),
            reach=self._scale * last.reach + first.reach,
            observed=last.observed,
            complex_measurements=last.complex_measurements or first.complex_measurements,
            layout=last.layout | first.layout,
        )
        if first.complex_measurements and last.complex_measurements and not outer.space.is_complex:
            raise InputError("the left operator takes real pictures, but the right one gives complex ones")
        super().__init__(inner.space, outer.measured_shape, structure)
        self.blind = inner.blind
        self.tolerance = max(outer.tolerance, inner.tolerance)

    def forward(self, x: Tensor) -> Tensor:
        y = self.inner.forward(x)
        return self.outer.forward(y + 0j) if self.outer.space.is_complex else by_parts(self.outer.forward, y)

    def backward(self, y: Tensor) -> Tensor:
        back = self.outer.backward
        x = back(y) if self.outer.structure.complex_measurements else by_parts(back, y)
        return self.inner.backward(x if self.inner.structure.complex_measurements else x.real)

    def with_channels(self, channels: int | None, colour: bool | None = None) -> Operator:
        if not self.structure.channelwise:
            return self
        product = self.outer.with_channels(channels) @ self.inner.with_channels(channels, colour)
        return product._with(threshold=self.threshold)

    def patch(self, sides: Sequence[int], corner: Sequence[int] = (0, 0)) -> Operator | None:
        inner = self.inner.patch(sides, corner) if self.inner.structure.averages else None
        outer = inner and self.outer.patch(
            *([length // self._scale for length in each] for each in (sides, corner))
        )
        return outer and inner and outer @ inner

    @property
    def psf(self) -> Tensor | None:
        return self.inner.psf

    def with_psf(self, psf: Tensor | None) -> Operator | None:
        return self.outer if (inner := self.inner.with_psf(psf)) is None else self.outer @ inner

    def refined(self) -> Operator | None:
        if inner := self.inner.refined():
            return self.outer @ inner
        outer = self.outer.refined()
        inner = outer and self.inner.regridded(self.space.resized(outer.space.sides))
        return outer and inner and outer @ inner

    def scene(self, then: Operator | None = None) -> Scene:
        return self.inner.scene(self.outer if then is None else then @ self.outer)

    def as_picture(self, y: Tensor) -> tuple[Tensor, Tensor | None] | None:
        return self.outer.as_picture(y) if self.structure.averages and not y.is_complex() else None

    def settings(self) -> dict[str, Any]:
        """The outer's, and the inner's own; its kind goes without saying if those tell it."""
        outer, inner = self.outer.settings() | self.structure.layout, self.inner.settings()
        apart = len(inner) > 1 and outer.keys() & inner.keys() == {"kind"}
        return outer | inner | outer if apart else outer | {f"inner {key}": inner[key] for key in inner}


@without_autocast()
def checked_map(
    apply: LinearMap, check: Callable[[Array], tuple[Tensor, tuple[int, ...]]], x: Array
) -> Array:
    """`apply` for a user's array `x`, which `check` gives one batch axis."""
    tensor, batch = check(x)
    result = apply(tensor)
    return like(result.reshape(*batch, *result.shape[1:]), x)


def least_damping(operator: Operator) -> float:
    """The one floor under every damping: it keeps the model's own error from being blown up."""
    return (MODEL_ERROR * operator.norm) ** 2 * operator.ill_conditioned


def blurs(operator: Operator) -> bool:
    """Whether the measurements are a picture that has lost its sharpness, which restoring amplifies."""
    return operator.structure.averages and operator.ill_conditioned


def selection(operator: Operator) -> Tensor:
    """Which values an operator that `selects` reads, for one channel if it is channelwise."""
    part = operator.with_channels(None)
    return part.normal(torch.ones(1, *part.shape))[0] != 0


def measured_share(operator: Operator) -> float:
    """The share of y's entries that hold a measurement."""
    observed = operator.structure.observed
    return 1.0 if observed is None else observed.value.float().mean().item()


def brief_settings(operator: Operator) -> dict[str, str | int]:
    return {key: value for key, value in operator.settings().items() if isinstance(value, str | int)}


def check_operator(operator: object, blind: bool = False) -> None:
    if not isinstance(operator, Operator):
        raise InputError(
            f"expected a gsnr operator, got {type(operator).__name__}; wrap it with gsnr.as_operator"
        )
    if operator.blind and not blind:
        raise InputError("a PSF of auto is estimated while restoring, and cannot measure; give the PSF")


def fingerprint(values: Tensor) -> str:
    """A short name for a mask or an index."""
    digest = hashlib.sha256(values.contiguous().numpy().tobytes()).hexdigest()[:12]
    return f"{'x'.join(map(str, values.shape))}-{digest}"


def response_summary(apply: LinearMap, columns: int) -> list[float]:
    """A few numbers of the response to a fixed vector, which recognise a matrix in any units or precision."""
    response = apply(scatter(torch.arange(columns), 0) - 0.5)
    response = (torch.view_as_real(response) if response.is_complex() else response).flatten()
    probes = scatter(torch.arange(8 * len(response)), 1).reshape(8, -1) - 0.5
    return (probes @ response / response.norm()).tolist()
