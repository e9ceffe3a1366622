"""The data fit for what a real sensor records: uneven noise, a coding of light, clipping and compression."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.linalg.arrays import LinearMap, inner
from gsnr.linalg.krylov import EXACT, Effort, cg
from gsnr.objective.fidelity import Fidelity
from gsnr.sensors.clipping import local_maximum
from gsnr.sensors.curves import Curve

type Misfit = Callable[[Tensor], tuple[Tensor, Tensor | float]]
_EXACT_NEWTON_STEPS = 30
_RIM, _GUESSED, _LEAST_WEIGHT = 2, 0.1, 0.1  # pixels; the share of clipped light that may fall there instead
_RANGE = 1000  # of the brightest light over the usual, beyond which the solver neglects faint sources
_APERTURE, _CLEARLY = 9, 2.0  # pixels; standard deviations


def _around(x: Tensor) -> Tensor:
    """The mean under a tent of two boxes."""
    planes = x.reshape(-1, *x.shape[-2:])
    for box in 2 * ((_APERTURE, 1), (1, _APERTURE)):
        planes = functional.avg_pool2d(planes, box, 1, [side // 2 for side in box])
    return planes.view(x.shape)


@dataclass(frozen=True, eq=False, kw_only=True)
class RecordedFidelity(Fidelity):
    """½ ⟨r, P r⟩ for coded pictures u, where r is the weighted misfit of H decode(u).

    `y` is coded too, so that `Fidelity(operator, y)` is a rough form of this fit with as much curvature.
    Weights that depend on u count as constants in the gradient.

    Parameters
    ----------
    curve
        The coding of the pictures.
    misfit
        From the light that H passes to its error in even units, and that error's slope.
    weights
        1 for each measurement that counts, and 0 for the rest.
    bounds
        1 where y means "at least this", −1 where it means "at most this", and otherwise 0.
    spill
        If H spreads light, the noise against which clipped light puts the values beside it in doubt.
    photon
        The light of one, if the coding evens out their noise.
    without_rings
        Lifts the dark rings that clipped sources leave in a picture.
    precision
        P.
    newton_steps
        Those of a prox that need not be exact.
    """

    curve: Curve = field(default_factory=Curve)
    misfit: Misfit
    weights: Tensor
    bounds: Tensor | None = None
    spill: float = 0.0
    photon: float = 0.0
    without_rings: Callable[[Tensor], Tensor] = lambda u: u
    precision: LinearMap = lambda errors: errors
    newton_steps: int

    def _floored(self, x: Tensor) -> Tensor:
        return self.without_rings(super()._floored(x))

    def _linearised(self, u: Tensor) -> tuple[Tensor, Tensor]:
        """r, and its slope in the light that H passes."""
        (errors, slope), weights = self.misfit(self.operator.forward(self.curve.decode(u))), self.weights
        if self.bounds is not None:
            beyond = errors.detach() * self.bounds
            weights = weights * (beyond <= 0)
            if self.spill:
                doubt = local_maximum(beyond.clamp_min(0), _RIM) * (_GUESSED / self.spill)
                weights = weights * (1 + doubt.square()).rsqrt().clamp_min(_LEAST_WEIGHT)
        return weights * errors, weights * slope

    def errors(self, x: Tensor) -> Tensor:
        return self._linearised(x)[0]

    def value(self, x: Tensor) -> Tensor:
        errors = self.errors(x)
        return inner(errors, self.precision(errors)).flatten() / 2

    def grad(self, x: Tensor) -> Tensor:
        errors, outer = self._linearised(x)
        return self.curve.slope(x) * self.operator.backward(outer * self.precision(errors))

    def prox(self, v: Tensor, step: float, effort: Effort = EXACT) -> Tensor:
        """By Gauss-Newton steps."""
        u, count = self._floored(v), _EXACT_NEWTON_STEPS if effort.strict else self.newton_steps
        # The solver's next step corrects what is left. CG needs about the root of the condition number.
        limit = min(max(round(0.7 * step**0.5 * self.operator.norm), 6), effort.limit)
        effort = Effort(1e-6, effort.limit) if effort.strict else Effort(effort.tolerance, limit)
        for _ in range(count):
            change = self._newton_step(u, v, 1 / step, effort)
            # A step up is taken in light, and one down in the code: either way the shorter of the two.
            lit = self.curve.encode(self.curve.decode(u) + self.curve.slope(u) * change)
            u = self._floored(torch.where(change > 0, lit, u + change))
        return u

    def _newton_step(self, u: Tensor, v: Tensor, damping: float, effort: Effort) -> Tensor:
        (errors, outer), slope, operator = self._linearised(u), self.curve.slope(u), self.operator

        def back(errors: Tensor) -> Tensor:
            return slope * operator.backward(outer * self.precision(errors))

        def hessian(change: Tensor) -> Tensor:
            return back(outer * operator.forward(slope * change)).add(change, alpha=damping)

        # The more the weights vary, the less can the operator's own weak directions be relied on.
        unevenness = (0.1 if isinstance(slope, Tensor) else 0.02) * operator.norm**2
        return cg(
            hessian, damping * (v - u) - back(errors), effort, operator.preconditioner(damping + unevenness)
        )

    def consistent(self, x: Tensor, effort: Effort = EXACT) -> Tensor:
        """`x`, with the light back that averaging in a curved coding loses: up to a photon in each pixel."""
        x = self._floored(x)
        if not self.photon:
            return x
        light, dark = self.curve.decode(x), self.curve.decode(x.new_zeros(()))
        share = 1 - torch.exp(-2 * (light - dark).clamp_min(0) / self.photon)
        errors, weights = self._linearised(x)
        lost = -inner(errors, weights.sign()) / inner(weights, self.operator.forward(share)).clamp_min(1e-30)
        x = self.curve.encode(light + lost.clamp(0, self.photon) * share)
        usual = (light - dark).median() + 10 * self.photon
        return self._rescaled(x) if (light - dark).max() > _RANGE * usual else x

    def _rescaled(self, x: Tensor) -> Tensor:
        """With each source scaled to its counts, where it is clearly off, beside a far brighter one."""
        (errors, weights), operator, light = self._linearised(x), self.operator, self.curve.decode(x)
        above = light - light.flatten(1).amin(1).view(-1, *[1] * (x.ndim - 1))
        parts = -errors, weights * operator.forward(above)
        pull, trust = (_around(above * operator.backward(weights * part)) for part in parts)
        trust = trust.clamp_min(1e-30)
        beyond = (pull.abs() - _CLEARLY * self.noise * trust.sqrt() / _APERTURE).clamp_min(0)
        return self.curve.encode(light + above * (pull.sign() * beyond / trust).clamp(-0.5, 0.5))
