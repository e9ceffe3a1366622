"""Judges accounts of a blur by restoring a small part under each.

A wrong one leaves rings or a smear beside edges, and fits the data less well.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gsnr.graphs.grid import busiest
from gsnr.linalg.arrays import rms
from gsnr.linalg.executor import region
from gsnr.operators.base import Operator
from gsnr.operators.blur import Blur
from gsnr.restoration.reconstructor import Reconstructor
from gsnr.restoration.recording import Recording
from gsnr.restoration.residuals import misfit
from gsnr.restoration.sensing import record
from gsnr.restoration.settings import Settings
from gsnr.sensors.sensor import Sensor

_SIDE, _LEAST_SIDE = 80, 24  # of the part, without the rim that the PSF reaches into
_STEPS = 5
_OVERSHOOT = 1.15  # of white
_SPARSE, _FLAT = 0.3, 1e-5  # a power of the slope that favours one sharp edge over its rings


def trial_costs(
    y: Tensor,
    operator: Operator,
    sensor: Sensor,
    learned: bool,
    accounts: Sequence[tuple[Tensor, Any]],
    doubt: float = 0.0,
    effort: int = 1,
) -> list[float]:
    """For each of the `accounts`, a PSF and a light; none if the picture `y` is too small or plain to tell.

    The shipped denoiser restores if `learned`, and otherwise TV. `doubt` is as for `Recording.loosened`, and
    `effort` multiplies the part's side and the steps.
    """
    rim, green = max(max(psf.shape) // 2 for psf, _ in accounts), operator.space.channels // 2
    sides = [min(side, effort * _SIDE + 2 * rim) for side in y.shape[-2:]]
    whole = y.detach()[0].reshape(-1, *y.shape[-2:])[green]
    part = whole[region(sides, busiest(whole, sides))][None, None]
    if min(sides) < _LEAST_SIDE + 2 * rim or part.min() == part.max():
        return []
    its = replace(sensor.channel(green), light=accounts[0][1], outliers=False)
    recording = record(part, Blur(part.shape[1:], accounts[0][0]), its).loosened(doubt)
    settings, costs = Settings(steps=effort * _STEPS, effort="fast", denoiser="auto" if learned else "tv"), []
    for psf, light in accounts:
        blur, its = Blur(part.shape[1:], psf), replace(recording.sensor, light=light, jpeg=None)
        with torch.no_grad():
            costs.append(
                _cost(Reconstructor(blur, settings), replace(recording, operator=blur, sensor=its), rim)
            )
    return costs


def _cost(judge: Reconstructor, recording: Recording, rim: int) -> float:
    """The logarithm of the restoration's roughness times its misfit."""
    setup, run = judge.fit(recording)
    x, rim = recording.picture(setup.scene.crop(run.x)), max(rim, 1)
    if recording.sensor.srgb and recording.sensor.light == "coded":
        x = x.clamp_max(_OVERSHOOT)  # a simulation starts from a picture with nothing above white
    inner = (x.clamp(0, 1) if recording.sensor.srgb else setup.scene.crop(run.x))[0, 0, rim:-rim, rim:-rim]
    slopes = inner.diff(dim=0)[:, 1:] ** 2 + inner.diff(dim=1)[1:] ** 2 + _FLAT
    roughness = math.log(slopes.pow(_SPARSE / 2).mean()) / _SPARSE
    return roughness + math.log(rms(misfit(x, recording, rim)[0]) / recording.levels.unit + 1e-9)
