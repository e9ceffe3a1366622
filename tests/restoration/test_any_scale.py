"""Scales that are no whole number, against Pillow."""

import pickle

import numpy as np
import pytest
import scipy.ndimage
from photos import decibels, photo, streak
from PIL import Image

import gsnr
from gsnr.files import Picture, read_picture, write_picture
from gsnr.linalg import executor
from gsnr.models.model import shipped_model

CLASSIC = {"model": "none", "denoiser": "tv"}


def resized(x, sides, how=Image.Resampling.BICUBIC):
    planes = np.asarray(x, np.float32).reshape(-1, *x.shape[-2:])
    small = [Image.fromarray(plane).resize(sides[::-1], how) for plane in planes]
    return np.reshape(small, (*x.shape[:-2], *sides))


@pytest.mark.parametrize(
    ("sides", "scale", "measured"),
    [((30, 45), 1.5, (20, 30)), ((32, 47), 1.5, (21, 31)), ((52, 8), 2.5, (21, 3)), ((12, 3), 1.1, (11, 3))],
)
def test_the_operator_is_pillows_resize(sides, scale, measured):
    x, operator = np.random.default_rng(0).random((3, *sides)), gsnr.Downsample((3, *sides), scale)
    np.testing.assert_allclose(operator(x), resized(x, measured), atol=1e-6)
    np.testing.assert_allclose(operator(operator.project_null(x)), 0, atol=1e-9)
    assert gsnr.dot_test(operator) < 1e-5


def test_a_box_takes_each_pixels_share_of_its_area():
    x = np.random.default_rng(0).random((10, 15))
    means = x.repeat(2, 0).repeat(2, 1).reshape(4, 5, 6, 5).mean((1, 3))
    np.testing.assert_allclose(gsnr.Downsample(x.shape, 2.5, "box")(x), means)


@pytest.mark.parametrize("scale", [2, 1.5])
def test_it_travels_to_a_worker(scale):
    x, operator = photo(side=12), gsnr.Downsample((3, 12, 12), scale)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(operator))(x), operator(x))


@pytest.mark.parametrize(
    ("scale", "options"), [(1.5, {}), (2.5, {}), (1.5, {"denoiser": shipped_model("denoiser")})]
)
def test_it_beats_lanczos_and_fits_the_data(scale, options):
    x = photo(side=62)
    operator = gsnr.Downsample(x.shape, scale)
    y = resized(x, operator.measured_shape[1:])
    image = gsnr.restore(y, operator, **options).image
    assert decibels(image, x) > decibels(resized(y, (62, 62), Image.Resampling.LANCZOS), x) + 0.5
    assert abs(resized(image, y.shape[1:]) - y).max() < 2e-3


def test_a_lopsided_blur_is_undone_too():
    x, psf = photo(side=75, grey=True), streak()
    y = resized(scipy.ndimage.convolve(x, psf / psf.sum()), (50, 50))
    sampler = gsnr.Downsample(x.shape, 1.5)
    known, unknown = (gsnr.restore(y, one).image for one in (gsnr.Blurred(sampler, psf), sampler))
    assert decibels(known, x) > decibels(unknown, x) + 2


@pytest.mark.parametrize("kernel", ["bicubic", "box", np.outer([1, 2, 1], [1, 2, 1])])
def test_nothing_shifts_in_any_tile(kernel, monkeypatch):
    monkeypatch.setattr(executor, "TILE", 64)
    monkeypatch.setattr(executor, "_TILE_PER_MARGIN", 1)
    rows, columns = np.indices((152, 227))  # 101 and 151 times 1.5 are no whole numbers
    spots = [(20.3, 30.6), (130.5, 200.2)]
    x = sum(np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / 18) for row, column in spots)
    operator = gsnr.Downsample(x.shape, 1.5, kernel)
    result = gsnr.restore(operator(x), operator, noise=0, steps=2, **CLASSIC)
    assert int(result.choices["tiles"]) > 1
    for spot in spots:
        near = np.hypot(rows - spot[0], columns - spot[1]) < 14
        np.testing.assert_allclose(scipy.ndimage.center_of_mass(result.image * near), spot, atol=0.02)


@pytest.mark.parametrize(
    "options",
    [
        "--error-bars bars.npy --report page.html",
        "--kernel auto --denoiser tv --model none",
        "--blur auto --save-psf psf.npy --denoiser tv --model none",
        "--kernel gaussian:1 --blur disc:1 --denoiser tv --model none",
    ],
)
def test_the_command_rounds_the_sides(command, options):
    pixels = photo(side=23)[None, :, :21]
    write_picture("a.png", Picture(pixels, np.dtype(np.uint8), alpha=pixels[:, :1]))
    command(f"restore a.png -o big.png --scale 1.5 {options}")
    big = read_picture("big.png")
    assert big.pixels.shape[2:] == big.alpha.shape[2:] == (32, 34)
    assert np.corrcoef(big.pixels.ravel(), resized(pixels[0], (32, 34)).ravel())[0, 1] > 0.7


def test_simulating_crops_to_a_size_that_comes_back(command):
    np.save("truth.npy", photo(side=26, grey=True)[:, :25])
    assert "25x25, cropped from 26x25" in command("simulate truth.npy -o y.npy --scale 2.5")
    assert np.load("y.npy").shape == (10, 10)
