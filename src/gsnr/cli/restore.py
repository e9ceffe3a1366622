"""`gsnr restore`."""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import gsnr
from gsnr.cli.instruments.base import RECORD_SUFFIXES, Instrument
from gsnr.cli.measured import Measured, check_units, read_measured
from gsnr.cli.options import (
    AUTOMATIC,
    UNSAID,
    Format,
    Measuring,
    Output,
    Solving,
    instrument_of,
    keywords,
    typed,
)
from gsnr.cli.running import Request
from gsnr.cli.task import Reservation, Task
from gsnr.errors import InputError
from gsnr.files import PICTURE_SUFFIXES, RAW_SUFFIXES, Picture, check_writable, encode_picture, is_raw
from gsnr.restoration.settings import DENOISERS, Progress

_SIZES_KEPT = 8
_ERROR_BAR_SUFFIXES = (".tif", ".tiff", ".npy")


def restore(
    source: Path,
    /,
    *,
    output: Output,
    format: Format | None = None,
    error_bars: Path | None = None,
    report: Path | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    measuring: Measuring = UNSAID,
    solving: Solving = AUTOMATIC,
) -> int:
    """Restore a picture, or a folder of them, from its measurements.

    Parameters
    ----------
    source
        A picture, a camera RAW file, an array of measurements, or a folder of them.
    output
        The result, in the format that its suffix names. For a folder, a folder.
    format
        The format of a folder's results. By default each input's own, or a lossless one.
    error_bars
        Also write the half-width of each value's 90% interval, as .tif or .npy. For a folder, a folder.
    report
        Also write an HTML page on what was measured and what was inferred. For a folder, a folder.
    overwrite
        Replace existing outputs. Without it, a folder's run continues where it stopped.
    scheduler
        Spread a folder over the Dask cluster at this address. Its workers must see the same files.
    """

    sources = source.iterdir() if source.is_dir() else [source]
    instrument = instrument_of(measuring, not any(map(is_raw, sources)))
    options = keywords(solving)
    if scheduler is not None:
        options |= _absolute_paths(options)
    outputs = {"result": output, "error_bars": error_bars, "report": report}
    given = {role: path for role, path in outputs.items() if path is not None}
    stated = typed(measuring) | typed(solving) | {"device": None}
    request = Request(source, given, format, overwrite, instrument, stated, True)
    suffixes = RAW_SUFFIXES | (PICTURE_SUFFIXES | {".mat"} if instrument.kind else set())
    job = Restoring(instrument, options)
    return request.run(job, RECORD_SUFFIXES if instrument.encodes else suffixes, scheduler)


def _absolute_paths(options: dict[str, Any]) -> dict[str, str]:
    """The models that are files or folders, named so that a worker finds them from any folder."""
    names = options.keys() & {"model", "denoiser", "diffusion_model"}
    paths = {name: Path(options[name]) for name in names if options[name] not in ("none", *DENOISERS)}
    return {name: str(path.absolute()) for name, path in paths.items() if path.exists()}


class Restoring:
    """A Job. `options` are keyword arguments of `gsnr.restore`."""

    def __init__(self, instrument: Instrument, options: dict[str, Any]) -> None:
        self._instrument, self._options = instrument, options
        self._threads = threading.local()  # a Restorer serves one picture at a time
        # A user's model or graph, or a count of modes, speaks of all three channels.
        self._merge_grey = not (
            options.keys() & {"graph", "modes", "diffusion_model"}
            or options.get("model", "auto") not in ("auto", "none")
            or "." in options.get("denoiser", "")
        )

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Restoring, (self._instrument, self._options)

    def __call__(self, reservation: Reservation, progress: Progress) -> list[str]:
        task = reservation.task
        measured = read_measured(task.source, self._instrument, merge_grey=self._merge_grey)
        self._check(task, measured)
        restorer = self._restorer(measured.instrument, measured.shape, "error_bars" in task.outputs)
        pages = measured.pages.reshape(-1, *restorer.operator.measured_shape)
        result = restorer(pages, progress)
        parts, picture = result.parts, measured.finish(result.image)
        with reservation.writing() as staged:
            encode_picture(staged["result"], picture, task.outputs["result"])
            if "error_bars" in staged:
                bars = np.broadcast_to(result.error_bars, picture.pixels.shape)
                bars_picture = Picture(bars, bars.dtype, hyperstack=picture.hyperstack)
                encode_picture(staged["error_bars"], bars_picture, task.outputs["error_bars"])
            if "report" in staged:
                name = task.source.name + (f", page 1 of {len(parts)}" if len(parts) > 1 else "")
                page = gsnr.report.restoration_page(name, pages[0], restorer.operator, parts[0])
                staged["report"].write_bytes(page.encode(errors="backslashreplace"))
        return self._summary(picture, parts)

    def _check(self, task: Task, measured: Measured) -> None:
        levels = {name: self._options.get(name) for name in ("strength", "peak")}
        check_units(measured.blank.dtype, noise=self._instrument.noise, **levels)
        check_writable(task.outputs["result"], measured.blank, overwrite=True)
        if not self._instrument.encodes:  # the result will span about the same values
            check_writable(
                task.outputs["result"], Picture(measured.pages, measured.blank.dtype), overwrite=True
            )
        if bars := task.outputs.get("error_bars"):
            if is_raw(task.source):
                raise InputError(
                    "error bars do not survive a RAW file's colour conversion; drop --error-bars"
                )
            if bars.suffix.lower() not in _ERROR_BAR_SUFFIXES:
                raise InputError(f"error bars are floats, which {bars} cannot hold; write .tif or .npy")

    def _restorer(self, instrument: Instrument, shape: tuple[int, ...], error_bars: bool) -> gsnr.Restorer:
        if not hasattr(self._threads, "restorer"):
            self._threads.restorer = lru_cache(_SIZES_KEPT)(partial(_new_restorer, self._options))
        return self._threads.restorer(instrument, shape, error_bars)

    def _summary(self, picture: Picture, parts: Sequence[gsnr.Result]) -> list[str]:
        def spread(value: Callable[[gsnr.Result], float]) -> str:
            return " to ".join(dict.fromkeys(f"{end(map(value, parts)):.3g}" for end in (min, max)))

        origin = "estimated" if self._instrument.noise is None else "given"
        statuses = ", ".join(sorted({part.status for part in parts}))
        choices = next((part.choices for part in parts if part.choices), {})
        return [
            f"{_describe(picture)}; noise {spread(lambda part: part.noise)} ({origin}); "
            f"data residual {spread(lambda part: part.residual)}; {statuses}",
            *(f"{name}: {choice}" for name, choice in choices.items()),
        ]


def _new_restorer(
    options: dict[str, Any], instrument: Instrument, shape: tuple[int, ...], error_bars: bool
) -> gsnr.Restorer:
    return gsnr.Restorer(instrument.operator(shape), noise=instrument.noise, error_bars=error_bars, **options)


def _describe(picture: Picture) -> str:
    pages, channels, height, width = picture.pixels.shape
    counts = [f"{count} {what}" for count, what in ((channels, "channels"), (pages, "pages")) if count > 1]
    return ", ".join([f"{height}x{width}", *counts])
