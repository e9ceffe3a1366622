"""FITS from the command, checked with astropy's own reading of the coordinates."""

from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS, DistortionLookupTable
from scipy import ndimage

from gsnr.files import read_picture, write_picture

pytestmark = pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")
SKY = {
    "CTYPE1": "RA---TAN",
    "CTYPE2": "DEC--TAN",
    "CRVAL1": 150.2,
    "CRVAL2": 2.2,
    "CRPIX1": -30.5,
    "CRPIX2": 9,
}
CD = {"CD1_1": -2e-4, "CD1_2": 5e-5, "CD2_1": 4e-5, "CD2_2": 3e-4}
SIP = {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 3, "B_ORDER": 3}
FORMS = {
    "CD": CD,
    "PC": {key.replace("CD", "PC"): value for key, value in CD.items()},
    "CROTA": {"CDELT1": -2e-4, "CDELT2": 3e-4, "CROTA2": 25.0},
    "SIP": CD | SIP | {"A_2_0": 1e-3, "A_1_2": 2e-5, "B_1_1": -2e-3, "B_0_3": 3e-5},
}


def field(side=48):
    """Two galaxies and a star."""
    down, across = np.indices((side, side))
    sources = (14, 15, 3.0, 40), (32, 30, 4.0, 25), (12, 36, 1.2, 90)
    return sum(top * np.exp(-((down - y) ** 2 + (across - x) ** 2) / 2 / s**2) for y, x, s, top in sources)


def psf(width):
    return ndimage.gaussian_filter(np.pad([[1.0]], 8), width)


def assert_same_sky(coarse, fine, scale, corner=(0, 0)):
    pixels = np.array([[0.0, 0.0], [7, 2], [3, 9]])
    with fits.open(coarse) as one, fits.open(fine) as other:
        expected = WCS(one[0].header, one).all_pix2world(pixels, 0)
        found = WCS(other[0].header, other).all_pix2world((pixels + 0.5) * scale - 0.5 + corner, 0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("form", FORMS)
def test_enlarging_keeps_every_place_on_the_sky(command, form):
    fits.writeto(
        "y.fits", field()[:12, :16], fits.Header(SKY | FORMS[form] | {"OBJECT": "M31"}), checksum=True
    )
    command("restore y.fits -o x.fits --scale 3 --solver none")
    assert_same_sky("y.fits", "x.fits", 3)
    header = fits.getheader("x.fits")
    assert (header["OBJECT"], header["NAXIS1"], "CHECKSUM" in header) == ("M31", 48, False)


def test_a_distortion_table_is_resampled_too(tmp_path):
    wcs, shifts = WCS(fits.Header(SKY | CD)), np.random.default_rng(0).random((2, 5, 5), np.float32)
    wcs.cpdis1, wcs.cpdis2 = (DistortionLookupTable(one, (1, 1), (0, 0), (4, 4)) for one in shifts)
    units = wcs.to_fits()
    units[0].data = field(16)
    units.writeto(tmp_path / "y.fits")
    write_picture(tmp_path / "x.fits", read_picture(tmp_path / "y.fits").with_pixels(np.ones((1, 1, 32, 32))))
    assert_same_sky(tmp_path / "y.fits", tmp_path / "x.fits", 2)


@pytest.mark.parametrize(("options", "corner"), [("", (0, 0)), ("--shape 24x32", (7, 11))])
def test_simulating_follows_the_crop(command, options, corner):
    fits.writeto("x.fits", field(47), fits.Header(SKY | FORMS["SIP"]))
    command(f"simulate x.fits -o y.fits --scale 2 {options}")
    assert_same_sky("y.fits", "x.fits", 2, corner)


def test_each_band_has_its_own_psf_and_its_own_blanks(command):
    truth, psfs = np.stack([field(), field().T / 20]), np.stack([psf(1.2), psf(2)])
    y = np.stack([ndimage.convolve(*pair) for pair in zip(truth, psfs, strict=True)])
    y += np.random.default_rng(0).normal(size=y.shape) * [[[0.2]], [[0.01]]]
    errors = abs(y - truth).max((1, 2))
    y[0, 31:33], y[1, :, 14] = np.nan, np.inf
    fits.writeto("y.fits", y[None], fits.Header(SKY | CD))
    fits.writeto("psf.fits", psfs)
    assert "144 blank values" in command("restore y.fits -o x.fits --blur psf.fits")
    assert (abs(fits.getdata("x.fits")[0] - truth).max((1, 2)) < 0.6 * errors).all()
    assert np.array_equal(fits.getdata("x.fits", "FILLED")[0], ~np.isfinite(y))
    assert fits.getheader("x.fits")["CRPIX1"] == SKY["CRPIX1"]


@pytest.mark.parametrize("options", ["--denoise", "--missing mask.fits", "--scale 2"])
def test_scaled_integers_with_blanks_come_back_as_their_physical_values(command, options):
    unit = fits.PrimaryHDU(((field() - 7) / 0.01).round().astype(np.int16))
    unit.data[13:15, 10:20] = -32768
    unit.header.update(BSCALE=0.01, BZERO=7, BLANK=-32768)
    unit.writeto("y.fits")
    fits.writeto("mask.fits", (np.indices((48, 48))[1] == 30).astype(np.uint8))
    command(f"restore y.fits -o x.fits.gz {options}")
    x = fits.getdata("x.fits.gz")
    assert abs(x.reshape(48, len(x) // 48, 48, -1).mean((1, 3)) - field()).max() < 4


def test_blanks_spread_in_simulation_and_are_filled_with_no_option(command):
    fits.writeto("x.fits", np.where(np.indices((48, 48))[1] == 30, np.nan, field()))
    fits.writeto("psf.fits", np.ones((3, 3)))
    command("simulate x.fits -o y.fits --blur psf.fits")
    y, expected = fits.getdata("y.fits"), ndimage.uniform_filter(field(), 3)
    assert np.flatnonzero(np.isnan(y).any(0)).tolist() == [29, 30, 31]
    command("restore y.fits -o filled.fits")
    assert np.array_equal(fits.getdata("filled.fits")[~np.isnan(y)], y[~np.isnan(y)])
    assert abs(fits.getdata("filled.fits") - expected).max() < 2
    command.refuses("restore filled.fits -o z.fits", "say how")


def test_evaluate_takes_fits(command):
    fits.writeto("x.fits", field())
    fits.writeto("psf.fits", psf(1.5))
    command("evaluate x.fits --blur psf.fits --noise 0.5 --methods pinv gsnr -o scores.csv")
    rough, restored = np.genfromtxt("scores.csv", delimiter=",", skip_header=1)[:, 1]
    assert restored > rough + 2


def test_extensions(command):
    def write(path, *names):
        images = [fits.CompImageHDU(field(32) * n, name=name) for n, name in enumerate(names, 1)]
        fits.HDUList([fits.PrimaryHDU(header=fits.Header({"TELESCOP": "HST"})), *images]).writeto(path)

    Path("in").mkdir()
    write("in/one.fits.fz", "ERR", "SCI")
    command("restore in -o out --denoise")
    with fits.open("out/one.fits.fits") as units:
        assert units[0].header["TELESCOP"] == "HST"
        assert units["SCI"].data.max() == pytest.approx(80, rel=0.02)
    write("chips.fits", "SCI", "SCI")
    command.refuses("restore chips.fits -o x.npy --denoise", "several images", "chips.fits:1")
    command("restore chips.fits:1 -o x.npy --denoise")
    assert np.load("x.npy").max() == pytest.approx(40, rel=0.02)


def test_a_colour_cameras_mosaic_keeps_its_header(command):
    fits.writeto("y.fits", field(32).astype(np.uint16), fits.Header(SKY | CD | {"BAYERPAT": "RGGB"}))
    command("restore y.fits -o x.fits --bayer RGGB")
    x, header = fits.getdata("x.fits", header=True)
    assert (x.shape, header["CRVAL1"], "BAYERPAT" in header) == ((3, 32, 32), 150.2, False)
    assert np.corrcoef(x[1].ravel(), field(32).ravel())[0, 1] > 0.9


def test_files_that_cannot_be_restored(command):
    fits.writeto("y.fits", field())
    Path("cut.fits").write_bytes(Path("y.fits").read_bytes()[:9000])
    fits.writeto("blank.fits", np.full((8, 8), np.nan))
    fits.BinTableHDU.from_columns([fits.Column("flux", "E", array=[1.0])]).writeto("table.fits")
    Path("huge.fits").write_bytes(
        fits.Header({"SIMPLE": True, "BITPIX": 8, "NAXIS": 2, "NAXIS1": 10**6, "NAXIS2": 10**6})
        .tostring()
        .encode()
    )
    for name, cause in {
        "cut": "cut off",
        "blank": "is blank",
        "table": "no image",
        "huge": "cut off",
    }.items():
        command.refuses(f"restore {name}.fits -o x.fits --denoise", cause)
