"""Orthonormal transforms over the last two or three axes, and circular filtering."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import scipy.fft
import torch
from torch import Tensor

from gsnr.linalg.arrays import apply_linear, by_parts
from gsnr.linalg.contexts import plain_mode

_LARGE = 2**20  # values


def _cosine_twiddle(x: Tensor) -> Tensor:
    size = x.shape[-1]
    k = torch.arange(size, dtype=x.dtype, device=x.device)
    return torch.polar(((2 - (k == 0).to(x)) / size).sqrt(), -math.pi * k / (2 * size))


def _axes(dimensions: int) -> tuple[int, ...]:
    return tuple(range(-dimensions, 0))


def dct_by_fft(x: Tensor, dimensions: int = 2) -> Tensor:
    """The orthonormal DCT-II for devices that SciPy cannot reach."""
    for _ in range(dimensions):
        x = (torch.fft.rfft(x, 2 * x.shape[-1])[..., :-1] * _cosine_twiddle(x)).real.movedim(-1, -dimensions)
    return x


def idct_by_fft(x: Tensor, dimensions: int = 2) -> Tensor:
    for _ in range(dimensions):
        x = torch.fft.fft(x * _cosine_twiddle(x), 2 * x.shape[-1])[..., : x.shape[-1]]
        x = x.real.movedim(-1, -dimensions)
    return x


def _by_scipy(function: Callable, dimensions: int, x: Tensor) -> Tensor:
    options = {"axes": _axes(dimensions), "norm": "ortho", "workers": torch.get_num_threads()}
    return torch.from_numpy(function(x.numpy(force=True), **options))


def _cosine(x: Tensor, dimensions: int, inverse: bool) -> Tensor:
    if not x.is_cpu:
        return by_parts(partial(idct_by_fft if inverse else dct_by_fft, dimensions=dimensions), x)
    there, back = (partial(_by_scipy, each, dimensions) for each in (scipy.fft.dctn, scipy.fft.idctn))
    return apply_linear(back, there, x) if inverse else apply_linear(there, back, x)


def dct(x: Tensor, dimensions: int = 2) -> Tensor:
    return _cosine(x, dimensions, False)


def idct(x: Tensor, dimensions: int = 2) -> Tensor:
    return _cosine(x, dimensions, True)


def _fourier(x: Tensor, dimensions: int) -> Tensor:
    return torch.fft.fftn(x, dim=_axes(dimensions), norm="ortho")


def _inverse_fourier(x: Tensor, dimensions: int) -> Tensor:
    return torch.fft.ifftn(x, dim=_axes(dimensions), norm="ortho")


def hartley(x: Tensor, dimensions: int = 2) -> Tensor:
    """A real, self-inverse stand-in for the FFT: it diagonalises every symmetric circular convolution."""
    half, others = torch.fft.rfftn(x, dim=_axes(dimensions), norm="ortho"), _axes(dimensions)[:-1]
    # The frequencies that a real transform leaves out are the conjugates of their opposites.
    opposite = (half.real + half.imag)[..., 1 : (x.shape[-1] + 1) // 2].flip(_axes(dimensions))
    return torch.cat([half.real - half.imag, opposite.roll([1] * len(others), others)], -1)


@dataclass(frozen=True)
class Transform:
    """An orthonormal transform that diagonalises grid Laplacians with the given border."""

    name: str
    border: str
    there: Callable[[Tensor, int], Tensor]
    back: Callable[[Tensor, int], Tensor]
    dimensions: int = 2

    def over(self, dimensions: int) -> Transform:
        """The same over this many axes."""
        return replace(self, dimensions=dimensions)

    def forward(self, x: Tensor) -> Tensor:
        return self.there(x, self.dimensions)

    def inverse(self, x: Tensor) -> Tensor:
        return self.back(x, self.dimensions)

    def frequencies(self, size: int) -> Tensor:
        """The angular frequency of each coefficient along an axis."""
        turn = math.pi if self.border == "mirror" else 2 * math.pi
        return turn * torch.arange(size, dtype=torch.float64) / size


COSINE = Transform("DCT-II", "mirror", dct, idct)
HARTLEY = Transform("Hartley", "periodic", hartley, hartley)
FOURIER = Transform("Fourier", "periodic", _fourier, _inverse_fourier)


def circular_filter(x: Tensor, response: Tensor, dimensions: int = 2) -> Tensor:
    """Multiply the spectrum by `response`, of which a real `x` needs only the half that rfftn keeps."""
    axes = _axes(dimensions)
    if x.is_complex():
        return torch.fft.ifftn(torch.fft.fftn(x, dim=axes) * response, dim=axes)
    half = response[..., : x.shape[-1] // 2 + 1]
    if x.is_cpu and (dimensions == 3 or x.numel() >= _LARGE) and not half.requires_grad:
        there, back = (partial(_filtered_in_place, one, axes) for one in (half, half.conj()))
        return apply_linear(there, back, x)
    return torch.fft.irfftn(torch.fft.rfftn(x, dim=axes) * half, x.shape[-dimensions:], axes)


def _filtered_in_place(response: Tensor, axes: tuple[int, ...], x: Tensor) -> Tensor:
    """SciPy can transform in place, which on a large picture takes half of torch's time."""
    workers = torch.get_num_threads()
    spectrum = scipy.fft.rfftn(x.numpy(force=True), axes=axes, workers=workers)
    torch.from_numpy(spectrum).mul_(response)
    spectrum = scipy.fft.ifftn(spectrum, axes=axes[:-1], overwrite_x=True, workers=workers)
    return torch.from_numpy(scipy.fft.irfft(spectrum, x.shape[-1], workers=workers))


def fast_length(at_least: int, multiple: int = 1) -> int:
    """The next size that has a quick FFT and is a multiple of `multiple`."""
    return multiple * scipy.fft.next_fast_len(math.ceil(at_least / multiple), real=True)


@cache
@plain_mode()
def _sylvester(size: int) -> Tensor:
    pair = torch.tensor([[1.0, 1.0], [1.0, -1.0]], dtype=torch.float64) / math.sqrt(2)
    return pair if size == 2 else torch.kron(pair, _sylvester(size // 2))


@cache
@plain_mode()
def paley(size: int) -> Tensor:
    """Paley's orthonormal Hadamard matrix of order 12 or 20, with its first row and column all positive."""
    prime = size - 1
    character = -torch.ones(prime, dtype=torch.float64)
    character[torch.arange(1, prime) ** 2 % prime] = 1  # the quadratic residues
    signs = torch.ones(size, size, dtype=torch.float64)
    signs[1:, 1:] = character[(torch.arange(prime) - torch.arange(prime)[:, None]) % prime]
    return signs / math.sqrt(size)


def hadamard_core(size: int) -> int | None:
    """1, 12 or 20 if `size` is that times a power of two, and otherwise None."""
    core = {1: 1, 3: 12, 5: 20}.get(size // (size & -size))
    return core if core and size % core == 0 else None


def hadamard(x: Tensor, axes: int = 1, transposed: bool = False) -> Tensor:
    """The orthonormal Hadamard transform of each of the last `axes` axes.

    The matrix is Sylvester's for a power of two, and otherwise Sylvester's ⊗ Paley's.
    """
    shape, length = x.shape, math.prod(x.shape[-axes:])
    for left in reversed(shape[-axes:]):
        while left > 1:
            # Five butterfly stages at a time, as one small matrix product that also rotates the axes.
            core = hadamard_core(left) or 1
            matrix = _sylvester(min(left, 32)) if core == 1 else paley(core)
            x = (matrix.T if transposed else matrix).to(x) @ x.reshape(
                -1, length // len(matrix), len(matrix)
            ).mT
            left //= len(matrix)
    return x.reshape(shape)
