"""The constants that the recovery theorems ask of a denoiser, sampled near given pictures.

A sampled δ or Lipschitz constant can only be too small, and a sampled μ too large. Each flatters the method.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from gsnr.diagnostics.evidence import Figure
from gsnr.graphs.grid import Grid
from gsnr.operators.base import Operator

Map = Callable[[Tensor], Tensor]  # a denoiser at one strength, on (1, *shape)


@dataclass(frozen=True)
class DenoiserConstants:
    delta: Figure  # ‖R(x)‖ ≤ δ, for the residual R = I − D
    alpha: Figure  # the Lipschitz constant of R
    lipschitz: Figure  # that of D, which is nonexpansive if this is at most 1
    restricted: Figure  # μ, with ‖H (x − z)‖² ≥ μ ‖x − z‖² for x and z in the range of D


def size(x: Tensor) -> float:
    return torch.linalg.vector_norm(x).item()


def sample_constants(
    denoise: Map, operator: Operator, points: Tensor, radius: float, rounds: int = 2, seed: int = 0
) -> DenoiserConstants:
    """From pairs of pictures that lie `radius` apart (RMS), around each of `points` (B, *shape).

    Random directions miss the extremes, so each pair sets the direction of the next, as in power iteration.
    """
    generator = torch.Generator().manual_seed(seed)
    delta, alpha, lipschitz, restricted = 0.0, 0.0, 0.0, math.inf
    for x in points.split(1):
        clean = denoise(x)
        delta = max(delta, size(x - clean))
        white = operator.random_pictures(1, generator).to(x)
        searches: list[tuple[Tensor, Callable[[Tensor, Tensor], Tensor], int]] = [
            (white, lambda nudge, moved: nudge - moved, rounds),  # what D removes
            (Grid()(x), lambda nudge, moved: moved, rounds),  # fine detail, which it may sharpen
            (torch.ones_like(x), lambda nudge, moved: moved, 0),  # brightness, which it should keep
            (operator.null_part(white), lambda nudge, moved: operator.null_part(moved), rounds),
        ]
        for nudge, follow, repeats in searches:
            for _ in range(1 + repeats):
                if not size(nudge):
                    break
                nudge = nudge * (radius * math.sqrt(operator.size) / size(nudge))
                moved = denoise(x + nudge) - clean
                delta = max(delta, size(x + nudge - clean - moved))
                alpha = max(alpha, size(nudge - moved) / size(nudge))
                lipschitz = max(lipschitz, size(moved) / size(nudge))
                if size(moved):
                    restricted = min(restricted, (size(operator.forward(moved)) / size(moved)) ** 2)
                nudge = follow(nudge, moved)
    values = delta, alpha, lipschitz, min(restricted, operator.norm**2)
    return DenoiserConstants(*(Figure(value, False) for value in values))
