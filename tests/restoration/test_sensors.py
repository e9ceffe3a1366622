"""What real sensors write, made with NumPy and SciPy, and restored with no option."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from photos import decibels, photo, streak
from PIL import Image
from scipy import ndimage

import gsnr
from gsnr.linalg import executor
from gsnr.restoration.data_fit import data_fit
from gsnr.restoration.sensing import record
from gsnr.sensors.curves import SRGB, Curve

GREY = np.float64(photo(side=128)[1])
LINE = np.exp(-(np.arange(-6, 7) ** 2) / 4.5)
BELL = np.outer(LINE, LINE) / LINE.sum() ** 2


def blurred(x, psf=BELL):
    return ndimage.convolve(x, psf / psf.sum(), axes=(-2, -1))


def gain(result, y, x):
    """In dB, over the input."""
    return 10 * np.log10(np.mean((y - x) ** 2) / np.mean((result - x) ** 2))


def counted(light, seed=0, gain=2, offset=100):
    return gain * np.random.default_rng(seed).poisson(light / gain) + float(offset)


def noisy(light, noise):
    return light + np.random.default_rng(0).normal(0, noise, light.shape)


def spots(*fluxes, sky=200.0):
    x = np.full((96, 96), sky)
    x[16::32, 16::32] += np.resize(fluxes, (3, 3))
    return x


def fluxes(x, sky=200):
    return (x - sky).reshape(3, 32, 3, 32)[:, 8:25, :, 8:25].sum((1, 3))


@pytest.mark.parametrize("peak", [20, 400, 20_000])
def test_gain_and_offset_are_found_and_help(peak):
    x = peak * GREY**2
    y, operator = counted(blurred(x)), gsnr.Blur(x.shape, BELL)
    result = gsnr.restore(y, operator)
    assert result.sensor.gain == pytest.approx(2, rel=0.2)
    assert result.sensor.offset == pytest.approx(100, abs=3 + 0.02 * peak)
    white = gsnr.restore(y, operator, sensor=gsnr.Sensor(gain=0))
    assert gain(result.image, white.image, x + 100) > -0.1
    assert gain(result.image, y, x + 100) > 3


def test_white_noise_is_not_taken_for_photons():
    assert gsnr.restore(noisy(blurred(GREY), 0.02), gsnr.Blur(GREY.shape, BELL)).sensor.gain == 0


@pytest.mark.parametrize("make", [gsnr.Bayer, lambda shape: gsnr.Downsample(shape, 2, "box")])
def test_texture_that_grows_with_the_light_is_not_taken_for_photons(make):
    weave = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=GREY.shape), 0.5)
    x = np.linspace(0.1, 0.7, 128) * (1 + 0.2 * weave) * np.array([1, 0.9, 0.7])[:, None, None]
    assert gsnr.restore((operator := make(x.shape))(x), operator).sensor.gain == 0


def test_a_found_sensor_can_be_given_back():
    y = counted(300 * GREY**2)
    found = gsnr.restore(y)
    np.testing.assert_allclose(gsnr.restore(y, sensor=found.sensor).image, found.image, atol=1)


@pytest.mark.parametrize("photons", [2, 30])
def test_denoising_keeps_the_light(photons):
    x = photons * GREY**2
    result = gsnr.restore(y := counted(x, gain=1, offset=0)).image
    assert result.mean() == pytest.approx(y.mean(), rel=0.03)
    assert result.min() >= 0
    assert gain(result, y, x) > 6


@pytest.mark.parametrize("brightest", [2e5, 1e8])
def test_sources_keep_their_flux(brightest):
    x = spots(*np.geomspace(1e4, brightest, 9))
    result = gsnr.restore(counted(blurred(x), gain=1, offset=0), gsnr.Blur(x.shape, BELL))
    sky_noise = np.sqrt(200 * 17**2)  # in one aperture
    np.testing.assert_allclose(fluxes(result.image), fluxes(x), rtol=0.03, atol=4 * sky_noise)
    assert result.image.min() > 150
    assert "outliers" not in result.choices


@pytest.mark.parametrize(
    "where", [np.s_[[10, 40, 77], [50, 3, 60]], np.s_[30, 20:26], np.s_[range(50, 55), range(70, 75)]]
)
@pytest.mark.parametrize("value", [0, 9000])
def test_bad_pixels_leave_no_ring(where, value):
    y, operator = noisy(blurred(200 * GREY + 2000), 5), gsnr.Blur(GREY.shape, BELL)
    clean = gsnr.restore(y, operator).image
    y[where] = value
    result = gsnr.restore(y, operator)
    assert abs(result.image - clean).max() < 30
    assert result.choices["outliers"].startswith(f"{y[where].size} ")


def test_denoising_removes_a_hot_pixel_and_keeps_a_sharp_star():
    x = ndimage.gaussian_filter(spots(5000), 0.6)
    y = counted(x, gain=1, offset=0)
    y[5, 60] = 4000
    result = gsnr.restore(y).image
    assert result[5, 60] == pytest.approx(200, abs=20)
    np.testing.assert_allclose(result[16::32, 16::32], x[16, 16], rtol=0.1)


def test_a_hot_pixel_in_a_mosaic_leaves_no_coloured_spot():
    x, operator = 0.25 * ndimage.gaussian_filter(photo(side=96), (0, 1, 1)), gsnr.Bayer((3, 96, 96))
    y = noisy(operator(x), 0.002)
    y[20, 20] = 1
    assert abs(gsnr.restore(y, operator).image - x)[:, 17:24, 17:24].max() < 0.05


def test_a_saturated_source_leaves_its_surroundings_alone():
    x = 0.3 + 0.2 * GREY
    x[60:63, 90:93] = 14
    y, outside = noisy(blurred(x), 0.002).clip(0, 1), np.hypot(*np.ogrid[-61:67, -91:37]) > 7
    result = gsnr.restore(y, gsnr.Blur(x.shape, BELL))
    assert result.sensor.saturation == 1
    assert gain(result.image[outside], y[outside], x[outside]) > 2
    assert result.image[53:70, 83:100].min() > 0.2
    assert result.image.max() > 1.5


def test_clipped_highlights_and_shadows_are_inequalities():
    x = 1.8 * GREY - 0.35
    y, operator = noisy(blurred(x, streak(9)), 0.005).clip(0, 1), gsnr.Blur(x.shape, streak(9))
    naive = gsnr.restore(y, operator, sensor=gsnr.Sensor(saturation=np.inf, black=-np.inf)).image
    assert gain(gsnr.restore(y, operator).image.clip(0, 1), naive.clip(0, 1), x.clip(0, 1)) > 1


def test_independent_channels_are_restored_as_if_alone():
    x = np.stack([20_000 * GREY, 200 * GREY.T, 1000 * GREY[::-1]])
    y = counted(blurred(x))
    result = gsnr.restore(y, gsnr.Blur(gsnr.Space(x.shape, colour=False), BELL))
    alone = gsnr.restore(y[1], gsnr.Blur(GREY.shape, BELL))
    np.testing.assert_allclose(result.image[1], alone.image, atol=1e-3)
    assert result.sensor.gain[1] == pytest.approx(alone.sensor.gain)


@pytest.mark.parametrize("level", [1e9, -1e9])
def test_a_huge_offset_changes_nothing(level):
    y, operator = noisy(blurred(1000 * GREY), 5), gsnr.Blur(GREY.shape, BELL)
    moved, plain = gsnr.restore(y + level, operator).image - level, gsnr.restore(y, operator).image
    assert abs(gain(moved, plain, 1000 * GREY)) < 0.2


@pytest.mark.parametrize("light", ["linear", "coded"])
@pytest.mark.parametrize("psf", [np.eye(9), np.float64(np.hypot(*np.mgrid[-3:4, -3:4]) < 3.2)])
def test_blur_is_undone_where_it_happened(light, psf):
    x = torch.tensor(photo(side=160))
    y = (
        SRGB().encode(torch.tensor(blurred(SRGB().decode(x).numpy(), psf)))
        if light == "linear"
        else blurred(x, psf)
    )
    y = np.rint(np.asarray(y) * 255) / 255
    result = gsnr.restore(y, gsnr.Blur(x.shape, psf), sensor=gsnr.Sensor(srgb=True))
    assert result.sensor.light == light
    assert gain(result.image.clip(0, 1), y, x.numpy()) > 8


@pytest.mark.parametrize("light", ["linear", "coded"])
def test_the_light_is_found_behind_jpeg(light, tmp_path):
    x, curve = torch.tensor(photo(side=128)), SRGB() if light == "linear" else Curve()
    y = curve.encode(torch.tensor(blurred(curve.decode(x).numpy(), streak(9))))
    Image.fromarray(np.uint8(np.rint(y.permute(1, 2, 0).numpy() * 255))).save(tmp_path / "y.jpg", quality=90)
    picture = gsnr.files.read_picture(tmp_path / "y.jpg")
    sensor = gsnr.Sensor(srgb=True, jpeg=picture.jpeg)
    assert gsnr.restore(picture.pixels[0], gsnr.Blur(x.shape, streak(9)), sensor=sensor).sensor.light == light


def test_a_wrong_psf_is_reported_and_restored_gently():
    def disc(radius):
        return (radius - np.hypot(*np.mgrid[-6:7, -6:7])).clip(0, 1)

    y = noisy(blurred(GREY, disc(4)), 0.002)
    right, wrong = (gsnr.restore(y, gsnr.Blur(y.shape, disc(radius)), fixed_psf=True) for radius in (4, 4.7))
    assert "mismatch" not in right.choices and "PSF" in wrong.choices["mismatch"]
    trusting = gsnr.restore(y, gsnr.Blur(y.shape, disc(4.7)), noise=0.002, fixed_psf=True)
    assert gain(wrong.image, trusting.image, GREY) > 3


def test_a_picture_reduced_by_nearest_neighbours_beats_lanczos():
    x = photo(side=192, corner=(20, 40))
    y = x[:, 1::3, 1::3]
    lanczos = np.stack([Image.fromarray(plane).resize((192, 192), Image.Resampling.LANCZOS) for plane in y])
    result = gsnr.restore(y, gsnr.Downsample(x.shape, 3))
    assert gain(result.image, lanczos, x) > 0
    assert "no filter" in result.choices["mismatch"]


def test_pixel_art_beats_lanczos():
    art = np.float32(ndimage.median_filter(np.random.default_rng(0).integers(4, size=(48, 48)), 2) / 4 + 0.1)
    x, lanczos = (
        np.kron(art, np.ones((4, 4))),
        Image.fromarray(art).resize((192, 192), Image.Resampling.LANCZOS),
    )
    assert gain(gsnr.restore(art, gsnr.Downsample(x.shape, 4)).image, np.asarray(lanczos), x) > 0


@pytest.mark.parametrize("noise", [0.02, 0.06])
def test_the_noise_beside_a_scanned_object_is_found(noise):
    rows, columns = np.mgrid[-48:48, -48:48]
    x = (
        (np.hypot(rows, 1.4 * columns) < 40)
        * (1 - 0.7 * (np.hypot(rows, 1.4 * columns) < 36))
        * np.exp(0.02j * rows)
    )
    lines = (np.random.default_rng(0).random(96) < 0.3) | (abs(np.arange(96) - 48) < 7)
    operator = gsnr.KSpace(x.shape, np.repeat(lines[:, None], 96, 1))
    assert gsnr.restore(gsnr.simulate(x, operator, noise), operator, steps=1).noise == pytest.approx(
        noise, rel=0.2
    )


def test_only_missing_pixels_change_unless_denoising_is_asked_for():
    y, known = noisy(GREY, 0.04), np.indices(GREY.shape)[0] // 3 != 14
    operator = gsnr.Mask(y.shape, known)
    np.testing.assert_array_equal(gsnr.restore(y, operator).image[known], y[known])
    assert gain(gsnr.restore(y, operator, denoise=True).image, y, GREY) > 4


def test_the_residual_is_that_of_the_result():
    y = counted(blurred(400 * GREY))
    result = gsnr.restore(y, gsnr.Blur(y.shape, BELL))
    assert result.residual == pytest.approx(
        np.sqrt(np.mean((blurred(result.image) - y)[6:-6, 6:-6] ** 2)), rel=1e-4
    )


def test_a_jpeg_in_tiles_is_restored_as_a_whole_one_is(tmp_path, monkeypatch):
    x = photo(side=(150, 170))
    Image.fromarray(np.uint8(np.rint(np.moveaxis(blurred(1.2 * x).clip(0, 1), 0, -1) * 255))).save(
        tmp_path / "y.jpg"
    )
    picture = gsnr.files.read_picture(tmp_path / "y.jpg")
    options = {"operator": gsnr.Blur(x.shape, BELL), "sensor": gsnr.Sensor(jpeg=picture.jpeg)}
    whole = gsnr.restore(picture.pixels[0], **options)
    monkeypatch.setattr(executor, "TILE", 64)
    monkeypatch.setattr(executor, "_TILE_PER_MARGIN", 1)
    tiled = gsnr.restore(picture.pixels[0], **options)
    assert int(tiled.choices["tiles"]) > 1
    assert decibels(tiled.image.clip(0, 1), whole.image.clip(0, 1)) > 38


@pytest.mark.parametrize(
    "options", [{"denoiser": "tv"}, {"solver": "hqs"}, {"solver": "fista"}, {"solver": "red", "steps": 40}]
)
def test_other_solvers_use_the_sensor_too(options):
    x = 600 * GREY[:64, :64] ** 2
    y = counted(blurred(x))
    result = gsnr.restore(y, gsnr.Blur(x.shape, BELL), sensor=gsnr.Sensor(gain=2, offset=100), **options)
    assert gain(result.image, y, x + 100) > 1


@pytest.mark.parametrize(
    "make",
    [
        lambda shape: gsnr.Downsample(shape, 2),
        gsnr.Bayer,
        lambda shape: gsnr.Bayer(shape) @ gsnr.Blur(shape, BELL),
    ],
)
def test_photon_noise_behind_other_instruments(make):
    x = 300 * photo(side=128) ** 2
    operator = make(x.shape)
    y = counted(operator(x).clip(0))
    result, white = (gsnr.restore(y, operator, sensor=gsnr.Sensor(gain=given)) for given in (None, 0))
    assert np.mean(result.sensor.gain) == pytest.approx(2, rel=0.25)
    assert gain(result.image, white.image, x + 100) > 0


def test_the_prox_of_a_recorded_fit_is_stationary():
    x = 300 * GREY[:32, :32]
    y = torch.tensor(counted(blurred(x, streak(5)))).clamp_max(330)[None]
    operator, sensor = (
        gsnr.Blur(x.shape, streak(5), "periodic"),
        gsnr.Sensor(gain=2, offset=0, saturation=np.inf),
    )
    recording = record(y, operator, sensor)
    plain = gsnr.Fidelity(operator, v := recording.coded())
    fit = replace(data_fit(recording, plain, operator.scene()), floor=None)
    u = fit.prox(v, 5.0)
    assert (fit.grad(u) + (u - v) / 5).abs().max() < 1e-3 * fit.grad(v).abs().max()
    torch.testing.assert_close(torch.autograd.grad(fit.value(v.requires_grad_()).sum(), v)[0], fit.grad(v))


@pytest.mark.parametrize(
    ("operator", "sensor", "cause"),
    [
        (gsnr.Denoising((3, 16, 16)), gsnr.Sensor(gain=(1, 2)), "2 values"),
        (gsnr.KSpace((16, 16), np.ones((16, 16))), gsnr.Sensor(gain=1), "complex"),
        (gsnr.Denoising((16, 16)), gsnr.Sensor(saturation=0.01), "saturation"),
        (gsnr.Hadamard((16, 16), 0.5), gsnr.Sensor(light="linear"), "form a picture"),
    ],
)
def test_a_sensor_that_does_not_fit_is_refused(operator, sensor, cause):
    with pytest.raises(gsnr.InputError, match=cause):
        gsnr.restore(operator(np.random.default_rng(0).random(operator.shape) + 1), operator, sensor=sensor)
