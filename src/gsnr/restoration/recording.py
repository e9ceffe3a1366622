"""One picture's measurements with all that is known of their sensor, and the data fit that follows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsnr.linalg.executor import Region, region
from gsnr.objective.fidelity import Fidelity, Levels
from gsnr.objective.recorded import Misfit, RecordedFidelity
from gsnr.operators.base import Operator, Scene, blurs, measured_share
from gsnr.restoration.estimates import busiest
from gsnr.sensors import jpeg
from gsnr.sensors.curves import SRGB, Anscombe, Curve
from gsnr.sensors.sensor import PerChannel, Sensor

_TOE = 3 / 8  # photons, as in Anscombe's transform
_KNEE = 1e5  # photons, above which a flat field or a PSF is less exact than the count


def on_measurements(value: PerChannel, operator: Operator, like: Tensor) -> Tensor | float:
    """A sensor's number, laid out so that it meets each measurement of its channel."""
    if not isinstance(value, tuple):
        return value
    planes = like.real.new_tensor(value).view(1, -1, *[1] * operator.space.dimensions)
    if operator.structure.channelwise:
        return planes.view(1, -1, *[1] * (like.ndim - 2))
    return operator.forward(planes.expand(1, *operator.shape))


def _variance[Light: (Tensor, float)](light: Light, gain: Any, noise: Any) -> Light:
    return gain * (light + _TOE * gain) + noise**2 + light**2 / _KNEE


def curve_of(sensor: Sensor) -> Curve:
    """The coding in which the noise of a `sensor` is even, for values that peak near 1."""
    if sensor.light == "linear":
        return SRGB()
    if not (gain := float(np.mean(sensor.gain or 0))):
        return Curve()
    toe = np.mean(np.square(sensor.noise or 0)).item() / gain + _TOE * gain
    return Anscombe(np.min(sensor.offset or 0).item(), toe, _KNEE * gain)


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

    operator: Operator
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

    @property
    def noise(self) -> float:
        """The standard deviation on a typical measurement, in the data's units."""
        if not self.sensor.gain or self.sensor.light == "linear":
            return self.levels.noise * self.levels.unit
        level = (self.y.mean().item() / measured_share(self.operator) - self.origin) / self.levels.unit
        return self.levels.noise * float(self.slope(self.curve.encode(torch.tensor(level))))

    def part(self, where: Region) -> Recording:
        """That of the part of the picture at `where`, or itself if the instrument sees only the whole."""
        sides, corner = tuple(at.stop - at.start for at in where), [at.start for at in where]
        if sides == self.operator.space.sides or (patch := self.operator.patch(sides, corner)) is None:
            return self
        scale = self.operator.space.sides[-1] // self.y.shape[-1]
        where = tuple(slice(at.start // scale, at.stop // scale) for at in where)
        faulty = None if self.faulty is None else self.faulty[..., *where]
        return replace(
            self,
            operator=patch,
            y=self.y[..., *where],
            faulty=faulty,
            corner=(where[0].start, where[1].start),
        )

    def busiest(self, side: int) -> Recording:
        """The part of about this `side` that has the most edges."""
        whole, period = self.operator.space.sides, self.operator.structure.period
        if not self.operator.structure.repeats:
            return self
        scale, sides = (
            whole[-1] // self.y.shape[-1],
            [min(side // period * period, length) for length in whole],
        )
        plane = self.y.detach().reshape(-1, *self.y.shape[-2:]).mean(0)
        corner = busiest(plane, [length // scale for length in sides], period // scale)
        return self.part(region(sides, [at * scale for at in corner]))

    def coded(self) -> Tensor:
        """The measurements as the solver sees them."""
        y = self._values.encode((self.y - self.origin if self.origin else self.y) / self.levels.unit)
        if self.sensor.jpeg:
            y = jpeg.as_stored(
                y, self.sensor.jpeg, np.subtract(self.sensor.jpeg.origin, self.corner).tolist()
            )
        return y if self.operator.structure.observed is None else y * self.operator.structure.observed.like(y)

    def picture(self, u: Tensor) -> Tensor:
        """In the data's units, from the solver's `u`."""
        return self._values.decode(u) * self.levels.unit + self.origin

    def slope(self, u: Tensor) -> Tensor | float:
        """The derivative of `picture`."""
        return self._values.slope(u) * self.levels.unit

    def bounds(self) -> Tensor | None:
        """1 where y is saturated and −1 where it is clipped to black, if it is anywhere."""
        ends = {"saturation": math.inf, "black": -math.inf} | self.sensor.numbers()
        if self.least is not None and np.max(ends["black"]) <= self.least:
            ends["black"] = -math.inf  # nothing can be darker anyway
        if np.isinf(ends["saturation"]).all() and np.isinf(ends["black"]).all():
            return None
        top, bottom = (on_measurements(ends[name], self.operator, self.y) for name in ("saturation", "black"))
        sides = (self.y >= top).to(torch.int8) - (self.y <= bottom).to(torch.int8)
        if (observed := self.operator.structure.observed) is not None:
            sides = sides * observed.like(self.y)
        # Noise alone clips lone values, and by too little to be worth the slower fit.
        lone = self.operator.structure.averages and observed is None and sides.ndim > 2
        block = (
            sides[..., 1:, 1:] * sides[..., :-1, 1:] * sides[..., 1:, :-1] * sides[..., :-1, :-1]
            if lone
            else sides
        )
        return sides if block.any() else None

    def fidelity(self, plain: Fidelity, scene: Scene) -> Fidelity:
        """What takes the place of the `plain` fit to the coded measurements of `operator`, on its `scene`."""
        sensor, y = self._scaled, plain.y
        if not self.levels.noise:
            return plain
        least = None if self.least is None else torch.tensor((self.least - self.origin) / self.levels.unit)
        floor = None if least is None else self._values.encode(least).item()
        bounds, faulty = self.bounds(), self.faulty is not None and self.faulty.any()
        uneven = sensor.gain or isinstance(sensor.noise, tuple) or sensor.jpeg or sensor.light == "linear"
        if not (uneven or faulty or bounds is not None):
            return replace(plain, floor=floor)
        weights = torch.ones_like(self.y, dtype=y.dtype)
        if self.faulty is not None:
            weights = weights.masked_fill(self.faulty, 0)
        if self.operator.structure.observed is not None:
            weights = weights * self.operator.structure.observed.like(y)
        return RecordedFidelity(
            plain.operator,
            y,
            plain.sensor,
            floor,
            curve=self.curve,
            misfit=self._misfit(y, lambda value: self._laid_out(value, scene, y)),
            weights=scene.extend(weights),
            bounds=None if bounds is None else scene.extend(bounds.to(y.dtype)),
            spill=self.levels.noise * blurs(self.operator),
            photon=0.0 if sensor.light == "linear" else float(np.mean(sensor.gain or 0)),
            precision=self._precision(scene),
        )

    def _laid_out(self, value: PerChannel | None, scene: Scene, y: Tensor) -> Tensor | float:
        laid = on_measurements(value or 0.0, self.operator, y)
        return (
            scene.extend(laid)
            if isinstance(laid, Tensor) and not self.operator.structure.channelwise
            else laid
        )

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

    def _precision(self, scene: Scene) -> Callable[[Tensor], Tensor]:
        if (compression := self.sensor.jpeg) is None:
            return lambda errors: errors
        margin = [at.start // self.operator.structure.period for at in scene.frame] or [0, 0]
        origin = (np.subtract(compression.origin, self.corner) + margin).tolist()
        unit, variance = self.levels.unit, self.levels.noise**2
        ahead = math.sqrt(max(variance * unit**2 - jpeg.rounding_noise(compression) ** 2, 1e-6))
        inverse = jpeg.precision(compression, self.operator.space.channels, ahead, origin)
        return lambda errors: inverse(errors) * (variance * unit**2)
