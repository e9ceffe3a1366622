"""`effort`, and the picture's own graph."""

import numpy as np
import pytest
import skimage.data
import torch
from photos import decibels, photo

import gsnr
from gsnr.graphs.patches import PatchSmoother
from gsnr.linalg.executor import Executor
from gsnr.restoration import own_graph

BRICKS = np.float32(skimage.data.brick()[100:196, 100:196] / 255)
SCATTERED = gsnr.Mask(BRICKS.shape, np.random.default_rng(0).random(BRICKS.shape) < 0.3)


def test_the_smoother_is_that_of_a_laplacian():
    """It keeps flat pictures, and has eigenvalues between 0 and 1."""
    x = torch.tensor(photo(side=12)[:1]).double()
    smoother = PatchSmoother(x, 0.05)
    matrix = torch.stack(
        [smoother(unit).flatten() for unit in torch.eye(144).double().view(144, 1, 12, 12)], 1
    )
    np.testing.assert_allclose(matrix.sum(1), 1)
    values = np.linalg.eigvals(matrix)
    assert values.real.min() > -1e-3 and abs(values).max() < 1 + 1e-3
    assert values.real.mean() < 0.5


def test_more_effort_restores_a_repeating_picture_better():
    fast, default, best = (
        gsnr.restore(SCATTERED(BRICKS), SCATTERED, effort=effort) for effort in ("fast", "default", "best")
    )
    assert len(fast.history) == len(default.history) / 2
    assert decibels(fast.image, BRICKS) < decibels(default.image, BRICKS) < decibels(best.image, BRICKS) - 0.3
    assert "own" in best.choices["graph"]


def test_fast_is_one_pass_of_a_predictor():
    x, operator = photo(side=96), gsnr.Downsample((3, 96, 96), 2)
    fast, default = (gsnr.restore(operator(x), operator, effort=effort) for effort in ("fast", "default"))
    assert default.history and not fast.history
    assert decibels(fast.image, x) > decibels(default.image, x) - 1


def test_a_mosaic_takes_one_pass_and_gains_from_turned_ones():
    x, operator = photo(side=96), gsnr.Bayer((3, 96, 96), "GRBG")
    default, best = (gsnr.restore(operator(x), operator, effort=effort) for effort in ("default", "best"))
    assert not default.history and "graph" not in best.choices
    assert decibels(best.image, x) > decibels(default.image, x) + 0.02


def test_the_own_graph_helps_tv_too_and_in_tiles(monkeypatch):
    def score(**options):
        return decibels(gsnr.restore(SCATTERED(BRICKS), SCATTERED, denoiser="tv", **options).image, BRICKS)

    whole = score(graph="own")
    monkeypatch.setattr(own_graph, "_TILES", Executor(margin=8, tile=40))
    assert score() + 1 < score(graph="own") == pytest.approx(whole, abs=0.5)


def test_an_unknown_effort_is_refused():
    with pytest.raises(gsnr.InputError, match="fast, default"):
        gsnr.restore(BRICKS, effort="slow")
