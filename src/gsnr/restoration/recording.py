"""One picture's measurements with all that is known of their sensor."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gsnr.graphs.grid import busiest
from gsnr.linalg.executor import Region, region
from gsnr.objective.emission import Root
from gsnr.objective.fidelity import Levels
from gsnr.operators.base import Operator, measured_share
from gsnr.sensors import jpeg
from gsnr.sensors.curves import Anscombe, Curve
from gsnr.sensors.sensor import PerChannel, Sensor
from gsnr.sensors.variance import curve_of, even_noise


def on_measurements(value: PerChannel, operator: Operator, like: Tensor) -> Tensor | float:
    """A sensor's number, laid out so that it meets each measurement of its channel."""
    if not isinstance(value, tuple):
        return value
    planes = like.real.new_tensor(value).view(1, -1, *[1] * operator.space.dimensions)
    if operator.structure.channelwise:
        return planes.view(1, -1, *[1] * (like.ndim - 2))
    return operator.forward(planes.expand(1, *operator.shape))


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
    newton_steps: int = 2  # of each data step, if the coding is curved

    @cached_property
    def scaled(self) -> Sensor:
        """The sensor in the solver's units."""
        return self.sensor.rescaled(1 / self.levels.unit, -self.origin / self.levels.unit)

    @cached_property
    def curve(self) -> Curve:
        curve = curve_of(self.scaled)
        return Root(curve.dark, curve.toe) if self.levels.emission and isinstance(curve, Anscombe) else curve

    @property
    def coding(self) -> Curve:
        """The coding from the data's values, which in sRGB are coded already."""
        return Curve() if self.sensor.light == "linear" else self.curve

    @property
    def noise(self) -> float:
        """The standard deviation on a typical measurement, in the data's units."""
        if not self.sensor.gain or self.sensor.light == "linear":
            return self.levels.noise * self.levels.unit
        level = (self.y.mean().item() / measured_share(self.operator) - self.origin) / self.levels.unit
        return self.levels.noise * float(self.slope(self.curve.encode(torch.tensor(level))))

    @property
    def floor(self) -> float | None:
        """`least`, as the solver sees it."""
        if self.least is None:
            return None
        return self.coding.encode(torch.tensor((self.least - self.origin) / self.levels.unit)).item()

    @property
    def doubt(self) -> float:
        """The share of the contrast that is taken for noise, but is the instrument's error."""
        rounding = jpeg.rounding_noise(self.sensor.jpeg) / self.levels.unit if self.sensor.jpeg else 0.0
        excess = self.levels.noise**2 - even_noise(self.scaled) ** 2 - rounding**2
        return math.sqrt(max(excess, 0)) / self.levels.contrast

    def loosened(self, doubt: float) -> Recording:
        """With more noise, for an instrument whose error is worth this share of the contrast."""
        levels = self.levels
        return replace(self, levels=replace(levels, noise=math.hypot(levels.noise, doubt * levels.contrast)))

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
            corner=(where[-2].start, where[-1].start),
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
        y = self.coding.encode((self.y - self.origin if self.origin else self.y) / self.levels.unit)
        if self.sensor.jpeg:
            y = jpeg.as_stored(
                y, self.sensor.jpeg, np.subtract(self.sensor.jpeg.origin, self.corner).tolist()
            )
        return y if self.operator.structure.observed is None else y * self.operator.structure.observed.like(y)

    def picture(self, u: Tensor) -> Tensor:
        """In the data's units, from the solver's `u`."""
        x = self.coding.decode(u) * self.levels.unit + self.origin
        # With noise the data leave room to keep the light from being negative.
        lowest = max(
            -math.inf if self.least is None else self.least,
            np.min(self.sensor.numbers().get("black", -math.inf)),
        )
        return x.clamp_min(lowest) if self.levels.noise and lowest > -math.inf else x

    def slope(self, u: Tensor) -> Tensor | float:
        """The derivative of `picture`."""
        return self.coding.slope(u) * self.levels.unit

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
