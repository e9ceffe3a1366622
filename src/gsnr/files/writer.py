"""Writes a picture in the format that its suffix names, or says what that format would lose."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from gsnr.errors import InputError
from gsnr.files.atomic import atomic_output, check_destination
from gsnr.files.cfl import write_cfl
from gsnr.files.colour_tags import only_for_png
from gsnr.files.fits import FITS_SUFFIXES, is_fits, write_fits
from gsnr.files.netpbm import write_netpbm
from gsnr.files.nifti import write_nifti
from gsnr.files.npy import write_npy_picture
from gsnr.files.picture import Picture
from gsnr.files.pillow import write_with_pillow
from gsnr.files.pillow_metadata import exif_block
from gsnr.files.png import write_png
from gsnr.files.tiff_writer import write_tiff


@dataclass(frozen=True)
class _Format:
    """What a format of one page of unsigned integers can hold."""

    write: Callable[[Path, np.ndarray, Picture], None]
    bits: int
    channels: tuple[int, ...] = (1, 3)
    alpha: bool = False
    profiles: tuple[int, ...] = ()
    """The numbers of channels for which it keeps a colour profile."""
    longest_side: int = 2**31 - 1
    longest_block: float = math.inf
    """The bytes of EXIF, XMP or IPTC that it has room for."""


_JPEG = _Format(
    partial(write_with_pillow, format_name="JPEG"),
    8,
    profiles=(1, 3),
    longest_side=65500,
    longest_block=65500,
)
_NARROW_FORMATS = {
    # A million is libpng's own limit.
    ".png": _Format(write_png, 16, alpha=True, profiles=(1, 3), longest_side=10**6),
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".webp": _Format(
        partial(write_with_pillow, format_name="WEBP"), 8, alpha=True, profiles=(3,), longest_side=16383
    ),
    ".bmp": _Format(partial(write_with_pillow, format_name="BMP"), 8),
    ".pgm": _Format(write_netpbm, 16, channels=(1,)),
    ".ppm": _Format(write_netpbm, 16),
    ".pnm": _Format(write_netpbm, 16),
}
_WIDE_FORMATS: dict[str, Callable[[Path, np.ndarray, Picture], None]] = {
    ".tif": write_tiff,
    ".tiff": write_tiff,
    ".nii": write_nifti,
    ".gz": partial(write_nifti, compress=True),
    **dict.fromkeys(FITS_SUFFIXES, write_fits),
}
WRITABLE_SUFFIXES = frozenset({*_NARROW_FORMATS, *_WIDE_FORMATS, ".npy", ".cfl"})

# Ringing and noise take a few floats this far past 0..1. Data in other units go further, or in bulk.
_MAX_OVERSHOOT = 0.5
_MAX_MEAN_OVERSHOOT = 0.05
# Floats that all lie below this would keep fewer than 8 of the 16 bits.
_MIN_PEAK = 2**-8


def check_writable(path: str | Path, picture: Picture, *, overwrite: bool = False) -> None:
    """Raise what `write_picture` would, so that a command can refuse before long work.

    Pass the input, or `with_pixels(np.broadcast_to(0.0, shape))` for a result of another shape.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in WRITABLE_SUFFIXES:
        raise InputError(f"cannot write {path}; end its name in {', '.join(sorted(WRITABLE_SUFFIXES))}")
    check_destination(path, overwrite=overwrite)
    if suffix not in (".png", ".npy") and only_for_png(picture.metadata.colour_tags):
        raise InputError(f"{path} cannot hold the colours that the cICP tag states, such as HDR; write .png")
    if suffix in _NARROW_FORMATS and (loss := _loss(_NARROW_FORMATS[suffix], picture)):
        remedy = ".tif or .npy" if _loss(_NARROW_FORMATS[".png"], picture) else ".png or .tif"
        raise InputError(f"{path} cannot hold {loss}; write {remedy} instead")


def write_picture(path: str | Path, picture: Picture, *, overwrite: bool = False) -> None:
    """Write atomically, with the depth, alpha and metadata of the file that the picture came from."""
    with atomic_output(path, overwrite=overwrite) as temporary:
        encode_picture(temporary, picture, Path(path))


def encode_picture(temporary: Path, picture: Picture, path: Path) -> None:
    """Fill the file that `atomic_output(path)` yields."""
    check_writable(path, picture, overwrite=True)
    suffix = path.suffix.lower()
    if suffix == ".npy":
        write_npy_picture(temporary, picture)
        return
    if suffix == ".cfl":
        write_cfl(temporary, picture.pixels, path)
        return
    narrow = _NARROW_FORMATS.get(suffix)
    dtype = picture.dtype
    if dtype.kind in "fc":
        dtype = np.dtype(np.uint16) if narrow else np.finfo(dtype).dtype
    picture = replace(
        picture, pixels=_real(picture.pixels), alpha=picture.alpha if not narrow or narrow.alpha else None
    )
    if dtype.kind != "f" and not np.isfinite([picture.pixels.min(), picture.pixels.max()]).all():
        raise InputError(f"{path} cannot hold NaN or infinity as integers; write .npy instead")
    write = narrow.write if narrow else _WIDE_FORMATS[suffix]
    write = partial(write_fits, compress=suffix == ".gz") if is_fits(path) else write
    write(temporary, picture.to_samples(dtype), picture)


def _real(pixels: np.ndarray) -> np.ndarray:
    return np.abs(pixels) if np.iscomplexobj(pixels) else pixels


def _loss(target: _Format, picture: Picture) -> str | None:
    pages, channels, height, width = picture.pixels.shape
    is_float = picture.dtype.kind in "fc"
    if pages > 1:
        return f"{pages} pages"
    if channels not in target.channels:
        return f"{channels} channels"
    if channels > 1 and not picture.colour:
        return f"{channels} channels that are not red, green and blue"
    if max(height, width) > target.longest_side:
        return f"a side of more than {target.longest_side} pixels"
    if picture.dtype.kind == "i" or (16 if is_float else 8 * picture.dtype.itemsize) > target.bits:
        return f"{picture.dtype} samples"
    if picture.alpha is not None and not target.alpha and picture.alpha.min() < 1:
        return "transparency"
    if picture.icc_profile and channels not in target.profiles:
        return "a colour profile"
    blocks = {"EXIF": exif_block(picture), "XMP": picture.metadata.xmp, "IPTC": picture.metadata.iptc}
    for name, block in blocks.items():
        if len(block) > target.longest_block:
            return f"{len(block):,} bytes of {name}"
    return _range_loss(_real(picture.pixels)) if is_float else None


def _range_loss(pixels: np.ndarray) -> str | None:
    finite = np.isfinite(pixels)
    low, high = pixels.min(where=finite, initial=np.inf), pixels.max(where=finite, initial=-np.inf)
    fits = low >= -_MAX_OVERSHOOT and high <= 1 + _MAX_OVERSHOOT and not 0 < high < _MIN_PEAK
    if fits and (low < 0 or high > 1):
        outside = pixels[finite & ((pixels < 0) | (pixels > 1))]
        fits = np.abs(outside - outside.clip(0, 1)).sum() <= _MAX_MEAN_OVERSHOOT * pixels.size
    return None if fits else f"values from {low:.3g} to {high:.3g}, as its 16 bits span 0..1"
