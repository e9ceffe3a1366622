"""What is particular to each built-in operator: conventions, the inputs that users bring, and refusals."""

import numpy as np
import oracle
import pytest
import scipy.linalg
import scipy.ndimage
import scipy.sparse
import torch
from hypothesis import given, settings, strategies as st
from instruments import COLOUR, DEFICIENT, GAUSSIAN, GREY, KNOWN, LOPSIDED, WIDE, assert_close
from PIL import Image

import gsnr
from gsnr.operators.bayer import PATTERNS

seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_bicubic_is_pillows_away_from_the_border(scale):
    x = np.random.default_rng(0).random((24, 36), np.float32)
    expected = np.array(Image.fromarray(x).resize((36 // scale, 24 // scale), Image.Resampling.BICUBIC))
    assert_close(gsnr.Downsample(x.shape, scale)(x)[2:-2, 2:-2], expected[2:-2, 2:-2], 1e-6)


@seeded
@given(st.tuples(*[st.integers(1, 5)] * 4), st.integers(2, 4), st.booleans(), st.integers(-6, 6))
def test_any_kernel_in_any_units_is_scipys_convolution(sizes, scale, separable, exponent):
    random, shape = np.random.default_rng(0), (scale * (sizes[0] + 1), scale * (sizes[1] + 1))
    kernel = np.outer(*map(random.random, sizes[2:])) if separable else random.random(sizes[2:])
    x, first = random.random(shape), (scale - 1) // 2
    operator = gsnr.Downsample(shape, scale, 10.0**exponent * kernel)
    assert_close(operator(x), scipy.ndimage.convolve(x, kernel / kernel.sum())[first::scale, first::scale])
    assert gsnr.dot_test(operator) < 1e-12


@pytest.mark.parametrize(
    "operator",
    [
        gsnr.Blur((12, 14), LOPSIDED),
        gsnr.Downsample((12, 14), 2, LOPSIDED),
        gsnr.Downsample((12, 15), 3, np.ones((3, 3))),
        gsnr.Blurred(gsnr.Downsample((12, 14), 2), LOPSIDED),
        gsnr.Blurred(gsnr.Bayer((3, 11, 14), "GRBG"), LOPSIDED),
        gsnr.Blurred(gsnr.Mask(COLOUR, KNOWN), GAUSSIAN),
        *(gsnr.Bayer((3, 5, 8), pattern) for pattern in PATTERNS),
    ],
    ids=lambda operator: type(operator).__name__,
)
def test_the_scene_measures_the_same_picture_with_no_shift(operator):
    scene = operator.scene()
    x = np.zeros(operator.shape)
    x[..., x.shape[-2] // 2, x.shape[-1] // 2] = np.arange(1, operator.space.channels + 1).reshape(
        x.shape[:-2]
    )
    whole = torch.zeros(1, *scene.operator.shape, dtype=torch.float64)
    scene.crop(whole)[:] = torch.from_numpy(x)
    found, expected = scene.operator.forward(whole), scene.extend(torch.from_numpy(operator(x))[None])
    if isinstance(operator, gsnr.Bayer):
        found, expected = scene.crop(found), scene.crop(expected)
    assert_close(found, expected)
    norm = np.linalg.norm(oracle.matrix_of(operator, operator.shape), 2)
    assert 0.7 < scene.operator.norm / norm < 2


@pytest.mark.parametrize("psf", [GAUSSIAN, np.diag([1, 0, 0, 0, 0]), np.ones((1, 5))])
def test_the_sketch_of_a_blurred_ramp_goes_on_beyond_the_frame(psf):
    scene = gsnr.Blur((24, 30), psf).scene()
    ramp = torch.from_numpy(np.add.outer(*(np.arange(side) / side for side in scene.operator.shape)))[None]
    assert_close(scene.operator.initial_guess(scene.operator.forward(ramp)), ramp)


@pytest.mark.parametrize("sides", [(4, 8), (12, 2), (20, 24), (48, 1), (1, 160)])
def test_hadamard_patterns_are_orthonormal_signs_in_order(sides):
    size = sides[0] * sides[1]
    patterns = gsnr.Hadamard(sides, 1.0).adjoint(np.eye(size))
    assert_close(abs(patterns), np.full(patterns.shape, size**-0.5))
    assert_close(patterns.reshape(size, -1) @ patterns.reshape(size, -1).T, np.eye(size))
    down, across = (
        np.count_nonzero(np.diff(line > 0), axis=1) for line in (patterns[..., 0], patterns[:, 0])
    )
    assert (np.diff(down * sides[1] + across * sides[0]) >= 0).all()


def test_sylvester_order_is_scipys():
    found = gsnr.Hadamard((8, 16), 0.5, "sylvester").adjoint(np.eye(64))
    assert_close(found, scipy.linalg.hadamard(128)[:64] / 128**0.5)


def test_masks_of_any_type_agree_and_hide_nan():
    x = oracle.smooth_pictures(1, COLOUR)[0]
    for known in (
        KNOWN,
        KNOWN.astype(int),
        KNOWN.astype(np.uint8) * 255,
        torch.tensor(KNOWN),
        KNOWN.tolist(),
    ):
        assert np.array_equal(gsnr.Mask(COLOUR, known).pinv(np.where(KNOWN, x, np.nan)), x * KNOWN)


@pytest.mark.parametrize("unit", [1e-9, 2000.0])
@pytest.mark.parametrize("kind", [np.array, np.float32, scipy.sparse.csr_array, torch.tensor])
def test_a_deficient_matrix_gives_the_same_picture_in_any_units(kind, unit):
    x, operator = oracle.smooth_pictures(1, GREY)[0], gsnr.Matrix(kind(unit * DEFICIENT), GREY)
    assert operator.nullity == 51
    assert_close(operator.pinv(operator(x)), np.linalg.pinv(DEFICIENT, 1e-10) @ DEFICIENT @ x.ravel(), 1e-5)


def test_a_matrix_too_large_to_factorise_iterates(monkeypatch):
    monkeypatch.setattr("gsnr.operators.matrix._SVD_OPERATIONS", 0)
    x, operator = oracle.smooth_pictures(1, GREY)[0], gsnr.Matrix(DEFICIENT, GREY, order="column")
    basis = oracle.null_basis(DEFICIENT)
    assert not operator.direct
    assert_close(operator.project_null(x).ravel("F"), basis @ basis.T @ x.ravel("F"))


def test_an_operator_keeps_its_own_copy_of_the_arrays():
    x = oracle.smooth_pictures(1, GREY)[0]
    for matrix in (WIDE.copy(), scipy.sparse.csr_array(WIDE)):
        operator = gsnr.Matrix(matrix, GREY)
        (matrix.data if scipy.sparse.issparse(matrix) else matrix)[:] = 0
        assert_close(operator(x), WIDE @ x.ravel())


def test_a_real_picture_is_known_from_half_its_kspace():
    x, half = oracle.smooth_pictures(1, GREY)[0], np.indices(GREY)[0] >= 3
    operator = gsnr.KSpace(GREY, half, real=True)
    assert operator.pinv(operator(x)).dtype == np.float64
    assert_close(operator.pinv(operator(x)), x)


def test_integer_and_reversed_arrays():
    x = np.arange(64, dtype=">u2").reshape(8, 8)[::-1]
    assert_close(gsnr.Downsample((8, 8), 2, "box")(x), oracle.box((8, 8), 2) @ x.ravel())


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: gsnr.Downsample((10, 10), 0.5), "above 1"),
        (lambda: gsnr.Downsample((9, 10), 2), "crop the picture to 8x10"),
        (lambda: gsnr.Downsample((8, 8), 2, "lanczos"), "bicubic, box"),
        (lambda: gsnr.Downsample((64, 64, 3), 2), r"expected \(3, 64, 64\)"),
        (lambda: gsnr.Downsample((10**5, 10**5), 2), "past the limit"),
        (lambda: gsnr.Downsample((3, 8, 8), 2)(np.ones((8, 8, 3))), "channels go first"),
        (lambda: gsnr.Downsample((8, 8), 2)(np.ones((8, 8), complex)), "real numbers"),
        (lambda: gsnr.Downsample((8, 8), 2)("picture.png"), "array of numbers"),
        (lambda: gsnr.Blur((4, 4), GAUSSIAN), "larger than the picture"),
        (lambda: gsnr.Blur(GREY, 0 * GAUSSIAN), "all zero"),
        (lambda: gsnr.Blur(GREY, np.nan * GAUSSIAN), "NaN"),
        (lambda: gsnr.Blur(GREY, [1, 2, 1]), "2-D"),
        (lambda: gsnr.Blur(GREY, GAUSSIAN, "zero"), "unknown, mirror, periodic"),
        (lambda: gsnr.Mask(GREY, np.zeros(GREY)), "hides everything"),
        (lambda: gsnr.Mask(GREY, KNOWN), "expected"),
        (lambda: gsnr.Bayer(COLOUR, "RGBG"), "RGGB"),
        (lambda: gsnr.Bayer((4, 8, 8)), r"\(3, H, W\)"),
        (lambda: gsnr.Hadamard((6, 8), 0.5), "12 or 20 times a power of two"),
        (lambda: gsnr.Hadamard((8, 8), 10), "share"),
        (lambda: gsnr.Matrix(WIDE.T, GREY), "transpose"),
        (lambda: gsnr.Matrix(np.ones((2, 16)), GREY, 4), "padded shape 8x12"),
        (lambda: gsnr.Matrix(WIDE * np.inf, GREY), "finite"),
    ],
)
def test_refusals(mistake, cause):
    with pytest.raises(gsnr.GsnrError, match=cause):
        mistake()
