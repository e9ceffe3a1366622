import numpy as np
import psutil
import pytest
import torch

import gsnr
from gsnr.linalg.contexts import seeded
from gsnr.training import loop
from gsnr.training.loop import Budget, Checkpoint, fit

WANTED = torch.linspace(-0.3, 0.3, 8 * 8 * 9).reshape(8, 8, 3, 3)


def regression(seed=0):
    with seeded(seed):
        network = torch.nn.Conv2d(8, 8, 3).to(memory_format=torch.channels_last)

    def loss(generator):
        x = torch.randn(4, 8, 8, 8, generator=generator)
        return (network(x) - torch.nn.functional.conv2d(x, WANTED)).square().mean()

    return network, loss


def test_it_finds_a_known_filter():
    network, loss = regression()
    record = fit(network, loss, Budget(steps=250), rate=0.1)
    assert (record.steps, record.fraction, network.training) == (250, 1, False)
    np.testing.assert_allclose(network.weight.detach(), WANTED, atol=0.02)


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_SAVE_EVERY_SECONDS", 0)
    straight, checkpoint = regression(), Checkpoint(tmp_path / "run.checkpoint", "settings")
    fit(*straight, Budget(steps=12))

    def interrupt(record):
        if record.steps == 7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(*regression(), Budget(steps=12), checkpoint=checkpoint, progress=interrupt)
    resumed, seen = regression(seed=1), []
    fit(*resumed, Budget(steps=12), checkpoint=checkpoint, progress=lambda record: seen.append(record.steps))
    assert seen == [8, 9, 10, 11, 12]
    torch.testing.assert_close(resumed[0].state_dict(), straight[0].state_dict(), rtol=0, atol=0)

    with pytest.raises(gsnr.InputError, match="other settings"):
        fit(*regression(), Budget(steps=12), checkpoint=Checkpoint(checkpoint.path, "changed"))
    checkpoint.path.write_bytes(checkpoint.path.read_bytes()[:200])
    with pytest.raises(gsnr.InputError, match="damaged"):
        fit(*regression(), Budget(steps=12), checkpoint=checkpoint)


def test_a_loss_that_is_not_finite_is_an_error():
    network, loss = regression()
    with pytest.raises(gsnr.ConvergenceError, match="diverged"):
        fit(network, lambda generator: loss(generator) / 0, Budget(steps=3))


@pytest.mark.parametrize("limits", [{}, {"minutes": 0}, {"steps": -1}, {"minutes": float("nan")}])
def test_a_budget_has_to_end(limits):
    with pytest.raises(gsnr.InputError, match="positive length"):
        Budget(**limits)


def test_a_checkpoint_with_zeroed_bytes_is_refused(tmp_path):
    fit(*regression(), Budget(steps=2), checkpoint=(checkpoint := Checkpoint(tmp_path / "run.checkpoint")))
    checkpoint.path.write_bytes(checkpoint.path.read_bytes()[:-1000] + bytes(1000))
    with pytest.raises(gsnr.InputError, match="damaged"):
        fit(*regression(), Budget(steps=4), checkpoint=checkpoint)


@pytest.mark.skipif(not psutil.LINUX, reason="reads the maps of a process")
def test_a_resumed_run_does_not_map_its_checkpoint(tmp_path):
    """Windows could not replace it."""
    fit(*regression(), Budget(steps=2), checkpoint=(checkpoint := Checkpoint(tmp_path / "run.checkpoint")))
    network = regression()[0]
    loop.resume(checkpoint, network, optimiser := loop.Optimiser(network, 0.1))
    assert optimiser.state()
    assert str(checkpoint.path) not in [one.path for one in psutil.Process().memory_maps()]
