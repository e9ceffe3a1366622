"""With a linear denoiser every solver's limit is a linear system, which is the oracle."""

import numpy as np
import oracle
import pytest
import torch

import gsnr
from gsnr.solvers.driver import run
from gsnr.solvers.pnp import ADMM, FISTA, HQS, PGD, RED

SHAPE = (6, 8)
OPERATOR, MATRIX = gsnr.Downsample(SHAPE, 2, "box"), oracle.box(SHAPE, 2)
IDENTITY, LAPLACIAN = np.eye(48), oracle.grid(SHAPE)
SMOOTHER = np.linalg.inv(IDENTITY + 0.5 * LAPLACIAN)  # the prox of ¼ xᵀ L x
TRUTH = torch.from_numpy(np.random.default_rng(0).random((1, *SHAPE)))


def smooth(x, sigma):
    return (x.flatten(1) @ torch.from_numpy(SMOOTHER)).reshape(x.shape)


def problem_and_matrices(gamma_graph):
    term = gsnr.Penalty(OPERATOR, gsnr.Grid(), gamma_graph=gamma_graph, form="null") if gamma_graph else None
    unseen = IDENTITY - np.linalg.pinv(MATRIX) @ MATRIX
    hessian = MATRIX.T @ MATRIX + gamma_graph * unseen @ LAPLACIAN @ unseen
    return (
        gsnr.Problem(gsnr.Fidelity(OPERATOR, OPERATOR(TRUTH)), term),
        hessian,
        MATRIX.T @ MATRIX @ TRUTH.numpy().ravel(),
    )


@pytest.mark.parametrize("gamma_graph", [0.0, 0.02])
@pytest.mark.parametrize("name", ["pgd", "fista", "admm", "hqs", "red"])
def test_each_solver_reaches_its_closed_form(name, gamma_graph):
    problem, hessian, pull = problem_and_matrices(gamma_graph)
    strengths, step = [1.0] * 2000, 3.0
    solver = {
        "pgd": PGD(smooth, strengths, step),
        "fista": FISTA(smooth, strengths, step),
        "admm": ADMM(smooth, strengths, step),
        "hqs": HQS(smooth, strengths, step),
        "red": RED(smooth, strengths, tau=0.4),
    }[name]
    if name == "hqs":
        data_step = IDENTITY + step * hessian
        expected = np.linalg.solve(data_step @ np.linalg.inv(SMOOTHER) - IDENTITY, step * pull)
    else:
        prior = 0.4 * (IDENTITY - SMOOTHER) if name == "red" else 0.5 * LAPLACIAN / step
        expected = np.linalg.solve(hessian + prior, pull)
    outcome = run(solver, problem, torch.zeros_like(TRUTH), tolerance=1e-12)
    assert outcome.status == "converged"
    np.testing.assert_allclose(outcome.x.numpy().ravel(), expected, atol=1e-8)
    assert torch.equal(run(solver, problem, torch.zeros_like(TRUTH), tolerance=1e-12).x, outcome.x)


def test_the_default_step_is_stable_when_the_term_dominates():
    problem, hessian, _ = problem_and_matrices(5.0)
    assert np.linalg.eigvalsh(hessian)[-1] > 100 * OPERATOR.norm**2
    values = []
    run(
        PGD(lambda x, sigma: x, [1.0] * 20),
        problem,
        TRUTH,
        watch=lambda x: values.append(problem.value(x).item()),
    )
    assert all(np.diff(values) < 0)


@pytest.mark.parametrize("solver", [PGD, FISTA])
def test_an_unstable_step_is_refused_and_a_safe_one_named(solver):
    problem = problem_and_matrices(0.0)[0]
    with pytest.raises(gsnr.InputError, match="use 4,"):
        run(solver(smooth, [1.0], step=3 / problem.lipschitz), problem, TRUTH)


@pytest.mark.parametrize(("factor", "cause"), [(3.0, "diverged"), (float("nan"), "NaN")])
def test_a_run_that_blows_up_is_an_error(factor, cause):
    with pytest.raises(gsnr.ConvergenceError, match=cause):
        run(PGD(lambda x, sigma: factor * x, [1.0] * 50), problem_and_matrices(0.0)[0], TRUTH)


def test_a_run_that_uses_up_its_steps_says_so():
    outcome = run(PGD(smooth, [1.0] * 3), problem_and_matrices(0.0)[0], TRUTH)
    assert (outcome.status, len(outcome.history)) == ("completed", 3)
    assert outcome.history[0].change > outcome.history[2].change > 0
