"""Random kernels and masks, for training and for calibrating."""

import numpy as np
from scipy.ndimage import gaussian_filter


def random_psf(rng: np.random.Generator) -> np.ndarray:
    """Camera shake, or else an elliptical Gaussian or a defocus disc."""
    kind, side = rng.random(), int(rng.choice([9, 13, 17, 17, 21, 25]))
    if kind < 0.68:
        velocity = np.cumsum(rng.normal(size=(300, 2)), 0) + rng.normal(size=2) * rng.uniform(0, 12)
        path = np.cumsum(velocity, 0) + rng.uniform(0, 60) * np.cumsum(rng.normal(size=(300, 2)), 0)
        path = (path - path.mean(0)) * (side / 2 - 1.5) / np.abs(path - path.mean(0)).max()
        dwell = np.exp(gaussian_filter(rng.normal(size=300), 15) * rng.uniform(0, 10))
        trace = np.histogram2d(*path.T, bins=side, range=[[-side / 2, side / 2]] * 2, weights=dwell)[0]
        return gaussian_filter(trace, rng.uniform(0.25, 0.7))
    angle, grid = rng.uniform(0, np.pi), np.mgrid[-7:8, -7:8]
    along, across = np.tensordot([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]], grid, 1)
    if kind < 0.9:
        width = rng.uniform(0.5, 2.8)
        return np.exp(-((along / width) ** 2 + (across / width / rng.uniform(0.6, 1)) ** 2) / 2)
    return np.clip(rng.uniform(1.5, 5.5) + 0.5 - np.hypot(along, across), 0, 1)


def random_known(rng: np.random.Generator, side: int) -> np.ndarray:
    """Scattered pixels, or else scratches and blots."""
    if rng.random() < 0.85:
        return rng.random((side, side)) < rng.triangular(0.08, 0.25, 0.65)
    smooth = gaussian_filter(rng.normal(size=(side, side)), rng.uniform(2, 6))
    damage = -np.abs(smooth) if rng.random() < 0.5 else smooth
    return damage < np.quantile(damage, rng.uniform(0.7, 0.9))


def random_kspace(rng: np.random.Generator, side: int) -> np.ndarray:
    """Radial spokes, variable-density points, or variable-density lines."""
    kind, ratio = rng.random(), rng.triangular(0.08, 0.2, 0.45)
    down, across = np.mgrid[:side, :side] - side // 2
    if kind < 0.6:
        angles = (np.arange(spokes := round(ratio * side)) + rng.random()) * np.pi / spokes
        return (
            np.abs(np.multiply.outer(np.cos(angles), down) - np.multiply.outer(np.sin(angles), across)) < 0.47
        ).any(0)
    distance = np.hypot(down, across) if kind < 0.8 else np.abs(down[:, :1])
    priority = rng.random(distance.shape) * np.maximum(distance - 2, 0) ** rng.uniform(1, 2)
    return np.broadcast_to(priority <= np.quantile(priority, max(ratio, 0.2)), (side, side))
