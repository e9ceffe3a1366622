"""The main call: from measurements to a picture."""

import itertools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from gsnr.devices import pick_device
from gsnr.diagnostics.error_bars import calibration_for, half_widths
from gsnr.errors import ConvergenceError, InputError
from gsnr.estimates import Levels, estimate_levels
from gsnr.linalg.arrays import like
from gsnr.linalg.contexts import plain_mode
from gsnr.linalg.memory import require_memory
from gsnr.linalg.tiles import in_tiles, spans
from gsnr.operators.base import Operator, check_operator
from gsnr.plan import Planner, Setup
from gsnr.progress import Progress
from gsnr.settings import GENERATIVE_SOLVERS, Settings
from gsnr.solvers.driver import Run, Step, run

_TILE = 640
_LEAST_MARGIN = {False: 24, True: 40}  # undoing a blur carries the effect of a tile's edge further in
_TILE_PER_MARGIN = 8  # at least, so that overlaps stay a small part of the work
_PICTURES_IN_MEMORY = {True: 3, False: 20}  # working copies of the whole picture, with tiles and without


@dataclass(frozen=True)
class Result:
    """For a batch, `parts` holds each picture's own Result, and the other details are the first picture's."""

    image: Any
    status: str  # "converged": the iterates stopped moving; "completed": every planned step was taken
    history: tuple[Step, ...] = ()  # for a picture restored in tiles, of the last tile
    noise: float = 0.0  # as given or estimated
    residual: float = 0.0  # the RMS of H x − y over the measurements
    choices: dict[str, str] = field(default_factory=dict)
    error_bars: Any = None  # the half-width of each value's 90% interval, if asked for
    parts: tuple[Result, ...] = ()


class Restorer:
    """Restores any number of pictures from one instrument, and sets up once for all of them."""

    def __init__(self, operator: Operator, **options: Any) -> None:
        check_operator(operator)
        self.operator, self.settings = operator, Settings.of(options)
        self._planner = Planner(operator, self.settings)
        self._margin = max(_LEAST_MARGIN[operator.amplifies], 3 * (operator.reach or 0))
        self._tile = max(_TILE, _TILE_PER_MARGIN * self._margin)
        # A count of modes, or a user's own Laplacian, speaks of the whole picture.
        whole = isinstance(self.settings.modes, int) or hasattr(self.settings.graph, "shape")
        self._tiled = (
            operator.reach is not None and not whole and math.prod(operator.shape[-2:]) > 2 * self._tile**2
        )
        require_memory(
            4 * operator.size * _PICTURES_IN_MEMORY[self._tiled], f"a picture of {operator.shape}", "crop it"
        )

    @plain_mode()
    def __call__(self, y: Any, progress: Progress | None = None) -> Result:
        measurements, batch = self._checked(y)
        parts: list[Result] = []

        def report(done: float) -> None:
            if progress:
                progress((len(parts) + done) / len(measurements))

        # An array has no use for gradients, and a user's network would pile them up.
        with torch.set_grad_enabled(isinstance(y, Tensor) and torch.is_grad_enabled()):
            for one in measurements.split(1):
                parts.append(self._restore(one, report))

        def as_given(pictures: list[Tensor], lead: tuple[int, ...]) -> Any:
            whole = (pictures[0] if len(pictures) == 1 else torch.cat(pictures)).reshape(
                *lead, *self.operator.shape
            )
            return like(whole.to(y.device) if isinstance(y, Tensor) else whole, y)

        def joined(results: list[Result], lead: tuple[int, ...]) -> Result:
            bars = as_given([part.error_bars for part in results], lead) if self.settings.error_bars else None
            return replace(
                results[0], image=as_given([part.image for part in results], lead), error_bars=bars
            )

        if not batch:
            return joined(parts, ())
        status = "converged" if all(part.status == "converged" for part in parts) else "completed"
        return replace(joined(parts, batch), status=status, parts=tuple(joined([part], ()) for part in parts))

    @plain_mode()
    def prepare(self, y: Any) -> Setup:
        """The problem, start and solver that one picture gets, to inspect or to solve some other way."""
        measurements, batch = self._checked(y)
        if batch or not measurements.any():
            raise InputError("prepare takes the measurements of one picture, and not all zero")
        levels = self._levels(measurements)
        return self._planner(self._normalised(measurements, levels), levels)

    def _checked(self, y: Any) -> tuple[Tensor, tuple[int, ...]]:
        measurements, batch = self.operator.measurements(y)
        if not torch.linalg.vector_norm(measurements.detach(), math.inf).isfinite():
            raise InputError(
                "the measurements hold NaN or infinity; mark those pixels as missing, or replace them"
            )
        if self.settings.device is None and isinstance(y, Tensor):
            return measurements, batch
        return measurements.to(pick_device(self.settings.device)), batch

    def _levels(self, y: Tensor) -> Levels:
        levels = estimate_levels(y, self.operator, self.settings.noise, self.settings.peak)
        if (
            self.settings.solver in GENERATIVE_SOLVERS
            and self.settings.peak is None
            and 0.05 < levels.unit < 1.5
        ):
            return levels.in_unit(1.0)  # a generative model knows absolute brightness
        return levels

    def _normalised(self, y: Tensor, levels: Levels) -> Tensor:
        y = y / levels.unit
        if self._planner.denoiser is None:
            return y
        return y.to(torch.complex64 if y.is_complex() else torch.float32)  # the network is no more precise

    def _restore(self, y: Tensor, progress: Progress) -> Result:
        operator = self.operator
        if not y.any():
            zeros = operator.backward(y)
            return Result(zeros, "converged", error_bars=zeros.real.clone())
        levels = self._levels(y)
        solved: list[tuple[Run, dict[str, str], float]] = []
        models, sides = (self._planner.predictor(levels), self._planner.denoiser), operator.shape[-2:]
        if self.settings.error_bars:
            calibration_for(models, operator, self.settings)  # a refusal comes before the wait
        tile = self._tile if self._tiled else max(sides)
        tiles = math.prod(len(spans(side, tile, self._margin, operator.period)) for side in sides)

        def restore_tile(rows: slice, columns: slice) -> Tensor:
            size = (rows.stop - rows.start, columns.stop - columns.start) if tiles > 1 else None
            part = y if size is None else _measured_part(y, sides[0] // y.shape[-2], rows, columns)
            setup = self._planner(self._normalised(part, levels), levels, size)
            outcome = self._solve(setup, lambda done: progress((len(solved) + done) / tiles))
            x, misfit = self._finish(setup, outcome.x, setup.scene.extend(part))
            solved.append((replace(outcome, x=x.new_empty(0)), setup.choices, misfit))
            if not self.settings.error_bars:
                return setup.scene.crop(x)
            bars = half_widths(models, operator, self.settings, setup, x / levels.unit) * levels.unit
            return setup.scene.crop(torch.cat([x, bars.to(x)]))

        stack = in_tiles(restore_tile, sides, tile, self._margin, operator.period)
        outcome, choices, _ = solved[-1]
        residual = math.sqrt(sum(misfit**2 for *_, misfit in solved) / tiles) * levels.unit
        if not math.isfinite(residual):
            raise ConvergenceError("the result holds NaN or infinity; check the model and the operator")
        choices = choices | ({"tiles": str(tiles)} if tiles > 1 else {})
        bars = stack[1:].real if self.settings.error_bars else None
        return Result(
            stack[:1], outcome.status, outcome.history, levels.noise * levels.unit, residual, choices, bars
        )

    def _solve(self, setup: Setup, progress: Progress) -> Run:
        if setup.solver is None:
            return Run(setup.start, "completed", ())
        steps, done, tolerance = len(setup.solver), itertools.count(1), self.settings.tolerance
        return run(
            setup.solver, setup.problem, setup.start, tolerance, lambda x: progress(next(done) / steps)
        )

    def _finish(self, setup: Setup, x: Tensor, y: Tensor) -> tuple[Tensor, float]:
        """The picture in the data's units and precision, and its RMS misfit in the solver's units."""
        operator, levels = setup.problem.operator, setup.levels
        x, y = x.to(torch.promote_types(x.dtype, y.real.dtype)), y / levels.unit
        x = x if levels.noise else replace(setup.problem, y=y).fitted(x)
        measured = 1.0 if operator.observed is None else operator.observed.value.float().mean().item()
        misfit = torch.linalg.vector_norm((operator.forward(x) - y).detach()).item()
        return x * levels.unit, misfit / math.sqrt(measured * y.numel())


def _measured_part(y: Tensor, scale: int, rows: slice, columns: slice) -> Tensor:
    return y[..., rows.start // scale : rows.stop // scale, columns.start // scale : columns.stop // scale]


def restore(y: Any, operator: Operator, *, progress: Progress | None = None, **options: Any) -> Result:
    """Restore the picture behind measurements `y`. The options are the fields of `gsnr.Settings`."""
    return Restorer(operator, **options)(y, progress)
