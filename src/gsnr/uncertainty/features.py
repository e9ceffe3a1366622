"""What a result says about the size of its own error: local detail, noise and distance from the data."""

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.graphs.grid import Grid
from gsnr.linalg.arrays import single
from gsnr.operators.base import selection
from gsnr.predictors.learned import Prediction

VERSION = 3  # of the list of features
_FAINT = 2e-3  # of the contrast; keeps the logarithms finite
_EDGE = 16  # pixels over which the frame's edge matters
_BAND_EDGES = (0.15, 0.6, 2.0, 4.5)  # graph frequencies


def sampled_values(setup: Prediction) -> Tensor | None:
    """Which values (C, H, W) of the frame the instrument reads directly, if it is one that does."""
    if not (operator := setup.scene.operator).structure.selects:
        return None
    known = selection(operator).to(setup.mean.device)
    return setup.scene.crop(known.expand(operator.space.channels, *operator.space.sides))


def _smoothed(planes: Tensor, spacing: int) -> Tensor:
    """A 3x3 binomial filter with its taps `spacing` apart; doubling that each time widens it cheaply."""
    padded, both = functional.pad(planes, (spacing,) * 4, "replicate"), 2 * spacing
    rows = (padded[..., both:] + padded[..., :-both]).add_(padded[..., spacing:-spacing], alpha=2)
    return (rows[:, both:] + rows[:, :-both]).add_(rows[:, spacing:-spacing], alpha=2).div_(16)


def _pyramid(amplitude: Tensor) -> list[Tensor]:
    """An amplitude around each value, then over all channels further and further out."""
    near = _smoothed(amplitude, 1)
    middle = _smoothed(near.mean(0, keepdim=True), 2)
    return [near, middle, _smoothed(_smoothed(middle, 4), 8)]


def _log(amplitude: Tensor) -> Tensor:
    return (amplitude + _FAINT).log()


def _colour(x: Tensor) -> Tensor:
    return (x - x.mean(0)).abs() if len(x) == 3 else torch.zeros_like(x[:1].real)


def _placement(setup: Prediction, like: Tensor) -> list[Tensor]:
    """How far each value lies from the frame's edge and from measured values."""
    operator = setup.scene.operator
    rows, columns = (torch.arange(side).to(like) for side in like.shape[-2:])
    to_edge = torch.minimum(rows.minimum(rows.flip(0))[:, None], columns.minimum(columns.flip(0)))
    known = sampled_values(setup)
    known = torch.ones_like(like[:1]) if known is None else known.to(like)
    return [
        to_edge.clamp_max(_EDGE).log1p(),
        like.new_tensor(1.01 - (operator.nullity or 0) / operator.space.size).log(),
        known,
        *((density + 0.01).log() for density in _pyramid(known)),
    ]


def _lost_shares(setup: Prediction) -> Tensor:
    """In each band of frequency, about how much of a photograph a filter leaves under the noise."""
    power = setup.scene.operator.power_spectrum()
    if power is None:
        return torch.zeros(len(_BAND_EDGES) + 1)
    frequency = Grid(4, "periodic").eigenvalues(power.shape)
    noise = (setup.levels.relative_noise(setup.scene.operator) + _FAINT) ** 2 * frequency**1.25
    lost = noise / (noise + 0.02 * power / power.max() + 1e-30)
    band = torch.bucketize(frequency, torch.tensor(_BAND_EDGES)).flatten()
    totals, counts = (band.bincount(weights, len(_BAND_EDGES) + 1) for weights in (lost.flatten(), None))
    return totals / counts.clamp_min(1)


def features(setup: Prediction, x: Tensor) -> list[Tensor]:
    """Maps that broadcast to (C, H, W), for a result cropped to the frame, and free of its units."""
    x, mean = (
        single(picture.detach().reshape(-1, *x.shape[-2:])) / setup.levels.contrast
        for picture in (x, setup.scene.crop(setup.mean))
    )
    grid, padded = Grid(), functional.pad(x, (1, 1, 1, 1), "replicate")
    down, across = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1], padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
    slope, curvature, change = torch.hypot(down.abs(), across.abs()), grid(x), x - mean
    detail, broad_change = (x - _smoothed(_smoothed(x, 1), 2)).abs(), _smoothed(change, 1)
    amplitudes = [slope, curvature.abs(), detail, _smoothed(detail, 1)]
    amplitudes += [change.abs(), broad_change.abs(), _smoothed((change - broad_change).abs(), 1)]
    # Clipped shadows and highlights are flat, and so are easy.
    amplitudes += [x.abs(), (1 / setup.levels.contrast - x.abs()).abs()]
    amplitudes.append(slope.new_tensor(setup.levels.relative_noise(setup.scene.operator)))
    pyramids = [_pyramid(part) for part in (slope, change.abs(), curvature.abs(), _colour(curvature))]
    amplitudes += [level for pyramid in pyramids for level in pyramid]

    # What was lost is finer than anything that is left, so the trend from coarse to fine says most about it.
    finest = (grid(curvature).abs() / 8, grid(grid(mean)).abs() / 8)
    finer = [_pyramid(part) for part in (*finest, detail, _colour(change))]
    context = [level for pyramid in finer for level in pyramid]
    # So does the rest of the picture, which shares its focus and its grain.
    for *_, broad in (*pyramids[1:], *finer[:3]):
        context += [_smoothed(_smoothed(broad, 16), 32), broad.mean()]
    lost = _lost_shares(setup).to(slope)
    return [*map(_log, amplitudes), *_placement(setup, slope), *map(_log, (*context, *lost, *(1 - lost)))]
