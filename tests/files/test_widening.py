import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose

from gsnr.files import Picture, as_float, count_clipped, read_picture, widened, write_picture


def holding(counts, dtype, **fields):
    blank = Picture(np.zeros((1, 1, 1, 1)), np.dtype(dtype), **fields)
    return blank.with_pixels(blank.from_counts(np.reshape(counts, (1, -1, 1, 2)).astype(float)))


@pytest.mark.parametrize(
    ("dtype", "counts", "expected"),
    [
        ("u1", [3, 255], "u1"),
        ("u1", [3, 700], "u2"),
        ("u1", [3, 70000], "f4"),
        ("i1", [-300, 5], "i2"),
        ("u2", [100, 70000], "f4"),
        ("i2", [-40000, 5], "f4"),
        ("i4", [-7, 2**31 + 1], "f8"),
        ("f4", [-7, 1e9], "f4"),
    ],
)
def test_a_wider_type_keeps_the_counts(tmp_path, dtype, counts, expected):
    write_picture(tmp_path / "a.tif", widened(holding(counts, dtype)))
    stored = tifffile.imread(tmp_path / "a.tif")
    assert (stored.dtype, stored.ravel().tolist()) == (expected, counts)


def test_a_widened_hyperstack_is_still_one(tmp_path):
    counts = np.full((2, 3, 4, 5), 40000, np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", counts, imagej=True, metadata={"axes": "ZCYX"})
    picture = read_picture(tmp_path / "a.tif")
    write_picture(tmp_path / "b.tif", widened(picture.with_pixels(2 * picture.pixels)))
    with tifffile.TiffFile(tmp_path / "b.tif") as file:
        assert (file.is_imagej, file.series[0].axes) == (True, "ZCYX")
        assert_allclose(file.asarray(), 80000, atol=0.01)


def test_only_lost_light_counts_as_clipped():
    assert count_clipped(holding([-50, 255.4], "u1")) == 0
    assert count_clipped(holding([260, 300, 260, 300], "u1"), noise=[0, 2 / 255]) == 3
    for photograph in (holding([0, 300], "u1", encoding="srgb"), holding([0, 300], "u1", from_camera=True)):
        assert widened(photograph) is photograph


@pytest.mark.parametrize(
    ("dtype", "counts", "expected"),
    [
        ("u1", [-0.5, 300.25], "f4"),
        ("i4", [-3, 1000.5], "f4"),
        ("i4", [0, 2**30 + 1], "f8"),
        ("f8", [0, 2], "f4"),
    ],
)
def test_floats_hold_the_counts_unrounded(tmp_path, dtype, counts, expected):
    write_picture(tmp_path / "a.tif", as_float(holding(counts, dtype, encoding="srgb")))
    stored = tifffile.imread(tmp_path / "a.tif")
    assert stored.dtype == expected
    assert_allclose(stored.ravel(), counts, rtol=0, atol=1e-4)
