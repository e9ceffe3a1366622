"""A Gaussian field whose spectrum is fitted to example pictures."""

from typing import Any

import numpy as np
from torch import Tensor

from gsnr.errors import InputError
from gsnr.graphs.grid import Grid
from gsnr.linalg.transforms import COSINE

_BAND_EDGES = np.geomspace(0.03, 8.0, 17)  # graph frequencies; instruments measure the lower ones anyway
_DEGREE = 3


def fit_spectrum(pictures: Tensor) -> dict[str, Any]:
    """Arguments for `field_graph` whose variance, 1 / Σ powers[k] λ^(k+1), is that of (B, C, H, W)."""
    from scipy.optimize import nnls

    frequency = Grid().symbol(COSINE, *pictures.shape[-2:])
    assert frequency is not None
    band = np.digitize(frequency.flatten().numpy(), _BAND_EDGES)
    bands = [band == index for index in range(1, len(_BAND_EDGES)) if (band == index).any()]

    def band_means(values: Tensor) -> np.ndarray:
        return np.array([values.flatten().numpy()[members].mean() for members in bands])

    spectrum = COSINE.forward(pictures.cpu())
    colour = pictures.shape[1] == 3
    brightness = spectrum.mean(1, keepdim=True) if colour else spectrum
    power = band_means(brightness.abs().square().mean((0, 1)))
    if not bands or not (power > 0).all():
        raise InputError("these pictures have no detail to fit a spectrum to; use larger or less flat ones")
    terms = band_means(frequency)[:, None] ** np.arange(1, _DEGREE + 1)
    powers = nnls(power[:, None] * terms, np.ones(len(power)))[0]
    field = {"powers": (1.3 * powers / powers.sum()).tolist()}  # at λ = 1, as large as the default plate
    if colour:
        # Per direction of the colour cube: three channels hold one of brightness and two of colour.
        chroma = band_means((spectrum - brightness).abs().square().mean((0, 1))) / 2
        field["a"] = float(np.clip(np.median(chroma / power), 0.01, 1))
    return field
