"""Small z-stacks, made by NumPy and SciPy alone."""

import numpy as np
from scipy import ndimage
from scipy.signal import fftconvolve

OFFSET, GAIN, SHAPE = 100, 2.0, (10, 32, 32)


def lens(depth=7, side=13, step=300, wavelength=520):
    """Fourier optics for NA 1.3 in oil, on pixels of 100 nm."""
    square = np.add.outer(*[np.fft.fftfreq(256, 100) ** 2] * 2)
    axial = np.sqrt(((1.515 / wavelength) ** 2 - square).clip(1e-12))
    pupil = (square <= (1.3 / wavelength) ** 2) / np.sqrt(axial)
    z = step * (np.arange(depth) - depth // 2)[:, None, None]
    psf = np.fft.fftshift(abs(np.fft.ifft2(pupil * np.exp(2j * np.pi * axial * z))) ** 2, (1, 2))
    psf = psf[:, *[slice(128 - side // 2, 129 + side // 2)] * 2]
    return psf / psf.sum()


PSF = lens()


def specimen(shape=SHAPE, peak=3000, seed=0):
    """Spots and a ball, in counts."""
    random = np.random.default_rng(seed)
    x = 12.0 * (random.random(shape) < 0.004)
    z, rows, columns = (index - side / 2 for index, side in zip(np.indices(shape), shape, strict=True))
    x = ndimage.gaussian_filter(x + (np.sqrt(6 * z**2 + rows**2 + columns**2) < 7), 0.7)
    return peak * x / x.max()


def exposed(x, psf=PSF, seed=0):
    random = np.random.default_rng(seed)
    light = fftconvolve(np.pad(x, [(side // 2,) * 2 for side in psf.shape], "symmetric"), psf, "valid")
    counts = GAIN * random.poisson(light.clip(0) / GAIN) + random.normal(OFFSET, 3, x.shape)
    return counts.round().astype(np.uint16)


def decibels(counts, truth):
    return 10 * np.log10(truth.max() ** 2 / np.mean((np.float64(counts) - OFFSET - truth) ** 2))
