"""Data-parallel training under torchrun. Alone, every function here is a no-op."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import torch

# Its functions take the group as a default argument. If an optimiser imports it after joining, they keep
# the group's threads alive to the end, and those can abort the process as it exits.
import torch.distributed.nn
from torch import Tensor, distributed

_joins = itertools.count()


@cache
def _meeting_place() -> tuple[distributed.Store, int, int]:
    """The store that the processes share, with this one's rank and their number."""
    return next(distributed.rendezvous("env://"))


@contextmanager
def joined(device_type: str) -> Iterator[None]:
    """Join the processes that torchrun started, if it did, to share gradients on this kind of device."""
    if not distributed.is_torchelastic_launched() or distributed.is_initialized():
        yield
        return
    if device_type == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    store, own_rank, processes = _meeting_place()
    # Under the same keys, a second training would dial the first one's closed ports.
    store = distributed.PrefixStore(f"gsnr/{next(_joins)}", store)
    backend = distributed.get_default_backend_for_device(device_type)
    distributed.init_process_group(backend, store=store, rank=own_rank, world_size=processes)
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
