"""Modes from the full n x n matrices: for small pictures, and the reference for the other back ends."""

import torch
from torch import Tensor

from gsnr.graphs.base import Graph
from gsnr.linalg.arrays import LinearMap
from gsnr.linalg.blocks import RANK_TOLERANCE
from gsnr.linalg.hardware import require_memory
from gsnr.linalg.ties import lowest, scatter
from gsnr.modes.base import Basis, restricted_eigh
from gsnr.operators.base import Operator

_COLUMNS_AT_ONCE = 256


def dense_matrix(apply: LinearMap, operator: Operator) -> Tensor:
    """The matrix, in double precision, of a linear map on the operator's pictures."""
    identity = torch.eye(
        operator.space.size, dtype=torch.complex128 if operator.space.is_complex else torch.float64
    )
    return torch.cat(
        [apply(part).flatten(1) for part in identity.view(-1, *operator.shape).split(_COLUMNS_AT_ONCE)]
    ).T


def seen_projector(operator: Operator) -> Tensor:
    """Pr = I − Pn as a matrix."""
    if operator.surrogate.direct:
        return torch.eye(operator.space.size) - dense_matrix(operator.null_part, operator)
    matrix = dense_matrix(operator.surrogate.forward, operator)
    if matrix.is_complex() and not operator.space.is_complex:
        matrix = torch.cat([matrix.real, matrix.imag])
    _, strengths, rows = torch.linalg.svd(matrix, full_matrices=False)
    rows = rows[strengths > strengths[0] * max(RANK_TOLERANCE, operator.tolerance, operator.threshold)]
    return rows.mH @ rows


def dense_basis(operator: Operator, graph: Graph, count: int | None) -> Basis:
    require_memory(
        72 * operator.space.size**2,
        f"the dense back end at n = {operator.space.size:,}",
        'use backend="filter"',
    )
    laplacian, seen = dense_matrix(graph, operator), seen_projector(operator)
    positions = torch.arange(operator.space.size)
    weights = scatter(positions, graph.seed)[None]
    values, vectors = (part[0] for part in restricted_eigh(laplacian[None], seen[None], graph.bound, weights))
    nullity = int((values < 1.5 * graph.bound).sum())
    kept = lowest(
        values[:nullity], scatter(positions[:nullity], graph.seed + 1), count or nullity, graph.bound
    )
    return Basis.of_vectors(values[: len(kept)], vectors[:, kept], operator.shape, nullity)
