"""The noise level, estimated where the signal is weakest."""

import math

import torch
from torch import Tensor

from gsnr.noise.patches import Noise, from_patches
from gsnr.noise.spectral import beyond_the_blur, from_weak_directions
from gsnr.operators.base import Operator
from gsnr.operators.blur import Blur

_LEAST_PATCHES = 600  # in fewer, texture passes for noise


def estimate_noise(y: Tensor, operator: Operator) -> Noise:
    """The white noise on one picture's measurements (1, *measured_shape)."""
    view = operator.as_picture(y)
    if view is None:
        return Noise(from_weak_directions(y, operator))
    picture, known = view[0].reshape(-1, *view[0].shape[-2:]), view[1]
    known = None if known is None else known.expand_as(picture)
    if not operator.amplifies:
        # Colours share their detail but not their noise, so together they tell the two apart best.
        together = 1 < len(picture) <= 4 and not torch.equal(picture[0], picture[-1])
        return from_patches(picture, known, together, _LEAST_PATCHES)
    # Here too low an estimate does the harm, and rounding, compression or a wrong PSF is not white noise.
    levels = [from_patches(picture, known, False, _LEAST_PATCHES // 6).level, _rounding(picture)]
    return Noise(max(*levels, beyond_the_blur(picture, operator.kernel) if isinstance(operator, Blur) else 0))


def _rounding(picture: Tensor) -> float:
    """The error of rounding to whole steps, if the values lie on such steps, in whatever units."""
    stride = math.ceil(picture.numel() / 2**16)
    gaps = picture.flatten()[::stride].unique().diff()
    return gaps.quantile(0.25).item() / math.sqrt(12) if len(gaps) >= 16 else 0.0
