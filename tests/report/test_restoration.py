import base64
import hashlib
import html
import io
import re
from pathlib import Path

import numpy as np
import oracle
import pytest
import scanner
import stacks
import tifffile
import tomograms
import torch
from cli.scenes import QUICK, photograph
from files.dng import write_dng
from photos import streak
from PIL import Image
from scipy import ndimage

import gsnr
from gsnr.report import restoration_page
from gsnr.report.evidence import split

RNG = np.random.default_rng(0)
SHAPE = (12, 16)
OPERATORS = {
    "scale": gsnr.Downsample((3, *SHAPE), 2),
    "fractional scale": gsnr.Downsample(SHAPE, 1.5),
    "bayer": gsnr.Bayer(SHAPE),
    "five channels": gsnr.Mask((5, *SHAPE), RNG.random(SHAPE) < 0.5),
    "kspace": gsnr.KSpace(SHAPE, RNG.random(SHAPE) < 0.5),
    "trajectory": gsnr.Trajectory(SHAPE, scanner.spokes(4, 24).reshape(-1, 2)),
    "matrix": gsnr.Matrix(RNG.standard_normal((20, 192)), SHAPE),
    "blur": gsnr.Blur(SHAPE, streak(5)),
    "blurred mosaic": gsnr.Blurred(gsnr.Bayer(SHAPE), streak(3)),
    "mosaic with holes": gsnr.Mask(SHAPE, RNG.random(SHAPE) < 0.9) @ gsnr.Bayer(SHAPE),
    "reduced volume": gsnr.Downsample((2, 4, *SHAPE), 2),
    "stack": gsnr.Stack([gsnr.Downsample(SHAPE, 2), gsnr.Downsample(SHAPE, 4)]),
}


def pictures_in(page):
    """By their alternative text, in 0..1."""
    found = re.findall(r'png;base64,([^"]+)" alt="([^"]+)', page)
    return {name: np.asarray(Image.open(io.BytesIO(base64.b64decode(data)))) / 255 for data, name in found}


def likeness(a, b):
    assert a.shape == b.shape
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


def reported(command, line):
    command(f"restore {line} --report page.html")
    page = Path("page.html").read_text("utf-8")
    return html.unescape(page), pictures_in(page)


@pytest.mark.parametrize("name", OPERATORS)
def test_the_inferred_part_is_what_the_instrument_hardly_sees(name):
    operator = OPERATORS[name]
    x = operator.space.batch(oracle.smooth_pictures(1, operator.shape))[0]
    parts = split(x, operator, 0.01)
    torch.testing.assert_close(parts.measured + parts.inferred, x)
    assert parts.inferred.norm() > 0
    seen = operator(parts.inferred).norm() / operator.norm
    assert seen < (1e-9 if operator.direct else 0.3) * parts.inferred.norm()
    result = gsnr.Result(x[0].numpy(), "completed", sensor=gsnr.Sensor(noise=0.01))
    pictures = pictures_in(restoration_page("a.png", operator(x)[0], operator, result))
    assert likeness(pictures["Before"], pictures["After"]) > (0 if name == "matrix" else 0.1)
    assert np.median(abs(pictures["Residual"] - 0.5)) < 0.01
    assert "Error bars" not in pictures


def test_the_page_shows_the_result_and_keeps_text_as_text():
    operator, text = OPERATORS["scale"], '"></title><script>alert(1)</script>{{ 7 * 7 }}'
    x = oracle.smooth_pictures(1, operator.shape)[0]
    y = operator(x)
    y[:, 2, 3] += 0.25
    result = gsnr.Result(x, "completed", choices={"mismatch": text}, error_bars=x / 10)
    page = restoration_page(text, y, operator, result, notes={text: text})
    pictures = pictures_in(page)
    np.testing.assert_allclose(np.moveaxis(pictures["After"], -1, 0), x, atol=0.51 / 255)
    before = np.kron(y, np.ones((2, 2))).clip(0, 1)
    np.testing.assert_allclose(np.moveaxis(pictures["Before"], -1, 0), before, atol=0.51 / 255)
    assert likeness(pictures["Error bars"].sum(-1), x.max(0)) > 0.8
    assert pictures["Residual"][0, 1].max() == 0  # without a rim of two
    assert (abs(pictures["Residual"] - 0.5) > 0.01).sum() == 3
    assert "<script" not in page
    assert page.count("&lt;script&gt;alert(1)&lt;/script&gt;{{ 7 * 7 }}") == 6
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    (handler,) = re.findall(r' on\w+="([^"]*)', page)
    digest = base64.b64encode(hashlib.sha256(html.unescape(handler).encode()).digest()).decode()
    assert f"script-src 'unsafe-hashes' 'sha256-{digest}'\"" in page


def test_a_black_picture_gets_a_page():
    operator = OPERATORS["blur"]
    result = gsnr.restore(np.zeros(SHAPE), operator)
    assert not pictures_in(restoration_page("black", np.zeros(SHAPE), operator, result))["After"].any()


def test_a_large_picture_is_reduced_and_its_middle_is_shown_in_full():
    operator = gsnr.Downsample((600, 2000), 2, "box")
    x = ndimage.gaussian_filter(RNG.standard_normal((600, 2000), np.float32), 3)
    page = restoration_page("large", operator(x), operator, gsnr.Result(x, "completed", error_bars=abs(x)))
    pictures = pictures_in(page)
    assert pictures["The whole result"].shape == (200, 667)
    for name in ("Before", "After"):
        assert likeness(pictures[name], x[44:556, 744:1256]) > 0.95
    assert likeness(pictures["Error bars"].sum(-1), abs(x[44:556, 744:1256])) > 0.8
    assert "The middle 512 × 512 pixels" in page


def test_a_volume_is_cut_through_its_light_and_photon_noise_is_divided_out():
    x = np.zeros((1, 16, 48, 48))
    x[0, 3:6, 28:33, 10:40] = 5000
    operator = gsnr.Blur(gsnr.Space(x.shape, spacing=(200, 100, 100)), stacks.PSF)
    sensor = gsnr.Sensor(gain=stacks.GAIN, offset=stacks.OFFSET, noise=3)
    result = gsnr.Result(x + stacks.OFFSET, "completed", sensor=sensor, error_bars=x / 8, psf=stacks.PSF)
    page = restoration_page("stack", stacks.exposed(x[0])[None], operator, result)
    pictures, sections = pictures_in(page), np.vstack([x[0, 4], np.full(48, 5000), x[0, :, 30].repeat(2, 0)])
    np.testing.assert_array_equal(pictures["After"], sections / 5000)
    assert 0.5 < likeness(pictures["Before"], sections) < 0.99
    assert likeness(pictures["Error bars"].sum(-1), sections) > 0.9
    assert likeness(pictures["PSF"][:13] ** 2, stacks.PSF[3]) > 0.99
    assert "z = 5, and below it the XZ section at y = 28" in page
    assert "gain 2, offset 100, read noise 3" in page
    assert 2.3 < float(re.search(r"([\d.]+) times the noise", page)[1]) < 3.3  # 2.8 for a Gaussian


def test_a_comparison_draws_each_picture_on_the_scale_of_the_last(tmp_path):
    ramp = np.tile(np.arange(8.0), (8, 1))
    gsnr.report.save_comparison(tmp_path / "a.png", {"$a^$": ramp[::2, ::2] / 2, "b": ramp})
    row = np.asarray(Image.open(tmp_path / "a.png").convert("L"))[200] / 255
    middles = (np.arange(8) * 32.5 + 16).astype(int)
    np.testing.assert_allclose(row[middles], np.arange(8) // 2 / 7, atol=0.01)
    np.testing.assert_allclose(row[middles + 266], np.arange(8) / 7, atol=0.01)
    with pytest.raises(gsnr.InputError, match="channels"):
        gsnr.report.save_comparison(tmp_path / "b.png", {"a": ramp, "b": np.stack([ramp] * 3)})


def test_mri_is_set_against_the_zero_filled_picture(command):
    k = scanner.kspace(scanner.maps() * scanner.head()) * scanner.lines()
    np.save("k.npy", k)
    page, pictures = reported(command, f"k.npy -o x.npy --kspace auto {QUICK}")
    coils = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(k, (1, 2))), (1, 2))
    assert likeness(pictures["Before"], abs((coils * scanner.maps().conj()).sum(0))) > 0.98
    assert likeness(pictures["After"], scanner.head()) > 0.99
    np.testing.assert_array_equal(pictures["Measurements"] > 0, scanner.lines())
    assert "ESPIRiT" in page


def test_ct_shows_the_part_that_was_asked_for_and_the_middle_slice(command):
    views = tomograms.sinogram(tomograms.DENSE, 0.01)
    np.save("y.npy", np.stack([views[:, ::-1] / 2, views, views[:, ::-1] / 2], 1))
    page, pictures = reported(command, "y.npy -o x.tif --angles 0:180:2 --centre 32 --shape 40x48 --steps 2")
    for name in ("Before", "After"):
        assert likeness(pictures[name], tomograms.phantom()[12:52, 8:56]) > 0.95
    assert likeness(pictures["Measurements"], views) > 0.99
    assert pictures["Residual"].shape == views.shape
    assert "page 2 of 3" in page
    assert "90 views" in page


def test_raw_is_shown_upright_and_in_the_colours_of_the_result(command):
    write_dng("a.dng", "GRBG", 6, scene=photograph() ** 2.2)
    page, pictures = reported(command, f"a.dng -o x.tif {QUICK}")
    saved = tifffile.imread("x.tif") / 65535
    np.testing.assert_allclose(pictures["After"], saved, atol=0.6 / 255)
    assert likeness(pictures["Before"], saved) > 0.8
    np.testing.assert_allclose(pictures["Before"].mean((0, 1)), saved.mean((0, 1)), atol=0.04)
    assert "4095" in page
