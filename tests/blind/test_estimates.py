"""Blurs made with SciPy, found again with no hint."""

import numpy as np
import pytest
import skimage.data
import tifffile
import torch
from PIL import Image
from scipy import ndimage, signal

import gsnr
from gsnr.blind.check import correction
from gsnr.files import read_kernel
from gsnr.linalg.resampling import warped

SCENE = skimage.data.camera()[70:230, 170:330] / 255
RADIUS = np.hypot(*np.mgrid[-8:9, -8:9])
HOOK = np.zeros((13, 13))
HOOK[2, 2:9] = HOOK[range(2, 11), np.linspace(8, 11, 9).round().astype(int)] = 1
HOOK = ndimage.gaussian_filter(HOOK, 0.4)


def bell(sigma):
    return np.exp(-((RADIUS / sigma) ** 2) / 2)


def disc(radius):
    return (radius + 0.5 - RADIUS).clip(0, 1)


def blurred(x, psf, noise=0.003):
    return ndimage.convolve(x, psf / psf.sum()) + np.random.default_rng(0).normal(0, noise, x.shape)


def likeness(found, true):
    """The correlation at the best whole shift."""
    return signal.correlate(found, true).max() / np.linalg.norm(found) / np.linalg.norm(true)


def gain(result, y, x=SCENE):
    return gsnr.psnr(result.image, x) - gsnr.psnr(y, x)


@pytest.mark.parametrize(
    ("psf", "word", "least"), [(HOOK, "shake", 0.8), (disc(4), "defocus", 0.98), (bell(2), "smooth", 0.98)]
)
def test_each_kind_of_blur_is_found(psf, word, least):
    y = blurred(SCENE, psf)
    result = gsnr.restore(y, gsnr.Blur(y.shape, "auto"), effort="fast")
    assert word in result.choices["blur"]
    assert likeness(result.psf, psf) > least
    shifts = (np.roll(result.image, (a, b), (0, 1)) for a in range(-4, 5) for b in range(-4, 5))
    inside = np.s_[8:-8, 8:-8]
    assert max(gsnr.psnr(x[inside], SCENE[inside]) for x in shifts) > gsnr.psnr(y[inside], SCENE[inside]) + 3


@pytest.mark.parametrize(
    "y", [SCENE, np.random.default_rng(0).random((96, 96)), np.ones((80, 80)), SCENE[:20]]
)
def test_without_a_blur_to_find_the_picture_comes_back(y):
    result = gsnr.restore(y, gsnr.Blur(y.shape, "auto"))
    np.testing.assert_array_equal(result.image, y)
    assert result.choices["blur"].startswith("none") and result.psf.tolist() == [[1]]


def field(shape, psf, count):
    random, x = np.random.default_rng(1), np.zeros(shape)
    x[*(random.integers(side, size=count) for side in shape)] = 10 ** random.uniform(4.3, 5.5, count)
    return random.poisson(signal.fftconvolve(x, psf / psf.sum(), "same").clip(0) + 100).astype(float)


def test_stars_give_their_own_psf_and_saturated_ones_do_not_count():
    psf = (1 + np.hypot(*np.mgrid[-12:13, -12:13] / [[[3]], [[2]]]) ** 2) ** -2.5
    found = gsnr.estimate_psf(field((256, 256), psf, 30).clip(0, 12_000))
    assert likeness(found, psf) > 0.995


def test_beads_give_a_3d_psf_through_the_command(command):
    psf = np.exp(-np.sum((np.mgrid[-6:7, -6:7, -6:7].T / [1.8, 1.1, 1.1]) ** 2, -1).T / 2)
    tifffile.imwrite("y.tif", np.uint16(field((32, 64, 64), psf, 16)), imagej=True, metadata={"axes": "ZYX"})
    said = command("restore y.tif -o x.tif --blur auto --save-psf psf.tif --steps 1")
    assert "beads" in said
    assert likeness(tifffile.imread("psf.tif"), psf) > 0.99
    assert tifffile.imread("x.tif").max() > 1.5 * tifffile.imread("y.tif").max()


def test_a_cameras_jpeg_is_deblurred_in_its_light(command):
    x = skimage.data.astronaut()[30:190, 150:310] / 255
    light = np.dstack([blurred(plane, disc(3.5), 0.001) for plane in np.moveaxis(1.3 * x**2.2, -1, 0)])
    Image.fromarray(np.uint8(light.clip(0, 1) ** (1 / 2.2) * 255 + 0.5)).save("y.jpg", quality=92)
    said = command("restore y.jpg -o x.png --blur auto --save-psf psf.npy --report x.html --effort fast")
    assert "linear light" in said
    assert likeness(np.load("psf.npy"), disc(3.5)) > 0.9
    truth, (before, after) = (
        (1.3 ** (1 / 2.2) * x).clip(0, 1),
        (np.asarray(Image.open(n)) / 255 for n in ("y.jpg", "x.png")),
    )
    assert np.mean((after - truth) ** 2) < 0.7 * np.mean((before - truth) ** 2)
    with open("x.html") as page:
        assert "<h3>PSF</h3>" in page.read()


def test_a_soft_reduction_gets_its_kernel_and_a_sharp_one_keeps_bicubic():
    x = skimage.data.camera()[60:236, 160:336] / 255
    bicubic, auto = gsnr.Downsample(x.shape, 2), gsnr.Downsample(x.shape, 2, "auto")
    y = bicubic(ndimage.gaussian_filter(x, 3))
    assert gain(gsnr.restore(y, auto, effort="fast"), gsnr.restore(y, bicubic, effort="fast").image, x) > 1
    np.testing.assert_array_equal(
        *(gsnr.restore(bicubic(x), one, effort="fast").image for one in (auto, bicubic))
    )


@pytest.mark.parametrize(
    ("true", "stated", "words"),
    [
        (bell(1.5), bell(1.85), "narrower"),
        (disc(4), disc(3.3), "wider"),
        (read_kernel("motion:13,30"), read_kernel("motion:13,23"), "anticlockwise"),
    ],
)
def test_a_wrong_psf_is_corrected_unless_it_is_fixed(true, stated, words):
    y, operator = blurred(SCENE, true), gsnr.Blur(SCENE.shape, stated)
    checked, fixed = (gsnr.restore(y, operator, fixed_psf=one, effort="fast") for one in (False, True))
    assert words in checked.choices["blur"] and "blur" not in fixed.choices
    assert likeness(checked.psf, true) > 0.96
    assert gain(checked, fixed.image) > 1


def track(factor=1.0, angle=0.0):
    """A curved shake, drawn afresh at each size and angle."""
    along = np.linspace(-1, 1, 2000)
    path = 7 * along + 4j * (along**2 - 1 / 3) + 1j * along**3
    path = path * factor * np.exp(1j * np.radians(angle))
    rows, columns = (
        np.exp(-((np.arange(-11, 12)[:, None] - at) ** 2) / 0.6) for at in (-path.imag, path.real)
    )
    return rows @ columns.T / (rows @ columns.T).sum()


@pytest.mark.parametrize(("factor", "angle"), [(0.88, 0), (1, 6), (1.12, -8), (0.8, 5)])
def test_the_width_and_angle_of_a_shake_are_found_closely(factor, angle):
    y = torch.from_numpy(blurred(SCENE, track())).float()
    found = correction(torch.from_numpy(track(factor, angle)), y, y > 2)
    assert found.certain
    assert found.factor * factor == pytest.approx(1, abs=0.025)
    assert found.angle == pytest.approx(-angle, abs=2)
    assert likeness(found.psf.numpy(), track()) > 0.97


def test_a_widened_streak_is_made_thin_again():
    true, stated = (read_kernel(f"motion:{length},30") for length in (15, 12))
    y = torch.from_numpy(blurred(SCENE, true, 0.002)).float()
    found = correction(torch.from_numpy(stated), y, y > 2)
    only_widened = warped(torch.from_numpy(stated), found.factor, found.angle)
    assert 1 - likeness(found.psf.numpy(), true) < 0.7 * (1 - likeness(only_widened.numpy(), true))


def test_a_right_psf_is_left_alone_and_a_narrow_gaussian_is_only_reported():
    assert "blur" not in gsnr.restore(blurred(SCENE, HOOK), gsnr.Blur(SCENE.shape, HOOK), steps=1).choices
    result = gsnr.restore(blurred(SCENE, bell(2)), gsnr.Blur(SCENE.shape, bell(1.6)), steps=1)
    assert "kept as stated" in result.choices["blur"]
    np.testing.assert_allclose(result.psf, bell(1.6) / bell(1.6).sum())


def test_named_shapes_have_their_moments():
    def spread(kernel):
        at = (np.indices(kernel.shape).T - np.array(kernel.shape) // 2).T.reshape(2, -1)
        assert kernel.sum() == pytest.approx(1) and at @ kernel.ravel() == pytest.approx([0, 0], abs=1e-9)
        return at * kernel.ravel() @ at.T

    np.testing.assert_allclose(spread(read_kernel("disc:6.3")), np.eye(2) * (6.3**2 / 4 + 1 / 12), atol=0.05)
    along = np.array([-0.5, 0.75**0.5])  # rows count downwards
    expected = np.outer(along, along) * 20**2 / 12 + np.eye(2) / 6
    np.testing.assert_allclose(spread(read_kernel("motion:20,30")), expected, atol=0.05)
    assert read_kernel("motion:8").shape == (1, 9)


def test_what_cannot_be_done_is_refused(command):
    np.save("x.npy", SCENE)
    command.refuses("simulate x.npy -o y.npy --blur auto", "give the PSF")
    command.refuses("restore x.npy -o y.npy --scale 2 --save-psf psf.tif", "--blur")
    command.refuses("restore x.npy -o y.npy --blur auto --save-psf psf.png", "floats")
    command.refuses("restore x.npy -o y.npy --blur motion:9,up", "motion:15,30")
