"""A seeded rule for equal eigenvalues, so that every machine picks the same eigenvectors."""

import numpy as np
import torch
from torch import Tensor

TIE = 1e-11  # eigenvalues closer than this fraction of the spectrum's width are equal


def scatter(positions: Tensor, seed: int) -> Tensor:
    """A fixed pseudo-random number in [0, 1) for each integer. Unlike a generator's, it never changes."""
    state = positions.numpy().astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # the SplitMix64 mixer
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return torch.from_numpy((state >> np.uint64(11)) / 2.0**53)


def _clusters(ascending: Tensor, bound: float) -> Tensor:
    return (ascending.diff(prepend=ascending[..., :1]) > TIE * bound).cumsum(-1)


def settle(values: Tensor, vectors: Tensor, weights: Tensor, bound: float) -> Tensor:
    """Fix what an eigensolver leaves open: the basis inside each repeated eigenvalue, and each sign.

    `values` (G, k) ascend and `vectors` (G, b, k) are columns; values above `bound` are of no interest.
    The basis chosen is the one that also diagonalises the generic diagonal matrix `weights` (G, b).
    """
    cluster = _clusters(values, bound)
    tied = ((cluster.diff() == 0) & (values[:, 1:] <= 1.5 * bound)).any(1)
    if tied.any():
        cluster, basis = cluster[tied], vectors[tied]
        within = (basis.mH @ (weights[tied, :, None] * basis)) * (cluster[:, :, None] == cluster[:, None])
        rotation = torch.linalg.eigh(within + (2 * cluster).diag_embed()).eigenvectors
        vectors = vectors.index_put((tied,), basis @ rotation)
    lean = ((weights[:, None] - 0.5).to(vectors) @ vectors).conj().sgn()
    return vectors * torch.where(lean == 0, 1, lean)


def lowest(values: Tensor, keys: Tensor, count: int, bound: float) -> Tensor:
    """The positions of the `count` lowest values in ascending order, equal values ordered by `keys`."""
    order = np.argsort(values.numpy())
    rank = _clusters(values[order], bound) + keys[order]
    return torch.from_numpy(order[np.argsort(rank.numpy(), kind="stable")[:count]])
