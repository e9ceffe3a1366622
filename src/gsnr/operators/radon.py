"""Parallel-beam tomography, by the Fourier slice theorem."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.fft import irfft, rfft
from torch.nn.functional import leaky_relu

from gsnr.errors import InputError, check_whole
from gsnr.linalg.arrays import Constant, Data, LinearMap, single, to_tensor
from gsnr.linalg.hardware import require_memory
from gsnr.linalg.krylov import EXACT, Effort, largest_eigenvalue
from gsnr.linalg.nufft import Nufft
from gsnr.linalg.transforms import circular_filter, fast_length
from gsnr.operators.base import Operator, Structure, fingerprint
from gsnr.space import Shape, Space

_BYTES_PER_PIXEL, _BYTES_PER_RAY = 200, 100
_UNSEEN = 0.05  # of the power with which one view sees its own frequencies
_STEPS_SAVED, _MOST_STEPS = 6, 8  # a filtered step does the work of about six plain ones
_ASCENTS = 4, 24  # the fewest and the most steps; wider gaps between the views take more
_NEGATIVE = 0.2  # the share of a negative value that rays see; refraction leaves real dark fringes at edges
_NODES = 24  # frequencies at which the views' crowding is worked out


def as_degrees(angles: Data) -> Tensor:
    """The checked angles of a scan, in float64."""
    values = to_tensor(angles).detach().cpu()
    if values.is_complex() or not values.numel() or values.numel() != max(values.shape, default=1):
        raise InputError(f"the angles are one real number for each view, not of shape {tuple(values.shape)}")
    if not values.isfinite().all():
        raise InputError("the angles hold NaN or infinity; leave those views out")
    values = values.double().flatten()
    if len(values) > 2 and (span := (values.max() - values.min()).item()) < 2 * math.pi + 0.1:
        raise InputError(f"the angles span only {span:.3g}°; if they are radians, convert them to degrees")
    return values


class Radon(Operator):
    """Line integrals in a parallel beam, as views × detector: scikit-image's `radon`, transposed.

    The picture turns about its pixel (H // 2, W // 2), and its pixels are as wide as the detector's.

    Parameters
    ----------
    shape
        That of a picture, or its `Space`.
    angles
        That of each view, in degrees and in any order. At 0 the rays run along the columns.
    centre
        The place on the detector, in pixels, onto which the axis falls. By default `detector` // 2.
    detector
        Its width in pixels. By default the picture's.
    threshold
        Directions whose gain is below this share of ‖H‖ count as unseen. By default those that lie between
        the views do. At 0 the null space is exact, which only small pictures allow.
    """

    tolerance = 1e-12

    def __init__(
        self,
        shape: Shape,
        angles: Data,
        centre: float | None = None,
        detector: int | None = None,
        threshold: float | None = None,
    ) -> None:
        check_whole("the detector's width", detector)
        space, self.angles = Space.real_planes(shape), as_degrees(angles)
        views, width = len(self.angles), int(detector or space.sides[1])
        self.centre = float(width // 2 if centre is None else centre)
        if not 0 <= self.centre <= width - 1:
            raise InputError(f"the centre {centre} is off the detector; give a pixel from 0 to {width - 1}")
        if threshold is not None and not 0 <= threshold < 1:
            raise InputError(f"the threshold is a fraction of ‖H‖ from 0 up to 1, not {threshold}")
        size = _BYTES_PER_PIXEL * math.prod(space.sides) + _BYTES_PER_RAY * views * max(width, *space.sides)
        require_memory(size, "a slice of {}x{} from {} views".format(*space.sides, views), "bin the detector")
        super().__init__(space, (*space.channel_axis, views, width), Structure(True, rays=True))
        self.threshold = math.sqrt(_UNSEEN / views) if threshold is None else threshold

        # Views are worked out on a ring so long that no corner's shadow wraps onto the detector.
        reach = math.hypot(*space.sides) / 2 + max(self.centre, width - self.centre)
        self._ring = fast_length(max(math.ceil(reach) + 2, width), 2)
        self._frequencies = torch.arange(self._ring // 2, dtype=torch.float64) / self._ring
        radians, turns = self.angles.deg2rad()[:, None], 2 * math.pi * self._frequencies
        points = torch.stack([-radians.sin() * turns, radians.cos() * turns])
        self._spokes, phase = Nufft(space.sides, points.numpy(), "ct"), (-1j * self.centre * turns).exp()
        # Each frequency but zero stands for its negative too.
        self._phase, self._back = Constant(phase), Constant(phase.conj() * (1 + (turns > 0)) / self._ring)
        self._weights: Tensor | None = None

    def weighted(self, weights: Tensor) -> Self:
        """The same scan, with each measurement multiplied by its one of the positive `weights`."""
        return self._with(_weights=weights, norm=self.norm * weights.max().item(), _bound=self._bound)

    def _project(self, x: Tensor) -> Tensor:
        spectrum = self._spokes(x.to(x.dtype.to_complex())) * self._phase.like(x)
        return irfft(spectrum, self._ring)[..., : self.measured_shape[-1]]

    def _back_project(self, y: Tensor) -> Tensor:
        return self._spokes(rfft(y, self._ring)[..., :-1] * self._back.like(y), True).real.contiguous()

    def forward(self, x: Tensor) -> Tensor:
        return self._project(x) if self._weights is None else self._project(x) * self._weights

    def backward(self, y: Tensor) -> Tensor:
        return self._back_project(y if self._weights is None else y * self._weights)

    @cached_property
    def norm(self) -> float:
        """The strongest direction is nearly flat, so a few steps from there find it."""
        return math.sqrt(largest_eigenvalue(self.normal, torch.ones(1, *self.space.sides), 5))

    @cached_property
    def _crowding(self) -> Constant:
        """HHᵀ as a filter along each view: how many views share a frequency, times the length of a ray.

        Where views are dense its inverse is the ramp filter, and where they are sparse it is flat.
        """
        side, radians = max(self.space.sides), self.angles.deg2rad().float()
        steps = np.arange(self._ring // 2 + 1)
        nodes = np.unique(np.geomspace(1, len(steps), _NODES).round() - 1)
        counts = []
        for rows in radians.split(256):
            apart = -math.pi * (side / self._ring * (rows[:, None] - radians).sin()).square()
            counts.append(torch.stack([(apart * node**2).clamp_min_(-30).exp_().sum(1) for node in nodes], 1))
        between = np.stack([np.interp(steps, nodes, unit) for unit in np.eye(len(nodes))])
        return Constant(side / (torch.cat(counts).double().reciprocal() @ torch.from_numpy(between)))

    def _filtered(self, y: Tensor, response: Tensor) -> Tensor:
        return irfft(rfft(y, self._ring) * response, self._ring)[..., : y.shape[-1]]

    @cached_property
    def _bound(self) -> float:
        """On the eigenvalues of HHᵀ over its filter. Most are near 1."""
        start = torch.randn(1, *self.space.sides, generator=torch.Generator().manual_seed(0))
        ramp = self._crowding.like(start).reciprocal()
        top = largest_eigenvalue(
            lambda x: self._back_project(self._filtered(self._project(x), ramp)), start, 6
        )
        return 1.15 * max(top, 1)

    def _ramp(self, damping: float, like: Tensor) -> LinearMap:
        """A filter near (HHᵀ + `damping` I)⁻¹."""
        crowding, weights = self._crowding.like(like), self._weights
        response, typical = (crowding + damping).reciprocal(), crowding[:, self._ring // 4].mean()
        if weights is None:
            return partial(self._filtered, response=response)
        # This evens out the diagonal.
        scale = ((typical + damping) / (typical + damping / weights.square())).clamp_max(1).sqrt() / weights
        return lambda y: scale * self._filtered(scale * y, response)

    @cached_property
    def gap(self) -> float:
        """The widest between the directions of neighbouring views, in radians × the picture's side."""
        directions = (self.angles.deg2rad() % math.pi).sort().values
        return directions.diff(append=directions[:1] + math.pi).max().item() * max(self.space.sides)

    def nonnegative_prox(self, x: Tensor, y: Tensor, damping: float) -> Tensor:
        """`data_prox` with a high price on negative values, by accelerated ascent on its dual. None are left.

        That empty space stays empty tells much of what lies between the views.
        """
        ramp, damping = self._ramp(damping, y), float(damping)
        dual = dual_ahead = torch.zeros_like(y)
        ahead = x  # as `x` is the start plus Hᵀ dual, this is the start plus Hᵀ dual_ahead
        for step in range(min(max(round(self.gap / 2), _ASCENTS[0]), _ASCENTS[1])):
            misfit = y - self.forward(leaky_relu(ahead, _NEGATIVE)) - damping * dual_ahead
            change = ramp(misfit) / self._bound
            next_dual, following = dual_ahead + change, ahead + self.backward(change)
            reach = 1 + (step + 1) / (step + 3)
            dual_ahead, ahead = dual.lerp(next_dual, reach), x.lerp(following, reach)
            dual, x = next_dual, following
        return x.clamp_min(0)

    def affordable(self, effort: Effort) -> Effort:
        steps = min(max(round(effort.limit / _STEPS_SAVED), 1), _MOST_STEPS)
        return effort if effort.strict else replace(effort, limit=steps)

    def inverse(self, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        """Hᵀ(HHᵀ + damping I)⁻¹ `y`, by Chebyshev steps of filtered back-projection unless it must be exact.

        Their number is fixed, so the result is linear in `y`, and data that no picture fits do no harm.
        """
        if effort.strict and (damping or not self.threshold):
            return super().inverse(y, damping, effort)
        steps = min(self.affordable(effort).limit, _MOST_STEPS)
        damping = float(damping or (self.threshold * self.norm) ** 2)
        ramp = self._ramp(damping, y)
        lowest = self._bound * max(0.6 / steps, 0.1) * min(steps / 2, 1) ** 0.7
        middle, half = (self._bound + lowest) / 2, (self._bound - lowest) / 2
        change, ratio = ramp(y) / middle, half / middle
        x = moved = self.backward(change)
        for _ in range(steps - 1):
            y, following = y - self.forward(moved) - damping * change, 1 / (2 * middle / half - ratio)
            change = following * (ratio * change + 2 / half * ramp(y))
            moved, ratio = self.backward(change), following
            x = x + moved
        return x

    def null_part(self, x: Tensor) -> Tensor:
        if not self.threshold:
            return super().null_part(x)
        # The polynomial is within a few percent of the projector, so double precision would only be slower.
        return x - self.inverse(self.forward(single(x))).to(x)

    def at_noise(self, relative_noise: float) -> Self:
        least = self.threshold or math.sqrt(_UNSEEN / len(self.angles))
        shared = {name: getattr(self, name) for name in ("norm", "_crowding", "_bound", "_power")}
        return self._with(threshold=min(max(relative_noise, least), 0.5), **shared)

    def miniature(self, sides: Sequence[int]) -> Radon:
        """With as many views for each pixel of its side, over the same directions."""
        ratio, views = max(sides) / max(self.space.sides), len(self.angles)
        count = min(max(round(ratio * views), 2), views)
        picked = (self.angles % 180).argsort()[(2 * torch.arange(count) + 1) * views // (2 * count)]
        width = max(round(ratio * self.measured_shape[-1]), 1)
        small = Radon(
            self.space.resized(sides), self.angles[picked], min(ratio * self.centre, width - 1), width
        )
        gain = torch.tensor(math.sqrt(views / count))  # so that the same noise does the same harm
        return small.weighted(gain)._with(settings=self.settings)

    def initial_guess(self, y: Tensor) -> Tensor:
        return self.inverse(y, effort=Effort(0.0, 2 * _STEPS_SAVED))

    @cached_property
    def _power(self) -> Tensor:
        """The spectrum of HᵀH's response to a point, under a window that keeps it positive."""
        views = len(self.angles)
        spread = self._spokes(self._back.value.abs().to(torch.complex64).expand(1, views, -1), True)[0].real
        down, across = (1 - (torch.arange(side) - side // 2).abs() * 2 / side for side in self.space.sides)
        power = torch.fft.fft2(torch.fft.ifftshift(spread * down[:, None] * across)).real
        return power.double().clamp_min(0)

    def power_spectrum(self) -> Tensor:
        return self._power

    def preconditioner(self, damping: float) -> LinearMap:
        response = Constant(1 / (self._power + damping + 0.1 * max(self.space.sides)))
        return lambda x: circular_filter(x, response.like(x))

    def settings(self) -> dict[str, Any]:
        """Without the centre, so that a model serves every scan with these angles."""
        return {
            "kind": "radon",
            "views": len(self.angles),
            "angles": fingerprint((self.angles * 100).round()),
        }
