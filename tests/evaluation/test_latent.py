"""CSGM, PULSE and ILO."""

import numpy as np
import pytest
import scipy.optimize
import torch
from photos import photo
from torch import nn

import gsnr
from gsnr.evaluation.rivals.generators import Layered
from gsnr.evaluation.rivals.latent import CSGM, ILO, PULSE, project_on_l1_ball
from gsnr.evaluation.training import Training
from gsnr.linalg.contexts import seeded
from gsnr.solvers.driver import run

SHAPE = (1, 8, 8)
MATRIX = np.random.default_rng(0).standard_normal((24, 64))
SENSING = gsnr.Matrix(MATRIX, SHAPE)


def linear_generator():
    with seeded(0):
        return nn.Sequential(nn.Linear(4, 12), nn.Linear(12, 64), nn.Unflatten(1, SHAPE))


def search(solver, truth):
    return run(
        solver, gsnr.Problem(gsnr.Fidelity(SENSING, SENSING(truth))), torch.zeros_like(truth), tolerance=-1
    )


def test_csgm_on_a_linear_generator_is_least_squares():
    generator, truth = linear_generator(), torch.from_numpy(photo(side=8, grey=True)).reshape(1, *SHAPE)
    offset = generator(torch.zeros(1, 4)).detach().numpy().ravel()
    basis = (generator(torch.eye(4)).detach().numpy().reshape(4, 64) - offset).T
    z = np.linalg.lstsq(MATRIX @ basis, MATRIX @ (truth.numpy().ravel() - offset))[0]
    found = search(CSGM(Layered.of(generator), 200, weight=0), truth).x
    np.testing.assert_allclose(found.ravel(), offset + basis @ z, atol=2e-3)
    assert all(weight.grad is None for weight in generator.parameters())


def test_pulse_stays_on_the_sphere():
    seen = []

    def layer(_, z):
        seen.append(z.detach().norm().item())
        return z.reshape(-1, *SHAPE)

    search(PULSE(Layered([layer], 64), 10), torch.ones(1, *SHAPE))
    np.testing.assert_allclose(seen, 8, rtol=1e-5)


def test_ilo_reaches_pictures_outside_the_generators_range():
    generator = linear_generator().requires_grad_(False)
    features = generator[0](torch.ones(1, 4)) + 0.2 * torch.randn(
        1, 12, generator=torch.Generator().manual_seed(0)
    )
    truth = generator[1:](features)
    ilo, pulse = (search(kind(Layered.of(generator), 150), truth).x for kind in (ILO, PULSE))
    assert (ilo - truth).norm() < 0.3 * (pulse - truth).norm()


@pytest.mark.parametrize("kind", [CSGM, PULSE, ILO])
def test_each_takes_the_steps_that_it_announces(kind):
    solver = kind(Layered.of(linear_generator()), 4)
    assert len(search(solver, torch.ones(1, *SHAPE)).history) == len(solver)


@pytest.mark.parametrize("radius", [0.5, 3.0, 100.0])
def test_projection_on_the_l1_ball(radius):
    x = np.random.default_rng(0).standard_normal(9)

    def excess(threshold):
        return np.maximum(np.abs(x) - threshold, 0).sum() - radius

    threshold = scipy.optimize.brentq(excess, 0, 10) if excess(0) > 0 else 0
    expected = np.sign(x) * np.maximum(np.abs(x) - threshold, 0)
    np.testing.assert_allclose(project_on_l1_ball(torch.from_numpy(x)[None], radius)[0], expected, atol=1e-9)


def test_a_small_trained_generator(tmp_path):
    corners = [(row, column) for row in range(0, 100, 8) for column in range(0, 100, 8)]
    training = Training([photo(side=16, step=4, corner=corner) for corner in corners], steps=80)
    operator = gsnr.Matrix(np.random.default_rng(0).standard_normal((64, 256)), (3, 16, 16))
    training.model("generator", operator).save(tmp_path / "generator.safetensors")
    truths, methods = [photo("coffee", 16, step=16, corner=(3, 10))], ["pinv", "csgm", "pulse", "ilo"]
    scores = gsnr.evaluate(truths, operator, methods, generator=tmp_path / "generator.safetensors", steps=40)
    assert min(scores.mean("csgm"), scores.mean("pulse")) > scores.mean("pinv") + 4
    assert scores.mean("ilo") > scores.mean("pulse") + 1


def test_unsuitable_generators_are_refused():
    with pytest.raises(gsnr.InputError, match="no layered generator"):
        Layered.of(nn.ReLU())
    with pytest.raises(gsnr.InputError, match=r"makes pictures of \(1, 8, 8\)"):
        gsnr.evaluate([photo(side=8)], gsnr.Downsample((3, 8, 8), 2), ["csgm"], generator=linear_generator())
