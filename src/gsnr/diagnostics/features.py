"""What a result says about the size of its own error: local detail, noise and distance from the data."""

from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.estimates import Levels
from gsnr.graphs.grid import Grid
from gsnr.operators.base import Operator, Scene
from gsnr.operators.bayer import Bayer
from gsnr.operators.mask import Mask
from gsnr.problem import Problem

VERSION = 2  # of the list below; a calibration is of no use with another
_FAINT = 2e-3  # of the contrast; keeps the logarithms finite
_EDGE = 16  # pixels over which the frame's edge matters


class Setup(Protocol):
    """The part of a restoration's set-up that error bars read."""

    @property
    def scene(self) -> Scene: ...
    @property
    def levels(self) -> Levels: ...
    @property
    def problem(self) -> Problem: ...
    @property
    def mean(self) -> Tensor: ...


def relative_noise(setup: Setup) -> float:
    return setup.levels.noise / setup.problem.operator.gain / setup.levels.contrast


def sampled_values(setup: Setup) -> Tensor | None:
    """Which values (C, H, W) of the frame the instrument reads directly, if it is one that does."""
    operator: Operator = setup.scene.operator
    if not isinstance(operator, Mask | Bayer):
        return None
    known = operator.known.like(setup.mean)
    return setup.scene.crop(known.expand(operator.channels, *operator.shape[-2:]))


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


def features(setup: Setup, x: Tensor) -> list[Tensor]:
    """Maps that broadcast to (C, H, W), for a result cropped to the frame, and free of its units."""
    height, width = x.shape[-2:]
    single = torch.complex64 if x.is_complex() else torch.float32
    x, mean = (
        picture.detach().reshape(-1, height, width).to(single) / setup.levels.contrast
        for picture in (x, setup.scene.crop(setup.mean))
    )
    padded = functional.pad(x, (1, 1, 1, 1), "replicate")
    down, across = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1], padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
    slope, curvature, change = torch.hypot(down.abs(), across.abs()), Grid()(x), x - mean
    detail, broad_change = (x - _smoothed(_smoothed(x, 1), 2)).abs(), _smoothed(change, 1)
    colour = (curvature - curvature.mean(0)).abs() if len(x) == 3 else torch.zeros_like(slope[:1])
    amplitudes = [slope, curvature.abs(), detail, _smoothed(detail, 1)]
    amplitudes += [change.abs(), broad_change.abs(), _smoothed((change - broad_change).abs(), 1)]
    # Clipped shadows and highlights are flat, and so are easy.
    amplitudes += [
        x.abs(),
        (1 / setup.levels.contrast - x.abs()).abs(),
        slope.new_tensor(relative_noise(setup)),
    ]
    for amplitude in (slope, change.abs(), curvature.abs(), colour):
        amplitudes += _pyramid(amplitude)

    operator = setup.problem.operator
    rows, columns = (torch.arange(side).to(slope) for side in (height, width))
    to_edge = torch.minimum(rows.minimum(rows.flip(0))[:, None], columns.minimum(columns.flip(0)))
    known = sampled_values(setup)
    known = torch.ones_like(slope[:1]) if known is None else known.to(slope)
    return [
        *((amplitude + _FAINT).log() for amplitude in amplitudes),
        to_edge.clamp_max(_EDGE).log1p(),
        slope.new_tensor(1.01 - (operator.nullity or 0) / operator.size).log(),
        known,
        *((density + 0.01).log() for density in _pyramid(known)),
    ]
