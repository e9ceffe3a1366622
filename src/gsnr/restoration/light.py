"""Whether a blur acted on light, as in a camera, or on the sRGB values, as in most simulations.

A small part is restored both ways. The wrong way leaves rings beside edges, and fits the data less well.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from gsnr.graphs.grid import busiest
from gsnr.linalg.arrays import rms
from gsnr.linalg.executor import region
from gsnr.operators.base import Operator, blurs
from gsnr.operators.blur import Blur
from gsnr.restoration.reconstructor import Reconstructor
from gsnr.restoration.recording import Recording
from gsnr.restoration.residuals import misfit
from gsnr.restoration.sensing import record
from gsnr.restoration.settings import Settings
from gsnr.sensors.photons import photon_noise
from gsnr.sensors.sensor import Sensor

_SIDE, _LEAST_SIDE = 80, 24  # of the part, without the rim that the PSF reaches into
_STEPS = 5
_OVERSHOOT = 1.15  # of white
_CAMERA = 0.15  # the cost by which the coded values must win against a camera's tags
_SPARSE, _FLAT = 0.3, 1e-5  # a power of the slope that favours one sharp edge over its rings


def with_light(sensor: Sensor, y: Tensor, operator: Operator, learned: bool) -> Sensor:
    """`sensor`, with the light settled for one picture's `y`. The shipped denoiser judges if `learned`."""
    if sensor.light is not None:
        return sensor
    return replace(sensor, light="linear" if _acted_on_light(sensor, y, operator, learned) else "coded")


def _acted_on_light(sensor: Sensor, y: Tensor, operator: Operator, learned: bool) -> bool:
    structure, photograph = operator.structure, sensor.camera or sensor.jpeg is not None
    psf, rim = structure.kernel, structure.reach
    # Only a blur is taken for optics: software that reduces a picture works on its coded values.
    if not (sensor.srgb and blurs(operator)) or y.is_complex() or (psf is not None and structure.lattice):
        return False
    if operator.space.is_volume:
        return False
    sides = [min(side, _SIDE + 2 * rim) for side in y.shape[-2:]]
    if psf is None or min(sides) < _LEAST_SIDE + 2 * rim:
        return photograph
    whole = y.detach()[0].reshape(-1, *y.shape[-2:])[(green := operator.space.channels // 2)].float()
    part = whole[region(sides, busiest(whole, sides))][None, None]
    if part.min() == part.max():
        return photograph
    blur, its = Blur(part.shape[1:], psf), replace(sensor.channel(green), gain=0.0, outliers=False)
    recording = record(part, blur, replace(its, light="linear"))
    judge = Reconstructor(blur, Settings(steps=_STEPS, denoiser="auto" if learned else "tv"))
    with torch.no_grad():
        linear, coded = (
            _cost(judge, replace(recording, sensor=replace(recording.sensor, light=light, jpeg=None)))
            for light in ("linear", "coded")
        )
    if linear >= coded + _CAMERA * sensor.camera:
        return False
    # Untagged grey values may be counts, and are if their noise grows with them.
    return photograph or bool(operator.space.colour) or photon_noise(whole, whole < whole.max()) is None


def _cost(judge: Reconstructor, recording: Recording) -> float:
    """The logarithm of the restoration's roughness times its misfit."""
    setup, run = judge.fit(recording)
    x, rim = recording.picture(setup.scene.crop(run.x)), max(recording.operator.structure.reach, 1)
    if recording.sensor.light == "coded":  # a simulation starts from a picture with nothing above white
        x = x.clamp_max(_OVERSHOOT)
    inner = x[0, 0, rim:-rim, rim:-rim].clamp(0, 1)
    slopes = inner.diff(dim=0)[:, 1:] ** 2 + inner.diff(dim=1)[1:] ** 2 + _FLAT
    roughness = math.log(slopes.pow(_SPARSE / 2).mean()) / _SPARSE
    return roughness + math.log(rms(misfit(x, recording)[0]) + 1e-9)
