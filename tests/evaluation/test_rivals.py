"""The learned rivals, against their formulas in dense float64."""

import numpy as np
import oracle
import pytest
import torch
from photos import photo
from torch import nn

import gsnr
from gsnr.evaluation.rivals.end_to_end import END_TO_END, RivalInput
from gsnr.evaluation.rivals.subspace import LearnedModes
from gsnr.evaluation.training import Training
from gsnr.linalg.contexts import seeded
from gsnr.networks.rivals import Decomposition, LearnedSubspace, Stages

SHAPE = (3, 8, 12)
BOX = gsnr.Downsample(SHAPE, 2, "box")
H = oracle.box(SHAPE, 2)
PINV = np.linalg.pinv(H)
SEEN = PINV @ H
UNSEEN = np.eye(len(SEEN)) - SEEN
TRUTH = photo(side=SHAPE[1:]).astype(float)
Y = H @ TRUTH.ravel()


class Bend(nn.Module):
    """Stands for a network, in a form that NumPy can repeat."""

    period = 1

    def __init__(self, shift):
        super().__init__()
        self.shift = shift

    def forward(self, x, sigma=0.0):
        return x.roll(self.shift, -1).square()

    def flat(self, x):
        return np.roll(x.reshape(SHAPE), self.shift, -1).ravel() ** 2


def restored(name, network, noise=0.0):
    given = RivalInput.of(BOX, torch.from_numpy(Y).reshape(1, *BOX.measured_shape), noise)
    return END_TO_END[name](network, given).detach().numpy().ravel()


def test_the_null_space_network_keeps_the_measurements():
    x, z = restored("dnsn", Bend(1)), PINV @ Y
    np.testing.assert_allclose(x, z + UNSEEN @ Bend(1).flat(z), atol=1e-12)
    np.testing.assert_allclose(H @ x, Y, atol=1e-12)


@pytest.mark.parametrize("cascade", [True, False])
def test_deep_decomposition(cascade):
    networks, z = Decomposition("unet", width=2), PINV @ Y
    networks.measured, networks.unseen = Bend(1), Bend(3)
    cleaned = z - SEEN @ (z - Bend(1).flat(z))
    expected = cleaned + UNSEEN @ Bend(3).flat(cleaned if cascade else z)
    np.testing.assert_allclose(restored("ddn-cascade" if cascade else "ddn-independent", networks), expected)


def test_unrolled_fista():
    stages = Stages("unet", 3, width=2).double()
    stages.network = Bend(1)
    x = ahead = PINV @ Y
    for stage in range(3):
        x, previous = Bend(1).flat(ahead - H.T @ (H @ ahead - Y) / np.linalg.norm(H, 2) ** 2), x
        ahead = x + stage / (stage + 3) * (x - previous)
    np.testing.assert_allclose(restored("unrolled", stages, noise=0.1), x, atol=1e-6)


def test_learned_rows_lie_in_the_null_space():
    with seeded(0):
        modes = LearnedModes(BOX, LearnedSubspace("unet", 3, 8, 5, width=2).requires_grad_(False))
    rows = oracle.matrix_of(modes.analyze, SHAPE)
    assert np.linalg.matrix_rank(rows) == modes.count == 10
    np.testing.assert_allclose(H @ rows.T, 0, atol=1e-12)
    np.testing.assert_allclose(oracle.matrix_of(modes.synthesize, (10,)), rows.T, atol=1e-12)


def training(steps, side=16):
    corners = [(row, column) for row in range(0, 200, 25) for column in range(0, 200, 25)]
    return Training([photo(side=side, corner=corner) for corner in corners], steps, batch_pixels=4 * side**2)


def test_joint_training_makes_the_rows_orthonormal_and_useful():
    operator, truth = gsnr.Downsample((3, 16, 16), 2, "box"), photo(side=16, corner=(40, 110))
    modes = LearnedModes(operator, training(120).model("npn-joint", operator).network)
    rows = oracle.matrix_of(modes.analyze, operator.shape)
    assert 0.6 < np.linalg.svdvals(rows).min() < np.linalg.svdvals(rows).max() < 1.3
    covered = np.sum(modes.analyze(truth) ** 2) / np.sum(operator.project_null(truth) ** 2)
    assert covered > 3 * modes.count / operator.nullity


@pytest.mark.parametrize("name", END_TO_END)
def test_a_short_training_improves_on_the_pseudo_inverse(name):
    operator, truths = gsnr.Downsample((3, 16, 16), 2, "box"), [photo("chelsea", 16, step=8, corner=(5, 10))]
    scores = gsnr.evaluate(truths, operator, ["pinv", name], training=training(20))
    assert scores.mean(name) > scores.mean("pinv") + 0.5


@pytest.mark.parametrize("name", ["npn", "gsnr-paper"])
def test_the_papers_form_minimises_its_objective(name):
    """With no denoiser and an untrained network, t = H⁺y; so give it a network that predicts something."""
    graph, gamma, gamma_graph = ("identity", 0.2, 0.0) if name == "npn" else ("8nn", 0.2, 0.05)
    model = gsnr.Model(name, Bend(1), None, {"name": graph, "modes": 0.2})
    options = {"denoiser": lambda x, sigma: x, "steps": 200, "gamma": gamma, "gamma_graph": gamma_graph}
    result = gsnr.evaluate([TRUTH], BOX, [model], **options).results[name][0]

    modes = gsnr.null_modes(BOX, graph, 0.2)
    rows, laplacian = (
        oracle.matrix_of(modes.analyze, SHAPE),
        oracle.matrix_of(lambda x: modes.graph(torch.from_numpy(x)[None]).numpy(), SHAPE),
    )
    power = np.linalg.norm(H, 2) ** 2
    hessian = H.T @ H + power * (gamma * rows.T @ rows + gamma_graph * UNSEEN @ laplacian @ UNSEEN)
    pull = H.T @ Y + power * gamma * rows.T @ rows @ Bend(1).flat(PINV @ Y)
    np.testing.assert_allclose(result.ravel(), np.linalg.pinv(hessian, 1e-10) @ pull, atol=1e-5)
