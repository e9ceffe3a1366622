import numpy as np
import oracle
import pytest
import scipy.fft
import torch

import gsnr
from gsnr.linalg.krylov import EXACT
from gsnr.predictors.field import FieldMean, field_graph, fit_spectrum

RNG = np.random.default_rng(0)
KNOWN, PSF, SENSING = RNG.random((7, 9)) < 0.4, RNG.random((4, 3)), RNG.normal(size=(20, 63))
CASES = {
    "bicubic": (gsnr.Downsample((3, 9, 15), 3), oracle.bicubic((3, 9, 15), 3)),
    "box": (gsnr.Downsample((8, 12), 4, "box"), oracle.box((8, 12), 4)),
    "bayer": (gsnr.Bayer((3, 6, 8), "GBRG"), oracle.bayer((3, 6, 8), "GBRG")),
    "periodic blur": (gsnr.Blur((3, 7, 9), PSF, "periodic"), oracle.convolution((3, 7, 9), PSF, mode="wrap")),
    "mirrored blur": (gsnr.Blur((7, 9), PSF, "mirror"), oracle.convolution((7, 9), PSF)),
    "mask": (gsnr.Mask((3, 7, 9), KNOWN), oracle.mask((3, 7, 9), KNOWN)),
    "matrix": (gsnr.Matrix(SENSING, (7, 9)), SENSING),
}


@pytest.mark.parametrize("name", CASES)
def test_the_mean_solves_the_dense_normal_equations(name):
    operator, matrix = CASES[name]
    x = np.random.default_rng(1).random(operator.shape)
    precision = oracle.laplacian(
        "colour" if operator.space.channels == 3 else "plate", operator.shape, operator.structure.border
    )
    expected = np.linalg.solve(matrix.T @ matrix + 0.02 * precision, matrix.T @ matrix @ x.ravel())
    mean = FieldMean(operator, field_graph(operator), 0.02, EXACT)(operator(torch.from_numpy(x)[None]))
    np.testing.assert_allclose(mean.numpy().ravel(), expected, atol=1e-6)


def test_the_fitted_spectrum_recovers_the_field_that_made_the_pictures():
    frequency = np.add.outer(*[2 - 2 * np.cos(np.pi * np.arange(48) / 48)] * 2)
    white = np.random.default_rng(0).normal(size=(40, 3, 48, 48))
    brightness = white.mean(1, keepdims=True)
    spectrum = (white - brightness + brightness / np.sqrt(0.2)) / np.sqrt(
        frequency + 0.3 * frequency**2 + 1e-3
    )
    field = fit_spectrum(torch.from_numpy(scipy.fft.idctn(spectrum, axes=(-2, -1), norm="ortho")))
    np.testing.assert_allclose(field["powers"], [1, 0.3, 0], atol=0.05)
    assert field["a"] == pytest.approx(0.2, rel=0.05)
