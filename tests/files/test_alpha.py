import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

import gsnr
from gsnr.files import Picture, bled, has_outline, read_kernel, with_restored_alpha

RADIUS = np.hypot(*np.mgrid[-23.5:24, -23.5:24])
DISC = (14.5 - RADIUS).clip(0, 1).astype(np.float32)
YELLOW = np.float32([0.9, 0.8, 0.2])[:, None, None]


def sticker(alpha):
    return Picture((YELLOW * (alpha > 0))[None], np.dtype(np.uint8), alpha[None, None])


def restored(picture, operator):
    result = picture.with_pixels(gsnr.restore(bled(picture).pixels, operator(3)).image)
    return with_restored_alpha(result, gsnr.restore(picture.alpha, operator(1)).image)


def blur(channels):
    return gsnr.Blur((channels, 48, 48), read_kernel("gaussian:1.5"))


@pytest.mark.parametrize("hidden", [0, 1, np.nan])
def test_hidden_values_do_not_matter_and_visible_ones_stay(hidden):
    pixels = np.random.default_rng(0).uniform(0.4, 0.6, (1, 3, 47, 45))
    alpha = DISC[None, None, :47, :45]
    found = bled(Picture(np.where(alpha > 0, pixels, hidden), alpha=alpha)).pixels
    assert_allclose(found, 0.5, atol=0.1)
    assert_array_equal(found[..., alpha[0, 0] > 0.25], pixels[..., alpha[0, 0] > 0.25])


@pytest.mark.parametrize("opacity", [0, 0.1, 1])
def test_an_even_opacity_needs_nothing(opacity):
    picture = sticker(np.full((4, 4), opacity, np.float32))
    assert bled(picture) is picture
    assert not has_outline(picture)


def test_enlarging_leaves_no_fringe_and_no_stripes():
    small = DISC.reshape(24, 2, 24, 2).mean((1, 3))
    result = restored(sticker(small), lambda channels: gsnr.Downsample((channels, 48, 48), 2, "box"))
    assert (abs(result.pixels - YELLOW) * result.alpha).max() < 2 / 255
    assert_array_equal(result.alpha[0, 0][abs(RADIUS - 14) > 3], DISC[abs(RADIUS - 14) > 3])


def test_a_blurred_outline_is_sharpened():
    soft = (255 * gaussian_filter(DISC, 1.5)).round() / 255
    result = restored(sticker(soft), blur)
    assert np.std(result.alpha - DISC) < np.std(soft - DISC) / 2
    assert (abs(result.pixels - YELLOW) * result.alpha).max() < 2 / 255


def test_an_outline_that_was_cut_after_the_blur_stays():
    assert_array_equal(restored(sticker(DISC), blur).alpha[0, 0], DISC)
