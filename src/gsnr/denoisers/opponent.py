"""Brightness and two colour differences: the axes along which a picture's channels are least alike."""

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.linalg.arrays import mix_channels

_AXES = functional.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]], dtype=torch.float64))


def to_opponent(x: Tensor, colour_cost: float) -> tuple[Tensor, Tensor]:
    """(B, C, H, W) on these axes if it has three channels, and the cost (C, 1, 1) of a change along each."""
    if x.shape[1] != 3:
        return x, x.new_ones(x.shape[1], 1, 1)
    return mix_channels(_AXES, x), x.new_tensor([1, colour_cost, colour_cost])[:, None, None]


def from_opponent(x: Tensor) -> Tensor:
    return mix_channels(_AXES.T, x) if x.shape[1] == 3 else x
