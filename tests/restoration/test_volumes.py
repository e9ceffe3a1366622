"""Volumes in Python: the optics, the graphs, the sensor and the tiles."""

import numpy as np
import oracle
import pytest
import torch
from instruments import assert_close
from scipy import ndimage
from skimage.restoration import richardson_lucy
from stacks import GAIN, OFFSET, PSF, SHAPE, decibels, exposed, lens, specimen

import gsnr
from gsnr.files import clean_psf
from gsnr.graphs.named import as_graph
from gsnr.linalg import executor

SCENE, FRAME = specimen((18, 48, 48), seed=1), np.s_[4:14, 8:40, 8:40]
TRUTH, STACK, BLUR = SCENE[FRAME], exposed(SCENE)[FRAME], gsnr.Blur(SHAPE, PSF)


@pytest.fixture(scope="module")
def result():
    return gsnr.restore(STACK, BLUR)


def test_the_computed_psf_is_that_of_fourier_optics():
    psf = gsnr.widefield_psf(1.3, 520, 1.515, (300, 100, 100))
    assert psf.sum() == pytest.approx(1)
    core = psf[*(slice((a - b) // 2, (a + b) // 2) for a, b in zip(psf.shape, PSF.shape, strict=True))]
    # The oracle samples points, and the product gathers each pixel's light.
    fine = np.fft.irfft2(
        np.fft.rfft2(lens(side=63)) * np.outer(*map(np.sinc, (np.fft.fftfreq(63), np.fft.rfftfreq(63)))),
        (63, 63),
    )
    expected = fine[:, 25:38, 25:38]
    assert_close(core / core.sum(), expected / expected.sum(), 0.03)


@pytest.mark.parametrize("name", ["4nn", "8nn", "plate"])
@pytest.mark.parametrize("border", ["mirror", "periodic"])
def test_deeper_voxels_are_joined_more_loosely(name, border):
    space = gsnr.Space((1, 4, 4, 6), spacing=(200, 100, 100))
    matrix, graph = oracle.laplacian(name, space.shape, border, across=1 / 4), as_graph(name, space, border)
    assert_close(graph(torch.eye(96, dtype=torch.float64).view(-1, *space.shape)).numpy(), matrix)
    assert np.linalg.eigvalsh(matrix)[-1] <= graph.bound + 1e-9
    if border == "mirror":
        modes = gsnr.null_modes(gsnr.Downsample(space, 2, "box"), name, None, "blocks")
        assert_close(modes.eigenvalues, oracle.null_modes(oracle.box(space.shape, 2), matrix)[0])


def test_it_beats_richardson_lucy_at_its_best_step(result):
    padded, inner = np.pad(STACK - float(OFFSET), 8, "symmetric").clip(0), (slice(8, -8),) * 3
    best = max(
        decibels(richardson_lucy(padded, PSF, steps, clip=False)[inner] + OFFSET, TRUTH)
        for steps in (10, 20, 40, 80)
    )
    assert decibels(result.image, TRUTH) > best + 1


def test_the_sensor_is_found_and_the_light_is_kept():
    truth = np.pad(specimen((6, 20, 20)), [(2, 2), (6, 6), (6, 6)])
    result = gsnr.restore(exposed(truth), BLUR)
    assert result.sensor.gain == pytest.approx(GAIN, rel=0.25)
    assert result.image.min() >= result.sensor.offset - 1e-3
    assert (result.image - OFFSET).sum() == pytest.approx(truth.sum(), rel=0.04)


def test_other_units_give_the_same_picture(result):
    assert_close(gsnr.restore(STACK / 4096, BLUR).image * 4096, result.image, 0.01)


def test_the_scene_goes_on_beyond_the_stack(result):
    mirrored = gsnr.restore(STACK, gsnr.Blur(SHAPE, PSF, "mirror")).image
    assert decibels(result.image, TRUTH) > decibels(mirrored, TRUTH) + 0.5


def test_saturated_voxels_mean_at_least_this():
    top = np.quantile(STACK, 0.97).round()
    y = STACK.clip(max=int(top))
    found, ignored = gsnr.restore(y, BLUR), gsnr.restore(y, BLUR, sensor=gsnr.Sensor(saturation=np.inf))
    assert found.sensor.saturation == pytest.approx(top)
    assert decibels(found.image, TRUTH) > decibels(ignored.image, TRUTH) + 0.5


def test_hot_pixels_leave_no_mark(result):
    y = STACK.copy()
    y[:, 5, 24] = 9000
    assert decibels(gsnr.restore(y, BLUR).image, TRUTH) > decibels(result.image, TRUTH) - 0.5


@pytest.mark.parametrize("noise", [0, 10])
def test_white_noise_or_none(noise):
    y = gsnr.simulate(TRUTH, BLUR, noise=noise) + OFFSET
    assert decibels(gsnr.restore(y, BLUR).image, TRUTH) > decibels(y, TRUTH) + 6


def test_missing_voxels_behind_a_blur():
    known = np.random.default_rng(0).random(SHAPE) < 0.7
    x = gsnr.restore(
        STACK * known, gsnr.Mask(BLUR.space, known) @ BLUR, sensor=gsnr.Sensor(gain=GAIN, offset=OFFSET)
    ).image
    assert decibels(x, TRUTH) > decibels(STACK, TRUTH) + 4


def test_a_missing_slice_is_filled_from_its_neighbours():
    known = np.broadcast_to((np.arange(10) != 4)[:, None, None], SHAPE)
    x = gsnr.restore(TRUTH[None] * known, gsnr.Mask((1, *SHAPE), known)).image[0]
    assert np.std(x[4] - TRUTH[4]) < np.std(TRUTH[3] - TRUTH[4])


def test_enlarging_beats_splines():
    operator = gsnr.Downsample((1, *SHAPE), 2)
    y = operator(TRUTH[None])
    splines = ndimage.zoom(y[0], 2, mode="reflect", grid_mode=True)
    assert np.std(gsnr.restore(y, operator).image - TRUTH) < np.std(splines - TRUTH)


def test_the_term_acts_in_the_missing_cone(result):
    held = gsnr.restore(STACK, BLUR, gamma_graph=1e-5)
    assert "modes of the plate graph" in held.choices["term"]
    assert not np.array_equal(held.image, result.image)
    assert decibels(held.image, TRUTH) > decibels(result.image, TRUTH) - 1


def test_tiles_leave_no_seam(monkeypatch):
    truth, shown = specimen((6, 24, 160)), []
    y, operator = exposed(truth), gsnr.Blur(truth.shape, PSF)
    whole = gsnr.restore(y, operator, steps=3)
    monkeypatch.setattr(executor, "VOXELS", 1)
    tiled = gsnr.restore(y, operator, steps=3, progress=shown.append)
    assert tiled.choices["tiles"] == "2" and shown == sorted(shown) and shown[-1] == 1
    assert decibels(tiled.image, truth) > decibels(whole.image, truth) - 0.2


@pytest.mark.parametrize("photons", [20_000, 500_000])
def test_a_noisy_bead_keeps_its_cone(photons):
    psf, random = lens(15, 41), np.random.default_rng(0)
    bead = GAIN * random.poisson(photons * np.pad(psf, [(0, 0), (3, 9), (8, 4)])) + random.normal(
        OFFSET, 3, (15, 53, 53)
    )
    cleaned = clean_psf(bead.round())[0]
    assert cleaned.sum() == pytest.approx(GAIN * photons, rel=0.1)
    assert len(cleaned) == 15 and cleaned[0].sum() > 0.7 * GAIN * photons * psf[0].sum()


def test_a_computed_psf_is_left_alone():
    for psf in (PSF, lens(15, 41).astype(np.float32), gsnr.widefield_psf(1.4, 460, 1.515, (300, 130, 130))):
        cleaned, notes = clean_psf(psf)
        assert not notes and np.array_equal(cleaned, psf)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: gsnr.Blur((32, 32), PSF), "needs a volume"),
        (lambda: gsnr.Blur((2, 32, 32), PSF), "over twice as large"),
        (lambda: gsnr.restore(STACK, BLUR, solver="dip"), "flat pictures"),
        (lambda: gsnr.restore(STACK.T, BLUR), "shape"),
        (lambda: gsnr.Blur((1, 1024, 2048, 2048), PSF), "past the limit"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises((gsnr.InputError, gsnr.TooLargeError), match=cause):
        call()
