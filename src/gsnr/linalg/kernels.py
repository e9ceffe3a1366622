"""Convolution kernels: checking a user's, and making the named ones."""

import numpy as np
import torch
from torch import Tensor

from gsnr.errors import InputError, check_choice
from gsnr.linalg.arrays import Data, to_tensor

NAMED_KERNELS = ("bicubic", "box")


def normalised(kernel: Data, what: str) -> Tensor:
    """The kernel in float64 with sum 1, so that brightness is kept."""
    values = to_tensor(kernel).detach().cpu()
    if values.ndim != 2 or values.is_complex() or not values.numel():
        raise InputError(f"the {what} must be a real 2-D array, but has shape {tuple(values.shape)}")
    if not values.isfinite().all():
        raise InputError(f"the {what} holds NaN or infinity; replace those values")
    values = values.double()
    if values.sum() <= 1e-6 * values.abs().sum():
        raise InputError(f"the {what} is all zero or has no positive sum; give one that passes light")
    return values / values.sum()


def named_kernel(name: str, scale: int) -> Tensor:
    """A kernel centred on a block of scale x scale pixels. Bicubic is Keys's, as in Pillow and MATLAB."""
    check_choice("kernel", name, NAMED_KERNELS)
    if name == "box":
        taps = np.ones(scale)
    else:
        count = 4 * scale - scale % 2
        d = np.abs(np.arange(count) - (count - 1) / 2) / scale
        taps = np.where(d <= 1, (1.5 * d - 2.5) * d**2 + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2)
    return normalised(np.outer(taps, taps), "kernel")


def combined(first: Tensor, second: Tensor) -> Tensor:
    """One kernel that acts as the two in turn, with its centre at index size // 2 like theirs."""
    size = [a + b - 1 + (a % 2 == b % 2 == 0) for a, b in zip(first.shape, second.shape, strict=True)]
    return torch.fft.irfft2(torch.fft.rfft2(first, size) * torch.fft.rfft2(second, size), size)


def transfer(kernel: Tensor, height: int, width: int) -> Tensor:
    """The rfft2 of the kernel, wrapped so that its centre lies on the origin."""
    rows, columns = (
        (torch.arange(taps) - taps // 2) % size
        for taps, size in zip(kernel.shape, (height, width), strict=True)
    )
    wrapped = kernel.new_zeros(height, width).index_put_((rows[:, None], columns), kernel, accumulate=True)
    return torch.fft.rfft2(wrapped)


def power(kernel: Tensor, height: int, width: int) -> Tensor:
    """The squared size of the kernel's response, at every Fourier frequency."""
    half = transfer(kernel, height, width).abs().square()
    return torch.cat([half, half[:, 1 : (width + 1) // 2].flip(0, 1).roll(1, 0)], 1)


def is_centred(kernel: Tensor, scale: int) -> bool:
    """Whether it is symmetric about the centre of a block, which is what the DCT needs."""
    return all(
        (kernel.shape[axis] - scale) % 2 == 0 and torch.allclose(kernel, kernel.flip(axis), 0, 1e-14)
        for axis in (0, 1)
    )


def cosine_groups(kernel: Tensor, scale: int, height: int, width: int) -> tuple[Tensor, Tensor]:
    """For each coarse DCT frequency, the scale² fine ones that alias to it, and their gains."""
    members, responses = [], []
    for size, taps in zip((height, width), kernel.shape, strict=True):
        coarse = size // scale
        f, band = torch.arange(coarse)[:, None], torch.arange(scale)
        unseen = (f == 0) & (band % 2 == 1)  # these vanish on the coarse grid, and fill up the group of f = 0
        k = torch.where((band % 2 == 0) | unseen, band * coarse + f, (band + 1) * coarse - f)
        gain = (-1) ** ((band + 1) // 2) * ((1 + ((f == 0) & (k > 0))).double() / scale).sqrt() * ~unseen
        offsets = torch.arange(taps, dtype=torch.float64) - (taps - 1) / 2
        members.append(k)
        responses.append(gain[..., None] * (torch.pi * offsets * k[..., None] / size).cos())
    index = members[0][:, None, :, None] * width + members[1][None, :, None, :]
    gains = torch.einsum("fas,gbs->fgab", responses[0] @ kernel, responses[1])
    return index.reshape(-1, scale**2), gains.reshape(-1, 1, scale**2)
