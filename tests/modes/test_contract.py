"""What every back end promises, against the eigenpairs of the dense NᵀLN."""

from functools import cache

import numpy as np
import oracle
import pytest
import torch
from instruments import INSTRUMENTS, assert_close

import gsnr
from gsnr.graphs.named import GRAPHS, as_graph
from gsnr.modes.blocks import shared_blocks

WITH_BLOCKS = [name for name in INSTRUMENTS if name.startswith(("box", "bicubic", "blur ", "kspace"))]
WITH_BLOCKS += ["blur", "bayer RGGB", "bayer GBRG", "bayer GRBG"]
EXPLICIT = [
    *((name, "4nn", "dense") for name in INSTRUMENTS),
    *(("box x2 colour", graph, "dense") for graph in GRAPHS if graph != "4nn"),
    *((name, graph, "blocks") for name in WITH_BLOCKS for graph in ("4nn", "8nn", "plate", "identity")),
    *((name, "colour", "blocks") for name in WITH_BLOCKS if "colour" in name or "bayer" in name),
]
# The filter meets every iterated projector through the same call, so that of PyLops stands for these.
ITERATED = [
    "lopsided x2",
    "separable x2",
    "blurred x2",
    "blurred bayer",
    "blurred mask",
    "numpy pair",
    "deepinv",
]
ITERATED += ["torch function", "complex function", "scipy", "scipy complex pictures"]
ITERATIVE = [
    "box x4",
    "mask by channel",
    "hadamard 24x4",
    "kspace",
    "kspace large",
    "pylops",
    "matrix deficient",
    "blur mirror colour",
]


@cache
def reference(name, graph):
    case = INSTRUMENTS[name]
    laplacian = oracle.laplacian(graph, case.operator.shape, case.operator.surrogate.structure.border)
    return laplacian, *oracle.null_modes(case.seen, laplacian, case.threshold)


def rows_of(modes):
    """S as a matrix."""
    return modes.synthesize(np.eye(len(modes))).reshape(len(modes), -1).conj()


def check_explicit(name, graph, backend, count, accuracy):
    case, (laplacian, values, vectors) = INSTRUMENTS[name], reference(name, graph)
    modes, x = gsnr.null_modes(case.operator, graph, count, backend), case.pictures(2)
    count, rows = count or len(values), rows_of(modes)
    assert modes.backend == backend and len(modes) == count and modes.nullity in (None, len(values))
    np.testing.assert_allclose(modes.eigenvalues, values[:count], 0, accuracy)
    assert_close(rows @ rows.conj().T, np.eye(count), accuracy)
    # The rows are eigenvectors inside the null space, even where the cut splits a repeated eigenvalue.
    np.testing.assert_allclose(
        rows @ laplacian @ case.null_projector, values[:count, None] * rows, 0, 10 * accuracy
    )
    leak = np.linalg.norm(case.seen @ rows.conj().T, 2) / np.linalg.norm(case.seen, 2)
    assert leak < max(accuracy / 100, case.threshold * (case.operator.threshold > 0))
    assert_close(modes.analyze(x), x.reshape(2, -1) @ rows.T, accuracy)
    weighted = modes.weighted(lambda mu: 1 / (1 + mu))(torch.from_numpy(x)).numpy()
    assert_close(weighted, x.reshape(2, -1) @ rows.T / (1 + values[:count]) @ rows.conj(), accuracy)
    gap = values[count] - values[count - 1] if count < len(values) else np.inf
    assert modes.gap == pytest.approx(gap, abs=10 * accuracy)
    if gap > 1e-3:
        kept = vectors[:, :count]
        assert_close(modes.project(x), x.reshape(2, -1) @ kept.conj() @ kept.T, accuracy)


@pytest.mark.parametrize(("name", "graph", "backend"), EXPLICIT)
def test_explicit_modes_match_the_oracle(name, graph, backend):
    values = reference(name, graph)[1]
    at_a_gap = 1 + int(np.diff(values[: len(values) // 2]).argmax())
    for count in (at_a_gap, len(values) // 3, None):
        check_explicit(name, graph, backend, count, INSTRUMENTS[name].accuracy)


@pytest.mark.parametrize("name", ITERATIVE)
def test_iterative_modes_match_the_oracle(name):
    check_explicit(name, "4nn", "iterative", 3, 1e-6)


@pytest.mark.parametrize("name", [name for name in INSTRUMENTS if name not in ITERATED])
def test_the_filter_is_a_falling_function_of_t_with_trace_p(name):
    case, (_, values, vectors) = INSTRUMENTS[name], reference(name, "4nn")
    modes = gsnr.null_modes(case.operator, "4nn", len(values) // 2, "filter")
    mixture = (
        vectors.sum(1).reshape(case.operator.shape)
        + case.pictures()
        - case.operator.project_null(case.pictures())
    )
    filtered = modes.project(mixture).ravel()
    gains = (filtered @ vectors.conj()).real
    assert_close(filtered, vectors @ gains, 1e-8)
    assert gains.min() > -1e-9 and gains.max() < 1 + 1e-9 and np.diff(gains).max() < 1e-3
    assert gains.sum() == pytest.approx(len(modes), rel=0.1)


@pytest.mark.parametrize("backend", ["blocks", "dense", "iterative", "filter"])
@pytest.mark.parametrize(("name", "p"), [("box x2 colour", 4), ("bayer GBRG", None), ("kspace", None)])
@pytest.mark.parametrize(
    "device",
    ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))],
)
def test_array_conventions(name, p, backend, device):
    case = INSTRUMENTS[name]
    modes, x = gsnr.null_modes(case.operator, None, p, backend), case.pictures(2, 1)
    double = modes.project(x)
    assert isinstance(double, np.ndarray) and double.dtype == x.dtype and double.shape == x.shape
    single = torch.from_numpy(x[1, 0]).to(device, torch.cfloat if np.iscomplexobj(x) else torch.float)
    result = modes.project(single.requires_grad_())
    assert result.dtype == single.dtype and result.device == single.device
    assert_close(result.numpy(force=True), double[1, 0], 1e-4)
    assert_close(torch.autograd.grad(result, single, single)[0].numpy(force=True), double[1, 0], 1e-4)
    if backend != "filter":
        assert modes.analyze(x).shape == (2, 1, len(modes))
        again = modes.synthesize(modes.analyze(single))
        assert_close(torch.autograd.grad(again, single, single)[0].numpy(force=True), double[1, 0], 1e-4)
        with pytest.raises(gsnr.InputError, match="coefficients of shape"):
            modes.synthesize(np.ones(len(modes) + 1))


@pytest.mark.parametrize("name", INSTRUMENTS)
def test_blocks_are_chosen_wherever_they_exist(name):
    operator = INSTRUMENTS[name].operator
    found = shared_blocks(operator, as_graph("4nn", operator.space, operator.surrogate.structure.border))
    assert (found is not None) == (name in WITH_BLOCKS)
    assert gsnr.null_modes(operator, "4nn", 2).backend == ("blocks" if found else "dense")
