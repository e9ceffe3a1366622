"""`gsnr.restore` as users call it."""

import numpy as np
import oracle
import pytest
import scipy.ndimage
import torch
from hypothesis import given, settings, strategies as st
from photos import decibels, photo, streak
from PIL import Image

import gsnr
from gsnr.linalg import executor

SIDE = 64
SHAPE = (3, SIDE, SIDE)
RNG = np.random.default_rng(0)
KNOWN = RNG.random((SIDE, SIDE)) < 0.4
SPOKES = RNG.random((SIDE, SIDE)) < 5 / np.hypot(*np.mgrid[-32:32, -32:32] + 0.1)
CASES = {
    "x2": (gsnr.Downsample(SHAPE, 2), 0),
    "x4 box": (gsnr.Downsample(SHAPE, 4, "box"), 0),
    "x2, noisy": (gsnr.Downsample(SHAPE, 2), 0.03),
    "x2, very noisy": (gsnr.Downsample(SHAPE, 2), 0.12),
    "x2, own kernel": (gsnr.Downsample(SHAPE, 2, np.outer(*[np.hanning(8)] * 2)), 0.003),
    "x8, grey": (gsnr.Downsample((SIDE, SIDE), 8), 0),
    "bayer": (gsnr.Bayer(SHAPE, "BGGR"), 0),
    "bayer, noisy": (gsnr.Bayer(SHAPE), 0.02),
    "blur": (gsnr.Blur(SHAPE, streak()), 0.01),
    "blur, noisy": (gsnr.Blur(SHAPE, streak()), 0.05),
    "blur, clean": (gsnr.Blur((SIDE, SIDE), streak(), "mirror"), 0),
    "mask": (gsnr.Mask(SHAPE, KNOWN), 0),
    "blur and scale": (gsnr.Blurred(gsnr.Downsample(SHAPE, 2), streak(5)), 0.005),
    "blur and mosaic": (gsnr.Blurred(gsnr.Bayer(SHAPE), streak(5)), 0.005),
    "blur and holes": (gsnr.Blurred(gsnr.Mask(SHAPE, KNOWN), streak(5)), 0.005),
    "hadamard": (gsnr.Hadamard(SHAPE, 0.2), 0),
    "blocks": (gsnr.Matrix(RNG.normal(size=(50, 256)), (SIDE, SIDE), block=16), 0),
    "k-space": (gsnr.KSpace((SIDE, SIDE), SPOKES, real=True), 0),
    "complex k-space": (gsnr.KSpace((SIDE, SIDE), SPOKES), 0),
}
TRAINING_FREE = {"model": "none", "denoiser": "tv"}


def naive(y, operator):
    """The pseudo-inverse, without the blur, which it would blow up."""
    if isinstance(operator, gsnr.Blur):
        return y
    if isinstance(operator, gsnr.Downsample):
        return y.repeat(operator.scale, -1).repeat(operator.scale, -2)
    return naive(y, operator.outer) if hasattr(operator, "outer") else operator.pinv(y)


def measured(name):
    operator, noise = CASES[name]
    x = photo(side=SIDE, grey=len(operator.shape) == 2)
    x = x * np.exp(1j * np.linspace(0, 2, SIDE, dtype=np.float32)) if operator.space.is_complex else x
    return x, gsnr.simulate(x, operator, noise), operator


@pytest.mark.parametrize("name", CASES)
def test_the_default_beats_the_training_free_path_which_beats_the_data_as_they_are(name):
    x, y, operator = measured(name)
    default, free = gsnr.restore(y, operator), gsnr.restore(y, operator, **TRAINING_FREE)
    assert decibels(default.image, x) > decibels(free.image, x) > decibels(naive(y, operator), x) + 0.1
    assert default.residual < 1.3 * CASES[name][1] + 2e-3


def test_the_prediction_alone_beats_bicubic_interpolation():
    x, y, operator = measured("x4 box")
    bicubic = np.stack([Image.fromarray(plane).resize((SIDE, SIDE), Image.Resampling.BICUBIC) for plane in y])
    assert (
        decibels(gsnr.restore(y, operator, model="none", solver="none").image, x) > decibels(bicubic, x) + 0.3
    )


@pytest.mark.parametrize("solver", ["admm", "hqs", "pgd", "fista", "red"])
@pytest.mark.parametrize("denoiser", ["auto", "tv", "wavelet"])
def test_every_solver_and_denoiser_deblurs_unattended(solver, denoiser):
    x, operator = photo(side=32, grey=True, corner=(40, 90)), gsnr.Blur((32, 32), streak(7))
    y = gsnr.simulate(x, operator, 0.01)
    result = gsnr.restore(
        y, operator, solver=solver, denoiser=denoiser, steps=None if solver == "admm" else 30
    )
    assert decibels(result.image, x) > decibels(y, x) + 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "blocks"),
        ({"term": False}, "none"),
        (
            {"modes": 0.1, "graph": "8nn", "gamma": 0.1, "gamma_graph": 0.01},
            "1,229 modes of the 8nn graph by blocks, γ 0.1, γ_g 0.01",
        ),
        ({"modes": 300, "backend": "filter", "graph": "4nn"}, "300 modes of the 4nn graph by filter"),
        ({"modes": "auto", "graph": "4nn"}, "modes of the 4nn graph"),
        ({"penalty": "residual"}, "(residual)"),
    ],
)
def test_the_term_that_is_asked_for_is_the_one_reported(options, words):
    x, y, operator = measured("x2")
    result = gsnr.restore(y, operator, **TRAINING_FREE, **options, steps=3)
    assert words in result.choices["term"]
    assert decibels(result.image, x) > decibels(operator.pinv(y), x) - 1


def test_the_term_holds_a_weak_denoiser_to_the_prediction():
    x, y, operator = measured("x4 box")
    with_term, without = (
        gsnr.restore(y, operator, denoiser=gsnr.Wavelet(1.0, decay=1.0), term=term).image
        for term in (True, False)
    )
    assert decibels(with_term, x) > decibels(without, x) + 0.5


def test_the_papers_penalty_pulls_towards_the_pseudo_inverse():
    _, y, operator = measured("x4 box")
    options = {"model": "none", "denoiser": lambda x, sigma: x, "graph": "4nn", "gamma_graph": 1.0}
    paper, ours = (
        gsnr.restore(y, operator, **options, penalty=form).image for form in ("null", "conditional")
    )
    np.testing.assert_allclose(paper, operator.pinv(y), atol=1e-4)
    np.testing.assert_allclose(ours, gsnr.restore(y, operator, model="none", solver="none").image, atol=1e-4)


@pytest.mark.parametrize("make", [gsnr.Bayer, lambda shape: gsnr.Blur(shape, streak(3))])
def test_a_users_laplacian_serves_where_the_scene_has_a_margin(make):
    x = photo(side=(12, 14))
    operator, options = make(x.shape), {**TRAINING_FREE, "gamma_graph": 1e-3, "noise": 0.01}
    given, named = (
        gsnr.restore(operator(x), operator, graph=graph, **options)
        for graph in (oracle.grid((12, 14)), "4nn")
    )
    assert "given graph" in given.choices["term"]
    assert decibels(given.image, named.image) > 45


def test_a_compressed_photograph_is_sharpened_not_blown_up(tmp_path):
    x = photo(side=160)
    operator = gsnr.Blur(x.shape, np.outer(*[np.hanning(9)] * 2))
    Image.fromarray(np.uint8(np.moveaxis(gsnr.simulate(x, operator, 0.005), 0, -1).clip(0, 1) * 255)).save(
        tmp_path / "y.jpg", quality=80
    )
    y = np.moveaxis(np.array(Image.open(tmp_path / "y.jpg")), -1, 0) / 255
    assert decibels(gsnr.restore(y, operator).image, x) > decibels(y, x) + 0.7


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    kind=st.sampled_from(["scale", "bayer", "blur", "mask"]),
    height=st.integers(2, 23),
    width=st.integers(2, 23),
    channels=st.sampled_from([(), (1,), (2,), (3,), (5,)]),
    scale=st.integers(2, 5),
    unit=st.sampled_from([1e-12, 1e-3, 255.0, 2000.0, 1e12]),
    free=st.booleans(),
)
def test_any_shape_in_any_units_gives_the_same_picture(kind, height, width, channels, scale, unit, free):
    shape = (*channels, height, width)
    operator = {
        "scale": lambda: gsnr.Downsample((*channels, height * scale, width * scale), scale),
        "bayer": lambda: gsnr.Bayer((3, height, width), ["RGGB", "BGGR", "GRBG", "GBRG"][scale - 2]),
        "blur": lambda: gsnr.Blur(shape, np.array([[1, 2], [3, 5]])),
        "mask": lambda: gsnr.Mask(shape, np.arange(height * width).reshape(height, width) % scale == 0),
    }[kind]()
    x = (
        photo(side=operator.space.sides)
        .astype(float)[np.arange(operator.space.channels) % 3]
        .reshape(operator.shape)
    )
    y, options = operator(x), TRAINING_FREE if free else {}
    plain, scaled = gsnr.restore(y, operator, **options), gsnr.restore(unit * y, operator, **options)
    assert (plain.image.shape, plain.image.dtype) == (operator.shape, np.float64)
    np.testing.assert_allclose(scaled.image / unit, plain.image, atol=1e-4)
    assert np.sqrt(np.mean((operator(plain.image) - y) ** 2)) < 0.02


@pytest.mark.parametrize("pattern", ["RGGB", "BGGR", "GRBG", "GBRG"])
def test_every_bayer_layout_is_restored_in_place(pattern):
    x = photo(side=(51, 45))
    operator = gsnr.Bayer(x.shape, pattern)
    assert decibels(gsnr.restore(operator(x), operator).image, x) > 33


@pytest.mark.parametrize(("options", "ripple"), [({}, 1 / 255), (TRAINING_FREE, 2 / 255)])
def test_a_ramp_blurred_in_a_larger_scene_comes_back_without_ripples(options, ripple):
    scene = np.add.outer(np.linspace(0.1, 0.4, 80), np.linspace(0, 0.5, 90))
    y = scipy.ndimage.convolve(scene, streak(11) / streak(11).sum())[10:-10, 10:-10]
    assert (
        np.abs(gsnr.restore(y, gsnr.Blur(y.shape, streak(11)), **options).image - scene[10:-10, 10:-10]).max()
        < ripple
    )


def test_a_scaled_identity_needs_no_step():
    x = np.random.default_rng(0).random((12, 12))
    np.testing.assert_allclose(
        gsnr.restore(10 * x.ravel(), gsnr.Matrix(10 * np.eye(144), (12, 12))).image, x, atol=1e-9
    )


def test_a_matrix_in_other_units_or_with_repeated_rows_gives_the_same_picture():
    x, matrix = photo(side=24, grey=True).astype(float), np.random.default_rng(0).normal(size=(200, 576))
    first, *others = (
        gsnr.restore(rows @ x.ravel(), gsnr.Matrix(rows, x.shape)).image
        for rows in (matrix, 1e-7 * matrix, 1e7 * matrix, np.vstack([matrix, matrix]))
    )
    assert decibels(first, x) > 25
    assert min(decibels(other, first) for other in others) > 45


def test_zero_measurements_give_zeros():
    result = gsnr.restore(np.zeros((3, 8, 8)), gsnr.Downsample((3, 16, 16), 2))
    assert (result.status, result.image.shape, result.image.any()) == ("converged", (3, 16, 16), False)


@pytest.mark.parametrize("name", ["x2", "bayer", "blur", "mask", "hadamard", "k-space"])
def test_a_flat_picture_stays_flat(name):
    operator = CASES[name][0]
    np.testing.assert_allclose(
        gsnr.restore(operator(np.full(operator.shape, 7.0)), operator).image, 7, rtol=1e-3
    )


def test_known_pixels_come_back_untouched_and_nan_under_the_mask_is_ignored():
    x, y, operator = measured("mask")
    image = gsnr.restore(np.where(KNOWN, y, np.nan), operator).image
    np.testing.assert_allclose(image[:, KNOWN], x[:, KNOWN], atol=1e-6)
    assert np.array_equal(image, gsnr.restore(y, operator).image)


def test_a_batch_is_restored_picture_by_picture_and_a_restorer_keeps_no_state():
    _, y, operator = measured("x4 box")
    restore, seen = gsnr.Restorer(operator), []
    batch = restore(np.stack([y, 9 * y[::-1], y])[None], progress=seen.append)
    assert batch.image.shape == (1, 3, *SHAPE)
    assert np.array_equal(batch.image[0, 0], batch.parts[2].image)
    assert np.array_equal(batch.image[0, 1], gsnr.restore(9 * y[::-1], operator).image)
    assert seen == sorted(seen) and seen[-1] == 1


@pytest.mark.parametrize(
    "device",
    ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))],
)
@pytest.mark.parametrize("options", [{}, TRAINING_FREE])
@pytest.mark.parametrize("name", ["x4 box", "bayer", "blur", "mask", "blocks", "complex k-space"])
def test_a_tensor_stays_on_its_device_and_gradients_flow(name, options, device):
    _, y, operator = measured(name)
    tensor = torch.tensor(y, device=device, requires_grad=True)
    image = gsnr.restore(tensor, operator, **options, steps=2).image
    assert image.device == tensor.device
    assert (
        decibels(image.detach().cpu(), gsnr.restore(y, operator, **options, steps=2, device="cpu").image) > 45
    )
    image.abs().sum().backward()
    assert tensor.grad.isfinite().all() and tensor.grad.any()


@pytest.mark.parametrize(
    "make", [lambda shape: gsnr.Downsample(shape, 3), gsnr.Bayer, lambda shape: gsnr.Blur(shape, streak(5))]
)
def test_a_picture_restored_in_tiles_has_no_seams(make, monkeypatch):
    x = photo(side=(159, 171))
    operator = make(x.shape)
    y = gsnr.simulate(x, operator, 0.002)
    whole = gsnr.restore(y, operator)
    monkeypatch.setattr(executor, "TILE", 64)
    monkeypatch.setattr(executor, "_TILE_PER_MARGIN", 2)
    tiled = gsnr.restore(y, operator)
    assert int(tiled.choices["tiles"]) >= 2
    # A tile meets the networks' grid at another phase, which alone moves the score by up to 0.25 dB.
    assert decibels(tiled.image, x) > decibels(whole.image, x) - 0.35
    assert decibels(tiled.image, whole.image) > decibels(whole.image, x) + 5


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda y: y[:, 1:], {}, r"expected measurements of shape \(3, 32, 32\)"),
        (lambda y: np.moveaxis(y, 0, -1), {}, "channels go first"),
        (lambda y: np.where(y == y.max(), np.nan, y), {}, "NaN or infinity"),
        (lambda y: np.where(y == y.max(), np.inf, y), {}, "NaN or infinity"),
        (None, {"denoser": "tv"}, "did you mean 'denoiser'"),
        (None, {"solver": "newton"}, "choose one of"),
        (None, {"denoiser": "bm3d"}, "choose one of"),
        (None, {"noise": -1}, "noise must be"),
        (None, {"steps": 2.5}, "whole number"),
        (None, {"solver": "pgd", "step": 100.0}, "stable range"),
        (None, {"step": 1.0}, "step has no effect with solver='auto'"),
        (None, {"modes": 0.9}, "null space has only"),
        (None, {"device": "cuda:99"}, "cannot be used"),
        (None, {"model": "missing.safetensors"}, "cannot read the model"),
    ],
)
def test_mistakes_are_refused_with_their_cause(change, options, cause):
    _, y, operator = measured("x2")
    with pytest.raises(gsnr.InputError, match=cause):
        gsnr.restore(change(y) if change else y, operator, **options)
