"""Users' picture files through `gsnr restore`."""

import re
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import rawpy
import tifffile
from cli.scenes import (
    QUICK,
    bayer_sites,
    block_means,
    eight_bit,
    grey,
    holes,
    load,
    mosaic,
    photograph,
    psnr,
    save,
)
from files.dng import CENTRES, write_dng
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps
from scipy.io import savemat

# Without noise, the block means of the result are the input, so the input is the oracle.
BOX = f"--scale 2 --kernel box --noise 0 {QUICK}"


def soft(x):
    """Far enough from black and white that no overshoot is clipped."""
    return 0.25 + x / 2


@pytest.mark.parametrize("white", [65535, 4095])
@pytest.mark.parametrize("x", [grey(), photograph()], ids=["grey", "rgb"])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bits_in_and_out(command, name, x, white):
    counts = np.rint(soft(x) * white).astype(np.uint16)
    imagecodecs.imwrite(name, counts)
    command(f"restore {name} -o big-{name} {BOX}")
    result = imagecodecs.imread(f"big-{name}")
    assert result.dtype == np.uint16
    assert_allclose(block_means(result), counts, atol=0.6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_tiff_keeps_its_type_and_units(command, dtype):
    y = (2000 * grey() - 300).astype(dtype)
    tifffile.imwrite("a.tif", y)
    command(f"restore a.tif -o x.tif {BOX}")
    result = tifffile.imread("x.tif")
    assert result.dtype == dtype
    assert_allclose(block_means(result), y, atol=0.6 if dtype == np.int16 else 0.01)


@pytest.mark.parametrize(("mode", "name"), [("P", "a.png"), ("CMYK", "a.jpg"), ("RGB", "Día 1 [x].JPG")])
def test_the_picture_that_a_viewer_shows(command, mode, name):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(eight_bit(photograph())).convert(mode).save(name, exif=exif)
    with Image.open(name) as image:
        shown = np.asarray(ImageOps.exif_transpose(image).convert("RGB")) / 255
    command(f"restore '{name}' -o x.npy {BOX}")
    result = np.load("x.npy")
    assert (result.shape, result.dtype) == ((80, 64, 3), np.float32)
    assert_allclose(block_means(result), shown, atol=0.02 if name.endswith("JPG") else 0.005)


@pytest.mark.parametrize("x", [grey(), photograph()], ids=["LA", "RGBA"])
def test_alpha_and_profile_are_carried(command, x):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    alpha = np.broadcast_to(np.linspace(0, 1, 40), (32, 40))
    save("a.png", np.dstack([soft(x), alpha]), icc_profile=profile)
    command(f"restore a.png -o x.png {BOX}")
    result, source = block_means(load("x.png")), load("a.png")
    assert_allclose(result[..., -1], source[..., -1], atol=1.5)
    assert_allclose(result[:, 11:], source[:, 11:], atol=1.5)  # a fainter colour is stored only roughly
    with Image.open("x.png") as image:
        assert image.info["icc_profile"] == profile


def test_each_page_and_channel_of_a_stack_is_restored(command):
    stack = np.stack([np.roll(grey(), 3 * shift, 1) * (1 + shift) for shift in range(15)]).astype(np.float32)
    stack[5:10] = 0
    stack = stack.reshape(3, 5, 32, 40)
    tifffile.imwrite("a.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    assert "5 channels, 3 pages" in command(f"restore a.tif -o x.tif {BOX}")
    with tifffile.TiffFile("x.tif") as file:
        assert file.series[0].axes == "ZCYX"
        assert_allclose(file.asarray().reshape(3, 5, 32, 2, 40, 2).mean((3, 5)), stack, atol=1e-3)


@pytest.mark.parametrize("channels", [2, 4, 7])
def test_any_number_of_channels_through_the_network(command, channels):
    x = np.stack([np.roll(grey(16, 16), channel, 0) for channel in range(channels)], -1)
    np.save("a.npy", block_means(x))
    command("restore a.npy -o x.npy --scale 2 --kernel box --noise 0")
    assert psnr(np.load("x.npy"), x) > psnr(np.kron(block_means(x), np.ones((2, 2, 1))), x)


def test_grey_stored_as_colour_stays_grey(command):
    save("one.png", grey())
    save("three.png", np.dstack([grey()] * 3))
    for name in ("one", "three"):
        command(f"restore {name}.png -o {name}.npy --blur gaussian:1")
    assert_array_equal(np.load("three.npy"), np.dstack([np.load("one.npy")] * 3))


def test_a_picture_in_a_mat_file(command):
    savemat("a.mat", {"y": photograph(), "other": np.ones(3)})
    command(f"restore a.mat:y -o x.npy {BOX}")
    assert_allclose(block_means(np.load("x.npy")), photograph(), atol=1e-5)


def test_a_mosaic_saved_as_rgb(command):
    x = photograph()
    save("plain.png", mosaic(x, "GRBG"))
    save("grey.png", np.dstack([mosaic(x, "GRBG")] * 3))
    save("tinted.png", x * bayer_sites(x.shape, "GRBG"))
    for name in ("plain", "grey", "tinted"):
        command(f"restore {name}.png -o {name}.npy --bayer grbg {QUICK}")
        assert_array_equal(np.load(f"{name}.npy"), np.load("plain.npy"))
    command.refuses("restore tinted.png -o x.png --bayer RGGB", "GRBG")


def test_every_form_of_mask_and_whatever_lies_under_it(command):
    missing = holes()
    np.save("bool.npy", missing)
    np.savetxt("ones.csv", missing, "%d", ",")
    save("white.png", missing)
    results = []
    for mask, filler in (("bool.npy", 0), ("ones.csv", np.nan), ("white.png", np.inf), ("white.png", 900)):
        np.save("torn.npy", np.where(missing[..., None], filler, photograph()))
        command(f"restore torn.npy -o x.png --overwrite --missing {mask} {QUICK}")
        results.append(imagecodecs.imread("x.png") / 65535)
        assert_array_equal(results[-1], results[0])
    assert psnr(results[0], photograph()) > 24


def test_erased_holes_show_once_filled(command):
    save("holes.png", holes())
    save("torn.png", np.dstack([photograph(), ~holes()]))
    command(f"restore torn.png -o x.png --missing holes.png {QUICK}")
    assert (load("x.png")[..., 3] == 255).all()


@pytest.mark.parametrize(("pattern", "orientation"), [("RGGB", 1), ("GBRG", 6)])
def test_camera_raw_gets_the_colours_that_libraw_gives(command, pattern, orientation):
    write_dng(Path("photo.DNG"), pattern, orientation)
    command("restore photo.DNG -o photo.tif")
    with rawpy.imread("photo.DNG") as raw:
        expected = raw.postprocess(
            use_camera_wb=True, no_auto_bright=True, output_bps=16, gamma=(2.4, 12.92), adjust_maximum_thr=0
        )
    result = tifffile.imread("photo.tif")
    assert (result.shape, result.dtype) == (expected.shape, np.uint16)
    light = [(picture[CENTRES] / 65535) ** 2.2 for picture in (result, expected)]
    assert_allclose(*light, atol=0.015)
    command.refuses("restore photo.DNG -o x.tif --bayer BGGR", pattern)
    command.refuses("restore photo.DNG -o x.tif --scale 2", "RAW")


def test_it_tells_what_it_chose(command):
    save("a.png", photograph())
    out = command("restore a.png -o x.png --scale 2 --solver hqs --denoiser tv --steps 3 --noise 0.01")
    assert all(words in out for words in ("64x80", "noise 0.01 (given)", "hqs, 3 steps", "denoiser: tv"))
    assert 0 < float(re.search(r"data residual ([^;]+)", out)[1]) < 0.05


def test_error_bars_have_the_shape_of_the_result(command):
    save("a.png", np.dstack([grey(24, 24)] * 3))
    command("restore a.png -o x.png --scale 2 --error-bars bars.tif")
    bars = tifffile.imread("bars.tif")
    assert (bars.shape, bars.dtype) == ((48, 48, 3), np.float32)
    assert 0 < np.median(bars) < 0.2


def test_a_name_stays_text_in_the_report(command):
    save("<b>.png", mosaic(photograph()))
    command("restore <b>.png -o x.png --bayer RGGB --report page.html")
    page = Path("page.html").read_text("utf-8")
    assert "&lt;b&gt;.png" in page
    assert "<b>.png" not in page
