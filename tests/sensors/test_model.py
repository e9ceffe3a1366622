"""The sensor's parts, each against a formula or a library."""

import numpy as np
import pytest
import scipy.fft
import torch
from hypothesis import given, settings, strategies
from photos import photo
from PIL import Image
from scipy import ndimage

import gsnr
from gsnr.files import read_picture
from gsnr.sensors import jpeg
from gsnr.sensors.clipping import ceiling, local_maximum
from gsnr.sensors.curves import SRGB, Anscombe
from gsnr.sensors.outliers import outliers
from gsnr.sensors.variance import curve_of, even_noise

seeded = settings(derandomize=True, max_examples=25, deadline=None)
LIGHT = torch.linspace(-0.1, 3, 400, dtype=torch.float64)


@seeded
@given(strategies.floats(-0.2, 0.5), strategies.floats(-7, 0), strategies.floats(-2, 6))
def test_a_curve_inverts_and_knows_its_slope(dark, toe, knee):
    for curve in (SRGB(), Anscombe(dark, 10**toe, 10**knee)):
        coded = curve.encode(LIGHT).requires_grad_()
        light = curve.decode(coded)
        torch.testing.assert_close(light.detach(), LIGHT, atol=1e-6, rtol=1e-6)
        # At black exactly, autograd takes neither side of the join.
        slopes = torch.autograd.grad(light.sum(), coded)[0], curve.slope(coded)
        torch.testing.assert_close(*(one[coded != 0] for one in slopes), rtol=0.02, atol=0)


def test_srgb_is_the_standard():
    from skimage.color import rgb2xyz

    greys = np.linspace(0, 1, 50)
    np.testing.assert_allclose(
        SRGB().decode(torch.tensor(greys)), rgb2xyz(np.dstack([greys] * 3))[0, :, 1], atol=1e-5
    )


@pytest.mark.parametrize("photons", [8, 100, 3000])
def test_photon_noise_is_even_in_its_coding(photons):
    sensor, random = gsnr.Sensor(gain=2e-4, offset=0.02, noise=3e-4), np.random.default_rng(0)
    values = 2e-4 * random.poisson(photons, 40_000) + random.normal(0.02, 3e-4, 40_000)
    assert curve_of(sensor).encode(torch.tensor(values)).std() == pytest.approx(even_noise(sensor), rel=0.03)


def compressed(x, path, **options):
    Image.fromarray(np.uint8(np.rint(np.moveaxis(x, 0, -1).squeeze().clip(0, 1) * 255))).save(path, **options)
    return read_picture(path)


@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_the_jpeg_precision_is_that_of_the_formats_own_coefficients(tmp_path, subsampling):
    tables = compressed(photo(side=32), tmp_path / "a.jpg", quality=60, subsampling=subsampling).jpeg
    errors = np.random.default_rng(0).normal(size=(3, 32, 32))
    red, green, blue = errors
    luma, (rows, columns), expected = 0.299 * red + 0.587 * green + 0.114 * blue, tables.subsampling, 0
    chromas = (blue - luma) / 1.772, (red - luma) / 1.402
    planes = luma, *(one.reshape(32 // rows, rows, -1, columns).mean((1, 3)) for one in chromas)
    for plane, table in zip(planes, tables.tables, strict=True):
        blocks = scipy.fft.dctn(plane.reshape(len(plane) // 8, 8, -1, 8), axes=(1, 3), norm="ortho")
        expected += (blocks**2 * 12 / (table[:, None] / 255) ** 2).sum()
    weighed = jpeg.precision(tables, 3, 0.0, (0, 0))(torch.tensor(errors)[None])
    assert (weighed[0].numpy() * errors).sum() == pytest.approx(expected, rel=1e-4)


def test_the_jpeg_precision_follows_the_blocks_into_a_tile(tmp_path):
    tables = compressed(photo(side=32), tmp_path / "a.jpg").jpeg
    errors = torch.zeros(1, 3, 48, 48, dtype=torch.float64)
    errors[..., 5:40, 11:43] = torch.tensor(np.random.default_rng(0).normal(size=(3, 35, 32)))
    whole = jpeg.precision(tables, 3, 0.01, (0, 0))(errors)
    tile = jpeg.precision(tables, 3, 0.01, (-5, -11))(errors[..., 5:40, 11:43])
    torch.testing.assert_close(tile, whole[..., 5:40, 11:43])


@pytest.mark.parametrize("quality", [60, 85])
def test_the_noise_ahead_of_compression_is_found(tmp_path, quality):
    x = ndimage.gaussian_filter(0.2 + 0.6 * photo(side=180), (0, 3, 3))
    picture = compressed(
        x + np.random.default_rng(0).normal(0, 0.04, x.shape), tmp_path / "a.jpg", quality=quality
    )
    assert jpeg.noise_behind(torch.tensor(picture.pixels[0]), picture.jpeg) == pytest.approx(0.04, rel=0.15)


def test_a_ceiling_is_a_pile_up_and_not_the_largest_count():
    counts = torch.tensor(np.random.default_rng(0).poisson(photo(side=96) * 50)).flatten().float()
    assert ceiling(counts) == np.inf
    assert ceiling(counts.clamp_max(40)) == 40


@pytest.mark.parametrize("radius", [1, 2, 5, 13])
def test_local_maximum(radius):
    x = np.random.default_rng(radius).random((40, 50))
    np.testing.assert_array_equal(
        local_maximum(torch.tensor(x), radius), ndimage.maximum_filter(x, 2 * radius + 1, mode="wrap")
    )


def test_simulated_counts_have_the_sensors_statistics():
    x = np.broadcast_to(np.array([0.0, 30, 4000])[:, None, None], (3, 200, 200))
    sensor = gsnr.Sensor(gain=(2, 2, 0.5), offset=100, noise=3)
    y = gsnr.simulate(x, gsnr.Denoising(x.shape), sensor=sensor)
    np.testing.assert_allclose(y.mean((1, 2)), [100, 130, 4100], rtol=2e-3)
    np.testing.assert_allclose(y.var((1, 2)), [9, 69, 2009], rtol=0.04)
    y = gsnr.simulate(x - 1, gsnr.Denoising(x.shape), sensor=gsnr.Sensor(gain=2, noise=3, saturation=3990))
    assert (y.min(), y.max()) == (0, 3990)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"gain": -1}, "gain"),
        ({"offset": "dark"}, "offset"),
        ({"light": "log"}, "choose one"),
        ({"noise": ()}, "noise"),
    ],
)
def test_a_sensor_that_makes_no_sense_is_refused(fields, cause):
    with pytest.raises(gsnr.InputError, match=cause):
        gsnr.Sensor(**fields)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("score", [gsnr.psnr, gsnr.ssim])
def test_integer_pictures_score_as_the_same_floats(score, dtype):
    top = np.iinfo(dtype).max
    a, b = (np.rint(x * top).astype(dtype) for x in (photo(side=32), photo(side=32, corner=(41, 70))))
    assert score(a, b) == pytest.approx(score(a / top, b / top), rel=1e-4)
    assert score(a / top, b) == pytest.approx(score(a, b, peak=top), rel=1e-4)


@pytest.mark.parametrize("step", [1, 2])
def test_hot_pixels_are_found_in_every_row_of_a_wide_picture(step):
    planes = torch.from_numpy(np.random.default_rng(0).normal(0.3, 0.002, (1, 40, 9000))).float()
    rows, columns = torch.arange(40), 50 + 200 * torch.arange(40)
    planes[0, rows, columns] = 1
    where, likely = outliers(planes, 0.002, None, step)
    assert where[1].tolist() == rows.tolist() and where[2].tolist() == columns.tolist()
    np.testing.assert_allclose(likely, 0.3, atol=0.005)
