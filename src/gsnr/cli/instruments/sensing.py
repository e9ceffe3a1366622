"""Compressed sensing: a matrix or Hadamard patterns, whose measurements are vectors of bare numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

import gsnr
from gsnr.cli.instruments.base import Instrument, as_records
from gsnr.errors import InputError, check_whole
from gsnr.files import Picture, read_array, read_matrix
from gsnr.files.npy import write_npy


class _Sensing(Instrument):
    encodes = True

    @property
    def _axes(self) -> int:
        """Of one channel's measurements."""
        return 1

    @cached_property
    def _record(self) -> tuple[int, ...]:
        return self.operator(self.shape_behind(())).measured_shape[-self._axes :]

    def shape_behind(self, measured: tuple[int, ...]) -> tuple[int, ...]:
        if self.fixed_size is None:
            raise InputError(f"--{self.kind} needs the picture's size; add it as in --shape 48x64")
        return math.prod(measured[: -self._axes]), *self.fixed_size

    def read(self, path: Path) -> tuple[np.ndarray, Picture]:
        record, array = self._record, read_array(path)
        tiles = (*(side // self.period for side in self.fixed_size or ()), record[-1])
        flat = array.reshape(record) if self._axes == 2 and array.shape == tiles else array
        return as_records(path, array, _as_vectors(flat, record), record)

    def write(self, temporary: Path, pages: np.ndarray, truth: Picture, path: Path) -> None:
        pages = pages.reshape(len(pages), -1, *pages.shape[-self._axes :])
        write_npy(temporary, pages if len(pages) > 1 else pages[0] if pages.shape[1] > 1 else pages[0, 0])


@dataclass(frozen=True, kw_only=True)
class MatrixSensing(_Sensing):
    """
    Parameters
    ----------
    matrix
        A dense or sparse matrix with a row for each measurement. FILE.mat:NAME picks a variable.
    block
        The matrix measures each tile of this side.
    pixel_order
        How pixels map to the matrix's columns: by row (default, NumPy) or by column (MATLAB).
    """

    kind, readers = "matrix", {"matrix": read_matrix}
    matrix: str | None = None
    block: float | None = None
    pixel_order: Literal["row", "column"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("--block", self.block)

    @property
    def period(self) -> int:
        return int(self.block or 1)

    @property
    def _axes(self) -> int:
        return 2 if self.block else 1

    def operator(self, shape: tuple[int, ...]) -> gsnr.Operator:
        return gsnr.Matrix(
            self.arrays["matrix"], shape, self.period if self.block else None, self.pixel_order or "row"
        )

    def shape_behind(self, measured: tuple[int, ...]) -> tuple[int, ...]:
        channels, *size = super().shape_behind(measured)
        # Three columns for each pixel are the colours. Any other multiple is more likely a wrong --shape.
        pixels = self.period**2 if self.block else math.prod(size)
        return 3 if self.arrays["matrix"].shape[1] == 3 * pixels else channels, *size


@dataclass(frozen=True, kw_only=True)
class SinglePixel(_Sensing):
    """
    Parameters
    ----------
    hadamard
        Single-pixel sensing with this share of the Hadamard patterns.
    hadamard_order
        Which patterns come first. By default those with the fewest sign changes.
    """

    kind = "hadamard"
    hadamard: float = 1.0
    hadamard_order: Literal["sequency", "sylvester"] | None = None

    def operator(self, shape: tuple[int, ...]) -> gsnr.Operator:
        return gsnr.Hadamard(shape, self.hadamard, self.hadamard_order or "sequency")

    def crop(self, truth: np.ndarray, size: Sequence[int] | None = None) -> np.ndarray:
        from gsnr.linalg.transforms import hadamard_core

        return super().crop(
            truth, [next(filter(hadamard_core, range(side, 0, -1))) for side in truth.shape[-2:]]
        )


def _as_vectors(array: np.ndarray, record: tuple[int, ...]) -> np.ndarray | None:
    if array.ndim == len(record) + 2 and array.shape[2:] == record:
        return array
    # MATLAB has no vectors, keeps a block's measurements in a column, and puts channels last.
    array, sizes = array.squeeze(), tuple(size for size in record if size > 1)
    array = array[None] if array.ndim == len(sizes) else array
    if array.ndim != len(sizes) + 1:
        return None
    layouts = array, np.moveaxis(array, -1, 0), array.T, np.moveaxis(array.T, -1, 0)
    return next((one.reshape(1, -1, *record) for one in layouts if one.shape[1:] == sizes), None)
