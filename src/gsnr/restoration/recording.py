"""One picture's measurements with all that is known of their sensor, and the data fit that follows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gsnr.linalg.executor import Region
from gsnr.objective.fidelity import Fidelity, Levels
from gsnr.objective.recorded import Misfit, RecordedFidelity
from gsnr.operators.base import Operator, Scene
from gsnr.sensors import jpeg
from gsnr.sensors.curves import SRGB, Anscombe, Curve
from gsnr.sensors.sensor import PerChannel, Sensor

_TOE = 3 / 8  # photons, as in Anscombe's transform
K = dict(rim=2, rimw=1, knee=1e5)


def on_measurements(value: PerChannel, operator: Operator, like: Tensor) -> Tensor | float:
    """A sensor's number, laid out so that it meets each measurement of its channel."""
    if not isinstance(value, tuple):
        return value
    planes = like.real.new_tensor(value).view(1, -1, *[1] * operator.space.dimensions)
    if operator.structure.channelwise:
        return planes.view(1, -1, *[1] * (like.ndim - 2))
    return operator.forward(planes.expand(1, *operator.shape))


def _variance[Light: (Tensor, float)](light: Light, gain: Any, noise: Any) -> Light:
    return gain * (light + _TOE * gain) + noise**2 + light**2 / K["knee"]


def curve_of(sensor: Sensor) -> Curve:
    """The coding in which the noise of a `sensor` is even, for values that peak near 1."""
    if sensor.light == "linear":
        return SRGB()
    if not (gain := float(np.mean(sensor.gain or 0))):
        return Curve()
    toe = np.mean(np.square(sensor.noise or 0)).item() / gain + _TOE * gain
    return Anscombe(np.min(sensor.offset or 0).item(), toe, K["knee"] * gain)


def even_noise(sensor: Sensor) -> float:
    """The standard deviation of a `sensor`'s noise in its own coding."""
    curve, read = curve_of(sensor), np.mean(np.square(sensor.noise or 0))
    if not (gain := np.mean(sensor.gain or 0)):
        return math.sqrt(read)
    grey = torch.tensor(0.5, dtype=torch.float64)
    light = curve.decode(grey).item() - np.min(sensor.offset or 0)
    return math.sqrt(_variance(max(light, 0), gain, read**0.5)) / float(curve.slope(grey))


@dataclass(frozen=True, eq=False)
class Recording:
    """The solver works on (y − `origin`) / `levels.unit`, in the coding of the sensor's curve."""

    y: Tensor  # with a likely value in place of each `faulty` one
    sensor: Sensor  # complete, and like `y` in the data's units
    levels: Levels
    origin: float = 0.0
    least: float | None = None  # the value of no light, if the data tell it
    faulty: Tensor | None = None
    corner: tuple[int, ...] = (0, 0)  # of this tile, among all the measurements
    notes: dict[str, str] = field(default_factory=dict)

    @cached_property
    def _scaled(self) -> Sensor:
        return self.sensor.rescaled(1 / self.levels.unit, -self.origin / self.levels.unit)

    @cached_property
    def curve(self) -> Curve:
        return curve_of(self._scaled)

    @property
    def _values(self) -> Curve:
        """The coding from the data's values, which in sRGB are coded already."""
        return Curve() if self.sensor.light == "linear" else self.curve

    def part(self, where: Region) -> Recording:
        faulty = None if self.faulty is None else self.faulty[..., *where]
        return replace(self, y=self.y[..., *where], faulty=faulty, corner=tuple(at.start for at in where))

    def coded(self, operator: Operator) -> Tensor:
        """The measurements as the solver sees them."""
        y = self._values.encode((self.y - self.origin if self.origin else self.y) / self.levels.unit)
        if self.sensor.jpeg:
            y = jpeg.as_stored(y, self.sensor.jpeg, np.subtract(self.sensor.jpeg.origin, self.corner).tolist())
        return y if operator.structure.observed is None else y * operator.structure.observed.like(y)

    def picture(self, u: Tensor) -> Tensor:
        """In the data's units, from the solver's `u`."""
        return self._values.decode(u) * self.levels.unit + self.origin

    def slope(self, u: Tensor) -> Tensor | float:
        """The derivative of `picture`."""
        return self._values.slope(u) * self.levels.unit

    def bounds(self, operator: Operator) -> Tensor | None:
        """1 where y is saturated and −1 where it is clipped to black, if it is anywhere."""
        if np.isinf(self.sensor.saturation or math.inf).all() and np.isinf(self._black).all():
            return None
        top, bottom = (on_measurements(end, operator, self.y) for end in (self._top, self._black))
        sides = (self.y >= top).to(torch.int8) - (self.y <= bottom).to(torch.int8)
        if operator.structure.observed is not None:
            sides = sides * operator.structure.observed.like(sides)
        return sides if sides.any() else None

    @property
    def _top(self) -> PerChannel:
        return math.inf if self.sensor.saturation is None else self.sensor.saturation

    @property
    def _black(self) -> PerChannel:
        return -math.inf if self.sensor.black is None else self.sensor.black

    def fidelity(self, plain: Fidelity, scene: Scene, operator: Operator) -> Fidelity:
        """What takes the place of the `plain` fit to the coded measurements of `operator`, on its `scene`."""
        sensor, y = self._scaled, plain.y
        if not self.levels.noise:
            return plain
        least = None if self.least is None else torch.tensor((self.least - self.origin) / self.levels.unit)
        floor = None if least is None else self._values.encode(least).item()
        bounds, faulty = self.bounds(operator), self.faulty is not None and self.faulty.any()
        uneven = sensor.gain or isinstance(sensor.noise, tuple) or sensor.jpeg or sensor.light == "linear"
        if not (uneven or faulty or bounds is not None):
            return replace(plain, floor=floor)
        weights = torch.ones_like(self.y, dtype=y.dtype)
        if self.faulty is not None:
            weights = weights.masked_fill(self.faulty, 0)
        if operator.structure.observed is not None:
            weights = weights * operator.structure.observed.like(y)
        return RecordedFidelity(
            plain.operator,
            y,
            plain.sensor,
            floor,
            curve=self.curve,
            misfit=self._misfit(y, lambda value: self._laid_out(value, scene, operator, y)),
            weights=scene.extend(weights),
            bounds=None if bounds is None else scene.extend(bounds.to(y.dtype)),
            spills=operator.ill_conditioned and operator.structure.averages,
            photon=0.0 if sensor.light == "linear" else float(np.mean(sensor.gain or 0)),
            precision=self._precision(scene, operator),
        )

    def _laid_out(self, value: PerChannel | None, scene: Scene, operator: Operator, y: Tensor) -> Tensor | float:
        laid = on_measurements(value or 0.0, operator, y)
        return scene.extend(laid) if isinstance(laid, Tensor) and not operator.structure.channelwise else laid

    def _misfit(self, y: Tensor, laid_out: Callable[[PerChannel | None], Tensor | float]) -> Misfit:
        sensor, curve, even = self._scaled, self.curve, even_noise(self._scaled)
        gain, offset, noise = map(laid_out, (sensor.gain, sensor.offset, sensor.noise))
        light = curve.decode(y)

        def counted(passed: Tensor) -> tuple[Tensor, Tensor]:
            # The variance follows the model and not the data, so no light is lost where counts are low.
            variance = _variance((passed.detach() - offset).clamp_min(0), gain, noise)
            weight = even * variance.clamp_min(1e-30).rsqrt()
            return (passed - light) * weight, weight

        def coded(passed: Tensor) -> tuple[Tensor, Tensor | float]:
            weight = even / noise.clamp_min(0.1 * even) if isinstance(noise, Tensor) else 1.0
            passed = curve.encode(passed)
            return (passed - y) * weight, weight / curve.slope(passed)

        return counted if sensor.gain else coded

    def _precision(self, scene: Scene, operator: Operator) -> Callable[[Tensor], Tensor]:
        if (compression := self.sensor.jpeg) is None:
            return lambda errors: errors
        margin = [at.start // operator.structure.period for at in scene.frame] or [0, 0]
        origin = (np.subtract(compression.origin, self.corner) + margin).tolist()
        unit, variance = self.levels.unit, self.levels.noise**2
        ahead = math.sqrt(max(variance * unit**2 - jpeg.rounding_noise(compression) ** 2, 1e-6))
        inverse = jpeg.precision(compression, operator.space.channels, ahead, origin)
        return lambda errors: inverse(errors) * (variance * unit**2)
