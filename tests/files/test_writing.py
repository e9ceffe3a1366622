import errno
import os

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from gsnr.errors import InputError
from gsnr.files import (
    PICTURE_SUFFIXES,
    Picture,
    atomic_output,
    check_writable,
    list_inputs,
    read_picture,
    write_picture,
)


def row(*values, dtype="f4"):
    return Picture(np.array(values, np.result_type(*values, 1.0))[None, None, None], np.dtype(dtype))


def blank(pages=1, channels=1, dtype="u1", width=2, **rest):
    return Picture(np.zeros((pages, channels, 2, width), np.float32), np.dtype(dtype), **rest)


def test_integers_are_rounded_and_clipped(tmp_path):
    write_picture(tmp_path / "a.png", row(-3.0, 10.4 / 255, 10.6 / 255, 7.0, dtype="u1"))
    with Image.open(tmp_path / "a.png") as image:
        assert np.asarray(image).tolist() == [[0, 10, 11, 255]]


def test_floats_with_small_overshoot_become_16_bits(tmp_path):
    write_picture(tmp_path / "a.png", row(-0.02, 0.2, 1.05))
    with Image.open(tmp_path / "a.png") as image:
        assert np.asarray(image).tolist() == [[0, 13107, 65535]]


def test_complex_becomes_magnitude_in_pictures(tmp_path):
    for name in ("a.tif", "a.png"):
        write_picture(tmp_path / name, row(0.3 + 0.4j, -1, dtype="c8"))
        assert_allclose(read_picture(tmp_path / name).pixels.ravel(), [0.5, 1], atol=1e-5)
    assert tifffile.imread(tmp_path / "a.tif").dtype == np.float32


def test_jpeg_keeps_the_profile_and_drops_an_opaque_alpha(tmp_path):
    write_picture(tmp_path / "a.jpg", blank(channels=3, alpha=np.ones((1, 1, 2, 2)), icc_profile=b"profile"))
    with Image.open(tmp_path / "a.jpg") as image:
        assert (image.format, image.mode, image.info["icc_profile"]) == ("JPEG", "RGB", b"profile")


@pytest.mark.parametrize(
    ("name", "picture", "cause"),
    [
        ("a.png", row(0.0, 255.0), "values from 0 to 255.*.tif or .npy"),
        ("a.png", row(-0.4, -0.3, 0.4), "values from"),
        ("a.png", row(0.0, 1e-5), "values from"),
        ("a.png", blank(pages=2), "2 pages"),
        ("a.png", blank(channels=5), "5 channels"),
        ("a.png", blank(channels=4), "4 channels"),
        ("a.png", blank(dtype="u4"), "uint32"),
        ("a.jpg", blank(dtype="u2"), "uint16.*.png or .tif"),
        ("a.jpg", blank(alpha=np.zeros((1, 1, 2, 2))), "transparency"),
        ("a.bmp", blank(icc_profile=b"profile"), "profile"),
        ("a.webp", blank(width=20000), "16383"),
        ("a.gif", blank(), "end its name in"),
        ("missing/a.png", blank(), "does not exist"),
    ],
)
@pytest.mark.parametrize("function", [check_writable, write_picture])
def test_nothing_is_lost_silently(tmp_path, function, name, picture, cause):
    with pytest.raises(InputError, match=cause):
        function(tmp_path / name, picture)
    assert not list(tmp_path.iterdir())


def test_nan_passes_the_early_check_but_is_never_written_as_an_integer(tmp_path):
    check_writable(tmp_path / "a.png", row(np.nan, 0.5))
    with pytest.raises(InputError, match="NaN"):
        write_picture(tmp_path / "a.png", row(np.nan, 0.5))


def test_with_pixels_fits_alpha_and_profile_to_the_result():
    source = blank(dtype="u2", alpha=np.float32([[[[0, 1], [0, 1]]]]), icc_profile=b"grey")
    larger = source.with_pixels(np.zeros((1, 1, 3, 4)))
    assert_allclose(larger.alpha[0, 0], [[0, 0.25, 0.75, 1]] * 3)
    assert (larger.icc_profile, larger.dtype) == (b"grey", np.uint16)
    assert source.with_pixels(np.zeros((1, 3, 2, 2))).icc_profile is None
    with pytest.raises(InputError, match="pages, C, H, W"):
        source.with_pixels(np.zeros((3, 2, 2)))


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    shape=st.tuples(*[st.integers(1, 5)] * 4),
    dtype=st.sampled_from(["u1", "u2"]),
    has_alpha=st.booleans(),
    suffix=st.sampled_from([".tif", ".png"]),
)
def test_any_shape_comes_back_exactly(tmp_path_factory, shape, dtype, has_alpha, suffix):
    pages, channels, height, width = (1, 3 if shape[1] > 2 else 1, *shape[2:]) if suffix == ".png" else shape
    white = np.iinfo(dtype).max
    levels = np.random.default_rng(0).integers(0, white + 1, (pages, channels + 1, height, width))
    planes = levels.astype(np.float32) / white
    picture = Picture(planes[:, 1:], np.dtype(dtype), planes[:, :1] if has_alpha else None)
    path = tmp_path_factory.mktemp("shapes") / f"a{suffix}"
    write_picture(path, picture)
    assert_array_equal(read_picture(path).pixels, picture.pixels, strict=True)
    assert_array_equal(read_picture(path).alpha, picture.alpha)


@pytest.mark.parametrize(
    ("failure", "raised", "cause"),
    [
        (OSError(errno.ENOSPC, "No space left"), InputError, "No space left"),
        (KeyboardInterrupt(), KeyboardInterrupt, None),
    ],
)
def test_failure_leaves_the_earlier_file_alone(tmp_path, failure, raised, cause):
    path = tmp_path / "a.png"
    path.write_text("earlier")
    with pytest.raises(raised, match=cause), atomic_output(path, overwrite=True) as temporary:
        temporary.write_text("half")
        raise failure
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".webp", ".ppm", ".tif", ".npy"])
@pytest.mark.parametrize("side", [8, 100])
def test_disk_that_fills_just_before_the_end(tmp_path, suffix, side):
    resource = pytest.importorskip("resource")
    path = tmp_path / f"a{suffix}"
    picture = Picture(np.random.default_rng(0).random((1, 3, side, side)), np.dtype("u1"))
    write_picture(path, picture)
    earlier, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(InputError, match="free some space"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (len(earlier) - 10, limits[1]))
            write_picture(path, picture, overwrite=True)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], earlier)


def test_a_file_is_replaced_only_on_request(tmp_path):
    path = tmp_path / "a.png"
    with pytest.raises(InputError, match="--overwrite"), atomic_output(path, overwrite=False):
        path.write_text("appeared meanwhile")
    with pytest.raises(InputError, match="--overwrite"):
        write_picture(path, blank())
    assert path.read_text() == "appeared meanwhile"
    path.chmod(0o640)
    write_picture(path, blank(), overwrite=True)
    assert (path.read_bytes()[1:4], path.stat().st_mode & 0o777) == (b"PNG", 0o640)


def test_new_file_has_normal_permissions(tmp_path):
    (tmp_path / "plain").touch()
    write_picture(tmp_path / "a.png", blank())
    assert os.stat(tmp_path / "a.png").st_mode == os.stat(tmp_path / "plain").st_mode


def test_list_inputs(tmp_path):
    for name in ("b.PNG", "a é.jpg", "C.tif", "._b.PNG", ".DS_Store", "notes.txt"):
        (tmp_path / name).touch()
    (tmp_path / "old.png").mkdir()
    files, strays = list_inputs(tmp_path, PICTURE_SUFFIXES)
    assert [file.name for file in files] == ["a é.jpg", "b.PNG", "C.tif"]
    assert [file.name for file in strays] == ["._b.PNG", ".DS_Store", "notes.txt", "old.png"]
    with pytest.raises(InputError, match="cannot list"):
        list_inputs(tmp_path / "missing", PICTURE_SUFFIXES)
