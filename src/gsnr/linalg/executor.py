"""The one way to run work on pictures of any size: in blended tiles, averaged over flips, on real planes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from operator import add
from typing import Any, cast

import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.arrays import as_real

type Region = tuple[Any, ...]  # a slice for each spatial axis
type Denoiser = Callable[[Tensor, float], Tensor]
# (transpose, axes to flip), ordered so that the first 2 and the first 4 are groups of their own
SYMMETRIES = [(turn, flips) for flips in ((), (-2, -1), (-1,), (-2,)) for turn in (False, True)]
TILE = 640
VOXELS = 36 * 2**20  # of a volume's tile, with all that is solved around it
_DEEPEST, _NARROWEST = 256, 64  # of such a tile
_VALUES_AT_ONCE = 2**20  # of a batch; more would only push each other out of the cache
_TILE_PER_MARGIN = 8  # at least, so that overlaps stay a small part of the work


def region(sides: Sequence[int], corner: Sequence[int]) -> Region:
    """A `corner` (row, column) in a volume lies in its first slice."""
    corner = [0] * (len(sides) - len(corner)) + list(corner)
    return tuple(slice(start, start + side) for side, start in zip(sides, corner, strict=True))


def middle(whole: Sequence[int], sides: Sequence[int], period: int = 1) -> list[int]:
    """The corner of the part with these sides in the middle of a picture, on a multiple of `period`."""
    return [(length - side) // 2 // period * period for length, side in zip(whole, sides, strict=True)]


def spans(size: int, tile: int, margin: int, period: int) -> list[slice]:
    """Equal spans of about `tile` that start on multiples of `period` and overlap by at least 2 `margin`."""
    margin = math.ceil(margin / period) * period
    count = math.ceil((size - 2 * margin) / tile)
    if count <= 1:
        return [slice(0, size)]
    # The last span must end at the edge and still start on the period, so all share the size's remainder.
    length = math.ceil((size - 2 * margin) / count / period) * period + 2 * margin + size % period
    starts = (round(index * ((size - length) // period) / (count - 1)) * period for index in range(count))
    return [slice(start, start + length) for start in starts]


def _shares(parts: list[slice], size: int, margin: int) -> list[Tensor]:
    """Weights that sum to one: nothing from a tile's outer rim, then a ramp."""
    weights, total = [], torch.zeros(size, dtype=torch.float64)
    for part in parts:
        position = torch.arange(part.start, part.stop, dtype=torch.float64) + 0.5
        from_start = position - (part.start or -math.inf)
        to_end = (part.stop if part.stop < size else math.inf) - position
        weights.append((torch.minimum(from_start, to_end) / margin - 0.5).clamp(0, 1))
        total[part] += weights[-1]
    return [weight / total[part] for weight, part in zip(weights, parts, strict=True)]


@dataclass(frozen=True)
class Executor:
    """Runs a function on parts of a picture, and joins the results so that no seam shows.

    Parameters
    ----------
    period
        A tile starts on a multiple of this.
    margin
        How far the effect of a tile's edge reaches. None keeps pictures whole.
    symmetries
        The rotations and flips to average over, as positions in `SYMMETRIES`.
    apart
        Whether the function gets each channel, and each slice of a volume, as a grey picture of its own.
    tile
        A tile's side, if the function asks for one.
    beyond
        By how much the function widens each side of a volume's tile.
    """

    period: int = 1
    margin: int | None = 32
    symmetries: Sequence[int] = (0,)
    apart: bool = False
    tile: int | None = None
    beyond: Sequence[int] = (0, 0, 0)

    def spans(self, sides: Sequence[int]) -> list[list[slice]]:
        """The tiles along each of `sides`. A picture no larger than two tiles stays whole."""
        tile = self.tile or max(TILE, _TILE_PER_MARGIN * (self.margin or 0))
        tiles, fits = [tile] * len(sides), math.prod(sides) <= 2 * tile ** len(sides)
        if len(sides) == 3 and self.margin and not self.tile:  # a thin stack keeps its whole depth
            depth = min(sides[0], _DEEPEST + 2 * self.margin) + self.beyond[0]
            tile = max(math.isqrt(VOXELS // depth) - max(self.beyond[1:]) - 2 * self.margin, _NARROWEST)
            tiles, fits = (
                [_DEEPEST, tile, tile],
                math.prod(map(add, sides, self.beyond, strict=True)) <= VOXELS,
            )
        if self.margin is None or fits:
            return [[slice(0, side)] for side in sides]
        return [spans(side, tile, self.margin, self.period) for side, tile in zip(sides, tiles, strict=True)]

    def blend(self, run: Callable[[Region], Tensor], sides: Sequence[int]) -> Tensor:
        """The picture (..., *`sides`) of which `run(where)` gives a part."""
        axes = self.spans(sides)
        if self.margin is None or max(map(len, axes)) == 1:
            return run(tuple(parts[0] for parts in axes))
        shares, whole = [_shares(*axis, self.margin) for axis in zip(axes, sides, strict=True)], None
        for where, weights in zip(product(*axes), product(*shares), strict=True):
            part = run(where)
            for axis, weight in enumerate(reversed(weights)):
                part = part * weight.to(part).view(-1, *[1] * axis)
            whole = part.new_zeros(*part.shape[: -len(sides)], *sides) if whole is None else whole
            whole[..., *cast(Region, where)] += part
        assert whole is not None
        return whole

    def run(self, function: Callable[..., Tensor], *pictures: Tensor) -> Tensor:
        """`function` of real planes (B, C, h, w), on batches of `pictures`. The result is like the first."""
        x = pictures[0]
        lead = (-1, 1) if self.apart else (len(x), -1)
        planes = [as_real(picture.reshape(*lead, *x.shape[-2:]), 0) for picture in pictures]

        def turned(where: Region, transpose: bool, flips: tuple[int, ...]) -> Tensor:
            parts = [each[..., *where].flip(flips) if flips else each[..., *where] for each in planes]
            parts = [part.mT if transpose else part for part in parts]
            count = max(_VALUES_AT_ONCE // parts[0][0].numel(), 3)
            results = list(map(function, *(part.split(count) for part in parts), strict=True))
            result = torch.cat(results) if results[1:] else results[0]
            if not isinstance(result, Tensor) or result.shape != parts[0].shape:
                raise InputError(
                    f"the denoiser must return a tensor shaped like its input, {tuple(parts[0].shape)}"
                )
            result = (result.mT if transpose else result).to(parts[0].dtype)
            return result.flip(flips) if flips else result

        def averaged(where: Region) -> Tensor:
            results = (turned(where, *SYMMETRIES[index]) for index in self.symmetries)
            return reduce(torch.add, results) / len(self.symmetries)

        result = self.blend(averaged, x.shape[-2:])
        return (torch.complex(*result.chunk(2)) if x.is_complex() else result).reshape(x.shape)

    def __call__(self, denoiser: Callable[[Tensor, Any], Tensor]) -> Callable[[Tensor, Any], Tensor]:
        """`denoiser(x, sigma)`, run this way."""
        return lambda x, sigma: self.run(lambda part: denoiser(part, sigma), x)
