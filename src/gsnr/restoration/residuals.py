"""What a restoration leaves unexplained, and what that says of the instrument."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import torch
from torch import Tensor

from gsnr.linalg.arrays import length
from gsnr.linalg.executor import Executor, Region
from gsnr.operators.base import measured_share
from gsnr.restoration.reconstructor import Setup
from gsnr.restoration.recording import Recording
from gsnr.sensors.clipping import local_maximum
from gsnr.sensors.curves import SRGB, Curve
from gsnr.solvers.driver import Run

_JPEG_CORRELATION = 0.45  # between neighbouring errors, which compression alone leaves
_CORRELATED, _LOUD = 0.12, 0.55
_SOURCE = 300  # times the usual light


def misfit(x: Tensor, recording: Recording, reach: int = 0) -> tuple[Tensor, float]:
    """What the sensor would record of `x`, minus y; and how many of those are measurements."""
    operator, curve = recording.operator, SRGB() if recording.sensor.light == "linear" else Curve()
    errors = curve.encode(operator.forward(curve.decode(x))) - recording.y
    if (bounds := recording.bounds()) is not None:
        errors = errors * (errors * bounds <= 0)
    if recording.faulty is not None:
        errors = errors * ~recording.faulty
    # Near the border, the measurements also saw what lies beyond the picture.
    rim = math.ceil(max(operator.structure.reach, reach) * errors.shape[-1] / x.shape[-1])
    if operator.structure.averages and 0 < 2 * rim < min(errors.shape[-2:]):
        errors = errors[..., rim:-rim, rim:-rim]
    if (kernel := operator.structure.kernel) is not None and kernel.ndim == 3:
        rim = min(len(kernel) // 2 // operator.structure.period, (errors.shape[-3] - 1) // 2)
        errors = errors[..., rim : errors.shape[-3] - rim, :, :]
    return errors, errors.numel() * measured_share(operator)


def residual(x: Tensor, recording: Recording, executor: Executor) -> float:
    """The RMS of what the sensor would record of the picture `x`, minus the measurements."""
    energy = count = 0.0
    tiles: list[Region] = list(product(*executor.spans(recording.operator.space.sides)))
    for where in tiles:
        errors, values = misfit(x.detach()[..., *where], recording.part(where))
        energy, count = (
            energy + length(errors.double() if errors.is_floating_point() else errors) ** 2,
            count + values,
        )
    return math.sqrt(energy / count)


def doubted(recording: Recording, probe: Recording, setup: Setup, run: Run) -> Recording | None:
    """`recording` with more noise, if the fit to its part `probe` leaves edges behind and not just noise."""
    errors = setup.problem.fidelity.errors(run.x.detach()) / math.sqrt(setup.problem.variance)
    if probe.sensor.gain:  # around a very bright source, no denoiser is as exact as the counts
        light = probe.curve.decode(setup.problem.fidelity.y) - probe.curve.decode(errors.new_zeros(()))
        usual = light.median() + 10 * np.mean(probe.scaled.gain or 0)
        errors = errors * ~local_maximum(light > _SOURCE * usual, 2 * probe.operator.structure.reach)
    used = errors != 0
    if used.sum() < 1000:
        return None
    # A few large errors, as beside a clipped highlight, say nothing of the instrument.
    limit = 4 * errors[used].abs().median()
    errors = errors.clamp(-limit, limit)
    power = errors[used].square().mean().item()
    step = (
        probe.operator.structure.period * errors.shape[-1] // setup.start.shape[-1]
    )  # to one of like colour
    pairs = torch.cat([(errors * errors.roll(step, axis)).flatten() for axis in (-2, -1)])
    correlation = pairs[pairs != 0].mean().item() / power - _JPEG_CORRELATION * bool(probe.sensor.jpeg)
    if not (correlation > _CORRELATED and power > _LOUD**2):
        return None
    # The fit has absorbed most of the error as ringing, so the true one is far above what is left.
    levels = recording.levels
    noise = math.sqrt(power * setup.problem.variance) * (2 + 8 * correlation)
    words = "the PSF does not fully explain the data, so the result is gentler; check its size and direction"
    return replace(
        recording, levels=replace(levels, noise=noise), notes=recording.notes | {"mismatch": words}
    )
