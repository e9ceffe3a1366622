"""A dense or sparse matrix, on the whole picture or on each tile of it."""

import copy
import math
from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import scipy
import torch
from torch import Tensor

from gsnr.errors import InputError, check_choice
from gsnr.linalg.arrays import Constant, Data, as_real, to_tensor
from gsnr.linalg.krylov import EXACT, Effort
from gsnr.linalg.sparse import SparseMap
from gsnr.operators.base import WELL_CONDITIONED, Operator, Structure, response_summary
from gsnr.space import Shape, Space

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
    """y = A x, on real pictures.

    Parameters
    ----------
    matrix
        A: dense or sparse, real or complex, of any rank. It has one column for each pixel of a channel, and
        then acts on each channel, or one for each value of the whole picture.
    shape
        That of a picture, or its `Space`.
    block
        If given, A measures each tile of this side, and y has one row for each tile, in reading order.
    order
        How pixels map to columns: "row" by rows (NumPy), or "column" by columns (MATLAB).
    """

    def __init__(
        self, matrix: Data | scipy.sparse.sparray, shape: Shape, block: int | None = None, order: str = "row"
    ) -> None:
        check_choice("pixel order", order, PIXEL_ORDERS)
        if block is not None and not (isinstance(block, Integral) and block > 0):
            raise InputError(f"the block is a side in pixels, a positive whole number, not {block}")
        self._entries, self.block, self.order = _Entries(matrix), block, order
        self.direct = self._entries.factorable
        self._fit(shape)

    def _fit(self, shape: Shape) -> None:
        *lead, height, width = Space.real_planes(shape).shape
        period = self.block or 1
        self._tile = (self.block, self.block) if self.block else (height, width)
        pixels, rows, columns = math.prod(self._tile), self._entries.rows, self._entries.columns
        if height % self._tile[0] or width % self._tile[1]:
            padded = "x".join(str(math.ceil(size / period) * period) for size in (height, width))
            raise InputError(
                f"{height}x{width} is not a whole number of blocks; give the padded shape {padded}"
            )
        channelwise = columns == pixels
        if not channelwise and columns != math.prod(lead) * pixels:
            what = f"a {'block' if self.block else 'picture'} of {self._tile[0]}x{self._tile[1]}"
            hint = "transpose the matrix" if rows == pixels else "check the shape and the block size"
            raise InputError(f"the matrix has {columns} columns, but {what} has {pixels} pixels; {hint}")
        tiles: list[int] = [height * width // pixels] if self.block else []
        structure = Structure(channelwise, period=period, complex_measurements=self._entries.is_complex)
        super().__init__(shape, (*(lead if channelwise else []), *tiles, rows), structure)

    def _vectors(self, x: Tensor) -> Tensor:
        tiles = x.unflatten(-1, (-1, self._tile[1])).unflatten(-3, (-1, self._tile[0])).transpose(-3, -2)
        vectors = (tiles.mT if self.order == "column" else tiles).flatten(-2).flatten(-3, -2)
        vectors = vectors if self.structure.channelwise else vectors.transpose(-3, -2).flatten(-2)
        return vectors if self.block else vectors.squeeze(-2)

    def _pictures(self, vectors: Tensor) -> Tensor:
        vectors = vectors if self.block else vectors.unsqueeze(-2)
        if not self.structure.channelwise:
            vectors = vectors.unflatten(-1, (self.space.channels, -1)).transpose(-3, -2)
        tiles = vectors.unflatten(-1, self._tile if self.order == "row" else self._tile[::-1])
        tiles = tiles if self.order == "row" else tiles.mT
        tiles = tiles.unflatten(-3, (self.shape[-2] // self._tile[0], -1)).transpose(-3, -2)
        return tiles.flatten(-2).flatten(-3, -2)

    def forward(self, x: Tensor) -> Tensor:
        y = self._entries.times(self._vectors(x))
        return torch.complex(*y.chunk(2, -1)) if self._entries.is_complex else y

    def backward(self, y: Tensor) -> Tensor:
        return self._pictures(self._entries.transposed_times(as_real(y, -1)))

    def inverse(self, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        if not self.direct:
            return super().inverse(y, damping, effort)
        u, s, vt = (factor.like(y) for factor in self._entries.factors)
        return self._pictures((as_real(y, -1) @ u / (s + damping / s)) @ vt)

    def null_part(self, x: Tensor) -> Tensor:
        if not self.direct:
            return super().null_part(x)
        vt = self._entries.factors[2].like(x)
        return x - self._pictures(self._vectors(x) @ vt.T @ vt)

    @cached_property
    def norm(self) -> float:
        return self._entries.factors[1].value[0].item() if self.direct else super().norm

    @property
    def ill_conditioned(self) -> bool:
        return not self.direct or self._entries.factors[1].value[-1].item() < WELL_CONDITIONED * self.norm

    @property
    def nullity(self) -> int | None:
        if not self.direct:
            return None
        return self.space.size - self.space.size // self._entries.columns * len(
            self._entries.factors[1].value
        )

    def patch(self, sides: Sequence[int], corner: Sequence[int] = (0, 0)) -> Matrix | None:
        if not self.block:
            return None
        part = copy.copy(self)
        part._fit(self.space.resized(sides))
        return part

    def settings(self) -> dict[str, Any]:
        return {
            "kind": "matrix",
            "size": f"{self._entries.rows}x{self._entries.columns}",
            "tile": list(self._tile),
            "order": self.order,
            "matrix": response_summary(self._entries.times, self._entries.columns),
        }
