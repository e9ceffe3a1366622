"""What a file holds of an instrument's measurements, and how their restoration becomes a picture again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gsnr.errors import InputError
from gsnr.files import (
    PICTURE_SUFFIXES,
    RAW_SUFFIXES,
    Picture,
    check_size,
    file_of,
    is_raw,
    read_array,
    read_picture,
    read_raw,
)
from gsnr.files.samples import has_range
from gsnr.jobs.instrument import Instrument, flag
from gsnr.jobs.records import RECORD_SUFFIXES, read_records


@dataclass(frozen=True, eq=False)
class Measured:
    pages: np.ndarray  # (pages, C, ...), whether or not the operator's measurements have that channel axis
    instrument: Instrument  # with the layout that a RAW file states
    shape: tuple[int, ...]  # (C, H, W) of the picture that is solved for
    blank: Picture  # the result but for its values, to check the output with before the work
    finish: Callable[[np.ndarray], Picture]  # from restored (pages, *shape)


def input_suffixes(instrument: Instrument) -> frozenset[str]:
    """The files of a folder that count as measurements."""
    if instrument.encodes:
        return RECORD_SUFFIXES
    return RAW_SUFFIXES | (PICTURE_SUFFIXES | {".mat"} if instrument.kind else set())


def read_measured(path: Path, instrument: Instrument, *, merge_grey: bool = True) -> Measured:
    """With `merge_grey`, three equal channels are restored as one: that is quicker, and it stays grey."""
    if is_raw(path):
        return _from_raw(path, instrument)
    instrument.require()
    if instrument.encodes:
        pages = read_records(path, instrument)
        picture = Picture(np.zeros((1, 1, 1, 1), pages.real.dtype), pages.real.dtype)
    else:
        picture = _any_picture(path)
        pages = _mosaic(path, picture.pixels, instrument.bayer) if instrument.bayer else picture.pixels
    if instrument.kind in ("missing", "kspace"):
        _clear_unmeasured(path, pages, instrument)
    alpha = picture.alpha
    if (
        instrument.missing
        and alpha is not None
        and alpha.min(where=~instrument.arrays["missing"], initial=1) == 1
    ):
        picture = replace(picture, alpha=np.ones_like(alpha))  # holes that were erased must show once filled
    channels, height, width = shape = instrument.shape_behind(pages.shape[1:])
    check_size(f"the result for {path}", height, width, len(pages) * channels)
    if merge_grey and not instrument.encodes and _is_grey(pages):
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


def _any_picture(path: Path) -> Picture:
    if file_of(path).suffix.lower() not in RECORD_SUFFIXES - {".npy"}:
        return read_picture(path)
    array = read_array(path)
    if array.ndim not in (2, 3):
        raise InputError(f"{path} has shape {array.shape}; a picture is HxW or HxWxC")
    return Picture.from_samples(np.atleast_3d(array)[None])


def _is_grey(pages: np.ndarray) -> bool:
    return pages.shape[1] == 3 and all(np.array_equal(pages[:, 0], pages[:, other]) for other in (1, 2))


def _mosaic(path: Path, pages: np.ndarray, pattern: str) -> np.ndarray:
    """One channel, also from a mosaic that was saved as grey RGB, or with each pixel in its own colour."""
    if pages.shape[1] == 1 or _is_grey(pages):
        return pages[:, :1]
    if pages.shape[1] == 3:
        sites = [pages[..., row::2, column::2].any((0, 2, 3)) for row in (0, 1) for column in (0, 1)]
        if all(lit.sum() <= 1 for lit in sites):
            found = "".join("RGB"[lit.argmax()] if lit.any() else "?" for lit in sites)
            if any(colour not in ("?", given) for colour, given in zip(found, pattern.upper(), strict=False)):
                raise InputError(f"the colours of {path} lie as {found}, not as {pattern}; correct --bayer")
            return pages.sum(1, keepdims=True)
    raise InputError(f"{path} has {pages.shape[1]} values at each pixel, so it is no mosaic; give the mosaic")


def _clear_unmeasured(path: Path, pages: np.ndarray, instrument: Instrument) -> None:
    """Zero whatever stands where nothing was measured, unless it shows that the mask is the wrong one."""
    name = instrument.missing or instrument.kspace
    absent = instrument.arrays["missing"] if instrument.missing else ~instrument.arrays["kspace"]
    if absent.shape != pages.shape[-2:]:
        sizes = ["x".join(map(str, shape[-2:])) for shape in (absent.shape, pages.shape)]
        raise InputError(f"the mask {name} is {sizes[0]}, but {path} is {sizes[1]}; make them the same size")
    first = np.abs(pages[0])
    kept, dropped = (_span(first, part) for part in (~absent, absent))
    blank = kept in ((0, 0), (1, 1), (np.inf, -np.inf)) and dropped[0] < dropped[1]
    if blank and not absent.all():
        marks = "missing pixels" if instrument.missing else "samples"
        raise InputError(f"{path} is blank wherever {name} keeps it; invert it to mark the {marks}")
    if instrument.kspace and kept[0] == 0 and dropped[0] == 0 and dropped[1] > kept[1]:
        raise InputError(f"{path} was not sampled where {name} says; centre the mask with fftshift")
    np.copyto(pages, 0, where=absent)


def _span(values: np.ndarray, where: np.ndarray) -> tuple[float, float]:
    """The least and greatest of the values that are not NaN."""
    return (
        np.fmin.reduce(values, None, where=where, initial=np.inf),
        np.fmax.reduce(values, None, where=where, initial=-np.inf),
    )


def _from_raw(path: Path, instrument: Instrument) -> Measured:
    if instrument.kind not in (None, "blur", "bayer"):
        raise InputError(
            f"{path} is a camera RAW file; restore it to .tif first, then use {flag(instrument.kind)}"
        )
    raw = read_raw(path)
    if (instrument.bayer or raw.pattern).upper() != raw.pattern:
        raise InputError(f"{path} states the layout {raw.pattern}, not {instrument.bayer}; leave out --bayer")
    shape = (3, *raw.mosaic.shape)
    blank = Picture(np.broadcast_to(np.float32(0), (1, *shape)), np.dtype(np.uint16))
    instrument = replace(instrument, bayer=raw.pattern)
    return Measured(raw.mosaic[None, None], instrument, shape, blank, lambda pages: raw.develop(pages[0]))
