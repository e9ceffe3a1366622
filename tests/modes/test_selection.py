"""Known values, ties, the choice of back end, and refusals."""

import numpy as np
import oracle
import pytest
import scipy.sparse
import torch
from hypothesis import given, settings, strategies as st
from instruments import GAUSSIAN, assert_close

import gsnr


def random_mask(side):
    return gsnr.Mask((side, side), np.random.default_rng(0).random((side, side)) < 0.5)


def test_the_first_eigenvalue_of_box_down_sampling():
    assert gsnr.null_modes(gsnr.Downsample((32, 32), 4, "box")).eigenvalues[0] == pytest.approx(
        2 - 2**0.5, 1e-14
    )


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(
    st.integers(2, 5),
    st.integers(1, 4),
    st.integers(1, 4),
    st.sampled_from(["box", "bicubic"]),
    st.floats(0.01, 0.7),
)
def test_blocks_match_the_oracle_at_any_shape_and_scale(scale, rows, columns, kernel, p):
    shape = (scale * rows, scale * columns)
    modes, matrix = (
        gsnr.null_modes(gsnr.Downsample(shape, scale, kernel), "4nn", p),
        getattr(oracle, kernel)(shape, scale),
    )
    basis = modes.synthesize(np.eye(len(modes))).reshape(len(modes), -1)
    assert_close(modes.eigenvalues, oracle.null_modes(matrix, oracle.grid(shape))[0][: len(modes)])
    assert_close(basis @ oracle.grid(shape) @ basis.T, np.diag(modes.eigenvalues))
    assert abs(matrix @ basis.T).max() < 1e-14


@pytest.mark.parametrize("p", [0.1, None])
@pytest.mark.parametrize(
    ("scale", "kernel", "graph"), [(4, "bicubic", "plate"), (3, "box", "8nn"), (8, "bicubic", "4nn")]
)
def test_modes_stay_orthonormal_eigenvectors_where_the_oracle_cannot_go(scale, kernel, graph, p):
    operator = gsnr.Downsample((192, 168), scale, kernel)
    modes = gsnr.null_modes(operator, graph, p)
    a = np.random.default_rng(0).standard_normal(len(modes))
    x = modes.synthesize(a)
    assert abs(operator(x)).max() < 1e-13
    assert_close(modes.analyze(x), a, 1e-12)
    assert_close(modes.analyze(modes.graph(torch.from_numpy(x))), modes.eigenvalues * a, 1e-11)


def test_a_blurs_modes_are_as_weak_as_its_threshold():
    modes = gsnr.null_modes(gsnr.Blur((16, 16), GAUSSIAN, threshold=0.05), p=None)
    seen = (
        oracle.convolution((16, 16), GAUSSIAN)
        @ modes.synthesize(np.eye(len(modes))).reshape(len(modes), -1).T
    )
    assert 0.04 < np.linalg.norm(seen, 2) <= 0.05


@pytest.mark.parametrize(
    ("operator", "graph", "p", "backend"),
    [
        (gsnr.Downsample((32, 32), 4, "box"), "4nn", 102, "blocks"),
        (gsnr.Bayer((3, 16, 16)), "4nn", 0.5, "blocks"),
        (gsnr.Downsample((12, 12), 2, "box"), "identity", 0.3, "blocks"),
        (gsnr.Bayer((3, 8, 8)), "4nn", 0.5, "dense"),
        (random_mask(12), "identity", 0.2, "dense"),
    ],
)
def test_a_cut_through_a_tie_is_the_same_whatever_the_solver_returns(
    operator, graph, p, backend, monkeypatch
):
    x, eigh, threads = oracle.smooth_pictures(1, operator.shape), torch.linalg.eigh, torch.get_num_threads()
    first = gsnr.null_modes(operator, graph, p, backend)

    def on_another_machine(matrix):
        noise = 1e-15 * torch.randn(
            matrix.shape, dtype=matrix.dtype, generator=torch.Generator().manual_seed(0)
        )
        values, vectors = eigh(matrix + noise + noise.mT)
        return torch.return_types.linalg_eigh((values, -vectors))

    monkeypatch.setattr(torch.linalg, "eigh", on_another_machine)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads + 2)
    monkeypatch.setattr("gsnr.modes.groups._VALUES_AT_ONCE", 500)
    monkeypatch.setattr("gsnr.linalg.secular._STEPS", 4)  # so that other groups go to eigh
    assert first.gap == 0
    assert_close(gsnr.null_modes(operator, graph, p, backend).analyze(x), first.analyze(x), 1e-8)


def test_the_identity_graph_follows_its_seed():
    operator, x = gsnr.Downsample((12, 12), 2), oracle.smooth_pictures(1, (12, 12))
    first, second = (gsnr.null_modes(operator, gsnr.Identity(seed), 0.3).project(x) for seed in (0, 1))
    assert np.linalg.norm(first - second) > 0.5 * np.linalg.norm(first)


@pytest.mark.parametrize("name", ["mask", "gaussian", "hadamard"])
def test_the_filter_counts_and_covers_as_the_exact_basis_does(name):
    shape = (48, 48)
    if name == "mask":
        operator = random_mask(48)
        basis = np.eye(48**2)[:, operator(np.ones(shape)).ravel() == 0]
    elif name == "hadamard":
        operator, basis = gsnr.Hadamard(shape, 0.4), oracle.hadamard(shape, 48**2)[922:].T
    else:
        matrix = np.random.default_rng(0).standard_normal((700, 48**2))
        operator, basis = gsnr.Matrix(matrix, shape), np.linalg.qr(matrix.T, "complete").Q[:, 700:]
    vectors = np.linalg.eigh(basis.T @ (scipy.sparse.csr_array(oracle.grid(shape)) @ basis)).eigenvectors
    modes, every_mode = gsnr.null_modes(operator, "4nn", 0.1, "filter"), basis @ vectors.sum(1)
    assert np.vdot(every_mode, modes.project(every_mode.reshape(shape))) == pytest.approx(230, rel=0.05)
    x = oracle.smooth_pictures(10, shape) - 0.5
    energy = np.square(x.reshape(10, -1) @ basis @ vectors).sum(0)
    assert abs(np.vdot(x, modes.project(x)) - energy[:230].sum()) < 0.02 * energy.sum()


@pytest.mark.parametrize(
    ("side", "p", "backend"), [(8, 0.1, "dense"), (70, 1, "iterative"), (70, 0.1, "filter")]
)
def test_the_selector_goes_by_size_and_says_why(side, p, backend):
    modes = gsnr.null_modes(random_mask(side), p=p)
    assert modes.backend == backend and "no transform" in modes.reason and backend in repr(modes)


def test_a_mosaic_gets_the_colour_graph():
    assert gsnr.null_modes(gsnr.Bayer((3, 4, 4))).graph.name == "colour"


@pytest.mark.parametrize("backend", ["dense", "iterative"])
def test_a_basis_that_cannot_fit_is_refused_with_the_alternative(backend):
    with pytest.raises(gsnr.TooLargeError, match=r'GiB.*backend="filter"'):
        gsnr.null_modes(random_mask(1024), backend=backend)


def test_blocks_that_cannot_fit_make_way_for_the_filter(monkeypatch):
    for module in ("select", "blocks"):
        monkeypatch.setattr(f"gsnr.modes.{module}.BYTES_PER_ENTRY", 10**15)
    operator = gsnr.Downsample((16, 16), 4)
    assert "memory" in gsnr.null_modes(operator).reason
    with pytest.raises(gsnr.TooLargeError, match='backend="filter"'):
        gsnr.null_modes(operator, backend="blocks")


@pytest.mark.parametrize("backend", ["auto", "dense", "iterative", "filter"])
@pytest.mark.parametrize(
    ("operator", "p", "cause"),
    [
        (gsnr.Downsample((1024, 1024), 2), 0.8, "null space has only 786432"),
        (gsnr.Function(lambda x: x[1:], (6, 6)), 7, "null space has only 6"),
        (gsnr.Function(lambda x: x, (12, 12)), 1, "no null space"),
        (gsnr.Blur((8, 8), GAUSSIAN, threshold=0), 1, "no null space"),
        *((random_mask(8), p, "count of modes or a fraction") for p in (0, -1, 2.5, np.nan, "all", True)),
    ],
)
def test_impossible_counts_are_refused(operator, p, cause, backend):
    with pytest.raises(gsnr.InputError, match=cause):
        gsnr.null_modes(operator, p=p, backend=backend)


def test_other_refusals():
    with pytest.raises(gsnr.InputError, match="no transform"):
        gsnr.null_modes(random_mask(8), backend="blocks")
    with pytest.raises(gsnr.InputError, match="as_operator"):
        gsnr.null_modes(np.eye(4))
    with pytest.raises(gsnr.InputError, match="no basis"):
        gsnr.null_modes(random_mask(8), backend="filter").analyze(np.ones((8, 8)))
