"""The one training loop, for predictors, denoisers and baselines."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from gsnr.errors import ConvergenceError, InputError
from gsnr.linalg.contexts import plain_mode
from gsnr.training import team
from gsnr.training.checkpoints import Checkpoint, Record, resume, save
from gsnr.training.optimiser import Optimiser

Loss = Callable[[torch.Generator], Tensor]  # draws a batch with the generator, and scores the network on it

_WARM_UP = 0.02
_SAVE_EVERY_SECONDS = 20.0


@dataclass(frozen=True)
class Budget:
    """Training ends at whichever limit comes first."""

    minutes: float = math.inf
    steps: float = math.inf

    def __post_init__(self) -> None:
        if not (self.minutes > 0 and self.steps > 0) or math.isinf(min(self.minutes, self.steps)):
            raise InputError("training needs a positive length; give minutes or epochs")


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
        step_seed = np.random.SeedSequence([seed, record.steps, team.rank()]).generate_state(1)[0]
        value = loss(torch.Generator().manual_seed(int(step_seed)))
        if not value.isfinite():
            raise ConvergenceError(f"training diverged at step {record.steps}; check the pictures for NaN")
        value.backward()
        team.average_gradients(optimiser.weights)
        optimiser.step(min((record.fraction + 1e-3) / _WARM_UP, 1 - record.fraction))

        steps, seconds = record.steps + 1, cast(float, team.from_leader(time.perf_counter() - started))
        running = record.loss + (value.item() - record.loss) / min(steps, 200)
        record = Record(steps, seconds, running, max(steps / budget.steps, seconds / 60 / budget.minutes))
        if (
            checkpoint
            and team.rank() == 0
            and (seconds - saved_at > _SAVE_EVERY_SECONDS or record.fraction >= 1)
        ):
            save(checkpoint, network, optimiser, record)
            saved_at = seconds
        if progress:
            progress(record)
    network.eval()
    return record
