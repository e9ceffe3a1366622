"""The data fit that a recording calls for. With white noise and no fault it keeps its closed forms."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gsnr.linalg.arrays import LinearMap
from gsnr.objective.emission import Emission
from gsnr.objective.fidelity import Fidelity
from gsnr.objective.recorded import Misfit, RecordedFidelity
from gsnr.operators.base import Scene, blurs
from gsnr.restoration.rays import ray_fit
from gsnr.restoration.recording import Recording, on_measurements
from gsnr.sensors import jpeg
from gsnr.sensors.clipping import local_maximum
from gsnr.sensors.sensor import PerChannel
from gsnr.sensors.variance import even_noise, variance

_HIDDEN = 0.7  # of a pixel's light; if this much is clipped, only ringing would make the pixel darker
_SOURCE, _SURROUNDINGS = 1.7, 0.85  # of the saturation, and of the darkest value nearby


def data_fit(recording: Recording, plain: Fidelity, scene: Scene) -> Fidelity:
    """What takes the place of the `plain` fit to the coded measurements on the `scene`."""
    sensor, y, operator = recording.scaled, plain.y, recording.operator
    if operator.structure.rays and not sensor.gain:
        return ray_fit(plain, recording.y, sensor.transmission)
    if not recording.levels.noise:
        return plain
    bounds, faulty = recording.bounds(), recording.faulty
    uneven = sensor.gain or isinstance(sensor.noise, tuple) or sensor.jpeg or sensor.light == "linear"
    if not (uneven or bounds is not None or (faulty is not None and faulty.any())):
        return replace(plain, floor=recording.floor)
    weights = torch.ones_like(recording.y, dtype=y.real.dtype)
    weights = weights if faulty is None else weights.masked_fill(faulty, 0)
    weights = (
        weights if operator.structure.observed is None else weights * operator.structure.observed.like(y)
    )
    fit = (Emission if recording.levels.emission else RecordedFidelity)(
        plain.operator,
        y,
        plain.sensor,
        recording.floor,
        curve=recording.curve,
        misfit=_misfit(recording, scene, y),
        weights=scene.extend(weights),
        bounds=None if bounds is None else scene.extend(bounds.to(y.dtype)),
        photon=0.0 if sensor.light == "linear" else float(np.mean(sensor.gain or 0)),
        precision=_precision(recording, scene),
        newton_steps=recording.newton_steps,
    )
    return (
        _near_saturation(fit, recording)
        if bounds is not None and bounds.max() > 0 and blurs(operator)
        else fit
    )


def _near_saturation(fit: RecordedFidelity, recording: Recording) -> RecordedFidelity:
    """With limits on the pixels that clipping hides from the data."""
    assert fit.bounds is not None
    clipped, seen = (fit.operator.backward(part) for part in ((fit.bounds > 0) * fit.weights, fit.weights))
    full, least = fit.y.where(fit.bounds > 0, math.inf).min(), recording.floor
    floor = torch.where(clipped > _HIDDEN * seen + 1e-3, full, -math.inf if least is None else least)
    fit = replace(fit, floor=floor, spill=recording.levels.noise)
    if floor.shape != fit.y.shape:
        return fit
    reach, source = recording.operator.structure.reach, fit.curve.encode(_SOURCE * fit.curve.decode(full))
    darkest = -local_maximum(-fit.y.where(fit.weights > 0, full), reach)

    def without_rings(u: Tensor) -> Tensor:
        bright = (u > source) & (fit.bounds > 0)  # type: ignore[operator]
        return (
            u.maximum(_SURROUNDINGS * darkest).where(local_maximum(bright, reach), u) if bright.any() else u
        )

    return replace(fit, without_rings=without_rings)


def _misfit(recording: Recording, scene: Scene, y: Tensor) -> Misfit:
    sensor, curve, operator = recording.scaled, recording.curve, recording.operator

    def laid_out(value: PerChannel | None) -> Tensor | float:
        laid = on_measurements(value or 0.0, operator, y)
        return scene.extend(laid) if isinstance(laid, Tensor) and not operator.structure.channelwise else laid

    gain, offset, noise = map(laid_out, (sensor.gain, sensor.offset, sensor.noise))
    light, even = curve.decode(y), even_noise(sensor)

    def counted(passed: Tensor) -> tuple[Tensor, Tensor]:
        # The variance follows the model and not the data, so no light is lost where counts are low.
        weight = (
            even * variance((passed.detach() - offset).clamp_min(0), gain, noise).clamp_min(1e-30).rsqrt()
        )
        return (passed - light) * weight, weight

    def coded(passed: Tensor) -> tuple[Tensor, Tensor | float]:
        weight = even / noise.clamp_min(0.1 * even) if isinstance(noise, Tensor) else 1.0
        passed = curve.encode(passed)
        return (passed - y) * weight, weight / curve.slope(passed)

    return counted if sensor.gain else coded


def _precision(recording: Recording, scene: Scene) -> LinearMap:
    if (compression := recording.sensor.jpeg) is None:
        return lambda errors: errors
    operator, total = recording.operator, (recording.levels.noise * recording.levels.unit) ** 2
    margin = [at.start // operator.structure.period for at in scene.frame] or [0, 0]
    origin = (np.subtract(compression.origin, recording.corner) + margin).tolist()
    ahead = math.sqrt(max(total - jpeg.rounding_noise(compression) ** 2, 1e-6))
    inverse = jpeg.precision(compression, operator.space.channels, ahead, origin)
    return lambda errors: inverse(errors) * total
