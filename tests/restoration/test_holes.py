import pytest
import torch
from numpy.testing import assert_allclose
from scipy.sparse import diags_array, kronsum
from scipy.sparse.linalg import spsolve

import gsnr
from gsnr.restoration.holes import fill_holes


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def test_plain_sky_in_a_corner():
    truth = torch.where(torch.arange(96)[:, None] < 56, 0.9, 0.3 * noise(1, 96, 96))
    known = torch.ones(96, 96, dtype=torch.bool)
    known[:48, :48] = False
    restored = gsnr.restore(truth * known, gsnr.Mask(truth.shape, known), noise=0).image
    filled = fill_holes(restored, known)
    assert_allclose(filled[:, ~known], 0.9, atol=1e-3)
    assert torch.equal(filled[:, known], restored[:, known])


@pytest.mark.parametrize("unit", [1e-6, 1, 6e4])
def test_the_depths_solve_laplaces_equation(unit):
    picture, known = noise(61, 75) + torch.linspace(0, 3, 75), torch.ones(61, 75, dtype=torch.bool)
    known[11:, 20:67] = False
    steps = (diags_array([-1.0, 1.0], offsets=[0, 1], shape=(side - 1, side)) for side in (75, 61))
    laplacian, hole = kronsum(*(step.T @ step for step in steps)).tocsr(), ~known.numpy().ravel()
    expected = picture.numpy().ravel().astype(float)
    expected[hole] = spsolve(laplacian[hole][:, hole], -laplacian[hole][:, ~hole] @ expected[~hole])
    found = fill_holes(unit * picture, known) / unit
    assert_allclose(found[27:, 36:51], expected.reshape(61, 75)[27:, 36:51], atol=2e-3)


def test_scattered_pixels_and_scratches_are_left_to_the_solver():
    picture, known = noise(3, 96, 96), noise(96, 96) < 0.1
    known[40:46] = False
    assert fill_holes(picture, known) is picture


def test_each_channel_may_have_its_own_holes():
    picture, known = torch.complex(noise(2, 2, 40, 40), noise(2, 2, 40, 40)), torch.ones(2, 40, 40)
    known[1, 5:, 5:] = 0
    filled = fill_holes(picture, known)
    assert torch.equal(filled[:, 0], picture[:, 0])
    assert_allclose(filled[:, 1, 25:, 25:], 0.5 + 0.5j, atol=0.15)
