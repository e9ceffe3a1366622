"""NumPy's own files, never through pickle."""

from pathlib import Path

import numpy as np

from gsnr.errors import InputError
from gsnr.files.atomic import CheckedFile
from gsnr.files.limits import check_count, check_size
from gsnr.files.picture import Picture


def map_npy(path: Path) -> np.ndarray:
    """A read-only view. Mapping checks the declared size against the file's, and reads nothing."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        if "Python objects" not in str(error):
            raise
        raise InputError(f"{path} holds pickled objects; save a plain array of numbers") from error
    check_count(path, array.shape)
    check_numeric(path, array)
    return array


def check_numeric(name: object, array: np.ndarray) -> None:
    if array.dtype.kind not in "biufc":
        raise InputError(f"{name} holds values of type {array.dtype}; save a plain array of numbers")


def read_npy_picture(path: Path) -> Picture:
    array = map_npy(path)
    if array.ndim not in (2, 3, 4):
        raise InputError(f"{path} has shape {array.shape}; a picture is HxW, HxWxC or pages x HxWxC")
    samples = array if array.ndim == 4 else np.atleast_3d(array)[None]
    pages, height, width, channels = samples.shape
    plane = min(width, channels)
    unlikely = array.ndim == 3 and (height <= plane // 2 or height != width == channels)
    if plane > 4 and (height <= 4 or unlikely):
        raise InputError(
            f"{path} has shape {array.shape}, which looks channels-first or like a stack; "
            "save it with four axes, as pages x HxWxC"
        )
    check_size(path, height, width, pages * channels)
    return Picture.from_samples(samples)


def write_npy_picture(path: Path, picture: Picture) -> None:
    array = np.moveaxis(picture.pixels, 1, -1)
    if len(array) == 1:  # a grey stack keeps its channel axis, or it would read back as HxWxC
        array = array[0] if array.shape[3] > 1 else array[0, ..., 0]
    write_npy(path, array)


def write_npy(path: Path, array: np.ndarray) -> None:
    with CheckedFile(path) as file:
        np.save(file, np.ascontiguousarray(array), allow_pickle=False)
