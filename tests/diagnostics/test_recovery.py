"""The recovery theorems where their hypotheses hold, the cases that break them, and the joined bound."""

import numpy as np
import oracle
import pytest
import torch

import gsnr
from gsnr.diagnostics import recovery
from gsnr.diagnostics.conditioning import Conditioning, Figure, conditioning, data_conditioning
from gsnr.diagnostics.recovery import DenoiserConstants, sample_constants
from gsnr.linalg.arrays import length
from gsnr.modes.spectrum import Spectrum
from gsnr.solvers.pnp import PGD, RED

ROTATION = np.linalg.qr(np.random.default_rng(0).standard_normal((32, 32)))[0]
INJECTIVE = gsnr.Matrix(np.sqrt(np.linspace(0.5, 1, 32))[:, None] * ROTATION, (4, 8))


def proven(*values):
    return [Figure(value, True) for value in values]


HESSIAN, CONSTANTS = Conditioning(*proven(0.5, 1)), DenoiserConstants(*proven(0.1, 0.2, 1, 0.5))


def towards_the_cube(x, alpha=0.2):
    """Its residual is α-Lipschitz, at most α / 2 long, and zero on the unit cube."""
    outside = x - x.clamp(0, 1)
    return x - alpha * outside * min(1, 0.5 / (length(outside) or 1))


def uniform(seed, shape=(4, 8)):
    return torch.from_numpy(np.random.default_rng(seed).random((1, *shape)))


def iterates(problem, denoise, x, step, steps, solver=PGD):
    return [x, *solver(lambda v, _: denoise(v), [0.0] * steps, step)(problem, x)]


def distances(path, truth):
    return np.array([length(x - truth) for x in path])


def test_the_admissible_steps_are_those_with_c_below_one():
    low, high = recovery.admissible_steps(HESSIAN, 0.2)
    assert (low, high, HESSIAN.best_step) == pytest.approx((1 / 3, 11 / 6, 4 / 3))
    factors = [recovery.printed_factor(HESSIAN, CONSTANTS.alpha, step).value for step in (low, 4 / 3, high)]
    assert factors == pytest.approx([1, 0.4, 1])
    assert recovery.admissible_steps(HESSIAN, 1.99)
    assert recovery.admissible_steps(HESSIAN, 2.01) is None
    assert recovery.admissible_steps(Conditioning(*proven(0, 1)), 0.01) is None


@pytest.mark.parametrize("seed", range(5))
def test_theorem_1(seed):
    truth = uniform(seed)
    path = iterates(
        gsnr.Problem(gsnr.Fidelity(INJECTIVE, INJECTIVE(truth))),
        towards_the_cube,
        9 * uniform(99) - 4,
        4 / 3,
        15,
    )
    errors = distances(path, truth)
    assert (errors[1:] <= recovery.printed_factor(HESSIAN, CONSTANTS.alpha, 4 / 3).value * errors[:-1]).all()


@pytest.mark.parametrize("seed", range(5))
def test_theorem_2(seed):
    truth, noise = 1.4 * uniform(seed) - 0.2, 0.1 * uniform(seed + 50, (32,))
    problem, distance = (
        gsnr.Problem(gsnr.Fidelity(INJECTIVE, INJECTIVE(truth) + noise)),
        length(truth - truth.clamp(0, 1)),
    )
    bound = recovery.theorem_2(problem, HESSIAN, CONSTANTS, 4 / 3, truth, Figure(distance, True))
    assert bound.offset.value == pytest.approx(1.4 * ((1 + 8**0.5) * distance + 8**0.5 * length(noise) + 0.6))
    errors = distances(iterates(problem, towards_the_cube, 9 * uniform(99), 4 / 3, 30), truth)
    assert (errors <= bound.errors(errors[0], 30)).all()
    assert bound.errors(errors[0], 30)[-1] == pytest.approx(bound.limit.value)
    assert bound.standing == "certified"


def test_theorem_3_needs_a_common_zero():
    truth = uniform(0).round()
    for noise, agree in ((0.0, True), (0.1, False)):
        problem = gsnr.Problem(gsnr.Fidelity(INJECTIVE, INJECTIVE(truth) + noise * (uniform(1, (32,)) - 0.5)))
        pnp = iterates(problem, towards_the_cube, 3 * uniform(2), 4 / 3, 60)[-1]
        red = iterates(problem, towards_the_cube, 3 * uniform(2), 0.9, 120, RED)[-1]
        for gap in (length(pnp - red), recovery.red_drift(problem, towards_the_cube, pnp).value):
            assert gap < 1e-12 if agree else gap > 1e-4


def test_theorem_3_fails_at_the_step_two_over_lambda():
    def denoise(x):
        return x - (2 * x).clamp(-1, 1)

    problem = gsnr.Problem(gsnr.Fidelity(gsnr.Matrix(np.ones((1, 1)), (1, 1)), torch.zeros(1, 1)))
    x = torch.full((1, 1, 1), 0.3)
    torch.testing.assert_close(denoise(x - 2 * problem.grad(x)), x)
    assert recovery.red_drift(problem, denoise, x).value > 0.5
    with pytest.raises(gsnr.InputError, match="stable range"):
        iterates(problem, denoise, x, 2, 1)


def test_a_bounded_residual_leaves_no_restricted_eigenvalue_on_a_null_space():
    operator = gsnr.Matrix(ROTATION[:10], (4, 8))
    near, far = (sample_constants(towards_the_cube, operator, uniform(0), r, rounds=1) for r in (1, 1e4))
    assert far.restricted.value < 1e-9
    assert far.restricted.value < near.restricted.value


def test_the_printed_factor_is_wrong_when_mu_holds_only_on_the_range():
    u = torch.tensor([0.99**0.5, 0.1], dtype=torch.float64)
    w = torch.tensor([-1 / 0.99**0.5, 20], dtype=torch.float64)
    alpha = Figure(torch.linalg.matrix_norm(torch.eye(2) - torch.outer(u, w), 2).item(), True)
    problem = gsnr.Problem(gsnr.Fidelity(gsnr.Matrix(np.array([[1.0, 0]]), (1, 2)), torch.zeros(1, 1)))
    errors = distances(iterates(problem, lambda x: (x @ w)[..., None] * u, u.view(1, 1, 2), 1, 5), 0)
    np.testing.assert_allclose(errors[1:] / errors[:-1], 2)
    on_range = Conditioning(*proven(0.99, 1))
    assert recovery.printed_factor(on_range, alpha, 1).value == pytest.approx(0.21, abs=0.005)
    assert recovery.restricted_factor(on_range, alpha, 1).value == pytest.approx(2.10, abs=0.005)


def test_the_factor_is_safe_for_a_projector_once_the_iterate_is_in_its_range():
    basis = torch.tensor([0.8**0.5, 0.2**0.5], dtype=torch.float64)
    problem = gsnr.Problem(gsnr.Fidelity(gsnr.Matrix(np.array([[1.0, 0]]), (1, 2)), torch.zeros(1, 1)))
    start = torch.tensor([[[0.0, 1.0]]], dtype=torch.float64)
    errors = distances(iterates(problem, lambda x: (x @ basis)[..., None] * basis, start, 1, 5), 0)
    factor = recovery.printed_factor(Conditioning(*proven(0.8, 1)), Figure(1, True), 1).value
    assert errors[1] / errors[0] > factor == pytest.approx(0.4)
    np.testing.assert_allclose(errors[2:] / errors[1:-1], 0.2)


def test_samples_flatter_and_so_can_refute_but_never_certify():
    truth = 1.4 * uniform(0) - 0.2
    problem = gsnr.Problem(gsnr.Fidelity(INJECTIVE, INJECTIVE(truth)))
    found = sample_constants(towards_the_cube, INJECTIVE, torch.cat([truth, uniform(1)]), 0.03)
    assert 0.05 < found.delta.value <= 0.1 + 1e-12
    assert 0.1 < found.alpha.value <= 0.2 + 1e-12
    assert 0.9 < found.lipschitz.value <= 1 + 1e-12
    assert 0.5 <= found.restricted.value < 1
    assert (
        recovery.theorem_2(problem, HESSIAN, found, 4 / 3, truth, Figure(1, True)).standing == "not refuted"
    )
    stretching = sample_constants(lambda x: 4 * x, INJECTIVE, truth, 0.03)
    assert (stretching.alpha.value, stretching.lipschitz.value) == pytest.approx((3, 4))
    assert (
        recovery.theorem_2(problem, HESSIAN, stretching, 4 / 3, truth, Figure(1, True)).standing == "refuted"
    )


@pytest.mark.parametrize(("noise", "guess"), [(0, 0), (0.02, 0.1)])
def test_the_term_gives_a_recovery_bound_despite_a_null_space(noise, guess):
    operator = gsnr.Matrix(4 * oracle.box((16, 16), 4), (16, 16))
    truth = torch.from_numpy(oracle.smooth_pictures(1, (16, 16)))
    y, target = operator(truth) + noise * uniform(1, (16,)), truth + guess * uniform(2, (16, 16))
    modes = gsnr.null_modes(operator, "4nn", 25)
    problem = gsnr.Problem(
        gsnr.Fidelity(operator, y), gsnr.Penalty(operator, modes.graph, modes, target, 1.0, 0.1, form="null")
    )
    spectrum, constants = Spectrum(operator), DenoiserConstants(*proven(0.025, 0.05, 1, 0))
    hessian = conditioning(spectrum, 25, 1.0, 0.1)
    step = hessian.best_step

    def denoise(x):
        return towards_the_cube(x, 0.05)

    assert hessian.least.value == pytest.approx(0.149, abs=1e-3)
    assert conditioning(spectrum, 25, 1.0).least.value == 0
    weak = conditioning(spectrum, 25, 1.0, 0.01)
    assert recovery.printed_factor(weak, constants.alpha, weak.best_step).value == pytest.approx(
        1.02, abs=0.005
    )

    joined = recovery.joined_bound(problem, hessian, denoise, constants.lipschitz, step, truth)
    slides = recovery.theorem_2(problem, hessian, constants, step, truth, Figure(0, True))
    assert slides.factor.value == pytest.approx(0.81, abs=0.005)
    errors = distances(iterates(problem, denoise, 3 * uniform(3, (16, 16)), step, 80), truth)
    assert (errors[1:] <= joined.factor.value * errors[:-1] + joined.offset.value).all()
    assert joined.limit.value == pytest.approx(length(problem.grad(truth)) / hessian.least.value)
    assert 0.1 < errors[-1] < joined.limit.value < slides.limit.value  # the first is bias, even with no noise
    assert joined.standing == "certified"
    alone = (
        gsnr.Problem(gsnr.Fidelity(operator, y)),
        data_conditioning(operator),
        denoise,
        constants.lipschitz,
        1.0,
        truth,
    )
    assert recovery.joined_bound(*alone).standing == "refuted"
