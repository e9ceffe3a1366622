"""Data-parallel training under torchrun. Alone, every function here is a no-op."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, distributed


@contextmanager
def joined() -> Iterator[None]:
    """Join the processes that torchrun started, if it did."""
    if not distributed.is_torchelastic_launched() or distributed.is_initialized():
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group()
    try:
        yield
    finally:
        distributed.destroy_process_group()


def rank() -> int:
    if distributed.is_initialized():
        return distributed.get_rank()
    return int(os.environ["RANK"]) if distributed.is_torchelastic_launched() else 0


def size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def from_leader(value: object) -> object:
    """The first process's value, so that all agree on clocks and checkpoints."""
    box = [value]
    if distributed.is_initialized():
        distributed.broadcast_object_list(box)
    return box[0]


def average_gradients(weights: Sequence[Tensor]) -> None:
    # DistributedDataParallel allows one call of the network a step; an unrolled solver makes several.
    if not distributed.is_initialized():
        return
    gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
    flat = torch.cat([gradient.flatten() for gradient in gradients])
    distributed.all_reduce(flat)
    for weight, part in zip(weights, flat.split([weight.numel() for weight in weights]), strict=True):
        weight.grad = torch.empty_like(weight).copy_(part.view(weight.shape) / size())
