"""Simulated measurements, and the scores of a restoration against the truth."""

import torch
from torch import Tensor
from torch.nn import functional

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


def _compared(estimate: Array, truth: Array, peak: float) -> tuple[Tensor, Tensor]:
    a, b = (x.abs() if x.is_complex() else x for x in (to_tensor(estimate).detach(), to_tensor(truth)))
    if a.shape != b.shape:
        raise InputError(f"cannot compare shapes {tuple(a.shape)} and {tuple(b.shape)}; crop them alike")
    return (a.cpu().double() / peak).clamp(0, 1), b.cpu().double() / peak


def psnr(estimate: Array, truth: Array, peak: float = 1.0) -> float:
    """In dB, over all channels, with the estimate clipped to 0..peak. Complex pictures count by magnitude."""
    a, b = _compared(estimate, truth, peak)
    return -10 * (a - b).square().mean().log10().item()


def ssim(estimate: Array, truth: Array, peak: float = 1.0) -> float:
    """The structural similarity of Wang et al. (2004), with their Gaussian window, averaged over channels."""
    a, b = (x.reshape(-1, 1, *x.shape[-2:]) for x in _compared(estimate, truth, peak))
    radius = min(5, (min(a.shape[-2:]) - 1) // 2)
    window = (
        (-torch.arange(-radius, radius + 1).double().square() / (2 * 1.5**2)).softmax(0).view(1, 1, 1, -1)
    )

    def mean(x: Tensor) -> Tensor:
        return functional.conv2d(functional.conv2d(x, window), window.mT)

    mean_a, mean_b = mean(a), mean(b)
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    structure = (2 * (mean(a * b) - product) + 0.03**2) / (mean(a * a + b * b) - squares + 0.03**2)
    return ((2 * product + 0.01**2) / (squares + 0.01**2) * structure).mean().item()
