"""Values for pixels that were not observed: beyond the border, or in holes."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def mirrored_index(size: int, before: int, length: int, *, repeat_edge: bool = True) -> Tensor:
    """Where each of `length` positions, starting `before` the first pixel, falls in a mirrored axis."""
    period = 2 * size if repeat_edge else max(2 * size - 2, 1)
    position = (torch.arange(length) - before) % period
    return torch.where(position < size, position, period - repeat_edge - position)


def enlarged(x: Tensor, dimensions: int, **size: Any) -> Tensor:
    """Linear interpolation of (B, C, ...), with `size` as torch's `interpolate` takes it."""
    return functional.interpolate(x, mode="trilinear" if dimensions == 3 else "bilinear", **size)


def smooth_fill(values: Tensor, known: Tensor, dimensions: int = 2) -> Tensor:
    """Fill the unknown pixels of (..., *sides) from a pyramid of local means, in linear time."""
    planes = values.reshape(-1, 1, *values.shape[-dimensions:])
    weights = known.to(values).expand(values.shape).reshape(planes.shape)
    return _push_pull(planes * weights, weights).reshape(values.shape)


def _push_pull(weighted: Tensor, weights: Tensor) -> Tensor:
    mean, sides = weighted / weights.clamp_min(torch.finfo(weights.dtype).tiny), weights.shape[2:]
    if max(sides) == 1 or weights.min() >= 1:
        return mean
    pool = functional.avg_pool3d if len(sides) == 3 else functional.avg_pool2d
    block = [min(side, 2) for side in sides]
    sums = (pool(part, block, ceil_mode=True, divisor_override=1) for part in (weighted, weights))
    coarse = enlarged(_push_pull(*sums), len(sides), scale_factor=2)
    corner: tuple[Any, ...] = tuple(map(slice, sides))
    return torch.lerp(coarse[..., *corner], mean, weights.clamp_max(1))
