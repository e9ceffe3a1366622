"""Instruments whose measurements are a picture: blur, alone or ahead of a sampler."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

import gsnr
from gsnr.cli.instruments.base import Instrument, clear_unmeasured
from gsnr.cli.instruments.microscope import Microscope, Repeatable
from gsnr.errors import InputError, check_scale
from gsnr.files import Picture, read_kernel, read_mask


@dataclass(frozen=True, kw_only=True)
class Blurring(Microscope):
    """
    Parameters
    ----------
    blur
        Blurred by this PSF: a file, gaussian:SIGMA, disc:RADIUS, motion:LENGTH,ANGLE, widefield to compute
        it, or auto to estimate it. A 3-D one makes a z-stack one volume. Repeat it for each channel. Combines
        with --scale, --bayer or --missing.
    border
        What lies beyond the frame of a blurred picture. By default the scene goes on, unknown.
    na
        The objective's numerical aperture, for --blur widefield. By default the file's.
    wavelength
        The emission in nm, for --blur widefield; repeat it for each channel. By default the file's.
    index
        The immersion's refractive index, for --blur widefield. By default the file's, or what suits the NA.
    voxel
        The voxel's sides in nm, as ZxYxX. By default the file's.
    """

    kind = "blur"
    blur: Repeatable = None
    border: Literal["unknown", "mirror", "periodic"] | None = None
    na: float | None = None
    wavelength: Repeatable = None
    index: float | None = None
    voxel: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.border and self.blur is None:
            raise InputError("--border needs --blur; add it, or drop both")

    @property
    def mixes(self) -> bool:
        return self.kind in ("blur", "scale")

    def sampler(self, space: gsnr.Space) -> gsnr.Operator | None:
        """What follows the blur."""
        return None

    def operator(self, shape: tuple[int, ...]) -> gsnr.Operator:
        sampler = self.sampler(space := self.space(shape))
        if sampler and self.blur is None:
            return sampler
        space = sampler.space if sampler else space
        if len(psfs := self.psfs(space)) == 1:
            return self._blurred(sampler, space, psfs[0])
        if sampler and not sampler.structure.channelwise:
            raise InputError(f"--{self.kind} takes one PSF for all colours; give --blur once")
        sampler, space = sampler and sampler.with_channels(1), replace(space, shape=(1, *space.sides))
        return gsnr.ByChannel([self._blurred(sampler, space, psf) for psf in psfs])

    def _blurred(
        self, sampler: gsnr.Operator | None, space: gsnr.Space, psf: np.ndarray | str
    ) -> gsnr.Operator:
        blur = gsnr.Blur(space, psf, self.border or "unknown")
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
        Down-sampled by this factor, such as 1.5 or 4, up to 64.
    kernel
        The filter of --scale: bicubic (default), box, auto to estimate it, a shape as for --blur, or a file.
    """

    kind, readers = "scale", Blurring.readers | {"kernel": _kernel}
    scale: float = 2.0
    kernel: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_scale("--scale", self.scale)

    @property
    def period(self) -> int:
        return math.ceil(self.scale)

    def side_behind(self, measured: int) -> int:
        return round(measured * self.scale)

    def measurable(self, side: int) -> int:
        most = max(1, math.ceil(side / self.scale))
        return self.side_behind(most - (most > 1 and self.side_behind(most) > side))

    def sampler(self, space: gsnr.Space) -> gsnr.Operator:
        return gsnr.Downsample(space, self.scale, self.arrays.get("kernel", "bicubic"))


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

    def sampler(self, space: gsnr.Space) -> gsnr.Operator:
        return gsnr.Bayer(space, self.bayer)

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

    def sampler(self, space: gsnr.Space) -> gsnr.Operator:
        return gsnr.Mask(space, np.broadcast_to(~self.arrays["missing"], space.sides))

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
