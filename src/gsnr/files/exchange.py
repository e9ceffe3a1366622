"""Data Exchange, the HDF5 layout in which synchrotrons store tomographic scans."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gsnr.errors import InputError
from gsnr.files.containers import open_hdf5
from gsnr.files.failures import reading
from gsnr.files.limits import check_count

EXCHANGE_SUFFIXES = frozenset({".h5", ".hdf5", ".hdf", ".dx"})
_DATA = "exchange/data"


@dataclass(frozen=True, eq=False)
class Projections:
    """A scan in the file's own numbers."""

    values: np.ndarray  # (slices, views, detector)
    degrees: np.ndarray | None = None
    flat: np.ndarray | None = None  # (slices, detector), as is `dark`
    dark: np.ndarray | None = None


def is_exchange(path: Path) -> bool:
    if path.suffix.lower() not in EXCHANGE_SUFFIXES:
        return False
    with reading(path), open_hdf5(path, "save the sinograms as .npy") as file:
        return _DATA in file


def read_exchange(path: Path, choose: Callable[[int, int, int], slice]) -> Projections:
    """`choose` is told the slices, views and detector pixels before anything is read, and picks slices."""
    with reading(path), open_hdf5(path, "save the sinograms as .npy") as file:
        if _DATA not in file or file[_DATA].ndim != 3:
            raise InputError(f"{path} has no views × rows × columns in /{_DATA}; save it as Data Exchange")
        group, data = file["exchange"], file[_DATA]
        down = _row_axis(data)
        size = data.shape[down], data.shape[2]
        rows = choose(size[0], data.shape[1 - down], size[1])

        def field(name: str) -> np.ndarray | None:
            if name not in group or not group[name].size:
                return None
            frames, axis = group[name], _row_axis(group[name], down)
            if frames.ndim not in (2, 3) or (frames.shape[axis], frames.shape[-1]) != size:
                raise InputError(
                    f"{name} in {path} has shape {frames.shape}, but a view is {size[0]}x{size[1]}; "
                    "crop and bin them alike"
                )
            values = _rows_of(path, frames, axis, rows)
            return np.median(values, 1) if values.ndim == 3 else values

        flat, dark = field("data_white"), field("data_dark")
        if flat is not None and not np.mean(flat > (0 if dark is None else dark)) > 0.5:
            flat = None  # a placeholder, as beamlines write when no flats were taken
        return Projections(_rows_of(path, data, down, rows), _degrees(path, group), flat, dark)


def _text(dataset: Any, name: str) -> str:
    return str(np.ravel(dataset.attrs.get(name, "")).astype(str)[0]).lower()


def _row_axis(dataset: Any, usual: int = 1) -> int:
    axes = _text(dataset, "axes")
    return 0 if dataset.ndim == 2 else int(not axes.startswith("y")) if axes else usual


def _rows_of(path: Path, dataset: Any, axis: int, rows: slice) -> np.ndarray:
    count = len(range(dataset.shape[axis])[rows])
    check_count(path, (count, dataset.size // dataset.shape[axis]))
    return np.ascontiguousarray(dataset[*[slice(None)] * axis, rows].swapaxes(0, axis), np.float32)


def _degrees(path: Path, group: Any) -> np.ndarray | None:
    if "theta" not in group:
        return None
    check_count(path, group["theta"].shape)
    angles, units = np.ravel(group["theta"][()]).astype(np.float64), _text(group["theta"], "units")
    radians = units.startswith("rad") or (not units and np.ptp(angles) < 2 * np.pi + 0.1)
    return np.rad2deg(angles) if radians else angles
