"""What the measurements alone show, what they fix of a result, and what it leaves of them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from gsnr.linalg.arrays import length, rms
from gsnr.linalg.executor import Region, middle, region
from gsnr.linalg.krylov import Effort
from gsnr.objective.fidelity import Levels
from gsnr.operators.base import MODEL_ERROR, Operator, least_damping
from gsnr.report.views import PREVIEW_SIDE
from gsnr.restoration.recording import Recording, on_measurements
from gsnr.restoration.residuals import misfit
from gsnr.sensors.variance import variance

_WINDOW = {2: 512, 3: 128}  # by the number of axes
_MOST_VOXELS = 2**21
_EFFORT, _ROUGH = Effort(1e-3, 100), Effort(1e-2, 12)


class Split(NamedTuple):
    measured: Tensor
    inferred: Tensor


def window(operator: Operator) -> Region | None:
    """The middle of a large picture, whose fine detail reducing would average away."""
    space, structure = operator.space, operator.structure
    if max(space.sides) <= PREVIEW_SIDE and not (space.is_volume and math.prod(space.sides) > _MOST_VOXELS):
        return None
    side = max(_WINDOW[space.dimensions], (2 if space.is_volume else 4) * structure.reach)
    sides = [min(side // structure.period * structure.period, whole) for whole in space.sides]
    corner = middle(space.sides, sides, structure.period)
    return region(sides, corner) if operator.patch(sides, corner) else None


def split(x: Tensor, operator: Operator, noise: float, where: Region | None = None) -> Split:
    """A picture (1, *shape), or its part `where`, as what the instrument fixes and what was guessed."""
    levels = Levels(1.0, noise, rms((x - x.mean((-2, -1), keepdim=True))[..., ::3, ::3]) or 1)
    if where and (part := operator.patch(x[..., *where].shape[-len(where) :], [at.start for at in where])):
        operator, x = part, x[..., *where]
    if operator.direct:
        inferred = operator.at_noise(max(levels.relative_noise(operator), MODEL_ERROR)).null_part(x)
    else:  # with no closed form, fade from measured to inferred around the same strength
        damping = max((noise / levels.contrast) ** 2, least_damping(operator))
        inferred = x - operator.inverse(operator.forward(x), damping, _EFFORT)
    return Split(x - inferred, inferred)


def is_picture(y: Tensor, operator: Operator) -> bool:
    """Whether the measurements `y` look like the picture."""
    return not y.is_complex() and operator.as_picture(y) is not None


def _cells(y: Tensor, operator: Operator) -> Tensor | None:
    """The red, two greens and blue of a mosaic."""
    found = operator.as_picture(y)
    return found[0] if found and y.ndim == 3 and found[0].ndim == 4 and operator.space.channels == 3 else None


def is_kspace(y: Tensor, operator: Operator) -> bool:
    return operator.structure.kspace or (y.is_complex() and operator.measured_shape == operator.shape)


def unrestored(y: Tensor, operator: Operator) -> tuple[Tensor, str]:
    """The picture (1, *shape) as it is seen without a prior, and the name of that."""
    space = operator.space
    if is_picture(y, operator):
        planes = y.reshape(1, -1, *y.shape[-space.dimensions :])
        if (cells := _cells(y, operator)) is not None:
            planes = torch.stack([cells[:, 0], cells[:, 1:3].mean(1), cells[:, 3]], 1)
        planes = interpolate(planes, space.sides, mode="nearest-exact")
        return planes.expand(1, space.channels, *space.sides).reshape(1, *space.shape), "as recorded"
    if operator.structure.kspace:  # whose scene counts no part of k-space twice
        scene = operator.scene()
        x = scene.operator.backward(scene.extend(y))
        return scene.crop(x) * (length(x) / (length(scene.operator.forward(x)) or 1)) ** 2, "zero-filled"
    if operator.structure.rays and (guess := operator.initial_guess(y)) is not None:
        return guess, "by filtered back-projection"
    name = "zero-filled" if is_kspace(y, operator) else "by least squares"
    return operator.inverse(y, least_damping(operator), _ROUGH), name


def residual(x: Tensor, recording: Recording) -> tuple[Tensor, bool]:
    """What the sensor would record of `x`, minus y; and whether that is in units of its photon noise."""
    errors, sensor, y = misfit(x, recording)[0], recording.sensor, recording.y
    if not torch.as_tensor(sensor.gain or 0).all() or sensor.light == "linear":
        return errors, False
    gain, offset, noise = (
        on_measurements(number or 0.0, recording.operator, y)
        for number in (sensor.gain, sensor.offset, sensor.noise)
    )
    inside = region(errors.shape, [(a - b) // 2 for a, b in zip(y.shape, errors.shape, strict=True)])
    gain, offset, noise = (torch.as_tensor(one).expand(y.shape)[inside] for one in (gain, offset, noise))
    return errors / variance((y[inside] + errors - offset).clamp_min(0), gain, noise).sqrt(), True
