"""Small public-domain photographs that come with scikit-image."""

import numpy as np
import skimage.data


def photo(name="astronaut", side=96, grey=False, step=2, corner=(20, 70)):
    pixels = getattr(skimage.data, name)() / 255
    height, width = (side, side) if isinstance(side, int) else side
    pixels = pixels[: len(pixels) // step * step, : pixels.shape[1] // step * step]
    pixels = pixels.reshape(len(pixels) // step, step, -1, step, pixels[0, 0].size).mean((1, 3))
    crop = np.moveaxis(pixels[corner[0] : corner[0] + height, corner[1] : corner[1] + width], -1, 0)
    assert crop.shape[1:] == (height, width)
    return (crop.mean(0) if grey else crop).astype(np.float32)


def decibels(estimate, truth):
    return -10 * np.log10(np.mean(np.abs(np.asarray(estimate) - truth) ** 2) + 1e-30)


def streak(length=9):
    """A lopsided motion blur."""
    psf = np.zeros((length, length))
    steps = np.arange(length)
    psf[(steps**2 // length), steps] = 1 + steps / length
    return psf
