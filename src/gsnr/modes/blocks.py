"""Exact modes in O(n log n) time and O(n) memory, for an operator and a graph that one transform splits."""

from functools import cache

import numpy as np
import scipy
import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.graphs.base import Graph
from gsnr.linalg.arrays import Constant, LinearMap
from gsnr.linalg.blocks import Blocks
from gsnr.linalg.hardware import require_memory
from gsnr.linalg.sparse import SparseMap
from gsnr.linalg.ties import TIE, lowest, scatter
from gsnr.modes.base import Basis, check_count
from gsnr.modes.groups import EveryMode, GroupModes
from gsnr.operators.base import Operator

BYTES_PER_ENTRY = 56  # of a kept mode: in its block, then with positions, both ways round, in two precisions
_MODES_AT_ONCE = 4096  # so that transposing their vectors stays in the cache


def shared_blocks(operator: Operator, graph: Graph) -> tuple[Blocks, Tensor] | None:
    """The operator's blocks and the graph's eigenvalues in the same transform, if there is one."""
    blocks = operator.surrogate.blocks
    symbol = None if blocks is None else graph.symbol(blocks.transform, *operator.space.sides)
    return None if blocks is None or symbol is None else (blocks.across(operator.space.channels), symbol)


def _ceiling(blocks: Blocks, symbol: Tensor, graph: Graph, count: int) -> tuple[float, int]:
    """A value that at least `count` modes lie under, and the most that one group can have under it.

    Both follow from interlacing: λ_j ≤ μ_j ≤ λ_{j+r} in a group that measures r directions.
    """
    width = blocks.index.shape[1]
    unrestricted = symbol.numpy().take(
        blocks.index.numpy() % symbol.numel() if blocks.channels > 1 else blocks.index.numpy()
    )
    if graph.coupling is not None:
        unrestricted *= np.linalg.eigvalsh(graph.coupling.numpy()).repeat(width // blocks.channels)
    unrestricted.sort()
    above = unrestricted[np.arange(width) >= blocks.ranks.numpy()[:, None]]
    above.partition(count - 1)
    ceiling = float(above[count - 1] + 10 * TIE * graph.bound)
    return ceiling, int((unrestricted.min(0) <= ceiling).sum())


def _columns(blocks: Blocks) -> Tensor:
    """For each group, which of the distinct blocks it has."""
    alike, column = blocks.alike, torch.empty(len(blocks.index), dtype=torch.int64)
    return column.index_put_((alike,), torch.arange(alike.shape[1]))


def _ranked(
    modes: GroupModes, graph: Graph, count: int, ceiling: float, shape: tuple[int, ...]
) -> tuple[Tensor, LinearMap, LinearMap]:
    """The `count` lowest eigenvalues, and S and Sᵀ for them."""
    blocks, width = modes.blocks, len(modes.vectors)
    column = _columns(blocks)
    # The modes stay in the order of their groups, so that applying them walks the spectrum in order.
    group, rank = (modes.values <= ceiling).T[column].nonzero(as_tuple=True)
    values = modes.values[rank, column[group]]
    by_smoothness = lowest(values, scatter(group * width + rank, graph.seed + 1), count, graph.bound)
    kept = torch.zeros(len(values), dtype=torch.bool).index_fill_(0, by_smoothness, True)
    group, rank = group[kept], rank[kept]
    chosen, table = (rank * modes.values.shape[1] + column[group]).numpy(), modes.vectors.flatten(1).numpy()
    vectors, positions = np.empty((count, width)), np.empty((count, width), np.int32)
    for first in range(0, count, _MODES_AT_ONCE):
        chunk = slice(first, first + _MODES_AT_ONCE)
        vectors[chunk], positions[chunk] = table.take(chosen[chunk], 1).T, blocks.index[group[chunk]].numpy()
    starts = np.arange(count + 1, dtype=np.int32 if count * width < 2**31 else np.int64) * width
    entries = vectors.ravel(), positions.ravel(), starts
    in_spectrum = SparseMap(scipy.sparse.csr_array(entries, shape=(count, blocks.index.numel())))
    order, transform = Constant((kept.cumsum(0) - 1)[by_smoothness]), blocks.transform
    back = Constant(torch.empty_like(order.value).index_copy_(0, order.value, torch.arange(count)))

    def analyze(x: Tensor) -> Tensor:
        return in_spectrum(transform.forward(x).flatten(1)).gather(1, order.like(x).expand(len(x), -1))

    def synthesize(a: Tensor) -> Tensor:
        spectrum = in_spectrum.transposed(a.gather(1, back.like(a).expand(len(a), -1)))
        return transform.inverse(spectrum.reshape(-1, *shape))

    return torch.from_numpy(np.sort(values[kept].numpy())), analyze, synthesize


def block_basis(operator: Operator, graph: Graph, count: int | None) -> Basis:
    shared = shared_blocks(operator, graph)
    if shared is None:
        raise InputError('no transform splits this operator and graph into blocks; use backend="auto"')
    blocks, symbol = shared
    nullity, width, shape = blocks.nullity, blocks.index.shape[1], operator.shape
    check_count(None, nullity)
    wanted, depth = min(count or nullity, nullity), width - int(blocks.ranks.min())
    require_memory(
        BYTES_PER_ENTRY * width * wanted,
        f"a basis of {wanted:,} modes",
        'use backend="filter", or fewer modes',
    )
    if wanted < nullity:
        ceiling, most = _ceiling(blocks, symbol, graph, wanted)
        modes = GroupModes.solve(blocks, symbol, graph, min(depth, most))
        return Basis(*_ranked(modes, graph, wanted, ceiling, shape), nullity)

    # A solver only weights all the modes, so they are ranked when a coefficient is first asked for.
    modes, ceiling = GroupModes.solve(blocks, symbol, graph, depth), 1.5 * graph.bound
    ranked = cache(lambda: _ranked(modes, graph, nullity, ceiling, shape))
    values = modes.values.numpy() if blocks.repeats is None else modes.values[:, _columns(blocks)].numpy()
    return Basis(
        torch.from_numpy(np.sort(values[values <= ceiling])),
        lambda x: ranked()[1](x),
        lambda a: ranked()[2](a),
        nullity,
        EveryMode(modes, graph.bound),
    )
