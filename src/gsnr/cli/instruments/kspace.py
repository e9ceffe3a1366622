"""Cartesian MRI."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import gsnr
from gsnr.cli.instruments.base import Instrument, as_records, clear_unmeasured
from gsnr.errors import InputError
from gsnr.files import Picture, read_array, read_mask
from gsnr.files.npy import write_npy_picture


@dataclass(frozen=True, kw_only=True)
class CartesianScan(Instrument):
    """
    Parameters
    ----------
    kspace
        A mask file in which non-zero marks the samples of centred, orthonormal k-space.
    real
        The picture behind --kspace is real, not complex.
    """

    kind, encodes, readers = "kspace", True, {"kspace": read_mask}
    kspace: str | None = None
    real: bool = False

    @property
    def fixed_size(self) -> tuple[int, ...]:
        return super().fixed_size or self.arrays["kspace"].shape

    def operator(self, shape: tuple[int, ...]) -> gsnr.Operator:
        return gsnr.KSpace(shape, self.arrays["kspace"], self.real)

    def read(self, path: Path) -> tuple[np.ndarray, Picture]:
        sampled, array = self.arrays["kspace"], read_array(path)
        pages, picture = as_records(path, array, _as_kspace(path, array, sampled.shape), sampled.shape)
        kept, dropped = clear_unmeasured(path, pages, self.kspace, ~sampled, "samples")
        if kept[0] == 0 and dropped[0] == 0 and dropped[1] > kept[1]:
            raise InputError(
                f"{path} was not sampled where {self.kspace} says; centre the mask with fftshift"
            )
        return pages, picture

    def write(self, temporary: Path, pages: np.ndarray, truth: Picture, path: Path) -> None:
        write_npy_picture(temporary, Picture(pages))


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
