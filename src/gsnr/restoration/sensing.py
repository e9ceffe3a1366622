"""Completes the sensor from one picture's measurements."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.arrays import single
from gsnr.operators.base import Operator
from gsnr.restoration.estimates import background, is_grain, picture_levels
from gsnr.restoration.light import light_of
from gsnr.restoration.noise import estimate_noise, unexplained
from gsnr.restoration.recording import Recording, curve_of, even_noise
from gsnr.sensors import faults, jpeg
from gsnr.sensors.photons import Photons, photon_noise, read_noise
from gsnr.sensors.sensor import Sensor

K = dict(bg=2)
_FAINT = 8  # times the range; on a higher level than this, single precision would lose the picture
_WHITE_NOISE = Sensor(gain=0, offset=0, saturation=math.inf, black=-math.inf, light="coded", outliers=False)


def white_noise(noise: float | None) -> Sensor:
    """A sensor with no fault but this `noise`."""
    return replace(_WHITE_NOISE, noise=noise)


def _origin(y: Tensor, operator: Operator) -> tuple[float, bool]:
    """The level to work from, and whether the measurements are of light, which is never negative."""
    if y.is_complex() or not operator.structure.averages:
        return 0.0, False
    observed = operator.structure.observed
    low, high = map(float, torch.aminmax(y if observed is None else y[observed.like(y).expand_as(y)]))
    return low if 0 < _FAINT * (high - low) < abs(low) else 0.0, low >= 0


def _planes(y: Tensor, operator: Operator) -> tuple[Tensor, Tensor] | None:
    """The measurements as a plane for each channel, and which of their values were observed."""
    if y.is_complex() or (view := operator.as_picture(y)) is None:
        return None
    planes = view[0].reshape(-1, *view[0].shape[-2:])
    known = torch.ones((), dtype=torch.bool, device=y.device) if view[1] is None else view[1]
    if len(planes) > operator.space.channels:  # a mosaic's second green
        planes = planes[[0, 1, 3]]
    return planes, known.expand_as(planes)


def _with_clipping(sensor: Sensor, y: Tensor, operator: Operator) -> Sensor:
    ends = math.inf, -math.inf
    if (sensor.saturation is None or sensor.black is None) and (view := _planes(y, operator)):
        values = view[0].flatten() if operator.structure.observed is None else view[0][view[1]]
        ends = faults.ceiling(values), -faults.ceiling(-values)
    given = sensor.numbers()
    return replace(sensor, saturation=given.get("saturation", ends[0]), black=given.get("black", ends[1]))


def _with_photons(sensor: Sensor, y: Tensor, operator: Operator) -> tuple[Sensor, float]:
    """With the gain, the offset and, if there is a gain, the read noise; and the texture that they rest on."""
    view, given = _planes(y, operator), sensor.numbers()
    # Compression and the sRGB curve both hide how the noise grew.
    unknown = sensor.noise is None and sensor.jpeg is None and sensor.light != "linear"
    if view is None or not (np.any(sensor.gain or 0) or (sensor.gain is None and unknown)):
        return replace(sensor, gain=sensor.gain or 0.0, offset=sensor.offset or 0.0), 1.0
    found: list[Photons | None] = []
    for index, (plane, known) in enumerate(zip(*view, strict=True)):
        its = sensor.channel(index).numbers()
        plane = curve_of(sensor).decode(plane) if sensor.light == "linear" else plane
        usable, offset = known & (plane < its["saturation"]), its.get("offset")
        gain = its.get("gain")
        found.append(read_noise(plane, usable, gain, offset) if gain else photon_noise(plane, usable, offset))
    if 2 * len(fits := [fit for fit in found if fit]) <= len(found):
        return replace(sensor, gain=0.0, offset=sensor.offset or 0.0), 1.0
    # A colour that is too flat to tell has the noise of the others.
    each = [fit or Photons(*np.mean(fits, 0)) for fit in found]
    joined = Sensor.joined([Sensor(gain=float(g), offset=float(o), noise=float(n)) for g, o, n, _ in each])
    return replace(sensor, **joined.numbers() | given), float(np.mean([fit.texture for fit in each]))


def _check(sensor: Sensor, y: Tensor, operator: Operator) -> None:
    sensor.check_channels(operator.space.channels)
    if sensor.jpeg and (y.is_complex() or len(sensor.jpeg.tables) < operator.space.channels):
        raise InputError("the JPEG tables are not for measurements like these; leave them out of the sensor")
    clipped = np.isfinite([np.min(sensor.saturation or math.inf), np.max(sensor.black or -math.inf)]).any()
    if y.is_complex() and (np.any(sensor.gain or 0) or clipped or sensor.light == "linear"):
        raise InputError("complex measurements are no counts of light; give the sensor only their noise")
    if sensor.light == "linear" and not operator.structure.averages:
        raise InputError("linear light needs measurements that form a picture; leave it out")
    if sensor.saturation is not None and y.real.min() >= np.max(sensor.saturation):
        raise InputError("every value is at or above the saturation; give it in the data's own counts")


def record(y: Tensor, operator: Operator, given: Sensor, peak: float | None, denoise: bool) -> Recording:
    """For one picture's measurements, not all zero. Unless told to `denoise`, it keeps a picture's grain."""
    _check(given, seen := y.detach(), operator)
    origin, of_light = (0.0, True) if given.light == "linear" else _origin(seen, operator)
    sensor = _with_clipping(given, seen, operator)
    sensor = replace(sensor, light=given.light or light_of(seen, operator, sensor))
    if origin:
        seen = operator.measurements(seen - origin)[0]
    scale = (peak or 1.0) if sensor.light == "linear" else torch.linalg.vector_norm(seen, math.inf).item()
    seen = single(seen / scale)
    scaled, texture = _with_photons(sensor.rescaled(1 / scale, -origin / scale), seen, operator)
    counts = bool(np.any(scaled.gain or 0)) and sensor.light != "linear"
    coded = operator.measurements(curve_of(scaled).encode(seen))[0] if counts else seen
    if scaled.noise is None and not scaled.gain:
        level, texture = estimate_noise(coded, operator)
        scaled = replace(scaled, noise=level)
    noise, faulty, notes = even_noise(scaled), None, {}

    psf = operator.structure.kernel if operator.structure.period == 1 else None
    mosaic = operator.structure.lattice and operator.structure.selects
    unscaled = psf is not None or mosaic or operator.is_identity
    if given.outliers and noise and unscaled and not given.jpeg:
        planes = coded.view(-1, *coded.shape[-2:])
        where, likely = faults.outliers(planes, noise, psf, operator.structure.period)
        if len(likely):
            faulty = torch.zeros_like(planes, dtype=torch.bool).index_put_(where, likely.new_ones((), dtype=torch.bool))
            coded, faulty = planes.index_put(where, likely).view(y.shape), faulty.view(y.shape)
            likely = curve_of(scaled).decode(likely) if counts else likely
            y = y.reshape(planes.shape).index_put(where, likely.to(y.dtype) * scale + origin).view(y.shape)
            notes["outliers"] = f"{len(likely)} hot, dead or struck pixel{'s' * (len(likely) > 1)} ignored"

    stated = given.noise is not None or bool(given.gain)
    if not stated and not given.jpeg:
        noise = max(noise, unexplained(coded, operator))
    if given.jpeg and given.noise != 0:
        noise = math.hypot(noise, jpeg.rounding_noise(given.jpeg) / scale)
    levels, top = picture_levels(coded, operator, noise)
    if not (stated or denoise or given.jpeg) and is_grain(levels, texture, operator):
        levels, scaled, counts = replace(levels, noise=0.0), replace(scaled, noise=0.0, gain=0.0), False
        levels = picture_levels(seen, operator, 0.0)[0] if coded is not seen else levels
    sensor = replace(sensor, **scaled.rescaled(scale, origin).numbers() | sensor.numbers())
    sensor = replace(sensor, offset=given.offset or 0.0) if not counts else sensor
    if counts and given.black is None:  # no photons is a count like any other
        sensor = replace(sensor, black=-math.inf)
    least = float(np.min(sensor.offset or 0)) if of_light or counts or given.offset is not None else None
    if (view := _planes(seen, operator)) and view[1].all():
        least = max(-math.inf if least is None else least, background(view[0], K["bg"]) * scale + origin)
    curved = counts or sensor.light == "linear"
    levels = replace(levels, unit=scale, white=not sensor.jpeg).in_unit(scale if curved else peak or scale * top)
    return Recording(y, sensor, levels, origin, least, faulty, notes=notes)
