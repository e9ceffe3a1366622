"""What earlier releases wrote still opens. Each folder in `data` is named for the commit that wrote it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from photos import decibels, photo, streak

import gsnr

STORED = Path(__file__).parent / "data" / "aba7d6b"
SHAPE = (3, 24, 24)


class LeftHalf(gsnr.Operator):
    direct = True

    def forward(self, x):
        return x[..., :12]

    def backward(self, y):
        return torch.nn.functional.pad(y, (0, 12))

    def inverse(self, y, damping=0.0, effort=None):
        return self.backward(y) / (1 + damping)


MODELS = {
    "predictor": (gsnr.Downsample(SHAPE, 2, "box"), 0.0),
    "blurred-mosaic": (gsnr.Bayer(SHAPE, "GRBG") @ gsnr.Blur(SHAPE, streak(3)), 0.01),
    "own-operator": (LeftHalf(SHAPE, (3, 24, 12)), 0.01),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_the_picture_that_it_gave_with_error_bars_that_hold(name):
    (operator, noise), (image, _) = MODELS[name], np.load(STORED / "results.npz")[name]
    y = gsnr.simulate(photo(side=24), operator, noise)
    result = gsnr.restore(y, operator, model=STORED / f"{name}.safetensors", error_bars=True, noise=noise)
    shipped = gsnr.restore(y, operator, noise=noise)
    assert decibels(result.image[..., ::2, ::2], image) > 55 > decibels(shipped.image[..., ::2, ::2], image)
    assert (abs(result.image - photo(side=24)) <= result.error_bars).mean() > 0.75


def test_a_model_for_a_blurred_mosaic_keeps_to_its_layout():
    with pytest.raises(gsnr.InputError, match="pattern GRBG"):
        gsnr.Restorer(gsnr.Blurred(gsnr.Bayer(SHAPE), streak(3)), model=STORED / "blurred-mosaic.safetensors")


@pytest.mark.parametrize(
    "line",
    [
        "restore in -o restored --scale 2 --blur psf.csv --noise 0.01 --denoiser tv --steps 3 --no-term",
        "simulate in -o simulated --bayer RGGB --seed 3",
    ],
)
def test_a_batch_knows_its_results_by_their_receipts(command, line):
    shutil.copytree(STORED / "batch", ".", dirs_exist_ok=True)
    assert "1 already done" in command(line)
    command.refuses(line.replace(" 3", " 4"), "is not from this input and these options")
