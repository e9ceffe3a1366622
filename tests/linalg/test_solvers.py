import numpy as np
import pytest
import scipy.linalg
import torch
from instruments import WIDE, assert_close

import gsnr
from gsnr.linalg import chebyshev
from gsnr.linalg.krylov import EXACT, Effort, cg, largest_eigenvalue, spectral_measure
from gsnr.linalg.secular import constrained_eigenpairs

MATRIX = torch.from_numpy(WIDE @ WIDE.T / 63)
VALUES, VECTORS = np.linalg.eigh(MATRIX.numpy())
B = torch.from_numpy(WIDE[:, :3].T.copy())


@pytest.mark.parametrize("precondition", [None, lambda x: x / MATRIX.diagonal()])
def test_cg_solves_each_system_in_its_own_units(precondition):
    units = torch.tensor([[1e-200], [0.0], [1e200]], dtype=torch.float64)
    x = cg(lambda v: v @ MATRIX, units * B, EXACT, precondition)
    assert not x[1].any()
    assert_close((x / units)[::2], np.linalg.solve(MATRIX, B.T).T[::2])


def test_only_a_strict_cg_complains():
    assert cg(lambda v: v @ MATRIX, B, Effort(1e-9, 2)).isfinite().all()
    with pytest.raises(gsnr.ConvergenceError, match="2 steps"):
        cg(lambda v: v @ MATRIX, B, Effort(1e-9, 2, strict=True))


def test_lanczos_integrates_over_the_spectrum():
    nodes, weights = spectral_measure(lambda v: v @ MATRIX, B, 12)
    assert_close((weights * nodes.exp()).sum(1), np.square(B.numpy() @ VECTORS) @ np.exp(VALUES))
    assert largest_eigenvalue(lambda v: v @ MATRIX, B[:1]) == pytest.approx(VALUES[-1])


def test_chebyshev_series_and_moments():
    series = chebyshev.coefficients(torch.exp, 3.0, 201)
    found = chebyshev.evaluate(lambda v: v @ MATRIX, 3.0, series, B)
    assert_close(found, B.numpy() @ scipy.linalg.expm(MATRIX.numpy()), 1e-3)
    assert_close(chebyshev.moments(lambda v: v @ MATRIX, 3.0, 201, B) @ series, (found * B).sum(1))


@pytest.mark.parametrize("decades", [0, 6, 17])
def test_secular_roots_with_rows_and_gaps_of_any_size(decades):
    random = np.random.default_rng(decades)
    diagonal = random.permuted((10 ** random.uniform(-min(decades, 8) - 1, 0, (9, 300))).cumsum(0), axis=0)
    row = random.standard_normal((9, 300)) * 10 ** random.uniform(-decades, 0, (9, 300))
    diagonal[0, 0], row[0, 1] = diagonal[1, 0], 0
    values, vectors = constrained_eigenpairs(diagonal, row, 8, 1e-12)
    solved = ~np.isnan(values[0])
    assert not solved[:2].any() and solved.mean() > 0.75
    for g in np.flatnonzero(solved):
        basis, found = scipy.linalg.null_space(row[None, :, g]), vectors[..., g]
        expected = np.linalg.eigvalsh(basis.T @ (diagonal[:, g, None] * basis))
        assert abs(found.T @ (diagonal[:, g, None] * found) - np.diag(expected)).max() < 1e-10
        assert abs(found @ found.T - basis @ basis.T).max() < 1e-10
        assert abs(values[:, g] - expected).max() < 1e-13
