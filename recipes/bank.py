"""Random patches from pictures that stay on the device. Drawing one never waits for the host."""

from collections.abc import Sequence

import numpy as np
import torch
from sources import CELL, Entry
from torch import Tensor

Mix = dict[str, float]  # each kind of picture's share


class Random:
    """One random number for each picture of a batch, shaped (B, 1, 1, 1)."""

    def __init__(self, count: int, device: torch.device) -> None:
        self.count, self.device = count, device

    def uniform(self, low: float = 0.0, high: float = 1.0, channels: int = 1) -> Tensor:
        return torch.empty(self.count, channels, 1, 1, device=self.device).uniform_(low, high)

    def log_uniform(self, low: float, high: float) -> Tensor:
        return low * (high / low) ** self.uniform()

    def chance(self, share: float) -> Tensor:
        return self.uniform() < share

    def rows(self, table: Tensor) -> Tensor:
        return table[torch.randint(len(table), (self.count,), device=self.device)]


class Bank:
    """Every picture in one flat tensor."""

    def __init__(self, entries: Sequence[Entry], device: torch.device) -> None:
        self.device = device
        self._pixels = torch.cat([torch.tensor(x).to(device).reshape(-1, 3) for _, x, _ in entries])
        self._cells: dict[str, list[np.ndarray]] = {}
        offset = 0
        for kind, x, weights in entries:
            down, across = np.indices(weights.shape) * CELL
            columns = np.broadcast_arrays(offset, *x.shape[:2], down, across, weights)
            self._cells.setdefault(kind, []).append(np.stack(columns, -1).reshape(-1, 6))
            offset += x.shape[0] * x.shape[1]

    def places(self, mix: Mix, count: int = 2**20) -> Tensor:
        """Rows of (offset, height, width, row, column), each as frequent as `mix` and its detail ask."""
        rng, chosen = np.random.default_rng(0), []
        for kind, share in mix.items():
            cells = np.concatenate(self._cells[kind])
            chosen.append(rng.choice(cells[:, :5], round(share * count), p=cells[:, 5] / cells[:, 5].sum()))
        return torch.from_numpy(np.concatenate(chosen)).long().to(self.device)

    def patches(self, places: Tensor, random: Random, side: int) -> Tensor:
        """(B, 3, side, side), turned and flipped at random."""
        offset, height, width, row, column = random.rows(places).T[..., None, None, None]
        steps, axes = torch.arange(side, device=self.device), []
        for centre, size in ((row, height), (column, width)):
            corner = (centre + random.uniform(-CELL, 2 * CELL).long() - side // 2).clamp_min(0)
            axes.append(
                corner.minimum(size - side) + torch.where(random.chance(0.5), steps, side - 1 - steps)
            )
        index = offset + axes[0].mT * width + axes[1]
        index = torch.where(random.chance(0.5), index, index.mT)
        return self._pixels.take(3 * index + torch.arange(3, device=self.device)[:, None, None]).float()


def recoloured(x: Tensor, random: Random, share: float) -> Tensor:
    """A `share` of the patches with channels shuffled and another saturation and tone curve."""
    grey, order = x.mean(1, keepdim=True), random.uniform(channels=3).argsort(1).expand_as(x)
    vivid = grey.lerp(x.gather(1, order), random.uniform(0.3, 2)).clamp(0, 1) ** random.log_uniform(0.7, 1.4)
    return torch.where(random.chance(share), vivid, x)


def dyed(x: Tensor, random: Random) -> Tensor:
    """Patches in deep colours, some with detail that one channel does not share with the others."""
    x = x.lerp(x.roll(1, 0), 0.6 * random.uniform(channels=3) ** 2 * random.chance(0.15))
    return torch.where(random.chance(0.4), x ** (0.6 * 4 ** random.uniform(channels=3)), x)


def grainy(x: Tensor, random: Random, share: float) -> Tensor:
    """A `share` of the patches with the faint grain that reducing a photograph has taken out of it."""
    noise = torch.randn_like(x)
    noise = noise.lerp(noise[:, :1], random.uniform())
    return x + noise * random.log_uniform(0.002, 0.012) * random.chance(share)
