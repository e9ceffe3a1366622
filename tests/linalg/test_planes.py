"""Transforms, borders and tiles."""

import numpy as np
import pytest
import scipy.fft
import torch
from hypothesis import given, settings, strategies as st
from instruments import assert_close

from gsnr.linalg.arrays import by_parts
from gsnr.linalg.borders import mirrored_index, smooth_fill
from gsnr.linalg.executor import Executor, spans
from gsnr.linalg.ties import scatter
from gsnr.linalg.transforms import circular_filter, dct, dct_by_fft, hartley, idct, idct_by_fft


@pytest.mark.parametrize("shape", [(1, 1), (5, 8), (2, 3, 7, 9)])
@pytest.mark.parametrize(("there", "back"), [(dct, idct), (dct_by_fft, idct_by_fft)])
def test_both_forms_of_the_dct_are_scipys(shape, there, back):
    x = torch.from_numpy(np.random.default_rng(0).random(shape))
    assert_close(there(x), scipy.fft.dctn(x.numpy(), axes=(-2, -1), norm="ortho"), 1e-13)
    assert_close(back(there(x)), x, 1e-13)
    assert there(x.float()).dtype == torch.float32
    assert_close(torch.autograd.grad(there(x.requires_grad_()), x, x)[0], back(x).detach(), 1e-13)
    z = torch.complex(x, x.flip(-1).square()).detach()
    assert_close(by_parts(there, z), scipy.fft.dctn(z.numpy(), axes=(-2, -1), norm="ortho"), 1e-13)
    assert_close(by_parts(back, by_parts(there, z)), z, 1e-13)


@pytest.mark.parametrize("sides", [(1, 1), (2, 2), (5, 8), (6, 7)])
def test_hartley_is_the_sum_over_cos_plus_sin(sides):
    x = np.random.default_rng(0).random((2, *sides))
    down, across = (2 * np.pi * np.outer(range(size), range(size)) / size for size in sides)
    angles = down[:, None, :, None] + across[None, :, None, :]
    expected = np.einsum("klij,bij->bkl", np.cos(angles) + np.sin(angles), x) / x[0].size ** 0.5
    assert_close(hartley(torch.from_numpy(x)), expected)


@pytest.mark.parametrize(("repeat_edge", "mode"), [(True, "symmetric"), (False, "reflect")])
def test_mirroring_is_numpys(repeat_edge, mode):
    assert (
        mirrored_index(4, 9, 23, repeat_edge=repeat_edge).tolist() == np.pad(range(4), (9, 10), mode).tolist()
    )


def test_filling_keeps_what_is_known_and_stays_in_its_range():
    random = np.random.default_rng(0)
    x, known = (
        torch.from_numpy(1 + random.random((2, 13, 22))),
        torch.from_numpy(random.random((13, 22)) < 0.1),
    )
    filled = smooth_fill(x, known)
    assert torch.equal(filled[:, known], x[:, known])
    assert filled.min() >= 1 and filled.max() <= 2


def test_the_numbers_that_break_ties_never_change():
    """SplitMix64 from state 0 starts with 0xE220A8397B1DCDAF; this is that before its last shift."""
    top = int(scatter(torch.arange(1), 0).item() * 2**53)
    assert top ^ (top >> 31) == 0xE220A8397B1DCDAF >> 11


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 200), st.integers(1, 200), st.integers(30, 80), st.integers(2, 9), st.integers(1, 5))
def test_tiles_cover_the_picture_and_their_rims_do_not_count(height, width, tile, margin, period):
    x, rim = torch.arange(height * width, dtype=torch.float64).view(height, width) + 1, margin // 2

    def spoiled_at_the_cuts(where):
        rows, columns = where
        part = x[rows, columns].clone()
        for view, span, size in ((part, rows, height), (part.T, columns, width)):
            view[: rim * (span.start > 0)] = -1e6
            view[len(view) - rim * (span.stop < size) :] = -1e6
        return part

    assert_close(Executor(period, margin, tile=tile).blend(spoiled_at_the_cuts, (height, width)), x)
    parts = spans(height, tile, margin, period)
    assert len({part.stop - part.start for part in parts}) == 1
    assert all(part.start % period == 0 for part in parts) and parts[-1].stop == height


@pytest.mark.parametrize("shape", [(2, 9, 6), (2, 750, 729)])
def test_a_circular_filter_and_its_gradient_are_numpys_at_any_size(shape):
    x, kernel, weights = np.random.default_rng(0).random((3, *shape))
    response, picture = np.fft.fft2(kernel[0] / kernel[0].sum()), torch.tensor(x, requires_grad=True)
    filtered = circular_filter(picture, torch.from_numpy(response))
    filtered.backward(torch.from_numpy(weights))
    assert_close(filtered.detach(), np.fft.ifft2(np.fft.fft2(x) * response).real, 1e-12)
    assert_close(picture.grad, np.fft.ifft2(np.fft.fft2(weights) * response.conj()).real, 1e-12)
