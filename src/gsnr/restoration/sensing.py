"""Completes the sensor from one picture's measurements."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.arrays import single
from gsnr.objective.fidelity import Levels
from gsnr.operators.base import Operator, blurs
from gsnr.restoration.estimates import background, darkness, is_grain, picture_levels
from gsnr.restoration.noise import estimate_noise, unexplained
from gsnr.restoration.recording import Recording
from gsnr.sensors import jpeg
from gsnr.sensors.aliasing import aliasing, softened
from gsnr.sensors.clipping import ceiling, local_maximum
from gsnr.sensors.curves import Curve
from gsnr.sensors.outliers import outliers
from gsnr.sensors.photons import Photons, photon_noise, read_noise
from gsnr.sensors.sensor import PerChannel, Sensor
from gsnr.sensors.variance import curve_of, even_noise

_FAINT = 8  # times the range; on a higher level than this, single precision would lose the picture
_CONFIRMED = 0.7
_READ_VARIANCE = 3  # photons², of a scientific camera; a higher dark level is likely haze
_ALIASED = "the picture was reduced with no filter, or drawn pixel by pixel, so the result is gentler"
_WHITE_NOISE = Sensor(gain=0, offset=0, saturation=math.inf, black=-math.inf, light="coded", outliers=False)


def white_noise(noise: PerChannel | None) -> Sensor:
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
        ends = ceiling(values), -ceiling(-values)
    given = sensor.numbers()
    return replace(sensor, saturation=given.get("saturation", ends[0]), black=given.get("black", ends[1]))


def _with_photons(sensor: Sensor, y: Tensor, operator: Operator) -> tuple[Sensor, float]:
    """With the gain, the offset and any gain's read noise; and the texture that they rest on."""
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


def _above_the_dark(sensor: Sensor, dark: float) -> Sensor:
    """The same noise at each level, with the offset raised to a level that is known to be `dark`."""
    gain, offset, noise = (sensor.numbers()[name] for name in ("gain", "offset", "noise"))
    rise = min(max(dark - offset, 0), _READ_VARIANCE * gain)
    return replace(sensor, offset=offset + rise, noise=math.sqrt(noise**2 + gain * rise))


def _check(sensor: Sensor, y: Tensor, operator: Operator) -> None:
    sensor.check(operator.space.channels, y.is_complex())
    if sensor.jpeg and (
        y.shape[1:-2] != operator.space.channel_axis or len(sensor.jpeg.tables) < operator.space.channels
    ):
        raise InputError("the JPEG tables are not for measurements like these; leave them out of the sensor")
    if sensor.light == "linear" and not operator.structure.averages:
        raise InputError("linear light needs measurements that form a picture; leave it out")
    if sensor.saturation is not None and y.real.min() >= np.max(sensor.saturation):
        raise InputError("every value is at or above the saturation; give it in the data's own counts")


def _repaired(coded: Tensor, operator: Operator, noise: float) -> tuple[Tensor, Tensor | None]:
    """With a likely value in place of each outlier, and where those are."""
    structure = operator.structure
    psf = structure.kernel if structure.period == 1 else None
    # Only where pixels are the sensor's own can a lone one be told from the scene.
    if not noise or (psf is None and not (structure.selects and structure.observed is None)):
        return coded, None
    if psf is not None and psf.ndim == 3:  # no slice shows a point more sharply than the plane of focus
        psf = psf[psf.amax((1, 2)).argmax()]
    planes = coded.view(-1, *coded.shape[-2:])
    where, likely = outliers(planes, noise, psf, structure.period)
    if not len(likely):
        return coded, None
    repaired = planes.index_put(where, likely).view(coded.shape)
    return repaired, repaired != coded


def _is_crushed(y: Tensor, operator: Operator, sensor: Sensor) -> bool:
    """Whether whole patches are clipped to black, so that the scene itself goes on below that."""
    if (
        np.isinf(black := np.max(sensor.numbers()["black"]))
        or (view := _planes(y.detach(), operator)) is None
    ):
        return False
    return bool((local_maximum(view[0], 1) <= black).logical_and_(view[1]).float().mean() > 0.005)


def _is_filtered(operator: Operator) -> bool:
    """Whether it down-samples with a filter that reaches beyond a block, against aliasing."""
    structure = operator.structure
    flat = structure.kernel is not None and structure.kernel.ndim == 2
    return flat and structure.lattice and structure.reach > structure.period


def white_levels(y: Tensor, operator: Operator, noise: PerChannel | None, peak: float | None) -> Levels:
    """The levels of one picture's measurements as they are, if white `noise` is their only fault."""
    return record(y, operator, white_noise(noise), peak, as_is=True).levels


def record(
    y: Tensor,
    operator: Operator,
    given: Sensor,
    peak: float | None = None,
    denoise: bool = False,
    as_is: bool = False,
) -> Recording:
    """For one picture's measurements, not all zero. Unless told to `denoise`, it keeps a picture's grain."""
    _check(given, seen := y.detach(), operator)
    light, notes = given.light or "coded", {}
    linear = light == "linear"
    origin, of_light = (0.0, linear) if linear or as_is else _origin(seen, operator)
    sensor = _with_clipping(replace(given, light=light), seen, operator)
    seen = operator.measurements(seen - origin)[0] if origin else seen
    scale = (peak or 1.0) if linear else torch.linalg.vector_norm(seen, math.inf).item()
    seen = single(seen / scale)

    scaled, texture = _with_photons(sensor.rescaled(1 / scale, -origin / scale), seen, operator)
    counts = bool(np.any(scaled.gain or 0)) and not linear
    emission = counts and operator.space.is_volume and blurs(operator) and operator.space.channels == 1
    if emission and given.offset is None and given.noise is None and operator.structure.observed is None:
        scaled = _above_the_dark(scaled, darkness(seen.reshape(1, *seen.shape[-3:])))
    curve = curve_of(scaled) if counts else Curve()
    coded = operator.measurements(curve.encode(seen))[0] if counts else seen
    # Texture grows with the light too, but unlike noise it is not equally strong in all directions.
    unsure = counts and given.gain is None and not (denoise or operator.ill_conditioned)
    if unsure and estimate_noise(coded, operator).level < _CONFIRMED * even_noise(scaled):
        return record(y, operator, replace(given, gain=0.0), peak, denoise, as_is)
    if scaled.noise is None:
        level, texture = estimate_noise(coded, operator) if not scaled.gain else (0.0, 1.0)
        if given.jpeg and blurs(operator):
            level = max(level, jpeg.noise_behind(seen.view(-1, *seen.shape[-2:]) * scale, given.jpeg) / scale)
        scaled = replace(scaled, noise=level)
    noise = even_noise(scaled)

    coded, faulty = _repaired(coded, operator, noise) if given.outliers and not given.jpeg else (coded, None)
    if faulty is not None:
        y, count = torch.where(faulty, curve.decode(coded).to(y.dtype) * scale + origin, y), int(faulty.sum())
        notes["outliers"] = f"{count} hot, dead or struck pixel{'s' * (count > 1)} ignored"
    stated = given.noise is not None or bool(given.gain)
    if given.jpeg and given.noise != 0:
        noise = math.hypot(noise, jpeg.rounding_noise(given.jpeg) / scale)
    elif not (stated or counts or linear) and np.isinf(scaled.saturation or 0).all():
        noise = max(noise, unexplained(coded, operator))

    levels, top = picture_levels(coded, operator, noise)
    if not (stated or denoise or given.jpeg) and is_grain(levels, texture, operator):
        levels, top = picture_levels(curve.decode(coded), operator, 0.0) if counts else (levels, top)
        levels, scaled, counts = replace(levels, noise=0.0), replace(scaled, noise=0.0, gain=0.0), False
    exact = not (stated or as_is or given.jpeg)
    if exact and _is_filtered(operator) and (weight := aliasing(seen.view(-1, *seen.shape[-2:]), noise)):
        y, notes["mismatch"] = softened(y, weight), _ALIASED

    sensor = replace(sensor, **scaled.rescaled(scale, origin).numbers() | sensor.numbers())
    if not counts:
        sensor = replace(sensor, offset=given.offset or 0.0)
    elif given.black is None:  # no photons is a count like any other
        sensor = replace(sensor, black=-math.inf)
    floors = [np.min(sensor.offset or 0).item()] if of_light or counts or given.offset else []
    # Haze can lift all of a stack above its dark level, which only the photon noise then tells.
    if levels.noise and not (as_is or emission) and (view := _planes(seen, operator)) and view[1].all():
        floors.append(background(view[0]) * scale + origin)
    if not (counts or linear) and _is_crushed(y, operator, sensor):
        floors = []
    levels = replace(levels, unit=scale, white=not given.jpeg, emission=emission and counts)
    levels = levels if counts or linear else levels.in_unit(peak or scale * top)
    return Recording(operator, y, sensor, levels, origin, max(floors, default=None), faulty, notes=notes)
