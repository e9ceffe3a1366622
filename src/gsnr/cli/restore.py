"""`gsnr restore`."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

import gsnr
from gsnr.cli.history import history_of
from gsnr.cli.instruments.base import Instrument
from gsnr.cli.measured import Measured, around_gaps, check_units, read_measured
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
from gsnr.cli.summary import findings, summary
from gsnr.cli.task import Reservation, Task
from gsnr.errors import InputError
from gsnr.files import (
    FITS_SUFFIXES,
    PICTURE_SUFFIXES,
    RAW_SUFFIXES,
    Metadata,
    Picture,
    as_float,
    check_writable,
    count_clipped,
    encode_picture,
    has_outline,
    is_fits,
    is_raw,
    read_picture,
    widened,
    with_restored_alpha,
)
from gsnr.files.hyperstack import Hyperstack
from gsnr.files.voids import bridged, voids_of
from gsnr.restoration.settings import DENOISERS, Progress, Settings

_SIZES_KEPT = 8
_TIFF = (".tif", ".tiff")
_TRAINING_FREE: dict[str, Any] = {"model": "none", "denoiser": "tv"}


def restore(
    source: Path,
    /,
    *,
    output: Output,
    format: Format | None = None,
    floats: Annotated[bool, Parameter(name="--float")] = False,
    error_bars: Path | None = None,
    save_psf: Path | None = None,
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
        A picture, a camera RAW file, a CT scan, an array of measurements, or a folder of them.
    output
        The result, in the format that its suffix names. For a folder, a folder.
    format
        The format of a folder's results. By default each input's own, or a lossless one.
    floats
        Write a TIFF of floats in the input's counts, with no rounding or clipping.
    error_bars
        Also write each value's 90% half-width, as .tif, .fits or .npy. For a folder, a folder.
    save_psf
        Also write the PSF that was used, as .tif, .fits or .npy. For a folder, a folder.
    report
        Also write an HTML page with before and after, the residual and the sensor. For a folder, a folder.
    overwrite
        Replace existing outputs. Without it, a folder's run continues where it stopped.
    scheduler
        Spread a folder over the Dask cluster at this address. Its workers must see the same files.
    """

    sources = [source]
    if source.is_dir():
        sources = sorted(path for path in source.iterdir() if path.is_file() and path.name[0] != ".")
    # A RAW file states its mosaic, and a FITS file its blank pixels.
    stating = any(is_raw(path) or is_fits(path) for path in sources)
    instrument = instrument_of(measuring, not stating, True, sources)
    options = keywords(solving)
    if scheduler is not None:
        options |= _absolute_paths(options)
    outputs = {"result": output, "error_bars": error_bars, "psf": save_psf, "report": report}
    given = {role: path for role, path in outputs.items() if path is not None}
    stated = typed(measuring) | typed(solving) | {"device": None} | ({"float": True} if floats else {})
    request = Request(source, given, format, overwrite, instrument, stated, True)
    suffixes = RAW_SUFFIXES | (PICTURE_SUFFIXES | {".mat"} if instrument.kind else set(FITS_SUFFIXES))
    job = Restoring(instrument, options, floats, history_of("restore", stated))
    return request.run(job, instrument.suffixes if instrument.encodes else suffixes, scheduler)


def _absolute_paths(options: dict[str, Any]) -> dict[str, str]:
    """The models that are files or folders, named so that a worker finds them from any folder."""
    names = options.keys() & {"model", "denoiser", "diffusion_model"}
    paths = {name: Path(options[name]) for name in names if options[name] not in ("none", *DENOISERS)}
    return {name: str(path.absolute()) for name, path in paths.items() if path.exists()}


class Restoring:
    """A Job. `options` are keyword arguments of `gsnr.restore`."""

    def __init__(
        self, instrument: Instrument, options: dict[str, Any], floats: bool = False, history: str = ""
    ) -> None:
        self._history = history
        self._instrument, self._options, self._floats = instrument, options, floats
        self._threads = threading.local()  # a Restorer serves one picture at a time
        self._merge_grey = not Settings(**options).ties_channels

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Restoring, (self._instrument, self._options, self._floats, self._history)

    def __call__(self, reservation: Reservation, progress: Progress) -> list[str]:
        task = reservation.task
        measured = read_measured(task.source, self._instrument, merge_grey=self._merge_grey)
        self._check(task, measured)
        colour, errors = measured.blank.colour, "error_bars" in task.outputs
        key = measured.instrument, measured.shape, colour, errors
        restorer = (
            self._restorer(*key)
            if measured.gaps is None
            else _new_restorer(self._options, *key, measured.gaps)
        )
        pages = measured.pages.reshape(-1, *restorer.operator.measured_shape)
        result = restorer(pages, progress, measured.sensor)
        if errors and is_raw(task.source):
            result = replace(result, error_bars=_developed_bars(measured, result))
        picture = self._with_alpha(measured, measured.finish(result.image), result)
        picture = picture.with_metadata(history=self._history)
        stored, notes = _stored(picture, task.outputs["result"], result, self._floats)
        if measured.gaps is not None:
            notes["missing"] = f"{measured.gaps.sum():,} blank values were filled"
        with reservation.writing() as staged:
            encode_picture(staged["result"], stored, task.outputs["result"])
            parts = list(result.parts)
            if not is_fits(task.outputs["result"]):  # which holds the values exactly
                parts = _as_saved(staged["result"], measured, restorer, parts)
            if errors:
                scale = picture.count_scale if stored is not picture else 1  # a wider type keeps the counts
                bars = measured.instrument.framed(result.error_bars) * scale
                bars = picture.with_pixels(bars).pixels if bars.ndim == 5 else bars  # a volume's pages
                bars = np.broadcast_to(bars, picture.pixels.shape)
                bars_picture = Picture(
                    bars, bars.dtype, metadata=picture.metadata.for_other_values(), colour=picture.colour
                )
                encode_picture(staged["error_bars"], bars_picture, task.outputs["error_bars"])
            if "psf" in staged:
                psf = _psf_picture(parts, len(measured.shape) - 1).with_metadata(history=self._history)
                encode_picture(staged["psf"], psf, task.outputs["psf"])
            if "report" in staged:
                at = (len(parts) - 1) // 2  # the ends of a scan are often empty
                page = gsnr.report.restoration_page(
                    task.source.name + (f", page {at + 1} of {len(parts)}" if len(parts) > 1 else ""),
                    pages[at],
                    restorer.operator,
                    parts[at],
                    notes=findings(measured, [parts[at]]) | notes,
                    develop=measured.develop,
                )
                staged["report"].write_bytes(page.encode(errors="backslashreplace"))
        return summary(measured, picture, parts, notes)

    def _with_alpha(self, measured: Measured, picture: Picture, result: gsnr.Result) -> Picture:
        source = measured.source
        if source is None or source.alpha is None or not (measured.instrument.mixes and has_outline(source)):
            return picture
        found = (
            result.operator and (result.operator.channels_apart() or [result.operator.with_channels(1)])[0]
        )
        if found and found.is_identity:
            return picture
        restorer = gsnr.Restorer(
            found or measured.instrument.operator((1, *measured.shape[1:])),
            fixed_psf=True,
            device=self._options.get("device"),
            **({} if self._options.get("denoiser", "auto") == "auto" else _TRAINING_FREE),
        )
        return with_restored_alpha(
            picture, restorer(source.alpha, sensor=gsnr.Sensor(gain=0, outliers=False)).image
        )

    def _check(self, task: Task, measured: Measured) -> None:
        levels = {name: self._options.get(name) for name in ("strength", "peak")}
        check_units(measured.blank.dtype, noise=self._instrument.noise, **levels)
        if self._floats and not _holds_counts(task.outputs["result"]):
            raise InputError("--float is for TIFF files; write .tif, or for a folder give --format tif")
        check_writable(task.outputs["result"], measured.blank, overwrite=True)
        if not self._instrument.encodes:  # the result will span about the same values
            pages = measured.source.pixels if measured.pages.ndim > 4 and measured.source else measured.pages
            check_writable(task.outputs["result"], Picture(pages, measured.blank.dtype), overwrite=True)
        if psf := task.outputs.get("psf"):
            if not (
                getattr(self._instrument, "blur", None) or getattr(self._instrument, "kernel", None) == "auto"
            ):
                raise InputError("--save-psf needs --blur or --kernel auto; add one, or drop it")
            if not _holds_counts(psf) and psf.suffix.lower() != ".npy":
                raise InputError(f"a PSF is floats, which {psf} cannot hold; write .tif or .npy")
        bars = task.outputs.get("error_bars")
        if bars and not _holds_counts(bars) and bars.suffix.lower() != ".npy":
            raise InputError(f"error bars are floats, which {bars} cannot hold; write .tif or .npy")

    def _restorer(self, *key: Any) -> gsnr.Restorer:
        if not hasattr(self._threads, "restorer"):
            self._threads.restorer = lru_cache(_SIZES_KEPT)(partial(_new_restorer, self._options))
        return self._threads.restorer(*key)


def _new_restorer(
    options: dict[str, Any],
    instrument: Instrument,
    shape: tuple[int, ...],
    colour: bool,
    error_bars: bool,
    gaps: np.ndarray | None = None,
) -> gsnr.Restorer:
    operator = instrument.operator(shape)
    if shape[0] == 3 and not (colour or instrument.encodes):
        operator = operator.with_channels(3, colour=False)
    operator = operator if gaps is None else around_gaps(operator, gaps)
    return gsnr.Restorer(operator, denoise=instrument.denoise, error_bars=error_bars, **options)


def _developed_bars(measured: Measured, result: gsnr.Result) -> np.ndarray:
    """Through a RAW file's colour conversion, in which the errors of its three colours add as independent."""

    def change(colour: np.ndarray) -> np.ndarray:
        step = result.error_bars * colour[:, None, None]
        return (measured.finish(result.image + step).pixels - measured.finish(result.image - step).pixels) / 2

    return np.linalg.norm([change(colour) for colour in np.eye(3, dtype=np.float32)], axis=0)


def _psf_picture(parts: Sequence[gsnr.Result], dimensions: int) -> Picture:
    """Each page's PSF; or the first volume's, whose slices are the pages."""
    from gsnr.restoration.result import stacked_psfs

    psfs = [np.ones((1,) * dimensions) if part.psf is None else part.psf for part in parts]
    psfs = [np.array(psf, np.float32, ndmin=dimensions + 1) for psf in psfs]
    if dimensions == 3:
        stack = Hyperstack("imagej", "Z", psfs[0].shape[1:2])
        return Picture(psfs[0].swapaxes(0, 1), np.dtype(np.float32), metadata=Metadata(stack), colour=False)
    channels = max(map(len, psfs))
    pages = stacked_psfs([np.broadcast_to(psf, (channels, *psf.shape[1:])) for psf in psfs])
    return Picture(pages, np.dtype(np.float32), colour=False)


def _holds_counts(path: Path) -> bool:
    """Whether the format holds floats, and so can keep the input's own units."""
    return path.suffix.lower() in _TIFF or is_fits(path)


def _stored(
    picture: Picture, path: Path, result: gsnr.Result, floats: bool
) -> tuple[Picture, dict[str, str]]:
    """The picture in a type that holds it, if the format has one, and what to say of that."""
    floats = floats or (is_fits(path) and picture.dtype.kind != "f")  # which keeps a double's precision
    if floats or is_fits(path) or path.suffix.lower() in (".npy", ".cfl"):
        return as_float(picture) if floats else picture, {}
    if not (clipped := count_clipped(picture, result.noise)):
        return picture, {}
    if path.suffix.lower() not in _TIFF:
        return picture, {
            "clipped": f"{clipped:,} values are too bright for {path.suffix}; write .tif to keep them"
        }
    wider = widened(picture, result.noise)
    return wider, {
        "type": f"{wider.dtype}, in the same counts, as {clipped:,} values outgrew {picture.dtype}"
    }


def _as_saved(
    path: Path, measured: Measured, restorer: gsnr.Restorer, parts: Sequence[gsnr.Result]
) -> list[gsnr.Result]:
    """With the residuals of the file at `path`, which may have rounded, clipped or compressed the pages."""
    if measured.source is None or measured.instrument.encodes or path.suffix.lower() in (".npy", ".cfl"):
        return list(parts)
    saved, source = read_picture(path), measured.source
    if (voids := voids_of(saved)) is not None:
        saved = bridged(saved, voids)
    if path.suffix.lower() in _TIFF:
        for rows in np.array_split(saved.pixels, 16, -2):  # in place, as each copy adds to the peak memory
            rows[...] = source.from_counts(saved.to_counts(rows))
    pixels = measured.instrument.gathered(replace(measured.blank, pixels=saved.pixels))
    pixels = pixels.reshape(len(parts), -1, *measured.shape[1:])[:, : measured.shape[0]]
    pages = measured.pages.reshape(-1, *restorer.operator.measured_shape)
    return [
        replace(
            part,
            residual=(gsnr.Restorer(part.operator) if part.operator else restorer).residual(
                x, y, part.sensor
            ),
        )
        for part, x, y in zip(parts, pixels, pages, strict=True)
    ]
