"""The main call: from a user's arrays to a result, picture by picture and tile by tile."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import torch
from torch import Tensor

from gsnr.errors import ConvergenceError, InputError
from gsnr.linalg.arrays import Data
from gsnr.linalg.contexts import plain_mode
from gsnr.linalg.executor import Executor, Region, region
from gsnr.linalg.hardware import pick_device, require_memory
from gsnr.objective.fidelity import Levels
from gsnr.operators.base import Operator, check_operator, measured_share
from gsnr.restoration.recording import Recording
from gsnr.restoration.sensing import record, white_noise
from gsnr.restoration.reconstructor import Reconstructor, Setup
from gsnr.restoration.settings import GENERATIVE_SOLVERS, Options, Progress, Settings, silent
from gsnr.sensors.sensor import Sensor
from gsnr.solvers.driver import Step
from gsnr.uncertainty.error_bars import calibration_for, half_widths

_LEAST_MARGIN = {False: 24, True: 40}  # undoing a blur carries the effect of a tile's edge further in
_PICTURES_IN_MEMORY = {True: 3, False: 20}  # working copies of the whole picture, with tiles and without
_CALIBRATED_OPTIONS = ("noise", "model", "denoiser", "backend", "peak", "error_bars", "seed", "device")


@dataclass(frozen=True)
class Result:
    """A restored picture, and how it came about.

    Parameters
    ----------
    image
        The picture, in the data's units: a tensor for a tensor, and otherwise a NumPy array.
    status
        "converged" if the iterates stopped moving, or "completed" if every planned step was taken.
    history
        Each step's change and time; of the last tile, if there were tiles.
    sensor
        As given or estimated.
    residual
        The RMS of H x − y over the measurements.
    choices
        The predictor, denoiser, solver and term, in words.
    error_bars
        The half-width of each value's 90% interval, if asked for.
    parts
        For a batch, each picture's own Result. The other details are then the first picture's.
    """

    image: Any
    status: str
    history: tuple[Step, ...] = ()
    sensor: Sensor = field(default_factory=lambda: Sensor(noise=0.0))
    residual: float = 0.0
    choices: dict[str, str] = field(default_factory=dict)
    error_bars: Any = None
    parts: tuple[Result, ...] = ()

    @property
    def noise(self) -> float:
        """The standard deviation that was assumed on each measurement."""
        return self.sensor.noise or 0.0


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
        check_operator(operator)
        if operator.space.dimensions != 2:
            raise InputError(
                f"restoring needs pictures with two spatial axes, not {operator.space.dimensions}"
            )
        self.operator, self.settings, structure = operator, Settings.of(options), operator.structure
        self._reconstructor = Reconstructor(operator, self.settings)
        # A count of modes, or a user's own Laplacian, speaks of the whole picture.
        whole = isinstance(self.settings.modes, int) or hasattr(self.settings.graph, "shape")
        margin = max(_LEAST_MARGIN[operator.ill_conditioned], 3 * structure.reach)
        self._executor = Executor(structure.period, margin if structure.repeats and not whole else None)
        self._tiles = math.prod(map(len, self._executor.spans(operator.space.sides)))
        size = 4 * operator.space.size * _PICTURES_IN_MEMORY[self._tiles > 1]
        require_memory(size, f"a picture of {operator.shape}", "crop it")

    @plain_mode()
    def __call__(self, y: Data, progress: Progress | None = None) -> Result:
        """Restore measurements `y`, with any batch axes, and tell `progress` the fraction done."""
        measurements, batch = self._checked(y)
        parts: list[Result] = []

        def report(done: float) -> None:
            (progress or silent)((len(parts) + done) / len(measurements))

        # An array has no use for gradients, and a user's network would pile them up.
        with torch.set_grad_enabled(isinstance(y, Tensor) and torch.is_grad_enabled()):
            for one in measurements.split(1):
                parts.append(self._restore(one, self.settings.sensor, report))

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
        """The problem, start and solver that one picture's `y` gets, to inspect or to solve another way."""
        measurements, batch = self._checked(y)
        if batch or not measurements.any():
            raise InputError("prepare takes the measurements of one picture, and not all zero")
        levels = self._record(measurements, white_noise(self.settings.sensor.noise)).levels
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

    def _record(self, y: Tensor, sensor: Sensor) -> Recording:
        settings, operator = self.settings, self.operator
        denoise = settings.denoise or operator.is_identity
        recording = record(y, operator, sensor, settings.peak, denoise)
        levels = recording.levels
        # A generative model knows absolute brightness.
        if settings.solver in GENERATIVE_SOLVERS and not (settings.peak or recording.sensor.gain):
            return replace(recording, levels=levels.in_unit(1.0)) if 0.05 < levels.unit < 1.5 else recording
        return recording

    def _calibration(self, levels: Levels) -> dict[str, Any]:
        """The error bars' numbers for this way of restoring, or a refusal if there are none."""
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

    def _restore(self, y: Tensor, sensor: Sensor, progress: Progress) -> Result:
        if not y.any():
            zeros = self.operator.backward(y)
            return Result(zeros, "converged", error_bars=zeros.real.clone())
        recording, sides = self._record(y, sensor), self.operator.space.sides
        levels = recording.levels
        calibration = self._calibration(levels) if self.settings.error_bars else None
        results: list[Result] = []

        def restore_tile(where: Region) -> Tensor:
            size, part, operator = None, recording, self.operator
            if self._tiles > 1:
                size, scale = tuple(span.stop - span.start for span in where), sides[-1] // y.shape[-1]
                part = part.part(tuple(slice(at.start // scale, at.stop // scale) for at in where))
                operator = operator.patch(size) or operator
            setup = self._reconstructor.prepare(coded := part.coded(operator), levels, size)
            fidelity = part.fidelity(setup.problem.fidelity, setup.scene, operator)
            setup = replace(setup, problem=replace(setup.problem, fidelity=fidelity))
            run = self._reconstructor.solve(
                setup, lambda done: progress((len(results) + done) / self._tiles), replace(fidelity, y=setup.scene.extend(coded))
            )
            results.append(Result(None, run.status, run.history, choices=setup.choices))
            self.debug = run, setup, recording
            x = setup.scene.crop(run.x)
            if calibration is None:
                return part.picture(x)
            return torch.cat([part.picture(x), half_widths(calibration, setup, x).to(x) * part.slope(x)])

        stack = self._executor.blend(restore_tile, sides)
        return replace(
            results[-1],
            image=stack[:1],
            sensor=recording.sensor,
            choices=results[-1].choices | recording.notes | ({"tiles": str(self._tiles)} if self._tiles > 1 else {}),
            error_bars=stack[1:].real,
        )


def restore(
    y: Data, operator: Operator, *, progress: Progress | None = None, **options: Unpack[Options]
) -> Result:
    """Restore the picture behind some measurements.

    Parameters
    ----------
    y
        The measurements, channels first and with any batch axes.
    operator
        The instrument.
    progress
        Called with the fraction done.
    **options
        See `Settings`.
    """
    return Restorer(operator, **options)(y, progress)
