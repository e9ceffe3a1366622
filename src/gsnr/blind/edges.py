"""The kernel that turns a cartoon of the picture into the picture.

It alternates between the picture with the fewest edges that explains the data (Xu, Zheng and Jia 2013), whose
edges are sharp, and the kernel that explains the data from that.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.fft import irfft2, rfft2

from gsnr.linalg.kernels import transfer
from gsnr.linalg.transforms import fast_length

_FIRST, _LAST = 0.2, 30.0  # how firmly the cartoon holds to its edges: times the price of one, and at last
_RIDGE, _SMOOTH = 0.01, 0.05  # on the kernel and on its slopes, against the cartoon's energy
_KERNEL_STEPS = 30


def _window(values: Tensor, sides: Sequence[int]) -> Tensor:
    """The part of a periodic plane around its origin."""
    rows, columns = (
        (torch.arange(side) - side // 2) % whole for side, whole in zip(sides, values.shape, strict=True)
    )
    return values[rows[:, None], columns]


def _periodic(plane: Tensor, size: Sequence[int]) -> Tensor:
    """Extended by a ramp from each edge to the opposite one."""
    for length in size:
        ramp = torch.linspace(0, 1, length - len(plane) + 2)[1:-1, None]
        plane = torch.cat([plane, plane[-1:].lerp(plane[:1], ramp)]).T
    return plane


def _best_kernel(kernel: Tensor, energy: Tensor, cross: Tensor, size: list[int]) -> Tensor:
    """The k ≥ 0 that minimises ‖X k − y‖², from the spectra of XᵀX and Xᵀy. It starts at `kernel`."""
    height, width = kernel.shape
    padded = [fast_length(side) for side in (2 * height - 1, 2 * width - 1)]
    gains = transfer(_window(irfft2(energy, size), (2 * height - 1, 2 * width - 1)), *padded).real
    target, step = _window(irfft2(cross, size), kernel.shape), 1 / gains.max()
    found = ahead = kernel
    for count in range(_KERNEL_STEPS):
        slope = irfft2(rfft2(ahead, padded) * gains, padded)[:height, :width] - target
        found, before = (ahead - step * slope).clamp_min(0), found
        ahead = found + count / (count + 3) * (found - before)
    return found / found.sum() if found.sum() > 0 else kernel


def _cartoon(seen: Tensor, gains: Tensor, symbol: Tensor, price: float, size: list[int]) -> Tensor:
    """The spectrum of the picture that explains the data `seen` with few edges, each at this `price`."""
    pulled, passed, x = gains.conj() * rfft2(seen), gains.abs().square(), seen
    for firmness in (
        _FIRST * price * 2**step for step in range(math.ceil(math.log2(_LAST / _FIRST / price)))
    ):
        down, across = x.roll(-1, 0) - x, x.roll(-1, 1) - x
        edges = down.square() + across.square() > price / firmness
        down, across = down * edges, across * edges
        held = rfft2(down.roll(1, 0) - down + across.roll(1, 1) - across)
        x = irfft2(spectrum := (pulled + firmness * held) / (passed + firmness * symbol), size)
    return spectrum


def refined_kernel(plane: Tensor, usable: Tensor, kernel: Tensor, prices: Sequence[float]) -> Tensor:
    """From the start `kernel`, in a step for each of the falling `prices` of an edge, over the variance."""
    size = [fast_length(side + taps + 4) for side, taps in zip(plane.shape, kernel.shape, strict=True)]
    y, known = _periodic(plane / plane.std().clamp_min(1e-12), size), torch.zeros(size, dtype=torch.bool)
    known[: len(plane), : plane.shape[1]] = usable
    down, across = torch.fft.fftfreq(size[0])[:, None], torch.fft.rfftfreq(size[1])
    symbol = 4 - 2 * (2 * math.pi * down).cos() - 2 * (2 * math.pi * across).cos()
    for price in prices:
        gains = transfer(kernel, *size)
        sharp = _cartoon(y, gains, symbol, price, size)
        y = y.where(known, irfft2(sharp * gains, size))  # what was not seen is as predicted
        energy = sharp.abs().square() * symbol  # slopes, unlike values, weigh all frequencies about alike
        energy = energy + energy.mean() * (_RIDGE + _SMOOTH * symbol)
        kernel = _best_kernel(kernel, energy, sharp.conj() * rfft2(y) * symbol, size)
    return kernel
