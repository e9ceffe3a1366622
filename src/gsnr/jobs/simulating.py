"""Turns a file with a true picture into a file with its measurements."""

import zlib
from dataclasses import dataclass, replace

import numpy as np

import gsnr
from gsnr.errors import InputError
from gsnr.files import encode_picture, read_picture
from gsnr.jobs.instrument import Instrument
from gsnr.jobs.measured import check_units
from gsnr.jobs.records import write_records
from gsnr.jobs.task import Claim
from gsnr.progress import Progress


@dataclass(frozen=True)
class Simulating:
    """A Job."""

    instrument: Instrument
    seed: int

    def __call__(self, claim: Claim, progress: Progress) -> list[str]:
        task, instrument = claim.task, self.instrument
        output = task.outputs["result"]
        if instrument.encodes and output.suffix.lower() != ".npy":
            raise InputError(f"these measurements are no picture, so {output} cannot hold them; write .npy")
        whole = read_picture(task.source)
        check_units(whole.dtype, noise=None if instrument.encodes else instrument.noise)
        alpha = None if whole.alpha is None else instrument.crop(whole.alpha)
        truth = replace(whole, pixels=instrument.crop(whole.pixels), alpha=alpha)
        operator = instrument.operator(truth.pixels.shape[1:])
        # Each file of a batch gets noise of its own, whatever else is in the folder.
        seed = self.seed + (zlib.crc32(task.source.name.encode(errors="replace")) if task.receipt else 0)
        pages = []
        for index, page in enumerate(truth.pixels):
            pages.append(gsnr.simulate(page, operator, instrument.noise or 0.0, seed + index))
            progress(len(pages) / len(truth.pixels))
        measured = np.stack(pages)
        with claim.writing() as staged:
            if instrument.encodes:
                write_records(staged["result"], measured, instrument)
            else:
                pixels = measured.reshape(len(pages), -1, *measured.shape[-2:])
                encode_picture(staged["result"], truth.with_pixels(pixels), output)
        sizes = ["x".join(map(str, picture.pixels.shape[-2:])) for picture in (truth, whole)]
        cropped = "" if sizes[0] == sizes[1] else f", cropped from {sizes[1]}"
        return [f"measured {sizes[0]}{cropped}; noise {instrument.noise or 0:g}"]
