"""The main call: from a user's arrays to a result, picture by picture and tile by tile."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor

from gsnr.errors import ConvergenceError, InputError
from gsnr.linalg.arrays import Data
from gsnr.linalg.contexts import plain_mode
from gsnr.linalg.executor import Executor, Region
from gsnr.linalg.hardware import pick_device, require_memory
from gsnr.objective.fidelity import Levels
from gsnr.operators.base import Calibration, Operator, blurs, check_operator
from gsnr.operators.channelwise import ByChannel
from gsnr.operators.diagonal import Denoising
from gsnr.restoration.holes import fill_holes
from gsnr.restoration.psf import settled_psf
from gsnr.restoration.reconstructor import Fit, Reconstructor, Setup
from gsnr.restoration.recording import Recording
from gsnr.restoration.refined import on_own_grid
from gsnr.restoration.residuals import doubted, residual
from gsnr.restoration.result import Result
from gsnr.restoration.sensing import record, white_levels, white_noise
from gsnr.restoration.settings import GENERATIVE_SOLVERS, Options, Progress, Settings, silent
from gsnr.sensors.curves import Curve
from gsnr.sensors.sensor import Sensor
from gsnr.uncertainty.error_bars import calibration_for, half_widths

_LEAST_MARGIN = {False: 24, True: 40}  # undoing a blur carries the effect of a tile's edge further in
_PICTURES_IN_MEMORY = {True: 3, False: 20}  # working copies of the whole picture, with tiles and without
_PROBE = 192  # the side of the part of a large picture on which the instrument is checked
_PATIENT = 6  # Gauss-Newton steps
_CALIBRATED_OPTIONS = (
    "noise",
    "denoise",
    "fixed_psf",
    "model",
    "denoiser",
    "backend",
    "peak",
    "error_bars",
    "seed",
    "device",
)


class Restorer:
    """Restores any number of pictures from one instrument, and sets up once for all of them.

    Parameters
    ----------
    operator
        The instrument.
    **options
        See `Settings`.
    """

    def __init__(self, operator: Operator, **options: Unpack[Options]) -> None:
        check_operator(operator, blind=True)
        if operator.space.dimensions not in (2, 3):
            raise InputError(f"restoring needs two or three spatial axes, not {operator.space.dimensions}")
        self.operator, self.settings, structure = operator, Settings.of(options), operator.structure
        self._options = options
        self._reconstructor = Reconstructor(operator, self.settings)
        # A count of modes, or a user's own Laplacian, speaks of the whole picture.
        whole = isinstance(self.settings.modes, int) or hasattr(self.settings.graph, "shape")
        margin = max(_LEAST_MARGIN[operator.ill_conditioned], 3 * structure.reach)
        beyond: Sequence[int] = (0, 0, 0)
        if operator.space.is_volume:  # whose tiles would otherwise be mostly margin
            margin = max(_LEAST_MARGIN[False], structure.reach // 2)
            beyond = beyond if structure.kernel is None else structure.kernel.shape
        self._executor = Executor(
            structure.period, margin if structure.repeats and not whole else None, beyond=beyond
        )
        spans = self._executor.spans(operator.space.sides)
        self._tiles, self._denoises = (
            math.prod(map(len, spans)),
            self.settings.denoise or operator.is_identity,
        )
        # Channels that share nothing each get their own levels and sensor.
        apart = () if self.settings.ties_channels and structure.channelwise else operator.channels_apart()
        restorers = {one: Restorer(one, **options) for one in dict.fromkeys(apart)}
        self._channels = [restorers[one] for one in apart]
        # A user's own model knows only the operator's own grid.
        own_grid = whole or replace(self.settings, graph=None, modes=None).ties_channels
        refined = None if own_grid or apart else operator.refined()
        self._refined = refined and Restorer(refined, **options)
        in_parts = self._tiles > 1 or refined or (apart and (operator.space.is_volume or operator.refined()))
        copies = _PICTURES_IN_MEMORY[bool(in_parts)]
        size = 4 * operator.space.size * copies
        if operator.space.is_volume:  # a PSF's margin may dwarf a tile
            scene = (parts[0].stop + more for parts, more in zip(spans, beyond, strict=True))
            size += 4 * math.prod(scene) * _PICTURES_IN_MEMORY[False]
        require_memory(size, f"a picture of {operator.shape}", "crop it")

    @plain_mode()
    def __call__(self, y: Data, progress: Progress | None = None, sensor: Sensor | None = None) -> Result:
        """Restore measurements `y`, with any batch axes, and tell `progress` the fraction done.

        A `sensor` takes the place of the one in the options.
        """
        measurements, batch = self._checked(y)
        parts: list[Result] = []

        reached = [0.0]

        def report(done: float) -> None:
            reached[0] = max(reached[0], (len(parts) + done) / len(measurements))  # a second try starts over
            (progress or silent)(reached[0])

        # An array has no use for gradients, and a user's network would pile them up.
        with torch.set_grad_enabled(isinstance(y, Tensor) and torch.is_grad_enabled()):
            for one in measurements.split(1):
                parts.append(self._restore(one, sensor or self.settings.sensor, report))

        def as_given(pictures: list[Tensor], lead: tuple[int, ...]) -> Any:
            whole = torch.cat(pictures) if pictures[1:] else pictures[0]
            whole = whole.reshape(*lead, *self.operator.shape)
            return whole.to(y.device) if isinstance(y, Tensor) else whole.numpy(force=True)

        def joined(results: list[Result], lead: tuple[int, ...]) -> Result:
            bars = as_given([part.error_bars for part in results], lead) if self.settings.error_bars else None
            return replace(results[0], image=as_given([one.image for one in results], lead), error_bars=bars)

        if not batch:
            return joined(parts, ())
        status = "converged" if all(part.status == "converged" for part in parts) else "completed"
        return replace(joined(parts, batch), status=status, parts=tuple(joined([part], ()) for part in parts))

    @plain_mode()
    def prepare(self, y: Data) -> Setup:
        """The problem, start and solver for one picture's `y` with white noise, to solve in another way."""
        measurements, batch = self._checked(y)
        if batch or not measurements.any():
            raise InputError("prepare takes the measurements of one picture, and not all zero")
        levels = white_levels(measurements, self.operator, self.settings.white_noise, self.settings.peak)
        levels = self._absolute(levels)
        return self._reconstructor.prepare(measurements / levels.unit, levels)

    @plain_mode()
    def solve(self, setup: Setup) -> Tensor:
        """The picture (1, *shape) for a `setup` from `prepare`, in the data's units."""
        return setup.scene.crop(self._reconstructor.solve(setup).x) * setup.levels.unit

    def _checked(self, y: Data) -> tuple[Tensor, tuple[int, ...]]:
        measurements, batch = self.operator.measurements(y)
        if not torch.linalg.vector_norm(measurements.detach(), math.inf).isfinite():
            raise InputError(
                "the measurements hold NaN or infinity; mark those pixels as missing, or replace them"
            )
        if self.settings.device is None and isinstance(y, Tensor):
            return measurements, batch
        return measurements.to(pick_device(self.settings.device)), batch

    def _absolute(self, levels: Levels) -> Levels:
        """A generative model knows absolute brightness."""
        absolute = self.settings.solver in GENERATIVE_SOLVERS and not self.settings.peak
        return levels.in_unit(1.0) if absolute and 0.05 < levels.unit < 1.5 else levels

    def _calibration(self, levels: Levels) -> dict[str, Any]:
        """The error bars' numbers for this way of restoring, or a refusal if there are none."""
        if self.operator.space.is_volume:
            raise InputError("error bars are not calibrated for volumes; leave them out")
        predictor, denoiser = self._reconstructor.predictor(levels), self._reconstructor.denoiser
        changed = [name for name in self.settings.given if name not in _CALIBRATED_OPTIONS]
        if denoiser is None or (predictor is not None and self.settings.denoiser != "auto"):
            changed.insert(0, "denoiser")
        if changed or denoiser is None:
            raise InputError(
                f"error bars are not calibrated for this choice of {changed[0]}; leave it out, "
                "or restore with only a model from gsnr train, which calibrates its own"
            )
        return calibration_for(predictor or denoiser, self.operator)

    @plain_mode()
    def residual(self, x: Data, y: Data, sensor: Sensor) -> float:
        """What `Result.residual` is for another picture `x`, such as one that was rounded to be saved."""
        pictures, (measurements, _) = self.operator.space.batch(x)[0], self._checked(y)
        if self._channels:
            each = zip(self._channels, pictures.split(1, 1), measurements.split(1, 1), strict=True)
            parts = [one.residual(a, b, sensor.channel(index)) for index, (one, a, b) in enumerate(each)]
            return math.sqrt(np.mean(np.square(parts)))
        recording = Recording(self.operator, measurements, sensor, Levels(1.0, 0.0))
        return residual(pictures.to(measurements.device), recording, self._executor)

    def _restore(self, y: Tensor, sensor: Sensor, progress: Progress) -> Result:
        if not y.any():
            zeros = self.operator.backward(y)
            return Result(zeros, "converged", sensor=white_noise(0.0), error_bars=zeros.real.clone())
        if not self._channels:
            return self._restore_together(y, sensor, progress)
        sensor.check(count := y.shape[1], y.is_complex())
        parts: list[Result] = []

        def report(done: float) -> None:
            progress((len(parts) + done) / count)

        for index, one in enumerate(y.split(1, 1)):
            parts.append(self._channels[index]._restore(one, sensor.channel(index), report))
        result = Result.of_channels(parts)
        if not any(part.operator for part in parts):
            return result
        each = zip(parts, self._channels, strict=True)
        return replace(result, operator=ByChannel([part.operator or one.operator for part, one in each]))

    def _restore_together(self, y: Tensor, sensor: Sensor, progress: Progress) -> Result:
        if finer := self._refined:
            return on_own_grid(finer._restore_together(y, sensor, progress), finer.operator, self.operator)
        if calibrated := self.operator.calibrated(y, sensor.channel(0).noise, self._denoises):  # type: ignore[arg-type]
            return self._restore_calibrated(calibrated, sensor, progress)
        learned = self._reconstructor.denoiser is not None
        found, sensor = settled_psf(y, self.operator, sensor, learned, self.settings.fixed_psf)
        if found is None:
            return self._restore_recorded(y, sensor, progress)
        operator = self.operator.with_psf(found.psf) or Denoising(self.operator.space)
        if operator.is_identity and not self._denoises:
            progress(1.0)
            result = Result(y, "converged", sensor=white_noise(0.0), error_bars=torch.zeros_like(y))
        else:
            restorer = Restorer(operator, **self._options)
            result = restorer._restore_recorded(y, sensor, progress, found.doubt * (sensor.noise is None))
        psf = self.operator.psf if found.psf is None else found.psf
        choices = {"blur": found.words} | result.choices
        return replace(result, choices=choices, operator=operator, psf=None if psf is None else psf.numpy())

    def _restore_recorded(self, y: Tensor, sensor: Sensor, progress: Progress, doubt: float = 0.0) -> Result:
        recording = record(y, self.operator, sensor, self.settings.peak, self._denoises).loosened(doubt)
        if not recording.sensor.gain:
            recording = replace(recording, levels=self._absolute(recording.levels))
        recording, solved = self._trusted(recording, sensor, progress)
        calibration = self._calibration(recording.levels) if self.settings.error_bars else None
        results: list[Result] = []

        def restore_tile(where: Region) -> Tensor:
            part = recording.part(where)
            setup, run = solved or self._reconstructor.fit(
                part, lambda done: progress((len(results) + done) / self._tiles)
            )
            results.append(Result(None, run.status, run.history, choices=setup.choices))
            x = setup.scene.crop(run.x)
            if calibration is None:
                return part.picture(x)
            return torch.cat([part.picture(x), half_widths(calibration, setup, x).to(x) * part.slope(x)])

        stack = self._executor.blend(restore_tile, self.operator.space.sides)
        image, bars = stack[:1], stack[1:].real
        if self.operator.structure.selects and (observed := self.operator.structure.observed) is not None:
            known = observed.like(image)
            image = image if self.operator.space.is_volume else fill_holes(image, known)
            if not (self._denoises or sensor.noise or sensor.gain):
                image, bars = torch.where(known, y, image), bars * ~known
        misfit = residual(image, replace(recording, y=y), self._executor)
        if not math.isfinite(misfit):
            raise ConvergenceError("the result holds NaN or infinity; check the model and the operator")
        last, tiles = results[-1], {"tiles": str(self._tiles)} if self._tiles > 1 else {}
        choices, psf = last.choices | tiles | recording.notes, self.operator.psf
        result = Result(image, last.status, last.history, recording.sensor, recording.noise, misfit, choices)
        return replace(result, error_bars=bars, psf=None if psf is None else psf.numpy())

    def _restore_calibrated(self, found: Calibration, sensor: Sensor, progress: Progress) -> Result:
        restorer = Restorer(found.operator, **self._options)
        result = restorer._restore_together(found.y, replace(sensor, noise=found.noise), progress)
        image, bars = found.picture(result.image), result.error_bars
        if len(bars):
            bars = found.spread(bars)
        choices = found.remarks(result.residual) | result.choices
        return replace(result, image=image, error_bars=bars, choices=choices, operator=found.instrument)

    def _trusted(
        self, recording: Recording, given: Sensor, progress: Progress
    ) -> tuple[Recording, Fit | None]:
        """With more noise if the instrument does not explain the data; and the fit, if it is done."""
        tuned = (
            set(self.settings.given) - {*_CALIBRATED_OPTIONS, "effort"}
            or self._reconstructor.denoiser is None
        )
        if tuned or given.noise is not None or not blurs(self.operator) or self.operator.space.is_volume:
            return recording, None
        small = self._tiles == 1 and math.prod(self.operator.space.sides) <= 4 * _PROBE**2
        probe = recording if small else recording.busiest(_PROBE + 4 * self.operator.structure.reach)
        whole = self._tiles == 1 and probe.operator is self.operator
        fit = self._reconstructor.fit(probe, progress if whole else silent)
        if not (gentler := doubted(recording, probe, *fit)):
            return recording, fit if whole else None
        # A fit that has not converged leaves edges behind too.
        if recording.curve != Curve() and recording.newton_steps < _PATIENT:
            return self._trusted(replace(recording, newton_steps=_PATIENT), given, progress)
        return gentler, None


def restore(
    y: Data, operator: Operator | None = None, *, progress: Progress | None = None, **options: Unpack[Options]
) -> Result:
    """Restore the picture behind some measurements.

    Parameters
    ----------
    y
        The measurements, channels first and with any batch axes.
    operator
        The instrument. Without one, `y` is a single picture to denoise.
    progress
        Called with the fraction done.
    **options
        See `Settings`.
    """
    return Restorer(Denoising(np.shape(y)) if operator is None else operator, **options)(y, progress)
