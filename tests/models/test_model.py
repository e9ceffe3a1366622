import json
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
from photos import decibels, photo, streak
from safetensors import safe_open

import gsnr
from gsnr.models.model import shipped_predictor

VERSION_1 = Path(__file__).parents[1] / "data" / "aba7d6b" / "predictor.safetensors"


def rewritten(tmp_path, change):
    with safe_open(VERSION_1, "pt") as file:
        header = json.loads(file.metadata()["gsnr"])
    change(header)
    path = tmp_path / "changed.safetensors"
    safetensors.torch.save_file(safetensors.torch.load_file(VERSION_1), path, {"gsnr": json.dumps(header)})
    return path


@pytest.mark.parametrize(
    ("operator", "difference"),
    [
        (gsnr.Downsample((3, 12, 12), 3, "box"), "scale 2, but this operator has scale 3"),
        (gsnr.Downsample((3, 12, 12), 2), "kernel box, but this operator has kernel bicubic"),
        (gsnr.Downsample((3, 12, 12), 2, streak(4)), "kernel box, but this operator has kernel from a file"),
        (gsnr.Bayer((3, 12, 12)), "kind downsample, but this operator has kind bayer"),
        (gsnr.Blurred(gsnr.Downsample((3, 12, 12), 2, "box"), streak(3)), "psf none"),
    ],
)
def test_a_model_for_another_operator_is_refused_with_the_difference(operator, difference):
    with pytest.raises(gsnr.InputError, match=difference):
        gsnr.Restorer(operator, model=VERSION_1)


def test_a_psf_or_a_matrix_is_recognised_in_other_units_and_precision():
    matrix = np.random.default_rng(0).normal(size=(9, 16))
    for make, values in (
        (lambda psf: gsnr.Blur((20, 20), psf), streak()),
        (lambda a: gsnr.Matrix(a, (4, 4)), matrix),
    ):
        model = gsnr.Model("ar", None, make(values).settings())
        assert model.difference(make((7 * values).astype(np.float32))) is None
        assert model.difference(make(values[::-1])).startswith("another")


@pytest.mark.parametrize("keep", [0, 5, 300, -10])
def test_a_cut_off_file_is_refused(keep, tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(VERSION_1.read_bytes()[:keep])
    with pytest.raises(gsnr.InputError, match="cut off"):
        gsnr.Model.load(tmp_path / "cut.safetensors")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda header: header.update(format=2), "newer gsnr"),
        (lambda header: header["network"].update(widths=[10**6]), "not a gsnr model"),
        (lambda header: header["network"].update(blocks=[10**9]), "not a gsnr model"),
        (lambda header: header["network"].update(name="pickle"), "not a gsnr model"),
        (lambda header: header.update(network={"name": "custom", "class": "Mine"}), "is a Mine"),
    ],
)
def test_a_header_that_does_not_fit_is_refused_without_building_it(change, cause, tmp_path):
    with pytest.raises(gsnr.InputError, match=cause):
        gsnr.Model.load(rewritten(tmp_path, change))


def test_saving_keeps_an_existing_file(tmp_path):
    (tmp_path / "model.safetensors").write_text("earlier")
    with pytest.raises(gsnr.GsnrError, match="overwrite"):
        gsnr.Model.load(VERSION_1).save(tmp_path / "model.safetensors")
    assert (tmp_path / "model.safetensors").read_text() == "earlier"


def test_the_shipped_weights_fit_in_twelve_megabytes():
    assert 5e6 < sum(len(file.read_bytes()) for file in (files("gsnr") / "weights").iterdir()) <= 12e6


@pytest.mark.parametrize("channels", [(3,), ()])
@pytest.mark.parametrize("kernel", ["bicubic", "box"])
@pytest.mark.parametrize("scale", [2, 3, 4])
def test_each_shipped_predictor_is_picked_and_beats_the_field(scale, kernel, channels):
    x, operator = photo(side=72, grey=not channels), gsnr.Downsample((*channels, 72, 72), scale, kernel)
    learned, free = (
        gsnr.restore(operator(x), operator, model=model, solver="none") for model in ("auto", "none")
    )
    assert f"x{scale}-{kernel}" in learned.choices["predictor"]
    assert decibels(learned.image, x) > decibels(free.image, x) + 0.3


def test_no_predictor_is_picked_outside_what_it_was_trained_for():
    assert shipped_predictor(gsnr.Bayer((3, 8, 8), "GBRG"), 0.05) is not None
    assert shipped_predictor(gsnr.Bayer((3, 8, 8)), 0.25) is None
    assert shipped_predictor(gsnr.Downsample((10, 10), 5), 0) is None
    assert shipped_predictor(gsnr.Downsample((8, 8), 2, streak(4)), 0) is None
    assert shipped_predictor(gsnr.Blurred(gsnr.Downsample((8, 8), 2), streak(3)), 0) is None


@pytest.mark.parametrize("saved_again", [True, False])
def test_weights_that_are_zeroed_in_part_are_refused(saved_again, tmp_path):
    """The shipped files are from before the checksum, so only a whole lost block shows in them."""
    path, lost = tmp_path / "model.safetensors", 2 if saved_again else 4096
    path.write_bytes((files("gsnr") / "weights" / "x2-box.safetensors").read_bytes())
    if saved_again:
        gsnr.Model.load(path).save(path, overwrite=True)
    gsnr.Model.load(path)
    with path.open("r+b") as file:
        file.seek(50 * 4096)
        file.write(bytes(lost))
    with pytest.raises(gsnr.InputError, match="damaged"):
        gsnr.Model.load(path)


def test_the_checksum_covers_the_header(tmp_path):
    gsnr.Model("predictor", None, graph={"a": 0.125}).save(path := tmp_path / "model.safetensors")
    assert gsnr.Model.load(path).graph == {"a": 0.125}
    path.write_bytes(path.read_bytes().replace(b"0.125", b"0.925"))
    with pytest.raises(gsnr.InputError, match="damaged"):
        gsnr.Model.load(path)
