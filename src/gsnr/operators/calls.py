"""Calling somebody else's function with the kind of array that it takes."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.arrays import to_tensor
from gsnr.linalg.contexts import exact_convolutions, plain_mode


@dataclass(frozen=True)
class Call:
    """A function of one array: a tensor of this precision on `device`, or with no device a NumPy array."""

    function: Callable[[Any], Any]
    precision: torch.dtype
    device: torch.device | None

    def argument(self, x: Tensor) -> Tensor:
        """A copy, since the function may write into it."""
        dtype = self.precision.to_complex() if x.is_complex() else self.precision
        return x.detach().to(self.device or "cpu", dtype, copy=True, memory_format=torch.contiguous_format)

    def __call__(self, x: Tensor) -> Tensor:
        argument = self.argument(x)
        with torch.no_grad(), exact_convolutions():
            result = self.function(argument if self.device else argument.numpy(force=True))
        if not isinstance(result, Tensor if self.device else np.ndarray | np.number):
            raise TypeError(f"it returned {type(result).__name__}")
        return to_tensor(result).clone()  # the function may use its buffer again

    @classmethod
    def that_works(cls, function: Callable[[Any], Any], example: Tensor, what: str) -> Call:
        """Python cannot ask a function what it takes, so this tries each kind, the most capable first."""
        devices = [torch.device(name) for name in ("cpu", "cuda")[: 1 + torch.cuda.is_available()]]
        kinds = [(precision, device) for device in devices for precision in (torch.float64, torch.float32)]
        failures = []
        for call in (cls(function, *kind) for kind in (*kinds, (torch.float64, None))):
            try:
                with warnings.catch_warnings(action="ignore"):
                    call(example) if call.device is None else call._without_numpy(example)
                return call
            except Exception as error:
                failures.append(error)
        as_tensor, as_array = (str(failures[index]).partition("\n")[0] for index in (1, -1))
        raise InputError(
            f"{what} must take one array of shape {tuple(example.shape)} and return one, but failed on a "
            f"tensor ({as_tensor}) and on a NumPy array ({as_array}); check the shape"
        ) from failures[-1]

    def _without_numpy(self, example: Tensor) -> None:
        # NumPy accepts a plain tensor and may hand one back, but refuses one that tracks gradients.
        with plain_mode(gradients=True):
            result = self.function(self.argument(example).requires_grad_().clone())
        if not isinstance(result, Tensor):
            raise TypeError(f"it returned {type(result).__name__}")

    def transposed(self, example: Tensor) -> Call:
        """The adjoint from autograd. The function is linear, so one recording of it serves every call."""
        with plain_mode(gradients=True):
            x = self.argument(example).requires_grad_()
            y = self.function(x.clone()) if self.device else None
        if y is None or not y.requires_grad:
            raise InputError("autograd cannot follow this function; write it in torch, or give its adjoint")

        def adjoint(weights: Tensor) -> Tensor:
            return torch.autograd.grad(y, x, weights.to(y.dtype), retain_graph=True)[0]

        return Call(adjoint, self.precision, self.device)
