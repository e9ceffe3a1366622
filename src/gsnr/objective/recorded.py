"""The data fit for what a real sensor records: uneven noise, a coding of light, clipping and compression."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from gsnr.linalg.arrays import LinearMap, inner
from gsnr.linalg.krylov import EXACT, Effort, cg
from gsnr.objective.fidelity import Fidelity
from gsnr.sensors.curves import Curve

type Misfit = Callable[[Tensor], tuple[Tensor, Tensor | float]]
K = dict(rounds=2, limit=6, tol=0.05, pre=0.1, rim=2, doubt=0.1, mode=2, least=0.1)


def _local_maximum(x: Tensor, radius: int) -> Tensor:
    for axis in (-2, -1) * radius:
        x = torch.maximum(x, torch.maximum(x.roll(1, axis), x.roll(-1, axis)))
    return x


@dataclass(frozen=True, eq=False, kw_only=True)
class RecordedFidelity(Fidelity):
    """½ ⟨r, P r⟩ for coded pictures u, where r is the weighted misfit of H decode(u).

    `y` is coded too, so that `Fidelity(operator, y)` is a rough form of this fit with as much curvature.

    Parameters
    ----------
    curve
        The coding of the pictures.
    misfit
        From the light that H passes to its error in even units, and that error's slope.
    weights
        For each measurement: 1, or less if it is in doubt.
    bounds
        1 where y means "at least this", −1 where it means "at most this", and otherwise 0.
    spills
        Whether H spreads light, so that clipping puts the values beside it in doubt.
    photon
        The light of one, if the coding evens out their noise.
    precision
        P.
    """

    curve: Curve = field(default_factory=Curve)
    misfit: Misfit
    weights: Tensor
    bounds: Tensor | None = None
    spills: bool = False
    photon: float = 0.0
    precision: LinearMap = lambda errors: errors

    def _errors(self, u: Tensor) -> tuple[Tensor, Tensor]:
        """r, and its slope in the light that H passes."""
        errors, slope = self.misfit(self.operator.forward(self.curve.decode(u)))
        weights = self.weights
        if self.bounds is not None:
            beyond = errors.detach() * self.bounds
            weights = weights * (beyond <= 0)
            if self.spills:
                # Light that was clipped is only guessed, and so is the part of it that falls beside.
                guessed = _local_maximum(beyond.clamp_min(0), K["rim"]) * (K["doubt"] / self.sensor.noise)
                weights = weights * (1 + guessed.square()).rsqrt().clamp_min(K["least"])
        return weights * errors, weights * slope

    def value(self, x: Tensor) -> Tensor:
        errors = self._errors(x)[0]
        return inner(errors, self.precision(errors)).flatten() / 2

    def grad(self, x: Tensor) -> Tensor:
        errors, outer = self._errors(x)
        return self.curve.slope(x) * self.operator.backward(outer * self.precision(errors))

    def prox(self, v: Tensor, step: float, effort: Effort = EXACT) -> Tensor:
        """By Gauss-Newton steps."""
        u = self._floored(v)
        for _ in range(K["rounds"]):
            d = self._newton_step(u, v, 1 / step)
            lit = self.curve.encode(self.curve.decode(u) + self.curve.slope(u) * d)
            u = self._floored([u + d, lit, torch.where(d > 0, lit, u + d)][K["mode"]])
        return u

    def _newton_step(self, u: Tensor, v: Tensor, damping: float) -> Tensor:
        (errors, outer), slope, operator = self._errors(u), self.curve.slope(u), self.operator

        def back(errors: Tensor) -> Tensor:
            return slope * operator.backward(outer * self.precision(errors))

        def hessian(d: Tensor) -> Tensor:
            return back(outer * operator.forward(slope * d)).add(d, alpha=damping)

        pre = operator.preconditioner(damping + K["pre"] * operator.norm**2 * (0.2 if self.curve == Curve() else 1)) if K["pre"] else None
        return cg(hessian, damping * (v - u) - back(errors), Effort(K["tol"], K["limit"]), pre)

    def consistent(self, x: Tensor, effort: Effort = EXACT) -> Tensor:
        """`x`, with the light back that averaging in a curved coding loses: up to half a photon a pixel."""
        x = self._floored(x)
        if not self.photon:
            return x
        light = self.curve.decode(x)
        share = 1 - torch.exp(-2 * (light - self.curve.decode(x.new_zeros(()))).clamp_min(0) / self.photon)
        errors, weights = self._errors(x)
        lost = -inner(errors, weights.sign()) / inner(weights, self.operator.forward(share)).clamp_min(1e-30)
        return self.curve.encode(light + lost.clamp(0, self.photon) * share)
