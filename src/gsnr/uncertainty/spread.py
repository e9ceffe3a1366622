"""A tiny regression from a value's features to the 90th percentile of its error."""

from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor

LEVEL = 0.9
_HIDDEN, _BATCH = 16, 1024
_STEPS_A_PICTURE, _LEAST_STEPS, _MOST_STEPS = 5, 300, 2000
_DECAY = 12.0  # over the number of pictures: a few cannot tell what features of a whole picture mean
_VALUES_AT_ONCE = 2**15


@dataclass(frozen=True)
class Spread:
    """exp(linear + one hidden layer), of features held to the range `low`..`high` that it was fitted on."""

    low: Tensor
    high: Tensor
    weights: Tensor  # (1 + hidden, features); the first row is the linear part
    biases: Tensor
    mix: Tensor

    def _logarithm(self, columns: Tensor) -> Tensor:
        layer = torch.addmm(self.biases[:, None], self.weights, columns)
        return layer[0] + self.mix @ layer[1:].tanh()

    def __call__(self, columns: Tensor) -> Tensor:
        """From (features, N) to (N,)."""
        return self._logarithm(columns.clamp(self.low[:, None], self.high[:, None])).exp()

    def on_maps(self, maps: list[Tensor]) -> Tensor:
        """The same for maps that broadcast to (C, H, W)."""
        maps = list(torch.broadcast_tensors(*maps))
        channels, _, width = maps[0].shape
        strips = zip(
            *(one.split(max(1, _VALUES_AT_ONCE // (channels * width)), 1) for one in maps), strict=True
        )
        return torch.cat(
            [self(torch.stack(strip).flatten(1)).view(channels, -1, width) for strip in strips], 1
        )

    def to_json(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name).double().round(decimals=4).tolist() for f in fields(self)}

    @classmethod
    def from_json(cls, numbers: dict[str, Any], device: torch.device | None = None) -> Spread:
        return cls(*(torch.tensor(numbers[f.name], dtype=torch.float32, device=device) for f in fields(cls)))

    @classmethod
    def fitted(cls, columns: Tensor, errors: Tensor, pictures: int, generator: torch.Generator) -> Spread:
        """Quantile regression of the logarithm of the errors, so that flat and busy regions count alike."""
        centre, scale = columns.mean(1, keepdim=True), columns.std(1, keepdim=True).clamp_min(0.3)
        standard, target = ((columns - centre) / scale).T.contiguous(), errors.clamp_min(1e-4).log()
        weights = 0.1 * torch.randn(1 + _HIDDEN, len(columns), generator=generator)
        biases, mix = torch.zeros(1 + _HIDDEN), torch.zeros(_HIDDEN)
        weights[0], biases[0] = 0, target.quantile(LEVEL)
        spread = cls(columns.amin(1), columns.amax(1), weights, biases, mix)
        groups = [
            {"params": [weights, mix], "weight_decay": _DECAY / max(pictures, 12)},
            {"params": [biases], "weight_decay": 0},
        ]
        for parameter in (weights, biases, mix):
            parameter.requires_grad_()
        steps = min(max(_STEPS_A_PICTURE * pictures, _LEAST_STEPS), _MOST_STEPS)
        optimiser = torch.optim.AdamW(groups, 0.02)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        with torch.enable_grad():
            for picks in torch.randint(len(errors), (steps, _BATCH), generator=generator):
                excess = target[picks] - spread._logarithm(standard[picks].T)
                optimiser.zero_grad()
                torch.maximum(LEVEL * excess, (LEVEL - 1) * excess).mean().backward()
                optimiser.step()
                schedule.step()
        plain = weights.detach() / scale.T
        return cls(spread.low, spread.high, plain, biases.detach() - (plain @ centre)[:, 0], mix.detach())
