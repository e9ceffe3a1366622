"""Orthonormal transforms over the last two axes, and circular filtering."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import scipy.fft
import torch
from torch import Tensor

from gsnr.linalg.arrays import LinearMap, apply_linear, by_parts
from gsnr.linalg.contexts import plain_mode


def _cosine_twiddle(x: Tensor) -> Tensor:
    size = x.shape[-1]
    k = torch.arange(size, dtype=x.dtype, device=x.device)
    return torch.polar(((2 - (k == 0).to(x)) / size).sqrt(), -math.pi * k / (2 * size))


def dct_by_fft(x: Tensor) -> Tensor:
    """The orthonormal 2-D DCT-II for devices that SciPy cannot reach."""
    for _ in range(2):
        x = (torch.fft.rfft(x, 2 * x.shape[-1])[..., :-1] * _cosine_twiddle(x)).real.mT
    return x


def idct_by_fft(x: Tensor) -> Tensor:
    for _ in range(2):
        x = torch.fft.fft(x * _cosine_twiddle(x), 2 * x.shape[-1])[..., : x.shape[-1]].real.mT
    return x


def _by_scipy(function: Callable, x: Tensor) -> Tensor:
    spectrum = function(x.numpy(force=True), axes=(-2, -1), norm="ortho", workers=torch.get_num_threads())
    return torch.from_numpy(spectrum)


_dct_on_cpu, _idct_on_cpu = partial(_by_scipy, scipy.fft.dctn), partial(_by_scipy, scipy.fft.idctn)


def dct(x: Tensor) -> Tensor:
    return apply_linear(_dct_on_cpu, _idct_on_cpu, x) if x.is_cpu else by_parts(dct_by_fft, x)


def idct(x: Tensor) -> Tensor:
    return apply_linear(_idct_on_cpu, _dct_on_cpu, x) if x.is_cpu else by_parts(idct_by_fft, x)


def hartley(x: Tensor) -> Tensor:
    """A real, self-inverse stand-in for the FFT: it diagonalises every symmetric circular convolution."""
    spectrum = torch.fft.fft2(x, norm="ortho")
    return spectrum.real - spectrum.imag


@dataclass(frozen=True)
class Transform:
    """An orthonormal transform that diagonalises grid Laplacians with the given border."""

    name: str
    border: str
    forward: LinearMap
    inverse: LinearMap

    def frequencies(self, size: int) -> Tensor:
        """The angular frequency of each coefficient along an axis."""
        turn = math.pi if self.border == "mirror" else 2 * math.pi
        return turn * torch.arange(size, dtype=torch.float64) / size


COSINE = Transform("DCT-II", "mirror", dct, idct)
HARTLEY = Transform("Hartley", "periodic", hartley, hartley)
FOURIER = Transform(
    "Fourier", "periodic", partial(torch.fft.fft2, norm="ortho"), partial(torch.fft.ifft2, norm="ortho")
)


def circular_filter(x: Tensor, response: Tensor) -> Tensor:
    """Multiply the spectrum by `response`, of which a real `x` needs only the half that rfft2 keeps."""
    if x.is_complex():
        return torch.fft.ifft2(torch.fft.fft2(x) * response)
    return torch.fft.irfft2(torch.fft.rfft2(x) * response[..., : x.shape[-1] // 2 + 1], x.shape[-2:])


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
