import logging

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from gsnr.errors import InputError, TooLargeError
from gsnr.files import read_picture, write_picture


def noise(*shape, dtype=np.uint16):
    return np.random.default_rng(0).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.tif"


def rewritten(path):
    write_picture(path.with_name("out.tif"), read_picture(path))
    return path.with_name("out.tif")


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4"])
@pytest.mark.parametrize("byteorder", "<>")
def test_integer_range_is_0_to_1_and_comes_back(path, dtype, byteorder):
    samples = noise(5, 7, dtype=np.dtype(dtype))
    samples[0, :2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    tifffile.imwrite(path, samples, byteorder=byteorder)
    assert read_picture(path).pixels[0, 0, 0, :2].tolist() == [0, 1]
    assert_array_equal(tifffile.imread(rewritten(path)), samples, strict=True)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_floats_keep_their_units(path, dtype):
    samples = (noise(5, 7) / 7 - 100).astype(dtype)
    tifffile.imwrite(path, samples, compression="zlib")
    assert_array_equal(read_picture(path).pixels[0, 0], samples)
    assert_array_equal(tifffile.imread(rewritten(path)), samples, strict=True)


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize("channels", [2, 3, 4, 5])
def test_stack_with_channels(path, planar, channels):
    planes = noise(2, channels, 6, 7)
    samples = np.moveaxis(planes, 1, -1) if planar == "contig" else planes
    tifffile.imwrite(path, samples, photometric="minisblack", planarconfig=planar, metadata=None)
    for file in (path, rewritten(path)):
        assert_allclose(read_picture(file).pixels, planes / 65535, atol=1e-7)


@pytest.mark.parametrize(("kind", "axes"), [("imagej", "TZCYX"), ("ome", "TZCYX"), ("ome", "CTZYX")])
def test_hyperstack_keeps_its_axes(path, kind, axes):
    stack = noise(2, 4, 3, 6, 7)
    stored = stack.transpose(["TZCYX".index(axis) for axis in axes])
    tifffile.imwrite(path, stored, photometric="minisblack", metadata={"axes": axes}, **{kind: True})
    assert_allclose(read_picture(path).pixels, stack.reshape(8, 3, 6, 7) / 65535, atol=1e-7)
    with tifffile.TiffFile(rewritten(path)) as file:
        assert (file.series[0].kind, file.series[0].axes) == (kind, "TZCYX")
        assert_array_equal(file.asarray(), stack)


@pytest.mark.parametrize("shape", [(6, 7), (2, 6, 7)])
def test_imagej_mosaic_becomes_16_bit_rgb(path, shape):
    tifffile.imwrite(path, noise(*shape), imagej=True, metadata={"axes": "ZYX"[-len(shape) :]})
    mosaic = read_picture(path)
    write_picture(path, mosaic.with_pixels(mosaic.pixels.repeat(3, axis=1)), overwrite=True)
    assert_array_equal(tifffile.imread(path), noise(*shape, 1).repeat(3, axis=-1))


def test_ome_pages_keep_their_order(path):
    tifffile.imwrite(path, stack := noise(2, 5, 6, 7), ome=True, metadata={"axes": "ZTYX"})
    with tifffile.TiffFile(rewritten(path)) as file:
        assert file.series[0].axes == "ZTYX"
        assert_array_equal(file.asarray(), stack)


def test_pages_written_one_by_one_and_a_thumbnail(path):
    pages = noise(3, 6, 7)
    with tifffile.TiffWriter(path) as file:
        for page in pages:
            file.write(page)
        file.write(pages[0, :2, :2], subfiletype=1)
    assert_array_equal(tifffile.imread(rewritten(path)), pages)


@pytest.mark.parametrize("metadata", [None, {}])
def test_pages_of_different_sizes(path, metadata):
    with tifffile.TiffWriter(path) as file:
        for side in (64, 32):
            file.write(noise(side, side), metadata=metadata)
    with pytest.raises(InputError, match="differ in size"):
        read_picture(path)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", "group4"), ("1", "raw"), ("P", "tiff_lzw"), ("CMYK", "raw"), ("RGB", "jpeg"), ("YCbCr", "jpeg")],
)
def test_colour_models_agree_with_pillow(path, mode, compression):
    Image.fromarray(noise(16, 16, 3, dtype=np.uint8)).convert(mode).save(path, compression=compression)
    with Image.open(path) as image:
        shown = np.atleast_3d(image.convert("L" if mode == "1" else "RGB"))
    assert_allclose(np.moveaxis(read_picture(path).pixels[0], 0, -1), shown / 255, atol=0.005)


@pytest.mark.parametrize(
    ("samples", "options", "expected"),
    [
        (np.uint8([[0, 51]]), {"photometric": "miniswhite"}, [1, 0.8]),
        (np.array([[False, True]]), {"photometric": "miniswhite"}, [1, 0]),
        (
            np.uint8([[[20, 0, 51, 51]]]),
            {"photometric": "rgb", "extrasamples": ["assocalpha"]},
            [20 / 51, 0, 1],
        ),
        (np.uint8([[0, 51]]), {"imagej": True, "colormap": noise(3, 256)}, [0, 0.2]),
    ],
)
def test_stored_values_are_interpreted(path, samples, options, expected):
    tifffile.imwrite(path, samples, **options)
    assert_allclose(read_picture(path).pixels.ravel(), expected, atol=1e-6)


def test_packed_samples_span_their_own_range(path):
    tifffile.imwrite(path, np.uint8([[0xF3, 0]]), metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["BitsPerSample"].overwrite(4)
    assert_allclose(read_picture(path).pixels.ravel(), [1, 0.2])


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_alpha_and_profile(path, mode):
    samples = noise(5, 7, len(mode), dtype=np.uint8)
    Image.fromarray(samples).save(path, icc_profile=b"profile")
    assert read_picture(path).pixels.shape == (1, len(mode) - 1, 5, 7)
    with Image.open(rewritten(path)) as image:
        assert (image.mode, image.info["icc_profile"]) == (mode, b"profile")
        assert_array_equal(np.asarray(image), samples)


def test_lab_is_refused_by_name(path):
    Image.new("LAB", (4, 4)).save(path)
    with pytest.raises(InputError, match="CIELAB"):
        read_picture(path)


@pytest.mark.parametrize(
    "options", [{"imagej": True}, {"ome": True}, {"metadata": None, "compression": "lzw"}]
)
@pytest.mark.parametrize("kept", [0.3, 0.6, 0.9])
def test_cut_off_stack_does_not_lose_pages_silently(path, caplog, options, kept):
    tifffile.imwrite(path, noise(6, 32, 32), **options)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match="cut off"):
        read_picture(path)
    assert not caplog.records


@pytest.mark.parametrize(("side", "error"), [(10**6, TooLargeError), (15000, InputError)])
def test_small_file_that_declares_a_huge_picture(path, side, error):
    tifffile.imwrite(path, noise(4, 4), metadata=None, compression="zlib")
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[tag].overwrite(side)
    with pytest.raises(error):
        read_picture(path)


LAYOUTS = {
    "plain": {"metadata": None},
    "shaped": {},
    "one directory": {"truncate": True},
    "imagej": {"imagej": True},
    "imagej, one directory": {"imagej": True, "truncate": True},
    "imagej, compressed": {"imagej": True, "compression": "zlib"},
    "ome": {"ome": True},
    "strips": {"metadata": None, "compression": "lzw", "rowsperstrip": 7},
    "tiles": {"bigtiff": True, "byteorder": ">", "compression": "zstd", "tile": (16, 16)},
    "packbits": {"metadata": None, "compression": "packbits"},
}


@pytest.mark.parametrize("options", LAYOUTS.values(), ids=LAYOUTS)
def test_a_stack_cut_anywhere_is_refused_or_read_whole(path, options):
    stack = noise(5, 20, 24)
    tifffile.imwrite(path, stack, **options)
    whole, expected = path.read_bytes(), read_picture(path)
    assert_allclose(expected.pixels.reshape(stack.shape), stack / 65535, atol=1e-7)
    refusals = 0
    logging.disable()  # the damage is found with no help from tifffile's log
    try:
        for size in range(len(whole) - 1, 8, -41):
            path.write_bytes(whole[:size])
            try:
                picture = read_picture(path)
            except InputError:
                refusals += 1
                continue
            assert_array_equal(picture.pixels, expected.pixels)
            assert picture.hyperstack == expected.hyperstack
    finally:
        logging.disable(logging.NOTSET)
    assert refusals > 100


@pytest.mark.parametrize("compression", [None, "zlib", "lzw"])
@pytest.mark.parametrize("tag", ["ImageWidth", "ImageLength"])
def test_a_header_that_promises_more_than_the_strips_hold(path, compression, tag):
    tifffile.imwrite(path, noise(16, 16), metadata=None, compression=compression, rowsperstrip=6)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags[tag].overwrite(17)
    with pytest.raises(InputError, match="cut off"):
        read_picture(path)


def test_a_sparse_file_is_no_damaged_one(path):
    tile = noise(16, 16)
    tifffile.imwrite(path, iter([tile, None]), shape=(16, 32), dtype=tile.dtype, tile=(16, 16))
    assert_array_equal(read_picture(path).to_samples(np.uint16)[0, ..., 0], np.hstack([tile, 0 * tile]))
