"""The noise level, estimated where the signal is weakest."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.graphs.grid import Grid
from gsnr.linalg.arrays import inner
from gsnr.linalg.cg import Effort
from gsnr.linalg.lanczos import spectral_measure
from gsnr.linalg.transforms import COSINE
from gsnr.measure import add_noise
from gsnr.operators.base import Operator

_PATCHES = 12_000
_PATCHES_PER_DIMENSION = 8  # fewer do not pin down the quiet directions
_LEAST_PATCHES = 200
_STRIP = 4  # scattered pixels are read in strips this high, so that neighbours in the list lie near


class Noise(NamedTuple):
    level: float  # a standard deviation
    texture: float = (
        1.0  # how much louder than that even the flattest patches are; near 1 if it is really noise
    )


def estimate_noise(y: Tensor, operator: Operator) -> Noise:
    """The white noise on one picture's measurements (1, *measured_shape)."""
    view = operator.as_picture(y)
    if view is None:
        return Noise(_from_weak_directions(y, operator))
    picture, known = view[0].reshape(-1, *view[0].shape[-2:]), view[1]
    known = None if known is None else known.expand_as(picture)
    # Colours share their detail but not their noise, so together they tell the two apart best. Where noise will
    # be amplified, an underestimate from noise that the channels share does more harm than that is worth.
    together = not operator.amplifies and 1 < len(picture) <= 4 and not torch.equal(picture[0], picture[-1])
    for joint in (True, False) if together else (False,):
        for patches in (_square_patches, _scattered_patches):
            if (level := _quiet_level(patches(picture, known, joint))) is not None:
                return level
    return Noise(0.0)


def _square_patches(picture: Tensor, known: Tensor | None, joint: bool) -> Tensor:
    channels, height, width = picture.shape
    side = min(4 if joint else 6, max(min(height, width) // 4, 3), height, width)
    stride = max(1, int(math.sqrt(height * width * (1 if joint else channels) / _PATCHES)))

    def cut(planes: Tensor) -> Tensor:
        patches = planes.unfold(1, side, stride).unfold(2, side, stride)
        return (
            patches.movedim(0, 2).reshape(-1, channels * side**2) if joint else patches.reshape(-1, side**2)
        )

    return _unclipped(cut(picture) if known is None else cut(picture)[cut(known).all(1)])


def _scattered_patches(picture: Tensor, known: Tensor | None, joint: bool, length: int = 8) -> Tensor:
    """Runs of known pixels that lie near each other, for masks that leave no square whole."""
    if known is None:
        return picture.new_empty(0, length)

    def in_strips(planes: Tensor) -> Tensor:
        return (
            functional.pad(planes, (0, 0, 0, -planes.shape[1] % _STRIP))
            .unflatten(1, (-1, _STRIP))
            .mT.flatten(1)
        )

    values, known = in_strips(picture), in_strips(known)
    runs = values[:, known.all(0)] if joint else values[known][None]
    if runs.shape[1] < length:
        return picture.new_empty(0, length)
    return _unclipped(runs.unfold(1, length, max(1, runs.shape[1] // _PATCHES)).movedim(0, 1).flatten(1))


def _unclipped(patches: Tensor) -> Tensor:
    """Clipping takes the noise away, so patches that touch either end of the range do not count."""
    if not len(patches):
        return patches
    return patches[(patches.amin(1) > patches.min()) & (patches.amax(1) < patches.max())]


def _quiet_level(patches: Tensor) -> Noise | None:
    """The spread of the flattest patches along the directions in which patches vary least.

    Directions come from one half of the patches and the level from the other, and flatness is judged on the
    remaining directions, so neither choice biases the estimate of white noise.
    """
    count, size = patches.shape
    if size < 4 or count < max(_PATCHES_PER_DIMENSION * size, _LEAST_PATCHES):
        return None
    patches = patches.double()
    patches = patches - patches.mean(0)
    learn, measure = patches[::2], patches[1::2]
    axes = torch.linalg.eigh(learn.T @ learn).eigenvectors
    energy, quiet = (measure @ axes).square(), max(size // 6, 1)
    floor, texture = energy[:, :quiet].mean(1), energy[:, quiet : size - max(size // 8, 1)].mean(1)
    order, few = texture.argsort(), max(len(measure) // 8, min(len(measure) // 2, 3 * size))
    (flat, flat_texture), (busy, busy_texture) = (
        (floor[group].mean().item(), texture[group].mean().item())
        for group in (order[:few], order[few : 5 * few])
    )
    # Some texture leaks even into these directions. How much shows in how the floor rises with it.
    leak = min(max((busy - flat) / (busy_texture - flat_texture or 1), 0), 0.9)
    variance = max(flat - leak * max(flat_texture - flat, 0) / (1 - leak), 0)
    return Noise(math.sqrt(variance), flat_texture / (flat or 1))


def _from_weak_directions(y: Tensor, operator: Operator) -> float:
    """Compare y with unit noise in the directions where H passes least of a picture."""
    both = torch.cat([y, add_noise(torch.zeros_like(y), operator, 1.0, torch.Generator().manual_seed(0))])
    for damping in (1e-6, 1e-4, 2e-3):
        left = both - operator.forward(operator.inverse(both, damping * operator.norm**2, Effort(1e-4, 50)))
        data, probe = inner(left, left).flatten().tolist()
        if probe > max(0.02 * inner(both, both)[1].item(), 10):
            return math.sqrt(data / probe)
    # H passes every direction about equally. With a null space, the picture's own spectrum still tells them apart.
    return 0.0 if operator.nullity == 0 else _under_the_spectrum(both, operator)


def _under_the_spectrum(both: Tensor, operator: Operator) -> float:
    """Energy along an eigenvector of H C Hᵀ is s² θ + σ², so σ² is where the line through two bands meets θ = 0."""
    symbol = Grid().symbol(COSINE, *operator.shape[-2:])
    assert symbol is not None
    covariance = (1 / (symbol + 0.1) ** 2 / operator.norm**2).to(both.device, both.real.dtype)

    def seen_covariance(y: Tensor) -> Tensor:
        return operator.forward(COSINE.inverse(COSINE.forward(operator.backward(y)) * covariance))

    nodes, weights = spectral_measure(seen_covariance, both, 40)
    nodes, share = nodes.clamp_min(0), weights[1].cumsum(0) / weights[1].sum()
    bands = []
    for quantile in (0.1, 0.8):
        passed = weights / (1 + nodes / nodes[1][share >= quantile][0].clamp_min(1e-9)) ** 4
        bands.append((passed[0].sum().item(), (passed[1] * nodes[1]).sum().item()) / passed[1].sum().numpy())
    (weak, weak_theta), (strong, strong_theta) = bands
    if strong_theta < 1.3 * weak_theta:
        return 0.0
    floor = weak - max(strong - weak, 0) * weak_theta / (strong_theta - weak_theta)
    # A low floor may be the picture's texture. A high one leaves little but noise in the weak band.
    return math.sqrt(0.25 * floor + 0.75 * weak) if floor > 0.6 * weak else 0.0
