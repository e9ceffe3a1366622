"""A dense or sparse matrix, on the whole picture or on each tile of it."""

import copy
import math
from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from gsnr.errors import InputError, check_choice
from gsnr.linalg.arrays import Constant, to_tensor
from gsnr.linalg.cg import EXACT, Effort
from gsnr.linalg.sparse import SparseMap
from gsnr.operators.base import WELL_CONDITIONED, Operator, picture_shape
from gsnr.operators.fingerprints import response_summary

PIXEL_ORDERS = ("row", "column")
_SVD_OPERATIONS = 3e10  # about five seconds on two cores; a larger matrix is inverted by iterating


class _Entries:
    """A real matrix with its products and, if it is small enough, its singular value decomposition."""

    def __init__(self, matrix: Any) -> None:
        sparse = scipy.sparse.issparse(matrix)
        matrix = scipy.sparse.csr_array(matrix, copy=True) if sparse else to_tensor(matrix).numpy(force=True)
        values = matrix.data if sparse else matrix
        if matrix.ndim != 2 or not np.isfinite(values).all() or not values.any():
            raise InputError("the matrix must be 2-D, finite and not all zero; check the file or the array")
        self.rows, self.columns = matrix.shape
        self.is_complex = np.iscomplexobj(values)
        self.is_single = values.dtype in (np.float32, np.complex64)
        if self.is_complex:
            matrix = (scipy.sparse.vstack if sparse else np.vstack)([matrix.real, matrix.imag])
        self._matrix = SparseMap(matrix) if sparse else Constant(torch.tensor(matrix))
        self.factorable = math.prod(matrix.shape) * min(matrix.shape) <= _SVD_OPERATIONS

    def times(self, x: Tensor) -> Tensor:
        return self._matrix(x) if isinstance(self._matrix, SparseMap) else x @ self._matrix.like(x).T

    def transposed_times(self, y: Tensor) -> Tensor:
        return self._matrix.transposed(y) if isinstance(self._matrix, SparseMap) else y @ self._matrix.like(y)

    @cached_property
    def factors(self) -> tuple[Constant, Constant, Constant]:
        """U, s and Vᵀ, without the singular values that are round-off in the matrix's own precision."""
        matrix = self._matrix
        dense = torch.from_numpy(matrix.matrix.toarray()) if isinstance(matrix, SparseMap) else matrix.value
        u, s, vt = torch.linalg.svd(dense.double(), full_matrices=False)
        rank = int((s > s[0] * (1e-6 if self.is_single else 1e-12)).sum())
        return Constant(u[:, :rank]), Constant(s[:rank]), Constant(vt[:rank].contiguous())


class Matrix(Operator):
    """y = A x, for a dense or sparse, real or complex matrix of any rank. Pictures are real.

    A has one column for each pixel of a channel, and then acts on each channel, or one for each value of the
    whole picture. With `block`, it measures each block x block tile, and y has one row per tile, in reading
    order. `order` says how pixels map to columns: "row" by rows (NumPy), "column" by columns (MATLAB).
    """

    def __init__(
        self, matrix: Any, shape: Sequence[int], block: int | None = None, order: str = "row"
    ) -> None:
        check_choice("pixel order", order, PIXEL_ORDERS)
        if block is not None and not (isinstance(block, Integral) and block > 0):
            raise InputError(f"the block is a side in pixels, a positive whole number, not {block}")
        self._entries, self.block, self.order = _Entries(matrix), block, order
        self.complex_measurements, self.direct = self._entries.is_complex, self._entries.factorable
        self.period = block or 1
        self._fit(shape)

    def _fit(self, shape: Sequence[int]) -> None:
        *lead, height, width = picture_shape(shape)
        self._tile = (self.block, self.block) if self.block else (height, width)
        pixels, rows, columns = math.prod(self._tile), self._entries.rows, self._entries.columns
        if height % self._tile[0] or width % self._tile[1]:
            padded = "x".join(str(math.ceil(size / self.period) * self.period) for size in (height, width))
            raise InputError(
                f"{height}x{width} is not a whole number of blocks; give the padded shape {padded}"
            )
        self.planar = columns == pixels
        if not self.planar and columns != math.prod(lead) * pixels:
            what = f"a {'block' if self.block else 'picture'} of {self._tile[0]}x{self._tile[1]}"
            hint = "transpose the matrix" if rows == pixels else "check the shape and the block size"
            raise InputError(f"the matrix has {columns} columns, but {what} has {pixels} pixels; {hint}")
        tiles: list[int] = [height * width // pixels] if self.block else []
        super().__init__(shape, (*(lead if self.planar else []), *tiles, rows))

    def _vectors(self, x: Tensor) -> Tensor:
        tiles = x.unflatten(-1, (-1, self._tile[1])).unflatten(-3, (-1, self._tile[0])).transpose(-3, -2)
        vectors = (tiles.mT if self.order == "column" else tiles).flatten(-2).flatten(-3, -2)
        vectors = vectors if self.planar else vectors.transpose(-3, -2).flatten(-2)
        return vectors if self.block else vectors.squeeze(-2)

    def _pictures(self, vectors: Tensor) -> Tensor:
        vectors = vectors if self.block else vectors.unsqueeze(-2)
        vectors = vectors if self.planar else vectors.unflatten(-1, (self.channels, -1)).transpose(-3, -2)
        by_columns = self.order == "column"
        tiles = (
            vectors.unflatten(-1, self._tile[::-1]).mT if by_columns else vectors.unflatten(-1, self._tile)
        )
        tiles = tiles.unflatten(-3, (self.shape[-2] // self._tile[0], -1)).transpose(-3, -2)
        return tiles.flatten(-2).flatten(-3, -2)

    def _real_rows(self, y: Tensor) -> Tensor:
        return torch.cat([y.real, y.imag], -1) if self.complex_measurements else y

    def forward(self, x: Tensor) -> Tensor:
        y = self._entries.times(self._vectors(x))
        return torch.complex(*y.chunk(2, -1)) if self.complex_measurements else y

    def backward(self, y: Tensor) -> Tensor:
        return self._pictures(self._entries.transposed_times(self._real_rows(y)))

    def inverse(self, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        if not self.direct:
            return super().inverse(y, damping, effort)
        u, s, vt = (factor.like(y) for factor in self._entries.factors)
        return self._pictures((self._real_rows(y) @ u / (s + damping / s)) @ vt)

    def null_part(self, x: Tensor) -> Tensor:
        if not self.direct:
            return super().null_part(x)
        vt = self._entries.factors[2].like(x)
        return x - self._pictures(self._vectors(x) @ vt.T @ vt)

    @cached_property
    def norm(self) -> float:
        return self._entries.factors[1].value[0].item() if self.direct else super().norm

    @property
    def amplifies(self) -> bool:
        return not self.direct or self._entries.factors[1].value[-1].item() < WELL_CONDITIONED * self.norm

    @property
    def nullity(self) -> int | None:
        if not self.direct:
            return None
        return self.size - self.size // self._entries.columns * len(self._entries.factors[1].value)

    def patch(self, height: int, width: int, top: int = 0, left: int = 0) -> Matrix | None:
        if not self.block:
            return None
        part = copy.copy(self)
        part._fit((*self.shape[:-2], height, width))
        return part

    def settings(self) -> dict[str, Any]:
        return {
            "kind": "matrix",
            "size": f"{self._entries.rows}x{self._entries.columns}",
            "tile": list(self._tile),
            "order": self.order,
            "matrix": response_summary(self._entries.times, self._entries.columns),
        }
