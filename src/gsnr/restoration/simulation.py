"""Simulated measurements."""

import torch
from torch import Tensor

from gsnr.errors import InputError, check_number
from gsnr.linalg.arrays import Array, like, to_tensor
from gsnr.operators.base import Operator


def add_noise(y: Tensor, operator: Operator, noise: float, generator: torch.Generator) -> Tensor:
    """White Gaussian noise on each measurement, or on each part of a complex one."""
    if not noise:
        return y
    parts = torch.randn(*y.shape, 1 + y.is_complex(), generator=generator, dtype=y.real.dtype).to(y.device)
    y = y + noise * (torch.view_as_complex(parts) if y.is_complex() else parts[..., 0])
    return y if operator.structure.observed is None else y * operator.structure.observed.like(y)


def simulate(x: Array, operator: Operator, noise: float = 0.0, seed: int = 0) -> Array:
    """H x plus noise.

    Parameters
    ----------
    x
        A true picture, or a batch of them.
    operator
        The instrument.
    noise
        The standard deviation on each measurement, or on each part of a complex one.
    seed
        Seeds the noise.
    """
    check_number("noise", noise, zero=True)
    pictures = to_tensor(x)
    if not pictures.isfinite().all():
        raise InputError("the picture holds NaN or infinity; replace those values")
    return like(add_noise(operator(pictures), operator, noise, torch.Generator().manual_seed(seed)), x)
