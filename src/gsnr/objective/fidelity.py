"""The data fit, and the levels that it is measured in."""

from dataclasses import dataclass, field, replace

import numpy as np
from torch import Tensor

from gsnr.linalg.arrays import inner
from gsnr.linalg.krylov import EXACT, Effort
from gsnr.operators.base import Operator, Scene, least_damping
from gsnr.sensors.sensor import Sensor

CONTRAST = 0.22  # the standard deviation of a typical photograph


@dataclass(frozen=True)
class Levels:
    """One picture's statistics. Work is done on y / unit, where the picture peaks near 1; so are the rest."""

    unit: float
    noise: float  # the standard deviation on a measurement
    contrast: float = CONTRAST  # the standard deviation of the picture
    colour: float = 0.1  # the colour graph's `a`
    white: bool = True  # whether the noise is really white, or only does about as much harm
    emission: bool = False  # whether they are those of photon counts from a blurred volume

    def in_unit(self, unit: float) -> Levels:
        factor = self.unit / unit
        return replace(self, unit=unit, noise=self.noise * factor, contrast=self.contrast * factor)

    def relative_noise(self, operator: Operator) -> float:
        """The noise over the spread that the picture gives the measurements of `operator`."""
        return self.noise / self.contrast / (1 if operator.structure.averages else operator.norm)

    def scene(self, scene: Scene) -> Scene:
        """`scene`, with all that this much noise drowns counted as unseen."""
        return replace(scene, operator=scene.operator.at_noise(self.relative_noise(scene.operator)))


@dataclass(frozen=True, eq=False)
class Fidelity:
    """½‖H x − y‖², on batches (B, *shape).

    Parameters
    ----------
    operator
        H.
    y
        The measurements, as a tensor with one batch axis.
    sensor
        What recorded them.
    floor
        The least that a picture can be, where noise leaves a choice.
    """

    operator: Operator
    y: Tensor
    sensor: Sensor = field(default_factory=Sensor)
    floor: Tensor | float | None = None

    @property
    def noise(self) -> float:
        return float(np.mean(self.sensor.noise or 0))

    def errors(self, x: Tensor) -> Tensor:
        """How far each measurement of `x` is off, in units in which the noise is even."""
        return self.operator.forward(x) - self.y

    def value(self, x: Tensor) -> Tensor:
        misfit = self.errors(x)
        return inner(misfit, misfit).flatten() / 2

    def grad(self, x: Tensor) -> Tensor:
        return self.operator.backward(self.errors(x))

    def prox(self, v: Tensor, step: float, effort: Effort = EXACT) -> Tensor:
        return self._floored(self.operator.data_prox(v, self.y, 1 / step, self.operator.affordable(effort)))

    def _floored(self, x: Tensor) -> Tensor:
        return x if self.floor is None else x.clamp_min(self.floor)

    def consistent(self, x: Tensor, effort: Effort = EXACT) -> Tensor:
        """`x`, moved to agree with y if that is free of noise: what was measured comes back as it was."""
        if self.sensor.noise:
            return self._floored(x)
        return self.operator.data_prox(x, self.y, least_damping(self.operator), effort)

    def pinv(self, contrast: float, effort: Effort = EXACT) -> Tensor:
        """H⁺y, damped where H has weak directions, as the noise asks at this `contrast`."""
        operator = self.operator
        if not operator.ill_conditioned:
            return operator.inverse(self.y)
        damping = max((self.noise / contrast) ** 2, least_damping(operator))
        # About a rough picture if there is one: about zero, a frame's edge would ring.
        if (rough := operator.initial_guess(self.y)) is None:
            return operator.inverse(self.y, damping, effort)
        return operator.data_prox(rough, self.y, damping, effort)
