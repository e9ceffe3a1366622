"""Graphs that join each pixel to its neighbours."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.errors import InputError, check_choice
from gsnr.graphs.base import Graph
from gsnr.linalg.transforms import Transform

PLATE_POWERS = (0.3, 1.0)
_PADDING = {"mirror": "replicate", "periodic": "circular", "free": "constant"}


@dataclass(frozen=True)
class Grid(Graph):
    """The grid's Laplacian, L = D − A.

    Parameters
    ----------
    neighbours
        4 or 8 within a plane. In a volume the two in the next slices come on top.
    border
        "mirror", "periodic" or "free". The first and last differ only on edge pixels, with 8 neighbours.
    diagonal
        The weight of diagonal edges.
    weights
        Of the edges along each axis, at most 1: see `Space.edge_weights`. Three make it a graph on volumes.
    """

    neighbours: int = 4
    border: str = "mirror"
    diagonal: float = 1 / math.sqrt(2)
    weights: tuple[float, ...] = (1.0, 1.0)

    def __post_init__(self) -> None:
        check_choice("border", self.border, _PADDING)
        if self.neighbours not in (4, 8) or not self.diagonal >= 0:
            raise InputError("a grid has 4 or 8 neighbours, and no negative weight on its diagonals")

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.neighbours}nn" + ("-free" if (self.neighbours, self.border) == (8, "free") else "")

    @property
    def _corner(self) -> float:
        return self.diagonal if self.neighbours == 8 else 0.0

    @property
    def bound(self) -> float:  # type: ignore[override]
        return max(8.0, 4 + 8 * self._corner) + 4 * sum(self.weights[:-2])

    def adjacent(self, x: Tensor) -> Tensor:
        """A x: the weighted sum over each pixel's neighbours."""
        padded = functional.pad(x.reshape(-1, *x.shape[-2:]), (1, 1, 1, 1), _PADDING[self.border])
        sideways = padded[..., :-2] + padded[..., 2:]
        *deep, down, across = self.weights
        total = sideways[:, 1:-1] if across == 1 else across * sideways[:, 1:-1]
        total = total.add(padded[:, :-2, 1:-1], alpha=down).add_(padded[:, 2:, 1:-1], alpha=down)
        if self._corner:
            total.add_(sideways[:, :-2] + sideways[:, 2:], alpha=self._corner)
        total = total.reshape(x.shape)
        for weight in deep:
            lines = functional.pad(
                x.reshape(-1, 1, x.shape[-3], x.shape[-2:].numel()), (0, 0, 1, 1), _PADDING[self.border]
            )
            total = total.add((lines[:, :, :-2] + lines[:, :, 2:]).view(x.shape), alpha=weight)
        return total

    def degrees(self, x: Tensor) -> Tensor:
        return self.adjacent(x.real.new_ones(x.shape[-len(self.weights) :]))

    def __call__(self, x: Tensor) -> Tensor:
        if self.border == "free":
            return self.degrees(x) * x - self.adjacent(x)
        return self.adjacent(x).neg_().add_(x, alpha=2 * sum(self.weights) + 4 * self._corner)

    def symbol(self, transform: Transform, *sides: int) -> Tensor | None:
        if transform.border != ("mirror" if self.border == "free" and not self._corner else self.border):
            return None
        cosines = torch.meshgrid([transform.frequencies(side).cos() for side in sides], indexing="ij")
        pairs = zip(self.weights[::-1], cosines[::-1], strict=False)
        along_axes = reduce(torch.add, (weight * (2 - 2 * cosine) for weight, cosine in pairs))
        return along_axes + 4 * self._corner * (1 - cosines[-2] * cosines[-1]) if self._corner else along_axes

    def check(self, shape: tuple[int, ...]) -> None:
        if len(shape) == 4 and len(self.weights) != 3:
            raise InputError("a graph on a volume needs three weights, z first; give them, or name the graph")


@dataclass(frozen=True)
class Plate(Graph):
    """Σ powers[k] L^(k+1) for the 4-neighbour grid L.

    Parameters
    ----------
    border
        As for `Grid`.
    powers
        The default, 0.3 L + L², is a thin plate under tension, and close to the spectrum of photographs.
    weights
        Of the edges along each axis, at most 1: see `Space.edge_weights`. Three make it a graph on volumes.
    """

    border: str = "mirror"
    powers: tuple[float, ...] = PLATE_POWERS
    weights: tuple[float, ...] = (1.0, 1.0)
    name = "plate"

    def _polynomial(self, grid: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        total = x if self.powers[-1] == 1 else self.powers[-1] * x
        for power in self.powers[-2::-1]:
            total = grid(total).add_(x, alpha=power)
        return grid(total)

    @property
    def bound(self) -> float:  # type: ignore[override]
        return sum(power * Grid(weights=self.weights).bound ** (k + 1) for k, power in enumerate(self.powers))

    def __call__(self, x: Tensor) -> Tensor:
        return self._polynomial(Grid(4, self.border, weights=self.weights), x)

    def symbol(self, transform: Transform, *sides: int) -> Tensor | None:
        grid = Grid(4, self.border, weights=self.weights).symbol(transform, *sides)
        return None if grid is None else self._polynomial(grid.mul, torch.ones_like(grid))

    def check(self, shape: tuple[int, ...]) -> None:
        Grid(weights=self.weights).check(shape)


@dataclass(frozen=True)
class Normalised(Graph):
    """The free 4-neighbour grid divided by its degrees.

    "sym" is I − D^-½ A D^-½. The random-walk I − D⁻¹A is not symmetric, so "rw" is its symmetric part,
    which can be slightly indefinite; `null_modes` refuses it if a mode's eigenvalue is negative.
    """

    name: str = "sym"
    dimensions: int = 2
    bound = 2.1  # 2, and room for what symmetrising adds at the corners

    def __post_init__(self) -> None:
        check_choice("normalised graph", self.name, ("sym", "rw"))

    def __call__(self, x: Tensor) -> Tensor:
        grid = Grid(4, "free", weights=(1.0,) * self.dimensions)
        degrees = grid.degrees(x).clamp_min(1)
        if self.name == "sym":
            return x - grid.adjacent(x * degrees.rsqrt()) * degrees.rsqrt()
        return x - (grid.adjacent(x) / degrees + grid.adjacent(x / degrees)) / 2


@dataclass(frozen=True)
class Identity(Graph):
    """L = I, the geometry-free control.

    Parameters
    ----------
    seed
        All modes tie, so this alone picks them.
    """

    seed: int = 0
    name = "identity"
    bound = 1.0

    def __call__(self, x: Tensor) -> Tensor:
        return x.clone()

    def symbol(self, transform: Transform, *sides: int) -> Tensor:
        return torch.ones(sides, dtype=torch.float64)


@dataclass(frozen=True)
class Colour(Graph):
    """(a J + I − J) ⊗ a plate, where J averages the three channels.

    Parameters
    ----------
    a
        What a change of brightness costs beside a change of colour. Pale pictures suit a small one.
    border, powers, weights
        As for `Plate`.
    """

    a: float = 0.1
    border: str = "mirror"
    powers: tuple[float, ...] = PLATE_POWERS
    weights: tuple[float, ...] = (1.0, 1.0)
    name = "colour"
    channelwise = False

    def __post_init__(self) -> None:
        if not 0 < self.a <= 1:
            raise InputError(f"the colour graph's weight on brightness lies in (0, 1], not {self.a}")

    @property
    def spatial(self) -> Plate:
        return Plate(self.border, self.powers, self.weights)

    @property
    def bound(self) -> float:  # type: ignore[override]
        return self.spatial.bound

    @property
    def coupling(self) -> Tensor:  # type: ignore[override]
        return torch.eye(3, dtype=torch.float64) - (1 - self.a) / 3

    def __call__(self, x: Tensor) -> Tensor:
        return self.spatial(x.sub(x.mean(-3, keepdim=True), alpha=1 - self.a))

    def symbol(self, transform: Transform, *sides: int) -> Tensor | None:
        return self.spatial.symbol(transform, *sides)

    def check(self, shape: tuple[int, ...]) -> None:
        if shape[:-2] != (3,):
            raise InputError(f"the colour graph needs pictures (3, H, W), not {shape}; choose plate or 4nn")


def busiest(plane: Tensor, sides: Sequence[int], period: int = 1, avoided: Tensor | None = None) -> list[int]:
    """The corner, on a multiple of `period`, of the part of (h, w) with these `sides` that has most edges."""
    step = period * math.ceil(min(sides) / 16 / period)
    coarse = functional.avg_pool2d(plane[None].abs(), step, ceil_mode=True)
    detail = Grid()(coarse).abs()
    if avoided is not None:
        near = functional.max_pool2d(
            functional.max_pool2d(avoided[None].float(), step, ceil_mode=True), 3, 1, 1
        )
        detail = detail * (1 - 1.5 * (near > 0.5))
    sums = functional.avg_pool2d(detail, [max(side // step, 1) for side in sides], 1)[0]
    corner = divmod(int(sums.argmax()), sums.shape[1])
    return [
        min(at * step, (whole - side) // period * period)
        for at, whole, side in zip(corner, plane.shape, sides, strict=True)
    ]
