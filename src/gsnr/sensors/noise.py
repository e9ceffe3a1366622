"""The noise level of measurements that look like a picture, from where the scene is quietest."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.linalg.kernels import power

_PATCHES = 12_000
_PATCHES_PER_DIMENSION = 8  # fewer do not pin down the quiet directions
_STRIP = 4  # scattered pixels are read in strips this high, so that neighbours in the list lie near
_SIDE = 384  # of the part of a blurred picture whose spectrum is read
_LEAST_FREQUENCIES = 200


class Noise(NamedTuple):
    level: float  # a standard deviation
    texture: float = 1.0  # how much louder the flattest patches are; near 1 if it is really noise


def from_patches(picture: Tensor, known: Tensor | None, together: bool, least: int) -> Noise:
    """For a picture (C, h, w), with its channels in one patch if `together`; zero with fewer than `least`."""
    for joint in (True, False) if together else (False,):
        for cut in (_square_patches, _scattered_patches):
            patches = cut(picture, known, joint)
            count, size = patches.shape
            if size >= 4 and count >= max(_PATCHES_PER_DIMENSION * size, least):
                return _quiet_level(patches)
    return Noise(0.0)


def _square_patches(picture: Tensor, known: Tensor | None, joint: bool) -> Tensor:
    channels, height, width = picture.shape
    side = min(4 if joint else 6, max(min(height, width) // 4, 3), height, width)
    stride = max(1, int(math.sqrt(height * width * (1 if joint else channels) / _PATCHES)))

    def cut(planes: Tensor) -> Tensor:
        patches = planes.unfold(1, side, stride).unfold(2, side, stride)
        return (patches.movedim(0, 2).flatten(2) if joint else patches.flatten(-2)).flatten(0, -2)

    return _unclipped(cut(picture) if known is None else cut(picture)[cut(known).all(1)])


def _scattered_patches(picture: Tensor, known: Tensor | None, joint: bool, length: int = 8) -> Tensor:
    """Runs of known pixels that lie near each other, for masks that leave no square whole."""
    if known is None:
        return picture.new_empty(0, length)

    def in_strips(planes: Tensor) -> Tensor:
        planes = functional.pad(planes, (0, 0, 0, -planes.shape[1] % _STRIP))
        return planes.unflatten(1, (-1, _STRIP)).mT.flatten(1)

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


def beyond_the_blur(picture: Tensor, psf: Tensor) -> float:
    """The loudest that (C, h, w) is at frequencies where the blur cannot have let that much through.

    No scene is louder there than at the edge of the pass band, so the excess is error of some kind.
    """
    for axis in (1, 2):
        length = min(picture.shape[axis], _SIDE)
        picture = picture.narrow(axis, (picture.shape[axis] - length) // 2, length)
    window = torch.outer(
        *(torch.hann_window(side + 2, False)[1:-1].to(picture) for side in picture.shape[1:])
    )
    spectrum = torch.fft.rfft2((picture - picture.mean((1, 2), keepdim=True)) * window)
    energy = (spectrum.abs().square().mean(0) / window.square().sum()).flatten().cpu()
    gain = power(psf, *picture.shape[1:])[:, : spectrum.shape[-1]].flatten()
    edge = (gain > 0.05) & (gain < 0.3)
    if not edge.any():
        return 0.0
    scene = (energy[edge].sum() / gain[edge].sum()).item()
    energy, gain = energy[gain <= 0.05], gain[gain <= 0.05]
    band = gain.clamp_min(1e-9).log10().mul(-2).long()
    counts = band.bincount()
    loud, passed = (band.bincount(values.double()) / counts for values in (energy, scene * gain))
    excess = (loud - passed)[(counts >= _LEAST_FREQUENCIES) & (loud > 3 * passed)]
    return excess.max().sqrt().item() if len(excess) else 0.0


def from_rounding(picture: Tensor) -> float:
    """The error of rounding to whole steps, if the values lie on such steps, in whatever units."""
    stride = math.ceil(picture.numel() / 2**16)
    gaps = picture.flatten()[::stride].unique().diff()
    return gaps.quantile(0.25).item() / math.sqrt(12) if len(gaps) >= 16 else 0.0
