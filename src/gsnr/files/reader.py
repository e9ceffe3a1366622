"""Picks a picture's decoder from its first bytes, since downloads often carry the wrong suffix."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gsnr.errors import InputError
from gsnr.files.failures import reading
from gsnr.files.fits import FITS_SUFFIXES, is_fits, read_fits, split_fits
from gsnr.files.netpbm import read_netpbm
from gsnr.files.nifti import SIGNATURE as NIFTI, read_nifti
from gsnr.files.npy import read_npy_picture
from gsnr.files.picture import Picture
from gsnr.files.pillow import read_with_pillow
from gsnr.files.png import read_png
from gsnr.files.raw import is_raw
from gsnr.files.tiff_reader import read_tiff

PICTURE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".pgm", ".ppm", ".pnm", ".npy"}
    | {".nii", ".gz", ".fz", *FITS_SUFFIXES}
)

_READERS: dict[bytes, Callable[[Path], Picture]] = {
    rb"\x89PNG": read_png,
    rb"\xff\xd8\xff": partial(read_with_pillow, format_name="JPEG"),
    rb"II[*+]\x00|MM\x00[*+]": read_tiff,
    rb"BM": partial(read_with_pillow, format_name="BMP"),
    rb"RIFF....WEBP": partial(read_with_pillow, format_name="WEBP"),
    rb"GIF8": partial(read_with_pillow, format_name="GIF"),
    rb"P[2356]\s": read_netpbm,
    rb"\x93NUMPY": read_npy_picture,
    rb"SIMPLE  =": read_fits,
    NIFTI: read_nifti,
}


def read_picture(path: str | Path) -> Picture:
    """The picture that a viewer shows, at full precision. NaN and infinity are left to the caller."""
    path, extension = split_fits(Path(path))
    with reading(path):
        if is_fits(path):  # which may be in gzip, as NIfTI is
            return read_fits(path, extension)
        # Most RAW files are TIFF inside, and would be read as their thumbnail.
        if is_raw(path):
            raise InputError(f"{path} is a camera RAW file; restore it to a .tif first, and use that here")
        with path.open("rb") as file:
            start = file.read(12)
        for signature, read in _READERS.items():
            if re.match(signature, start, re.DOTALL):
                return read(path)
    raise InputError(
        f"{path} is not PNG, JPEG, TIFF, BMP, WebP, GIF, PGM, PPM, FITS, NIfTI or .npy; convert it to one"
    )
