"""Parallel MRI: several coils, each of which sees the picture through its own sensitivity."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.fft import fft2

from gsnr.errors import InputError, check_limits, check_whole
from gsnr.linalg.arrays import Constant, Data, LinearMap, single, to_tensor
from gsnr.linalg.hardware import require_memory
from gsnr.linalg.krylov import Effort
from gsnr.linalg.transforms import circular_filter
from gsnr.operators.base import Calibration, Operator, Scene, Structure
from gsnr.operators.coil_maps import espirit, middle_of, ring, root_sum_of_squares, smooth_maps
from gsnr.operators.fourier import Fourier

_BYTES_PER_VALUE = 160  # for each pixel of each coil: maps, spectra and their working copies
_LEAST_VARIANCE = 0.01  # of the mean; a quieter combination is a dead or duplicated channel
_LOUD = 1.5  # times the median coil's noise
_LOST = 3e-4  # the share of the signal's energy that compression may drop
_MOST_VIRTUAL = 12
_BLIND = 1e-4  # of the strongest sensitivity; where the maps are weaker, the picture is zero
_COARSE = 32  # frequencies a side, where the centre has gaps
_STEPS = 6  # of CG inside a solver's step, which corrects what is left
_CONSISTENT = 0.02, Effort(0.02, 3)  # the damping, over one sample's weight, and effort of putting them back
_DOUBTS = {
    False: "the maps are this scan's, in the coils' order, and neither flipped nor conjugated",
    True: "the channels are coils that saw one still object",
}


class Coils(Operator):
    """y_c = F (s_c x), for each coil c. Restoring whitens the coils' noise, and compresses many to fewer.

    Parameters
    ----------
    fourier
        F: a `KSpace` or a `Trajectory`, for complex pictures. Its shape is the picture's.
    maps
        The sensitivities s, as (C, H, W) or as (sets, C, H, W). With a channel for each set, the picture's
        channels add up in the coils. With one channel, it is the first set's, and restoring joins the sets.
        A number stands for so many coils whose maps `restore` finds from the data. Anything else then takes
        them for a ring of loops.
    """

    def __init__(self, fourier: Fourier, maps: Data | int) -> None:
        if not isinstance(fourier, Fourier):
            raise InputError(f"coils need a KSpace or a Trajectory, not {type(fourier).__name__}")
        if not fourier.space.is_complex:
            raise InputError("coils give the picture a phase, so it is not real; leave that option out")
        self._given = None if isinstance(maps, Integral) else _checked(maps, fourier.space.sides)
        sets, count = (1, maps) if self._given is None else self._given.shape[:2]
        check_whole("the number of coils", count)
        check_limits(coils=count)
        self.count, self._sets, space = int(count), fourier.space.channels, fourier.space
        if self._sets not in (1, sets):
            raise InputError(
                f"coils measure one grey picture for each set of maps, not {self._sets} channels"
            )
        size = _BYTES_PER_VALUE * self.count * math.prod(space.sides)
        require_memory(size, "{} coils on {}x{} pixels".format(count, *space.sides), "use fewer of either")
        self._fourier = fourier
        structure = Structure(
            border="periodic", observed=fourier.structure.observed, complex_measurements=True, kspace=True
        )
        measured = self.count, *fourier.measured_shape[len(space.channel_axis) :]
        super().__init__(replace(space, colour=False), measured, structure)
        self.tolerance = fourier.tolerance

    @property
    def maps(self) -> Tensor:
        """The sensitivities (sets, C, H, W)."""
        return ring(self.count, self.space.sides) if self._given is None else self._given

    @cached_property
    def _pair(self) -> tuple[Constant, Constant]:
        maps = self.maps[: self._sets]
        return Constant(maps), Constant(maps.conj().resolve_conj())

    def _spread(self, x: Tensor) -> Tensor:
        planes, maps = x.reshape(len(x), -1, 1, *self.space.sides), self._pair[0].like(x)
        pictures = planes[:, 0] * maps[0]
        for index in range(1, self._sets):
            pictures = pictures.addcmul(planes[:, index], maps[index])
        return pictures

    def _gather(self, pictures: Tensor) -> Tensor:
        sets = [(pictures * maps).sum(1) for maps in self._pair[1].like(pictures)]
        return torch.stack(sets, 1).reshape(-1, *self.shape)

    def forward(self, x: Tensor) -> Tensor:
        return self._fourier.forward(self._spread(x))

    def backward(self, y: Tensor) -> Tensor:
        return self._gather(self._fourier.backward(y))

    def normal(self, x: Tensor) -> Tensor:
        return self._gather(self._fourier.normal(self._spread(x)))

    def power_spectrum(self) -> Tensor:
        return self._power

    @cached_property
    def _power(self) -> Tensor:
        """The sampling density, smeared by the spectra of the maps."""
        smear = root_sum_of_squares(fft2(self.maps[0], norm="forward"))[0].square()
        return circular_filter(self._fourier.power_spectrum().to(smear), fft2(smear)).clamp_min(0)

    def preconditioner(self, damping: float) -> LinearMap | None:
        if self._fourier.direct:  # a grid's samples are even already
            return None
        response = Constant(1 / (self._power + damping))
        return lambda x: circular_filter(x, response.like(x))

    def settings(self) -> dict[str, Any]:
        """Without the maps, which change with each patient."""
        return self._fourier.settings() | {"kind": "coils"}

    def miniature(self, sides: Sequence[int]) -> Coils:
        rows, columns = (
            torch.linspace(0, whole - 1, side).round().long()
            for whole, side in zip(self.space.sides, sides, strict=True)
        )
        return Coils(self._fourier.miniature(sides), self.maps[..., rows, :][..., columns])

    def scene(self, then: Operator | None = None) -> Scene:
        if then is not None:
            return super().scene(then)
        evened = self._fourier.evened(self.space.sides)
        return Scene(_Evened(evened.operator, self.maps), evened.weighted)

    def calibrated(self, y: Tensor, noise: float | None, denoise: bool) -> Calibration | None:
        fourier = self._fourier.as_sampled(data := single(y[0].detach()))
        mixing, unmixing, calming, noise = _virtual_coils(fourier, data, noise)
        if self._given is None:
            maps, source = _found_maps(fourier, _mixed(mixing, data[None])[0], noise)
            gains = root_sum_of_squares(_mixed(unmixing, maps))[:, 0]
        else:
            # The solver sees maps of even strength, and so a picture with even noise.
            maps, source = _mixed(mixing, single(self._given).to(y.device)), "as given"
            strength = root_sum_of_squares(maps).amax(0)
            gains = torch.where(strength > _BLIND * strength.max(), 1 / strength, 0)
            maps = maps * gains
        evened = fourier.evened(maps.shape[2:])
        solved = _Evened(cast(Fourier, evened.operator.with_channels(len(maps))), maps)

        def joined(x: Tensor) -> Tensor:
            x = middle_of(x * gains, self.space.sides)
            return x if len(maps) == self._sets else x.norm(dim=1, keepdim=True) * _phase(x[:, :1])

        def of_all_coils(x: Tensor) -> Tensor:
            model = solved._spread(x)
            pictures = middle_of(_mixed(unmixing, model), self.space.sides)
            if not denoise:
                left = y - _mixed(unmixing, evened.operator.forward(model)) / evened.weights.like(y)
                pictures = pictures + _put_back(fourier, _mixed(calming, left))
            return root_sum_of_squares(pictures) * _phase(middle_of(model[:, :1], self.space.sides))

        words = f"{self.count}" + f", compressed to {len(mixing)}" * (len(mixing) < self.count)
        words += f"; maps {source}" + f", in {len(maps)} sets" * (len(maps) > 1)
        words += "; solved beyond the frame, which the object reaches" * (maps.shape[2:] != self.space.sides)
        measured = evened.weighted(_mixed(mixing, y))
        doubt = _DOUBTS[self._given is None] + f", and {fourier.doubt}" * bool(fourier.doubt)
        found = Calibration(
            solved, measured, noise, joined, joined, {"coils": words}, doubt=f"check that {doubt}"
        )
        if self._given is not None:
            return found
        own = _mixed(unmixing, maps) * (_phase(maps[:1, :1]).conj() / gains[:1].clamp_min(1e-18))
        return replace(
            found, picture=of_all_coils, instrument=Coils(fourier, middle_of(own, self.space.sides))
        )


class _Evened(Coils):
    """Coils that are ready for a solver: with white noise, evened samples and known maps."""

    def __init__(self, fourier: Fourier, maps: Tensor) -> None:
        super().__init__(fourier, maps)
        self.norm = fourier.norm * root_sum_of_squares(self.maps).max().item()  # a bound, for orthogonal sets

    def scene(self, then: Operator | None = None) -> Scene:
        return Operator.scene(self, then)

    def calibrated(self, y: Tensor, noise: float | None, denoise: bool) -> None:
        return None

    def preconditioner(self, damping: float) -> None:
        return None

    def affordable(self, effort: Effort) -> Effort:
        return effort if effort.strict else replace(effort, limit=min(effort.limit, _STEPS))

    def as_picture(self, y: Tensor) -> tuple[Tensor, None]:
        return self.backward(y) / self.norm**2, None


def _phase(x: Tensor) -> Tensor:
    return x.sgn() + (x == 0)


def _put_back(fourier: Fourier, left: Tensor) -> Tensor:
    """The pictures of the samples `left` unexplained: detail that the maps miss, and the scan's own noise."""
    evened = fourier.evened(fourier.space.sides)
    damping = _CONSISTENT[0] * math.prod(fourier.space.sides) * (not fourier.direct)
    return evened.operator.inverse(evened.weighted(left), damping, _CONSISTENT[1])


def _mixed(matrix: Tensor, y: Tensor) -> Tensor:
    """Other coils from those of (B, C, ...)."""
    return (matrix.to(y) @ y.flatten(2)).unflatten(2, y.shape[2:])


def _checked(maps: Data, sides: tuple[int, ...]) -> Tensor:
    values = to_tensor(maps).detach().cpu()
    if values.ndim not in (3, 4) or values.shape[-2:] != sides:
        raise InputError(
            f"the coil maps have shape {tuple(values.shape)}; expected (coils, {sides[0]}, {sides[1]}), "
            "as the picture, with any sets first"
        )
    if not (values.isfinite().all() and values.any()):
        raise InputError("the coil maps must be finite, and not all zero")
    return values.to(values.dtype.to_complex()).reshape(-1, *values.shape[-3:])


class _Mixing(NamedTuple):
    mixing: Tensor  # to a few virtual coils with white noise, the strongest first
    unmixing: Tensor
    calming: Tensor  # turns down only the combinations of coils that are much noisier than the rest
    noise: float  # on the virtual coils


def _virtual_coils(fourier: Fourier, y: Tensor, given: float | None) -> _Mixing:
    """For the coils of `y`, with the noise that was `given` if any."""
    variances, axes = torch.linalg.eigh(fourier.noise_covariance(y))
    level = variances.mean().clamp_min(0).sqrt().item()
    values = fourier.samples(y)[1].to(torch.complex128)

    def whitened(spreads: Tensor) -> _Mixing:
        whitening = (axes / spreads).mH
        powers, directions = torch.linalg.eigh(whitening @ (values @ values.mH) @ whitening.mH)
        signal = (powers - 2 * level**2 * values.shape[1]).clamp_min(0)
        dropped = int((signal.cumsum(0) < _LOST * signal.sum()).sum())
        kept = directions.flip(1)[:, : min(len(y) - dropped, _MOST_VIRTUAL)]
        mixing, calming = (
            kept.mH @ whitening,
            axes * (_LOUD * spreads.median() / spreads).clamp_max(1) @ axes.mH,
        )
        noise = fourier.noise(_mixed(mixing, y[None])[0], level) if given is None else given
        return _Mixing(mixing, axes * spreads @ kept, calming, noise)

    if (
        level
        and (found := whitened((variances / level**2).clamp_min(_LEAST_VARIANCE).sqrt())).noise > level / 2
    ):
        return found
    return whitened(torch.ones_like(variances))  # the outer samples are mostly signal


def _found_maps(fourier: Fourier, y: Tensor, noise: float) -> tuple[Tensor, str]:
    sides = fourier.space.sides
    if len(y) == 1:
        return y.new_ones(1, 1, *sides), "flat, as all coils see the same"
    if (block := fourier.full_centre(y)) is not None:
        return espirit(block, sides, noise), "by ESPIRiT from the central {}x{}".format(*block.shape[1:])
    operator, values, view = fourier.coarse(y, min(_COARSE, *sides))
    return smooth_maps(operator, values, view, sides), "by nonlinear inversion of the centre"
