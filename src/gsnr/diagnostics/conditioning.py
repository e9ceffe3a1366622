"""The spectrum of M = HᵀH + γ SᵀS + γ_g T, and what it allows a gradient step."""

import math
from dataclasses import dataclass

import torch

from gsnr.diagnostics.evidence import Figure
from gsnr.diagnostics.spectrum import Spectrum
from gsnr.linalg.lanczos import spectral_measure
from gsnr.operators.base import Operator

_LANCZOS_STEPS = 30


@dataclass(frozen=True)
class Conditioning:
    """The least and the largest eigenvalue, μ and λ, of a Hessian."""

    least: Figure
    largest: Figure

    @property
    def condition_number(self) -> float:
        return self.largest.value / self.least.value if self.least.value else math.inf

    @property
    def best_step(self) -> float:
        """2 / (μ + λ). With μ = 0 that is the edge of stability, and 1 / λ serves instead."""
        return 2 / ((self.least.value or self.largest.value) + self.largest.value)

    def rate(self, step: float | None = None) -> float:
        """‖I − step M‖, by default at the best step. A denoiser multiplies it by its Lipschitz constant."""
        step = step or self.best_step
        return max(abs(1 - step * self.least.value), abs(1 - step * self.largest.value))


def measured_range(operator: Operator) -> Conditioning:
    """Of HᵀH, on the directions that it sees."""
    operator = operator.twin
    if (blocks := operator.blocks) is not None:
        gains = blocks.rows.norm(dim=-1)
        powers = gains[gains > blocks.floor].square()
        return Conditioning(Figure(powers.min().item(), True), Figure(powers.max().item(), True))
    start, top = operator.random_pictures(1, torch.Generator().manual_seed(0)), operator.norm**2
    nodes, _ = spectral_measure(
        lambda x: operator.normal(x) + top * operator.null_part(x), start, _LANCZOS_STEPS
    )
    # Lanczos stops early only when it has found every distinct eigenvalue. A closed form knows its norm.
    complete = nodes.shape[1] < _LANCZOS_STEPS
    return Conditioning(
        Figure(max(nodes.min().item(), 0), complete), Figure(top, complete or operator.direct)
    )


def data_conditioning(operator: Operator) -> Conditioning:
    """Of HᵀH on all pictures."""
    operator, seen = operator.twin, measured_range(operator)
    if operator.nullity == 0:
        return seen
    if not operator.exact_null and operator.blocks is not None:
        return Conditioning(Figure(operator.blocks.rows.square().sum(-1).min().item(), True), seen.largest)
    return Conditioning(Figure(0.0, operator.exact_null), seen.largest)


def conditioning(
    spectrum: Spectrum, p: int = 0, gamma: float = 0.0, gamma_graph: float = 0.0
) -> Conditioning:
    """M has the eigenvalues s_i², γ + γ_g μ_j for j ≤ p, and γ_g μ_j beyond.

    A blur also sees a little of its effective null space, and there μ and λ are bounds.
    """
    operator, q = spectrum.operator.twin, spectrum.nullity
    if not gamma_graph and not (gamma and p):
        return data_conditioning(operator)
    ends = {1, max(p, 1), min(p + 1, q), q}
    unseen = [gamma * (index <= p) + gamma_graph * spectrum.eigenvalue(index) for index in ends]
    seen = measured_range(operator)
    least = min(seen.least.value, min(unseen) + data_conditioning(operator).least.value)
    largest = max(seen.largest.value, max(unseen) + operator.leak**2)
    return Conditioning(
        Figure(least, seen.least.proven and spectrum.exact),
        Figure(largest, seen.largest.proven and spectrum.exact),
    )
