"""90% intervals for a result, from the errors that the same restoration made of a known stand-in for it.

Every picture here is (1, *shape). The constants were set on open training pictures, for all instruments at
once, and no network is known to them.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gsnr.linalg.borders import mirrored_index
from gsnr.space import Space

LEVEL = 0.9
_SLOPE, _TEXTURE = 0.2, 0.2  # the powers of these by which a width grows
_FLATTENINGS = (0.5, 0.75, 1.0)  # of those powers, as noise is alike on edges and beside them
_FAINT = 0.03  # of the mean error; keeps flat places from having no width
_BANDS, _LEAST_IN_A_BAND = 5, 10
# A band may miss this many times its due; or, if it holds under about this share of the values, this many.
_USUAL_MISSES, _RARE, _RARE_MISSES = 1.2, 0.03, 0.3
_USUAL_LOSS, _MOST_SHORTFALL = 1.33, 2.0  # of the second finest octave
_SAMPLES = 2**18


def _moved(x: Tensor, axis: int, step: int) -> Tensor:
    return x.index_select(axis, mirrored_index(x.shape[axis], step, x.shape[axis]).to(x.device))


def smoothed(x: Tensor, axes: Sequence[int], *spacings: int) -> Tensor:
    """A binomial filter with its taps each of the `spacings` apart; doubling those widens it cheaply."""
    for spacing in spacings:
        for axis in axes:
            x = (_moved(x, axis, spacing) + _moved(x, axis, -spacing)).add_(x, alpha=2).div_(4)
    return x


def stand_in(x: Tensor, space: Space) -> Tensor:
    """The result `x` at half its size, mirrored to fill the frame.

    The result itself is too easy: it lacks the detail that was lost, and lies as the instrument sees it best.
    Halving it makes fine detail of what was measured, and scenes look much the same at both sizes.
    """
    x = smoothed(x, space.axes, 1)
    x = 2 * x - smoothed(x, space.axes, 1)
    for axis, side in zip(space.axes, space.sides, strict=True):
        x = x.index_select(axis, mirrored_index(side, 0, 2 * side)[::2].to(x.device))
    return x


def _detail(x: Tensor, space: Space, faint: float) -> Tensor:
    """What the error grows with: the slope at each value, and the fine texture around it."""
    steps = ((x - _moved(x, axis, step)).abs().square() for axis in space.axes for step in (1, -1))
    slope, texture = sum(steps, x.real.new_zeros(())).sqrt() / 4, (x - smoothed(x, space.axes, 1)).abs()
    texture = smoothed(texture.mean(1, keepdim=True) if space.colour else texture, space.axes, 1, 2, 4)
    return (slope + faint) ** _SLOPE * (texture + faint) ** _TEXTURE


def _shortfall(truth: Tensor, restored: Tensor) -> float:
    """How much harder a scene is than its stand-in, which lacks the finest octave if the next is lost too."""

    def octave(x: Tensor) -> float:
        x = smoothed(x, (-2, -1), 1)
        for _ in range(2):
            x = x - smoothed(x, (-2, -1), 2)
        return x.abs().mean().item() + 1e-12

    return min(max(octave(truth) / octave(restored) / _USUAL_LOSS, 1), _MOST_SHORTFALL)


def _bound(scores: Tensor, misses: float) -> float:
    """What all but the share `misses` of further `scores` stay under."""
    return scores.kthvalue(min(math.ceil((1 - misses) * (len(scores) + 1)), len(scores))).values.item()


def _by_band(scores: Tensor, misses: float, key: Tensor, seen: Tensor, at: Tensor) -> Tensor:
    """The bound on the `scores` in each fifth of the range of `key`, as a curve over `seen`, read `at`."""
    bands = torch.bucketize(key, torch.linspace(key.min(), key.max(), _BANDS + 1)[1:-1].to(key))
    counts, points = bands.bincount().tolist(), []
    for band, count in enumerate(counts):
        if count >= min(_LEAST_IN_A_BAND, max(counts)):
            # The few values of a rare band lie in fewer objects still, so their bound is unsure.
            times = _USUAL_MISSES + (_RARE_MISSES - _USUAL_MISSES) * math.exp(-count / len(key) / _RARE)
            points.append((seen[bands == band].mean().item(), _bound(scores[bands == band], times * misses)))
    return torch.from_numpy(np.interp(at.numpy(force=True), *np.transpose(sorted(points)))).to(scores)


def _brightness(x: Tensor) -> Tensor:
    return x.abs() if x.is_complex() else x


def half_widths(
    x: Tensor,
    truth: Tensor,
    restored: Tensor,
    space: Space,
    inferred: Tensor,
    sensitivity: Tensor | None,
    level: float = LEVEL,
) -> Tensor:
    """For the result `x`, if the stand-in `truth` came back as `restored`.

    The share `level` of the `inferred` values is to be covered, and the others are exact. `sensitivity` is
    the logarithm of how well each value is measured, if that varies.
    """
    where, misses = inferred.expand(x.shape).flatten().nonzero()[:, 0], 1 - level
    errors = (restored - truth).abs().take(where := where[:: len(where) // _SAMPLES | 1])
    if not errors.any():
        return torch.zeros_like(x.real)
    detail = _detail(restored, space, faint := _FAINT * errors.mean().item()).take(where)
    power = min(
        _FLATTENINGS, key=lambda one: (detail**one).mean().item() * _bound(errors / detail**one, misses)
    )
    scores, widths = errors / detail**power, _detail(x, space, faint) ** power
    if sensitivity is not None:
        key = sensitivity.take(where)
        factor = _by_band(scores, misses, key, key, sensitivity).clamp_min(_FAINT * scores.mean())
        scores, widths = scores / factor.take(where), widths * factor
    # An average over the picture must not hide that its highlights, say, are missed.
    true, seen = (_brightness(one.take(where)) for one in (truth, restored))
    widths *= _by_band(scores, misses, true, seen, _brightness(x)).clamp_min(_bound(scores, misses))
    # A microscope samples more finely than it resolves, so a specimen owes it no detail of a voxel's size.
    return widths * inferred * (1.0 if space.is_volume else _shortfall(truth, restored))
