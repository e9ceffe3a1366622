"""The training-free predictor: the mean of a Gaussian field, given the measurements."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.graphs.base import Graph
from gsnr.graphs.grid import PLATE_POWERS, Colour, Grid, Plate
from gsnr.linalg.arrays import Constant, LinearMap, mix_channels
from gsnr.linalg.blocks import Blocks
from gsnr.linalg.krylov import Effort, cg
from gsnr.linalg.transforms import COSINE, circular_filter
from gsnr.operators.base import Operator, least_damping

START = Effort(0.01, 40)  # enough for a picture that a solver goes on from
_RIDGE = 1e-9  # of the graph's bound; makes the precision invertible at zero frequency
_LEAST_ITERATED_WEIGHT = 1e-5  # of ‖H‖²; a smaller one is lost in the round-off of float32
_BAND_EDGES = np.geomspace(0.03, 8.0, 17)  # graph frequencies; instruments measure the lower ones anyway
_DEGREE = 3


def field_graph(operator: Operator, a: float = 0.1, powers: Sequence[float] = PLATE_POWERS) -> Graph:
    """The precision of the field: a plate, with the channels coupled if they are colours."""
    plate = operator.structure.border, tuple(powers), operator.space.edge_weights
    return Colour(a, *plate) if operator.space.colour else Plate(*plate)


def field_weight(graph: Graph, noise: float, contrast: float) -> float:
    """σ² / s², where the field has precision L / s² and s is typical of a picture with this contrast."""
    typical = 0.2 if graph.coupling is not None else 0.055 * graph.bound**0.5
    return (noise / (typical * contrast)) ** 2


class FieldMean:
    """argmin ½‖Hx − y‖² + ½ weight ⟨x, L x⟩, for batches (B, *shape).

    Where the operator has blocks this is a closed form; elsewhere it takes preconditioned CG.
    """

    def __init__(self, operator: Operator, graph: Graph, weight: float, effort: Effort = START) -> None:
        self._operator, self._graph, self._effort = operator, graph, operator.affordable(effort)
        weight = max(weight, least_damping(operator))
        self._weights = torch.tensor([[[weight]]], dtype=torch.float64)
        self._axes = None
        if graph.coupling is not None and operator.structure.channelwise:
            # Along its own colour axes the graph leaves the channels apart, as the operator does.
            strengths, self._axes = torch.linalg.eigh(graph.coupling)
            self._graph, self._weights = graph.spatial, weight * strengths[:, None, None]

    def __call__(self, y: Tensor) -> Tensor:
        y = y if self._axes is None else mix_channels(self._axes.T, y)
        mean = self._closed_form(self._operator.backward(y)) if self._closed_form else self._iterate(y)
        return mean if self._axes is None else mix_channels(self._axes, mean)

    @cached_property
    def _closed_form(self) -> LinearMap | None:
        blocks = self._operator.blocks
        symbol = self._graph.symbol(blocks.transform, *self._operator.space.sides) if blocks else None
        if blocks is None or symbol is None:
            return None
        variances = 1 / (symbol + _RIDGE * self._graph.bound)
        coupling = None if self._graph.coupling is None else self._graph.coupling.inverse()
        return block_mean(blocks, variances, coupling, self._weights)

    def _iterate(self, y: Tensor) -> Tensor:
        operator = self._operator
        least = _LEAST_ITERATED_WEIGHT * operator.norm**2
        weights = self._weights.clamp_min(least).to(y.device, y.real.dtype)

        def normal(x: Tensor) -> Tensor:
            return operator.normal(x).addcmul(weights, self._graph(x))

        start = operator.initial_guess(y)
        if start is None:
            # Fitting the data first leaves CG a residual that is all about the part that it has to find.
            damping = weights.mean().item() * self._graph.bound / 8
            start = operator.inverse(y, damping, self._effort)
        # With the misfit taken first, its round-off goes through Hᵀ and is not blown up in the null space.
        residual = operator.backward(y - operator.forward(start)) - weights * self._graph(start)
        return start + cg(normal, residual, self._effort, self._preconditioner(weights))

    def _preconditioner(self, weights: Tensor) -> LinearMap | None:
        operator = self._operator
        if operator.direct:
            return operator.preconditioner(weights.mean().item() * self._graph.bound / 4)
        power = operator.power_spectrum()
        if power is None:
            return None
        plate = Plate("periodic", weights=operator.space.edge_weights)
        symbol = plate.eigenvalues(operator.space.sides)
        # Where outputs are missing only the graph holds the picture, so its share must not get too small.
        floor = weights.clamp_min(1e-3 * operator.norm**2) * self._graph.bound / plate.bound
        response = 1 / (power.to(weights) + floor * symbol.to(weights))
        return lambda x: circular_filter(x, response, operator.space.dimensions)


def block_mean(blocks: Blocks, variances: Tensor, coupling: Tensor | None, weights: Tensor) -> LinearMap:
    """The map from Hᵀy to C Hᵀ (H C Hᵀ + weight I)⁻¹ y, for the covariance C = coupling ⊗ `variances`.

    `weights` is (1, 1, 1), or (C, 1, 1) for one weight in each channel.
    """
    rows = blocks.rows
    strength = rows.square().sum(-1)
    reader = Constant(torch.where(strength[..., None] > 0, rows / strength[..., None], 0))  # Hᵀy to y
    if blocks.channels == 1:
        spread = variances.flatten()[blocks.index] * rows[:, 0]
        total = (spread * rows[:, 0]).sum(-1, keepdim=True) + weights
        gains = Constant(torch.where(total > 0, spread / total, 0).unsqueeze(-2))
    else:
        spread = rows @ blocks.matrices(variances, coupling)
        total = spread @ rows.mT + weights * torch.eye(rows.shape[1])
        gains = Constant(torch.linalg.solve(total, spread).contiguous())
    order, back = Constant(blocks.index.flatten()), Constant(torch.empty_like(blocks.index.flatten()))
    back.value[order.value] = torch.arange(len(order.value))

    def mean(pulled: Tensor) -> Tensor:
        spectrum = blocks.transform.forward(pulled).reshape(len(pulled), -1, blocks.index.numel())
        grouped = spectrum.index_select(-1, order.like(pulled)).unflatten(-1, (len(rows), 1, -1))
        measured = (grouped * reader.like(pulled)).sum(-1, keepdim=True)
        filled = (measured * gains.like(pulled)).sum(-2).flatten(-2)
        return blocks.transform.inverse(filled.index_select(-1, back.like(pulled)).reshape(pulled.shape))

    return mean


def fit_spectrum(pictures: Tensor) -> dict[str, Any]:
    """Arguments for `field_graph` whose variance, 1 / Σ powers[k] λ^(k+1), is that of (B, C, H, W)."""
    from scipy.optimize import nnls

    frequency = Grid().eigenvalues(pictures.shape[-2:])
    band = np.digitize(frequency.flatten().numpy(), _BAND_EDGES)
    bands = [band == index for index in range(1, len(_BAND_EDGES)) if (band == index).any()]

    def band_means(values: Tensor) -> np.ndarray:
        return np.array([values.flatten().numpy()[members].mean() for members in bands])

    spectrum = COSINE.forward(pictures.cpu())
    colour = pictures.shape[1] == 3
    brightness = spectrum.mean(1, keepdim=True) if colour else spectrum
    power = band_means(brightness.abs().square().mean((0, 1)))
    if not bands or not (power > 0).all():
        raise InputError("these pictures have no detail to fit a spectrum to; use larger or less flat ones")
    terms = band_means(frequency)[:, None] ** np.arange(1, _DEGREE + 1)
    powers = nnls(power[:, None] * terms, np.ones(len(power)))[0]
    field = {"powers": (1.3 * powers / powers.sum()).tolist()}  # at λ = 1, as large as the default plate
    if colour:
        # Per direction of the colour cube: three channels hold one of brightness and two of colour.
        chroma = band_means((spectrum - brightness).abs().square().mean((0, 1))) / 2
        field["a"] = float(np.clip(np.median(chroma / power), 0.01, 1))
    return field
