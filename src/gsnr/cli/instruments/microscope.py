"""The PSFs that --blur names, and the optics and voxels of a microscope."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
from cyclopts import Parameter, Token

import gsnr
from gsnr.cli.instruments.base import RECORD_SUFFIXES, Instrument, flag
from gsnr.errors import InputError
from gsnr.files import Picture, clean_psf, encode_picture, file_of, read_array
from gsnr.files.hyperstack import Hyperstack
from gsnr.files.kernel import Kernels, read_kernels

WIDEFIELD, AUTO = "widefield", "auto"
_AUTO_IN_3D = "auto:3d"
_OPTICS = ("na", "wavelength", "index")
_SAME_VOXEL = 0.05


def _words(_: type, tokens: Sequence[Token]) -> str | tuple[str, ...]:
    return tokens[0].value if len(tokens) == 1 else tuple(token.value for token in tokens)


class _Unvalidated:
    """Once anything has imported pydantic, the parser checks values with it, and one word is no tuple."""

    @staticmethod
    def __get_pydantic_core_schema__(*_: object) -> dict[str, str]:
        return {"type": "any"}


if TYPE_CHECKING:
    type Repeatable = str | tuple[str, ...] | None
else:  # the parser keeps every occurrence only of an option that is typed as a tuple
    Repeatable = Annotated[tuple[str, ...], Parameter(converter=_words, negative=()), _Unvalidated]


def _listed(value: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value or ()


def _read_psfs(specs: str | tuple[str, ...]) -> list[Kernels]:
    return [] if specs in (WIDEFIELD, AUTO, _AUTO_IN_3D) else [read_kernels(spec) for spec in _listed(specs)]


def _numbers(name: str, text: str | tuple[str, ...] | None, example: str) -> tuple[float, ...]:
    try:
        numbers = tuple(float(word) for part in _listed(text) for word in re.split("[xX×,]", part))
    except ValueError:
        numbers = (0,)
    if not all(0 < number < np.inf for number in numbers):
        raise InputError(f"{flag(name)} is in nm, as in {example}, not {text!r}")
    return numbers


def _typed(numbers: Sequence[float], separator: str = "x") -> str:
    return separator.join(f"{number:.5g}" for number in numbers)


@dataclass(frozen=True, kw_only=True)
class Microscope(Instrument):
    """What an instrument that blurs knows of its PSFs. A 3-D one makes each z-stack one volume."""

    readers: ClassVar = {"blur": _read_psfs}
    blur: str | tuple[str, ...] | None = None
    na: float | None = None
    wavelength: str | tuple[str, ...] | None = None
    index: float | None = None
    voxel: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in (name for name in _OPTICS if getattr(self, name) is not None and self.blur != WIDEFIELD):
            raise InputError(f"{flag(name)} needs --blur {WIDEFIELD}, given once; add it, or drop both")
        if self.voxel is not None and (self.blur is None or len(self._voxel) not in (2, 3)):
            raise InputError("--voxel needs --blur, and is ZxYxX in nm, as in 300x130x130")
        if self.blur == WIDEFIELD and self.period > 1:
            raise InputError(f"--blur {WIDEFIELD} and --scale do not combine; give the PSF as a file")

    @property
    def _voxel(self) -> tuple[float, ...]:
        return _numbers("voxel", self.voxel, "300x130x130")

    @cached_property
    def _cleaned(self) -> list[tuple[np.ndarray, list[str]]]:
        """Each PSF, and what is to be said of it."""
        if self.blur == WIDEFIELD:
            return [self._computed(one) for one in self._optics()]
        cleaned = [clean_psf(kernel) for kernels in self.arrays.get("blur", ()) for kernel in kernels.each]
        if len({psf.ndim for psf, _ in cleaned}) > 1:
            raise InputError("one PSF is 3-D and another is flat; give the same kind for every channel")
        return cleaned

    def _optics(self) -> tuple[float, ...]:
        """The wavelengths, once it is sure that nothing else is missing."""
        if missing := [flag(name) for name in ("na", "wavelength", "voxel") if getattr(self, name) is None]:
            raise InputError(
                f"--blur {WIDEFIELD} needs {' and '.join(missing)}, which no file states; give that too"
            )
        return _numbers("wavelength", self.wavelength, "461")

    def _computed(self, wavelength: float) -> tuple[np.ndarray, list[str]]:
        assert self.na is not None
        # No dry lens has an NA above 1, and no water lens one above 1.27.
        usual, medium = (
            (1.0, "air") if self.na < 1 else (1.333, "water") if self.na <= 1.27 else (1.515, "oil")
        )
        psf = gsnr.widefield_psf(self.na, wavelength, self.index or usual, self._voxel)
        index = f"index {self.index:g}" if self.index else f"{medium} (if not, give --index)"
        return psf, [f"NA {self.na:g}", f"{wavelength:g} nm", index, f"voxels of {_typed(self._voxel)} nm"]

    @property
    def dimensions(self) -> int:
        if self.blur == WIDEFIELD:
            return len(self._voxel) or 3
        if self.blur == _AUTO_IN_3D:
            return 3
        return max((one.ndim for kernels in self.arrays.get("blur", ()) for one in kernels.each), default=2)

    @property
    def notes(self) -> dict[str, str]:
        names = ["PSF"] if len(self._cleaned) == 1 else [f"PSF {n + 1}" for n in range(len(self._cleaned))]
        return {name: ", ".join(said) for name, (_, said) in zip(names, self._cleaned, strict=True) if said}

    def psfs(self, space: gsnr.Space) -> Sequence[np.ndarray | str]:
        """One for all channels of the `space`, or one for each."""
        if self.blur in (AUTO, _AUTO_IN_3D):
            return [AUTO]
        psfs = [psf for psf, _ in self._cleaned]
        if len(psfs) not in (1, space.channels):
            option = "--wavelength" if self.blur == WIDEFIELD else "--blur"
            raise InputError(
                f"there are {len(psfs)} PSFs, but the picture has {space.channels} "
                f"channel{'s' * (space.channels > 1)}; give {option} once, or once for each channel"
            )
        if not space.is_volume and self.blur != WIDEFIELD:
            return psfs
        # No light from within a volume travels further than its side, and the rest would only cost time.
        reaches = [side - 1 if space.is_volume else (side - 1) // 2 for side in space.sides]
        return [
            psf[
                *(
                    slice(max(taps // 2 - most, 0), taps // 2 + most + 1)
                    for taps, most in zip(psf.shape, reaches, strict=True)
                )
            ]
            for psf in psfs
        ]

    def space(self, shape: tuple[int, ...]) -> gsnr.Space:
        spacing = self._voxel if len(self._voxel) == 3 == self.dimensions else None
        return gsnr.Space(shape, spacing=spacing, dimensions=self.dimensions)

    def completed(self, picture: Picture) -> Self:
        if self.blur == AUTO and picture.hyperstack and "Z" in picture.hyperstack.axes and picture.depth > 1:
            return replace(self, blur=_AUTO_IN_3D).completed(picture)
        if self.blur is None or self.dimensions == 2:
            return self
        stack = picture.hyperstack or Hyperstack("plain", "", ())
        voxel, stated = self._voxel or stack.voxel, {}
        if self.blur == WIDEFIELD:
            if picture.depth > 1 and len(voxel) == 2:
                raise InputError("the file does not state the distance between slices; give --voxel ZxYxX")
            voxel = voxel if picture.depth > 1 else voxel[-2:]
            stated = {
                "na": stack.na,
                "index": stack.index,
                "wavelength": _typed(stack.wavelengths, ",") or None,
            }
        for own in (kernels.voxel for kernels in self.arrays["blur"] if self.period == 1):
            if len(own) == len(voxel) == 3 and not np.allclose(own, voxel, _SAME_VOXEL):
                raise InputError(
                    f"the PSF has voxels of {_typed(own)} nm, but the stack has {_typed(voxel)}; "
                    "resample the PSF, or if the stack's are stated wrongly give --voxel"
                )
        changes: Any = {name: value for name, value in stated.items() if getattr(self, name) is None}
        changes["voxel"] = _typed(voxel) or None
        return (
            self
            if all(getattr(self, name) == changes[name] for name in changes)
            else replace(self, **changes)
        )

    def gathered(self, picture: Picture) -> np.ndarray:
        if self.completed(picture).dimensions == 2:
            return picture.pixels
        if picture.depth == 1:
            along = picture.hyperstack.axes if picture.hyperstack and len(picture.pixels) > 1 else ""
            found = f"its pages run along {along}, not along Z" if along else "it has a single slice"
            raise InputError(
                f"the PSF is 3-D, but the picture is no z-stack: {found}; "
                "set its slices under Image > Properties in ImageJ, or give a flat PSF"
            )
        return picture.volumes()

    def open(self, path: Path) -> Picture:
        if (
            self.dimensions == 3
            and file_of(path).suffix.lower() in RECORD_SUFFIXES
            and (array := read_array(path)).ndim == 3
        ):
            return Picture.from_samples(array[..., None])  # with a 3-D PSF, bare numbers are Z, Y, X
        return super().open(path)

    def write(self, temporary: Path, pages: np.ndarray, truth: Picture, path: Path) -> None:
        if pages.ndim == 5:
            return encode_picture(temporary, truth.with_pixels(pages), path)
        return super().write(temporary, pages, truth, path)
