"""Values at the end of a sensor's range, which say only "at least this" or "at most this"."""

import math

import torch
from torch import Tensor


def ceiling(values: Tensor) -> float:
    """The level at which `values` pile up against their top, or infinity if they thin out towards it."""
    top = values.max()
    full = values == top
    count = int(full.count_nonzero())
    if count < 4 or count == values.numel():
        return math.inf
    rest = values.masked_fill(full, -math.inf)
    rest = rest.masked_fill_(rest == rest.max(), -math.inf)
    on_two_levels = int((values >= rest.max()).count_nonzero()) - count
    # As many values again span several levels, where clipping would have put them on one.
    return top.item() if on_two_levels < min(count, values.numel() - count) else math.inf


def local_maximum(x: Tensor, radius: int) -> Tensor:
    """Over a square of this `radius` in (..., h, w), which wraps around."""
    for axis in (-2, -1):
        reached = 0
        while reached < radius:
            step = min(2 * reached + 1, radius - reached)
            x, reached = (
                torch.maximum(x, torch.maximum(x.roll(step, axis), x.roll(-step, axis))),
                reached + step,
            )
    return x
