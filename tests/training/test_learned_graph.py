import numpy as np
import oracle
import pytest
import torch

import gsnr
from gsnr.training.learned_graph import KINDS, Factor, soft_coverage

SHAPE = (8, 8)
OPERATOR, NULL = gsnr.Downsample(SHAPE, 2, "box"), oracle.null_basis(oracle.box(SHAPE, 2))
# The variance differs from pixel to pixel, so that even a diagonal matrix has something to learn.
PICTURES = oracle.smooth_pictures(200, SHAPE) * np.linspace(0.2, 1, 8)
UNSEEN = (PICTURES - PICTURES.mean(0)).reshape(200, -1) @ NULL
COVARIANCE = UNSEEN.T @ UNSEEN / np.square(UNSEEN).sum()


@pytest.mark.parametrize("moved", [0.0, 0.3], ids=["tied start", "generic"])
@pytest.mark.parametrize(("kind", "size"), [*((kind, None) for kind in KINDS), ("dense", 8)])
def test_the_gradient_matches_finite_differences(kind, size, moved):
    factor, generator = Factor(kind, SHAPE, size, 0), torch.Generator().manual_seed(0)
    offset, direction = torch.randn(2, len(factor.theta), generator=generator, dtype=torch.float64)
    start = factor.theta.detach() + moved * offset

    def coverage(step):
        factor.theta.data = start + step * direction
        return soft_coverage(
            factor.restricted(torch.tensor(NULL.T)), torch.tensor(COVARIANCE), torch.arange(4, 45, 5)
        )

    coverage(0).backward()
    slope = (coverage(1e-5) - coverage(-1e-5)).item() / 2e-5
    assert abs(slope) > 1e-5
    assert (factor.theta.grad @ direction).item() == pytest.approx(slope, rel=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_coverage_rises_and_stays_under_the_principal_components(kind):
    graph = gsnr.learn_graph(PICTURES, OPERATOR, kind, steps=40)
    assert np.linalg.eigvalsh(graph.matrix)[0] > 0
    np.testing.assert_allclose(graph.ceiling, np.linalg.eigvalsh(COVARIANCE)[::-1].cumsum()[graph.cuts - 1])
    assert (graph.coverage <= graph.ceiling + 1e-12).all()
    assert graph.coverage.mean() > (graph.ceiling.mean() - 0.01 if kind == "dense" else 0.6)  # chance is 0.5
    energy = np.square(gsnr.null_modes(OPERATOR, graph, None).analyze(PICTURES - PICTURES.mean(0))).sum(0)
    np.testing.assert_allclose(energy.cumsum()[graph.cuts - 1] / energy.sum(), graph.coverage, atol=0.02)


def test_each_kind_keeps_its_structure():
    diagonal, circulant, block = (
        gsnr.learn_graph(PICTURES, OPERATOR, kind, steps=3).matrix for kind in KINDS[1:]
    )
    assert np.array_equal(diagonal != 0, np.eye(64))
    assert np.array_equal(block != 0, np.kron(np.eye(8), np.ones((8, 8))))
    cube = circulant.reshape(8, 8, 8, 8)
    np.testing.assert_allclose(np.roll(cube, (1, 3, 1, 3), (0, 1, 2, 3)), cube, atol=1e-12)


@pytest.mark.parametrize("operator", [gsnr.Bayer((3, 4, 6)), gsnr.Downsample((3, 4, 6), 2)], ids=repr)
def test_colour_in_any_units(operator):
    pictures = oracle.smooth_pictures(50, operator.shape)
    plain, scaled = (gsnr.learn_graph(unit * pictures, operator, "block", steps=3) for unit in (1, 2000))
    np.testing.assert_allclose(plain.matrix, scaled.matrix, atol=1e-6)
    assert len(gsnr.null_modes(operator, plain, int(plain.cuts[-1]))) < operator.nullity


def test_refusals():
    with pytest.raises(gsnr.TooLargeError, match="plate"):
        gsnr.learn_graph(None, gsnr.Downsample((1024, 1024), 4))
    for pictures, options, cause in [
        (PICTURES, {"kind": "sparse"}, "circulant"),
        (PICTURES, {"kind": "block", "size": 7}, "divide"),
        (PICTURES, {"steps": 0}, "positive"),
        (PICTURES[0], {}, "differ"),
        (PICTURES * np.nan, {}, "finite"),
        (PICTURES[:, :4], {}, "shape"),
    ]:
        with pytest.raises(gsnr.InputError, match=cause):
            gsnr.learn_graph(pictures, OPERATOR, **options)
