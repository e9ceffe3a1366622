"""Whether a picture's spectrum contradicts the width or the angle of a stated PSF."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.blind.pyramid import moments
from gsnr.blind.spectrum import ANY_SCENE, LEAST_SIDE, PHOTOGRAPHS, Periodogram, Scenes
from gsnr.linalg.resampling import warped

_FACTORS, _ANGLES = [math.exp(0.075 * step) for step in range(-4, 5)], (-6.0, 0.0, 6.0)
_CLEARLY = 1.8  # nats
_SLIGHT = 0.04, 2.0  # of the width, and degrees; a scene alone can suggest this much
_BEYOND_DOUBT = 6.0, 0.028  # nats, and the share of the misfit that is left
_BEHIND_JPEG = 9.0  # nats; its blocks leave ripples in the spectrum, which look a little like zeros
_WIDEST = 1.4  # a factor at the end of the search only says that the scene is unlike a photograph
_STRIDES, _NUDGE = torch.tensor([[0.1, 0], [0, 6]]), 0.04  # of the factor and angle; that share gives a slope
_STEPS, _SETTLED = 5, 0.1  # nats
_SMOOTH = torch.tensor([0.25, 0.5, 0.25])
_FAINT, _MOST_TAPS = 0.02, 250  # of the peak
_NEAR, _FAR = 0.3, 0.05  # of a tap's light
_BETTER = 0.92  # of the cost


class Correction(NamedTuple):
    psf: Tensor
    factor: float  # on the width
    angle: float  # in degrees, anticlockwise
    certain: bool  # no scene could have done it: the zeros of the PSF's spectrum lie elsewhere

    @property
    def words(self) -> str:
        changes = [f"{abs(self.factor - 1):.0%} {'wider' if self.factor > 1 else 'narrower'}"]
        turn = f"turned {abs(self.angle):.0f}° {'anti' * (self.angle > 0)}clockwise"
        return " and ".join(changes * (abs(self.factor - 1) > 0.01) + [turn] * (abs(self.angle) > 1))


def _best_warp(
    spectrum: Periodogram, psf: Tensor, start: Sequence[float], scenes: Scenes, turns: bool
) -> tuple[list[float], float]:
    """The factor and angle near `start` that fit best, and their cost. The angle moves only if it `turns`."""
    strides, at, tried = _STRIDES[: 1 + turns], torch.tensor(start), []
    for _ in range(_STEPS):
        powers = spectrum.powers(psf, [at.tolist(), *(at + _NUDGE * strides).tolist()])
        tried.append((spectrum.costs(powers[:1], scenes).item(), at.tolist()))
        if tried[1:] and tried[-2][0] - tried[-1][0] < _SETTLED:
            break
        move = spectrum.step(powers[0], (powers[1:] - powers[0]) / _NUDGE, torch.zeros(len(strides)), scenes)
        at = at + move.clamp(-0.5, 0.5) @ strides
    return min(tried)[::-1]


def _detailed(spectrum: Periodogram, psf: Tensor) -> Tensor:
    """With the fine detail that widening cannot give a thin `psf`, if the spectrum clearly asks for it."""

    def smoothed(planes: Tensor) -> Tensor:
        return functional.conv2d(planes[:, None], torch.outer(_SMOOTH, _SMOOTH)[None, None], padding=1)[:, 0]

    kernel = psf.float()
    light = (kernel.abs() + functional.avg_pool2d(kernel.abs()[None], 3, 1, 1)[0]).flatten() / 2
    if len(taps := (light > _FAINT * light.max()).nonzero()[:, 0]) > _MOST_TAPS:
        return psf
    # Each tap may trade light with its neighbours, and a little with the whole.
    points = (functional.one_hot(taps, len(light)) * light).view(-1, *psf.shape)
    soft = smoothed(points)
    directions = _NEAR * (points - soft) + _FAR * (soft - soft.sum((1, 2), keepdim=True) * kernel)
    at, other = torch.zeros(len(taps)), kernel
    for _ in range(_STEPS):
        at = spectrum.step(*spectrum.changes(other, directions), at, ANY_SCENE)
        other = kernel + torch.tensordot(at, directions, 1)
    before, after = spectrum.costs(torch.cat([spectrum.powers(one) for one in (kernel, other)]), ANY_SCENE)
    return other.double() / other.double().sum() if after + at @ at / 2 < _BETTER * before else psf


def correction(psf: Tensor, plane: Tensor, clipped: Tensor, jpeg: bool = False) -> Correction | None:
    """What would make `psf` fit the picture `plane` (h, w) clearly better, if anything."""
    spread = moments(psf)[1].trace().item()
    if spread < 0.5 or min(plane.shape) < max(LEAST_SIDE, 6 * (reach := round(2 * spread**0.5))):
        return None
    spectrum = Periodogram(plane, clipped, reach)
    turned = spectrum.powers(psf, [(1.0, angle) for angle in (0, 45, 90)])
    turns = bool((turned.sqrt() - turned[0].sqrt()).abs().max() > 0.08)
    grid = list(product(_FACTORS, _ANGLES if turns else (0.0,)))
    costs = spectrum.costs(spectrum.powers(psf, grid))
    likely, left = _best_warp(spectrum, psf, grid[int(costs.argmin())], PHOTOGRAPHS, turns)
    if (lead := costs[len(grid) // 2].item() - left) < _CLEARLY / 2:
        return None
    best, left = _best_warp(spectrum, psf, likely, ANY_SCENE, turns)
    gain = spectrum.costs(turned[:1], ANY_SCENE).item() - left
    certain = gain > max(_BEYOND_DOUBT[0], _BEYOND_DOUBT[1] * left) and (lead > _BEHIND_JPEG or not jpeg)
    factor, angle = best if certain else likely
    slight = abs(factor - 1) < _SLIGHT[0] and abs(angle) < _SLIGHT[1]
    if not (certain or (lead > _CLEARLY and not slight)) or not 1 / _WIDEST < factor < _WIDEST:
        return None
    other = warped(psf, factor, angle)
    found = Correction(
        _detailed(spectrum, other) if certain and factor > 1 else other, factor, angle, certain
    )
    return found if found.words else None
