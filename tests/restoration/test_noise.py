"""Noise is estimated within 15%, and texture is not taken for it."""

import numpy as np
import pytest
from photos import photo, streak

import gsnr

SHAPE = (3, 160, 160)
RNG = np.random.default_rng(0)
OPERATORS = {
    "blur": gsnr.Blur(SHAPE, streak()),
    "bayer": gsnr.Bayer(SHAPE, "GRBG"),
    "scale": gsnr.Downsample(SHAPE, 2),
    "few holes": gsnr.Mask(SHAPE, RNG.random(SHAPE[1:]) < 0.98),
    "many holes": gsnr.Mask(SHAPE, RNG.random(SHAPE[1:]) < 0.3),
    "real k-space": gsnr.KSpace(SHAPE, RNG.random(SHAPE[1:]) < 0.5, real=True),
}


def estimated(y, operator):
    return gsnr.restore(y, operator, solver="none", model="none").noise


@pytest.mark.parametrize("noise", [0.02, 0.05])
@pytest.mark.parametrize("name", OPERATORS)
def test_white_noise_is_found(name, noise):
    operator = OPERATORS[name]
    assert estimated(gsnr.simulate(photo(side=160), operator, noise), operator) == pytest.approx(
        noise, rel=0.15
    )


@pytest.mark.parametrize("name", [name for name in OPERATORS if name != "blur"])
def test_a_clean_photograph_has_none(name):
    assert estimated(OPERATORS[name](photo(side=160)), OPERATORS[name]) == 0


def test_clipping_on_a_saturated_mosaic_does_not_hide_the_noise():
    x = photo("coffee", 160)
    vivid = (x.mean(0) + 2 * (x - x.mean(0))).clip(0, 1)
    y = gsnr.simulate(vivid, OPERATORS["bayer"], 0.02).clip(0, 1)
    assert (y == 0).mean() > 0.05
    assert estimated(y, OPERATORS["bayer"]) == pytest.approx(0.02, rel=0.15)


def test_noise_that_all_channels_share_is_found():
    grey = gsnr.simulate(photo(side=160, grey=True), gsnr.Blur(SHAPE[1:], streak()), 0.02)
    assert estimated(np.stack([grey] * 3), OPERATORS["blur"]) == pytest.approx(0.02, rel=0.15)


def test_noise_is_found_in_complex_k_space():
    down, across = np.mgrid[-64:64, -64:64]
    operator = gsnr.KSpace(
        (128, 128), np.random.default_rng(0).random((128, 128)) < 12 / np.hypot(down, across + 0.1)
    )
    x = photo(side=128, grey=True, step=1, corner=(60, 160)) * np.exp(1j * down / 50)
    assert estimated(gsnr.simulate(x, operator, 0.05), operator) == pytest.approx(0.05, rel=0.15)


def test_noise_is_found_behind_an_ill_conditioned_matrix():
    blur = gsnr.Blur((24, 24), np.outer(*[np.hanning(7)] * 2))
    operator = gsnr.Matrix(30 * blur(np.eye(576).reshape(-1, 24, 24)).reshape(576, 576).T, (24, 24))
    y = gsnr.simulate(photo(side=24, grey=True), operator, 0.3)
    assert estimated(y, operator) == pytest.approx(0.3, rel=0.15)
