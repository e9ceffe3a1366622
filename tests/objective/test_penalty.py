"""The GSNR term and the Problem, against dense matrices built from the definitions."""

import numpy as np
import oracle
import pytest
import scipy.linalg
import torch

import gsnr

SHAPE = (8, 12)
KNOWN = np.random.default_rng(0).random(SHAPE) < 0.4
PSF = np.outer([1, 4, 6, 4, 1], [1, 2, 1])
INSTRUMENTS = {
    "box": (gsnr.Downsample(SHAPE, 2, "box"), oracle.box(SHAPE, 2), 1e-9),
    "mask": (gsnr.Mask(SHAPE, KNOWN), oracle.mask(SHAPE, KNOWN), 1e-9),
    "blur": (gsnr.Blur(SHAPE, PSF, "mirror", threshold=0.1), oracle.convolution(SHAPE, PSF), 0.1),
}
LAPLACIAN = oracle.grid(SHAPE)


def picture(seed):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=(1, *SHAPE)))


def dense_objective(name, form, gamma, gamma_graph):
    """Our Problem, and the matrix M and vector b with ∇f = M x − b."""
    operator, matrix, threshold = INSTRUMENTS[name]
    null = scipy.linalg.null_space(matrix, threshold)
    values, vectors = np.linalg.eigh(null.T @ LAPLACIAN @ null)
    count = 5 + int(np.argmax(np.diff(values)[4:15]))  # a true gap, so that the subspace is unique
    modes, values = null @ vectors[:, :count], values[:count]
    weights = gamma(values) if callable(gamma) else np.full(count, gamma)
    first, unseen = modes * weights @ modes.T, null @ null.T
    second = gamma_graph * (
        LAPLACIAN @ unseen @ LAPLACIAN if form == "residual" else unseen @ LAPLACIAN @ unseen
    )
    target, centre, y = picture(1), picture(2), operator(picture(3))
    pull = matrix.T @ y.numpy().ravel() + first @ target.numpy().ravel()
    pull += second @ centre.numpy().ravel() * (form == "conditional")
    ours = gsnr.null_modes(operator, "4nn", count)
    term = gsnr.Penalty(operator, ours.graph, ours, target, gamma, gamma_graph, centre, form)
    return gsnr.Problem(gsnr.Fidelity(operator, y), term), matrix.T @ matrix + first + second, pull


@pytest.mark.parametrize("name", INSTRUMENTS)
@pytest.mark.parametrize(
    ("form", "gamma", "gamma_graph"),
    [
        ("conditional", 0.3, 0.2),
        ("null", 0.3, 0.2),
        ("residual", 0.3, 0.02),
        ("conditional", lambda mu: 2 * mu, 0),
    ],
)
def test_gradient_prox_and_step_match_the_dense_objective(name, form, gamma, gamma_graph):
    problem, hessian, pull = dense_objective(name, form, gamma, gamma_graph)
    x = picture(4).requires_grad_()
    flat = x.detach().numpy().ravel()
    np.testing.assert_allclose(problem.grad(x).detach().numpy().ravel(), hessian @ flat - pull, atol=1e-9)
    torch.testing.assert_close(torch.autograd.grad(problem.value(x).sum(), x)[0], problem.grad(x))
    expected = np.linalg.solve(hessian + np.eye(len(flat)) / 7, pull + flat / 7)
    np.testing.assert_allclose(problem.prox(x.detach(), 7.0).numpy().ravel(), expected, atol=1e-8)
    largest = np.linalg.eigvalsh(hessian)[-1]
    assert largest <= problem.lipschitz * (1 + 1e-9)
    assert problem.lipschitz < (2 if form == "residual" else 1.05) * largest


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"gamma": 1.0}, "needs `modes`"),
        ({"gamma_graph": 1.0}, "centre"),
        ({"form": "paper"}, "choose one of"),
    ],
)
def test_an_incomplete_term_is_refused(arguments, cause):
    with pytest.raises(gsnr.InputError, match=cause):
        gsnr.Penalty(INSTRUMENTS["box"][0], gsnr.Grid(), **arguments)
