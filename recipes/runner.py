"""Runs a stage of training for a set time, from its checkpoint if it has one.

These networks are so small that a GPU would wait for Python to launch its kernels. So each step is recorded
once as a CUDA graph, and replayed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import monotonic

import numpy as np
import safetensors.torch
import torch
from bank import Bank
from tasks import Tasks
from torch import Tensor, nn

from gsnr.networks.compact import CompactNet
from gsnr.training.optimiser import ADAM_RMS, DECAY, MOMENTUM, orthogonalised

_WARM_UP_STEPS, _QUEUED_STEPS, _SAVE_EVERY_SECONDS = 200, 16, 30.0


@dataclass(frozen=True)
class Stage:
    network: Callable[[], CompactNet]
    tasks: Callable[[CompactNet, Bank, int], Tasks]
    pixels: int  # in a batch
    seconds: float
    rate: float
    after: str | None = None  # the stage whose weights it starts from, as far as they fit


class StackedMuon:
    """Muon on all weights of one shape at once, with its rate on the device so that a graph can hold it."""

    def __init__(self, network: nn.Module) -> None:
        self._weights = list(network.parameters())
        self.rate = self._weights[0].new_zeros(())
        self._groups: dict[torch.Size, list[int]] = {}
        for index, weight in enumerate(self._weights):
            self._groups.setdefault(weight.shape, []).append(index)
        self.momenta = [self.rate.new_zeros(len(group), *shape) for shape, group in self._groups.items()]

    def step(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self._weights, materialize_grads=True)
        with torch.no_grad():
            stacks = [torch.stack([gradients[index] for index in group]) for group in self._groups.values()]
            clip = 1 / torch.stack([stack.norm() for stack in stacks]).norm().clamp_min(1)
            for group, stack, momentum in zip(self._groups.values(), stacks, self.momenta, strict=True):
                gradient = (stack * clip).nan_to_num(0, 0, 0)  # one bad batch must not end the run
                ahead = gradient.lerp(momentum.lerp_(gradient, 1 - MOMENTUM), MOMENTUM).flatten(2)
                change = orthogonalised(ahead).reshape_as(momentum).float() * (
                    ADAM_RMS * math.sqrt(max(ahead.shape[1:]))
                )
                weights = torch.stack([self._weights[index] for index in group])
                weights -= self.rate * (DECAY * weights + change)
                for index, weight in zip(group, weights, strict=True):
                    self._weights[index].copy_(weight)


def load_weights(network: CompactNet, file: Path) -> CompactNet:
    """`network`, with every weight of the checkpoint `file` that fits it."""
    own, saved = network.state_dict(), safetensors.torch.load_file(file)
    network.load_state_dict({k: v for k, v in saved.items() if k in own and v.shape == own[k].shape}, False)
    return network


def _recorded(steps: list[Callable[[], None]]) -> list[Callable[[], None]]:
    """Each step as a CUDA graph. They never run at once, so they share their memory."""
    pool, stream, graphs = torch.cuda.graph_pool_handle(), torch.cuda.Stream(), []
    torch.backends.cudnn.benchmark = True
    for step in steps:
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            step()  # lets the libraries choose their kernels and make their plans
        graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(graphs[-1], pool, stream):
            step()
    return [graph.replay for graph in graphs]


def train(name: str, stage: Stage, bank: Bank, work: Path) -> None:
    """Leaves the weights in `work`. The rate falls to zero by the end of the stage's time."""
    began, file = monotonic(), work / f"{name}.safetensors"
    saved = safetensors.torch.load_file(file) if file.exists() else {}
    done, count = saved["progress"].tolist() if saved else (0.0, 0)
    if done >= 1:
        return
    network = stage.network()
    if saved or stage.after:
        load_weights(network, file if saved else work / f"{stage.after}.safetensors")
    optimiser, tasks = StackedMuon(network.to(bank.device)), stage.tasks(network, bank, stage.pixels)
    totals = torch.zeros(len(tasks), device=bank.device)

    def step(index: int, task: Callable[[], Tensor]) -> None:
        optimiser.step(loss := task())
        totals[index] += loss.detach()

    steps = [partial(step, index, task) for index, (_, task) in enumerate(tasks.values())]
    steps = _recorded(steps) if bank.device.type == "cuda" else steps
    for index, momentum in enumerate(optimiser.momenta):
        momentum.copy_(saved.get(f"momentum.{index}", 0 * momentum))
    shares, rng = np.array([share for share, _ in tasks.values()]), np.random.default_rng(int(count))
    before, ready = done, monotonic()
    while done < 1:
        taken, since = np.zeros(len(tasks)), monotonic()
        totals.zero_()
        while done < 1 and monotonic() - since < _SAVE_EVERY_SECONDS:
            optimiser.rate.fill_(stage.rate * min((count + 1) / _WARM_UP_STEPS, 1 - done))
            steps[index := rng.choice(len(steps), p=shares / shares.sum())]()
            taken[index] += 1
            if count % _QUEUED_STEPS == 0:
                totals.cpu()  # waits for the device, so that the clock tells of steps that were taken
            count, done = count + 1, before + (monotonic() - ready) / stage.seconds
        state = network.state_dict() | {f"momentum.{i}": one for i, one in enumerate(optimiser.momenta)}
        state["progress"] = torch.tensor([done, count], dtype=torch.float64)
        scratch = file.with_suffix(".partial")
        safetensors.torch.save_file({key: value.cpu().contiguous() for key, value in state.items()}, scratch)
        scratch.replace(file)
        loss = np.average(totals.cpu().numpy() / taken.clip(1), weights=shares * (taken > 0))
        print(
            f"{name}: {done:.0%}, {count:.0f} steps, loss {loss:.4f}, set up in {ready - began:.0f} s",
            flush=True,
        )
