from dataclasses import replace
from functools import cache

import numpy as np
import oracle
import pytest
import torch
from photos import photo, streak

import gsnr
from gsnr.networks.compact import CompactNet
from gsnr.uncertainty.error_bars import Case, calibrate, family
from gsnr.uncertainty.spread import Spread

SHAPE = (3, 32, 32)
KNOWN = np.random.default_rng(0).random(SHAPE[1:]) < 0.92
OPERATORS = {"x2": gsnr.Downsample(SHAPE, 2), "bayer": gsnr.Bayer(SHAPE), "mask": gsnr.Mask(SHAPE, KNOWN)}


def pictures(count, seed):
    """Texture whose strength varies from place to place, so that errors do too."""
    strength = oracle.smooth_pictures(count, (1, 32, 32), seed + 1) ** 4
    return (0.5 + strength * (oracle.smooth_pictures(count, SHAPE, seed) - 0.5)).astype(np.float32)


@cache
def calibrated(name):
    """A denoiser that changes nothing, with error bars for one operator."""
    operator, model = OPERATORS[name], gsnr.Model("denoiser", CompactNet(2, (2,), (1,)).requires_grad_(False))
    restorer = gsnr.Restorer(operator, model=model, noise=0)
    cases = [Case(x, restorer(operator(x)).image, restorer.prepare(operator(x))) for x in pictures(12, 0)]
    return replace(model, validation={"error_bars": calibrate(cases[::2], cases[1::2], operator)})


def restored(name, x, **options):
    operator = OPERATORS[name]
    return gsnr.restore(
        operator(x), operator, **{"model": calibrated(name), "noise": 0, "error_bars": True} | options
    )


@pytest.mark.parametrize("name", OPERATORS)
def test_intervals_cover_nine_values_in_ten_of_new_pictures(name):
    x = pictures(8, 10)
    result = restored(name, x)
    counted = np.broadcast_to(~KNOWN if name == "mask" else True, x.shape)
    error, width = np.abs(result.image - x), result.error_bars
    assert 0.87 < (error <= width)[counted].mean() < 0.93
    assert np.corrcoef(error[counted], width[counted])[0, 1] > 0.25
    if name == "mask":
        assert (error <= width)[~counted].all()
        assert width[~counted].max() < 1e-5


def test_widths_follow_the_units_and_survive_a_file(tmp_path):
    x = pictures(1, 10)[0]
    calibrated("x2").save(tmp_path / "model.safetensors")
    scaled = restored("x2", 2000 * x, model=tmp_path / "model.safetensors").error_bars
    np.testing.assert_allclose(scaled / 2000, restored("x2", x).error_bars, rtol=0.02)


def test_the_spread_finds_a_known_percentile():
    generator = torch.Generator().manual_seed(0)
    columns = 2 * torch.rand(3, 20000, generator=generator)
    sigma = 0.01 * (columns[0] - (columns[1] - 1).abs()).exp()
    errors = sigma * torch.randn(20000, generator=generator).abs()
    with torch.no_grad():
        spread = Spread.from_json(Spread.fitted(columns, errors, 200, generator).to_json())
    assert (spread(columns) / (1.645 * sigma)).log().std() < 0.1
    assert (spread(columns) / (1.645 * sigma)).median().item() == pytest.approx(1, abs=0.05)
    assert spread(columns + 100).max() < 2 * spread(columns).max()


@pytest.mark.parametrize(
    "options",
    [
        {"model": "auto", "denoiser": "tv"},
        {"solver": "hqs"},
        {"steps": 2},
        {"term": False},
        {"graph": oracle.grid((32, 32))},
        {"noise": 0.2},
    ],
    ids=lambda options: list(options)[-1],
)
def test_a_restoration_that_was_not_calibrated_is_refused(options):
    with pytest.raises(gsnr.InputError, match="gsnr train") as refusal:
        restored("x2", pictures(1, 0)[0], **options)
    assert list(options)[-1] in str(refusal.value)


def test_another_kind_of_instrument_is_refused():
    with pytest.raises(gsnr.InputError, match=r"bayer.*gsnr train"):
        restored("bayer", pictures(1, 0)[0], model=calibrated("x2"))
    assert family(gsnr.Blurred(OPERATORS["x2"], streak())) != family(OPERATORS["x2"])


def test_calibrating_needs_held_out_pictures():
    operator, x = OPERATORS["x2"], pictures(1, 0)[0]
    with pytest.raises(gsnr.InputError, match="held out"):
        calibrate([Case(x, x, gsnr.Restorer(operator).prepare(operator(x)))], [], operator)


def test_held_out_pictures_alone_set_the_coverage():
    """The spread learns from results that are ten times too good, as an overfitted model's are."""
    operator, model = OPERATORS["x2"], calibrated("x2")
    restorer = gsnr.Restorer(operator, model=model, noise=0)
    cases = [Case(x, restorer(operator(x)).image, restorer.prepare(operator(x))) for x in pictures(12, 0)]
    flattering = [case._replace(truth=case.result + (case.truth - case.result) / 10) for case in cases[::2]]
    model = replace(model, validation={"error_bars": calibrate(flattering, cases[1::2], operator)})
    x = pictures(8, 10)
    result = restored("x2", x, model=model)
    assert 0.87 < (np.abs(result.image - x) <= result.error_bars).mean() < 0.93


def test_a_newer_calibration_is_refused():
    bars = {"downsample": calibrated("x2").validation["error_bars"]["downsample"] | {"version": 99}}
    with pytest.raises(gsnr.InputError, match="newer gsnr"):
        restored("x2", pictures(1, 0)[0], model=replace(calibrated("x2"), validation={"error_bars": bars}))


@pytest.mark.parametrize("name", ["x2", "x3", "x4", "box", "bayer", "blur", "mask", "kspace"])
def test_the_shipped_weights_are_calibrated(name):
    x = photo(side=72, grey=name == "kspace")
    rng, distance = np.random.default_rng(0), np.hypot(*np.mgrid[-36:36, -36:36])
    operator = {
        "box": gsnr.Downsample(x.shape, 4, "box"),
        "bayer": gsnr.Bayer(x.shape),
        "blur": gsnr.Blur(x.shape, streak()),
        "mask": gsnr.Mask(x.shape, rng.random((72, 72)) < 0.3),
        "kspace": gsnr.KSpace(x.shape, rng.random((72, 72)) < 5 / (1 + distance)),
    }.get(name) or gsnr.Downsample(x.shape, int(name[1]))
    result = gsnr.restore(gsnr.simulate(x, operator, 0.01 * (name == "blur")), operator, error_bars=True)
    error = np.abs(result.image - x)
    assert 0.75 < (error <= result.error_bars).mean() < 0.995  # one picture, so a wide range
    assert np.corrcoef(error.ravel(), result.error_bars.ravel())[0, 1] > 0.25
