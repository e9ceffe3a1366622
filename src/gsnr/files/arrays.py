"""Dense or sparse numbers from any file that can hold them."""

import re
from codecs import BOM_UTF8
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gsnr.errors import InputError
from gsnr.files.cfl import map_cfl
from gsnr.files.containers import read_mat, read_npz
from gsnr.files.failures import reading
from gsnr.files.fits import split_fits
from gsnr.files.limits import check_count, check_size
from gsnr.files.npy import check_numeric, map_npy
from gsnr.files.reader import PICTURE_SUFFIXES, read_picture
from gsnr.files.text import read_table

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_VARIABLE = re.compile(r"(.+\.(?:mat|npz)):([^/\\]+)", re.IGNORECASE)
_SPREADSHEETS = (".xlsx", ".xls", ".ods")


def is_drawing(path: str | Path) -> bool:
    """Whether the file holds a picture, and not bare numbers."""
    return file_of(path).suffix.lower() in PICTURE_SUFFIXES - {".npy"}


def file_of(spec: str | Path) -> Path:
    """The file that `spec` names, without any `:variable`."""
    named = _VARIABLE.fullmatch(str(spec))
    return split_fits(Path(named[1] if named else spec))[0]


def read_array(path: str | Path) -> np.ndarray:
    """The numbers in a file, as floats or complex numbers. `file.mat:name` picks a variable.

    Integers keep their values, except in a picture, whose range becomes 0..1. Text is always 2-D.
    """
    array = _load(path)
    if isinstance(array, np.ndarray):
        return array
    check_count(path, array.shape)
    return array.toarray()


def read_matrix(path: str | Path) -> np.ndarray | csr_array:
    """As `read_array`, for a finite 2-D matrix, which stays sparse if it was stored so."""
    matrix = _load(path)
    if matrix.ndim != 2:
        raise InputError(f"{path} has shape {matrix.shape}; a matrix has a row for each measurement")
    if not np.isfinite(matrix if isinstance(matrix, np.ndarray) else matrix.data).all():
        raise InputError(f"the matrix {path} holds NaN or infinity; replace them with numbers")
    return matrix


def _load(spec: str | Path) -> Any:
    path, named = file_of(spec), _VARIABLE.fullmatch(str(spec))
    name = named[2] if named else None
    with reading(path):
        array = _read_grey(Path(spec)) if is_drawing(path) else _decode(path, name)
        check_numeric(path, array)
        dtype = np.float64 if array.dtype.kind in "iu" else np.result_type(array.dtype, np.float32)
        if isinstance(array, np.ndarray):
            check_count(path, array.shape)
            return np.array(array, dtype, order="C", copy=isinstance(array, np.memmap) or None)
        from scipy.sparse import csr_array

        check_size(f"a side of the matrix {path}", 1, max(array.shape))
        # SciPy trusts stored indices, and a bad one would crash the process.
        if hasattr(array, "check_format"):
            array.check_format(full_check=True)
        return csr_array(array, dtype=dtype)


def _decode(path: Path, name: str | None) -> Any:
    suffix = path.suffix.lower()
    if suffix in _SPREADSHEETS:
        raise InputError(f"{path} is a spreadsheet; export the sheet as CSV")
    match suffix:
        case ".npy":
            return map_npy(path)
        case ".npz":
            return read_npz(path, name)
        case ".mat":
            return read_mat(path, name)
        case ".cfl":
            values = map_cfl(path).squeeze()
            return values if values.imag.any() else values.real  # BART has no other type for a mask or PSF
        case ".mtx":
            return _read_matrix_market(path)
    return read_table(path)


def _read_matrix_market(path: Path) -> Any:
    from scipy.io import mminfo, mmread

    # SciPy's parser crashes on a last line that is cut off before its line end.
    data = path.read_bytes().removeprefix(BOM_UTF8) + b"\n"
    # It also stops reading a number at a comma, without a word.
    if re.search(rb"^[^%,\n]*,", data, re.MULTILINE):
        raise InputError(
            f"{path} has commas among its numbers; write decimal points and separate with spaces"
        )
    check_count(path, [mminfo(BytesIO(data))[2] or 1])
    return mmread(BytesIO(data), spmatrix=False)


def _read_grey(path: Path) -> np.ndarray:
    picture = read_picture(path)
    pages, channels = picture.pixels.shape[:2]
    if pages > 1:
        raise InputError(f"{path} has {pages} pages; save the one that you need as a file of its own")
    if channels > 1 and (picture.pixels != picture.pixels[:, :1]).any():
        raise InputError(f"{path} is in colour; save it as a grey picture")
    if picture.alpha is not None and picture.alpha.min() < 1:
        raise InputError(f"{path} is partly transparent; flatten it onto black")
    # A signed type's zero maps to mid-grey, which would put a pedestal under a kernel.
    if picture.dtype.kind == "i":
        return picture.to_samples(picture.dtype)[0, :, :, 0]
    return picture.pixels[0, 0]
