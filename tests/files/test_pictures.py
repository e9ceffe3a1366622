"""PNG, JPEG, the other 8-bit formats, PGM/PPM and .npy, against files built by other means."""

import struct
import subprocess
import sys
import tracemalloc
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps

from gsnr.errors import InputError, TooLargeError
from gsnr.files import read_picture, write_picture

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def channels_last(picture):
    planes = [picture.pixels] if picture.alpha is None else [picture.pixels, picture.alpha]
    return np.moveaxis(np.concatenate(planes, axis=1)[0], 0, -1)


def png_bytes(samples, declared=None, extra=()):
    height, width = declared or samples.shape[:2]
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[samples.shape[2]]
    rows = b"".join(b"\0" + row.astype(row.dtype.newbyteorder(">")).tobytes() for row in samples)
    header = struct.pack(">IIBBBBB", width, height, 8 * samples.itemsize, colour_type, 0, 0, 0)
    chunks = [b"IHDR" + header, *extra, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_png_keeps_precision_alpha_and_profile(tmp_path, dtype, count):
    samples = noise(5, 7, count, dtype=dtype)
    (tmp_path / "in.png").write_bytes(png_bytes(samples, extra=[b"iCCPp\0\0" + zlib.compress(PROFILE)]))
    picture = read_picture(tmp_path / "in.png")
    write_picture(tmp_path / "out.PNG", picture)
    for read in (picture, read_picture(tmp_path / "out.PNG")):
        assert (read.pixels.shape, read.pixels.dtype) == ((1, 1 if count < 3 else 3, 5, 7), np.float32)
        assert (read.dtype, read.icc_profile) == (dtype, PROFILE)
        assert_allclose(channels_last(read), samples / np.iinfo(dtype).max, atol=1e-7)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_transparent_colour_becomes_alpha(tmp_path, dtype):
    samples = np.array([[[3], [9]]], dtype)
    (tmp_path / "a.png").write_bytes(png_bytes(samples, extra=[b"tRNS\0\x09"]))
    assert read_picture(tmp_path / "a.png").alpha.ravel().tolist() == [1, 0]


@pytest.mark.parametrize("suffix", [".png", ".gif"])
def test_palette_with_transparency(tmp_path, suffix):
    image = Image.fromarray(np.array([[0, 1, 2]], np.uint8))
    image.putpalette([255, 0, 0, 0, 51, 0, 0, 0, 102])
    image.save(tmp_path / f"a{suffix}", transparency=1)
    read = channels_last(read_picture(tmp_path / f"a{suffix}"))
    assert_allclose(read[0], [[1, 0, 0, 1], [0, 0.2, 0, 0], [0, 0, 0.4, 1]])


def test_grey_animation_gives_grey_pages(tmp_path):
    frames = noise(3, 5, 7)
    first, *rest = map(Image.fromarray, frames)
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest)
    assert_allclose(read_picture(tmp_path / "a.gif").pixels, frames[:, None] / 255, atol=1e-7)


def test_cmyk_jpeg(tmp_path):
    Image.new("CMYK", (8, 8), (255, 0, 102, 0)).save(tmp_path / "a.jpg", quality=100)
    assert_allclose(read_picture(tmp_path / "a.jpg").pixels[0, :, 4, 4], [0, 1, 0.6], atol=0.01)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(noise(5, 7, 3)).save(tmp_path / f"a{suffix}", exif=exif)
    with Image.open(tmp_path / f"a{suffix}") as image:
        shown = np.asarray(ImageOps.exif_transpose(image))
    assert_allclose(channels_last(read_picture(tmp_path / f"a{suffix}")), shown / 255, atol=1e-7)


@pytest.mark.parametrize(
    ("suffix", "count", "profile"),
    [(".bmp", 3, None), (".bmp", 1, None), (".webp", 4, PROFILE), (".ppm", 3, None), (".pgm", 1, None)],
    ids=["bmp", "grey bmp", "webp", "ppm", "pgm"],
)
def test_lossless_formats_come_back_unchanged(tmp_path, suffix, count, profile):
    samples = noise(5, 7, count).squeeze()
    Image.fromarray(samples).save(tmp_path / f"a{suffix}", lossless=True, exact=True, icc_profile=profile)
    write_picture(tmp_path / f"b{suffix}", read_picture(tmp_path / f"a{suffix}"))
    with Image.open(tmp_path / f"b{suffix}") as image:
        assert_array_equal(np.asarray(image), samples)
        assert image.info.get("icc_profile") == profile


@pytest.mark.parametrize("white", [4095, 65535])
@pytest.mark.parametrize("plain", [False, True])
def test_deep_ppm(tmp_path, white, plain):
    samples = noise(2, 3, 3, dtype=np.uint16) & white
    body = " ".join(map(str, samples.flat)).encode() if plain else samples.astype(">u2").tobytes()
    (tmp_path / "a.ppm").write_bytes(f"P{3 if plain else 6}\n# 9 9\n3 2\n{white}\n".encode() + body)
    write_picture(tmp_path / "b.ppm", read_picture(tmp_path / "a.ppm"))
    assert_allclose(channels_last(read_picture(tmp_path / "b.ppm")), samples / white, atol=1e-5)


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3), (5, 7, 6), (2, 5, 7, 3), (6, 5, 7, 1)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
def test_npy_keeps_values_and_nan(tmp_path, shape, dtype):
    array = (noise(*shape) * (2000.1j if dtype == np.complex64 else 2000.1)).astype(dtype)
    array.flat[3] = np.nan
    np.save(tmp_path / "a.npy", array)
    picture = read_picture(tmp_path / "a.npy")
    assert picture.pixels.shape[2:] == (5, 7)
    write_picture(tmp_path / "b.npy", picture)
    assert_array_equal(np.load(tmp_path / "b.npy"), array, strict=True)


@pytest.mark.parametrize(
    ("array", "expected"),
    [(np.uint8([[0, 51]]), [0, 0.2]), (np.int64([[0, 51]]), [0, 51]), (np.array([[False, True]]), [0, 1])],
)
def test_integer_npy(tmp_path, array, expected):
    np.save(tmp_path / "a.npy", array)
    assert_allclose(read_picture(tmp_path / "a.npy").pixels.ravel(), expected)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((3, 8, 8)), "channels-first"),
        (np.zeros((10, 24, 32)), "stack"),
        (np.zeros((40, 16, 16)), "stack"),
        (np.zeros(8), "a picture is"),
        (np.zeros((0, 8)), "no numbers"),
        (np.array([[{}]]), "pickled"),
        (np.array([["a"]]), "plain array"),
    ],
)
def test_npy_that_is_no_picture(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        read_picture(tmp_path / "a.npy")


def test_content_decides_the_format(tmp_path):
    Image.new("L", (2, 2), 51).save(tmp_path / "a.jpg", "PNG")
    assert_allclose(read_picture(tmp_path / "a.jpg").pixels, 0.2)


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "No such file"), (b"", "empty"), (b"<html>", "not PNG")]
)
def test_file_that_is_no_picture(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_picture(tmp_path / "a.png")


@pytest.mark.parametrize(
    "suffix", [".png", ".deep.png", ".jpg", ".tif", ".bmp", ".webp", ".gif", ".ppm", ".npy"]
)
@pytest.mark.parametrize("kept", [0.02, 0.5, 0.9])
def test_cut_off_file(tmp_path, capfd, suffix, kept):
    path = tmp_path / f"a{suffix}"
    if suffix == ".npy":
        np.save(path, noise(40, 40, 3))
    else:
        deep = suffix == ".deep.png"
        Image.fromarray(noise(40, 40, dtype=np.uint16) if deep else noise(40, 40, 3)).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"^[^\n]*cut off[^\n]*$"):
        read_picture(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_png_that_declares_a_huge_size(tmp_path, dtype):
    (tmp_path / "a.png").write_bytes(png_bytes(noise(2, 2, 3, dtype=dtype), declared=(60000, 60000)))
    with pytest.raises(TooLargeError, match="250 megapixels"):
        read_picture(tmp_path / "a.png")


@pytest.mark.parametrize(("side", "cause"), [(60000, "250 megapixels"), (15000, "too short")])
def test_jpeg_that_declares_a_huge_size(tmp_path, side, cause):
    path = tmp_path / "a.jpg"
    Image.new("L", (7, 5)).save(path)
    path.write_bytes(path.read_bytes().replace(b"\x08\0\5\0\7", struct.pack(">BHH", 8, side, side)))
    with pytest.raises(ValueError, match=cause):
        read_picture(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".bmp"])
def test_pillows_size_limit_neither_applies_nor_changes(tmp_path, monkeypatch, suffix):
    Image.new("RGB", (30, 20)).save(tmp_path / f"a{suffix}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert read_picture(tmp_path / f"a{suffix}").pixels.shape[-2:] == (20, 30)
    assert Image.MAX_IMAGE_PIXELS == 100


def test_reading_and_writing_make_no_float64_copy(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((2000, 2000, 3), np.uint8))
    tracemalloc.start()
    picture = read_picture(tmp_path / "a.npy")
    write_picture(tmp_path / "a.ppm", picture)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * picture.pixels.nbytes


def test_import_loads_no_heavy_library():
    code = "import sys, gsnr.files; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "scipy", "h5py", "tifffile", "rawpy", "PIL", "imagecodecs"} & set(loaded.split())
