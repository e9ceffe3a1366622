"""What the measurements say about the noise and the picture, so that nobody has to supply it."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.graphs.grid import Grid, Plate
from gsnr.linalg.arrays import rms
from gsnr.linalg.krylov import Effort
from gsnr.objective.fidelity import Levels
from gsnr.operators.base import Operator
from gsnr.predictors.field import FieldMean

_GRAIN = 0.035  # of the contrast; fainter noise is the picture's grain, and is kept unless it is amplified
_STRUCTURELESS = 0.8  # of the contrast; a louder "noise" is the picture itself
_SAMPLE_PIXELS = 2**20


def _rough_values(y: Tensor, operator: Operator) -> Tensor:
    """Pixel values (C, N) that are distributed about as the picture's are."""
    view = operator.as_picture(y)
    if view is None:
        field = FieldMean(
            operator,
            Plate(operator.structure.border, weights=operator.space.edge_weights),
            1e-3 * operator.norm**2,
            Effort(0.05, 15),
        )
        return field(y).reshape(operator.space.channels, -1)
    picture, known = view[0].reshape(-1, *view[0].shape[-2:]), view[1]
    if known is not None:
        return picture[:, known] if known.ndim == 2 else picture[known][None]
    stride = math.ceil(math.sqrt(picture[0].numel() / _SAMPLE_PIXELS))
    return picture[:, ::stride, ::stride].flatten(1)


def _colour_weight(y: Tensor, operator: Operator) -> float:
    """How much of the fine detail is colour, not brightness, read from a picture or a mosaic."""
    view = operator.as_picture(y)
    if not operator.space.colour or view is None or view[1] is not None or min(view[0].shape[-2:]) < 16:
        return 0.1
    picture = functional.avg_pool2d(view[0], 4, 2)  # wide enough to hide a mosaic's offsets
    if picture.shape[1] == 4:
        picture = torch.stack([picture[:, 0], picture[:, 1:3].mean(1), picture[:, 3]], 1)
    detail = Grid()(picture)
    brightness = detail.mean(1, keepdim=True)
    ratio = (detail - brightness).abs().mean() / brightness.abs().mean().clamp_min(1e-12)
    return min(max(0.8 * ratio.item() ** 1.5, 0.01), 0.5)


def _contrast(values: Tensor, top: float) -> float:
    """The picture's standard deviation, unless a few sources would make it that of nothing in the picture."""
    spread = (values - values.mean(1, keepdim=True)) / top
    contrast = rms(spread)
    if not values.is_complex():
        few = values[:, :: math.ceil(values.shape[1] / 2**14)] / top
        few = few.clamp(*few.quantile(few.new_tensor([0.01, 0.99]), 1, True))
        contrast = min(contrast, max(2 * rms(few - few.mean(1, keepdim=True)), 0.02 * contrast))
    return top * max(contrast, 1e-4)


def picture_levels(y: Tensor, operator: Operator, noise: float) -> tuple[Levels, float]:
    """The levels of measurements that peak near 1, in their own units, and the picture's largest value."""
    values = _rough_values(y, operator)
    top = values.abs().max().item() or 1 / operator.norm
    return Levels(1.0, noise, _contrast(values, top), _colour_weight(y, operator)), top


def is_grain(levels: Levels, texture: float, operator: Operator) -> bool:
    """Whether what passed for noise is the picture's own, and is to be kept."""
    # Texture with no flat place in it can pass for noise.
    grain = _GRAIN * (min(max(texture, 1), 2.5) if texture < 3.5 else math.inf)
    return not operator.ill_conditioned and not grain < levels.relative_noise(operator) < _STRUCTURELESS


def background(planes: Tensor) -> float:
    """A level that nothing in the scene is darker than. It is close only where most of it is plain sky."""
    means = functional.avg_pool2d(planes, min(4, *planes.shape[1:]), ceil_mode=True).flatten(1)
    darkest = means.amin(1)
    return (darkest - 2 * (means.median(1).values - darkest)).min().item()


def darkness(volume: Tensor) -> float:
    """About the darkest level in the scene behind (C, Z, Y, X): the darkest block, less its share of haze."""
    block = [min(side, most) for side, most in zip(volume.shape[1:], (4, 12, 12), strict=True)]
    means = functional.avg_pool3d(volume, block).flatten()
    return (2 * means.min() - means.kthvalue(math.ceil(len(means) / 10)).values).item()
