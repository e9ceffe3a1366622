"""Error bars by rehearsal: a known picture goes through the same instrument, sensor and restoration."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.arrays import length, single
from gsnr.operators.base import Operator, selection
from gsnr.restoration.reconstructor import Reconstructor
from gsnr.restoration.recording import Recording, on_measurements
from gsnr.restoration.settings import Progress
from gsnr.restoration.simulation import add_noise, recorded
from gsnr.sensors import jpeg
from gsnr.sensors.curves import SRGB, Curve
from gsnr.sensors.sensor import Sensor
from gsnr.uncertainty.error_bars import LEVEL, half_widths, smoothed, stand_in

_LEAST_SIDE = 16
_UNSEEN = 1e-3  # of ‖H‖
_ROUND_OFF = 1e-6  # of the white level: the width on a value that was measured without noise
_LOUDER = 1.05  # than its estimate, a noise may well be
_HIDDEN = 1.5  # a PSF that was estimated from the data fits them this much better than it deserves
_MOST_PSF_ERROR = 0.7  # of its norm
_GRAIN = 0.1  # of the noise: texture this faint may be anywhere, and no result shows it
_PROBES = 4


def refusal(reason: str) -> InputError:
    """The error for bars that cannot hold for this `reason`."""
    return InputError(f"error bars cannot hold, as {reason}; restore without them")


def check_instrument(operator: Operator, like: Tensor) -> None:
    """Refuse an instrument whose results cannot stand in for the truth. `like` has the device."""
    space = operator.space
    if min(space.sides[-2:]) < _LEAST_SIDE:
        raise refusal(f"a picture under {_LEAST_SIDE} pixels a side has too few values to calibrate them on")
    if operator.structure.averages or operator.structure.selects:
        return
    flat = like.real.new_ones(1, *space.shape) + (0j if space.is_complex else 0)
    if length(operator.forward(flat)) < _UNSEEN * operator.norm * length(flat):
        raise refusal("the instrument does not see the mean brightness, so any could be true")


def _with_another_psf(operator: Operator, doubt: float, generator: torch.Generator) -> Operator:
    """With a PSF that may as well be the true one, if its error is worth this share of the contrast."""
    if not doubt or (psf := operator.psf) is None:
        return operator
    taps = psf.flatten().double()
    error = taps * torch.randn(len(taps), generator=generator)
    # It keeps its sum and its centre: a PSF fixes the picture only up to a shift.
    moments = torch.from_numpy(np.vstack([np.ones(len(taps)), np.indices(psf.shape).reshape(psf.ndim, -1)]))
    error -= taps * (moments.T @ (moments * taps @ moments.T).pinverse() @ (moments @ error))
    error *= min(doubt, _MOST_PSF_ERROR * length(taps)) / max(length(error), 1e-6)
    return operator.with_psf(psf + error.view(psf.shape)) or operator


def measured_again(
    x: Tensor, recording: Recording, given: Sensor, doubt: float, generator: torch.Generator
) -> Recording:
    """The `recording`, had the picture been `x`. What was not `given` of the sensor is taken at its worst."""
    sensor, operator = recording.sensor, _with_another_psf(recording.operator, doubt, generator)
    if given.noise is None and given.gain is None:
        sensor = replace(sensor, **Sensor(noise=sensor.noise).rescaled(_LOUDER).numbers())
        sensor = replace(sensor, **Sensor(gain=sensor.gain).rescaled(_LOUDER**2).numbers())
    curve = SRGB() if sensor.light == "linear" else Curve()
    light = operator.forward(curve.decode(x))
    if not np.any(sensor.gain or 0):  # such noise is even in the values as they are coded
        light, sensor = curve.encode(light), replace(sensor, light="coded")
    y = recorded(light - on_measurements(sensor.offset or 0.0, operator, light), operator, sensor, generator)
    if sensor.jpeg:
        origin = np.subtract(sensor.jpeg.origin, recording.corner).tolist()
        y = jpeg.compressed(y.view(1, -1, *y.shape[-2:]), sensor.jpeg, origin).view(y.shape)
    return replace(recording, y=y)


def _sensitivity(operator: Operator, y: Tensor, generator: torch.Generator) -> Tensor | None:
    """The logarithm of HᵀH's diagonal around each value, unless that is the same everywhere."""
    if operator.structure.repeats and operator.structure.observed is None:
        return None
    probes = (add_noise(torch.zeros_like(y), operator, 1.0, generator) for _ in range(_PROBES))
    power = sum((operator.backward(probe).abs().square() for probe in probes), y.real.new_zeros(()))
    # A narrow mean tells the rim of a hole from its surroundings, and a wide one from its middle.
    near = smoothed(power / power.mean().clamp_min(1e-30), operator.space.axes, 1, 2)
    return (near + 1e-2).log() + (smoothed(near, operator.space.axes, 4, 8) + 1e-2).log()


@torch.no_grad()
def error_bars(
    u: Tensor,
    recording: Recording,
    reconstructor: Reconstructor,
    given: Sensor,
    doubt: float,
    seed: int,
    progress: Progress,
) -> Tensor:
    """The half-widths, in the data's units, of the solver's result `u` for the `recording`.

    `given` is what the user stated of the sensor, and `doubt` is an estimated PSF's.
    """
    operator, levels, generator = recording.operator, recording.levels, torch.Generator().manual_seed(seed)
    grain = _GRAIN * levels.noise / operator.norm * operator.space.random(1, generator, double=False)
    picture = recording.picture(stand_in(u, operator.space) + grain.to(u.device))
    again = measured_again(picture, recording, given, max(_HIDDEN * doubt, recording.doubt), generator)
    setup, run = reconstructor.fit(again, progress)
    truth = recording.coding.encode((picture - recording.origin) / levels.unit)
    inferred, level = torch.ones((), dtype=torch.bool, device=u.device), LEVEL
    if operator.structure.selects and not levels.noise:
        inferred = ~selection(operator).to(u.device)
        # A mask may keep nine pixels in ten, and counting those would leave its holes with no interval.
        if operator.structure.observed is None and inferred.any():
            level = 1 - (1 - LEVEL) / max(inferred.float().mean().item(), 0.5)
    sensitivity = _sensitivity(operator, single(again.y), generator)
    x, truth, restored = map(single, (u, truth, setup.scene.crop(run.x)))
    widths = half_widths(x, truth, restored, operator.space, inferred, sensitivity, level)
    return widths.clamp_min(_ROUND_OFF) * recording.slope(u)
