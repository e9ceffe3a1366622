"""Measurements that are bare numbers: from the layouts that users save to (pages, C, ...), and back."""

from pathlib import Path

import numpy as np

from gsnr.errors import InputError
from gsnr.files import Picture, read_array
from gsnr.files.npy import write_npy, write_npy_picture
from gsnr.jobs.instrument import Instrument

RECORD_SUFFIXES = frozenset({".npy", ".npz", ".mat", ".mtx", ".csv", ".tsv", ".txt", ".dat"})


def read_records(path: Path, instrument: Instrument) -> np.ndarray:
    record = instrument.record_shape
    array = read_array(path)
    arranged = _as_kspace(path, array, record) if instrument.kspace else _as_vectors(array, instrument)
    if arranged is None:
        raise InputError(
            f"{path} has shape {array.shape}, but these options measure {record} in each channel; "
            "check them against the instrument"
        )
    return arranged


def write_records(path: Path, pages: np.ndarray, instrument: Instrument) -> None:
    """Write an .npy file from measurements with a leading axis of pages."""
    if instrument.kspace:
        write_npy_picture(path, Picture(pages))
        return
    pages = pages.reshape(len(pages), -1, *pages.shape[-2 if instrument.block else -1 :])
    write_npy(path, pages if len(pages) > 1 else pages[0] if pages.shape[1] > 1 else pages[0, 0])


def _as_vectors(array: np.ndarray, instrument: Instrument) -> np.ndarray | None:
    record = instrument.record_shape
    if array.ndim == len(record) + 2 and array.shape[2:] == record:
        return array
    if instrument.block and instrument.fixed_size:
        grid = tuple(side // int(instrument.block) for side in instrument.fixed_size)
        array = array.reshape(record) if array.shape == (*grid, record[1]) else array
    # MATLAB has no vectors, keeps a block's measurements in a column, and puts channels last.
    array, sizes = array.squeeze(), tuple(size for size in record if size > 1)
    if array.ndim == len(sizes):
        array = array[None]
    if array.ndim != len(sizes) + 1:
        return None
    for channels_first in (array, np.moveaxis(array, -1, 0), array.T, np.moveaxis(array.T, -1, 0)):
        if channels_first.shape[1:] == sizes:
            return channels_first.reshape(1, -1, *record)
    return None


def _as_kspace(path: Path, array: np.ndarray, size: tuple[int, ...]) -> np.ndarray | None:
    if not np.iscomplexobj(array) and array.shape[-1:] == (2,) and array.ndim > 2:
        array = array[..., 0] + 1j * array[..., 1]
    if array.ndim == 4 and array.shape[1:3] == size:
        pages = np.moveaxis(array, -1, 1)
    elif array.ndim in (2, 3) and array.shape[:2] == size:
        pages = np.moveaxis(np.atleast_3d(array), -1, 0)[None]
    elif array.ndim == 3 and array.shape[1:] == size:
        pages = array[None]
    else:
        return None
    if not np.iscomplexobj(pages) and pages.any():
        raise InputError(f"{path} holds real numbers, but k-space is complex; save it with its phase")
    magnitudes = np.nan_to_num(np.abs(pages[0, 0]))
    if magnitudes[0, 0] > 2 * magnitudes[size[0] // 2, size[1] // 2] and magnitudes.argmax() == 0:
        raise InputError(f"the k-space in {path} peaks in its corner; centre it, and its mask, with fftshift")
    return pages
