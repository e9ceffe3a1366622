"""Whether a blur acted on light, as in a camera, or on the sRGB values, as in most simulations.

A blur leaves some frequencies all but empty. Coding the light afterwards puts harmonics of the picture's
edges into them, in a pattern that the rest of the spectrum predicts.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.linalg.kernels import power
from gsnr.linalg.transforms import circular_filter
from gsnr.sensors.curves import SRGB

_EMPTY = 0.02  # a frequency counts as empty where the blur's power is below this times the frequency's square
_FINEST = 0.15  # cycles a pixel, above which compression and noise hide the pattern
_TAPER, _BLOCK = 20, 8
_PRESENT, _VISIBLE, _ABSENT = 0.03, 0.5, 4.0


class Harmonics(NamedTuple):
    share: float  # of the predicted pattern that is there
    strength: float  # the pattern's energy, over that of all that is in those frequencies


def harmonics(planes: Tensor, psf: Tensor) -> Harmonics:
    """For sRGB values (C, h, w)."""
    height, width = planes.shape[1:]
    if min(height, width) < max(3 * _TAPER, *psf.shape):
        return Harmonics(0.0, 0.0)
    frequency = torch.fft.fftfreq(height)[:, None] ** 2 + torch.fft.fftfreq(width) ** 2
    passed = (power(psf, height, width) / (frequency + 1e-6) / _EMPTY).to(planes)
    empty, weak = 1 / (1 + passed) / (1 + frequency.to(planes) / _FINEST**2), 1 / (1 + passed / 10)
    ramps = (torch.arange(side).minimum(torch.arange(side).flip(0)) / _TAPER for side in (height, width))
    window = torch.outer(*((ramp.clamp_max(1) * torch.pi / 2).sin().square() for ramp in ramps)).to(planes)
    usable = (functional.max_pool2d(planes, (7, 1), 1, (3, 0)) < 0.995).to(planes)
    usable = -functional.max_pool2d(-usable, (1, 7), 1, (0, 3)) * (window > 0.9)

    def band(values: Tensor, response: Tensor) -> Tensor:
        return circular_filter((values - values.mean((1, 2), keepdim=True)) * window, response)

    light = SRGB().decode(planes)
    if_linear, if_coded = SRGB().encode((light - band(light, weak)).clamp_min(0)), planes - band(planes, weak)
    pattern, found = band(if_linear - if_coded, empty) * usable, band(planes, empty) * usable
    both, predicted, present = (
        functional.avg_pool2d(x, _BLOCK) for x in (pattern * found, pattern**2, found**2)
    )
    weights = 1 / (present + present.mean() + 1e-20)
    shared, expected, whole = ((x * weights).sum().item() for x in (both, predicted, present))
    return Harmonics(shared / (expected or 1), expected / (whole or 1))


def acted_on_light(planes: Tensor, psf: Tensor, likely: bool) -> bool:
    """For sRGB values (C, h, w). Where the pattern would be too faint to see, it is what is `likely`."""
    share, strength = harmonics(planes, psf)
    return (share > _PRESENT and strength < _ABSENT) or (likely and strength < _VISIBLE)
