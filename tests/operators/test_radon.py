"""Tomography in Python, against scikit-image."""

import pickle

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.optimize import nnls
from skimage.data import shepp_logan_phantom
from skimage.transform import iradon, radon, resize
from tomograms import SIDE, decibels, phantom, sinogram

import gsnr
from gsnr.sensors import transmission

SPARSE, DENSE = np.arange(0, 180, 12.0), np.arange(0, 180, 1.5)


@pytest.mark.parametrize("side", [48, 49])
def test_it_projects_as_scikit_image_does(side):
    x, angles = ndimage.gaussian_filter(phantom(side), 1.5), [0, 17, 45, 90, 133.3, 200, -40]
    x = x * (np.hypot(*np.indices(x.shape) - side // 2) < side // 2)
    expected = radon(x, angles).T
    assert abs(gsnr.Radon(x.shape, angles)(x) - expected).max() < 0.01 * expected.max()


def test_the_pseudo_inverse_is_as_good_as_filtered_back_projection():
    y = sinogram(DENSE)
    assert decibels(gsnr.Radon((SIDE, SIDE), DENSE).pinv(y)) > decibels(iradon(y.T, DENSE))


def test_the_damped_projector_keeps_what_lies_between_the_views():
    operator = gsnr.Radon((SIDE, SIDE), SPARSE)
    a, b = np.random.default_rng(0).standard_normal((2, SIDE, SIDE))
    unseen = operator.project_null(a)
    assert np.vdot(unseen, b) == pytest.approx(np.vdot(a, operator.project_null(b)), abs=0.01)
    assert np.linalg.norm(operator(unseen)) < 0.1 * np.linalg.norm(operator(a))
    assert np.vdot(unseen, a) / a.size == pytest.approx(1 - len(SPARSE) / SIDE, abs=0.05)
    assert np.array_equal(pickle.loads(pickle.dumps(operator))(a), operator(a))


@pytest.mark.parametrize(
    "angles",
    [SPARSE, np.arange(0, 120, 2.0), np.arange(0, 360, 17.0), np.random.default_rng(0).uniform(0, 180, 24)],
    ids=["sparse", "limited", "full turn", "irregular"],
)
def test_few_views_restore_far_better_than_filtered_back_projection(angles):
    y = sinogram(angles, noise=0.01)
    result = gsnr.restore(y, gsnr.Radon((SIDE, SIDE), angles))
    assert decibels(result.image) > decibels(iradon(y.T, angles)) + 6
    assert result.image.min() >= 0
    assert result.noise == pytest.approx(0.01, rel=0.7)


def test_units_do_not_matter_and_negative_densities_survive():
    operator, y = gsnr.Radon((SIDE, SIDE), SPARSE), sinogram(SPARSE, noise=0.01)
    x = gsnr.restore(y, operator, steps=5).image
    assert abs(gsnr.restore(2000 * y, operator, steps=5).image / 2000 - x).max() < 0.02 * x.max()
    assert decibels(-gsnr.restore(-y, operator, steps=5).image) > 20


def test_weights_from_the_counts_help_behind_dense_matter():
    counts = np.random.default_rng(0).poisson(3000 * np.exp(-3 * sinogram(DENSE)))
    y, operator = -np.log(counts / 3000), gsnr.Radon((SIDE, SIDE), DENSE)
    plain, weighted = (
        decibels(gsnr.restore(y, operator, sensor=gsnr.Sensor(transmission=on)).image / 3)
        for on in (False, True)
    )
    assert weighted > plain + 0.3


def test_the_term_can_be_asked_for():
    y, operator = sinogram(SPARSE, noise=0.01), gsnr.Radon((SIDE, SIDE), SPARSE)
    plain, held = (gsnr.restore(y, operator, steps=3, **more) for more in ({}, {"gamma_graph": 1.0}))
    start = gsnr.restore(y, operator, solver="none").image
    apart = [np.linalg.norm(operator.project_null(one.image - start)) for one in (plain, held)]
    assert apart[1] < 0.7 * apart[0]


@pytest.mark.parametrize("angles", [SPARSE, DENSE, np.arange(0, 360, 7.0)], ids=["sparse", "half", "full"])
def test_the_centre_is_found(angles):
    assert gsnr.find_centre(sinogram(angles, noise=0.01), angles) == SIDE // 2
    y = np.pad(sinogram(angles, shift=0.4, noise=0.01), ((0, 0), (3, 20)))
    assert gsnr.find_centre(y, angles) == pytest.approx(SIDE // 2 + 3.4, abs=0.15)


def test_the_centre_is_found_when_half_the_object_is_out_of_view():
    angles = np.arange(0, 360, 3.0)
    assert gsnr.find_centre(sinogram(angles, noise=0.01)[:, 22:], angles) == pytest.approx(10, abs=0.3)


def test_stripes_go_but_a_centred_tube_stays():
    radius, random = np.hypot(*np.indices((128, 128)) - 64), np.random.default_rng(0)
    tube = ndimage.gaussian_filter((abs(radius - 40) < 2) * 0.02 + (radius < 1.5) * 0.05, 0.7) * (radius < 64)
    y = radon(tube, DENSE).T + random.normal(0, 0.005, (len(DENSE), 128))
    assert abs(transmission.without_stripes(y, 64)[0] - y).max() < 0.01
    faulty = y.copy()
    faulty[:, [10, 50, 90]] += [0.05, -0.08, 0.04]
    faulty[30:70, 77] = faulty[60:100, 54] = 2  # nearly opposite, as the walls of a tube are
    cleaned, dead = transmission.without_stripes(faulty, 64)
    assert dead == 2
    assert abs((cleaned - y).mean(0)).max() < 0.012


@pytest.mark.parametrize("name", ["skull", "capillary"])
def test_a_wall_that_lingers_on_one_pixel_is_no_stripe(name):
    radius = np.hypot(*(np.indices((512, 512)) - np.reshape([262, 253], (2, 1, 1))))
    x = resize(shepp_logan_phantom() if name == "skull" else 1.0 * (abs(radius - 192) < 4), (128, 128))
    y = radon(x / 30, DENSE).T
    cleaned, dead = transmission.without_stripes(y, 64)
    assert dead == 0
    assert abs(cleaned - y).max() < 0.01 * y.max()


def test_the_data_step_among_nonnegative_pictures_is_near_scipys():
    operator, x = gsnr.Radon((12, 12), [0, 50, 100, 140]), np.random.default_rng(0).normal(size=(12, 12))
    matrix, y = operator(np.eye(144).reshape(-1, 12, 12)).reshape(144, -1).T, operator(x.clip(0)[::-1].copy())
    exact = nnls(np.vstack([matrix, np.eye(144)]), np.concatenate([y.ravel(), x.ravel()]))[0].reshape(12, 12)
    arguments = torch.tensor(x)[None], torch.tensor(y)[None], 1.0
    ours, clamped = operator.nonnegative_prox(*arguments), operator.data_prox(*arguments).clamp_min(0)
    assert np.linalg.norm(ours[0].numpy() - exact) < 0.6 * np.linalg.norm(clamped[0].numpy() - exact)


def test_mistakes_are_named():
    for arguments, cause in [
        ((np.deg2rad(SPARSE),), "radians"),
        (([0, np.nan],), "NaN"),
        ((np.ones((4, 2)),), "one real number for each view"),
        ((SPARSE, 70), "off the detector"),
    ]:
        with pytest.raises(gsnr.InputError, match=cause):
            gsnr.Radon((SIDE, SIDE), *arguments)
    with pytest.raises(gsnr.TooLargeError, match="GiB"):
        gsnr.Radon((30_000, 30_000), np.arange(100_000))
