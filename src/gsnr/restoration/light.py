"""Whether a blur acted on light, as in a camera, or on the sRGB values, as in most simulations."""

from dataclasses import replace
from typing import Literal

from torch import Tensor

from gsnr.objective.fidelity import Levels
from gsnr.operators.base import Operator, blurs
from gsnr.restoration.reconstructor import Reconstructor
from gsnr.restoration.recording import Recording
from gsnr.restoration.sensing import record
from gsnr.restoration.settings import Settings
from gsnr.sensors.sensor import Sensor

K = dict(side=64, steps=3, eps=0.005)
_CLEAR = 0.06  # how much less one way must ring to overrule the tags
_LEAST_SIDE = 24


def _ringing(recording: Recording, reconstructor: Reconstructor) -> float:
    """The mean logarithm of a quick restoration's gradients, which ripples in its plain parts raise."""
    setup, run = reconstructor.fit(recording)
    x = recording.picture(setup.scene.crop(run.x))[..., 6:-6, 6:-6].clamp(0, 1)
    gradients = x.diff(dim=-2)[..., 1:].square() + x.diff(dim=-1)[..., 1:, :].square()
    return (gradients + K["eps"] ** 2).log().mean().item() / 2


def evidence_of_light(y: Tensor, operator: Operator, sensor: Sensor, settings: Settings) -> float:
    """Above zero if the busiest part of `y` rings less when it is restored in linear light."""
    part = Recording(operator, y.detach().float(), sensor, Levels(1.0, 0.0)).busiest(
        K["side"] + 2 * operator.structure.reach
    )
    y, operator = part.y, part.operator
    if operator.space.colour and operator.structure.channelwise:
        y, operator, sensor = y[:, 1:2], operator.with_channels(1), sensor.channel(1)
    if min(y.shape[-2:]) < _LEAST_SIDE or y.min() == y.max():
        return 0.0
    denoiser = "auto" if settings.denoiser == "auto" else "tv"
    reconstructor = Reconstructor(operator, Settings(denoiser=denoiser, model="none", steps=K["steps"]))
    coded, linear = (
        _ringing(
            replace(
                record(y, operator, replace(sensor, light=light, gain=0, outliers=False)), corner=part.corner
            ),
            reconstructor,
        )
        for light in ("coded", "linear")
    )
    return coded - linear


def light_of(y: Tensor, operator: Operator, sensor: Sensor, settings: Settings) -> Literal["linear", "coded"]:
    """For one picture's measurements. Only a blur is taken for optics: software resizes coded values."""
    if not (sensor.srgb and blurs(operator) and operator.family != "downsample") or y.is_complex():
        return "coded"
    return (
        "linear"
        if evidence_of_light(y, operator, sensor, settings) > (-_CLEAR if sensor.camera else _CLEAR)
        else "coded"
    )
