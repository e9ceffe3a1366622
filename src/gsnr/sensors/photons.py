"""How the noise grows with the light, read from the flattest places at each brightness."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_SIDE = 6
_PATCHES = 16_000
_LEAST_IN_A_BAND = 24
_EDGES = np.r_[np.linspace(0.1, 0.9, 9), 0.95, 0.975, 0.99, 0.996, 0.9985]  # quantiles of brightness
_EVIDENCE = 3.0  # what a line must gain over a constant, in nats
_SOURCE = 60  # standard deviations above the rest: bright enough for its own noise to matter


class Photons(NamedTuple):
    """A variance of noise² + gain (value − offset)."""

    gain: float
    offset: float
    noise: float
    texture: float = 1.0  # how much louder coarse detail is in the flat places; near 1 if it is really noise


def _polynomials() -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal basis of a patch, and each member's degrees along the two axes."""
    line = np.linalg.qr(np.vander(np.linspace(-1, 1, _SIDE), increasing=True))[0].T
    return np.kron(line, line), np.indices((_SIDE, _SIDE)).reshape(2, -1)


def _patches(plane: Tensor, usable: Tensor) -> tuple[np.ndarray, float]:
    """The usable patches, and the share of each that no other holds."""
    stride = max(1, round((plane.numel() / _PATCHES) ** 0.5))
    patches, whole = (each.unfold(0, _SIDE, stride).unfold(1, _SIDE, stride) for each in (plane, usable))
    return patches.flatten(2)[whole.flatten(2).all(2)].double().numpy(force=True), min(stride / _SIDE, 1) ** 2


def _bands(patches: np.ndarray) -> np.ndarray:
    """For each brightness: the level, variance, texture and number of its flatter patches.

    Flatness is judged on other polynomials than the variance is, so choosing does not bias it.
    """
    basis, degrees = _polynomials()
    fine = degrees.min(0) >= 3
    tensor = torch.from_numpy(patches)  # whose threads, unlike NumPy's, are the solver's own
    energy = (tensor @ torch.from_numpy(basis).T).square().numpy()
    level = (tensor @ torch.from_numpy(np.mean(basis[fine] ** 2, 0))).numpy()
    floor, texture = energy[:, fine].mean(1), energy[:, (degrees.sum(0) >= 3) & ~fine].mean(1)
    order = patches.mean(1).argsort()
    order = order[np.ptp(patches, axis=1)[order] > 0]  # padding and empty dark have no noise to show
    found = []
    for members in np.split(order, (_EDGES * len(order)).astype(int)):
        if len(members) >= _LEAST_IN_A_BAND:
            flat = members[texture[members].argsort()[: max(len(members) // 3, _LEAST_IN_A_BAND // 2)]]
            variance = max(floor[flat].mean(), 1e-14)
            found.append((level[flat].mean(), variance, texture[flat].mean() / variance, len(flat)))
    return np.array(found).reshape(-1, 4).T


def photon_noise(plane: Tensor, usable: Tensor, offset: float | None = None) -> Photons | None:
    """For a picture (h, w) that peaks near 1, or None if its noise does not grow with the light.

    The data cannot tell read noise from a lower offset. Unless `offset` is given, read noise is what is left
    at zero, and otherwise the offset is where no noise would be left.
    """
    if min(plane.shape) < 3 * _SIDE:
        return None
    patches, distinct = _patches(plane, usable)
    level, variance, texture, count = _bands(patches)
    if len(level) < 5:
        return None
    darkest = min(patches.mean(1).min(), level.min() - 1e-9) if offset is None else offset
    # The values at which a line of variance may reach zero. The last makes it a constant.
    roots = np.r_[min(darkest, 0), darkest - np.geomspace(1e-6, 3, 70), -1e6]
    shapes = np.log(np.maximum(level - roots[:, None], 1e-9))
    scatter = 0.01 + 1 / (3 * count * distinct)
    # Texture only ever adds to a band, so a textured one may lie far above the line but not below it.
    leeway = scatter + 0.5 * np.log(np.maximum(texture, 1)) ** 2
    sources = plane.max().item() - np.median(level) > _SOURCE * np.sqrt(np.median(variance))
    sparse = (
        sources
        and np.median(texture) < 1.2
        and np.ptp(np.quantile(level, [0, 0.5])) ** 2 < np.median(variance)
    )
    if sparse:  # the flanks of a source are all texture
        leeway = np.where(texture > 3, np.inf, leeway)
    scales = np.quantile(np.log(variance) - shapes, np.linspace(0, 0.7, 22), axis=1)
    excess = np.log(variance) - shapes - scales[..., None]
    costs = 2 * np.log1p(excess**2 / np.where(excess > 0, leeway, scatter) / 4).sum(-1)
    cost = costs.min(0) - np.r_[_EVIDENCE / 2, np.zeros(len(roots) - 1)]
    best = cost[:-1].argmin()
    gain = np.exp(scales[costs[:, best].argmin(), best])
    spread = (level.max() - roots[best]) / (level.min() - roots[best])
    # A few sources on a plain sky cannot show their noise, and it is safer to expect some.
    if cost[-1] - cost[best] < (-_EVIDENCE if sparse else _EVIDENCE) or (spread < 1.6 and not sparse):
        return None
    if offset is None:
        offset = max(roots[best], 0) if darkest >= 0 else roots[best]
    return Photons(gain, offset, np.sqrt(gain * (offset - roots[best])), np.median(texture))


def read_noise(plane: Tensor, usable: Tensor, gain: float, offset: float | None) -> Photons:
    """The rest of the model, for a picture (h, w) whose `gain` is known."""
    level, variance, *_ = (
        _bands(_patches(plane, usable)[0]) if min(plane.shape) >= _SIDE else np.empty((4, 0))
    )
    root = np.median((level - variance / gain)[:5]) if len(level) else offset or 0.0
    offset = (max(root, 0) if plane.min() >= 0 else root) if offset is None else offset
    return Photons(gain, offset, np.sqrt(gain * max(offset - root, 0)))
