"""The spectrum of M = HᵀH + γ SᵀS + γ_g T, and what it allows a gradient step."""

import math
from dataclasses import dataclass

import torch

from gsnr.linalg.krylov import spectral_measure
from gsnr.modes.spectrum import Spectrum
from gsnr.operators.base import Operator

_LANCZOS_STEPS = 30


@dataclass(frozen=True)
class Figure:
    """A `proven` value holds for every input. Any other was sampled, and may flatter the method."""

    value: float
    proven: bool

    @classmethod
    def derived(cls, value: float, *sources: Figure) -> Figure:
        return cls(value, all(source.proven for source in sources))

    def to_json(self) -> dict[str, float | str]:
        return {"value": self.value, "basis": "proven" if self.proven else "sampled"}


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
    operator = operator.surrogate
    if (blocks := operator.blocks) is not None:
        gains = blocks.rows.norm(dim=-1)
        powers = gains[gains > blocks.floor].square()
        return Conditioning(Figure(powers.min().item(), True), Figure(powers.max().item(), True))
    start, top = operator.space.random(1, torch.Generator().manual_seed(0)), operator.norm**2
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
    operator, seen = operator.surrogate, measured_range(operator)
    if operator.nullity == 0:
        return seen
    if operator.threshold and operator.blocks is not None:
        return Conditioning(Figure(operator.blocks.rows.square().sum(-1).min().item(), True), seen.largest)
    return Conditioning(Figure(0.0, not operator.threshold), seen.largest)


def conditioning(
    spectrum: Spectrum, p: int = 0, gamma: float = 0.0, gamma_graph: float = 0.0
) -> Conditioning:
    """M has the eigenvalues s_i², γ + γ_g μ_j for j ≤ p, and γ_g μ_j beyond.

    A blur also sees a little of its effective null space, and there μ and λ are bounds.
    """
    operator, q = spectrum.operator.surrogate, spectrum.nullity
    if not gamma_graph and not (gamma and p):
        return data_conditioning(operator)
    ends = {1, max(p, 1), min(p + 1, q), q}
    unseen = [gamma * (index <= p) + gamma_graph * spectrum.eigenvalue(index) for index in ends]
    seen = measured_range(operator)
    least = min(seen.least.value, min(unseen) + data_conditioning(operator).least.value)
    largest = max(seen.largest.value, max(unseen) + (operator.threshold * operator.norm) ** 2)
    proven = seen.least.proven and spectrum.exact, seen.largest.proven and spectrum.exact
    return Conditioning(*map(Figure, (least, largest), proven, strict=True))
