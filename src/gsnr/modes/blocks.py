"""Exact modes in O(n log n) time and O(n) memory, for an operator and a graph that one transform splits."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.graphs.base import Graph
from gsnr.linalg.arrays import Constant
from gsnr.linalg.blocks import Blocks
from gsnr.linalg.memory import require_memory
from gsnr.linalg.sparse import SparseMap
from gsnr.linalg.ties import TIE, lowest, scatter
from gsnr.modes.base import Basis, check_count, restricted_eigh
from gsnr.operators.base import Operator

_VALUES_AT_ONCE = 2**18  # entries of the blocks in one chunk, which then stays in the cache
_BYTES_PER_ENTRY = 40  # of a kept mode: its values and positions, both ways round and in two precisions


def shared_blocks(operator: Operator, graph: Graph) -> tuple[Blocks, Tensor] | None:
    """The operator's blocks and the graph's eigenvalues in the same transform, if there is one."""
    blocks = operator.twin.blocks
    symbol = blocks and graph.symbol(blocks.transform, *operator.shape[-2:])
    return None if blocks is None or symbol is None else (blocks.across(operator.channels), symbol)


def _ceiling(blocks: Blocks, symbol: Tensor, graph: Graph, count: int) -> tuple[float, int]:
    """A value that at least `count` modes lie under, and how many can: by interlacing, λ_j ≤ μ_j ≤ λ_{j+r}."""
    width = blocks.index.shape[1]
    strengths = (
        torch.ones(blocks.channels) if graph.coupling is None else torch.linalg.eigvalsh(graph.coupling)
    )
    spatial = symbol.flatten()[blocks.index[:, : width // blocks.channels]]
    unrestricted = np.sort((strengths[:, None] * spatial[:, None]).flatten(1).numpy())
    ranks = (blocks.rows.norm(dim=-1) > blocks.floor).sum(1, keepdim=True).numpy()
    ceiling = (
        np.partition(unrestricted[np.arange(width) >= ranks], count - 1)[count - 1] + 10 * TIE * graph.bound
    )
    return float(ceiling), int((unrestricted <= ceiling).sum())


def _candidates(
    blocks: Blocks, symbol: Tensor, graph: Graph, ceiling: float
) -> list[tuple[Tensor, Tensor, Tensor]]:
    """For each chunk of groups, the modes under the ceiling: eigenvalues, vectors and group * b + rank."""
    groups, width = blocks.index.shape
    workers = torch.get_num_threads()
    step = max(1, min(_VALUES_AT_ONCE // width**2, math.ceil(groups / workers)))

    def solve(first: int) -> tuple[Tensor, Tensor, Tensor]:
        chunk = slice(first, first + step)
        laplacian = blocks.matrices(symbol, graph.coupling, chunk)
        weights = scatter(blocks.index[chunk], graph.seed)
        values, vectors = restricted_eigh(laplacian, blocks.seen(chunk), graph.bound, weights)
        group, rank = (values <= ceiling).nonzero(as_tuple=True)
        return values[group, rank], vectors[group, :, rank], (first + group) * width + rank

    # A batched eigh runs on one thread, so the chunks share out the cores.
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(solve, range(0, groups, step)))


def block_basis(operator: Operator, graph: Graph, count: int | None) -> Basis:
    shared = shared_blocks(operator, graph)
    if shared is None:
        raise InputError('no transform splits this operator and graph into blocks; use backend="auto"')
    blocks, symbol = shared
    nullity, width = blocks.nullity, blocks.index.shape[1]
    check_count(None, nullity)
    count = min(count or nullity, nullity)
    ceiling, most = _ceiling(blocks, symbol, graph, count)
    needed = width * (8 * most + _BYTES_PER_ENTRY * count)
    require_memory(needed, f"a basis of {count:,} modes", 'use backend="filter", or fewer modes')

    chunks = _candidates(blocks, symbol, graph, ceiling)
    values, names = (torch.cat([chunk[part] for chunk in chunks]) for part in (0, 2))
    by_smoothness = lowest(values, scatter(names, graph.seed + 1), count, graph.bound)
    kept = torch.zeros(len(values), dtype=torch.bool).index_fill_(0, by_smoothness, True)
    masks = kept.split([len(chunk[0]) for chunk in chunks])
    vectors = torch.cat([chunk[1][mask] for chunk, mask in zip(chunks, masks, strict=True)])
    del chunks
    # The modes stay in the order of their groups, so that applying them walks the spectrum in order.
    positions = blocks.index.int()[names[kept] // width]
    starts = np.arange(count + 1) * width
    starts = starts.astype(np.int32) if count * width < 2**31 else starts
    entries = vectors.flatten().numpy(), positions.flatten().numpy(), starts
    in_spectrum = SparseMap(scipy.sparse.csr_array(entries, shape=(count, operator.size)))
    order = Constant((kept.cumsum(0) - 1)[by_smoothness])
    back = Constant(torch.empty_like(order.value).index_copy_(0, order.value, torch.arange(count)))

    def analyze(x: Tensor) -> Tensor:
        return in_spectrum(blocks.transform.forward(x).flatten(1)).gather(1, order.like(x).expand(len(x), -1))

    def synthesize(a: Tensor) -> Tensor:
        spectrum = in_spectrum.transposed(a.gather(1, back.like(a).expand(len(a), -1)))
        return blocks.transform.inverse(spectrum.reshape(-1, *operator.shape))

    return Basis(torch.from_numpy(np.sort(values[kept].numpy())), analyze, synthesize, nullity)
