"""What a file holds of an instrument's measurements, and how their restoration becomes a picture again."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gsnr.cli.instruments.base import Instrument, flag
from gsnr.cli.instruments.imaging import Mosaic, is_grey
from gsnr.cli.options import unsaid
from gsnr.errors import InputError
from gsnr.files import Picture, check_size, is_raw, read_raw
from gsnr.files.samples import has_range


@dataclass(frozen=True, eq=False)
class Measured:
    pages: np.ndarray  # (pages, C, ...), whether or not the operator's measurements have that channel axis
    instrument: Instrument  # with the layout that a RAW file states
    shape: tuple[int, ...]  # (C, H, W) of the picture that is solved for
    blank: Picture  # the result but for its values, to check the output with before the work
    finish: Callable[[np.ndarray], Picture]  # from restored (pages, *shape)


def read_measured(path: Path, instrument: Instrument, *, merge_grey: bool = True) -> Measured:
    """With `merge_grey`, three equal channels are restored as one: that is quicker, and it stays grey."""
    if is_raw(path):
        return _from_raw(path, instrument)
    if instrument.kind is None:
        raise unsaid()
    pages, picture = instrument.read(path)
    channels, height, width = shape = instrument.shape_behind(pages.shape[1:])
    check_size(f"the result for {path}", height, width, len(pages) * channels)
    if merge_grey and not instrument.encodes and is_grey(pages):
        pages, shape = pages[:, :1], (1, height, width)

    def finish(restored: np.ndarray) -> Picture:
        return picture.with_pixels(np.broadcast_to(restored, (len(restored), channels, height, width)))

    return Measured(pages, instrument, shape, finish(np.zeros((len(pages), 1, 1, 1), np.float32)), finish)


def check_units(dtype: np.dtype, **levels: float | None) -> None:
    """Refuse a level that was surely meant in an integer file's counts."""
    for name, value in levels.items():
        if value is not None and has_range(dtype) and (value > 1 if name == "peak" else value >= 0.5):
            counts = 2 ** (8 * dtype.itemsize) - 1
            raise InputError(
                f"{flag(name)} is a share of an integer file's full range; "
                f"for {value:g} of {counts} counts, give {value / counts:.3g}"
            )


def _from_raw(path: Path, instrument: Instrument) -> Measured:
    if instrument.kind not in (None, "blur", "bayer"):
        raise InputError(
            f"{path} is a camera RAW file; restore it to .tif first, then use --{instrument.kind}"
        )
    raw = read_raw(path)
    options: dict[str, Any] = {"bayer": raw.pattern} | asdict(instrument)
    if options["bayer"].upper() != raw.pattern:
        raise InputError(f"{path} states the layout {raw.pattern}, not {options['bayer']}; leave out --bayer")
    shape = (3, *raw.mosaic.shape)
    blank = Picture(np.broadcast_to(np.float32(0), (1, *shape)), np.dtype(np.uint16))
    return Measured(
        raw.mosaic[None, None], Mosaic(**options), shape, blank, lambda pages: raw.develop(pages[0])
    )
