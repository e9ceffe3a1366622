"""BART's pair of files: complex floats in `.cfl`, first axis fastest, and their shape in `.hdr`."""

import math
import re
from pathlib import Path

import numpy as np

from gsnr.errors import InputError
from gsnr.files.atomic import CheckedFile, write_bytes
from gsnr.files.failures import damaged
from gsnr.files.limits import check_count

AXES, COILS, SETS, SLICES = 16, 3, 4, 13  # BART gives each axis a fixed meaning; the first three are space
_TITLE = "# Dimensions"
_TYPE = np.dtype("<c8")


def map_cfl(path: Path) -> np.ndarray:
    """A read-only view, with all of BART's axes."""
    if not (header := path.with_suffix(".hdr")).is_file():
        raise InputError(f"{path} needs {header.name} beside it, which holds its shape; copy both")
    if not (found := re.search(rf"{_TITLE}\s*\n([ \d]+)", header.read_text(errors="replace"))):
        raise damaged(header, "no dimensions")
    shape = [int(word) for word in found[1].split()]
    check_count(path, [2, *shape])
    if path.stat().st_size != _TYPE.itemsize * math.prod(shape):
        raise damaged(path, f"not the size that {header.name} states")
    return np.memmap(path, _TYPE, "r", shape=(*shape, *[1] * (AXES - len(shape))), order="F")


def write_cfl(temporary: Path, planes: np.ndarray, path: Path) -> None:
    """Fill the file that will be `path` with (slices, coils, up to three axes), and write its header."""
    header, shape = path.with_suffix(".hdr"), [*planes.shape[2:], *[1] * (AXES + 2 - planes.ndim)]
    if header.exists() and _TITLE.encode() not in header.read_bytes():
        raise InputError(f"{path} needs {header}, which is another program's file; write somewhere else")
    shape[SLICES], shape[COILS] = planes.shape[:2]
    with CheckedFile(temporary) as file:
        for plane in planes.reshape(-1, *planes.shape[2:]):
            file.write(plane.astype(_TYPE).tobytes("F"))
    write_bytes(header, f"{_TITLE}\n{' '.join(map(str, shape))}\n".encode(), overwrite=True)
