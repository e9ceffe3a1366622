"""The one training loop, and the checkpoints from which it goes on after an interruption."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import cast

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from gsnr.errors import ConvergenceError, InputError, check_limits
from gsnr.files import atomic_output
from gsnr.linalg.contexts import plain_mode
from gsnr.models.integrity import checksum, read_tensors
from gsnr.training import distributed
from gsnr.training.optimiser import Optimiser

Loss = Callable[[torch.Generator], Tensor]  # draws a batch with the generator, and scores the network on it

_WARM_UP = 0.02
_SAVE_EVERY_SECONDS = 20.0


@dataclass(frozen=True)
class Record:
    """How far training has come."""

    steps: int = 0
    seconds: float = 0.0
    loss: float = 0.0  # a running mean
    fraction: float = 0.0


@dataclass(frozen=True)
class Checkpoint:
    """Where a run keeps its state, and a text that tells it from other runs."""

    path: Path
    identity: str = ""


def save(checkpoint: Checkpoint, network: nn.Module, optimiser: Optimiser, record: Record) -> None:
    tensors = {f"network.{name}": value for name, value in network.state_dict().items()}
    tensors |= {f"optimiser.{name}": value for name, value in optimiser.state().items()}
    tensors = {name: value.clone(memory_format=torch.contiguous_format) for name, value in tensors.items()}
    metadata = {"record": json.dumps(asdict(record)), "identity": checkpoint.identity}
    metadata["sha256"] = checksum(metadata["record"], tensors)
    with atomic_output(checkpoint.path, overwrite=True) as scratch:
        scratch.write_bytes(safetensors.torch.save(tensors, metadata))


def read(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """A checkpoint's tensors, and its record and identity as text."""
    damaged = InputError(f"{path} is damaged; delete it to start afresh")
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        tensors = read_tensors(path)
    except SafetensorError as error:
        raise damaged from error
    if "sha256" in metadata and metadata["sha256"] != checksum(metadata.get("record"), tensors):
        raise damaged
    return tensors, metadata


def section(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensors[name] for name in tensors if name.startswith(prefix)}


def _saved_state(checkpoint: Checkpoint | None) -> tuple[dict[str, Tensor], Record] | None:
    if checkpoint is None or not checkpoint.path.exists():
        return None
    tensors, metadata = read(checkpoint.path)
    if metadata.get("identity") != checkpoint.identity:
        raise InputError(f"{checkpoint.path} is from a run with other settings; delete it to start afresh")
    return tensors, Record(**json.loads(metadata["record"]))


def resume(checkpoint: Checkpoint | None, network: nn.Module, optimiser: Optimiser) -> Record:
    """Give every process the leader's state: the checkpoint, or else its fresh weights."""
    fresh = {f"network.{name}": value.cpu() for name, value in network.state_dict().items()}, Record()
    state = (_saved_state(checkpoint) or fresh) if distributed.rank() == 0 else None
    tensors, record = cast(tuple[dict[str, Tensor], Record], distributed.from_leader(state))
    network.load_state_dict(section(tensors, "network."))
    optimiser.load_state(section(tensors, "optimiser."))
    return record


@dataclass(frozen=True)
class Budget:
    """Training ends at whichever limit comes first."""

    minutes: float | None = None
    steps: float | None = None

    def __post_init__(self) -> None:
        limits = [limit for limit in (self.minutes, self.steps) if limit is not None]
        if not (all(limit > 0 for limit in limits) and min(limits, default=math.inf) < math.inf):
            raise InputError("training needs a positive length; give minutes or epochs")
        check_limits(minutes=self.minutes, training_steps=self.steps)


@plain_mode(gradients=True)
def fit(
    network: nn.Module,
    loss: Loss,
    budget: Budget,
    *,
    rate: float = 3e-3,
    seed: int = 0,
    checkpoint: Checkpoint | None = None,
    progress: Callable[[Record], None] | None = None,
) -> Record:
    """Train `network` in place, resuming from `checkpoint` if it exists, and leave it in eval mode.

    Each step's batch depends only on the seed, the step and the process, so a run that is limited
    by steps gives the same weights whether or not it was interrupted.
    """
    optimiser = Optimiser(network.train(), rate)
    record = resume(checkpoint, network, optimiser)
    saved_at, started = record.seconds, time.perf_counter() - record.seconds
    while record.fraction < 1:
        step_seed = np.random.SeedSequence([seed, record.steps, distributed.rank()]).generate_state(1)[0]
        value = loss(torch.Generator().manual_seed(int(step_seed)))
        if not value.isfinite():
            raise ConvergenceError(f"training diverged at step {record.steps}; check the pictures for NaN")
        value.backward()
        distributed.average_gradients(optimiser.weights)
        optimiser.step(min((record.fraction + 1e-3) / _WARM_UP, 1 - record.fraction))

        steps, seconds = record.steps + 1, cast(float, distributed.from_leader(time.perf_counter() - started))
        running = record.loss + (value.item() - record.loss) / min(steps, 200)
        done = max(steps / (budget.steps or math.inf), seconds / 60 / (budget.minutes or math.inf))
        record, due = Record(steps, seconds, running, done), seconds - saved_at > _SAVE_EVERY_SECONDS
        if checkpoint and distributed.rank() == 0 and (due or done >= 1):
            save(checkpoint, network, optimiser, record)
            saved_at = seconds
        if progress:
            progress(record)
    network.eval()
    return record
