"""The main call: from a user's arrays to a result, picture by picture and channel by channel."""

import math
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.arrays import Data
from gsnr.linalg.contexts import plain_mode
from gsnr.linalg.hardware import pick_device
from gsnr.objective.fidelity import Levels
from gsnr.operators.base import Calibration, Operator, check_operator
from gsnr.operators.channelwise import ByChannel
from gsnr.operators.diagonal import Denoising
from gsnr.restoration.psf import settled_psf
from gsnr.restoration.reconstructor import Setup
from gsnr.restoration.recording import Recording
from gsnr.restoration.refined import on_own_grid
from gsnr.restoration.rehearsal import refusal
from gsnr.restoration.residuals import residual
from gsnr.restoration.result import Result
from gsnr.restoration.sensing import white_levels, white_noise
from gsnr.restoration.settings import Options, Progress, Settings, silent
from gsnr.restoration.tiled import Tiled
from gsnr.sensors.sensor import Sensor

_NOT_FOUND = "none could be found"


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
        self._options, self._tiled = options, Tiled(operator, self.settings)
        # Channels that share nothing each get their own levels and sensor.
        apart = () if self.settings.ties_channels and structure.channelwise else operator.channels_apart()
        restorers = {one: Restorer(one, **options) for one in dict.fromkeys(apart)}
        self._channels = [restorers[one] for one in apart]
        # A user's own model knows only the operator's own grid.
        own_grid = self.settings.ties_pixels or replace(self.settings, graph=None, modes=None).ties_channels
        refined = None if own_grid or apart else operator.refined()
        self._refined = refined and Restorer(refined, **options)
        self._tiled.require_memory(
            bool(refined or (apart and (operator.space.is_volume or operator.refined())))
        )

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
        levels = self._tiled.absolute(levels)
        return self._tiled.reconstructor.prepare(measurements / levels.unit, levels)

    @plain_mode()
    def solve(self, setup: Setup) -> Tensor:
        """The picture (1, *shape) for a `setup` from `prepare`, in the data's units."""
        return setup.scene.crop(self._tiled.reconstructor.solve(setup).x) * setup.levels.unit

    def _checked(self, y: Data) -> tuple[Tensor, tuple[int, ...]]:
        measurements, batch = self.operator.measurements(y)
        if not torch.linalg.vector_norm(measurements.detach(), math.inf).isfinite():
            raise InputError(
                "the measurements hold NaN or infinity; mark those pixels as missing, or replace them"
            )
        if self.settings.device is None and isinstance(y, Tensor):
            return measurements, batch
        return measurements.to(pick_device(self.settings.device)), batch

    @plain_mode()
    def residual(self, x: Data, y: Data, sensor: Sensor) -> float:
        """What `Result.residual` is for another picture `x`, such as one that was rounded to be saved."""
        pictures, (measurements, _) = self.operator.space.batch(x)[0], self._checked(y)
        if self._channels:
            each = zip(self._channels, pictures.split(1, 1), measurements.split(1, 1), strict=True)
            parts = [one.residual(a, b, sensor.channel(index)) for index, (one, a, b) in enumerate(each)]
            return math.sqrt(np.mean(np.square(parts)))
        recording = Recording(self.operator, measurements, sensor, Levels(1.0, 0.0))
        return residual(pictures.to(measurements.device), recording, self._tiled.executor)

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
        if calibrated := self.operator.calibrated(y, sensor.channel(0).noise, self._tiled.denoises):  # type: ignore[arg-type]
            return self._restore_calibrated(calibrated, sensor, progress)
        learned = self._tiled.reconstructor.denoiser is not None
        found, sensor = settled_psf(y, self.operator, sensor, learned, self.settings.fixed_psf)
        if found is None:
            return self._tiled(y, sensor, progress)
        if self.settings.error_bars and found.words.startswith(_NOT_FOUND):
            raise refusal("the blur could not be found, and so may still be there")
        operator = self.operator.with_psf(found.psf) or Denoising(self.operator.space)
        if operator.is_identity and not self._tiled.denoises:
            progress(1.0)
            result = Result(y, "converged", sensor=white_noise(0.0), error_bars=torch.zeros_like(y))
        else:
            result = Restorer(operator, **self._options)._tiled(y, sensor, progress, found.doubt)
        psf = self.operator.psf if found.psf is None else found.psf
        choices = {"blur": found.words} | result.choices
        return replace(result, choices=choices, operator=operator, psf=None if psf is None else psf.numpy())

    def _restore_calibrated(self, found: Calibration, sensor: Sensor, progress: Progress) -> Result:
        restorer = Restorer(found.operator, **self._options)
        result = restorer._restore_together(found.y, replace(sensor, noise=found.noise), progress)
        image, bars = found.picture(result.image), result.error_bars
        remarks = found.remarks(result.residual)
        if self.settings.error_bars and "mismatch" in remarks:
            raise refusal(remarks["mismatch"].replace(";", ":"))
        bars, choices = found.spread(bars) if len(bars) else bars, remarks | result.choices
        return replace(result, image=image, error_bars=bars, choices=choices, operator=found.instrument)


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
