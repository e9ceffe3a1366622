"""Shelter from torch's global state, which would otherwise change our results or spoil what we keep."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.backends import _get_fp32_precision_state, _set_fp32_precision_state
from torch.overrides import TorchFunctionMode


@contextmanager
def without_autocast() -> Iterator[None]:
    """A linear map in half precision is not linear enough, and a sparse one does not run at all."""
    with ExitStack() as stack:
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            # Its cache would last as long as the caller's block, and hide every training step in it.
            stack.enter_context(torch.autocast(device, enabled=False, cache_enabled=False))
        yield


@contextmanager
def plain_mode(gradients: bool | None = None) -> Iterator[None]:
    """No autocast, and no inference mode, whose tensors can never meet a gradient.

    Gradients stay as the caller has them, unless `gradients` says otherwise.
    """
    enabled = torch.is_grad_enabled() if gradients is None else gradients
    with torch.inference_mode(False), torch.set_grad_enabled(enabled), without_autocast():
        yield


@contextmanager
def exact_convolutions() -> Iterator[None]:
    """By default a GPU convolves float32 with ten bits (TF32): enough for a network, not for a linear map."""
    # torch has an older flag and newer settings, and reading the flag raises if they disagree. Its public
    # getters cannot tell a setting that is inherited, and `cudnn.flags` raises for a user of the newer ones.
    exact: dict[str, object] = {"cuda.conv": "ieee", "cuda.rnn": "ieee"}
    before = _get_fp32_precision_state(*exact, "cudnn_allow_tf32")
    _set_fp32_precision_state(
        exact | ({"cudnn_allow_tf32": False} if before["cudnn_allow_tf32"] is True else {})
    )
    try:
        yield
    finally:
        _set_fp32_precision_state(before)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Repeatable first weights. Layers draw from the global generator, and the caller's is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


class Unfilled(TorchFunctionMode):
    """For layers on the meta device. To initialise or copy those, torch loads SymPy, which takes a second."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.empty_like:
            return torch.empty_strided(args[0].shape, args[0].stride(), **{"dtype": args[0].dtype} | kwargs)
        if func.__name__.endswith("_") and not func.__name__.startswith("_"):  # it works in place
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})
