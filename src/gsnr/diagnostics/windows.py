"""The part of an instrument, and the parts of the pictures, that an analysis studies.

An instrument that is the same everywhere has the same curves, as shares of n, on a window as on the whole.
"""

import math
from itertools import product

import numpy as np
import torch
from torch import Tensor

from gsnr.diagnostics.coverage import mean_colour
from gsnr.linalg.executor import region
from gsnr.modes.dense import dense_matrix
from gsnr.operators.base import Operator, measured_share
from gsnr.operators.matrix import Matrix

WINDOW = 192
_ITERATING_WINDOW = 32  # small enough to factorise an operator that has no closed form
_VOLUME_WINDOW = 48
_FACTORISED_SIZE = 4096
_PIXELS, _MOST_SAMPLES = 2**18, 32
_TAPER = 12


def _corners(whole: tuple[int, ...], size: tuple[int, ...], period: int) -> list[tuple[int, ...]]:
    """The top left of each window in a grid that reaches every edge."""
    starts = (
        np.linspace(0, (side - part) // period, math.ceil(side / part)).astype(int) * period
        for side, part in zip(whole, size, strict=True)
    )
    return list(product(*(axis.tolist() for axis in starts)))


def window_of(operator: Operator, side: int | None) -> Operator:
    """The instrument on a window of about this side, or itself if it sees only whole pictures."""
    if side is None:
        side = WINDOW if operator.surrogate.direct else _ITERATING_WINDOW
        side = min(side, _VOLUME_WINDOW) if operator.space.is_volume else side
    side = max(side, 2 * operator.structure.reach + 2)
    step = math.lcm(operator.structure.period, 2)
    size = tuple(min(math.ceil(side / step) * step, whole) for whole in operator.space.sides)
    if (kernel := operator.structure.kernel) is not None and kernel.ndim == 3:
        size = (min(max(size[0], math.ceil(len(kernel) / step) * step), operator.space.sides[0]), *size[1:])
    if size == operator.space.sides:
        return operator
    if not operator.surrogate.direct and (miniature := operator.miniature(size)):
        return miniature
    if operator.structure.observed is None:
        return operator.patch(size) or operator

    # Of a mask, take the part most like the whole; one without holes would have nothing to show.
    patches = (
        operator.patch(size, corner)
        for corner in _corners(operator.space.sides, size, operator.structure.period)
    )
    holed, share = (part for part in patches if part and measured_share(part) < 1), measured_share(operator)
    return min(holed, key=lambda part: abs(measured_share(part) - share), default=operator)


def stand_in(operator: Operator) -> Operator:
    """An operator with the same null space, and a projector that need not iterate where that can be had."""
    surrogate = operator.surrogate
    part = surrogate.with_channels(None)
    if surrogate.direct or surrogate.space.is_complex or part.space.size > _FACTORISED_SIZE:
        return surrogate
    return Matrix(dense_matrix(part.forward, part), surrogate.space)


def sample_count(window: Operator) -> int:
    """How many windows an analysis reads by default."""
    return min(max(_PIXELS // math.prod(window.space.sides), 1), _MOST_SAMPLES)


def evenly(count: int, most: int) -> list[int]:
    """At most `most` of the numbers below `count`, spread out."""
    taken = min(count, most)
    return [(2 * index + 1) * count // (2 * taken) for index in range(taken)]


def cut_windows(pictures: Tensor, window: Operator, most: int) -> dict[tuple[int, ...], Tensor]:
    """Windows spread over the pictures, by (picture, top, left). Blank ones say nothing and are left out."""
    corners = _corners(
        pictures.shape[-window.space.dimensions :], window.space.sides, window.structure.period
    )
    cuts = {
        (index, *corner): pictures[index][..., *region(window.space.sides, corner)]
        for index, corner in product(range(len(pictures)), corners)
    }
    varied = [place for place, x in cuts.items() if (x != x[..., :1, :1]).any()]
    return {varied[index]: cuts[varied[index]] for index in evenly(len(varied), most)}


def tapered(x: Tensor, truth: Tensor, dimensions: int = 2) -> Tensor:
    """Faded to the truth's mean colour at the edges, where a periodic stand-in would see a false jump."""
    centres = (torch.arange(side) + 0.5 for side in x.shape[-dimensions:])
    ramps = ((at.minimum(at.flip(0)) / min(_TAPER, len(at) / 4)).clamp_max(1) for at in centres)
    faded = x - (mean := mean_colour(truth, dimensions))
    for later, ramp in zip(reversed(range(dimensions)), ramps, strict=True):
        faded = faded * (ramp * math.pi / 2).sin().square().view(-1, *[1] * later)
    return mean + faded
