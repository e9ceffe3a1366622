import deepinv
import numpy as np
import oracle
import pytest
import scipy.ndimage
import torch
from instruments import GAUSSIAN, assert_close

import gsnr

SHAPE = (3, 12, 16)
KNOWN = np.random.default_rng(0).random(SHAPE[1:]) < 0.5
UNTRAINED = {"model": "none", "noise": 0.02}
CASES = {
    "down-sampling": (gsnr.Downsample(SHAPE, 2), {}),
    "grey, with a cut": (
        gsnr.Downsample(SHAPE[1:], 2, "box"),
        {"modes": 0.2, "gamma": 0.5, "gamma_graph": 0.1},
    ),
    "mosaic": (gsnr.Bayer(SHAPE, "GBRG"), {"gamma_graph": 0.05}),
    "mosaic, own graph": (gsnr.Bayer(SHAPE), {"graph": oracle.grid(SHAPE[1:]), "gamma_graph": 0.05}),
    "blur": (gsnr.Blur(SHAPE, GAUSSIAN), {}),
    "mask": (gsnr.Mask(SHAPE, KNOWN), {}),
    "residual form": (gsnr.Mask(SHAPE, KNOWN), {"penalty": "residual", "gamma_graph": 0.01, "graph": "4nn"}),
    "no transform": (gsnr.Mask(SHAPE, KNOWN), {"graph": "sym", "gamma_graph": 0.3}),
    "filter": (gsnr.Mask(SHAPE, KNOWN), {"modes": 0.2, "gamma": 0.5, "backend": "filter", "graph": "4nn"}),
    "complex": (gsnr.KSpace(SHAPE[1:], KNOWN), {}),
}


def exported(name, unit=1.0):
    operator, options = CASES[name]
    y = gsnr.simulate(oracle.smooth_pictures(1, operator.shape)[0], operator, 0.02)
    return y, gsnr.to_deepinv(unit * y, operator, **(UNTRAINED | {"noise": 0.02 * unit} | options))


@pytest.mark.parametrize("name", CASES)
def test_adjoint_prox_and_step_agree_with_the_stacked_map(name):
    job, generator = exported(name)[1], torch.Generator().manual_seed(0)
    physics, z = job.physics, torch.randn(job.init[0].shape, generator=generator)
    other = torch.randn(job.y.shape, generator=generator)
    assert (physics.A(z) * other).sum() == pytest.approx(
        (z * physics.A_adjoint(other)).sum().item(), abs=1e-3
    )
    for y in (job.y, other):
        x = physics.prox_l2(z, y, 3.0)
        assert_close(3 * physics.A_adjoint(y - physics.A(x)), x - z, 1e-3)
    assert 0.5 < job.step * physics.compute_sqnorm(z, max_iter=20, tol=0.05, verbose=False) < 1.001


def test_the_objective_is_the_dense_one():
    y, job = exported("grey, with a cut")
    shape = SHAPE[1:]
    matrix, laplacian, start = oracle.box(shape, 2), oracle.grid(shape), job.init[0].numpy().ravel()
    values, vectors = oracle.null_modes(matrix, laplacian @ laplacian + 0.3 * laplacian)
    weights = (0.5 * (np.arange(len(values)) < round(0.2 * start.size)) + 0.1 * values) / 4  # ‖H‖² is 1/4
    x = np.random.default_rng(1).random(start.size)
    expected = matrix.T @ (matrix @ x - y.ravel()) + vectors @ (weights * (vectors.T @ (x - start)))
    found = deepinv.optim.L2().grad(torch.tensor(x).float().view(1, 1, *shape), job.y, job.physics)
    assert_close(found, expected, 1e-4)


@pytest.mark.parametrize("solver", ["PGD", "FISTA", "HQS", "ADMM"])
def test_deepinv_solvers_reach_the_minimum_with_the_term(solver):
    job = exported("grey, with a cut")[1]
    matrix = job.physics.A(torch.eye(192).view(-1, 1, 12, 16)).double().numpy().T
    step = job.step if solver in ("PGD", "FISTA") else 50.0
    run = getattr(deepinv.optim, solver)(
        deepinv.optim.L2(), deepinv.optim.PnP(lambda x, sigma: x), stepsize=step, max_iter=100
    )
    zero = torch.zeros_like(job.init[0])
    assert_close(run(job.y, job.physics, init=(zero, zero)), np.linalg.lstsq(matrix, job.y[0])[0], 1e-2)


@pytest.mark.parametrize("name", ["down-sampling", "mosaic", "blur"])
def test_it_is_in_the_units_and_shape_of_the_data(name):
    plain, scaled = exported(name)[1], exported(name, 2000.0)[1]
    assert plain.init[0].shape == (1, *SHAPE)
    assert_close(scaled.y / 2000, plain.y, 1e-3)
    assert scaled.step == pytest.approx(plain.step, 1e-3)


def test_the_light_from_beyond_the_frame_is_taken_out():
    ramp, frame = np.add.outer(np.linspace(0, 0.5, 44), np.linspace(0, 0.5, 44)), np.s_[6:-6, 6:-6]
    y = scipy.ndimage.convolve(ramp, GAUSSIAN / GAUSSIAN.sum())[frame]
    operator = gsnr.Blur(y.shape, GAUSSIAN)
    job, mirrored = gsnr.to_deepinv(y, operator, model="none", noise=0.001), operator(ramp[frame])
    assert abs(job.y[0, : y.size].numpy() - mirrored.ravel()).max() < 0.3 * abs(y - mirrored).max()


def test_refusals():
    operator = gsnr.Mask(SHAPE, KNOWN)
    y = operator(oracle.smooth_pictures(2, SHAPE))
    with pytest.raises(gsnr.InputError, match="one picture"):
        gsnr.to_deepinv(y, operator)
    with pytest.raises(gsnr.InputError, match="gamma"):
        gsnr.to_deepinv(y[0], operator, gama=1)
    with pytest.raises(gsnr.InputError, match="no term"):
        gsnr.to_deepinv(y[0], gsnr.Mask(SHAPE, np.ones(SHAPE)), model="none")
    assert gsnr.to_deepinv(y[:1], operator, term=False, model="none").y.shape == (1, operator.space.size)
