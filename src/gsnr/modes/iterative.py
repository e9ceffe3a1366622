"""A few explicit modes of any operator, by LOBPCG inside the null space."""

import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from gsnr.errors import ConvergenceError
from gsnr.graphs.base import Graph
from gsnr.linalg import chebyshev
from gsnr.linalg.arrays import LinearMap
from gsnr.linalg.hardware import require_memory
from gsnr.linalg.ties import lowest, scatter, settle
from gsnr.modes.base import Basis
from gsnr.modes.dense import dense_basis
from gsnr.operators.base import Operator

_ROUNDS, _STEPS_PER_ROUND = 40, 10
_ROOM = 5  # LOBPCG breaks down in a space of fewer dimensions than this many blocks


def iterative_basis(operator: Operator, graph: Graph, count: int | None) -> Basis:
    # A block solver, because ARPACK misses copies of a repeated eigenvalue. Spare vectors speed it up.
    from scipy.sparse.linalg import lobpcg

    count = count or operator.space.size
    width, size, bound = count + max(8, count // 4), operator.space.size, graph.bound
    if _ROOM * width > size:  # the vectors are then about as large as the matrix
        return dense_basis(operator, graph, count)
    require_memory(160 * size * width, f"a basis of {count:,} modes", 'use backend="filter", or fewer modes')

    def shifted(x: Tensor) -> Tensor:
        unseen = operator.null_part(x)
        return operator.null_part(graph(unseen)) + 2 * bound * (x - unseen)

    def preconditioner(shift: float) -> LinearMap:
        """About (T + shift)⁻¹, with as many terms as it takes to resolve the shift."""
        series = chebyshev.coefficients(lambda mu: 1 / (mu + shift), bound, round(4 * (bound / shift) ** 0.5))

        def apply(x: Tensor) -> Tensor:
            unseen = operator.null_part(x)
            solved = chebyshev.evaluate(lambda v: operator.null_part(graph(v)), bound, series, unseen)
            return solved + (x - unseen) / (2 * bound)

        return apply

    def on_columns(apply: LinearMap) -> Callable[[np.ndarray], np.ndarray]:
        return lambda block: (
            apply(operator.space.batch(block.T.reshape(-1, *operator.shape))[0]).flatten(1).numpy().T
        )

    room = _ROOM * width
    known_to_be_roomy = (operator.nullity or 0) >= room
    start = scatter(torch.arange(size * (width if known_to_be_roomy else room)), graph.seed) - 0.5
    unseen = on_columns(operator.null_part)(start.reshape(-1, size).numpy().T)
    if not known_to_be_roomy and np.linalg.eigvalsh(unseen.conj().T @ unseen)[0] < 1e-9 * size:
        return _whole(operator, graph, unseen, on_columns(shifted), count)  # these span the null space

    vectors, shift, tolerance = unseen[:, :width], bound / 20, bound * max(1e-9, 10 * operator.tolerance)
    for _ in range(_ROUNDS):
        # It warns of the spare vectors, which need not converge.
        with warnings.catch_warnings(action="ignore"):
            values, vectors = lobpcg(
                on_columns(shifted), vectors, M=on_columns(preconditioner(shift)), tol=tolerance / 10,
                maxiter=_STEPS_PER_ROUND, largest=False,
            )  # fmt: skip
        shift = max(values[count - 1], 1e-4 * bound)
        residuals = on_columns(shifted)(vectors[:, :count]) - vectors[:, :count] * values[:count]
        if np.linalg.norm(residuals, axis=0).max() < tolerance:
            return _settled(operator, graph, values, vectors, count, operator.nullity)
    raise ConvergenceError('the iterative back end did not converge; use backend="filter" or "dense"')


def _whole(operator: Operator, graph: Graph, spanning: np.ndarray, shifted: Callable, count: int) -> Basis:
    basis, strengths, _ = np.linalg.svd(spanning, full_matrices=False)
    basis = basis[:, strengths**2 >= 1e-9 * operator.space.size]
    values, rotation = (
        np.linalg.eigh(basis.conj().T @ shifted(basis)) if basis.size else (np.empty(0), np.eye(0))
    )
    return _settled(operator, graph, values, basis @ rotation, count, len(values))


def _settled(
    operator: Operator, graph: Graph, found: np.ndarray, columns: np.ndarray, count: int, nullity: int | None
) -> Basis:
    values, weights = torch.tensor(found), scatter(torch.arange(operator.space.size), graph.seed)
    vectors = settle(values[None], torch.tensor(columns)[None], weights[None], graph.bound)[0]
    kept = lowest(values, scatter(torch.arange(len(values)), graph.seed + 1), count, graph.bound)
    return Basis.of_vectors(values[: len(kept)], vectors[:, kept], operator.shape, nullity)
