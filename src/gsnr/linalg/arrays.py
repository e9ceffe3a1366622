"""The boundary between users' arrays and tensors."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.contexts import plain_mode

Array = TypeVar("Array", np.ndarray, Tensor)
type Data = ArrayLike | Tensor
type LinearMap = Callable[[Tensor], Tensor]


def to_tensor(array: Data) -> Tensor:
    """A floating tensor: double precision is kept, and every other real type becomes float32."""
    if isinstance(array, Tensor):
        return array if array.is_complex() or array.dtype == torch.float64 else array.float()
    array = np.asarray(array)
    if array.dtype.kind not in "biufc":
        raise InputError(f"expected an array of numbers, got one of {array.dtype}")
    double = array.dtype.kind in "fc" and np.finfo(array.dtype).bits >= 64
    types = (np.complex64, np.complex128) if array.dtype.kind == "c" else (np.float32, np.float64)
    return torch.from_numpy(np.require(array, types[double], ["C", "W", "E"]))


def like[Array: (np.ndarray, Tensor)](result: Tensor, original: Array) -> Array:
    """`result` as a tensor if `original` is one, and as a NumPy array otherwise."""
    return result if isinstance(original, Tensor) else result.numpy(force=True)  # type: ignore[return-value]


def batched(
    array: Data, shape: tuple[int, ...], what: str, is_complex: bool
) -> tuple[Tensor, tuple[int, ...]]:
    """The array as (B, *shape), and the leading axes that B stands for."""
    tensor = to_tensor(array)
    found = tuple(tensor.shape)
    if found[-len(shape) :] != shape:
        channels_last = len(shape) == 3 and found[-3:] == (*shape[1:], shape[0])
        hint = "; channels go first, as from numpy.moveaxis(array, -1, -3)" if channels_last else ""
        raise InputError(f"expected {what} of shape {shape}, after any batch axes, but got {found}{hint}")
    if not tensor.numel():
        raise InputError(f"the batch is empty; pass {what} of shape {shape}")
    if tensor.is_complex() and not is_complex:
        raise InputError(f"expected {what} of real numbers, but got complex ones; pass each part on its own")
    tensor = tensor.to(tensor.dtype.to_complex()) if is_complex else tensor
    return tensor.reshape(-1, *shape), found[: -len(shape)]


def inner(a: Tensor, b: Tensor) -> Tensor:
    """The real inner product of each pair in a batch, shaped to broadcast against it."""
    return (a.conj() * b).real.sum(tuple(range(1, a.ndim)), keepdim=True)


def by_parts(function: LinearMap, x: Tensor) -> Tensor:
    """A real linear map, of the real and the imaginary part apart if x has both."""
    return torch.complex(function(x.real), function(x.imag)) if x.is_complex() else function(x)


def as_real(x: Tensor, axis: int) -> Tensor:
    """Real parts, then imaginary parts, along `axis`."""
    return torch.cat([x.real, x.imag], axis) if x.is_complex() else x


def single(x: Tensor) -> Tensor:
    return x.to(torch.complex64 if x.is_complex() else torch.float32)


def length(x: Tensor) -> float:
    return torch.linalg.vector_norm(x.detach()).item()


def rms(x: Tensor) -> float:
    return x.detach().abs().square().mean().sqrt().item()


def blend(x: Tensor, y: Tensor, share: Tensor) -> Tensor:
    """x + share (y − x) in one pass, whatever their precisions."""
    common = torch.result_type(x, y)
    return torch.lerp(x.to(common), y.to(common), share.to(common))


def mix_channels(matrix: Tensor, x: Tensor, axis: int = 1) -> Tensor:
    """Multiply the channel axis of `x` by a small matrix."""
    return (matrix.to(x) @ x.flatten(axis + 1)).reshape(x.shape)


class Constant:
    """A fixed tensor that is cast once for each precision and device that meets it."""

    def __init__(self, value: Tensor) -> None:
        self.value = value
        self._casts: dict[tuple[torch.dtype, torch.device], Tensor] = {}

    def like(self, x: Tensor) -> Tensor:
        dtype = self.value.dtype
        if self.value.is_complex():
            dtype = x.dtype.to_complex()
        elif self.value.is_floating_point():
            dtype = x.dtype.to_real()
        if (dtype, x.device) not in self._casts:
            with plain_mode():
                self._casts[dtype, x.device] = self.value.to(x.device, dtype, copy=self.value.is_inference())
        return self._casts[dtype, x.device]


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, function: LinearMap, adjoint: LinearMap) -> Tensor:
        ctx.maps = adjoint, function
        return function(x)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _Linear.apply(gradients[0], *ctx.maps), None, None


def apply_linear(function: LinearMap, adjoint: LinearMap, x: Tensor) -> Tensor:
    """`function(x)` with gradients through `adjoint`, for a map that autograd cannot see into."""
    return _Linear.apply(x, function, adjoint)


def sizes_in_words(sizes: Iterable[float]) -> str:
    return "x".join(f"{size:.7g}" for size in sizes)
