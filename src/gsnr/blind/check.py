"""Whether a picture's spectrum contradicts the width or the angle of a stated PSF."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from gsnr.blind.pyramid import moments
from gsnr.blind.spectrum import LEAST_SIDE, Periodogram

_CLEARLY = 1.8  # nats
_BEYOND_DOUBT = 6.0, 0.35  # nats, and the share of the misfit that is left
_WIDEST = 1.4  # a factor at the end of the search only says that the scene is unlike a photograph


class Correction(NamedTuple):
    factor: float  # on the width
    angle: float  # in degrees, anticlockwise
    certain: bool  # no scene could have done it: the zeros of the PSF's spectrum lie elsewhere

    @property
    def words(self) -> str:
        changes = [f"{abs(self.factor - 1):.0%} {'wider' if self.factor > 1 else 'narrower'}"]
        turn = f"turned {abs(self.angle):.0f}° {'anti' * (self.angle > 0)}clockwise"
        return " and ".join(changes * (abs(self.factor - 1) > 0.01) + [turn] * (abs(self.angle) > 1))


def warped(psf: Tensor, factor: float, angle: float) -> Tensor:
    """Widened by `factor`, and turned anticlockwise by `angle` degrees."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    back, centre = np.array([[cos, sin], [-sin, cos]]) / factor, np.array(psf.shape) // 2
    reach = np.ceil(factor**2 * abs(back) @ centre).astype(int)
    values = ndimage.affine_transform(
        psf.numpy(), back, centre - back @ reach, 2 * reach + 1, mode="grid-constant"
    )
    return torch.from_numpy((values := values.clip(min(psf.min().item(), 0))) / values.sum())


def correction(psf: Tensor, plane: Tensor, clipped: Tensor) -> Correction | None:
    """What would make `psf` fit the picture `plane` (h, w) clearly better, if anything."""
    spread = moments(psf)[1].trace().item()
    if spread < 0.5 or min(plane.shape) < max(LEAST_SIDE, 6 * (reach := round(2 * spread**0.5))):
        return None
    spectrum = Periodogram(plane, clipped, reach)
    turned = spectrum.powers(psf, [(1.0, angle) for angle in (0, 45, 90)])
    turns = (0,) if (turned.sqrt() - turned[0].sqrt()).abs().max() < 0.08 else (-1, 0, 1)
    stated, best, steps = spectrum.costs(turned[:1]).item(), (1.0, 0.0), (0.075, 6.0)
    for count in (4, 2, 2):
        around = product(range(-count, count + 1), turns)
        warps = [(best[0] * math.exp(a * steps[0]), best[1] + b * steps[1]) for a, b in around]
        costs = spectrum.costs(spectrum.powers(psf, warps))
        best, steps, left = warps[int(costs.argmin())], (steps[0] / 3, steps[1] / 2), costs.min().item()
        if stated - left < _CLEARLY / 3:
            return None
    before, after = spectrum.costs(spectrum.powers(psf, [(1.0, 0.0), best]), any_scene=True).tolist()
    found = Correction(*best, before - after > max(_BEYOND_DOUBT[0], _BEYOND_DOUBT[1] * left))
    return (
        found if stated - left > _CLEARLY and found.words and 1 / _WIDEST < found.factor < _WIDEST else None
    )
