"""Convolution kernels: checking a user's, and making the named ones."""

from functools import reduce

import numpy as np
import torch
from torch import Tensor

from gsnr.errors import InputError, check_choice
from gsnr.linalg.arrays import Data, to_tensor
from gsnr.linalg.resampling import cubic

NAMED_KERNELS = ("bicubic", "box")


def normalised(kernel: Data, what: str, dimensions: int = 2) -> Tensor:
    """The kernel in float64 with sum 1, so that brightness is kept. In a volume a flat one is one plane."""
    values = to_tensor(kernel).detach().cpu()
    if values.ndim not in (2, dimensions) or values.is_complex() or not values.numel():
        hint = "; a 3-D one needs a volume (C, Z, Y, X)" * (values.ndim == 3 > dimensions)
        raise InputError(
            f"the {what} must be a real {dimensions}-D array, but has shape {tuple(values.shape)}{hint}"
        )
    values = values[None] if values.ndim < dimensions else values
    if not values.isfinite().all():
        raise InputError(f"the {what} holds NaN or infinity; replace those values")
    values = values.double()
    if values.sum() <= 1e-6 * values.abs().sum():
        raise InputError(f"the {what} is all zero or has no positive sum; give one that passes light")
    return values / values.sum()


def named_kernel(name: str, scale: int, dimensions: int = 2) -> Tensor:
    """A kernel centred on a block whose sides are `scale`."""
    check_choice("kernel", name, NAMED_KERNELS)
    if name == "box":
        taps = np.ones(scale)
    else:
        count = 4 * scale - scale % 2
        taps = cubic((np.arange(count) - (count - 1) / 2) / scale)
    return normalised(reduce(np.multiply.outer, [taps] * dimensions), "kernel", dimensions)


def combined(first: Tensor, second: Tensor) -> Tensor:
    """One kernel that acts as the two in turn, with its centre at index size // 2 like theirs."""
    size = [a + b - 1 + (a % 2 == b % 2 == 0) for a, b in zip(first.shape, second.shape, strict=True)]
    return torch.fft.irfftn(torch.fft.rfftn(first, size) * torch.fft.rfftn(second, size), size)


def profiles(kernel: Tensor) -> list[Tensor]:
    """Along each axis, the sum over the others."""
    return [kernel.movedim(axis, 0).flatten(1).sum(1) for axis in range(kernel.ndim)]


def transfer(kernel: Tensor, *sides: int) -> Tensor:
    """The rfftn of the kernel, wrapped so that its centre lies on the origin."""
    places = [(torch.arange(taps) - taps // 2) % size for taps, size in zip(kernel.shape, sides, strict=True)]
    wrapped = kernel.new_zeros(sides).index_put_(torch.meshgrid(places, indexing="ij"), kernel, True)
    return torch.fft.rfftn(wrapped)


def power(kernel: Tensor, *sides: int) -> Tensor:
    """The squared size of the kernel's response, at every Fourier frequency."""
    half, axes = transfer(kernel, *sides).abs().square(), list(range(len(sides)))
    rest = half[..., 1 : (sides[-1] + 1) // 2].flip(axes).roll([1] * len(axes[:-1]), axes[:-1])
    return torch.cat([half, rest], -1)


def is_centred(kernel: Tensor, scale: int) -> bool:
    """Whether it is symmetric about the centre of a block, which is what the DCT needs."""
    return all(
        (kernel.shape[axis] - scale) % 2 == 0 and torch.allclose(kernel, kernel.flip(axis), 0, 1e-14)
        for axis in range(kernel.ndim)
    )


def cosine_groups(kernel: Tensor, scale: int, *sides: int) -> tuple[Tensor, Tensor]:
    """For each coarse DCT frequency, the fine ones that alias to it, and their gains."""
    index, gains = torch.zeros((), dtype=torch.int64), kernel
    for size, taps in zip(sides, kernel.shape, strict=True):
        coarse = size // scale
        f, band = torch.arange(coarse)[:, None], torch.arange(scale)
        unseen = (f == 0) & (band % 2 == 1)  # these vanish on the coarse grid, and fill up the group of f = 0
        k = torch.where((band % 2 == 0) | unseen, band * coarse + f, (band + 1) * coarse - f)
        gain = (-1) ** ((band + 1) // 2) * ((1 + ((f == 0) & (k > 0))).double() / scale).sqrt() * ~unseen
        offsets = torch.arange(taps, dtype=torch.float64) - (taps - 1) / 2
        response = gain[..., None] * (torch.pi * offsets * k[..., None] / size).cos()
        index, gains = index[..., None, None] * size + k, torch.tensordot(gains, response, ([0], [2]))
    # The axes come in pairs of a coarse frequency and a band.
    order, width = [*range(0, index.ndim, 2), *range(1, index.ndim, 2)], scale ** len(sides)
    return index.permute(order).reshape(-1, width), gains.permute(order).reshape(-1, 1, width)
