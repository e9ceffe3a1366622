"""Small pictures, and measurements of them made without gsnr."""

from functools import cache
from importlib.resources import files

import numpy as np
from PIL import Image
from scipy import ndimage

QUICK = "--model none --solver none"  # for tests about files, where the prediction is enough
PSF = np.array([[0, 1, 2, 1, 0], [1, 4, 9, 2, 0], [0, 2, 3, 1, 1]]) / 27


@cache
def photograph(height=32, width=40):
    """H×W×3 in 0..1: the sample's face, at half its size."""
    with Image.open(files("gsnr") / "samples" / "astronaut.png") as image:
        small = np.asarray(image.reduce(2)) / 255
    top, left = (128 - height) // 2, (128 - width) // 2
    part = small[top : top + height, left : left + width]
    part.flags.writeable = False
    return part


def grey(height=32, width=40):
    return photograph(height, width).mean(-1)


def eight_bit(x):
    return np.rint(np.clip(x, 0, 1) * 255).astype(np.uint8)


def save(name, x, **options):
    Image.fromarray(eight_bit(x)).save(name, **options)


def load(name):
    with Image.open(name) as image:
        return np.asarray(image)


def block_means(x, scale=2):
    return x.reshape(x.shape[0] // scale, scale, x.shape[1] // scale, scale, *x.shape[2:]).mean((1, 3))


def blurred(x, psf=PSF, mode="reflect"):
    return ndimage.convolve(x, psf.reshape(psf.shape + (1,) * (x.ndim - 2)), mode=mode)


def bayer_sites(shape, pattern):
    cell = np.eye(3, dtype=bool)[["RGB".index(colour) for colour in pattern]].reshape(2, 2, 3)
    return np.tile(cell, (shape[0], shape[1], 1))[: shape[0], : shape[1]]


def mosaic(x, pattern="RGGB"):
    return (x * bayer_sites(x.shape, pattern)).sum(-1)


def kspace(x):
    return np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(x, (0, 1)), axes=(0, 1), norm="ortho"), (0, 1))


def holes(height=32, width=40, share=0.4):
    return np.random.default_rng(0).random((height, width)) < share


def psnr(estimate, truth):
    assert estimate.shape == truth.shape
    return -10 * np.log10(np.mean(np.abs(estimate - truth) ** 2) + 1e-30)
