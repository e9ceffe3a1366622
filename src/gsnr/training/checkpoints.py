"""The state of a training run, saved so that it can go on after an interruption."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import cast

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from gsnr.errors import InputError
from gsnr.files import atomic_output
from gsnr.training import team
from gsnr.training.optimiser import Optimiser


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
    with atomic_output(checkpoint.path, overwrite=True) as scratch:
        scratch.write_bytes(safetensors.torch.save(tensors, metadata))


def _saved_state(checkpoint: Checkpoint | None) -> tuple[dict[str, Tensor], Record] | None:
    if checkpoint is None or not checkpoint.path.exists():
        return None
    try:
        with safe_open(checkpoint.path, "pt") as file:
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise InputError(f"{checkpoint.path} is damaged; delete it to start afresh") from error
    if metadata.get("identity") != checkpoint.identity:
        raise InputError(f"{checkpoint.path} is from a run with other settings; delete it to start afresh")
    return safetensors.torch.load_file(checkpoint.path), Record(**json.loads(metadata["record"]))


def resume(checkpoint: Checkpoint | None, network: nn.Module, optimiser: Optimiser) -> Record:
    """Give every process the leader's state: the checkpoint, or else its fresh weights."""
    fresh = {f"network.{name}": value.cpu() for name, value in network.state_dict().items()}, Record()
    state = (_saved_state(checkpoint) or fresh) if team.rank() == 0 else None
    tensors, record = cast(tuple[dict[str, Tensor], Record], team.from_leader(state))

    def section(prefix: str) -> dict[str, Tensor]:
        return {
            name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)
        }

    network.load_state_dict(section("network."))
    optimiser.load_state(section("optimiser."))
    return record
