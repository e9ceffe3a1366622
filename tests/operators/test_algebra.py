"""Products, stacks, spaces and the damped null projector, as restorations use them."""

import numpy as np
import oracle
import pytest
import torch
from instruments import assert_close
from photos import decibels, photo, streak

import gsnr
from gsnr.modes.dense import dense_matrix

SHAPE = (3, 48, 48)
KNOWN = np.random.default_rng(0).random(SHAPE[1:]) < 0.6


def graded(side=12):
    """A function whose singular values fall from 1 to 0.001, and its matrix."""
    random, size = np.random.default_rng(0), side**2
    rows = np.linalg.qr(random.normal(size=(size, size // 2))).Q.T
    matrix = np.geomspace(1, 1e-3, len(rows))[:, None] * rows
    return gsnr.Function(lambda x: matrix @ x.ravel(), (side, side), lambda y: matrix.T @ y), matrix


def test_a_product_is_what_blurred_makes():
    x, product = photo(side=48), gsnr.Mask(SHAPE, KNOWN) @ gsnr.Blur(SHAPE, streak(5))
    y = gsnr.simulate(x, product, 0.005)
    image = gsnr.restore(y, product).image
    assert np.array_equal(image, gsnr.restore(y, gsnr.Blurred(gsnr.Mask(SHAPE, KNOWN), streak(5))).image)
    assert decibels(image, x) > 27


def test_three_factors_in_either_grouping():
    mask = gsnr.Mask((3, 24, 24), KNOWN[:24, :24])
    halving, blur, x = gsnr.Downsample(SHAPE, 2), gsnr.Blur(SHAPE, streak(3)), photo(side=48)
    for operator in ((mask @ halving) @ blur, mask @ (halving @ blur)):
        y = operator(x)
        assert_close(y, mask(halving(blur(x))), 1e-6)
        assert decibels(gsnr.restore(y, operator, noise=0.002).image, x) > 22


def test_a_stack_restores_better_than_its_parts():
    x, parts = photo(side=48), [gsnr.Downsample(SHAPE, 4), gsnr.Mask(SHAPE, KNOWN & KNOWN.T & KNOWN[::-1])]
    stack, options = gsnr.Stack(parts), {"noise": 0.002, "model": "none"}
    y = stack.join([part(x) for part in parts])
    assert np.array_equal(y, stack(x))
    alone = max(decibels(gsnr.restore(part(x), part, **options).image, x) for part in parts)
    assert decibels(gsnr.restore(y, stack, **options).image, x) > alone + 0.5


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gsnr.Blur(SHAPE, streak()) @ gsnr.Downsample(SHAPE, 2), "measures with B first"),
        (lambda: gsnr.Blur(SHAPE, streak()) @ np.ones(SHAPE), "as_operator"),
        (lambda: gsnr.Stack([gsnr.Bayer(SHAPE), gsnr.Bayer((3, 8, 8))]), "the same pictures"),
        (lambda: gsnr.Diagonal(SHAPE, np.ones(5)), "broadcast"),
        (lambda: gsnr.Blur(gsnr.Space(SHAPE, is_complex=True), streak()), "real pictures"),
        (lambda: gsnr.Space(SHAPE, spacing=(1, 0)), "spacing"),
        (lambda: gsnr.Problem(gsnr.Bayer(SHAPE), torch.ones(1, 48, 48)), "Fidelity"),
    ],
)
def test_mistakes_are_refused_with_their_cause(make, cause):
    with pytest.raises(gsnr.InputError, match=cause):
        make()


@pytest.mark.parametrize("threshold", [0.15, 0.3, 0.5])
def test_the_damped_projector_is_its_formula(threshold):
    operator, matrix = graded()
    gram = matrix @ matrix.T + threshold**2 * np.eye(len(matrix))
    expected = np.eye(144) - matrix.T @ np.linalg.solve(gram, matrix)
    found = dense_matrix(operator.at_noise(threshold).null_part, operator).numpy()
    assert np.linalg.norm(found - expected, 2) < 0.02
    assert_close(found, found.T)


@pytest.mark.parametrize("options", [{}, {"gamma": 0.1}, {"modes": 0.1, "graph": "4nn"}])
def test_an_operator_that_iterates_gets_the_term_at_bounded_cost(options):
    matrix, calls = graded(24)[1], []
    operator = gsnr.Function(
        lambda x: calls.append(1) or matrix @ x.ravel(), (24, 24), lambda y: matrix.T @ y
    )
    x = photo(side=24, grey=True).astype(float)
    result = gsnr.restore(operator(x), operator, denoiser="tv", noise=0.001, steps=4, **options)
    assert "γ" in result.choices["term"]
    assert len(calls) < 5000
    assert decibels(result.image, x) > decibels(np.linalg.lstsq(matrix, operator(x), 0.01)[0], x.ravel()) + 5


@pytest.mark.parametrize("name", ["Blur", "Downsample", "Bayer"])
def test_a_class_name_decides_nothing(name):
    methods = {
        "forward": lambda self, x: x[..., ::2],
        "backward": lambda self, y: y.repeat_interleave(2, -1) * half,
    }
    half = torch.arange(48) % 2 == 0
    named, other = (type(each, (gsnr.Operator,), methods)(SHAPE, (3, 48, 24)) for each in (name, "Mine"))
    y = named(photo(side=48))
    first, second = (gsnr.restore(y, one, steps=2, error_bars=True) for one in (named, other))
    assert np.array_equal([first.image, first.error_bars], [second.image, second.error_bars])


@pytest.mark.parametrize("denoiser", ["auto", "tv"])
def test_channels_that_are_no_colours_do_not_leak(denoiser):
    x = photo(side=48) * np.float32([1, 0, 1])[:, None, None] + np.float32([0, 0.5, 0])[:, None, None]
    operators = gsnr.Mask(gsnr.Space(SHAPE, colour=False), KNOWN), gsnr.Mask(SHAPE, KNOWN)
    apart, together = (np.ptp(gsnr.restore(op(x), op, denoiser=denoiser).image[1]) for op in operators)
    assert apart < 0.01 and together > 0.05


def test_unequal_spacing_weighs_the_graph():
    operator = gsnr.Downsample(gsnr.Space((8, 12), spacing=(2.0, 1.0)), 2, "box")
    path = [np.diag(np.r_[1, [2] * (n - 2), 1]) - np.eye(n, k=1) - np.eye(n, k=-1) for n in (8, 12)]
    laplacian = np.kron(path[0], np.eye(12)) / 4 + np.kron(np.eye(8), path[1])
    expected = oracle.null_modes(oracle.box((8, 12), 2), laplacian)[0]
    for backend in ("blocks", "dense"):
        assert_close(gsnr.null_modes(operator, "4nn", None, backend).eigenvalues, expected)
