"""Random instruments, for training the shipped denoiser inside the solver."""

from functools import cache

import numpy as np
import torch
from pictures import GreyPictures, Photographs
from scipy.ndimage import gaussian_filter
from torch import Tensor

import gsnr
from gsnr.training.losses import Batch

SIDE = 64


def random_psf(rng: np.random.Generator) -> np.ndarray:
    """Camera shake, or else an elliptical Gaussian or a defocus disc."""
    kind, side = rng.random(), int(rng.choice([9, 13, 17, 17, 21, 25]))
    if kind < 0.72:
        velocity = np.cumsum(rng.normal(size=(300, 2)), 0) + rng.normal(size=2) * rng.uniform(0, 12)
        path = np.cumsum(velocity, 0) + rng.uniform(0, 60) * np.cumsum(rng.normal(size=(300, 2)), 0)
        path = (path - path.mean(0)) * (side / 2 - 1.5) / np.abs(path - path.mean(0)).max()
        dwell = np.exp(gaussian_filter(rng.normal(size=300), 15) * rng.uniform(0, 10))
        trace = np.histogram2d(*path.T, bins=side, range=[[-side / 2, side / 2]] * 2, weights=dwell)[0]
        return gaussian_filter(trace, rng.uniform(0.25, 0.7))
    angle, grid = rng.uniform(0, np.pi), np.mgrid[-7:8, -7:8]
    along, across = np.tensordot([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]], grid, 1)
    if kind < 0.9:
        width = rng.uniform(0.7, 2.6)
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


@cache
def block_sensing(block: int, percent: int, seed: int) -> gsnr.Matrix:
    gaussian = np.random.default_rng(seed).normal(size=(block**2, round(percent / 100 * block**2)))
    side = round(SIDE / block) * block
    return gsnr.Matrix(np.linalg.qr(gaussian)[0].T, (1, side, side), block)


class Instruments:
    """Draws batches of about 16,000 pixels, each from one random instrument."""

    def __init__(
        self, photographs: Photographs, grey: GreyPictures, device: torch.device | str = "cpu"
    ) -> None:
        self._photographs, self._grey, self._device = photographs, grey, device

    def _truth(self, operator: gsnr.Operator, generator: torch.Generator, mri: float = 0.03) -> Tensor:
        side = operator.scene().operator.shape[-1] if operator.space.channels == 3 else operator.shape[-1]
        count, side = max(2, round(4 * (SIDE / side) ** 2)), operator.shape[-1]
        if operator.space.channels == 3:
            return self._photographs.draw(count, side, generator, vivid=0.15)
        return self._grey.draw(count, side, generator, mri)

    def __call__(self, generator: torch.Generator) -> Batch:
        rng = np.random.default_rng(int(torch.randint(2**31, (), generator=generator)))
        shape, contrast = (3 if rng.random() < 0.8 else 1, SIDE, SIDE), rng.uniform(0.12, 0.3)
        noise, mri = 0.0 if rng.random() < 0.8 else 0.06 * rng.uniform(0.35, 1) ** 2, 0.03
        kinds = {
            "blur": 0.4,
            "mask": 0.1,
            "blocks": 0.32,
            "kspace": 0.11,
            "sampling": 0.055,
            "hadamard": 0.015,
        }
        operator: gsnr.Operator
        match rng.choice(list(kinds), p=list(kinds.values())):
            case "blur":
                operator = gsnr.Blur(shape, random_psf(rng), "periodic" if rng.random() < 0.6 else "unknown")
                noise = float(np.exp(rng.triangular(np.log(0.001), np.log(0.011), np.log(0.07))))
            case "mask":
                operator = gsnr.Mask(shape, random_known(rng, SIDE))
            case "blocks":
                block, percent = rng.choice([21, 31, 31, 32, 33]), rng.choice([5, 8, 10, 10, 12, 20, 30])
                operator = block_sensing(int(block), int(percent), int(rng.integers(2)))
                operator = operator.with_channels(3) if rng.random() < 0.08 else operator
            case "kspace":
                operator, mri = (
                    gsnr.KSpace((1, 88, 88), random_kspace(rng, 88), real=rng.random() < 0.85),
                    0.75,
                )
                noise, contrast = noise / 2, rng.uniform(0.07, 0.25)
            case "hadamard":
                operator = gsnr.Hadamard(
                    shape, rng.uniform(0.05, 0.4), str(rng.choice(["sequency"] * 4 + ["sylvester"]))
                )
            case _:
                scale = int(rng.choice([2, 3, 4, 5, 6]))
                operator = gsnr.Downsample((shape[0], 60, 60), scale, str(rng.choice(["bicubic", "box"])))
                operator = gsnr.Bayer((3, 52, 52)) if rng.random() < 0.25 else operator
                if rng.random() < 0.4:
                    operator = gsnr.Blurred(operator, random_psf(rng))
                    noise = max(noise, 0.002)
        truth = self._truth(operator, generator, mri)
        if operator.space.is_complex:
            phase = gaussian_filter(rng.normal(size=operator.space.sides), 20, mode="nearest") * 20
            truth = truth[:1] * torch.from_numpy(np.exp(1j * (phase + rng.uniform(0, 7)))).to(torch.complex64)
        return Batch.measured(truth.to(self._device), operator, noise, generator, contrast)
