import deepinv
import numpy as np
import oracle
import pylops
import pytest
import scipy.sparse.linalg
import torch
from instruments import DEFICIENT, GREY, WIDE, assert_close

import gsnr

X = oracle.smooth_pictures(1, GREY)[0]


def pair(matrix, factor=1.0):
    return lambda x: matrix @ x.ravel(), lambda y: factor * matrix.T @ y


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
@pytest.mark.parametrize("single", [False, True])
def test_the_projector_is_accurate_in_any_units(unit, single):
    matrix, basis = unit * DEFICIENT / np.linalg.norm(DEFICIENT, 2), oracle.null_basis(DEFICIENT)
    weights = torch.tensor(matrix).float()
    operator = gsnr.as_operator((lambda x: weights @ x.flatten()) if single else pair(matrix), GREY)
    accuracy = 1e-4 if single else 1e-11
    assert operator.norm == pytest.approx(unit, 1e-5)
    unseen = operator.project_null(X)
    assert_close(unseen, basis @ basis.T @ X.ravel(), accuracy)
    assert_close(operator.project_null(1e-20 * unseen), 1e-20 * unseen, accuracy)
    assert_close(operator.pinv(operator(X)), X - unseen, accuracy)


def test_the_projector_says_when_it_cannot_converge(monkeypatch):
    monkeypatch.setattr("gsnr.operators.base.EXACT", gsnr.operators.base.Effort(0.0, 200, strict=True))
    gains = np.logspace(0, -8, 63).reshape(GREY)
    with pytest.raises(gsnr.ConvergenceError, match="null projector did not converge"):
        gsnr.Function(lambda x: gains * x, GREY, lambda y: gains * y).project_null(X)


@pytest.mark.parametrize(
    ("thing", "cause"),
    [
        (pair(WIDE, 4), "4 times"),
        (pair(1e-9 * WIDE, 1.01), "1.01 times"),
        ((lambda x: x[::2], lambda y: np.repeat(np.asarray(y), 2, 0)[:7]), "dot test"),
        ((pair(WIDE)[0], lambda y: y), "picture of"),
        ((pair(WIDE)[0], lambda y: None), "adjoint must take"),
        (lambda x: x**2, "not linear"),
        (lambda x: x + 1, "not linear"),
        (lambda x: x.clamp(0, 1), "not linear"),
        (lambda x: x + 0.01 * torch.randn_like(x), "not linear"),
        (lambda x: 0 * x, "only zeros"),
        (lambda x: np.fft.fft2(x), "give its adjoint"),
        (lambda x: x.detach(), "give its adjoint"),
        (lambda x: x.reshape(5, 5), "check the shape"),
        (scipy.sparse.linalg.aslinearoperator(WIDE[:, 1:]), "62 columns"),
        (scipy.sparse.linalg.LinearOperator(WIDE.shape, WIDE.dot), "adjoint must take"),
        (deepinv.physics.LinearPhysics(lambda x: x, lambda y: 4 * y), "4 times"),
        (gsnr.Downsample((8, 8), 2), "make a new one"),
        ("H.npy", "cannot make an operator of str"),
    ],
)
def test_refusals(thing, cause):
    with pytest.raises(gsnr.InputError, match=cause) as refusal:
        gsnr.as_operator(thing, GREY)
    assert "\n" not in str(refusal.value)


def test_functions_may_overwrite_their_input_and_reuse_their_output():
    buffer = np.empty(GREY)

    def doubled(x):
        x *= 2
        buffer[:] = x
        return buffer

    batch = np.stack([X, 3 * X])
    assert_close(gsnr.Function(doubled, GREY, doubled)(batch), [2 * X, 6 * X])
    assert np.array_equal(batch[0], X)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_autograd_gives_the_adjoint_where_gradients_are_off(mode):
    with mode():
        operator = gsnr.Function(lambda x: x.cumsum(0), GREY)
        assert_close(operator.adjoint(X), X[::-1].cumsum(0)[::-1])
        assert len(gsnr.null_modes(gsnr.Downsample((8, 8), 2), p=None)) == 48


def test_dot_test_finds_a_wrong_subclass():
    class Shift(gsnr.Operator):
        def forward(self, x):
            return x.roll(1, -1)

        backward = forward

    with pytest.raises(gsnr.InputError, match="dot test"):
        gsnr.dot_test(Shift(GREY, GREY))


def test_pylops_fourier_transform():
    operator = gsnr.as_operator(pylops.signalprocessing.FFT2D(GREY), GREY)
    assert_close(operator(X), np.fft.fft2(X, norm="ortho"))
    assert_close(operator.pinv(operator(X)), X)


def test_an_approximate_deepinv_adjoint_makes_way_for_the_exact_one():
    physics = deepinv.physics.LinearPhysics(lambda x: x + 0.05 * x.roll(1, -1), lambda y: y)
    assert_close(gsnr.as_operator(physics, GREY).adjoint(X), X + 0.05 * np.roll(X, -1, -1), 1e-6)
    with pytest.raises(gsnr.InputError, match="adjoint_via_backprop=True"):
        gsnr.as_operator(
            deepinv.physics.Tomography(6, 16, normalize=False, adjoint_via_backprop=False), (16, 16)
        )


def test_stacked_deepinv_physics():
    x = torch.tensor(X).float()[None, None]
    halves = [deepinv.physics.Inpainting((1, *GREY), (x > 0.5).float()), deepinv.physics.Denoising()]
    physics = deepinv.physics.stack(*halves)
    assert_close(gsnr.as_operator(physics, (1, *GREY)).pinv(physics.A(x)), x, 1e-5)


def test_tomography_is_restored_better_than_by_filtered_back_projection():
    physics = deepinv.physics.Tomography(10, 32, normalize=False)
    operator, x = (
        gsnr.as_operator(physics, (1, 32, 32)),
        torch.tensor(oracle.smooth_pictures(1, (1, 32, 32))).float(),
    )
    y = gsnr.simulate(x, operator, 0.1)
    assert gsnr.psnr(gsnr.restore(y, operator).image, x) > gsnr.psnr(physics.fbp(y), x) + 5


def test_a_function_is_measured_with_tf32_off_and_the_setting_comes_back():
    """With it on, a convolution on a GPU would fail the test of linearity."""
    seen = []

    def halved(picture):
        seen.append(torch.backends.cudnn.conv.fp32_precision)
        return picture[::2]

    gsnr.Function(halved, (4, 4))(np.ones((4, 4)))
    assert (seen[-1], torch.backends.cudnn.conv.fp32_precision) == ("ieee", "tf32")
