"""The graph that couples the colour channels."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.graphs.base import Graph
from gsnr.graphs.grid import PLATE_POWERS, Plate
from gsnr.linalg.transforms import Transform


@dataclass(frozen=True)
class Colour(Graph):
    """(a J + I − J) ⊗ (L² + 0.3 L), where J averages the three channels.

    A change of brightness costs `a` times as much as a change of colour. Pale pictures suit a small `a`.
    """

    a: float = 0.1
    border: str = "mirror"
    powers: tuple[float, ...] = PLATE_POWERS
    name = "colour"
    planar = False

    def __post_init__(self) -> None:
        if not 0 < self.a <= 1:
            raise InputError(f"the colour graph's weight on brightness lies in (0, 1], not {self.a}")

    @property
    def spatial(self) -> Plate:
        return Plate(self.border, self.powers)

    @property
    def bound(self) -> float:  # type: ignore[override]
        return self.spatial.bound

    @property
    def coupling(self) -> Tensor:  # type: ignore[override]
        return torch.eye(3, dtype=torch.float64) - (1 - self.a) / 3

    def __call__(self, x: Tensor) -> Tensor:
        return self.spatial(x.sub(x.mean(-3, keepdim=True), alpha=1 - self.a))

    def symbol(self, transform: Transform, height: int, width: int) -> Tensor | None:
        return self.spatial.symbol(transform, height, width)

    def check(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 3 or shape[0] != 3:
            raise InputError(f"the colour graph needs pictures (3, H, W), not {shape}; choose plate or 4nn")
