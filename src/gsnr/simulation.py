"""Simulated measurements."""

import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.arrays import Array, like, to_tensor
from gsnr.operators.base import Operator


def add_noise(y: Tensor, operator: Operator, noise: float, generator: torch.Generator) -> Tensor:
    """White Gaussian noise on each measurement, or on each part of a complex one."""
    if not noise:
        return y
    parts = torch.randn(*y.shape, 1 + y.is_complex(), generator=generator, dtype=y.real.dtype).to(y.device)
    y = y + noise * (torch.view_as_complex(parts) if y.is_complex() else parts[..., 0])
    return y if operator.observed is None else y * operator.observed.like(y)


def simulate(x: Array, operator: Operator, noise: float = 0.0, seed: int = 0) -> Array:
    """H x plus seeded noise."""
    if not 0 <= noise < torch.inf:
        raise InputError(f"the noise is a standard deviation, zero or more, not {noise}")
    pictures = to_tensor(x)
    if not pictures.isfinite().all():
        raise InputError("the picture holds NaN or infinity; replace those values")
    return like(add_noise(operator(pictures), operator, noise, torch.Generator().manual_seed(seed)), x)
