import numpy as np
import pytest
from photos import photo
from skimage.metrics import structural_similarity

import gsnr


def test_a_constant_error_of_a_tenth_is_twenty_decibels():
    assert gsnr.psnr(np.full((4, 5), 0.4), np.full((4, 5), 0.3)) == pytest.approx(20)
    assert gsnr.psnr(np.full((4, 5), 102.0), np.full((4, 5), 76.5), peak=255) == pytest.approx(20)


def test_ssim_is_scikit_images():
    truth = photo(side=(91, 40)).astype(float)
    estimate = (truth + 0.05 * np.random.default_rng(0).normal(size=truth.shape)).clip(0, 1)
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 0, "data_range": 1}
    assert gsnr.ssim(estimate, truth) == pytest.approx(
        structural_similarity(estimate, truth, **options), abs=1e-5
    )


def test_noise_is_seeded_and_only_where_something_is_measured():
    sampled = np.random.default_rng(0).random((64, 64)) < 0.5
    operator, x = gsnr.KSpace((64, 64), sampled), np.zeros((64, 64))
    y = gsnr.simulate(x, operator, 0.1, seed=3)
    assert not y[~sampled].any()
    assert (y[sampled].real.std(), y[sampled].imag.std()) == pytest.approx((0.1, 0.1), rel=0.05)
    assert np.array_equal(y, gsnr.simulate(x, operator, 0.1, seed=3))
    assert not np.array_equal(y, gsnr.simulate(x, operator, 0.1, seed=4))
