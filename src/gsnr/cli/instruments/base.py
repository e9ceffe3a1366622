"""How a picture was measured, in the words and files of the command line."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np

import gsnr
from gsnr.errors import InputError, check_number
from gsnr.files import Picture, check_size, encode_picture, file_of, read_array, read_picture

type Span = tuple[float, float]
RECORD_SUFFIXES = frozenset({".npy", ".npz", ".mat", ".mtx", ".csv", ".tsv", ".txt", ".dat"})


def flag(name: str, value: object = None) -> str:
    """An option as it is typed."""
    word = ("--no-" if value is False else "--") + name.replace("_", "-")
    return word if value is None or isinstance(value, bool) else f"{word} {value}"


@dataclass(frozen=True, kw_only=True)
class Instrument:
    """The fields of a subclass are its options, and its docstring is their help. Files are read once.

    Parameters
    ----------
    shape
        The picture's HEIGHTxWIDTH, or a volume's ZxYxX. Restoring needs it for --matrix and --hadamard.
    denoise
        Remove noise: alone, or with another instrument, which otherwise keeps faint grain.
    noise
        The noise's standard deviation, where an integer file's full range is 1. Restoring estimates it.
    gain
        The file's counts for one photon. With it, --noise is the read noise. Restoring estimates it.
    offset
        The file's counts in the dark.
    saturation
        The count at which the sensor clips. Restoring estimates it.
    light
        Whether the instrument acted on the linear light behind a photograph, or on its coded values.
    """

    kind: ClassVar[str | None] = None  # the option that chooses it; None if the instrument was left unsaid
    encodes: ClassVar[bool] = False  # its measurements are bare numbers that look nothing like the picture
    readers: ClassVar[dict[str, Callable[[str], Any]]] = {}  # of the options that name files
    suffixes: ClassVar[frozenset[str]] = RECORD_SUFFIXES  # of the files that it reads, if it encodes
    shape: str | None = None
    denoise: bool = False
    noise: float | None = None
    gain: float | None = None
    offset: float | None = None
    saturation: float | None = None
    light: Literal["linear", "coded"] | None = None

    def __post_init__(self) -> None:
        check_number("--noise", self.noise, zero=True)
        check_number("--gain", self.gain, zero=True)
        if self.shape is not None and not re.fullmatch(r"[1-9]\d{0,17}([xX×][1-9]\d{0,17}){1,2}", self.shape):
            raise InputError(f"--shape is HEIGHTxWIDTH in pixels, as in 48x64, not {self.shape!r}")

    @classmethod
    def recognises(cls, path: Path) -> bool:
        """Whether the file is of a kind that only this instrument writes, so that it needs no option."""
        return False

    def operator(self, shape: tuple[int, ...]) -> gsnr.Operator:
        """The operator on true pictures of this `shape`, (C, H, W) or (H, W)."""
        raise NotImplementedError

    def sensor(self, picture: Picture) -> gsnr.Sensor:
        """What the options and the tags of a `picture` say of its sensor, in the units of its pixels."""
        counted = gsnr.Sensor(gain=self.gain, offset=self.offset, saturation=self.saturation)
        srgb = not self.encodes and picture.may_be_srgb
        return replace(
            counted.rescaled(1 / picture.count_scale, -picture.count_offset / picture.count_scale),
            noise=self.noise,
            light="coded" if self.light and not srgb else self.light,  # other values are light already
            srgb=srgb,
            camera=picture.from_camera,
            jpeg=None if self.kind == "bayer" else picture.jpeg,
        )

    @property
    def notes(self) -> dict[str, str]:
        """What was done to the files that the options name."""
        return {}

    @cached_property
    def arrays(self) -> dict[str, Any]:
        """The contents of the files that the options name."""
        return {
            name: read(text)
            for name, read in self.readers.items()
            if (text := getattr(self, name)) is not None
        }

    @property
    def fixed_size(self) -> tuple[int, ...] | None:
        """The only height and width that it can measure, if there is just one."""
        if self.shape is None:
            return None
        *depth, height, width = map(int, re.findall(r"\d+", self.shape))
        if len(depth) + 2 != self.dimensions:
            form = "HEIGHTxWIDTH in pixels" if depth else "ZxYxX in voxels with a 3-D PSF"
            raise InputError(f"--shape is {form}, not {self.shape!r}")
        check_size("--shape", height, width, math.prod(depth))
        return *depth, height, width

    @property
    def dimensions(self) -> int:
        """The number of spatial axes: 3 if it measures volumes."""
        return 2

    def completed(self, picture: Picture) -> Self:
        """With what the `picture`'s file states of the options that were left out."""
        return self

    def gathered(self, picture: Picture) -> np.ndarray:
        """The `picture`'s pages, or its volumes."""
        return picture.pixels

    @property
    def period(self) -> int:
        """The side of the block behind each measurement, in whole pixels."""
        return 1

    def side_behind(self, measured: int) -> int:
        """The side of a picture whose measurements have this one."""
        return measured * self.period

    def measurable(self, side: int) -> int:
        """The longest side that it can measure within this one, or else the shortest of all."""
        return max(1, side // self.period) * self.period

    @property
    def mixes(self) -> bool:
        """Whether each measurement mixes neighbouring pixels, so that their opacity is restored too."""
        return False

    def crop(self, truth: np.ndarray, size: Sequence[int] | None = None) -> np.ndarray:
        """The part of (..., H, W) that it can measure: the middle, or whole blocks from the top left."""
        sides, size = truth.shape[-self.dimensions :], self.fixed_size or size
        kept = [self.measurable(side) for side in sides]
        kept[len(kept) - len(size or ()) :] = size or ()
        if any(part > side for part, side in zip(kept, sides, strict=True)):
            found, wanted = ("x".join(map(str, each)) for each in (sides, kept))
            raise InputError(
                f"a picture of {found} is smaller than the {wanted} that is measured; use a larger one"
            )
        starts = [(side - part) // 2 if size else 0 for part, side in zip(kept, sides, strict=True)]
        where: Any = (..., *(slice(start, start + part) for start, part in zip(starts, kept, strict=True)))
        return truth[where]

    def shape_behind(self, measured: tuple[int, ...]) -> tuple[int, ...]:
        """The (C, H, W) of the picture whose measurements have the shape `measured`; () if there are none."""
        size = tuple(map(self.side_behind, measured[-self.dimensions :])) or self.fixed_size or ()
        if self.shape is not None and self.fixed_size != size:
            raise InputError(
                f"the picture is {'x'.join(map(str, size))}, not {self.shape}; leave out --shape"
            )
        return math.prod(measured[: -self.dimensions]), *size

    def open(self, path: Path) -> Picture:
        """A file of pictures."""
        if file_of(path).suffix.lower() not in RECORD_SUFFIXES - {".npy"}:
            return read_picture(path)
        if (array := read_array(path)).ndim not in (2, 3):
            raise InputError(f"{path} has shape {array.shape}; a picture is HxW or HxWxC")
        return Picture.from_samples(np.atleast_3d(array)[None])

    def framed(self, restored: np.ndarray) -> np.ndarray:
        """The user's part of pictures of that shape."""
        return restored

    def load(self, path: Path) -> tuple[Instrument, np.ndarray, Picture]:
        """The instrument with whatever the file tells of it, and then what `read` returns."""
        pages, picture = self.read(path)
        return self.completed(picture), pages, picture

    def read(self, path: Path) -> tuple[np.ndarray, Picture]:
        """A file's measurements as (pages, C, ...), and the picture whose type their result will have."""
        return self.gathered(picture := self.open(path)), picture

    def write(self, temporary: Path, pages: np.ndarray, truth: Picture, path: Path) -> None:
        """Fill the file that will be `path` with the measurements of each page of `truth`."""
        encode_picture(temporary, truth.with_pixels(pages.reshape(len(pages), -1, *pages.shape[-2:])), path)


def as_records(
    path: Path, array: np.ndarray, pages: np.ndarray | None, record: object
) -> tuple[np.ndarray, Picture]:
    """What `read` returns for bare numbers, if their `array` could be arranged as `pages` of `record`."""
    if pages is None:
        raise InputError(
            f"{path} has shape {array.shape}, but these options measure {record} in each channel; "
            "check them against the instrument"
        )
    return pages, Picture(np.zeros((1, 1, 1, 1), pages.real.dtype), pages.real.dtype)


def clear_unmeasured(
    path: Path, pages: np.ndarray, name: object, absent: np.ndarray, marks: str
) -> tuple[Span, Span]:
    """Zero what the mask `name` calls `absent`. Returns the spans of the values kept and dropped."""
    if absent.shape != pages.shape[-2:]:
        sizes = ["x".join(map(str, shape[-2:])) for shape in (absent.shape, pages.shape)]
        raise InputError(f"the mask {name} is {sizes[0]}, but {path} is {sizes[1]}; make them the same size")
    kept, dropped = (_span(np.abs(pages[0]), part) for part in (~absent, absent))
    if kept in ((0, 0), (1, 1), (np.inf, -np.inf)) and dropped[0] < dropped[1] and not absent.all():
        raise InputError(f"{path} is blank wherever {name} keeps it; invert it to mark the {marks}")
    np.copyto(pages, 0, where=absent)
    return kept, dropped


def _span(values: np.ndarray, where: np.ndarray) -> Span:
    """The least and greatest of the values that are not NaN."""
    return (
        np.fmin.reduce(values, None, where=where, initial=np.inf),
        np.fmax.reduce(values, None, where=where, initial=-np.inf),
    )
