import numpy as np
import pytest
import torch
from photos import decibels, photo
from PIL import Image

import gsnr
from gsnr.linalg.contexts import seeded
from gsnr.networks.compact import CompactNet
from gsnr.networks.dncnn import LipDnCNN
from gsnr.networks.unet import UNet
from gsnr.training import trainer

BOX = gsnr.Downsample((1, 32, 32), 2, "box")
FEW_PIXELS = {"batch_pixels": 4096}


def ruled(count, side=32, seed=0):
    """Smooth pictures under a grating that ×2 box averaging cannot see, and that only training can reveal."""
    rng = np.random.default_rng(seed)
    position = np.linspace(0, 1, side)
    smooth = [
        np.outer(*(1.5 + np.sin(rng.uniform(2, 6) * position + rng.uniform(0, 6)) for _ in "yx"))
        for _ in range(count)
    ]
    return np.array([[picture / 8 * (1 + 0.2 * np.tile([1, -1], side // 2))] for picture in smooth])


def stripes(count, side=32, seed=0):
    """Pictures that vary only down or only across, which a generic prior does not expect."""
    rng = np.random.default_rng(seed)
    rows = np.repeat(rng.random((count, 1, side // 4 + 1, 1)), 4, 2)[:, :, 1 : side + 1]
    return np.repeat(0.2 + 0.6 * rows, side, 3)


class Small(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Conv2d(1, 16, 5, padding=2, padding_mode="replicate"),
            torch.nn.ReLU(),
            torch.nn.Conv2d(16, 1, 3, padding=1),
        )

    def forward(self, x):
        return x + self.layers(x - 0.5)


@pytest.mark.parametrize("make", [lambda: CompactNet(2, (16,), (1,), wide=True), lambda: UNet(1, 8), Small])
def test_a_predictor_learns_and_serves_other_sizes_after_saving(make, tmp_path):
    with seeded(0):
        network = make()
    model = gsnr.train(stripes(40), BOX, network=network, steps=200, validation=0.05, **FEW_PIXELS)
    model.save(tmp_path / "model.safetensors")
    loaded = gsnr.Model.load(tmp_path / "model.safetensors", Small() if make is Small else None)
    x, larger = stripes(1, 56, seed=1)[0], gsnr.Downsample((1, 56, 56), 2, "box")
    learned, free = (gsnr.restore(larger(x), larger, model=m, solver="none").image for m in (loaded, "none"))
    assert decibels(learned, x) > decibels(free, x) + 0.7
    assert np.array_equal(gsnr.restore(larger(x), larger, model=model, solver="none").image, learned)
    assert gsnr.restore(larger(x), larger, model=loaded, error_bars=True).error_bars.shape == x.shape


def test_a_fitted_spectrum_beats_the_default_field_on_its_own_kind_of_picture():
    pictures = np.random.default_rng(0).normal(size=(13, 1, 32, 32)) + 5
    model = gsnr.train(pictures[1:], gsnr.Downsample((1, 32, 32), 2), network="spectrum")
    operator = gsnr.Downsample((1, 32, 32), 2)
    fitted, default = (
        gsnr.restore(operator(pictures[0]), operator, model=m, solver="none", noise=0).image
        for m in (model, "none")
    )
    assert model.network is None
    assert decibels(fitted, pictures[0]) > decibels(default, pictures[0])


def test_lip_dncnn_learns_to_denoise():
    pictures, operator = stripes(20), gsnr.Blur((1, 32, 32), np.ones((3, 3)))
    with seeded(0):
        network = LipDnCNN(1, width=8, depth=3)
    model = gsnr.train(
        pictures, operator, kind="denoiser", network=network, noise=0.02, steps=200, **FEW_PIXELS
    )
    clean = stripes(1, seed=1)
    noisy = torch.from_numpy(clean + 0.1 * np.random.default_rng(0).normal(size=clean.shape))
    assert decibels(model.network(noisy, 0.1), clean) > 22.5
    assert model.operator is None


def test_training_inside_the_solver_improves_on_the_shipped_denoiser_and_leaves_it_alone():
    operator = gsnr.Mask((1, 32, 32), np.random.default_rng(0).random((32, 32)) < 0.2)
    y = operator(ruled(1, seed=1)[0])
    before = gsnr.restore(y, operator).image
    model = gsnr.train(ruled(12), operator, steps=20, batch_pixels=1024)
    assert (model.kind, model.training["from_shipped"]) == ("ar", True)
    assert model.validation["psnr"] > model.validation["default_psnr"] + 0.3
    assert np.array_equal(gsnr.restore(y, operator).image, before)


@pytest.mark.parametrize(
    ("pictures", "options", "cause"),
    [
        (ruled(3), {}, "at least 4"),
        (np.moveaxis(ruled(5).repeat(3, 1), 1, -1), {}, "channels go first"),
        (ruled(5) * np.nan, {}, "NaN"),
        (ruled(5), {"noise": (0.2, 0.1)}, "range"),
        (ruled(5), {"minutes": 0}, "positive length"),
        (ruled(5), {"network": "spectrum", "kind": "denoiser"}, "is a predictor"),
        (ruled(5), {"validation": 1.5}, "between 0 and 1"),
    ],
)
def test_mistakes_are_refused_before_training(pictures, options, cause):
    with pytest.raises(gsnr.InputError, match=cause):
        gsnr.train(pictures, BOX, **options)


def test_the_command_trains_a_model_that_restore_takes_for_that_operator_only(command, tmp_path):
    (tmp_path / "pictures").mkdir()
    for index in range(5):
        pixels = np.moveaxis(photo(side=(33, 41), corner=(20 * index, 70)), 0, -1)
        Image.fromarray((pixels * 255).astype(np.uint8)).save(tmp_path / "pictures" / f"{index}.png")
    assert "held-out" in command(
        "train pictures -o model.safetensors --scale 4 --epochs 1 --noise-up-to 0.01"
    )
    assert not (tmp_path / "model.checkpoint").exists()
    assert gsnr.Model.load("model.safetensors").training["noise"] == [0, 0.01]
    assert "trained predictor" in command(
        "restore pictures/0.png -o big.png --scale 4 --model model.safetensors"
    )
    command.refuses(
        "restore pictures/0.png -o other.png --scale 2 --model model.safetensors", "scale 4", "scale 2"
    )
    command.refuses("train pictures -o model.safetensors --scale 4", "--overwrite")


def test_a_run_goes_on_with_the_network_that_it_began_with(tmp_path, monkeypatch):
    def run(width, steps):
        monkeypatch.setattr(trainer, "starting_network", lambda *_: (CompactNet(2, (width,), (1,)), False))
        options = {"checkpoint": tmp_path / "run", "progress": lambda record: seen.append(record.steps)}
        return gsnr.train(ruled(5), BOX, steps=steps, **FEW_PIXELS, **options).network

    seen = []
    first, again = run(16, 2), run(24, 2)
    assert seen == [1, 2]
    assert torch.equal(first.tail.weight, again.tail.weight)
    with pytest.raises(gsnr.InputError, match="other settings"):
        gsnr.train(ruled(5), BOX, steps=2, network="unet", checkpoint=tmp_path / "run", **FEW_PIXELS)
