"""A stage learns, ends on time and goes on from its checkpoint."""

import io
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import runner
import safetensors.torch
import tasks
import torch
from bank import Bank, Random
from jpeg import Jpeg
from photos import decibels, photo
from PIL import Image

from gsnr.networks.compact import CompactNet

CPU = torch.device("cpu")
NETWORK = partial(CompactNet, 2, (16,), (1,), remembers=True)


@pytest.fixture(scope="module")
def bank():
    pixels = np.moveaxis(photo(side=160), 0, -1).astype(np.float16)
    return Bank([(kind, pixels, np.ones((10, 10))) for kind in tasks.COLOUR], CPU)


def test_a_patch_is_a_turned_part_of_its_picture():
    pixels = np.dstack([*np.indices((48, 80)), np.zeros((48, 80))]).astype(np.float16)
    bank = Bank([("other", pixels + 100, np.ones((3, 5))), ("ramp", pixels, np.ones((3, 5)))], CPU)
    x = bank.patches(bank.places({"ramp": 1}, 100), Random(400, CPU), 24)
    down, across = x.diff(dim=2)[:, :2].flatten(2), x.diff(dim=3)[:, :2].flatten(2)
    assert x.max() == 79
    assert (down == down[..., :1]).all()
    assert (across == across[..., :1]).all()
    assert len(torch.cat([down[..., 0], across[..., 0]], 1).unique(dim=0)) == 8


def test_jpeg_on_the_device_is_pillows():
    x = np.uint8(photo(side=64) * 255)
    Image.fromarray(np.moveaxis(x, 0, -1)).save(buffer := io.BytesIO(), "JPEG", quality=70)
    expected = np.moveaxis(np.asarray(Image.open(buffer)), -1, 0) / 255
    ours = Jpeg(CPU)(torch.tensor(x[None]) / 255, torch.full((1, 1, 1, 1), 70.0), torch.tensor(True))
    assert decibels(ours.clamp(0, 1), expected) > decibels(x / 255, expected) + 8


def test_a_stage_learns_and_goes_on_after_an_interruption(bank, tmp_path, monkeypatch):
    clock, stop = [0.0], [30]

    def practice(network, bank, pixels):
        def loss():
            clock[0] += 1
            if clock[0] == stop[0]:
                raise KeyboardInterrupt
            x = bank.patches(places, Random(4, CPU), 32)
            return (network(x + 0.1 * torch.randn_like(x), 0.1) - x).square().mean().log()

        places = bank.places({"photograph": 1}, 100)
        return {"noise": (1.0, loss)}

    monkeypatch.setattr(runner, "monotonic", lambda: clock[0])
    monkeypatch.setattr(runner, "_SAVE_EVERY_SECONDS", 20)
    stage, file = runner.Stage(NETWORK, practice, 0, 80, 0.05), tmp_path / "trial.safetensors"
    with pytest.raises(KeyboardInterrupt):
        runner.train("trial", stage, bank, tmp_path)
    assert safetensors.torch.load_file(file)["progress"].tolist() == [0.25, 20]
    runner.train("trial", stage, bank, tmp_path)
    runner.train("trial", replace(stage, tasks=None), bank, tmp_path)  # finished, so it draws nothing
    assert clock[0] == 30 + 60

    x = photo(side=64)[None]
    noisy = torch.tensor(x) + 0.1 * torch.randn(x.shape)
    with torch.no_grad():
        assert decibels(runner.load_weights(NETWORK(), file)(noisy, 0.1), x) > decibels(noisy, x) + 3


@pytest.mark.parametrize(
    "make",
    [lambda *given: tasks.Solving(*given).inside(), partial(tasks.upscaling, 2, "box"), tasks.demosaicing],
)
def test_every_task_has_a_finite_gradient(bank, make):
    network = NETWORK()
    one_of_each = {
        name.rstrip("0123456789"): task for name, (_, task) in reversed(make(network, bank, 1).items())
    }
    for name, task in one_of_each.items():
        (gradient,) = torch.autograd.grad(task(), network.tail.weight)
        assert 0 < gradient.norm() < torch.inf, name
