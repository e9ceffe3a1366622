"""What the measurements say about the noise and the picture, so that nobody has to supply it."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.graphs.grid import Grid, Plate
from gsnr.linalg.cg import Effort
from gsnr.noise import estimate_noise
from gsnr.operators.base import Operator
from gsnr.predictors.field import FieldMean

_GRAIN = 0.035  # of the contrast; fainter noise is the picture's grain, and is kept unless it is amplified
_STRUCTURELESS = 0.8  # of the contrast; a louder "noise" is the picture itself
_SAMPLE_PIXELS = 2**20


@dataclass(frozen=True)
class Levels:
    """One picture's statistics. Work is done on y / unit, where the picture peaks near 1; so are the rest."""

    unit: float
    noise: float  # the standard deviation on a measurement
    contrast: float  # the standard deviation of the picture
    colour: float  # the colour graph's `a`

    def in_unit(self, unit: float) -> Levels:
        return Levels(unit, self.noise * self.unit / unit, self.contrast * self.unit / unit, self.colour)


def _rough_values(y: Tensor, operator: Operator) -> Tensor:
    """Pixel values (C, N) that are distributed about as the picture's are."""
    view = operator.as_picture(y)
    if view is None:
        field = FieldMean(operator, Plate(operator.border), 1e-3 * operator.norm**2, Effort(0.05, 15))
        return field(y).reshape(operator.channels, -1)
    picture, known = view[0].reshape(-1, *view[0].shape[-2:]), view[1]
    if known is not None:
        return picture[:, known] if known.ndim == 2 else picture[known][None]
    stride = math.ceil(math.sqrt(picture[0].numel() / _SAMPLE_PIXELS))
    return picture[:, ::stride, ::stride].flatten(1)


def _colour_weight(y: Tensor, operator: Operator) -> float:
    """How much of the fine detail is colour, not brightness, read from a picture or a mosaic."""
    view = operator.as_picture(y)
    if operator.channels != 3 or view is None or view[1] is not None or min(view[0].shape[-2:]) < 16:
        return 0.1
    picture = functional.avg_pool2d(view[0], 4, 2)  # wide enough to hide a mosaic's offsets
    if picture.shape[1] == 4:
        picture = torch.stack([picture[:, 0], picture[:, 1:3].mean(1), picture[:, 3]], 1)
    detail = Grid()(picture)
    brightness = detail.mean(1, keepdim=True)
    ratio = (detail - brightness).abs().mean() / brightness.abs().mean().clamp_min(1e-12)
    return min(max(0.8 * ratio.item() ** 1.5, 0.01), 0.5)


def estimate_levels(
    y: Tensor, operator: Operator, noise: float | None = None, peak: float | None = None
) -> Levels:
    """For one picture's measurements, not all zero. `noise` and `peak` are in their units."""
    y = y.detach()
    largest = torch.linalg.vector_norm(y, math.inf).item()
    y = (y / largest).to(torch.complex64 if y.is_complex() else torch.float32)
    values = _rough_values(y, operator)
    top = values.abs().max().item() or 1 / operator.norm
    spread = (values - values.mean(1, keepdim=True)) / top
    contrast = top * max(spread.abs().square().mean().sqrt().item(), 1e-4)
    if noise is None:
        level, texture = estimate_noise(y, operator)
        # Texture with no flat place in it can pass for noise.
        grain = _GRAIN * (min(max(texture, 1), 2.5) if texture < 3.5 else math.inf)
        if not operator.amplifies and not grain < level / operator.gain / contrast < _STRUCTURELESS:
            level = 0.0
    else:
        level = noise / largest
    return Levels(largest, level, contrast, _colour_weight(y, operator)).in_unit(peak or largest * top)
