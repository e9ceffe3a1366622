"""Settles the PSF for one picture: estimates it if it is unknown, and checks it if it is stated."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsnr.blind.check import correction
from gsnr.blind.search import LOST, Finding, found_psf
from gsnr.errors import InputError
from gsnr.files.shapes import gaussian
from gsnr.linalg.arrays import Array, like
from gsnr.linalg.borders import smooth_fill
from gsnr.linalg.resampling import warped
from gsnr.operators.base import Operator
from gsnr.operators.blur import Blur
from gsnr.restoration.light import with_light
from gsnr.restoration.trials import trial_costs
from gsnr.sensors.clipping import ceiling, local_maximum
from gsnr.sensors.curves import SRGB
from gsnr.sensors.sensor import Sensor
from gsnr.space import Space

_MOST_MISSING = 0.2
_LEAD = {False: 0.2, True: 0.6}  # in a trial, which favours a narrower PSF; the more so behind JPEG
_LEAD_IF_CERTAIN = -0.3  # the trial then only rules out ringing
_SLIGHT, _RINGING = torch.from_numpy(gaussian(0.7)), 1.3
_NEARLY = 0.985  # of white, which JPEG's rounding blurs


def _brightness(y: Tensor, operator: Operator, sensor: Sensor) -> tuple[Tensor, Tensor] | None:
    """One plane or volume of the light that was blurred, and where it is clipped or missing."""
    if y.is_complex() or (view := operator.as_picture(y.detach())) is None:
        return None
    dimensions = operator.space.dimensions
    sides = y.shape[-3:] if operator.space.is_volume else view[0].shape[-2:]
    known = torch.ones((), dtype=torch.bool) if view[1] is None else view[1]
    values, lost = (one.expand_as(view[0]).reshape(-1, *sides).cpu() for one in (view[0], ~known))
    if lost.float().mean() > _MOST_MISSING:
        return None
    if len(values) > operator.space.channels:  # a mosaic's colours lie apart, and would blur each other
        values, lost = values[1:2], lost[1:2]
    values = smooth_fill(values.nan_to_num(), ~lost, dimensions) if lost.any() else values
    few = values.flatten()[:: values.numel() // 2**20 | 1]
    top = ceiling(few) if sensor.saturation is None else np.min(sensor.saturation).item()
    lost = (lost | (values >= top * (_NEARLY if sensor.jpeg else 1))).any(0)
    light = SRGB().decode(values) if sensor.light == "linear" else values
    light = light.mean(0) - few.min()
    return (light / light.abs().max().clamp_min(1e-30)).float(), lost


def _estimated(y: Tensor, operator: Operator, sensor: Sensor, learned: bool) -> Finding:
    if (view := _brightness(y, operator, sensor)) is None:
        return Finding(None, "none could be found, as these measurements form no whole picture; give it")
    psf, _, doubt = found = found_psf(view[0], local_maximum(view[1], 1))
    if psf is None or not doubt:
        return found
    # A wrong PSF rings, and is then rougher than one that hardly changes the picture.
    plane, plain = view[0][None, None], Sensor(gain=0.0, saturation=math.inf, black=-math.inf)
    costs = trial_costs(
        plane, Blur(plane.shape[1:], psf), plain, learned, [(psf, "coded"), (_SLIGHT, "coded")], doubt
    )
    if costs and costs[0] > costs[1] + _RINGING:
        return Finding(None, LOST)
    return found


def _at_full_size(found: Finding, y: Tensor, operator: Operator) -> Finding:
    """Behind a mosaic or a reduction, the blur was found on larger pixels."""
    view = operator.as_picture(y)
    coarser = round(operator.space.sides[-1] / view[0].shape[-1]) if view else 1
    if found.psf is None or coarser == 1:
        return found
    if found.psf.ndim > 2:
        return Finding(None, LOST)
    psf = warped(found.psf, coarser, order=1)
    return Finding(psf, f"{found.words}, at 1/{coarser} of the size", max(found.doubt, 0.02))


def _checked(psf: Tensor, y: Tensor, operator: Operator, sensor: Sensor, learned: bool) -> Finding | None:
    """The spectrum proposes a change, and a trial restoration has to agree."""
    view, jpeg = _brightness(y, operator, sensor), bool(sensor.jpeg)
    if view is None or (change := correction(psf, *view, jpeg)) is None:
        return None
    if change.factor > 1 and not change.certain:
        words = f"the data suggest a PSF {change.words}; kept as stated, since the scene itself may be soft"
        return None if jpeg else Finding(psf, words)
    costs = trial_costs(y, operator, sensor, learned, [(psf, sensor.light), (change.psf, sensor.light)])
    if not costs or costs[0] - costs[1] < (_LEAD_IF_CERTAIN if change.certain else _LEAD[jpeg]):
        return None
    return Finding(change.psf, f"the data contradict the stated PSF; used one {change.words}", 0.005)


def settled_psf(
    y: Tensor, operator: Operator, sensor: Sensor, learned: bool, fixed: bool
) -> tuple[Finding | None, Sensor]:
    """What is to take the place of the operator's PSF, if anything; and the `sensor` with its light.

    The shipped denoiser judges the light if `learned`. A `fixed` PSF is not checked.
    """
    if operator.blind:
        likely: Any = "linear" if sensor.srgb and (sensor.camera or sensor.jpeg) else "coded"
        first = replace(sensor, light=sensor.light or likely)
        found = _at_full_size(_estimated(y, operator, first, learned), y, operator)
        if found.psf is None or (instrument := operator.with_psf(found.psf)) is None:
            return found, sensor
        sensor = with_light(sensor, y, instrument, learned)
        if sensor.light == first.light:
            return found, sensor
        again = _at_full_size(_estimated(y, operator, sensor, learned), y, operator)
        return found if again.psf is None else again, sensor
    sensor, psf = with_light(sensor, y, operator, learned), operator.psf
    if fixed or psf is None or psf.ndim > 2 or operator.structure.kernel is None:
        return None, sensor
    return _checked(psf, y, operator, sensor, learned), sensor


def estimate_psf(y: Array, sensor: Sensor | None = None, *, volume: bool = False) -> Array:
    """The PSF of a blurred picture. It is a single 1 if the picture is sharp, or if no blur can be found.

    Parameters
    ----------
    y
        One picture, (C, H, W) or (H, W).
    sensor
        What is known of how it was recorded.
    volume
        Whether it is a z-stack of beads, (C, Z, Y, X) or (Z, Y, X). With four axes it is.
    """
    dimensions = 3 if volume or np.ndim(y) == 4 else 2
    operator = Blur(Space(tuple(np.shape(y)), dimensions=dimensions), "auto")
    measurements = operator.measurements(y)[0]
    if not math.isfinite(measurements.abs().max()):
        raise InputError("the picture holds NaN or infinity; replace those values")
    found, _ = settled_psf(measurements, operator, sensor or Sensor(), learned=True, fixed=False)
    return like(operator.psf if found is None or found.psf is None else found.psf, y)
