"""Files that hold named variables: `.npz`, and MATLAB's `.mat` in both of its layouts."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from gsnr.errors import InputError, TooLargeError
from gsnr.files.limits import MAX_SAMPLES, check_count

_NUMERIC_CLASSES = {"double", "single", "logical", "sparse"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def read_npz(path: Path, name: str | None) -> Any:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        if name is None and {"format", "shape", "data"} <= set(archive.files):
            from scipy.sparse import load_npz

            _check_unpacked_size(path, archive, archive.files)
            return load_npz(path)
        name = _choose(path, archive.files, name)
        _check_unpacked_size(path, archive, [name])
        return archive[name]


def read_mat(path: Path, name: str | None) -> Any:
    from scipy.io import loadmat, matlab, whosmat

    with path.open("rb") as file:
        if matlab.matfile_version(file)[0] == 2:
            return _read_hdf5_mat(path, name)
        variables = {key: (shape, kind) for key, shape, kind in whosmat(file) if kind in _NUMERIC_CLASSES}
        name = _choose(path, variables, name)
        shape, kind = variables[name]
        # A sparse logical matrix is listed as logical.
        check_count(path, [max(shape)] if kind in ("sparse", "logical") else shape)
        array = loadmat(file, variable_names=[name], spmatrix=False)[name]
    # MATLAB stores whole doubles as small integers. SciPy's mat_dtype would also drop imaginary parts.
    return array.astype(np.float64) if kind == "double" and array.dtype.kind in "iu" else array


def open_hdf5(path: Path, otherwise: str) -> Any:
    """The h5py File. `otherwise` is a remedy for those who cannot have h5py."""
    try:
        import h5py
    except ImportError as error:
        raise InputError(
            f"{path} is an HDF5 file, which needs h5py, and h5py is not installed; "
            f"run gsnr on Python 3.14, or {otherwise}"
        ) from error
    return h5py.File(path, "r")


def _read_hdf5_mat(path: Path, name: str | None) -> Any:
    with open_hdf5(path, "save the file with MATLAB's -v7") as file:
        classes = {key: np.array(file[key].attrs.get("MATLAB_class", ""), str).item() for key in file}
        variable = file[_choose(path, [key for key in classes if classes[key] in _NUMERIC_CLASSES], name)]
        if "MATLAB_sparse" not in variable.attrs:
            # An empty variable stores its shape in place of data.
            check_count(path, [0] if variable.attrs.get("MATLAB_empty") else variable.shape)
            return _values(path, variable).T  # HDF5 lists MATLAB's axes in reverse
        from scipy.sparse import csc_array

        starts = _values(path, variable["jc"])
        shape = (int(variable.attrs["MATLAB_sparse"]), len(starts) - 1)
        if "data" not in variable:
            return csc_array(shape)
        return csc_array((_values(path, variable["data"]), _values(path, variable["ir"]), starts), shape)


def _values(path: Path, dataset: Any) -> np.ndarray:
    check_count(path, dataset.shape)
    values = dataset[()]
    return values["real"] + 1j * values["imag"] if values.dtype.names else values


def _check_unpacked_size(path: Path, archive: Any, names: Collection[str]) -> None:
    sizes = [
        entry.file_size for entry in archive.zip.infolist() if entry.filename.removesuffix(".npy") in names
    ]
    if sum(sizes) > 8 * MAX_SAMPLES:
        raise TooLargeError(f"{path} unpacks to more than {8 * MAX_SAMPLES // 10**9} GB; split it")


def _choose(path: Path, names: Collection[str], wanted: str | None) -> str:
    if not names:
        raise InputError(f"{path} holds no array of numbers; save one outside any struct or cell")
    first = next(iter(names))
    if wanted is None and len(names) == 1:
        return first
    if wanted is not None and wanted in names:
        return wanted
    problem = "several arrays" if wanted is None else f"no array named {wanted!r}"
    raise InputError(f"{path} holds {problem}; choose from {', '.join(names)}, as in {path}:{first}")
