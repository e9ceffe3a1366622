"""Instruments whose measurements are a picture: blur, alone or ahead of a sampler."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

import gsnr
from gsnr.cli.instruments.base import Instrument, clear_unmeasured
from gsnr.errors import InputError, check_whole
from gsnr.files import Picture, clean_psf, read_kernel, read_mask


@dataclass(frozen=True, kw_only=True)
class Blurring(Instrument):
    """
    Parameters
    ----------
    blur
        Blurred by this PSF: a file or gaussian:SIGMA. Combines with --scale, --bayer or --missing.
    border
        What lies beyond the frame of a blurred picture. By default the scene goes on, unknown.
    """

    kind, readers = "blur", {"blur": read_kernel}
    blur: str | None = None
    border: Literal["unknown", "mirror", "periodic"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.border and self.blur is None:
            raise InputError("--border needs --blur; add it, or drop both")

    @cached_property
    def _psf(self) -> tuple[np.ndarray, list[str]]:
        return clean_psf(self.arrays["blur"])

    @property
    def notes(self) -> dict[str, str]:
        return {"PSF": ", ".join(self._psf[1])} if self.blur and self._psf[1] else {}

    @property
    def mixes(self) -> bool:
        return self.kind in ("blur", "scale")

    def sampler(self, shape: tuple[int, ...]) -> gsnr.Operator | None:
        """What follows the blur."""
        return None

    def operator(self, shape: tuple[int, ...]) -> gsnr.Operator:
        sampler = self.sampler(shape)
        if sampler and self.blur is None:
            return sampler
        blur = gsnr.Blur(sampler.space if sampler else shape, self._psf[0], self.border or "unknown")
        return sampler @ blur if sampler else blur


def _kernel(text: str) -> np.ndarray | str:
    """A bare word that is no file is a kernel's name, right or misspelt."""
    return text if text.isalpha() and not Path(text).is_file() else read_kernel(text)


@dataclass(frozen=True, kw_only=True)
class Scaling(Blurring):
    """
    Parameters
    ----------
    scale
        Down-sampled by this whole factor.
    kernel
        The filter of --scale: bicubic (default), box, gaussian:SIGMA or a file.
    """

    kind, readers = "scale", Blurring.readers | {"kernel": _kernel}
    scale: float | None = None  # a float, since the parser would round 2.5 to an integer without a word
    kernel: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("--scale", self.scale, 2)

    @property
    def period(self) -> int:
        return int(self.scale or 1)

    def sampler(self, shape: tuple[int, ...]) -> gsnr.Operator:
        return gsnr.Downsample(shape, self.period, self.arrays.get("kernel", "bicubic"))


@dataclass(frozen=True, kw_only=True)
class Mosaic(Blurring):
    """
    Parameters
    ----------
    bayer
        A colour mosaic with this top-left 2x2: RGGB, BGGR, GRBG or GBRG.
    """

    kind = "bayer"
    bayer: str = ""

    def sampler(self, shape: tuple[int, ...]) -> gsnr.Operator:
        return gsnr.Bayer(shape, self.bayer)

    def shape_behind(self, measured: tuple[int, ...]) -> tuple[int, ...]:
        return 3, *super().shape_behind(measured)[1:]

    def read(self, path: Path) -> tuple[np.ndarray, Picture]:
        pages, picture = super().read(path)
        return _mosaic(path, pages, self.bayer), picture


@dataclass(frozen=True, kw_only=True)
class Missing(Blurring):
    """
    Parameters
    ----------
    missing
        A mask file in which non-zero marks a missing pixel.
    """

    kind, readers = "missing", Blurring.readers | {"missing": read_mask}
    missing: str | None = None

    @property
    def fixed_size(self) -> tuple[int, ...]:
        return super().fixed_size or self.arrays["missing"].shape

    def sampler(self, shape: tuple[int, ...]) -> gsnr.Operator:
        return gsnr.Mask(shape, ~self.arrays["missing"])

    def read(self, path: Path) -> tuple[np.ndarray, Picture]:
        (pages, picture), holes = super().read(path), self.arrays["missing"]
        clear_unmeasured(path, pages, self.missing, holes, "missing pixels")
        if picture.alpha is not None and picture.alpha.min(where=~holes, initial=1) == 1:
            picture = replace(picture, alpha=np.ones_like(picture.alpha))  # filled holes must show
        return pages, picture


@dataclass(frozen=True, kw_only=True)
class Noisy(Instrument):
    """Every pixel was measured as it is."""

    kind = "denoise"

    def operator(self, shape: tuple[int, ...]) -> gsnr.Operator:
        return gsnr.Denoising(shape)


def is_grey(pages: np.ndarray) -> bool:
    return pages.shape[1] == 3 and all(np.array_equal(pages[:, 0], pages[:, other]) for other in (1, 2))


def _mosaic(path: Path, pages: np.ndarray, pattern: str) -> np.ndarray:
    """One channel, also from a mosaic that was saved as grey RGB, or with each pixel in its own colour."""
    if pages.shape[1] == 1 or is_grey(pages):
        return pages[:, :1]
    if pages.shape[1] == 3:
        sites = [pages[..., row::2, column::2].any((0, 2, 3)) for row in (0, 1) for column in (0, 1)]
        if all(lit.sum() <= 1 for lit in sites):
            found = "".join("RGB"[lit.argmax()] if lit.any() else "?" for lit in sites)
            if any(colour not in ("?", given) for colour, given in zip(found, pattern.upper(), strict=False)):
                raise InputError(f"the colours of {path} lie as {found}, not as {pattern}; correct --bayer")
            return pages.sum(1, keepdims=True)
    raise InputError(f"{path} has {pages.shape[1]} values at each pixel, so it is no mosaic; give the mosaic")
