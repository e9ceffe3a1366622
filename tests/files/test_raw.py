"""DNG files written here, against LibRaw's own development."""

from types import SimpleNamespace

import numpy as np
import pytest
import rawpy
from files.dng import BLACK, CAMERA_FROM_XYZ, CENTRES, NEUTRAL, PATCHES, WHITE, rationals, write_dng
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


def noisy(light, share=0.005):
    return light * np.random.default_rng(0).normal(1, share, light.shape)


def test_levels_for_a_sensor_model(tmp_path):
    raw = read_raw(write_dng(tmp_path / "a.dng", "GRBG"))
    assert_allclose(raw.gains, 1 / NEUTRAL, rtol=1e-3)
    assert_allclose(raw.counts_per_unit, (WHITE - BLACK) * NEUTRAL, rtol=1e-3)
    assert raw.black == (BLACK,) * 3


@pytest.mark.parametrize(("ceiling", "scatter", "highlight"), [(1, 0, 3), (0.8, 0, 1.1), (0.8, 0.002, 3)])
def test_highlights_are_white_wherever_the_sensor_saturates(tmp_path, ceiling, scatter, highlight):
    scene = np.full((48, 48, 3), 0.3)
    scene[10:30, 10:30] = highlight
    path = write_dng(
        tmp_path / "a.dng",
        "RGGB",
        scene=scene,
        response=lambda light: np.minimum(noisy(light), noisy(np.full_like(light, ceiling), scatter)),
    )
    raw = read_raw(path)
    rgb = demosaic_flat_patches(raw)
    rgb[1] *= 0.9  # a demosaicer's error
    assert_allclose(raw.develop(rgb).pixels[0, :, 10:30, 10:30], 1, atol=1e-3)


@pytest.mark.parametrize("share", [0, 0.005])
def test_a_bright_card_is_not_saturation(tmp_path, share):
    scene = np.full((48, 48, 3), 0.3)
    scene[10:30, 10:30] = 0.8
    raw = read_raw(write_dng(tmp_path / "a.dng", "RGGB", scene=scene, response=lambda x: noisy(x, share)))
    assert_allclose(raw.mosaic[10:30, 10:30].mean(), 0.8, atol=0.002)


@pytest.mark.parametrize("pattern", ["RGGB", "GBRG"])
@pytest.mark.parametrize(("mean", "slope"), [(0, 0), (0.03, 0), (-0.01, 0.02)])
def test_unequal_greens_are_equalised(tmp_path, pattern, mean, slope):
    rows, columns = np.indices((129, 161))
    scene = 0.4 + 0.2 * np.sin(rows / 9) * np.cos(columns / 7)
    scene[:24:2] *= 0.5  # stripes, which look like a far larger imbalance
    is_green = (rows + columns) % 2 == (pattern[0] != "G")
    gain = 1 + is_green * (-1) ** rows * (mean + slope * (columns / 80 - 1))
    path = write_dng(tmp_path / "a.dng", pattern, scene=scene[..., None], response=lambda x: gain * x)
    assert_allclose(read_raw(path).mosaic, scene, atol=0.002)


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


@pytest.mark.parametrize(
    "options",
    [
        {"tags": [(50718, "2I", 2, rationals([1.5, 1]))]},
        {"tags": [(50718, "2I", 2, rationals([1, 2]))], "orientation": 6},
        {"tags": [(50734, "2I", 1, rationals([0.25]))]},
        {"black": BLACK + 8 * np.arange(16).reshape(4, 4), "margin": 2},
    ],
    ids=["wide pixels", "tall pixels", "end of the linear range", "4x4 black"],
)
def test_geometry_and_levels_are_libraws(tmp_path, options):
    scene = np.broadcast_to([0.5, 0.3, 0.2], (48, 72, 3))
    raw = read_raw(path := write_dng(tmp_path / "a.dng", "RGGB", scene=scene, **options))
    picture = raw.develop(demosaic_flat_patches(raw))
    with rawpy.imread(str(path)) as file:
        expected = file.postprocess(
            use_camera_wb=True, no_auto_bright=True, gamma=(2.4, 12.92), output_bps=16
        )
    assert_allclose(np.moveaxis(picture.pixels[0], 0, -1), expected / 65535, atol=3e-3)
    assert picture.metadata.exif.main[271][1] == b"Test"


@pytest.mark.parametrize(("white", "red"), [((0.4476, 0.4074), 1), ((0.3127, 0.329), 1.2)])
def test_a_white_stated_as_xy_takes_the_matrix_of_its_light(tmp_path, white, red):
    daylight = CAMERA_FROM_XYZ * [[1.2], [1], [1]]
    tags = [(50728,), (50729, "2I", 2, rationals(white)), (50778, "H", 1, 17), (50779, "H", 1, 21)]
    raw = read_raw(write_dng(tmp_path / "a.dng", "RGGB", tags=[*tags, (50722, "2i", 9, rationals(daylight))]))
    response = CAMERA_FROM_XYZ @ [*white, 1 - sum(white)] * [red, 1, 1]
    assert_allclose(raw.gains, response.max() / response, rtol=2e-3)
