"""Restores one file into another, and keeps the set-up for later files of the same size."""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

import gsnr
from gsnr.errors import InputError
from gsnr.files import Picture, check_writable, encode_picture, is_raw
from gsnr.jobs.instrument import Instrument
from gsnr.jobs.measured import Measured, check_units, read_measured
from gsnr.jobs.task import Claim, Task
from gsnr.progress import Progress

if TYPE_CHECKING:
    from gsnr.restorer import Restorer, Result

_SIZES_KEPT = 8
_ERROR_BAR_SUFFIXES = (".tif", ".tiff", ".npy")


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

    def __call__(self, claim: Claim, progress: Progress) -> list[str]:
        task = claim.task
        measured = read_measured(task.source, self._instrument, merge_grey=self._merge_grey)
        self._check(task, measured)
        restorer = self._restorer(measured.instrument, measured.shape, "error_bars" in task.outputs)
        pages = measured.pages.reshape(-1, *restorer.operator.measured_shape)
        result = restorer(pages, progress)
        parts, picture = result.parts, measured.finish(result.image)
        with claim.writing() as staged:
            encode_picture(staged["result"], picture, task.outputs["result"])
            if "error_bars" in staged:
                bars = np.broadcast_to(result.error_bars, picture.pixels.shape)
                bars_picture = Picture(bars, bars.dtype, hyperstack=picture.hyperstack)
                encode_picture(staged["error_bars"], bars_picture, task.outputs["error_bars"])
            if "report" in staged:
                from gsnr.report import restoration_page

                name = task.source.name + (f", page 1 of {len(parts)}" if len(parts) > 1 else "")
                page = restoration_page(name, pages[0], restorer.operator, parts[0])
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

    def _restorer(self, instrument: Instrument, shape: tuple[int, ...], error_bars: bool) -> Restorer:
        if not hasattr(self._threads, "restorer"):
            self._threads.restorer = lru_cache(_SIZES_KEPT)(partial(_new_restorer, self._options))
        return self._threads.restorer(instrument, shape, error_bars)

    def _summary(self, picture: Picture, parts: Sequence[Result]) -> list[str]:
        def spread(value: Callable[[Result], float]) -> str:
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
) -> Restorer:
    return gsnr.Restorer(instrument.operator(shape), noise=instrument.noise, error_bars=error_bars, **options)


def _describe(picture: Picture) -> str:
    pages, channels, height, width = picture.pixels.shape
    counts = [f"{count} {what}" for count, what in ((channels, "channels"), (pages, "pages")) if count > 1]
    return ", ".join([f"{height}x{width}", *counts])
