"""An operator that one orthonormal transform splits into small independent blocks."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from gsnr.linalg.transforms import Transform

RANK_TOLERANCE = 1e-10  # a row this much weaker than the strongest is round-off


@dataclass(frozen=True, eq=False)
class Blocks:
    """Group g holds the coefficients `index[g]` of the flattened spectrum, and sees `rows[g]` of them.

    `index` is (G, b) and `rows` is (G, r, b), in float64, with orthogonal rows. A group that spans several
    `channels` lists them one after the other. Rows no stronger than `floor` count as seeing nothing.
    Each column of `repeats` lists groups with the same rows whose frequencies differ only in sign.
    """

    transform: Transform
    index: Tensor
    rows: Tensor
    floor: float
    channels: int = 1
    repeats: Tensor | None = None

    @classmethod
    def diagonal(cls, transform: Transform, gains: Tensor, floor: float) -> Blocks:
        return cls(transform, torch.arange(gains.numel())[:, None], gains.reshape(-1, 1, 1), floor)

    def across(self, channels: int) -> Blocks:
        """The same operator on each of several channels, grouped so that a graph may couple them."""
        if channels == self.channels:
            return self
        index = torch.cat([self.index + channel * self.index.numel() for channel in range(channels)], 1)
        rows = torch.kron(torch.eye(channels, dtype=torch.float64)[None], self.rows.contiguous())
        return Blocks(self.transform, index, rows, self.floor, channels, self.repeats)

    @cached_property
    def ranks(self) -> Tensor:
        """How many directions each group measures."""
        rows = self.rows[:1] if self.rows.stride(0) == 0 else self.rows
        return (torch.linalg.vector_norm(rows, dim=-1) > self.floor).sum(1).expand(len(self.index))

    @property
    def nullity(self) -> int:
        return self.index.numel() - int(self.ranks.sum())

    @property
    def alike(self) -> Tensor:
        """(copies, U): every group, in the column of those that share its eigenpairs."""
        return torch.arange(len(self.index))[None] if self.repeats is None else self.repeats

    def seen(self, groups: slice | Tensor) -> Tensor:
        """The projectors (g, b, b) on what these groups measure."""
        strength = self.rows[groups].norm(dim=-1, keepdim=True)
        unit_rows = torch.where(strength > self.floor, self.rows[groups] / strength, 0)
        return unit_rows.mT @ unit_rows

    def matrices(
        self, symbol: Tensor, coupling: Tensor | None, groups: slice | Tensor = slice(None)
    ) -> Tensor:
        """The blocks (g, b, b) of coupling ⊗ F, for a filter F with the spectrum `symbol` (H, W)."""
        one_channel = self.index[groups, : self.index.shape[1] // self.channels]
        coupling = torch.eye(self.channels, dtype=torch.float64) if coupling is None else coupling
        return torch.kron(coupling.contiguous()[None], symbol.flatten()[one_channel].diag_embed())
