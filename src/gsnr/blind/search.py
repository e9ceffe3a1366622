"""Finds a blur, or corrects a stated one, and says what came of it."""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from gsnr.blind.pyramid import free_kernel, moments
from gsnr.blind.sources import psf_of_sources
from gsnr.blind.spectrum import Periodogram
from gsnr.files.shapes import disc, gaussian
from gsnr.graphs.grid import busiest
from gsnr.linalg.arrays import sizes_in_words
from gsnr.linalg.executor import region

LEAST_SIDE = 66
_SIDE = 258  # of the part whose spectrum is read
_CLEARLY = 1.8  # nats
_SURE, _EXPLAINS, _HOPELESS = 0.66, 0.82, 1.0  # a free kernel's cost, over that of the best round one
_SHARP_SIGMA, _LEAST_SIGMA, _LEAST_RADIUS = 0.7, 1.0, 1.8  # pixels; a good lens has less
_SHARP = "none found, as the picture is sharp already"
_LOST = "none could be found; if you know the blur, give it"
LOG = {}


class Finding(NamedTuple):
    psf: Tensor | None
    words: str


def _spectrum(plane: Tensor, clipped: Tensor, reach: int = 0) -> Periodogram:
    sides = [min(*plane.shape, max(_SIDE, 12 * reach + 2))] * 2
    return Periodogram(plane[region(sides, busiest(plane, sides, avoided=clipped))][None], reach)


def _best_size(
    spectrum: Periodogram, shape: Callable[[float], np.ndarray], least: float, most: float
) -> tuple[float, float]:
    """The size of a round `shape` that fits best, and its cost."""
    for count in (int(math.log(most / least) / 0.07), 9):
        sizes = np.geomspace(least, most, count).tolist()
        costs = spectrum.costs(torch.cat([spectrum.powers(torch.from_numpy(shape(size))) for size in sizes]))
        least, most = sizes[int(costs.argmin())] * np.exp([-0.06, 0.06])
    return sizes[int(costs.argmin())], costs.min().item()


def found_psf(values: Tensor, clipped: Tensor) -> Finding:
    """That of a picture (h, w) or a volume, in which the `clipped` values do not count."""
    if field := psf_of_sources(values.numpy(), clipped.numpy()):
        return Finding(torch.from_numpy(field[0]), f"taken from {field[1]} stars or beads")
    if values.ndim > 2:
        return Finding(None, "none could be found, as the volume has no lone beads; give one, or its optics")
    if min(values.shape) < LEAST_SIDE:
        return Finding(None, f"none could be found, as that needs {LEAST_SIDE} pixels a side")
    spectrum = _spectrum(values, clipped)

    sigma, as_gaussian = _best_size(spectrum, gaussian, 0.4, 8)
    radius, as_disc = _best_size(spectrum, disc, 1.5, 16)
    as_round = min(as_gaussian, as_disc)
    # The spectrum judges a search by edges, which now and then takes the scene's own pattern for the blur.
    tries: list[tuple[float, Tensor]] = []
    for skipped in (0, 2):
        free = free_kernel(values, clipped, skipped)
        tries.append((spectrum.costs(spectrum.powers(free)).item() / as_round, free))
        if not _SURE < tries[0][0] < _HOPELESS:
            break
    share, free = min(tries, key=lambda one: one[0])
    LOG.update(share=share, sigma=sigma, radius=radius, free=free, tries=len(tries))
    if share < _EXPLAINS:
        return Finding(free.double(), f"camera shake, {sizes_in_words(free.shape)} pixels")
    if as_disc < as_gaussian and radius > _LEAST_RADIUS:
        return Finding(torch.from_numpy(disc(radius)), f"defocus, as disc:{radius:.3g}")
    if sigma > _LEAST_SIGMA:
        return Finding(torch.from_numpy(gaussian(sigma)), f"a smooth blur, as gaussian:{sigma:.3g}")
    return Finding(None, _SHARP if sigma < _SHARP_SIGMA else _LOST)


def _warped(psf: Tensor, factor: float, angle: float) -> Tensor:
    """Widened by `factor`, and turned anticlockwise by `angle` degrees."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    back, centre = np.array([[cos, sin], [-sin, cos]]) / factor, np.array(psf.shape) // 2
    reach = np.ceil(factor * np.array([[abs(cos), abs(sin)], [abs(sin), abs(cos)]]) @ centre).astype(int)
    values = ndimage.affine_transform(psf.numpy(), back, centre - back @ reach, 2 * reach + 1, mode="grid-constant")
    return torch.from_numpy(values.clip(min(psf.min().item(), 0)) / values.clip(min(psf.min().item(), 0)).sum())


def checked_psf(psf: Tensor, plane: Tensor, clipped: Tensor, photograph: bool) -> Finding | None:
    """A `psf` of another width or angle, if the picture (h, w) clearly contradicts the stated one."""
    spread = moments(psf)[1]
    reach = round(2 * spread.trace().sqrt().item())
    if min(plane.shape) < max(LEAST_SIDE, 6 * reach) or spread.trace() < 0.5:
        return None
    spectrum = _spectrum(plane, clipped, reach)
    is_round = (psf - _warped(psf, 1, 90)).abs().sum() < 0.05 if psf.shape == psf.T.shape and len(psf) % 2 else False
    best, steps = (1.0, 0.0), (0.075, 0.0 if is_round else 6.0)
    stated = spectrum.costs(spectrum.powers(psf)).item()
    for wide in (4, 2, 2):
        turns = (0,) if is_round else (-1, 0, 1)
        warps = [(best[0] * math.exp(a * steps[0]), best[1] + b * steps[1]) for a, b in product(range(-wide, wide + 1), turns)]
        costs = spectrum.costs(spectrum.powers(psf, warps))
        best, steps = warps[int(costs.argmin())], (steps[0] / 3, steps[1] / 2)
        if stated - costs.min() < _CLEARLY / 3:
            return None
    before, after = spectrum.costs(spectrum.powers(psf, [(1.0, 0.0), best]), any_scene=True).tolist()
    LOG.update(gain=stated - costs.min().item(), loose=before - after, best=best, cost=costs.min().item())
    (factor, angle), clear = best, stated - costs.min() > _CLEARLY
    changes = [f"{abs(factor - 1):.0%} {'wider' if factor > 1 else 'narrower'}"] * (abs(factor - 1) > 0.02)
    changes += [f"turned {abs(angle):.0f}° {'anti' * (angle > 0)}clockwise"] * (abs(angle) > 1)
    if not (clear and changes):
        return None
    return Finding(_warped(psf, *best), f"the data contradict the stated one; used {' and '.join(changes)}")
