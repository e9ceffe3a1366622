"""Section 4 of the GSNR paper: each statement where it holds, and a counterexample where it does not."""

import numpy as np
import oracle
import pytest
import scipy.linalg
import torch

import gsnr
from gsnr.diagnostics import coverage as cover
from gsnr.diagnostics.predictability import draw_fields, field_predictability, r_squared
from gsnr.graphs.named import as_graph
from gsnr.modes.spectrum import Spectrum, choose_count

RNG = np.random.default_rng(0)
KNOWN, GAUSSIAN = RNG.random((7, 9)) < 0.4, RNG.standard_normal((12, 48))
SAMPLED = RNG.random((6, 7)) < 0.4
CASES = {
    "box": (gsnr.Downsample((16, 16), 4, "box"), oracle.box((16, 16), 4), "4nn"),
    "colour bicubic": (gsnr.Downsample((3, 6, 9), 3), oracle.bicubic((3, 6, 9), 3), "8nn"),
    "bayer": (gsnr.Bayer((3, 6, 8)), oracle.bayer((3, 6, 8), "RGGB"), "colour"),
    "mask": (gsnr.Mask((2, 7, 9), KNOWN), oracle.mask((2, 7, 9), KNOWN), "plate"),
    "matrix": (gsnr.Matrix(GAUSSIAN, (6, 8)), GAUSSIAN, "sym"),
    "kspace": (gsnr.KSpace((6, 7), SAMPLED), oracle.kspace((6, 7), SAMPLED), "4nn"),
}


def box(side=16, width=None):
    return Spectrum(gsnr.Downsample((side, width or side), 4, "box"), "4nn")


def dense(name):
    """The spectrum, H, the precision Q and the modes as columns."""
    operator, matrix, graph = CASES[name]
    spectrum = Spectrum(operator, graph)
    precision = oracle.laplacian(graph, operator.shape, operator.structure.border) + 0.01 * np.eye(
        operator.space.size
    )
    modes = spectrum.modes.synthesize(np.eye(spectrum.nullity)).reshape(spectrum.nullity, -1).T
    return spectrum, matrix, precision, modes


def diagonal(modes, matrix):
    return np.einsum("ij,ij->j", modes.conj(), matrix @ modes).real


@pytest.mark.parametrize("name", CASES)
def test_theorem_1_holds_for_the_conditional_covariance(name):
    spectrum, matrix, precision, modes = dense(name)
    covariance = np.linalg.inv(precision)
    cross = covariance @ matrix.conj().T
    given_y = covariance - cross @ np.linalg.pinv(matrix @ cross, 1e-11) @ cross.conj().T
    variances = cover.conditional_variances(spectrum)
    np.testing.assert_allclose(modes.conj().T @ given_y @ modes, np.diag(variances), atol=1e-8)
    p = np.arange(1, spectrum.nullity + 1)
    covered = cover.coverage(spectrum, variances, p)
    assert (covered >= p / spectrum.nullity - 1e-12).all()
    assert (covered >= np.array([cover.coverage_floor(spectrum, count) for count in p]) - 1e-12).all()


@pytest.mark.parametrize("noise", [0.0, 0.3])
@pytest.mark.parametrize("name", CASES)
def test_marginal_variances_and_proposition_1(name, noise):
    spectrum, matrix, precision, modes = dense(name)
    covariance, seen = np.linalg.inv(precision), np.linalg.pinv(matrix) @ matrix
    cross = covariance @ matrix.conj().T
    estimate = cross @ np.linalg.pinv(matrix @ cross + noise**2 * np.eye(len(matrix)), 1e-11) @ cross.conj().T
    c = diagonal(modes, precision @ seen @ covariance @ seen @ precision)
    found = field_predictability(spectrum, noise)
    np.testing.assert_allclose(found.variances, diagonal(modes, covariance), rtol=1e-7)
    np.testing.assert_allclose(found.rho2, diagonal(modes, estimate) / found.variances, atol=1e-7)
    np.testing.assert_allclose(found.bound, c / (c + spectrum.eigenvalues + 0.01), atol=1e-7)
    assert (found.rho2 <= found.bound + 1e-9).all()
    if noise and name != "kspace":
        assert (found.bound - found.rho2).max() > 1e-4


def test_theorem_1_fails_for_the_marginal_covariance():
    spectrum = Spectrum(gsnr.Matrix(np.array([[1.0, 0, 1]]), (1, 3)), "4nn")
    np.testing.assert_allclose(spectrum.eigenvalues, [1, 2])
    assert cover.coverage(spectrum, field_predictability(spectrum).variances, 1) == pytest.approx(
        0.029, abs=1e-3
    )
    assert cover.coverage(spectrum, cover.conditional_variances(spectrum), 1) > 0.5


def test_corollary_1_is_usually_weaker_than_chance():
    spectrum = box()
    lam, p = cover.conditional_variances(spectrum), np.arange(1, 240)
    explicit = p * lam[:-1] / (p * lam[0] + (240 - p) * lam[1:])
    assert explicit[24] == pytest.approx(0.091, abs=1e-3)
    assert (explicit < p / 240).sum() == 230
    np.testing.assert_allclose([cover.coverage_floor(spectrum, k) for k in p], np.maximum(explicit, p / 240))


def test_theorem_2_no_subspace_has_a_smaller_width():
    spectrum, _, precision, modes = dense("box")
    energy = modes.T @ precision @ modes - 0.01 * np.eye(240)

    def worst(basis):
        basis = np.linalg.qr(basis)[0]
        return scipy.linalg.eigh(np.eye(240) - basis @ basis.T, energy, eigvals_only=True)[-1]

    best, width = np.eye(240)[:, :25], spectrum.minimax_width(25)
    assert width == pytest.approx(0.669433, abs=1e-6)
    assert worst(best) == pytest.approx(width)
    rng = np.random.default_rng(1)
    assert all(worst(best + size * rng.standard_normal(best.shape)) > width for size in (0.01, 0.1, 10))
    assert spectrum.minimax_width(25, tau=3) == pytest.approx(3 * width)
    assert spectrum.minimax_width(240) == 0


def test_the_width_is_infinite_while_a_flat_mode_is_left_out():
    spectrum = Spectrum(gsnr.Matrix(np.array([[1.0, -1, 0, 0]]), (2, 2)), "4nn")
    assert spectrum.minimax_width(0) == np.inf
    assert spectrum.minimax_width(1) < np.inf


def test_the_smoothest_modes_are_not_the_most_predictable():
    rho2 = field_predictability(box()).rho2
    assert rho2[:4].max() < 1e-12
    assert rho2.max() == pytest.approx(0.459, abs=2e-3)


def test_only_the_centred_r2_gives_a_flat_picture_no_credit():
    spectrum = Spectrum(gsnr.Bayer((3, 16, 16)), "4nn")
    x = oracle.smooth_pictures(6, (3, 16, 16))
    plain, centred = r_squared(spectrum, x, np.full_like(x, x.mean()), spectrum.nullity)
    assert plain > 0.7
    assert centred <= 0
    guess, mean = x + 0.05 * np.random.default_rng(0).standard_normal(x.shape), x.mean(0)
    a, b = (spectrum.modes.analyze(pictures)[:, :40] for pictures in (x, guess))
    expected = [1 - ((a - b) ** 2).sum() / (total**2).sum() for total in (a, a - a.mean(0))]
    np.testing.assert_allclose(r_squared(spectrum, x, guess, 40, mean), expected)


def test_empirical_coverage_is_a_ratio_of_traces():
    spectrum, _, _, modes = dense("box")
    x = oracle.smooth_pictures(20, (16, 16))
    covariance = np.cov(x.reshape(20, -1).T)
    covered = cover.coverage(spectrum, cover.empirical_variances(spectrum, x, x.mean(0)), np.arange(241))
    assert covered[25] == pytest.approx(
        diagonal(modes[:, :25], covariance).sum() / diagonal(modes, covariance).sum()
    )
    assert (np.diff(covered) >= 0).all()
    assert covered[[0, -1]] == pytest.approx([0, 1])


def test_algorithm_1_says_which_rule_decided():
    small, medium, large = (cover.conditional_variances(box(side)) for side in (8, 16, 32))
    assert choose_count(small) == (60, "all")
    assert choose_count(medium) == (240, "all")
    assert choose_count(large) == (842, "coverage")
    tiled = np.repeat(large, 16)
    assert choose_count(tiled) == (13470, "coverage")
    relative = choose_count(tiled, slope=0.41, relative=True)
    assert relative.rule == "plateau"
    assert 13470 < relative.count < len(tiled)


def test_algorithm_1_keeps_the_order_of_the_modes():
    variances = np.array([50, 46, *[0.01] * 3, 3, *[0.01] * 30])
    assert choose_count(variances) == (7, "plateau")


def test_modes_auto_restores_with_algorithm_1s_count():
    operator = gsnr.Downsample((32, 32), 4, "box")
    y = operator(oracle.smooth_pictures(1, (32, 32))[0])
    result = gsnr.restore(y, operator, modes="auto", graph="4nn", model="none", denoiser="tv", steps=1)
    assert result.choices["term"].startswith("842 modes")


def test_the_filter_agrees_with_the_exact_back_end():
    operator = gsnr.Downsample((48, 48), 2, "box")
    exact, sampled = Spectrum(operator, "4nn"), Spectrum(operator, "4nn", "filter")
    assert (exact.exact, sampled.exact) == (True, False)
    x, p = oracle.smooth_pictures(2, (48, 48)), np.array([200, 800, 1400])

    def figures(spectrum):
        field = field_predictability(spectrum, 0.2)
        variances = (
            cover.conditional_variances(spectrum),
            field.variances,
            cover.empirical_variances(spectrum, x),
        )
        explained = [
            part.sum() / field.variances.sum() for part in (field.explained, field.explained_without_noise)
        ]
        return [*np.ravel([cover.coverage(spectrum, one, p) for one in variances]), *explained]

    np.testing.assert_allclose(figures(sampled), figures(exact), atol=0.03)
    for index in (1, 800, exact.nullity):
        assert sampled.eigenvalue(index) == pytest.approx(exact.eigenvalue(index), rel=0.05)


@pytest.mark.parametrize("graph", ["8nn", "colour", "sym"])
def test_drawn_fields_have_the_precision_asked_for(graph):
    operator = gsnr.Mask((3, 4, 5), np.eye(4, 5))
    fields = draw_fields(
        operator, as_graph(graph, operator.space, "mirror"), 4000, torch.Generator().manual_seed(0)
    )
    root = np.linalg.cholesky(oracle.laplacian(graph, operator.shape) + 0.01 * np.eye(60))
    np.testing.assert_allclose(np.cov((fields.flatten(1).numpy() @ root).T), np.eye(60), atol=0.09)
