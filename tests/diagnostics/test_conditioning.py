"""The Hessian's closed-form spectrum, and what section 4.3 of the GSNR paper gets wrong about it."""

import numpy as np
import oracle
import pytest
import torch

import gsnr
from gsnr.diagnostics.conditioning import conditioning, data_conditioning, measured_range
from gsnr.modes.spectrum import Spectrum
from gsnr.predictors.field import FieldMean
from gsnr.solvers.driver import run
from gsnr.solvers.pnp import PGD

BOX = gsnr.Downsample((16, 16), 4, "box")
TRUTH = torch.from_numpy(oracle.smooth_pictures(1, (16, 16)))
GAUSSIAN = np.random.default_rng(0).standard_normal((12, 48))
KNOWN = np.random.default_rng(0).random((7, 9)) < 0.4


def graph_problem(gamma_graph, form="null"):
    return gsnr.Problem(
        gsnr.Fidelity(BOX, BOX(TRUTH)), gsnr.Penalty(BOX, gsnr.Grid(), gamma_graph=gamma_graph, form=form)
    )


def descend(problem, x, steps, step=None):
    return run(PGD(lambda v, _: v, [0.0] * steps, step), problem, x, -1).x


@pytest.mark.parametrize(
    "weights", [(0, 0, 0.1), (9, 1, 0.1), (9, 0.01, 1), (9, 500, 0.001), (9, 1, 0), (None, 1, 0)]
)
@pytest.mark.parametrize(
    ("operator", "matrix"),
    [
        (gsnr.Downsample((9, 12), 3), oracle.bicubic((9, 12), 3)),
        (gsnr.Matrix(GAUSSIAN, (6, 8)), GAUSSIAN),
        (gsnr.Mask((7, 9), KNOWN), oracle.mask((7, 9), KNOWN)),
    ],
)
def test_the_closed_form_is_the_hessians_spectrum(operator, matrix, weights):
    values, modes = oracle.null_modes(matrix, oracle.grid(operator.shape))
    p, gamma, gamma_graph = len(values) if weights[0] is None else weights[0], *weights[1:]
    hessian = (
        matrix.T @ matrix + gamma * modes[:, :p] @ modes[:, :p].T + gamma_graph * (modes * values) @ modes.T
    )
    least, largest = np.linalg.eigvalsh(hessian)[[0, -1]]
    found = conditioning(Spectrum(operator), p, gamma, gamma_graph)
    assert (found.least.value, found.largest.value) == pytest.approx((least, largest), abs=1e-9)
    assert found.least.proven or isinstance(operator, gsnr.Matrix)
    assert found.rate() == pytest.approx(np.linalg.norm(np.eye(len(hessian)) - found.best_step * hessian, 2))


def test_an_unfinished_search_is_marked_as_sampled():
    matrix = np.random.default_rng(0).standard_normal((60, 64))
    least = measured_range(gsnr.Matrix(matrix, (8, 8))).least
    assert not least.proven
    assert least.value >= np.linalg.svd(matrix)[1][-1] ** 2


def test_more_of_the_graph_term_does_not_always_help():
    spectrum = Spectrum(BOX)
    numbers = [conditioning(spectrum, gamma_graph=10.0**power).condition_number for power in range(-4, 2)]
    assert numbers == pytest.approx([1067, 107, 13.5, 13.5, 127, 1268], rel=0.01)
    assert data_conditioning(BOX).condition_number == np.inf
    assert measured_range(BOX).condition_number == pytest.approx(1)


def test_the_graph_term_cannot_fix_an_unseen_constant():
    spectrum = Spectrum(gsnr.Matrix(GAUSSIAN - GAUSSIAN.mean(1, keepdims=True), (6, 8)))
    assert conditioning(spectrum, gamma_graph=1.0).condition_number == np.inf
    assert conditioning(spectrum, 1, 1.0, 1.0).condition_number < np.inf


def test_for_blur_the_figures_enclose_the_spectrum():
    taps = np.exp(-(np.arange(-3, 4) ** 2) / 2)
    matrix = oracle.convolution((12, 12), np.outer(taps, taps))
    spectrum = Spectrum(gsnr.Blur((12, 12), np.outer(taps, taps), "mirror", 0.05))
    values, modes = oracle.null_modes(matrix, oracle.grid((12, 12)), 0.05)
    assert conditioning(spectrum).condition_number == pytest.approx(np.linalg.cond(matrix) ** 2)
    for weight in (1e-4, 0.1, 1e5):
        least, largest = np.linalg.eigvalsh(matrix.T @ matrix + weight * (modes * values) @ modes.T)[[0, -1]]
        found = conditioning(spectrum, gamma_graph=weight)
        assert 0.3 * least < found.least.value <= least * (1 + 1e-6)
        assert largest * (1 - 1e-9) <= found.largest.value < 1.01 * largest


def test_the_papers_two_graph_penalties_have_different_minimisers():
    blocks = BOX.pinv(BOX(TRUTH))
    harmonic = FieldMean(BOX, gsnr.Grid(), 0.0)(BOX(TRUTH))
    for form, minimiser, other in (("null", blocks, harmonic), ("residual", harmonic, blocks)):
        problem = graph_problem(1.0, form)
        assert problem.grad(minimiser).norm() < 1e-6 < 0.1 < problem.grad(other).norm()
    assert (harmonic - TRUTH).norm() < (blocks - TRUTH).norm()


def test_the_printed_step_diverges_and_ours_does_not():
    largest = conditioning(Spectrum(BOX), gamma_graph=0.01).largest.value
    assert 1.9 / BOX.norm**2 * largest == pytest.approx(2.41, abs=0.01)
    with pytest.raises(gsnr.InputError, match="stable range"):
        descend(graph_problem(0.01), TRUTH, 1, 1.9 / BOX.norm**2)
    assert 0.98 < largest / graph_problem(0.01).lipschitz <= 1 + 1e-6
    signs = gsnr.Matrix(oracle.hadamard((8, 8), 10, "sylvester") * 8, (8, 8))
    assert data_conditioning(signs).rate(1 / signs.norm) == pytest.approx(7)


def test_the_adjoint_is_no_starting_point():
    y = BOX(TRUTH)
    assert gsnr.psnr(BOX.pinv(y), TRUTH) > gsnr.psnr(BOX.adjoint(y), TRUTH) + 10


def test_the_contraction_is_towards_the_fixed_point_and_not_the_truth():
    problem, hessian = graph_problem(0.01), conditioning(Spectrum(BOX), gamma_graph=0.01)
    fixed = BOX.pinv(problem.fidelity.y)
    assert (descend(problem, TRUTH, 1, hessian.best_step) - TRUTH).norm() > 0.1
    distances = np.array(
        [(descend(problem, TRUTH, k, hessian.best_step) - fixed).norm() for k in range(1, 8)]
    )
    assert (distances[1:] <= hessian.rate() * distances[:-1]).all()
    limit = descend(problem, TRUTH, 150, hessian.best_step)
    assert (limit - TRUTH).norm().item() == pytest.approx(BOX.project_null(TRUTH).norm().item())
