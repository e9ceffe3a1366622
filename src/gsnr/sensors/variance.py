"""The noise of a sensor at each level, and the coding in which it is even."""

import math
from typing import Any

import numpy as np
import torch

from gsnr.sensors.curves import SRGB, Anscombe, Curve
from gsnr.sensors.sensor import Sensor

_TOE = 3 / 8  # photons, as in Anscombe's transform
_KNEE = 1e6  # photons, above which no flat field or PSF is as exact as the count


def variance(light: Any, gain: Any, noise: Any) -> Any:
    """That of values which lie `light` above the offset. Each argument is a number or a tensor."""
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
    return math.sqrt(variance(max(light, 0), gain, read**0.5)) / float(curve.slope(grey))
