import io

import numpy as np
import pytest
import skimage.data
import torch
from photos import photo, streak
from PIL import Image
from scipy import ndimage

import gsnr
from gsnr.files import read_picture
from gsnr.linalg import executor
from gsnr.restoration.rehearsal import measured_again
from gsnr.restoration.sensing import record
from gsnr.sensors import jpeg

GREY = photo(side=96, grey=True)[None]
TV = {"model": "none", "denoiser": "tv", "error_bars": True}


def covered(result, truth):
    return np.abs(result.image - truth) <= result.error_bars + 1e-6


def assert_holds(result, truth, where=...):
    """On one small picture, and so within a wide range."""
    assert 0.8 < covered(result, truth)[where].mean() < 0.99
    assert (
        np.corrcoef(np.abs(result.image - truth)[where].ravel(), result.error_bars[where].ravel())[0, 1] > 0.2
    )


def random_mask(share):
    return np.random.default_rng(0).random(GREY.shape[1:]) < share


WEIGHTS = torch.from_numpy(random_mask(0.5)) + 0.2


def shutters(picture):
    return (picture * WEIGHTS).unflatten(-1, (-1, 3)).mean(-1)


INSTRUMENTS = {
    "x2": lambda: gsnr.Downsample(GREY.shape, 2),
    "x1.5": lambda: gsnr.Downsample(GREY.shape, 1.5),
    "blur": lambda: gsnr.Blur(GREY.shape, streak(5)),
    "blur, then holes": lambda: gsnr.Mask(GREY.shape, random_mask(0.6)) @ gsnr.Blur(GREY.shape, streak(3)),
    "k-space": lambda: gsnr.KSpace(GREY.shape, random_mask(12 / (1 + np.hypot(*np.mgrid[-48:48, -48:48])))),
    "function": lambda: gsnr.Function(shutters, GREY.shape),
}


@pytest.mark.parametrize("name", INSTRUMENTS)
def test_any_instrument_gets_intervals_that_hold(name):
    operator = INSTRUMENTS[name]()
    assert_holds(gsnr.restore(gsnr.simulate(GREY, operator, 0.01), operator, **TV), GREY)


@pytest.mark.parametrize(
    "options",
    [{}, {"effort": "fast"}, {"solver": "hqs", "steps": 3}, {"solver": "none", "model": "none"}],
    ids=str,
)
def test_any_setting_gets_them_and_the_same_picture(options):
    operator, reports = gsnr.Downsample(GREY.shape, 2), []
    result = gsnr.restore(operator(GREY), operator, progress=reports.append, error_bars=True, **options)
    assert_holds(result, GREY)
    np.testing.assert_array_equal(result.image, gsnr.restore(operator(GREY), operator, **options).image)
    assert 0.5 in reports
    assert reports[-1] == 1


def test_a_worse_solver_gets_wider_intervals():
    operator = gsnr.Blur(GREY.shape, streak())
    y = gsnr.simulate(GREY, operator, 0.01)
    good, bad = (gsnr.restore(y, operator, **TV, strength=strength) for strength in (None, 1.0))
    assert np.abs(bad.image - GREY).mean() > 1.3 * np.abs(good.image - GREY).mean()
    assert bad.error_bars.mean() > 1.2 * good.error_bars.mean()


def test_noise_that_is_left_in_gets_the_normal_distributions_interval():
    y = np.random.default_rng(0).normal(0.5, 0.05, (256, 256))
    result = gsnr.restore(y, noise=0.05, denoiser=lambda x, sigma: x, error_bars=True)
    assert np.median(result.error_bars) == pytest.approx(1.645 * 0.05, rel=0.1)


def test_under_a_mask_the_promise_is_of_the_missing_values():
    operator = gsnr.Mask(GREY.shape, known := random_mask(0.9))
    result = gsnr.restore(operator(GREY), operator, **TV)
    assert_holds(result, GREY, ~known[None])
    assert not result.error_bars[0, known].any()


def test_a_mosaics_own_values_are_exact():
    operator = gsnr.Bayer((x := photo(side=64)).shape)
    result = gsnr.restore(operator(x), operator, noise=0, **TV)
    assert_holds(result, x)
    assert result.error_bars[0, ::2, ::2].max() < 1e-5 < result.error_bars[0, 1::2, 1::2].min()


@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_large_hole_gets_wider_intervals_than_small_ones(noise):
    known, hole = random_mask(0.7), np.s_[..., 30:60, 30:60]
    known[hole] = False
    operator = gsnr.Mask(GREY.shape, known)
    result = gsnr.restore(gsnr.simulate(GREY, operator, noise), operator, noise=noise, **TV)
    assert covered(result, GREY)[hole].mean() > 0.75
    assert result.error_bars[hole].mean() > 2 * result.error_bars[0, 70:][~known[70:]].mean()


def test_photon_noise_widens_the_bright_values():
    x = skimage.data.cell()[None, 280:480:2, 330:530:2] / 255 * 200
    y = np.random.default_rng(0).poisson(x).astype(np.float32)
    result, bright = gsnr.restore(y, error_bars=True), x > 120
    assert_holds(result, x)
    assert covered(result, x)[bright].mean() > 0.8
    assert result.error_bars[bright].mean() > 1.3 * result.error_bars[x < 60].mean()


def as_jpeg(x, folder, **options):
    Image.fromarray(np.uint8(np.rint(x.transpose(1, 2, 0) * 255))).save(
        stream := io.BytesIO(), "JPEG", **options
    )
    (folder / "y.jpg").write_bytes(stream.getvalue())
    return read_picture(folder / "y.jpg")


@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0"])
def test_the_rehearsal_compresses_as_libjpeg_does(tmp_path, subsampling):
    x = np.rint(photo(side=(60, 75)) * 255) / 255
    picture = as_jpeg(x, tmp_path, quality=40, subsampling=subsampling)
    ours = jpeg.compressed(torch.from_numpy(x[None]), picture.jpeg, (0, 0)).numpy()
    assert np.abs(ours - picture.pixels).mean() < 0.25 * np.abs(x - picture.pixels).mean()


def test_a_jpegs_losses_count(tmp_path):
    operator = gsnr.Downsample((x := photo()).shape, 2)
    picture = as_jpeg(operator(x).clip(0, 1), tmp_path, quality=50)
    assert_holds(gsnr.restore(picture.pixels[0], operator, sensor=gsnr.Sensor(jpeg=picture.jpeg), **TV), x)


def test_a_volume_gets_them():
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(12, 48, 48)), (1, 2, 2))
    x, taps = np.float32(field[None] / field.max()).clip(0), np.exp(-(np.arange(-3, 4) ** 2) / 3)
    operator = gsnr.Blur(x.shape, np.einsum("i,j,k", taps, taps, taps))
    assert_holds(gsnr.restore(gsnr.simulate(x, operator, 0.02), operator, **TV), x)


def test_tiles_give_about_the_widths_of_the_whole(monkeypatch):
    x = photo(side=(96, 180), grey=True)[None]
    operator = gsnr.Downsample(x.shape, 2)
    whole = gsnr.restore(operator(x), operator, **TV)
    monkeypatch.setattr(executor, "TILE", 48)
    monkeypatch.setattr(executor, "_TILE_PER_MARGIN", 1)
    tiled = gsnr.restore(operator(x), operator, **TV)
    assert "tiles" in tiled.choices
    assert_holds(tiled, x)
    assert tiled.error_bars.mean() == pytest.approx(whole.error_bars.mean(), rel=0.2)


def test_widths_follow_the_units_and_the_seed():
    operator = gsnr.Downsample(GREY.shape, 2)
    y = gsnr.simulate(GREY, operator, 0.02)
    first, again, scaled = (gsnr.restore(y * unit, operator, **TV).error_bars for unit in (1, 1, 2048))
    np.testing.assert_array_equal(first, again)
    np.testing.assert_allclose(scaled / 2048, first, rtol=0.02)


def test_what_was_estimated_is_rehearsed_with_an_error():
    operator, x = gsnr.Blur(GREY.shape, streak()), torch.from_numpy(GREY[None])
    stated = gsnr.Sensor(noise=0.01)
    recording = record(gsnr.simulate(x, operator, 0.01), operator, stated)

    def spread(given, doubt):
        again = measured_again(x, recording, given, doubt, torch.Generator().manual_seed(0))
        return (again.y - operator(x)).std().item()

    assert spread(stated, 0) == pytest.approx(0.01, rel=0.02)
    assert spread(gsnr.Sensor(), 0) > 1.03 * spread(stated, 0)
    assert spread(stated, 0.1) > 1.2 * spread(stated, 0)


@pytest.mark.parametrize(
    ("operator", "reason"),
    [
        (gsnr.Downsample((1, 12, 96), 2), "too few values"),
        (gsnr.Function(lambda x: x.diff(dim=-1), (1, 32, 32)), "mean brightness"),
    ],
)
def test_where_they_cannot_hold_they_are_refused(operator, reason):
    y = operator(GREY[:, : operator.shape[1], : operator.shape[2]])
    with pytest.raises(gsnr.InputError, match=reason):
        gsnr.restore(y, operator, **TV)


def test_a_blur_that_cannot_be_found_is_refused():
    with pytest.raises(gsnr.InputError, match="blur could not be found"):
        gsnr.restore(GREY[:, :20, :20], gsnr.Blur((1, 20, 20), "auto"), **TV)
