"""FITS, through astropy. Rows stay in the file's order, and the planes of a cube are channels."""

import gzip
import re
import warnings
from dataclasses import replace
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from gsnr.errors import InputError, import_extra
from gsnr.files.atomic import CheckedFile
from gsnr.files.hyperstack import Hyperstack
from gsnr.files.limits import check_size
from gsnr.files.metadata import Metadata
from gsnr.files.picture import Picture
from gsnr.files.samples import nearest
from gsnr.files.wcs import TABLES, resample_header, resample_table

FITS_SUFFIXES = (".fits", ".fit", ".fts")
_NAME = re.compile(r"(.+\.(?:fits?|fts)(?:\.gz|\.fz)?)(?::([^/\\]+))?", re.IGNORECASE)
_SCIENCE = ("SCI", "IMAGE", "FLUX", "DATA")
_STALE = ("BSCALE", "BZERO", "BLANK", "DATAMIN", "DATAMAX", "CHECKSUM", "DATASUM")


def is_fits(path: Path) -> bool:
    """By its name, which may end in an extension's, as in field.fits:SCI."""
    return bool(_NAME.fullmatch(str(path)))


def split_fits(path: Path) -> tuple[Path, str | None]:
    """The file, and the extension that its name asks for."""
    named = _NAME.fullmatch(str(path))
    return (Path(named[1]), named[2]) if named else (path, None)


def _chosen(path: Path, units: Any, wanted: str | None) -> int:
    """The number of the image that is meant. Weights and flags often lie beside it."""
    images = {n: unit.name for n, unit in enumerate(units) if unit.is_image and len(unit.shape) >= 2}
    images = {n: name for n, name in images.items() if name not in TABLES}
    if not images:
        raise InputError(f"{path} holds no image, only tables or spectra; give a file with one")
    if wanted is not None:
        found = [n for n, name in images.items() if wanted.upper() in (str(n), name)]
    else:
        found = [0] if 0 in images else [n for n, name in images.items() if name in _SCIENCE] or list(images)
    if len(found) != 1:
        problem = "several images" if found else f"no image {wanted}"
        listed = ", ".join(f"{n} {name}".strip() for n, name in list(images.items())[:12])
        raise InputError(f"{path} holds {problem}; choose from {listed}, as in {path}:{next(iter(images))}")
    return found[0]


def read_fits(path: Path, wanted: str | None = None) -> Picture:
    """In physical values, with NaN for each blank. `wanted` is an extension's name or number."""
    fits = import_extra("astropy.io.fits", "fits")
    with warnings.catch_warnings():
        # Real headers are full of small faults. Only missing data matter.
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "File may have been truncated")
        with fits.open(path, memmap=False, uint=False) as units:
            unit = units[number := _chosen(path, units, wanted)]
            check_size(path, unit.shape[-2], unit.shape[-1], prod(unit.shape[:-2]))
            values = np.asarray(unit.data, np.result_type(unit.data.dtype, np.float32).newbyteorder("="))
            carried = {
                "header": unit.header.copy(),
                "primary": units[0].header.copy() if number else None,
                "tables": [one.copy() for one in units if one.name in TABLES],
                "planes": values.shape[:-2],
            }
    stack = Hyperstack("fits", "", (), carried={"fits": carried})
    pixels = values.reshape(1, -1, *values.shape[-2:])
    return Picture(pixels, values.dtype, metadata=Metadata(stack), colour=False, encoding="linear")


def came_from_fits(picture: Picture) -> bool:
    return picture.hyperstack is not None and picture.hyperstack.kind == "fits"


def noting(picture: Picture, gaps: np.ndarray) -> Picture:
    """For a FITS file to come: the `gaps` (C, H, W) that it had."""
    if picture.hyperstack is None or not came_from_fits(picture):
        return picture
    carried = {"fits": picture.hyperstack.carried["fits"] | {"gaps": gaps}}
    return picture.with_metadata(stack=replace(picture.hyperstack, carried=carried))


def write_fits(path: Path, samples: np.ndarray, picture: Picture, compress: bool = False) -> None:
    """With the header that the picture came with, and its coordinates moved to the new pixels."""
    fits = import_extra("astropy.io.fits", "fits")
    values = np.moveaxis(samples[..., : picture.pixels.shape[1]], -1, 1)
    stack = picture.hyperstack if came_from_fits(picture) else None
    carried, metadata = stack.carried["fits"] if stack else {}, picture.metadata
    planes = carried.get("planes", ())
    if prod(planes) != prod(values.shape[:2]):
        planes = tuple(count for count in values.shape[:2] if count > 1)
    header = carried.get("header", fits.Header()).copy()
    for key in _STALE + ("BAYERPAT",) * picture.colour:
        header.remove(key, ignore_missing=True, remove_all=True)
    with warnings.catch_warnings(action="ignore"):
        header.add_history(f"Processed by {metadata.history or 'gsnr'}")
        tables = [table.copy() for table in carried.get("tables", ())]
        if stack and metadata.moved:
            resample_header(header, *metadata.grid)
            for table in tables:
                resample_table(table, *metadata.grid)
        data, primary = values.reshape(*planes, *values.shape[2:]), carried.get("primary")
        units = [fits.PrimaryHDU(data, header)]
        if primary is not None:
            units = [fits.PrimaryHDU(header=primary), fits.ImageHDU(data, header)]
        if (gaps := carried.get("gaps")) is not None:
            gaps = nearest(gaps, *data.shape[-2:]).astype(np.uint8)
            units.append(
                fits.ImageHDU(gaps.reshape(data.shape) if gaps.size == data.size else gaps, name="FILLED")
            )
        fits.HDUList([*units, *tables]).writeto(encoded := BytesIO(), output_verify="silentfix+ignore")
    with CheckedFile(path) as file:
        file.write(gzip.compress(encoded.getbuffer(), 1, mtime=0) if compress else encoded.getbuffer())
