"""How much of each null mode the measurements give away, in a Gaussian field and to a real predictor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsnr.diagnostics.coverage import empirical_variances
from gsnr.graphs.base import Graph, graph_function
from gsnr.linalg import chebyshev
from gsnr.linalg.arrays import Data, rms
from gsnr.linalg.blocks import RANK_TOLERANCE
from gsnr.linalg.krylov import Effort
from gsnr.modes.blocks import shared_blocks
from gsnr.modes.dense import dense_matrix, seen_projector
from gsnr.modes.spectrum import EPSILON, Spectrum, conditional_variances
from gsnr.operators.base import Operator
from gsnr.predictors.field import FieldMean
from gsnr.restoration.simulation import add_noise

_PROBED_VALUES = 2**16  # of random fields; a band of a tenth of them is then known to about 2%
_EFFORT = Effort(1e-3, 100)


@dataclass(frozen=True)
class Predictability:
    """For each band: its marginal variance, and what the best linear predictor explains of it."""

    variances: np.ndarray
    explained: np.ndarray
    explained_without_noise: np.ndarray

    @property
    def rho2(self) -> np.ndarray:
        return self.explained / self.variances.clip(1e-300)

    @property
    def bound(self) -> np.ndarray:
        """Proposition 1's c / (c + μ). It is ρ² for a noiseless view of everything outside the null space."""
        return self.explained_without_noise / self.variances.clip(1e-300)


def field_predictability(
    spectrum: Spectrum, noise: float = 0.0, epsilon: float = EPSILON, seed: int = 0
) -> Predictability:
    """For pictures from a Gaussian field. Exact with blocks or the dense back end, and otherwise sampled.

    Parameters
    ----------
    spectrum
        The operator's modes on the graph L.
    noise
        The standard deviation on each measurement.
    epsilon
        The field has the precision L + ε I.
    seed
        Seeds the samples.
    """
    if spectrum.modes.backend not in ("blocks", "dense"):
        return _sampled(spectrum, noise, epsilon, seed)
    laplacian, rows, seen, pictures = (_blocks if spectrum.modes.backend == "blocks" else _dense)(spectrum)
    covariance = torch.linalg.inv(laplacian + epsilon * torch.eye(laplacian.shape[-1]))

    def explained(rows: Tensor, variance: float) -> np.ndarray:
        """From the columns of C Hᵀ (H C Hᵀ + σ² I)^-½, a square root of the estimate's covariance."""
        cross = covariance @ rows.mH
        powers, axes = torch.linalg.eigh(rows @ cross)
        scales = torch.where(powers > 1e-13 * powers.max(), (powers + variance).rsqrt(), 0)
        return spectrum.energies(pictures(cross @ (axes * scales[:, None])))

    noiseless = explained(seen, 0.0)
    exact = not (noise or spectrum.operator.threshold)
    variances = conditional_variances(spectrum, epsilon) + noiseless
    return Predictability(variances, noiseless if exact else explained(rows, noise**2), noiseless)


# Batches of L, of H and of rows that span what H sees; and a map from k columns in each block to k pictures.
_Matrices = tuple[Tensor, Tensor, Tensor, Callable[[Tensor], Tensor]]


def _on_all_channels(spectrum: Spectrum, x: Tensor) -> Tensor:
    operator = spectrum.operator
    planes = x.reshape(len(x), -1, *operator.space.sides)
    return planes.expand(-1, operator.space.channels, *operator.space.sides).reshape(-1, *operator.shape)


def _blocks(spectrum: Spectrum) -> _Matrices:
    shared = shared_blocks(spectrum.part, spectrum.graph)
    assert shared is not None
    blocks, symbol = shared

    def pictures(columns: Tensor) -> Tensor:
        # A mode lies in one block, so one picture can carry a column of every block.
        spectra = columns.new_zeros(columns.shape[-1], spectrum.part.space.size)
        spectra[:, blocks.index] = columns.permute(2, 0, 1)
        return _on_all_channels(spectrum, blocks.transform.inverse(spectra.view(-1, *spectrum.part.shape)))

    seen = blocks.rows * (blocks.rows.norm(dim=-1, keepdim=True) > blocks.floor)
    return blocks.matrices(symbol, spectrum.graph.coupling), blocks.rows, seen, pictures


def _dense(spectrum: Spectrum) -> _Matrices:
    part = spectrum.part
    rows = dense_matrix(part.surrogate.forward, part)
    rows = torch.cat([rows.real, rows.imag]) if rows.is_complex() and not part.space.is_complex else rows
    rows = rows[rows.norm(dim=1) > RANK_TOLERANCE * part.norm]
    seen = seen_projector(part) if part.threshold else rows
    laplacian = dense_matrix(spectrum.graph, part)
    return laplacian[None], rows[None], seen[None], lambda columns: _on_all_channels(spectrum, columns[0].T)


def draw_fields(
    operator: Operator, graph: Graph, count: int, generator: torch.Generator, epsilon: float = EPSILON
) -> Tensor:
    """Pictures from the Gaussian field: white noise through (L + ε I)^-½."""
    white = operator.space.random(count, generator, double=False)
    if root := graph_function(graph, lambda values: (values + epsilon).rsqrt(), operator.space.sides):
        return root(white)
    degree = min(round(3 * (graph.bound / epsilon) ** 0.5) + 8, 2000)
    series = chebyshev.interpolated(lambda value: (value + epsilon) ** -0.5, graph.bound, degree)
    return chebyshev.evaluate(graph, graph.bound, series, white)


def _sampled(spectrum: Spectrum, noise: float, epsilon: float, seed: int) -> Predictability:
    operator, generator = spectrum.operator.surrogate, torch.Generator().manual_seed(seed)
    count = -(-_PROBED_VALUES // operator.space.size)
    x = draw_fields(operator, spectrum.graph, count, generator, epsilon)
    variances = spectrum.energies(x) / count

    def explained(noise: float) -> np.ndarray:
        y = add_noise(operator.forward(x), operator, noise, generator)
        error = x - FieldMean(operator, spectrum.graph, noise**2, _EFFORT)(y)
        return (variances - spectrum.energies(error) / count).clip(0)

    noiseless = explained(0.0)
    return Predictability(variances, explained(noise) if noise else noiseless, noiseless)


def field_mean_error(
    spectrum: Spectrum, pictures: Tensor, noise: float, weight: float, seed: int = 0
) -> float:
    """How good a prior the graph is: the RMS that its field's mean misses of the unseen part."""
    operator = spectrum.operator
    y = add_noise(operator.forward(pictures), operator, noise, torch.Generator().manual_seed(seed))
    return rms(operator.null_part(pictures - FieldMean(operator, spectrum.graph, weight)(y)))


def r_squared(
    spectrum: Spectrum, pictures: Data, predictions: Data, p: Any, centre: Data | None = None
) -> tuple[Any, Any]:
    """A predictor's R² on the first p modes: the paper's Eq. 10, and centred as `empirical_variances` is.

    Only the second gives no credit for a constant picture. Either is NaN where there is nothing to explain.
    """
    x, guess = (spectrum.operator.space.batch(batch)[0] for batch in (pictures, predictions))
    errors = spectrum.energies(x - guess) / len(x)
    totals = spectrum.energies(x) / len(x), empirical_variances(spectrum, x, centre)
    plain, centred = (explained_share(spectrum, total - errors, total, p) for total in totals)
    return plain, centred


def explained_share(spectrum: Spectrum, explained: np.ndarray, variances: np.ndarray, p: Any) -> Any:
    total = spectrum.running_sum(variances, p)
    return spectrum.running_sum(explained, p) / np.where(total > 0, total, np.nan)
