"""What every graph promises, against its dense matrix."""

import numpy as np
import oracle
import pytest
import scipy.sparse
import torch
from instruments import assert_close

import gsnr
from gsnr.graphs.named import GRAPHS, as_graph
from gsnr.linalg.transforms import COSINE, FOURIER, HARTLEY

SHAPES = [(3, 5, 7), (3, 2, 6), (3, 1, 4)]
every_graph = pytest.mark.parametrize(
    ("name", "border"), [(name, border) for name in (*GRAPHS, "given") for border in ("mirror", "periodic")]
)


def graph_and_matrix(name, shape, border):
    if name != "given":
        return as_graph(name, gsnr.Space(shape), border), oracle.laplacian(name, shape, border)
    given = oracle.laplacian("colour", shape) if border == "mirror" else oracle.grid(shape[1:], 8, border)
    matrix = given if border == "mirror" else oracle.on_channels(given, shape)
    return as_graph(scipy.sparse.coo_array(given), gsnr.Space(shape), border), matrix


@every_graph
@pytest.mark.parametrize("shape", SHAPES)
def test_it_is_its_symmetric_matrix_within_its_bound(name, border, shape):
    graph, matrix = graph_and_matrix(name, shape, border)
    found = graph(torch.eye(len(matrix), dtype=torch.float64).view(-1, *shape)).flatten(1).numpy()
    assert_close(found, matrix, 1e-13)
    assert_close(found, found.T, 1e-13)
    values = np.linalg.eigvalsh(found)
    assert values[-1] <= graph.bound * (1 + 1e-12)
    assert values[0] > (-0.1 if name == "rw" else -1e-12)


@every_graph
@pytest.mark.parametrize("transform", [COSINE, HARTLEY, FOURIER], ids=lambda transform: transform.name)
def test_a_symbol_diagonalises_it(name, border, transform):
    graph, matrix = graph_and_matrix(name, SHAPES[0], border)
    symbol, x = graph.symbol(transform, 5, 7), torch.from_numpy(oracle.smooth_pictures(1, SHAPES[0]))
    shift_invariant = name in ("4nn", "8nn", "plate", "colour") and border == transform.border
    assert (symbol is not None) == (shift_invariant or name == "identity")
    if symbol is not None:
        mixed = x if graph.coupling is None else torch.einsum("cd,bdhw->bchw", graph.coupling, x)
        assert_close(transform.inverse(symbol * transform.forward(mixed)).real, matrix @ x.flatten().numpy())


@every_graph
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128])
@pytest.mark.parametrize(
    "device",
    ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))],
)
def test_types_and_gradients(name, border, dtype, device):
    graph, matrix = graph_and_matrix(name, SHAPES[0], border)
    x = torch.randn(2, *SHAPES[0], dtype=dtype, generator=torch.Generator().manual_seed(0)).to(device)
    expected, result = x.flatten(1).numpy(force=True) @ matrix, graph(x.requires_grad_())
    assert (result.dtype, result.device) == (x.dtype, x.device)
    assert_close(result.numpy(force=True), expected, 1e-5)
    assert_close(torch.autograd.grad(result, x, x)[0].numpy(force=True), expected, 1e-5)


@pytest.mark.parametrize(("options", "degree"), [({}, 4 + 2 * 2**0.5), ({"diagonal": 1.0}, 8)])
def test_the_degree_of_eight_neighbours(options, degree):
    dot = torch.zeros(5, 5, dtype=torch.float64)
    dot[2, 2] = 1
    assert gsnr.Grid(8, **options)(dot)[2, 2].item() == pytest.approx(degree)


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (oracle.grid((4, 4)) / oracle.adjacency((4, 4)).sum(1, keepdims=True), "not symmetric"),
        (-oracle.grid((4, 4)), "D − A"),
        (oracle.adjacency((4, 4)), "indefinite"),
        (oracle.grid((4, 4)) * np.nan, "finite"),
        (oracle.grid((3, 4)), "16x16"),
        (gsnr.Laplacian(oracle.grid((2, 8)), (2, 8)), "shape"),
        ("colour", r"\(3, H, W\)"),
        ("6nn", "4nn, 8nn"),
    ],
)
@pytest.mark.parametrize("backend", ["dense", "filter"])
def test_refusals(graph, cause, backend):
    with pytest.raises(gsnr.InputError, match=cause):
        gsnr.null_modes(gsnr.Downsample((4, 4), 2), graph, 2, backend)


def test_a_laplacian_in_single_precision_keeps_its_flat_mode():
    """Round-off leaves that mode's eigenvalue just under zero."""
    laplacian = oracle.grid((4, 4)).astype(np.float32)
    np.fill_diagonal(laplacian, np.nextafter(laplacian.diagonal(), np.float32(0)))
    differences = gsnr.Matrix(np.eye(16)[:8] - np.eye(16)[8:], (4, 4))
    assert gsnr.null_modes(differences, laplacian, 2).eigenvalues[0] == pytest.approx(0, abs=1e-6)
