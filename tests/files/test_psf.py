"""Beads with a camera's faults against the PSF that they were drawn from."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.ndimage import gaussian_filter

from gsnr.errors import InputError
from gsnr.files import clean_psf, read_kernel


def radius(side, centre=(0, 0)):
    return np.hypot(*(np.indices((side, side)) - side // 2 - np.reshape(centre, (2, 1, 1))))


def bell(side, centre=(0, 0), sigma=1.5):
    return np.exp(-(radius(side, centre) ** 2) / (2 * sigma**2))


def moffat(side, centre=(0, 0)):
    return (1 + radius(side, centre) ** 2 / 9.6) ** -2.5


def shake():
    """A path that dwells at one end, so that its peak is far from its centre."""
    time = np.linspace(0, 1, 500) ** 2
    path = np.histogram2d(12 * time - 5, 4 * np.sin(5 * time), 21, [(-10.5, 10.5)] * 2)[0]
    return gaussian_filter(path, 0.6) / gaussian_filter(path, 0.6).max()


def exposed(light):
    random = np.random.default_rng(0)
    return (random.poisson(light) + random.normal(100, 2, light.shape)).round()


def transfer_error(kernel, truth):
    """The most by which the two differ in what they do to any frequency, shifts included."""
    sides = np.maximum(kernel.shape, truth.shape)
    first, second = (np.pad(one / one.sum(), (sides - one.shape)[:, None] // 2) for one in (kernel, truth))
    return np.abs(np.fft.fftn(first - second)).max()


COMPUTED = {
    "one pixel": np.ones((1, 1)),
    "box": np.ones((9, 9)),
    "row": np.ones((1, 8)),
    "disc": 1.0 * (radius(15) <= 7),
    "ring": 1.0 * (abs(radius(15) - 6.5) < 1),
    "line to the corners": np.eye(9) + np.eye(9, k=1),
    "vibration": np.diag(0.1 + np.linspace(-1, 1, 12) ** 2),
    "double image": np.array([[0.7, 0, 0, 0, 0.3]]),
    "one-sided decay": np.outer(*[0.3 ** np.arange(9)] * 2),
    "named": read_kernel("gaussian:2"),
    "truncated": bell(9, sigma=4),
    "even": bell(16, (-0.5, -0.5), 4),
    "rounded": (255 * bell(41, (0.3, -1.2), 9)).round(),
    "off centre": bell(31, (3, -2.2)),
    "moffat": moffat(41).astype(np.float32),
    "shifted moffat": moffat(11, (0.3, -1.2)),
    "negative lobes": np.outer(*[np.sinc(np.arange(-7.3, 7) / 1.3)] * 2),
    "shake": shake(),
    "volume": bell(15) * bell(15, sigma=3)[7, :, None, None],
}


@pytest.mark.parametrize("name", COMPUTED)
def test_a_computed_kernel_is_left_alone(name):
    kernel, notes = clean_psf(COMPUTED[name])
    assert_array_equal(kernel, COMPUTED[name])
    assert notes == []


def test_random_kernels_are_left_alone():
    random = np.random.default_rng(0)
    for shape in random.integers(1, 14, (100, 2)):
        kernel = random.random(shape) ** random.integers(1, 4)
        assert_array_equal(clean_psf(kernel)[0], kernel)


@pytest.mark.parametrize(
    "kernel", [bell(3), bell(4), bell(31), bell(32), moffat(41), shake(), COMPUTED["volume"]]
)
def test_the_corner_layout(kernel):
    for axes in (None, (-2, -1)):
        found, notes = clean_psf(np.fft.ifftshift(kernel, axes))
        assert_array_equal(found, kernel)
        assert notes == ["centre moved from the corners"]


@pytest.mark.parametrize("shape", [bell, moffat])
@pytest.mark.parametrize(("peak", "allowed"), [(100, 0.1), (3000, 0.02), (50000, 0.015)])
@pytest.mark.parametrize(("side", "centre"), [(31, (0, 0)), (64, (5.3, -8.4))])
def test_a_bead_gives_its_psf(shape, peak, allowed, side, centre):
    kernel, notes = clean_psf(exposed(peak * shape(side, centre)))
    assert transfer_error(kernel, shape(63)) < allowed
    assert kernel.min() >= 0
    assert notes[0].startswith("background of")


@pytest.mark.parametrize(
    "picture",
    [
        3000 * bell(31) + 100,
        exposed(3000 * bell(31)) - 100,
        (exposed(3000 * bell(31)) - 100).clip(0),
        exposed(3000 * bell(31)) + np.arange(31),
        np.fft.ifftshift(exposed(3000 * bell(31))),
        exposed(3000 * bell(11)),
    ],
    ids=["noiseless", "subtracted", "cut at zero", "uneven", "corners", "tight"],
)
def test_other_backgrounds(picture):
    assert transfer_error(clean_psf(picture)[0], bell(31)) < 0.02


def test_wings_below_the_noise_keep_most_of_their_light():
    wings = 2 * bell(65, sigma=8)
    noises = np.random.default_rng(0).normal(100, 2, (8, 65, 65))
    light = np.mean([clean_psf(1000 * bell(65) + wings + noise)[0].sum() for noise in noises])
    assert light - 1000 * bell(65).sum() > wings.sum() / 2


def test_other_beads_and_bad_pixels_go():
    picture = exposed(3000 * moffat(65, (2, 1)) + 4000 * moffat(65, (-14, 17)))
    picture[5, 7], picture[50, 50] = 65535, 0
    kernel, notes = clean_psf(picture)
    assert transfer_error(kernel, moffat(65)) < 0.02
    assert {"2 hot or dead pixels removed", "1 other spot removed"} <= set(notes)


def test_a_noisy_shake_does_not_move():
    assert transfer_error(clean_psf(exposed(5000 * np.pad(shake(), 5)))[0], shake()) < 0.02


def test_a_bead_in_a_stack():
    depth = np.exp(-((np.arange(25)[:, None, None] - [[[[12]]], [[[10]]]]) ** 2) / 12)
    kernel = clean_psf(exposed(3000 * depth[1] * bell(41, (4, -3))))[0]
    assert transfer_error(kernel, depth[0] * bell(41)) < 0.02
    assert max(kernel.shape) < 30


def test_units_do_not_matter():
    picture = exposed(3000 * bell(31))
    assert transfer_error(clean_psf(picture / 65535)[0], clean_psf(picture)[0]) < 1e-9


@pytest.mark.parametrize("kernel", [np.ones(3), np.ones((3, 3), complex), np.full((3, 3), np.nan)])
def test_what_is_no_kernel(kernel):
    with pytest.raises(InputError, match="PSF"):
        clean_psf(kernel)
