"""Whether a blur acted on light, as in a camera, or on the sRGB values, as in most simulations."""

from dataclasses import replace

from torch import Tensor

from gsnr.operators.base import Operator, blurs
from gsnr.restoration.trials import trial_costs
from gsnr.sensors.photons import photon_noise
from gsnr.sensors.sensor import Sensor

_CAMERA = 0.15  # the cost by which the coded values must win against a camera's tags
_HOPELESS, _CLEAR = -0.04, 0.15


def with_light(sensor: Sensor, y: Tensor, operator: Operator, learned: bool) -> Sensor:
    """`sensor`, with the light settled for one picture's `y`. The shipped denoiser judges if `learned`."""
    if sensor.light is not None:
        return sensor
    return replace(sensor, light="linear" if _acted_on_light(sensor, y, operator, learned) else "coded")


def _acted_on_light(sensor: Sensor, y: Tensor, operator: Operator, learned: bool) -> bool:
    structure, photograph = operator.structure, sensor.camera or sensor.jpeg is not None
    psf = structure.kernel
    # Only a blur is taken for optics: software that reduces a picture works on its coded values.
    if not (sensor.srgb and blurs(operator)) or y.is_complex() or (psf is not None and structure.lattice):
        return False
    if operator.space.is_volume:
        return False
    if psf is None:
        return photograph
    # The cheapest trial comes first. Linear light is slower to restore, so it must win one clearly, or all.
    for network, effort, lost in ((False, 1, _HOPELESS), (learned, 1, 0), (False, 2, 0)):
        costs = trial_costs(y, operator, sensor, network, [(psf, "linear"), (psf, "coded")], effort=effort)
        if not costs:
            return photograph
        if (lead := costs[1] - costs[0] + _CAMERA * sensor.camera) <= lost:
            return False
        if lead > _CLEAR:
            break
    # Untagged grey values may be counts, and are if their noise grows with them.
    grey = y.detach()[0].reshape(-1, *y.shape[-2:])[0].float()
    return photograph or bool(operator.space.colour) or photon_noise(grey, grey < grey.max()) is None
