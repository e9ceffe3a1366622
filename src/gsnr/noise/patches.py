"""The noise level of measurements that look like a picture, read from their flattest patches."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_PATCHES = 12_000
_PATCHES_PER_DIMENSION = 8  # fewer do not pin down the quiet directions
_STRIP = 4  # scattered pixels are read in strips this high, so that neighbours in the list lie near


class Noise(NamedTuple):
    level: float  # a standard deviation
    texture: float = 1.0  # how much louder the flattest patches are; near 1 if it is really noise


def from_patches(picture: Tensor, known: Tensor | None, together: bool, least: int) -> Noise:
    """For a picture (C, h, w), with its channels in one patch if `together`; zero with fewer than `least`."""
    for joint in (True, False) if together else (False,):
        for cut in (_square_patches, _scattered_patches):
            patches = cut(picture, known, joint)
            if patches.shape[1] >= 4 and len(patches) >= max(
                _PATCHES_PER_DIMENSION * patches.shape[1], least
            ):
                return _quiet_level(patches)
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


def _quiet_level(patches: Tensor) -> Noise:
    """The spread of the flattest patches along the directions in which patches vary least.

    Directions come from one half of the patches and the level from the other, and flatness is judged on the
    remaining directions, so neither choice biases the estimate of white noise.
    """
    size = patches.shape[1]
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
