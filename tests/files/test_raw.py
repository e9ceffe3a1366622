"""DNG files written here, against LibRaw's own development."""

from types import SimpleNamespace

import numpy as np
import pytest
import rawpy
from files.dng import CAMERA_FROM_XYZ, CENTRES, PATCHES, write_dng
from numpy.testing import assert_allclose

from gsnr.errors import InputError
from gsnr.files import is_raw, read_picture, read_raw
from gsnr.files.raw import _srgb_from_camera

X_TRANS = "GGRGGBGGBGGRBRGRBGGGBGGRGGRGGBRBGBRG"


def demosaic_flat_patches(raw):
    planes = {colour: raw.mosaic[at // 2 :: 2, at % 2 :: 2] for at, colour in enumerate(raw.pattern)}
    return np.stack([planes[colour] for colour in "RGB"]).repeat(2, axis=1).repeat(2, axis=2)


@pytest.mark.parametrize(
    ("pattern", "orientation", "margin"),
    [(pattern, 1, margin) for pattern in ("RGGB", "BGGR", "GRBG", "GBRG") for margin in (0, 4)]
    + [("RGGB", orientation, 0) for orientation in range(2, 9)],
)
def test_development_agrees_with_libraw(tmp_path, pattern, orientation, margin):
    path = write_dng(tmp_path / "a.DNG", pattern, orientation, margin)
    raw = read_raw(path)
    assert (is_raw(path), raw.pattern, raw.mosaic.dtype) == (True, pattern, np.float32)
    rgb = demosaic_flat_patches(raw)
    assert_allclose(np.moveaxis(rgb, 0, -1)[CENTRES], PATCHES.clip(0, 1), atol=1e-3)
    picture = raw.develop(rgb)
    with rawpy.imread(str(path)) as file:
        expected = file.postprocess(
            use_camera_wb=True, no_auto_bright=True, gamma=(2.4, 12.92), output_bps=16
        )
    assert picture.dtype == np.uint16
    assert_allclose(np.moveaxis(picture.pixels[0], 0, -1)[CENTRES], expected[CENTRES] / 65535, atol=2e-3)


def test_matrix_from_the_camera_table_agrees_with_libraw(tmp_path):
    with rawpy.imread(str(write_dng(tmp_path / "a.dng", "RGGB"))) as file:
        expected = file.color_matrix[:, :3]
    camera = SimpleNamespace(color_matrix=np.zeros((3, 4)), rgb_xyz_matrix=CAMERA_FROM_XYZ)
    assert_allclose(_srgb_from_camera(tmp_path / "a.nef", camera), expected, atol=1e-3)


def test_x_trans_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match="X-Trans"):
        read_raw(write_dng(tmp_path / "a.dng", X_TRANS))


def test_raw_is_not_read_as_a_tiff(tmp_path):
    with pytest.raises(InputError, match="camera RAW"):
        read_picture(write_dng(tmp_path / "a.dng", "RGGB"))


def test_cut_off_raw(tmp_path, capfd):
    path = write_dng(tmp_path / "a.dng", "RGGB")
    path.write_bytes(path.read_bytes()[:4000])
    with pytest.raises(InputError, match="cut off"):
        read_raw(path)
    assert capfd.readouterr().err == ""
