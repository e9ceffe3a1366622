"""Files as real sensors write them, through the command."""

import re

import numpy as np
import pytest
import tifffile
from photos import photo
from PIL import Image
from scipy import ndimage

GREY = np.float64(photo(side=96)[1])
BLUR = "--blur gaussian:1.5"


def counts(x, gain=1, offset=0):
    photons = np.random.default_rng(0).poisson(ndimage.gaussian_filter(x, 1.5, axes=(-2, -1)) / gain)
    return np.uint16(gain * photons + offset)


def error(a, b):
    return np.sqrt(np.mean((np.float64(a) - b) ** 2))


def figure(name, said):
    return float(re.search(rf"\b{name} ([-\d.e]+\d|\d)", said)[1])


def restored(command, y, options=BLUR, **tags):
    tifffile.imwrite("y.tif", y, **tags)
    return command(f"restore y.tif -o x.tif --overwrite {options}"), tifffile.imread("x.tif")


def test_the_sensor_is_told_in_the_files_counts_and_can_be_overridden(command):
    y = counts(900 * GREY**2, 3, 200)
    said, found = restored(command, y)
    assert figure("gain", said) == pytest.approx(3, rel=0.2)
    assert figure("offset", said) == pytest.approx(200, abs=20)
    said, told = restored(command, y, f"{BLUR} --gain 3 --offset 200 --saturation 4095")
    assert [figure(name, said) for name in ("gain", "offset", "saturated at")] == [3, 200, 4095]
    assert error(found, told) < 0.2 * error(y, told)


def test_simulate_and_denoise(command):
    tifffile.imwrite("truth.tif", truth := np.uint16(500 * GREY))
    command("simulate truth.tif -o noisy.tif --denoise --gain 4 --offset 100")
    y = tifffile.imread("noisy.tif")
    assert error(y, truth + 100) == pytest.approx(np.sqrt(4 * truth.mean()), rel=0.05)
    assert error(restored(command, y, "--denoise")[1], truth + 100) < 0.5 * error(y, truth + 100)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.uint32, np.float32])
def test_the_same_counts_in_another_type(command, dtype):
    y = counts(1000 * GREY)
    other = restored(command, y.astype(dtype))[1]
    assert other.dtype == dtype
    assert error(other, restored(command, y)[1]) < 4


@pytest.mark.parametrize(
    "stored",
    [lambda psf: np.fft.ifftshift(psf), lambda psf: np.random.default_rng(0).normal(3000 * psf + 100, 2)],
)
def test_a_measured_psf_restores_as_the_clean_one(command, stored):
    line = np.exp(-(np.arange(-15, 16) ** 2) / 4.5)
    np.save("psf.npy", stored(np.outer(line, line)))
    y = counts(4000 * GREY)
    said, x = restored(command, y, "--blur psf.npy")
    assert "PSF: " in said
    assert error(x, 4000 * GREY) < 1.05 * error(restored(command, y)[1], 4000 * GREY)


def test_a_dim_channel_is_its_own(command):
    y = counts(np.stack([20_000 * GREY, 200 * GREY.T, 1000 * GREY[::-1]]))
    x = restored(command, y, imagej=True, metadata={"axes": "CYX"})[1]
    np.testing.assert_allclose(x[1], restored(command, y[1])[1], atol=1)


def test_a_bead_that_outgrows_its_type_widens_it(command):
    x = np.full((64, 64), 200.0)
    x[32, 32] += 3e5
    said, result = restored(command, counts(x))
    assert result.dtype == np.float32 and "outgrew uint16" in said
    assert (result - 200)[24:41, 24:41].sum() == pytest.approx(3e5, rel=0.03)
    assert "write .tif" in command(f"restore y.tif -o x.png {BLUR}")


def test_float_tiff_on_request(command):
    y = counts(50 * GREY)
    floats, rounded = restored(command, y, f"{BLUR} --float")[1], restored(command, y)[1]
    assert floats.dtype == np.float32 and 0.2 < error(floats, rounded) < 0.35
    command.refuses(f"restore y.tif -o x.png {BLUR} --float", "TIFF")


def test_the_residual_describes_the_saved_file(command):
    x = np.full((64, 64), 200.0)
    x[32, 32] += 5e5
    tifffile.imwrite("y.tif", y := counts(x))
    said = command(f"restore y.tif -o x.png {BLUR}")
    again = ndimage.gaussian_filter(np.float64(Image.open("x.png")), 1.5)
    assert figure("residual", said) * 65535 == pytest.approx(
        error(again[6:-6, 6:-6], y[6:-6, 6:-6]), rel=0.02
    )


@pytest.mark.parametrize("quality", [50, 90])
def test_a_blurred_jpeg_improves(command, quality):
    x = np.moveaxis(photo(side=128), 0, -1)
    light = ndimage.gaussian_filter(x**2.2, 1.5, axes=(0, 1))
    Image.fromarray(np.uint8(np.rint(255 * light ** (1 / 2.2)))).save("y.jpg", quality=quality)
    assert "linear light" in command(f"restore y.jpg -o x.npy {BLUR}")
    assert error(np.load("x.npy"), x) < 0.8 * error(np.asarray(Image.open("y.jpg")) / 255, x)
    assert "coded values" in command(f"restore y.jpg -o other.npy {BLUR} --light coded")


def test_an_enlarged_jpeg_beats_lanczos(command):
    x = Image.fromarray(np.uint8(255 * np.moveaxis(photo(side=128), 0, -1)))
    x.resize((64, 64), Image.Resampling.LANCZOS).save("y.jpg", quality=60)
    command("restore y.jpg -o x.png --scale 2")
    lanczos = Image.open("y.jpg").resize(x.size, Image.Resampling.LANCZOS)
    assert error(Image.open("x.png"), x) < 0.95 * error(lanczos, x)


def test_transparent_black_leaves_no_fringe(command):
    y = np.zeros((32, 32, 4), np.uint8)
    y[8:24, 5:20] = 20, 200, 240, 255
    Image.fromarray(y).save("y.png")
    command("restore y.png -o x.png --scale 3")
    x = np.float64(Image.open("x.png"))
    assert (abs(x[..., :3] - y[10, 10, :3]) * x[..., 3:] / 255).max() < 5
    assert (x[30:66, 21:54, 3] == 255).all() and not x[:18, :, 3].any()


def test_a_large_hole_at_the_border_is_plain_sky(command):
    x = np.where(np.arange(160)[:, None] < 100, 220, 80 * np.float64(photo(side=160)[1]))
    hole = np.zeros(x.shape, bool)
    hole[:60, 100:] = True
    np.save("hole.npy", hole)
    result = restored(command, np.uint8(x * ~hole), "--missing hole.npy")[1]
    np.testing.assert_allclose(result, np.uint8(x), atol=3)


@pytest.mark.parametrize(
    "line", ["evaluate a.png", "train a.png -o m.safetensors", "analyze a.png -o a.html", "demo"]
)
def test_commands_that_know_only_white_noise_refuse_a_sensor(command, line):
    command.refuses(f"{line} --scale 2 --gain 2", "--gain", "restore and simulate")
