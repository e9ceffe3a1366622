"""What every operator promises, against its dense matrix."""

import json

import numpy as np
import oracle
import pytest
import torch
from instruments import INSTRUMENTS, UNCOUNTED, assert_close

import gsnr

pytestmark = pytest.mark.parametrize("case", INSTRUMENTS.values(), ids=INSTRUMENTS)


def measurements(case):
    """Two sets that no picture fits exactly, and their rows over the operator's field."""
    random, shape = np.random.default_rng(2), (2, *case.operator.measured_shape)
    y = random.standard_normal(shape)
    y = y + 1j * random.standard_normal(shape) if case.operator.structure.complex_measurements else y
    return y, case.over_its_field(y.reshape(2, -1).T)


def maps(case):
    operator, x, y = case.operator, case.pictures(2), measurements(case)[0]
    return (operator, x), (operator.project_null, x), (operator.adjoint, y), (operator.pinv, y)


def test_forward_and_adjoint(case):
    x, (y, rows) = case.pictures(2), measurements(case)
    assert_close(case.operator(x), x.reshape(2, -1) @ case.matrix.T, case.accuracy)
    assert_close(case.operator.adjoint(y), rows.T @ case.over_its_field(case.matrix).conj(), case.accuracy)
    assert gsnr.dot_test(case.operator) < case.accuracy


def test_null_projector_and_pseudo_inverse(case):
    x, (y, rows), matrix = case.pictures(2), measurements(case), case.over_its_field(case.matrix)
    unseen = case.operator.project_null(x)
    assert_close(unseen, x.reshape(2, -1) @ case.null_projector.T, case.accuracy)
    assert_close(case.operator.project_null(unseen), unseen, case.accuracy)
    visible = matrix - matrix @ case.null_projector
    assert_close(case.operator.pinv(y), rows.T @ np.linalg.pinv(visible, 1e-10).T, case.accuracy)


def test_damped_inverse(case):
    (y, rows), matrix = measurements(case), case.over_its_field(case.matrix)
    expected = np.linalg.solve(
        matrix.conj().T @ matrix + 0.03 * np.eye(matrix.shape[1]), matrix.conj().T @ rows
    )
    assert_close(case.operator.inverse(torch.from_numpy(y), 0.03).numpy(), expected.T, case.accuracy)


def test_normal_product_and_nearest_picture(case):
    x, (y, rows), matrix = case.pictures(2), measurements(case), case.over_its_field(case.matrix)
    columns, gram = x.reshape(2, -1).T, matrix.conj().T @ matrix
    assert_close(case.operator.normal(torch.from_numpy(x)).numpy(), (gram @ columns).T, case.accuracy)
    expected = np.linalg.solve(gram + 0.3 * np.eye(len(gram)), matrix.conj().T @ rows + 0.3 * columns)
    nearest = case.operator.data_prox(torch.from_numpy(x), torch.from_numpy(y), 0.3)
    assert_close(nearest.numpy(), expected.T, case.accuracy)


def test_it_describes_itself_truly(case):
    operator = case.operator
    assert operator.norm == pytest.approx(np.linalg.norm(case.over_its_field(case.matrix), 2), rel=1e-4)
    assert operator.nullity == (None if case in UNCOUNTED else round(np.trace(case.null_projector).real))
    assert json.loads(json.dumps(operator.settings())) == case.make().settings()
    assert type(operator).__name__ in repr(operator)


def test_its_structure_is_that_of_its_matrix(case):
    operator, structure, matrix = case.operator, case.operator.structure, case.matrix
    channels, used = operator.space.channels, abs(matrix).sum(1) > 1e-12
    if structure.channelwise:
        one = matrix[: len(matrix) // channels, : matrix.shape[1] // channels]
        assert_close(np.kron(np.eye(channels), one), matrix, case.accuracy)
        x = case.pictures().reshape(channels, *operator.space.sides)
        alone = operator.with_channels(None).project_null(x)
        assert_close(alone, case.null_projector @ x.ravel(), case.accuracy)
    if structure.selects:
        assert_close(np.sort(matrix[used])[:, -2:], np.tile([0, 1], (used.sum(), 1)))
    if structure.averages:
        assert_close(matrix[used].sum(1), np.ones(used.sum()))
    if structure.observed is not None:
        assert not (used & ~np.broadcast_to(structure.observed.value, operator.measured_shape).ravel()).any()
    assert np.iscomplexobj(operator(case.pictures())) == structure.complex_measurements


def test_arrays_come_back_as_they_went_in(case):
    for function, argument in maps(case):
        before, double = argument.copy(), function(argument)
        single = function(
            torch.from_numpy(argument).to(torch.cfloat if np.iscomplexobj(argument) else torch.float)
        )
        assert isinstance(double, np.ndarray) and double.real.dtype == np.float64
        assert isinstance(single, torch.Tensor) and single.real.dtype == torch.float32
        assert_close(single.numpy(), double, 1e-4)
        assert np.array_equal(argument, before)


def test_any_batch_axes(case):
    for function, argument in maps(case):
        one, many = function(argument[1]), function(argument[::-1, None])
        assert many.shape == (2, 1, *one.shape)
        assert_close(many[:, 0], [one, function(argument[0])], case.accuracy)
        assert not function(0 * argument[0]).any()
        with pytest.raises(gsnr.InputError, match="empty"):
            function(argument[:0])


def test_gradients_flow(case):
    for function, argument in maps(case):
        # For a linear map, the gradient of ⟨f(x), w⟩ has ⟨gradient, v⟩ = ⟨f(v), w⟩, at zero as elsewhere.
        x, w = torch.from_numpy(0 * argument[0]).requires_grad_(), function(argument[0] + argument[1])
        (gradient,) = torch.autograd.grad(function(x), x, torch.from_numpy(w))
        expected = np.vdot(function(argument[1]), w).real
        assert np.vdot(gradient.numpy(force=True), argument[1]).real == pytest.approx(
            expected, 100 * case.accuracy
        )


def test_wrong_shapes_are_refused(case):
    for function, argument in maps(case):
        with pytest.raises(gsnr.InputError, match=r"expected .* of shape"):
            function(argument[..., :-1])


def test_the_scene_has_a_true_adjoint_and_inverse(case):
    scene = case.operator.scene()
    operator, y = scene.operator, scene.extend(torch.from_numpy(measurements(case)[0]))
    x = operator.inverse(y, 0.03)
    assert scene.crop(x).shape[1:] == case.operator.shape
    assert gsnr.dot_test(operator) < case.accuracy
    assert_close(operator.backward(y - operator.forward(x)).numpy(), 0.03 * x.numpy(), 100 * case.accuracy)


def test_the_oracle_leaves_something_unseen(case):
    """Or else the tests of the null projector would compare zeros."""
    assert 0 < oracle.null_basis(case.seen, case.threshold).shape[1] < case.operator.space.size


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_on_a_gpu(case):
    for function, argument in maps(case):
        result = function(torch.from_numpy(argument).cuda())
        assert result.is_cuda
        assert_close(result.numpy(force=True), function(argument), 10 * case.accuracy)
