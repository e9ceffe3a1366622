"""A picture that was reduced with no filter, such as by nearest neighbours, or drawn pixel by pixel."""

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.linalg.executor import middle, region
from gsnr.linalg.transforms import dct

_SIDE, _LEAST_SIDE = 512, 32


def _is_drawn(plane: Tensor) -> bool:
    """Whether many edges are bare steps between flat colours, which no filter would have left."""
    steps = plane.diff().abs()
    large = steps[:, 1:-1] > 0.1 * steps.max()
    bare = large & (steps[:, :-2] == 0) & (steps[:, 2:] == 0)
    return int(bare.sum()) > max(0.25 * int(large.sum()), 2 * len(plane))


def aliasing(planes: Tensor, noise: float) -> float:
    """The weight on each neighbour that makes up for the missing filter in (C, h, w); 0 if it was there.

    A scene's spectrum falls as a power, and a filter bends it down just below the Nyquist frequency.
    """
    sides = [min(side, _SIDE) for side in planes.shape[1:]]
    if min(sides) < _LEAST_SIDE:
        return 0.0
    plane = planes[:, *region(sides, middle(planes.shape[1:], sides))].mean(0).cpu()
    if _is_drawn(plane):
        return 0.11
    power = dct(plane).square()
    frequency = torch.maximum(*torch.meshgrid([torch.arange(side) / side for side in sides], indexing="ij"))
    low, mid, high = (
        (power[(frequency > start) & (frequency <= end)] + 1e-20).log().mean()
        for start, end in ((0.25, 0.35), (0.5, 0.65), (0.85, 1))
    )
    bend = (high - mid - 0.6 * (mid - low)).item()
    # Noise flattens a spectrum too.
    aliased = bend > -0.1 and high - mid > -1.25 and high.exp() > 2 * max(noise, 0.002) ** 2
    return min(0.12 + 0.15 * bend, 0.15) if aliased else 0.0


def softened(y: Tensor, weight: float) -> Tensor:
    """(..., h, w), with this `weight` on each neighbour along each axis."""
    padded = functional.pad(y.reshape(-1, *y.shape[-2:]), (1, 1, 1, 1), "replicate")
    rows = padded[:, 1:-1].lerp((padded[:, :-2] + padded[:, 2:]) / 2, 2 * weight)
    return rows[..., 1:-1].lerp((rows[..., :-2] + rows[..., 2:]) / 2, 2 * weight).view(y.shape)
