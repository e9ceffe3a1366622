"""A real sparse matrix and its transpose, applied to tensors on any device."""

import warnings
from functools import cached_property, partial

import scipy
import torch
from torch import Tensor

from gsnr.linalg.arrays import Constant, LinearMap, apply_linear, by_parts


def _to_torch(matrix: scipy.sparse.csr_array) -> Constant:
    parts = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch calls its CSR layout beta
        return Constant(torch.sparse_csr_tensor(*parts, size=matrix.shape, check_invariants=False))  # type: ignore


def _multiply(matrix: Constant, x: Tensor) -> Tensor:
    vectors = x.reshape(-1, x.shape[-1])
    if len(vectors) <= 4:  # a few products beat transposing the vectors to and fro
        products = [torch.mv(matrix.like(x), vector.contiguous()) for vector in vectors]
        product = products[0] if len(products) == 1 else torch.stack(products)
    else:
        product = (matrix.like(x) @ vectors.T.contiguous()).T
    return product.reshape(*x.shape[:-1], -1)


class SparseMap:
    """Multiplies the last axis of a tensor by a SciPy sparse matrix, with gradients."""

    def __init__(self, matrix: scipy.sparse.sparray) -> None:
        self.matrix = scipy.sparse.csr_array(matrix, dtype=float)
        self.matrix.sum_duplicates()  # also sorts each row, as torch requires

    @cached_property
    def _maps(self) -> tuple[LinearMap, LinearMap]:
        forward, back = (partial(_multiply, _to_torch(each)) for each in (self.matrix, self.matrix.T.tocsr()))
        return partial(by_parts, forward), partial(by_parts, back)

    def __call__(self, x: Tensor) -> Tensor:
        return apply_linear(*self._maps, x)

    def transposed(self, x: Tensor) -> Tensor:
        return apply_linear(*self._maps[::-1], x)

    def along(self, x: Tensor, axis: int, transposed: bool = False) -> Tensor:
        """The product along another axis, laid out so that nothing is copied twice."""
        columns = x.movedim(axis, 0)
        product = (self.transposed if transposed else self)(columns.reshape(len(columns), -1).T)
        return product.T.reshape(-1, *columns.shape[1:]).movedim(0, axis)
