"""Overlapping tiles, blended so that no seam shows."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor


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


def in_tiles(
    run: Callable[[slice, slice], Tensor], size: Sequence[int], tile: int, margin: int, period: int
) -> Tensor:
    """The picture (..., H, W) whose part `run(rows, columns)` gives."""
    rows, columns = (spans(side, tile, margin, period) for side in size)
    if len(rows) == len(columns) == 1:
        return run(rows[0], columns[0])
    whole, across = None, _shares(columns, size[1], margin)
    for row, row_share in zip(rows, _shares(rows, size[0], margin), strict=True):
        for column, column_share in zip(columns, across, strict=True):
            part = run(row, column)
            whole = part.new_zeros(*part.shape[:-2], *size) if whole is None else whole
            whole[..., row, column] += part * row_share[:, None].to(part) * column_share.to(part)
    assert whole is not None
    return whole
