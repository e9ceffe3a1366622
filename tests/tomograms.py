"""A small object, and its sinograms by scikit-image on a grid twice as fine."""

import numpy as np
from scipy import ndimage
from skimage.transform import radon

SIDE = 64
_DISCS = [(0, 0.05, 0.75, 0.5), (0.3, -0.2, 0.22, 0.5), (-0.3, 0.3, 0.15, -0.4), (-0.2, -0.35, 0.08, 0.6)]


def phantom(side=SIDE, fine=1):
    """Its densest ray has a line integral near 1.3."""
    down, across = (np.indices((fine * side,) * 2) - fine * side // 2) / (fine * side / 2)
    edges = ((radius - np.hypot(down - y, across - x), level) for y, x, radius, level in _DISCS)
    return sum(level * (inside * side / 3 + 0.5).clip(0, 1) for inside, level in edges) * 2.5 / side


def sinogram(angles, noise=0.0, shift=0.0):
    views = ndimage.shift(radon(phantom(fine=2), angles).T, (0, 2 * shift))[:, ::2] / 2
    return views + np.random.default_rng(1).normal(0, noise, views.shape)


def decibels(x, part=np.s_[:, :]):
    truth = phantom()
    return 10 * np.log10(truth.max() ** 2 / np.mean((x - truth[part]) ** 2))
