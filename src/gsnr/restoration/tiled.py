"""Restores one picture whose instrument is settled: tile by tile, and with its error bars."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from gsnr.errors import ConvergenceError
from gsnr.linalg.executor import Executor, Region
from gsnr.linalg.hardware import require_memory
from gsnr.objective.fidelity import Levels
from gsnr.operators.base import Operator, blurs
from gsnr.restoration.holes import fill_holes
from gsnr.restoration.reconstructor import Fit, Reconstructor
from gsnr.restoration.recording import Recording
from gsnr.restoration.rehearsal import check_instrument, error_bars
from gsnr.restoration.residuals import doubted, residual
from gsnr.restoration.result import Result
from gsnr.restoration.sensing import record
from gsnr.restoration.settings import GENERATIVE_SOLVERS, Progress, Settings, silent
from gsnr.sensors.curves import Curve
from gsnr.sensors.sensor import Sensor

_LEAST_MARGIN = {False: 24, True: 40}  # undoing a blur carries the effect of a tile's edge further in
_PICTURES_IN_MEMORY = {True: 3, False: 20}  # working copies of the whole picture, with tiles and without
_PROBE = 192  # the side of the part of a large picture on which the instrument is checked
_PATIENT = 6  # Gauss-Newton steps


class Tiled:
    """Sets up once for all pictures from the `operator`."""

    def __init__(self, operator: Operator, settings: Settings) -> None:
        self._operator, self._settings, structure = operator, settings, operator.structure
        self.reconstructor = Reconstructor(operator, settings)
        self.denoises = settings.denoise or operator.is_identity
        margin = max(_LEAST_MARGIN[operator.ill_conditioned], 3 * structure.reach)
        beyond: Sequence[int] = (0, 0, 0)
        if operator.space.is_volume:  # whose tiles would otherwise be mostly margin
            margin = max(_LEAST_MARGIN[False], structure.reach // 2)
            beyond = beyond if structure.kernel is None else structure.kernel.shape
        tiles = structure.repeats and not settings.ties_pixels
        self.executor = Executor(structure.period, margin if tiles else None, beyond=beyond)
        self._spans = self.executor.spans(operator.space.sides)
        self._tiles = math.prod(map(len, self._spans))

    def require_memory(self, in_parts: bool) -> None:
        """Refuse a picture that does not fit, even if it goes `in_parts` of some other kind."""
        space = self._operator.space
        size = 4 * space.size * (_PICTURES_IN_MEMORY[in_parts or self._tiles > 1] + self._settings.error_bars)
        if space.is_volume:  # a PSF's margin may dwarf a tile
            scene = (
                parts[0].stop + more for parts, more in zip(self._spans, self.executor.beyond, strict=True)
            )
            size += 4 * math.prod(scene) * _PICTURES_IN_MEMORY[False]
        require_memory(size, f"a picture of {space.shape}", "crop it")

    def absolute(self, levels: Levels) -> Levels:
        """A generative model knows absolute brightness."""
        absolute = self._settings.solver in GENERATIVE_SOLVERS and not self._settings.peak
        return levels.in_unit(1.0) if absolute and 0.05 < levels.unit < 1.5 else levels

    def __call__(self, y: Tensor, sensor: Sensor, progress: Progress, doubt: float = 0.0) -> Result:
        """For one picture's `y`, as tensors. `doubt` is that of the PSF, as for `Recording.loosened`."""
        operator, settings = self._operator, self._settings
        if settings.error_bars:
            check_instrument(operator, y)
        passes = self._tiles * (1 + settings.error_bars)
        recording = record(y, operator, sensor, settings.peak, self.denoises)
        recording = recording.loosened(doubt * (sensor.noise is None))
        if not recording.sensor.gain:
            recording = replace(recording, levels=self.absolute(recording.levels))
        recording, solved = self._trusted(recording, sensor, lambda done: progress(done / passes))
        results: list[Result] = []

        def report(done: float) -> None:
            progress(len(results) / self._tiles + done / passes)

        def restore_tile(where: Region) -> Tensor:
            part = recording.part(where)
            setup, run = solved or self.reconstructor.fit(part, report)
            planes = [part.picture(x := setup.scene.crop(run.x))]
            result = Result(None, run.status, run.history, choices=setup.choices)
            del setup, run
            if settings.error_bars:
                rehearse = x, part, self.reconstructor, sensor, doubt, settings.seed
                planes.append(error_bars(*rehearse, lambda done: report(1 + done)).to(x))
            results.append(result)
            return torch.cat(planes) if planes[1:] else planes[0]

        stack = self.executor.blend(restore_tile, operator.space.sides)
        image, bars = stack[:1], stack[1:].real.detach()
        if operator.structure.selects and (observed := operator.structure.observed) is not None:
            known = observed.like(image)
            image = image if operator.space.is_volume else fill_holes(image, known)
            if not (self.denoises or sensor.noise or sensor.gain):
                image, bars = torch.where(known, y, image), bars * ~known
        misfit = residual(image, replace(recording, y=y), self.executor)
        if not math.isfinite(misfit):
            raise ConvergenceError("the result holds NaN or infinity; check the model and the operator")
        last, tiles = results[-1], {"tiles": str(self._tiles)} if self._tiles > 1 else {}
        choices, psf = last.choices | tiles | recording.notes, operator.psf
        result = Result(image, last.status, last.history, recording.sensor, recording.noise, misfit, choices)
        return replace(result, error_bars=bars, psf=None if psf is None else psf.numpy())

    def _trusted(
        self, recording: Recording, given: Sensor, progress: Progress
    ) -> tuple[Recording, Fit | None]:
        """With more noise if the instrument does not explain the data; and the fit, if it is done."""
        operator, tuned = self._operator, self._settings.tuned or self.reconstructor.denoiser is None
        if tuned or given.noise is not None or not blurs(operator) or operator.space.is_volume:
            return recording, None
        small = self._tiles == 1 and math.prod(operator.space.sides) <= 4 * _PROBE**2
        probe = recording if small else recording.busiest(_PROBE + 4 * operator.structure.reach)
        whole = self._tiles == 1 and probe.operator is operator
        fit = self.reconstructor.fit(probe, progress if whole else silent)
        if not (gentler := doubted(recording, probe, *fit)):
            return recording, fit if whole else None
        # A fit that has not converged leaves edges behind too.
        if recording.curve != Curve() and recording.newton_steps < _PATIENT:
            return self._trusted(replace(recording, newton_steps=_PATIENT), given, progress)
        return gentler, None
