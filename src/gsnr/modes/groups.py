"""The eigenpairs of T inside each block."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gsnr.graphs.base import Graph
from gsnr.linalg.arrays import Constant, LinearMap, apply_linear
from gsnr.linalg.blocks import Blocks
from gsnr.linalg.secular import constrained_eigenpairs
from gsnr.linalg.ties import TIE, scatter
from gsnr.linalg.transforms import circular_filter
from gsnr.modes.base import Weighting, restricted_eigh

_VALUES_AT_ONCE = 2**17  # entries of the vectors in one chunk, which then stays in the cache


def _by_eigh(
    blocks: Blocks, symbol: Tensor, graph: Graph, groups: Tensor, depth: int
) -> tuple[Tensor, Tensor]:
    laplacian = blocks.matrices(symbol, graph.coupling, groups)
    weights = scatter(blocks.index[groups], graph.seed)
    values, vectors = restricted_eigh(laplacian, blocks.seen(groups), graph.bound, weights)
    return values[:, :depth].T, vectors[..., :depth].permute(1, 2, 0)


def _by_secular(
    blocks: Blocks, symbol: Tensor, graph: Graph, groups: Tensor, depth: int
) -> tuple[Tensor, Tensor]:
    """For groups with one row and a diagonal Laplacian, which is what down-sampling makes."""
    index, row = (part.T.contiguous() for part in (blocks.index[groups], blocks.rows[groups, 0]))
    found = constrained_eigenpairs(symbol.take(index).numpy(), row.numpy(), depth, 100 * TIE * graph.bound)
    values, vectors = map(torch.from_numpy, found)
    # The signs that `settle` gives, so that it does not matter which solver a group met.
    vectors *= torch.from_numpy(
        np.einsum("bkg,bg->kg", found[1], scatter(index, graph.seed).numpy() - 0.5)
    ).sign()
    if (left := values[0].isnan()).any():
        values[:, left], vectors[..., left] = _by_eigh(blocks, symbol, graph, groups[left], depth)
    return values, vectors


@dataclass(frozen=True, eq=False)
class GroupModes:
    """The lowest k eigenvalues (k, U) and vectors (b, k, U) of each distinct block.

    A measured direction has a value above the graph's bound.
    """

    blocks: Blocks
    values: Tensor
    vectors: Tensor

    @classmethod
    def solve(cls, blocks: Blocks, symbol: Tensor, graph: Graph, depth: int) -> GroupModes:
        distinct, width = blocks.alike[0], blocks.index.shape[1]
        if width == 1:
            alone = torch.where(blocks.ranks > 0, 2 * graph.bound, symbol.flatten())[None]
            return cls(blocks, alone, alone.new_ones(1, 1, 1).expand(1, *alone.shape))
        one_row = blocks.rows.shape[1] == 1 and bool(blocks.ranks.all())
        solver, entries = (_by_secular, width * depth) if one_row else (_by_eigh, width**2)
        # NumPy asks for huge pages, which makes the first writes to a large array several times quicker.
        values, vectors = np.empty((depth, len(distinct))), np.empty((width, depth, len(distinct)))
        workers = torch.get_num_threads()
        step = math.ceil(_VALUES_AT_ONCE / entries)

        def fill(first: int) -> None:
            chunk = slice(first, first + step)
            found = solver(blocks, symbol, graph, distinct[chunk], depth)
            values[:, chunk], vectors[..., chunk] = (part.numpy() for part in found)

        # Neither solver uses more than one thread, so the chunks share out the cores.
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(fill, range(0, len(distinct), step)))
        return cls(blocks, torch.from_numpy(values), torch.from_numpy(vectors))


class EveryMode:
    """Sᵀ diag(w) S over the whole null space. No mode has to be ranked, so the blocks serve as they are."""

    def __init__(self, modes: GroupModes, bound: float) -> None:
        self._transform, self._unseen = modes.blocks.transform, modes.values < 1.5 * bound
        self._values, self._vectors = modes.values[self._unseen].clamp_min(0), Constant(modes.vectors)
        self._is_diagonal = len(modes.vectors) == 1
        if not self._is_diagonal:
            order = modes.blocks.index[modes.blocks.alike].mT.flatten()
            back = order.new_empty(modes.blocks.index.numel()).index_copy_(0, order, torch.arange(len(order)))
            self._order, self._back = Constant(order), Constant(back)

    def _in_blocks(self, spectrum: Tensor, weights: Tensor) -> Tensor:
        vectors, batch = self._vectors.like(spectrum), len(spectrum)
        grouped = spectrum.gather(1, self._order.like(spectrum).expand(batch, -1))
        coefficients = _combine(vectors, grouped.view(-1, len(vectors), vectors.shape[-1])).mul_(weights)
        grouped = _combine(vectors.transpose(0, 1), coefficients).view(batch, -1)
        return grouped.gather(1, self._back.like(spectrum).expand(batch, -1))

    def __call__(self, weighting: Weighting) -> LinearMap:
        given = weighting(self._values)
        weights = Constant(given.new_zeros(self._unseen.shape).masked_scatter_(self._unseen, given))

        def apply(x: Tensor) -> Tensor:
            if self._is_diagonal and self._transform.border == "periodic":
                dimensions = self._transform.dimensions
                return circular_filter(x, weights.like(x).view(x.shape[-dimensions:]), dimensions)
            spectrum, gains = self._transform.forward(x).flatten(1), weights.like(x)
            weighted = spectrum * gains if self._is_diagonal else self._in_blocks(spectrum, gains)
            return self._transform.inverse(weighted.view(x.shape))

        return lambda x: apply_linear(apply, apply, x)


def _combine(matrices: Tensor, x: Tensor) -> Tensor:
    """Σ_i matrices[i, j, u] x[n, i, u]. With the groups innermost this beats a batch of tiny products."""
    total = x[:, :1] * matrices[0]
    for i in range(1, len(matrices)):
        total.addcmul_(x[:, i, None], matrices[i])
    return total
