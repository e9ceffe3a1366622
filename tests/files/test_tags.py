"""What a picture says of its file: colour, encoding, camera, JPEG tables and counts."""

import struct

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, PngImagePlugin
from scipy.fft import dctn

from gsnr.errors import InputError
from gsnr.files import read_picture, write_picture

RGB = np.random.default_rng(0).integers(80, 176, (37, 43, 3), np.uint8)
PLANES = np.moveaxis(RGB, -1, 0)
TABLE = 12 + 3 * np.arange(8)[:, None] + np.arange(8)


def profile_with(curve):
    return bytes(128) + struct.pack(">I4sII", 1, b"kTRC", 144, len(curve)) + curve


@pytest.mark.parametrize(
    ("samples", "options", "colour"),
    [
        (RGB, {"photometric": "rgb"}, True),
        (PLANES, {"photometric": "rgb", "planarconfig": "separate"}, True),
        (RGB, {"imagej": True}, True),
        (RGB, {"ome": True, "photometric": "rgb"}, True),
        (RGB, {"photometric": "minisblack", "planarconfig": "contig"}, False),
        (PLANES, {"photometric": "minisblack", "planarconfig": "separate"}, False),
        (PLANES, {"photometric": "minisblack", "metadata": {"axes": "CYX"}}, False),
        (PLANES, {"imagej": True, "metadata": {"axes": "CYX"}}, False),
        (PLANES, {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CYX"}}, False),
    ],
)
def test_channels_are_colour_only_where_a_tiff_says_so(tmp_path, samples, options, colour):
    tifffile.imwrite(tmp_path / "a.tif", samples, **options)
    picture = read_picture(tmp_path / "a.tif")
    assert (picture.colour, picture.encoding) == (colour, "srgb" if colour else None)
    write_picture(tmp_path / "b.tif", picture.with_pixels(picture.pixels))
    with tifffile.TiffFile(tmp_path / "b.tif") as file:
        assert file.pages[0].photometric.name == ("RGB" if colour else "MINISBLACK")
    assert_array_equal(read_picture(tmp_path / "b.tif").pixels, picture.pixels)
    if not colour:
        with pytest.raises(InputError, match=r"not red, green and blue.*\.tif"):
            write_picture(tmp_path / "b.png", picture)


def test_arrays_and_demosaiced_results_are_colour(tmp_path):
    np.save(tmp_path / "a.npy", RGB / 255)
    picture = read_picture(tmp_path / "a.npy")
    assert (picture.colour, picture.encoding, picture.jpeg) == (True, None, None)
    mosaic = picture.with_pixels(picture.pixels[:, :1])
    assert (mosaic.colour, mosaic.with_pixels(picture.pixels).colour) == (False, True)


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [(".jpg", "srgb"), (".bmp", "srgb"), (".gif", "srgb"), (".png", None), (".pgm", None)],
)
def test_encoding_of_an_untagged_grey_file(tmp_path, suffix, expected):
    Image.fromarray(RGB[..., 0]).save(tmp_path / f"a{suffix}")
    assert read_picture(tmp_path / f"a{suffix}").encoding == expected


@pytest.mark.parametrize("samples", [RGB, RGB[..., 0].astype(np.uint16)])
@pytest.mark.parametrize(
    ("chunk", "content", "expected"),
    [
        (b"sRGB", b"\0", "srgb"),
        (b"gAMA", struct.pack(">I", 45455), "srgb"),
        (b"gAMA", struct.pack(">I", 100000), "linear"),
    ],
)
def test_png_chunks_are_read_and_written(tmp_path, samples, chunk, content, expected):
    info = PngImagePlugin.PngInfo()
    info.add(chunk, content)
    Image.fromarray(samples).save(tmp_path / "a.png", pnginfo=info)
    picture = read_picture(tmp_path / "a.png")
    write_picture(tmp_path / "b.png", picture.with_pixels(picture.pixels))
    assert picture.encoding == read_picture(tmp_path / "b.png").encoding == expected


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        (ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), "srgb"),
        (profile_with(struct.pack(">4s4xI", b"curv", 0)), "linear"),
        (profile_with(struct.pack(">4s4xIH", b"curv", 1, 256)), "linear"),
        (profile_with(struct.pack(">4s4xIH", b"curv", 1, 461)), "srgb"),
        (profile_with(struct.pack(">4s4xI2H", b"curv", 2, 0, 65535)), "linear"),
        (profile_with(struct.pack(">4s4xI3H", b"curv", 3, 0, 14000, 65535)), "srgb"),
        (profile_with(struct.pack(">4s8xi", b"para", 65536)), "linear"),
        (profile_with(b"curv"), None),
    ],
    ids=range(8),
)
def test_encoding_from_a_profile(tmp_path, profile, expected):
    tifffile.imwrite(tmp_path / "a.tif", RGB[..., 0].astype(np.uint16), iccprofile=profile)
    assert read_picture(tmp_path / "a.tif").encoding == expected


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_camera_is_known_by_its_exif(tmp_path, suffix):
    exif = Image.Exif()
    exif[34665] = {33434: 0.01}
    Image.fromarray(RGB).save(tmp_path / f"a{suffix}", exif=exif.tobytes())
    Image.fromarray(RGB).save(tmp_path / f"b{suffix}")
    picture = read_picture(tmp_path / f"a{suffix}")
    assert picture.with_pixels(picture.pixels).from_camera
    assert not read_picture(tmp_path / f"b{suffix}").from_camera


@pytest.mark.parametrize("orientation", range(1, 9))
def test_upright_blocks_lie_on_the_steps_of_the_upright_table(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(RGB[..., 0]).save(tmp_path / "a.jpg", qtables=[TABLE.ravel().tolist()], exif=exif)
    picture = read_picture(tmp_path / "a.jpg")
    top, left = picture.jpeg.origin
    block = picture.to_counts(picture.pixels)[0, 0, top : top + 8, left : left + 8]
    steps = dctn(block - 128, norm="ortho") / picture.jpeg.tables[0]
    assert_allclose(steps, steps.round(), atol=0.08)


@pytest.mark.parametrize(
    ("name", "orientation", "expected"),
    [("4:4:4", 1, (1, 1)), ("4:2:0", 1, (2, 2)), ("4:2:2", 1, (1, 2)), ("4:2:2", 6, (2, 1))],
)
def test_chroma_subsampling(tmp_path, name, orientation, expected):
    exif = Image.Exif()
    exif[274] = orientation
    tables = [[5] * 64, [9] * 64]
    Image.fromarray(RGB).save(tmp_path / "a.jpg", qtables=tables, subsampling=name, exif=exif)
    jpeg = read_picture(tmp_path / "a.jpg").jpeg
    assert (jpeg.subsampling, jpeg.ycbcr, jpeg.tables[:, 0, 0].tolist()) == (expected, True, [5, 9, 9])


def test_tables_of_a_jpeg_compressed_tiff(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.jpg", quality=60)
    Image.fromarray(RGB).save(tmp_path / "shared.tif", compression="jpeg", quality=60)
    tifffile.imwrite(tmp_path / "own.tif", RGB, compression="jpeg", compressionargs={"level": 60})
    plain, shared, own = (read_picture(tmp_path / name).jpeg for name in ("a.jpg", "shared.tif", "own.tif"))
    assert_array_equal(own.tables, plain.tables)
    assert_array_equal(shared.tables[0], plain.tables[0])
    assert (own.subsampling, own.ycbcr, shared.subsampling, shared.ycbcr) == ((2, 2), True, (1, 1), False)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4"])
def test_counts_come_back_exactly(tmp_path, dtype):
    limits = np.iinfo(dtype)
    counts = np.random.default_rng(0).integers(limits.min, limits.max, (20, 20), dtype)
    counts[0, :4] = limits.min, limits.max, 0, 1
    tifffile.imwrite(tmp_path / "a.tif", counts)
    picture = read_picture(tmp_path / "a.tif")
    assert_allclose(picture.to_counts(picture.pixels)[0, 0], counts, rtol=0, atol=0.01)
    write_picture(tmp_path / "b.tif", picture.with_pixels(picture.from_counts(counts[None, None])))
    assert_array_equal(tifffile.imread(tmp_path / "b.tif"), counts, strict=True)


def test_float32_counts_fit_an_int32_file(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((2, 2), np.int32))
    picture = read_picture(tmp_path / "a.tif")
    write_picture(tmp_path / "b.tif", picture.with_pixels(picture.from_counts(np.float32([[[[-3, 1001]]]]))))
    assert tifffile.imread(tmp_path / "b.tif").tolist() == [[-3, 1001]]


def test_counts_of_a_12_bit_file(tmp_path):
    (tmp_path / "a.pgm").write_text("P2 2 1 4095 7 4000")
    picture = read_picture(tmp_path / "a.pgm")
    assert_allclose(picture.to_counts(picture.pixels).ravel(), [7, 4000], atol=0.01)
