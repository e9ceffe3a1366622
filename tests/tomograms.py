"""A small object, and its sinograms by scikit-image on a grid twice as fine."""

import h5py
import numpy as np
from scipy import ndimage
from skimage.transform import radon

SIDE, DENSE = 64, np.arange(0, 180, 2.0)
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


def write_scan(path, angles=DENSE, **theta):
    """Two rows, of which the second is half as dense; an uneven beam, and the axis 2.5 pixels off."""
    random, y = np.random.default_rng(0), sinogram(DENSE, shift=2.5)
    beam = 20_000 * random.uniform(0.8, 1.2, (2, SIDE))
    counts = random.poisson(0.98 * beam * np.exp(-np.stack([y, y / 2], 1))) + 100
    counts[:, :, 41] = 0
    counts[:, :, 22] = 60_000
    counts[17, :, 25] = 65535
    with h5py.File(path, "w") as file:
        file["exchange/data"] = counts.astype(np.uint16)
        file["exchange/data_white"] = (random.poisson(beam, (9, 2, SIDE)) + 100).astype(np.uint16)
        file["exchange/data_dark"] = np.full((3, 2, SIDE), 100, np.uint16)
        if angles is not None:
            file.create_dataset("exchange/theta", data=angles).attrs.update(theta)
