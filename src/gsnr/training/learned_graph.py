"""Laplacians learned from pictures, so that the first null modes hold most of the unseen variance."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gsnr.errors import InputError, TooLargeError, check_choice
from gsnr.graphs.explicit import Laplacian
from gsnr.linalg import kernels
from gsnr.linalg.arrays import Data
from gsnr.linalg.contexts import plain_mode
from gsnr.linalg.hardware import require_memory
from gsnr.linalg.transforms import circular_filter
from gsnr.modes.base import check_count
from gsnr.modes.dense import seen_projector
from gsnr.operators.base import Operator
from gsnr.training.loop import Budget, Record, fit

KINDS = ("dense", "diagonal", "circulant", "block")
MAX_SIZE = 4096  # values in a picture: every step diagonalises a matrix of about this side
_CUTS = 10
_EPSILON = 1e-3
_SOFTNESS = 0.1  # the width of the step at a cut, where the mean eigenvalue is one
_RATE = 0.05


class Factor(nn.Module):
    """Θ in L = ΘΘᵀ + ε I, applied to rows (k, n). It starts as the identity, as far as its rank allows.

    `size` is the rank of "dense", the kernel's side for "circulant" and the block's length for "block".
    """

    def __init__(self, kind: str, shape: tuple[int, ...], size: int | None, seed: int) -> None:
        super().__init__()
        self._kind, self._shape, values = kind, shape, math.prod(shape)
        size = {"dense": values, "circulant": 5}.get(kind, shape[-1]) if size is None else size
        if not isinstance(size, int) or not 0 < size <= values or (kind == "block" and values % size):
            raise InputError(
                f"the size must be a whole number up to {values}, and divide it for blocks, not {size}"
            )
        if kind == "dense":
            # Orthonormal columns in general position, so that a low rank favours no pixel.
            draws = torch.randn(values, size, generator=torch.Generator().manual_seed(seed))
            start = torch.linalg.qr(draws).Q * size**0.5
        elif kind == "circulant":
            start = torch.zeros(size, size)
            start[size // 2, size // 2] = size
        elif kind == "diagonal":
            start = torch.ones(values)
        else:
            start = (size**0.5 * torch.eye(size)).repeat(values // size, 1, 1)
        # Entries of about one suit one rate for every kind. Held flat, they get Adam and not Muon.
        self._layout, self._gain = start.shape, 1 / (size if kind == "circulant" else size**0.5)
        self.theta = nn.Parameter(start.flatten().double())

    def forward(self, rows: Tensor) -> Tensor:
        if self._kind == "diagonal":
            return rows * functional.softplus(self.theta).sqrt()
        theta = self._gain * self.theta.view(self._layout)
        if self._kind == "circulant":
            response = kernels.transfer(theta, *self._shape[-2:])
            return circular_filter(rows.reshape(-1, *self._shape), response).flatten(1)
        if self._kind == "block":
            return torch.einsum("kbi,bij->kbj", rows.unflatten(1, (len(theta), -1)), theta).flatten(1)
        return rows @ theta

    def restricted(self, rows: Tensor) -> Tensor:
        """L in the coordinates of these orthonormal rows."""
        images = self(rows)
        return images @ images.T + _EPSILON * torch.eye(len(rows))


def _step_weights(values: Tensor, cuts: Tensor) -> Tensor:
    """For each cut p, a logistic step down the eigenvalues, placed so that its weights sum to p."""
    low, high = (
        end.expand(len(cuts), 1) for end in (values[0] - 40 * _SOFTNESS, values[-1] + 40 * _SOFTNESS)
    )
    for _ in range(50):
        middle = (low + high) / 2
        weights = ((middle - values) / _SOFTNESS).sigmoid()
        too_few = weights.sum(1, keepdim=True) < cuts[:, None]
        low, high = torch.where(too_few, middle, low), torch.where(too_few, high, middle)
    return weights


def soft_coverage(restricted: Tensor, covariance: Tensor, cuts: Tensor) -> Tensor:
    """The mean over the cuts of tr(W Σ), for a smooth step W in NᵀLN scaled to a fixed trace, and tr Σ = 1.

    Autograd through eigenvectors divides by their gaps. The derivative of a function of a matrix needs only
    that function's divided differences, which stay finite where eigenvalues tie, so it is written out here.
    """
    scaled = restricted / restricted.diagonal().mean()
    with torch.no_grad():
        values, vectors = torch.linalg.eigh(scaled)
        shares, gaps = vectors.T @ covariance @ vectors, values[:, None] - values
        weights = _step_weights(values, cuts)
        slopes = -weights * (1 - weights) / _SOFTNESS
        step, slope = weights.mean(0), slopes.mean(0)
        divided = torch.where(gaps.abs() > 1e-6, (step[:, None] - step) / gaps, (slope[:, None] + slope) / 2)
        # Each step moves to keep its sum, which takes back the share of the modes that lie on it.
        on_the_step = slopes @ shares.diagonal() / slopes.sum(1).clamp_max(-1e-300)
        gradient = vectors @ (divided * shares - (on_the_step[:, None] * slopes).mean(0).diag()) @ vectors.T
    return step @ shares.diagonal() + ((scaled - scaled.detach()) * gradient).sum()


class LearnedGraph(Laplacian):
    """A learned matrix. At each count of modes in `cuts`, `coverage` is its share of the unseen variance of
    the training pictures, and `ceiling` is that of their principal components, which no graph can pass."""

    def __init__(
        self,
        matrix: Tensor,
        shape: tuple[int, ...],
        kind: str,
        cuts: Tensor,
        coverage: Tensor,
        ceiling: Tensor,
    ) -> None:
        super().__init__(matrix, shape)
        self.name, self.matrix = f"learned {kind}", matrix.numpy()
        self.bound = torch.linalg.eigvalsh(matrix)[-1].item()  # Gershgorin's is far too wide here
        self.cuts: np.ndarray = cuts.numpy()
        self.coverage, self.ceiling = coverage.numpy(), ceiling.numpy()


@plain_mode(gradients=True)
def learn_graph(
    pictures: Data,
    operator: Operator,
    kind: str = "circulant",
    *,
    size: int | None = None,
    steps: int = 200,
    minutes: float | None = None,
    seed: int = 0,
    progress: Callable[[Record], None] | None = None,
) -> LearnedGraph:
    """The Laplacian with the best mean coverage at ten equally spaced counts of modes.

    Parameters
    ----------
    pictures
        An array (N, *shape).
    operator
        The instrument. If it treats all channels alike, one matrix serves them all.
    kind
        "dense", "diagonal", "circulant" or "block".
    size
        The rank for "dense" (full), the kernel's side for "circulant" (5), or a "block"'s length (a row).
    steps, minutes
        Learning ends at the first of these.
    seed
        Seeds the start.
    progress
        Called after each step.
    """
    check_choice("kind of learned graph", kind, KINDS)
    if not isinstance(operator, Operator) or operator.space.is_complex:
        raise InputError("learning a graph needs a gsnr operator on real pictures")
    part = operator.with_channels(None)
    if part.space.size > MAX_SIZE:
        raise TooLargeError(
            f"a learned graph is a full matrix, for up to {MAX_SIZE:,} values, not {part.space.size:,}; "
            'use smaller pictures, or a built-in graph such as "plate"'
        )
    require_memory(160 * part.space.size**2, "learning this graph", "use smaller pictures")
    budget, factor = Budget(minutes, steps), Factor(kind, part.shape, size, seed)
    samples = operator.space.batch(pictures)[0].detach().cpu().double()
    strengths, directions = torch.linalg.eigh(seen_projector(part))
    rows = directions[:, strengths < 0.5].T.contiguous()
    check_count(None, len(rows))
    unseen = (samples - samples.mean(0)).reshape(-1, part.space.size) @ rows.T
    if not unseen.norm() > 1e-9 * samples.norm():
        raise InputError("the pictures must be finite, and differ in what the operator cannot see; give more")
    covariance = unseen.T @ unseen / unseen.square().sum()
    cuts = (torch.arange(1, _CUTS + 1) * len(rows) / (_CUTS + 1)).round().clamp_min(1).long().unique()

    def loss(_: torch.Generator) -> Tensor:
        return -soft_coverage(factor.restricted(rows), covariance, cuts)

    fit(factor, loss, budget, rate=_RATE, seed=seed, progress=progress)
    with torch.no_grad():
        modes = torch.linalg.eigh(factor.restricted(rows)).eigenvectors
        coverage = (modes * (covariance @ modes)).sum(0).cumsum(0)[cuts - 1]
        ceiling = torch.linalg.eigvalsh(covariance).flip(0).cumsum(0)[cuts - 1]
        matrix = factor.restricted(torch.eye(part.space.size, dtype=torch.float64))
    copies = operator.space.size // part.space.size
    return LearnedGraph(
        matrix * 4 / matrix.diagonal().mean(), part.shape, kind, cuts * copies, coverage, ceiling
    )
