"""Values for pixels that were not observed: beyond the border, or in holes."""

import torch
from torch import Tensor
from torch.nn import functional


def mirrored_index(size: int, before: int, length: int, *, repeat_edge: bool = True) -> Tensor:
    """Where each of `length` positions, starting `before` the first pixel, falls in a mirrored axis."""
    period = 2 * size if repeat_edge else max(2 * size - 2, 1)
    position = (torch.arange(length) - before) % period
    return torch.where(position < size, position, period - repeat_edge - position)


def smooth_fill(values: Tensor, known: Tensor) -> Tensor:
    """Fill the unknown pixels of (..., H, W) from a pyramid of local means, in time linear in the pixels."""
    planes = values.reshape(-1, 1, *values.shape[-2:])
    weights = known.to(values).expand(values.shape).reshape(planes.shape)
    return _push_pull(planes * weights, weights).reshape(values.shape)


def _push_pull(weighted: Tensor, weights: Tensor) -> Tensor:
    mean = weighted / weights.clamp_min(torch.finfo(weights.dtype).tiny)
    height, width = weights.shape[-2:]
    if height == width == 1 or weights.min() >= 1:
        return mean
    sums = (
        functional.avg_pool2d(part, 2, ceil_mode=True, divisor_override=1) for part in (weighted, weights)
    )
    coarse = functional.interpolate(_push_pull(*sums), scale_factor=2, mode="bilinear")
    return torch.lerp(coarse[..., :height, :width], mean, weights.clamp_max(1))
