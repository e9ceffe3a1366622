"""Simulated measurements."""

import math

import numpy as np
import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.arrays import Array, like, to_tensor
from gsnr.operators.base import Operator
from gsnr.restoration.recording import on_measurements
from gsnr.restoration.settings import Settings
from gsnr.sensors.curves import SRGB
from gsnr.sensors.sensor import Sensor


def add_noise(y: Tensor, operator: Operator, noise: float, generator: torch.Generator) -> Tensor:
    """White Gaussian noise on each measurement, or on each part of a complex one."""
    if not noise:
        return y
    parts = torch.randn(*y.shape, 1 + y.is_complex(), generator=generator, dtype=y.real.dtype).to(y.device)
    y = y + noise * (torch.view_as_complex(parts) if y.is_complex() else parts[..., 0])
    return y if operator.structure.observed is None else y * operator.structure.observed.like(y)


def recorded(light: Tensor, operator: Operator, sensor: Sensor, generator: torch.Generator) -> Tensor:
    """What a `sensor` makes of the `light` that reaches it."""
    given = {name: on_measurements(value, operator, light) for name, value in sensor.numbers().items()}
    y, counts = light, bool(np.any(sensor.gain or 0))
    if counts:
        rates = (light.detach().clamp_min(0).double() / given["gain"]).nan_to_num(0, 0)
        photons = torch.poisson(rates.cpu(), generator).to(light)
        y = torch.where(torch.as_tensor(given["gain"] > 0, device=y.device), photons * given["gain"], light)
    if np.any(sensor.noise or 0):
        y = y + given["noise"] * add_noise(torch.zeros_like(y), operator, 1.0, generator)
    y = y + given["offset"] if "offset" in given else y
    y = SRGB().encode(y) if sensor.light == "linear" else y
    if not y.is_complex():
        y = y.clamp(min=given.get("black", 0 if counts else -math.inf))
        y = y.clamp(max=given.get("saturation", math.inf))
    return y if operator.structure.observed is None else y * operator.structure.observed.like(y)


def simulate(
    x: Array, operator: Operator, noise: float = 0.0, seed: int = 0, sensor: Sensor | None = None
) -> Array:
    """H x, as a sensor records it.

    Parameters
    ----------
    x
        A true picture, or a batch of them.
    operator
        The instrument.
    noise
        The standard deviation on each measurement, or on each part of a complex one.
    seed
        Seeds the noise.
    sensor
        Its gain adds photon noise, its offset is added, and it clips. With a gain, no value is negative.
    """
    sensor = Settings(noise=noise or None, sensor=sensor or Sensor()).sensor
    pictures = to_tensor(x)
    if not pictures.isfinite().all():
        raise InputError("the picture holds NaN or infinity; replace those values")
    light = operator(SRGB().decode(pictures) if sensor.light == "linear" else pictures)
    sensor.check(operator.space.channels, light.is_complex())
    batch = light.reshape(-1, *operator.measured_shape)
    return like(recorded(batch, operator, sensor, torch.Generator().manual_seed(seed)).view(light.shape), x)
