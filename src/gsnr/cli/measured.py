"""What a file holds of an instrument's measurements, and how their restoration becomes a picture again."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import gsnr
from gsnr.cli.instruments.base import Instrument, flag
from gsnr.cli.instruments.imaging import Mosaic, Noisy, is_grey
from gsnr.cli.options import unsaid
from gsnr.errors import InputError
from gsnr.files import Picture, Raw, bled, check_size, is_fits, is_raw, read_raw
from gsnr.files.fits import came_from_fits, noting
from gsnr.files.samples import has_range
from gsnr.files.voids import bridged, voids_of, with_voids


@dataclass(frozen=True, eq=False)
class Measured:
    pages: np.ndarray  # (pages, C, ...), whether or not the operator's measurements have that channel axis
    instrument: Instrument  # with what the file tells of it
    shape: tuple[int, ...]  # (C, H, W) of the picture that is solved for
    blank: Picture  # the result but for its values, to check the output with before the work
    finish: Callable[[np.ndarray], Picture]  # from restored (pages, *shape)
    sensor: gsnr.Sensor  # what the options and the file say of it
    counts: tuple[
        Any, Any
    ]  # the scale and shift from `pages` to the file's own counts, maybe for each channel
    source: Picture | None = None  # unless it is a RAW file
    gaps: np.ndarray | None = None  # (C, H, W), where the file says that nothing was measured
    raw: Raw | None = None

    def develop(self, x: np.ndarray) -> np.ndarray:
        """One picture that was solved for, or a part of it, as the result shows it."""
        if self.raw is None:
            return self.instrument.framed(x)
        # Of its mosaic, a part needs only the size and where all colours are saturated.
        raw = self.raw if x.shape == self.shape else replace(self.raw, mosaic=x.min(0))
        return raw.develop(x).pixels[0]


def read_measured(path: Path, instrument: Instrument, *, merge_grey: bool = True) -> Measured:
    """With `merge_grey`, three equal channels are restored as one: that is quicker, and it stays grey."""
    if is_raw(path):
        return _from_raw(path, instrument)
    if only_gaps := instrument.kind is None:
        if not is_fits(path):
            raise unsaid()
        instrument = Noisy(**asdict(instrument))
    instrument, pages, picture = instrument.load(path)
    channels, *sides = shape = instrument.shape_behind(pages.shape[1:])
    check_size(f"the result for {path}", sides[-2], sides[-1], len(pages) * math.prod(shape[:-2]))
    gaps = None
    if came_from_fits(picture) and not np.isfinite(pages).all():
        gaps, pages = ~np.isfinite(pages[0]), np.nan_to_num(pages, nan=0, posinf=0, neginf=0)
        if gaps.all():
            raise InputError(f"every pixel of {path} is blank; check which extension holds the image")
        picture, merge_grey = noting(picture, gaps), False
    elif only_gaps:
        raise unsaid()
    # A mask says for itself which pixels are to be filled.
    voids = voids_of(picture) if pages is picture.pixels and instrument.kind != "missing" else None
    if voids is not None:
        picture = bridged(picture, voids)
        pages = picture.pixels
    if pages is picture.pixels and instrument.mixes:
        pages = bled(picture).pixels
    if merge_grey and not instrument.encodes and is_grey(pages):
        pages, shape = pages[:, :1], (1, *sides)

    def finish(restored: np.ndarray) -> Picture:
        whole = np.broadcast_to(restored, (len(restored), channels, *sides))
        result = picture.with_pixels(instrument.framed(whole))
        return result if voids is None else with_voids(result, voids)

    blank, counts = (
        finish(np.zeros((len(pages), *[1] * len(shape)), np.float32)),
        (picture.count_scale, picture.count_offset),
    )
    return Measured(
        pages, instrument, shape, blank, finish, instrument.sensor(picture), counts, picture, gaps
    )


def around_gaps(operator: gsnr.Operator, gaps: np.ndarray) -> gsnr.Operator:
    """The `operator`, but measuring nothing in the `gaps` (C, H, W). A plane that is all gap stays zero."""

    def masked(part: gsnr.Operator, gap: np.ndarray) -> gsnr.Operator:
        if gap.all() or not gap.any():
            return part
        if not part.structure.selects or not part.structure.channelwise:
            return gsnr.Mask(part.measured_shape, ~gap) @ part
        observed = part.structure.observed
        return gsnr.Mask(part.space, ~gap if observed is None else ~gap & observed.value.numpy())

    if apart := operator.channels_apart():
        return gsnr.ByChannel(list(map(masked, apart, gaps, strict=True)))
    return masked(operator, gaps.any(0))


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
    if instrument.kind not in (None, "blur", "bayer", "denoise"):
        raise InputError(
            f"{path} is a camera RAW file; restore it to .tif first, then use --{instrument.kind}"
        )
    raw = read_raw(path)
    options: dict[str, Any] = {"bayer": raw.pattern} | asdict(instrument)
    if options["bayer"].upper() != raw.pattern:
        raise InputError(f"{path} states the layout {raw.pattern}, not {options['bayer']}; leave out --bayer")
    shape = (3, *raw.mosaic.shape)
    blank = Picture(np.broadcast_to(np.float32(0), (1, *shape)), np.dtype(np.uint16))
    sensor, counts = _raw_sensor(raw, instrument), (raw.counts_per_unit, raw.black)
    return Measured(
        raw.mosaic[None, None],
        Mosaic(**options),
        shape,
        blank,
        lambda pages: raw.develop(pages[0]),
        sensor,
        counts,
        raw=raw,
    )


def _raw_sensor(raw: Raw, instrument: Instrument) -> gsnr.Sensor:
    """The file states its black and white levels, and the mosaic has them at 0 and 1."""
    counted = gsnr.Sensor(gain=instrument.gain, offset=instrument.offset, saturation=instrument.saturation)
    scale = 1 / np.array(raw.counts_per_unit)
    given = counted.rescaled(scale, -scale * raw.black).numbers()
    return replace(gsnr.Sensor(noise=instrument.noise, offset=0.0, saturation=1.0), **given)
