"""`gsnr simulate`."""

import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import gsnr
from gsnr.cli.history import history_of
from gsnr.cli.instruments.base import Instrument
from gsnr.cli.measured import check_units
from gsnr.cli.options import UNSAID, Count, Format, Measuring, Output, instrument_of, typed
from gsnr.cli.running import Request
from gsnr.cli.task import Reservation
from gsnr.errors import InputError
from gsnr.files import PICTURE_SUFFIXES
from gsnr.files.fits import came_from_fits
from gsnr.restoration.settings import Progress

_BLANK_SHARE = 1e-3  # a measurement that draws more than this from blank pixels is blank too


def simulate(
    source: Path,
    /,
    *,
    output: Output,
    format: Format | None = None,
    seed: Count = 0,
    overwrite: bool = False,
    measuring: Measuring = UNSAID,
) -> int:
    """Turn true pictures into measurements.

    Parameters
    ----------
    source
        A true picture, or a folder of them. It is cropped to what the instrument can measure.
    output
        The measurements: a picture of the same depth, or .npy for exact values. For a folder, a folder.
    format
        The format of a folder's measurements. By default each input's own, or a lossless one.
    seed
        Seeds the noise.
    overwrite
        Replace existing outputs. Without it, a folder's run continues where it stopped.
    """

    instrument, options = instrument_of(measuring, sensed=True), typed(measuring) | {"seed": seed}
    request = Request(source, {"result": output}, format, overwrite, instrument, options, False)
    return request.run(Simulating(instrument, seed, history_of("simulate", options)), PICTURE_SUFFIXES)


@dataclass(frozen=True)
class Simulating:
    """A Job."""

    instrument: Instrument
    seed: int
    history: str = ""

    def __call__(self, reservation: Reservation, progress: Progress) -> list[str]:
        task, instrument = reservation.task, self.instrument
        output = task.outputs["result"]
        if instrument.encodes and output.suffix.lower() not in {".npy", ".cfl"} & instrument.suffixes:
            raise InputError(f"these measurements are no picture, so {output} cannot hold them; write .npy")
        whole = instrument.open(task.source)
        instrument = instrument.completed(whole)
        check_units(whole.dtype, noise=None if instrument.encodes else instrument.noise)
        truths = instrument.crop(instrument.gathered(whole))
        truth, operator = whole.cropped(truths, instrument.crop), instrument.operator(truths.shape[1:])
        truth = truth.with_metadata(history=self.history)
        # Each file of a batch gets noise of its own, whatever else is in the folder.
        seed = self.seed + (zlib.crc32(task.source.name.encode(errors="replace")) if task.receipt else 0)
        pages, sensor = [], replace(instrument.sensor(truth), jpeg=None)
        for index, page in enumerate(truths):
            gaps = ~np.isfinite(page) & (came_from_fits(whole) and not instrument.encodes)
            pages.append(gsnr.simulate(np.where(gaps, 0, page), operator, seed=seed + index, sensor=sensor))
            if gaps.any():
                pages[-1][abs(operator(gaps.astype(np.float32))) > _BLANK_SHARE] = np.nan
            progress(len(pages) / len(truths))
        with reservation.writing() as staged:
            instrument.write(staged["result"], np.stack(pages), truth, output)
        sizes = ["x".join(map(str, picture.pixels.shape[-2:])) for picture in (truth, whole)]
        cropped = "" if sizes[0] == sizes[1] else f", cropped from {sizes[1]}"
        return [f"measured {sizes[0]}{cropped}; noise {instrument.noise or 0:g}"]
