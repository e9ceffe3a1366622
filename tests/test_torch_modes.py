"""Scripts call gsnr under `no_grad`, `inference_mode` and `autocast`, and want gradients from it later."""

import deepinv
import numpy as np
import pytest
import torch
from instruments import INSTRUMENTS
from photos import photo, streak

import gsnr
from gsnr.linalg import transforms
from gsnr.linalg.contexts import exact_convolutions, seeded
from gsnr.models.model import shipped_model
from gsnr.training.loop import Budget, fit

SHAPE = (3, 24, 24)
PICTURES = np.stack([photo(side=24, corner=(20 * row, 70)) for row in range(6)])
KNOWN = np.random.default_rng(0).random(SHAPE[1:]) < 0.5
OPERATORS = {
    "x2": lambda: gsnr.Downsample(SHAPE, 2),
    "bayer": lambda: gsnr.Bayer(SHAPE),
    "blur": lambda: gsnr.Blur(SHAPE, streak(5)),
    "mask": lambda: gsnr.Mask(SHAPE, KNOWN),
    "k-space": lambda: gsnr.KSpace(SHAPE, KNOWN, real=True),
    "hadamard": lambda: gsnr.Hadamard(SHAPE, 0.3),
    "matrix": lambda: gsnr.Matrix(np.random.default_rng(0).normal(size=(20, 64)), SHAPE, 8),
}


def gradient(function, x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(function(x).abs().square().sum(), x)[0]


@pytest.mark.parametrize("options", [{}, {"denoiser": "tv", "modes": 0.05, "gamma": 0.1, "noise": 0.03}])
@pytest.mark.parametrize("name", OPERATORS)
def test_what_a_restoration_keeps_from_inference_mode_serves_gradients(name, options):
    y = OPERATORS[name]()(torch.from_numpy(PICTURES[0]))
    expected = gradient(lambda y: gsnr.restore(y, OPERATORS[name](), steps=2, **options).image, y)
    shipped_model.cache_clear()
    with torch.inference_mode():
        restorer = gsnr.Restorer(OPERATORS[name](), steps=2, **options)
        assert not restorer(y.clone()).image.requires_grad
    torch.testing.assert_close(gradient(lambda y: restorer(y).image, y), expected)


@pytest.mark.parametrize("name", [name for name in INSTRUMENTS if name != "deepinv"])
def test_operators_and_modes_from_inference_mode_serve_gradients(name):
    def everything(operator):
        modes = gsnr.null_modes(operator, p=2)
        return lambda x: operator.adjoint(operator(x)) + operator.project_null(x) + modes.project(x)

    case = INSTRUMENTS[name]
    x = torch.from_numpy(case.pictures(1))
    expected = gradient(everything(case.operator), x)
    transforms.paley.cache_clear()
    transforms._sylvester.cache_clear()
    with torch.inference_mode():
        function = everything(case.make())
        function(x)
    torch.testing.assert_close(gradient(function, x), expected)


def test_a_physics_is_wrapped_and_used_in_inference_mode_but_not_built_there():
    def physics():
        return deepinv.physics.Inpainting(SHAPE, torch.tensor(KNOWN).float())

    built_outside, x = physics(), torch.from_numpy(PICTURES[0])
    with torch.inference_mode():
        torch.testing.assert_close(gsnr.as_operator(built_outside, SHAPE)(x), x * torch.tensor(KNOWN))
        with pytest.raises(gsnr.InputError, match="Inference tensors"):
            gsnr.as_operator(physics(), SHAPE)


def trained(operator):
    model = gsnr.train(PICTURES, operator, steps=2, batch_pixels=1024, device="cpu")
    return model.network.tail.weight.detach()


def compared(operator):
    training = gsnr.Training(PICTURES, 2, batch_pixels=1024, device="cpu")
    return gsnr.evaluate(PICTURES[:1], operator, ["dnsn"], training=training, device="cpu").mean("dnsn")


DESCENTS = {
    "dip": lambda operator: (
        gsnr.restore(operator(PICTURES[0]), operator, solver="dip", steps=2, device="cpu").image
    ),
    "train": trained,
    "evaluate": compared,
    "learn_graph": lambda operator: (
        gsnr.learn_graph(PICTURES[:, 0, :8, :8], gsnr.Downsample((8, 8), 2), steps=2).coverage
    ),
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
@pytest.mark.parametrize("name", DESCENTS)
def test_what_descends_a_gradient_inside_works_in_any_mode(name, mode):
    with mode():
        result = DESCENTS[name](OPERATORS["x2"]())
    np.testing.assert_array_equal(result, DESCENTS[name](OPERATORS["x2"]()))


@pytest.mark.parametrize("denoiser", ["auto", "wavelet"])
@pytest.mark.parametrize("name", OPERATORS)
def test_a_callers_autocast_changes_no_result_or_score(name, denoiser):
    def scored():
        operator = OPERATORS[name]()
        image = gsnr.restore(operator(PICTURES[0]), operator, denoiser=denoiser, steps=2, device="cpu").image
        return gsnr.psnr(image, PICTURES[0]), gsnr.ssim(image, PICTURES[0])

    expected = scored()
    with torch.autocast("cpu"):
        assert scored() == expected
        assert torch.is_autocast_enabled("cpu")


def test_a_network_with_its_own_autocast_goes_on_learning_inside_a_callers():
    def weight():
        with seeded(0):
            network = torch.nn.Linear(1, 1, bias=False)

        def loss(generator):
            with torch.autocast("cpu"):
                return (network(torch.ones(1, 1)).float() - 1).square().sum()

        fit(network, loss, Budget(steps=100), rate=0.1)
        return network.weight.item()

    with torch.autocast("cpu"):
        assert weight() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("older", [True, False])
def test_exact_convolutions_suit_both_kinds_of_cudnn_flags(older):
    backends, cudnn = torch.backends, torch.backends.cudnn
    usual = backends._get_fp32_precision_state()
    try:
        if not older:
            cudnn.rnn.fp32_precision = "ieee"
        before = backends._get_fp32_precision_state()
        with exact_convolutions():
            assert cudnn.conv.fp32_precision == "ieee"
            if older:
                assert not cudnn.allow_tf32
                with cudnn.flags(enabled=True):
                    assert cudnn.allow_tf32
        assert backends._get_fp32_precision_state() == before
    finally:
        backends._set_fp32_precision_state(usual)
