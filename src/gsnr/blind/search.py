"""Finds an unknown blur, and says what came of it."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy
import torch
from torch import Tensor

from gsnr.blind.pyramid import free_kernel
from gsnr.blind.sources import psf_of_sources
from gsnr.blind.spectrum import LEAST_SIDE, Periodogram
from gsnr.files.shapes import disc, gaussian
from gsnr.linalg.arrays import sizes_in_words

_SURE, _EXPLAINS, _HOPELESS = 0.66, 0.92, 1.0  # a free kernel's cost, over that of the best round one
_SHARP_SIGMA, _LEAST_SIGMA, _LEAST_RADIUS = 0.7, 1.0, 1.8  # pixels; a good lens has less
_INSIDE = np.s_[2:-2, 2:-2]  # a frame's last rows are often off, and look like one long, sharp edge
_ONE_PIXEL = 0.35  # of a kernel's energy
_LENS = 0.55  # pixels: the σ of the softness that a sharp photograph has too
_FREE_DOUBT, _ROUND_DOUBT = 0.03, 0.01
_SHARP = "none found, as the picture is sharp already"
LOST = "none could be found; if you know the blur, give it"


class Finding(NamedTuple):
    psf: Tensor | None
    words: str
    doubt: float = 0.0  # the noise that its error is worth, over the picture's contrast


def _best_size(
    spectrum: Periodogram, shape: Callable[[float], np.ndarray], least: float, most: float
) -> tuple[float, float]:
    """The size of a round `shape` that fits best, and its cost."""
    for count in (int(math.log(most / least) / 0.07), 9):
        sizes = np.geomspace(least, most, count).tolist()
        costs = spectrum.costs(torch.cat([spectrum.powers(torch.from_numpy(shape(size))) for size in sizes]))
        least, most = sizes[int(costs.argmin())] * np.exp([-0.06, 0.06])
    return sizes[int(costs.argmin())], costs.min().item()


def _thinned(kernel: Tensor) -> Tensor:
    """Without the lens's own softness, which a cartoon takes for blur and whose removal would look harsh."""
    thin = wide = kernel.double().numpy()
    lens = partial(scipy.ndimage.gaussian_filter, sigma=_LENS, mode="constant")
    for _ in range(15):
        thin = thin * lens(wide / (lens(thin) + 1e-12))
    return torch.from_numpy(thin / thin.sum())


def found_psf(values: Tensor, clipped: Tensor) -> Finding:
    """That of a picture (h, w) or a volume, in which the `clipped` values do not count."""
    if field := psf_of_sources(values.numpy(), clipped.numpy()):
        return Finding(torch.from_numpy(field[0]), f"taken from {field[1]} stars or beads")
    if values.ndim > 2:
        return Finding(None, "none could be found, as the volume has no lone beads; give one, or its optics")
    if min(values.shape) < LEAST_SIDE:
        return Finding(None, f"none could be found, as that needs {LEAST_SIDE} pixels a side")
    spectrum = Periodogram(values, clipped)

    sigma, as_gaussian = _best_size(spectrum, gaussian, 0.4, 8)
    radius, as_disc = _best_size(spectrum, disc, 1.5, 16)
    as_round = min(as_gaussian, as_disc)
    # The spectrum judges a search by edges, which now and then takes the scene's own pattern for the blur.
    tries: list[tuple[float, Tensor]] = []
    for skipped in (0, 2):
        free = free_kernel(values[_INSIDE], clipped[_INSIDE], skipped)
        # In a sharp picture the search finds one bright pixel, in a halo that is the scene's own texture.
        if sigma < _LEAST_SIGMA and free.max() ** 2 > _ONE_PIXEL * free.square().sum():
            return Finding(None, _SHARP)
        tries.append((spectrum.costs(spectrum.powers(free)).item() / as_round, free))
        if not _SURE < tries[0][0] < _HOPELESS:
            break
    share, free = min(tries, key=lambda one: one[0])
    if share < _EXPLAINS:
        return Finding(_thinned(free), f"camera shake, {sizes_in_words(free.shape)} pixels", _FREE_DOUBT)
    if as_disc < as_gaussian and radius > _LEAST_RADIUS:
        return Finding(torch.from_numpy(disc(radius)), f"defocus, as disc:{radius:.3g}", _ROUND_DOUBT)
    if sigma > _LEAST_SIGMA:
        return Finding(
            torch.from_numpy(gaussian(sigma)), f"a smooth blur, as gaussian:{sigma:.3g}", _ROUND_DOUBT
        )
    return Finding(None, _SHARP if sigma < _SHARP_SIGMA else LOST)
