"""A small MRI scanner in NumPy, which owes nothing to gsnr."""

import numpy as np
from skimage.data import shepp_logan_phantom
from skimage.transform import resize

SIDES = (48, 40)
_PLANE = (-2, -1)


def head(sides=SIDES):
    x = resize(shepp_logan_phantom(), sides)
    return x / x.max()


def maps(count=6, sides=SIDES):
    """Gaussian loops with linear phases, and a root sum of squares of one."""
    down, across = np.meshgrid(*(np.linspace(-1, 1, side) for side in sides), indexing="ij")
    angle = 2 * np.pi * np.arange(count)[:, None, None] / count
    distance = (down - 1.1 * np.sin(angle)) ** 2 + (across - 1.1 * np.cos(angle)) ** 2
    fields = np.exp(-distance / 1.2 + 1j * (angle + across * np.cos(angle) + down * np.sin(2 * angle)))
    return fields / np.linalg.norm(fields, axis=0)


def kspace(x):
    return np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(x, _PLANE), norm="ortho"), _PLANE)


def lines(every=3, centre=14, sides=SIDES, first=0):
    line = np.arange(sides[1])
    return np.tile((line % every == first) | (abs(line - sides[1] // 2 + 0.5) < centre / 2), (sides[0], 1))


def spokes(count=16, samples=96):
    """(spokes, samples, 2) in cycles a pixel."""
    angles = np.pi * np.arange(count)[:, None] / count
    return np.linspace(-0.5, 0.5, samples, False)[:, None] * np.dstack([np.cos(angles), np.sin(angles)])


def sampled_at(x, positions):
    down, across = (
        np.exp(-2j * np.pi * positions.reshape(-1, 2)[:, [axis]] * (np.arange(side) - side // 2))
        for axis, side in enumerate(x.shape[-2:])
    )
    return ((down @ x) * across).sum(-1)


def noise(shape, level):
    return level * np.random.default_rng(0).standard_normal((*shape, 2)) @ [1, 1j]


def decibels(x, truth):
    assert x.shape == truth.shape
    return -10 * np.log10(np.mean((abs(x) - truth) ** 2) + 1e-30)
