"""`gsnr evaluate`."""

import json
from pathlib import Path

import pytest
from photos import photo
from PIL import Image

import gsnr
from gsnr.files import Picture, read_picture, write_picture

GENERATOR = """
from torch import nn
def make():
    return nn.Sequential(nn.Linear(4, 3 * 16 * 16), nn.Unflatten(1, (3, 16, 16)), nn.Sigmoid())
"""


@pytest.fixture(autouse=True)
def folders(command):
    pictures = {"test/$x^$ 図.png": photo(side=(17, 16)), "test/=b.png": photo("coffee", 16)}
    pictures |= {f"train/{row}.png": photo("chelsea", 16, corner=(20 * row, 40)) for row in range(6)}
    for name, pixels in pictures.items():
        Path(name).parent.mkdir(exist_ok=True)
        write_picture(name, Picture(pixels[None]))


def rows(path):
    return json.loads(Path(path).read_text())


def test_table_and_sheet(command):
    out = command("evaluate test --scale 2 -o scores.json --per-picture --sheet sheet.png")
    truth, operator = read_picture("test/=b.png").pixels[0], gsnr.Downsample((3, 16, 16), 2)
    expected = gsnr.psnr(gsnr.restore(operator(truth), operator, noise=0).image, truth)
    last = rows("scores.json")[-1]
    assert (last["picture"], last["method"], last["PSNR"]) == ("=b.png", "gsnr", pytest.approx(expected))
    assert f"{expected:.2f}" in out
    width, height = Image.open("sheet.png").size
    assert width > 2 * height > 0


def test_trained_rivals_are_saved_and_scored_again(command):
    learn = "--train train --train-steps 2 --save-models models"
    command(f"evaluate test --scale 2 --methods dnsn,csgm tv --steps 2 {learn} -o first.json")
    again = "--methods models/dnsn.safetensors csgm tv --generator models/generator.safetensors"
    command(f"evaluate test --scale 2 {again} --steps 2 -o second.json")
    first, second = ([row["PSNR"] for row in rows(name)] for name in ("first.json", "second.json"))
    assert first == pytest.approx(second, abs=1e-3)


def test_a_users_generator(command):
    Path("mine.py").write_text(GENERATOR)
    assert "ilo" in command("evaluate test --scale 2 --methods ilo --generator mine.py:make --steps 2")
    command.refuses("evaluate test --scale 2 --methods ilo --generator mine.py:other", "FILE.py:NAME")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--methods magic", "unknown method"),
        ("--methods npn", "--train"),
        ("--methods npn --train test", "flatter"),
        ("--train train", "none of these methods"),
        ("--minutes 2", "need --train"),
        ("--no-term", "--methods no-term"),
        ("-o scores.xlsx", ".csv"),
        ("--sheet train/0.png", "--overwrite"),
        ("--sheet test/=b.png --overwrite", "one of the pictures"),
        ("--methods diffpir", "--diffusion-model"),
        ("--methods lost.safetensors", "cannot read"),
    ],
)
def test_mistakes(command, options, cause):
    command.refuses(f"evaluate test --scale 2 {options}", cause)
