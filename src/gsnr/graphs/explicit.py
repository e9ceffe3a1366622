"""A user's own Laplacian."""

import math
from typing import Any

import numpy as np
import scipy.sparse
from torch import Tensor

from gsnr.errors import InputError
from gsnr.graphs.base import Graph
from gsnr.linalg.arrays import to_tensor
from gsnr.linalg.sparse import SparseMap


class Laplacian(Graph):
    """A symmetric matrix, sparse or dense, over one channel's pixels or all values, in row-major order."""

    name = "given"

    def __init__(self, matrix: Any, shape: tuple[int, ...]) -> None:
        if not scipy.sparse.issparse(matrix):
            matrix = to_tensor(matrix).numpy(force=True)
        pixels, values = math.prod(shape[-2:]), math.prod(shape)
        if matrix.shape not in ((pixels, pixels), (values, values)) or np.iscomplexobj(matrix):
            raise InputError(f"the Laplacian must be real and {pixels}x{pixels}, but is {matrix.shape}")
        matrix = scipy.sparse.csr_array(matrix, dtype=float)
        self.bound = float(abs(matrix).sum(axis=1).max())  # Gershgorin's
        if not 0 < self.bound < math.inf or matrix.diagonal().min() < 0:
            raise InputError("the Laplacian must be finite and non-zero, with no negative degree: use D − A")
        if abs(matrix - matrix.T).max() > 1e-6 * self.bound:
            raise InputError("the Laplacian is not symmetric; pass its symmetric part (L + Lᵀ) / 2")
        self.planar = matrix.shape[0] == pixels
        self.shape = tuple(shape[-2:] if self.planar else shape)
        self._map = SparseMap((matrix + matrix.T) / 2)

    def __call__(self, x: Tensor) -> Tensor:
        return self._map(x.flatten(-len(self.shape))).reshape(x.shape)

    def check(self, shape: tuple[int, ...]) -> None:
        if shape[-len(self.shape) :] != self.shape:
            raise InputError(f"the Laplacian is for pictures of shape {self.shape}, but this needs {shape}")
