"""Shelter from torch's global state, which would otherwise change our results or spoil what we keep."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch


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
    setting = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, setting.fp32_precision = setting.fp32_precision, "ieee"
    try:
        yield
    finally:
        setting.fp32_precision = before


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Repeatable first weights. Layers draw from the global generator, and the caller's is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
