"""Scans from coils whose maps, noise and gaps have to be found."""

import numpy as np
import pytest
import torch
from scanner import SIDES, decibels, head, kspace, lines, maps, noise, sampled_at, spokes

import gsnr
from gsnr.linalg.arrays import inner
from gsnr.linalg.krylov import Effort, cg

X, MAPS, LINES, SPOKES = head(), maps(), lines(), spokes().reshape(-1, 2)
K = kspace(MAPS * X)
SCRAMBLED = sampled_at(MAPS * X, spokes().swapaxes(0, 1))


def restored(k, sampled=LINES, coils=None, **options):
    operator = gsnr.Coils(gsnr.KSpace(sampled.shape, sampled), len(k) if coils is None else coils)
    return gsnr.restore(k * sampled, operator, **options)


@pytest.mark.parametrize(("centre", "method"), [(14, "ESPIRiT"), (6, "nonlinear inversion")])
def test_the_maps_are_found_from_the_centre(centre, method):
    result = restored(K, lines(centre=centre))
    assert method in result.choices["coils"]
    assert decibels(result.image, X) > 36
    agreement = abs((result.operator.maps[0].numpy().conj() * MAPS).sum(0))
    assert np.median(agreement[X > 0.1]) > 0.995


def test_a_folded_object_gets_a_second_set():
    wide = maps(8, (48, 72)) * head((48, 72))
    pictures = wide[..., 16:56] + np.concatenate([wide[..., 56:], 0 * wide[..., :8], wide[..., :16]], -1)
    result = restored(kspace(pictures), lines(2, 20))
    assert "2 sets" in result.choices["coils"]
    assert decibels(result.image, np.linalg.norm(pictures, axis=0)) > 36


def test_a_full_scan_gives_the_root_sum_of_squares():
    pictures = MAPS * X + noise(MAPS.shape, 0.02)
    result = restored(kspace(pictures), np.ones(SIDES, bool), steps=1)
    np.testing.assert_allclose(abs(result.image), np.linalg.norm(pictures, axis=0), atol=1e-4)
    assert result.noise == pytest.approx(0.02, rel=0.2)


def test_a_loud_coil_does_little_harm():
    quiet = noise(K.shape, 0.01)
    loud = quiet + 20 * quiet[0] * np.array([1, 0.5j, 0, 0, 0, 0])[:, None, None]
    without = decibels(restored((K + quiet)[2:], coils=MAPS[2:]).image, X)
    assert decibels(restored(K + loud, coils=MAPS).image, X) > without + 1.5
    scores = [decibels(restored(K + each).image, X) for each in (quiet, loud)]
    assert scores[1] > scores[0] - 5


def test_many_coils_are_compressed_and_a_dead_one_is_harmless():
    many = maps(24) * (np.arange(24) != 5)[:, None, None]
    result = restored(kspace(many * X))
    assert "24, compressed to" in result.choices["coils"]
    assert decibels(result.image, X * np.linalg.norm(many, axis=0)) > 38


def test_given_maps_keep_the_pictures_phase_and_scale():
    uneven, x = MAPS * np.linspace(1, 9, SIDES[1]), X * np.exp(1j * np.linspace(0, 2, SIDES[1]))
    assert abs(restored(kspace(uneven * x), coils=uneven).image - x).max() < 0.03


def test_units_do_not_matter():
    k = (K + noise(K.shape, 0.01)).astype(np.complex64)
    small, large = (abs(restored(k * unit, steps=3).image) / unit for unit in (1e-9, 1e9))
    assert decibels(small, large) > 50


def test_an_object_beyond_a_trajectorys_frame_leaves_no_streaks():
    wide, positions = head((48, 56)), spokes(32).reshape(-1, 2)
    y = sampled_at(maps(6, wide.shape) * wide, positions)
    result = gsnr.restore(y, gsnr.Coils(gsnr.Trajectory((48, 32), positions), 6))
    assert "beyond the frame" in result.choices["coils"]
    assert decibels(result.image, wide[:, 12:44]) > 32


def test_one_coil_on_a_trajectory_and_its_noise():
    y, level = sampled_at(X, spokes(30)), 0.01 * X.size**0.5
    result = gsnr.restore(y + noise(y.shape, level), gsnr.Trajectory(SIDES, spokes(30).reshape(-1, 2)))
    assert result.noise == pytest.approx(level, rel=0.2)
    assert decibels(result.image, X) > 30


def test_the_start_alone_clears_most_ghosts():
    k = K + noise(K.shape, 0.005)
    folded = np.linalg.norm(np.fft.fftshift(np.fft.ifft2(k * LINES, norm="ortho"), (1, 2)), axis=0)
    start = restored(k, solver="none")
    assert start.choices["predictor"] == "sparse in wavelets"
    assert decibels(start.image, X) > decibels(folded, X) + 10


def test_data_that_no_picture_explains_are_remarked_on():
    k = K + noise(K.shape, 0.02)
    assert "mismatch" not in restored(k, coils=MAPS, steps=1).choices
    assert "conjugated" in restored(k, coils=MAPS.conj(), steps=1).choices["mismatch"]
    slices = kspace(np.stack([np.roll(X, 7 * index, index % 2) for index in range(6)]))
    assert "channels are coils" in restored(slices, steps=1).choices["mismatch"]
    wide = head((96, 80))
    cramped = gsnr.Coils(gsnr.Trajectory(SIDES, SPOKES), 6)
    result = gsnr.restore(sampled_at(maps(6, wide.shape) * wide, SPOKES), cramped, steps=1)
    assert "shape is large enough" in result.choices["mismatch"]


@pytest.mark.parametrize("real", [False, True])
def test_single_precision_toeplitz_is_the_direct_sum(real):
    x = np.stack([X, X[::-1], 1 - X]) * (1 if real else MAPS[:3])
    rows = sampled_at(np.eye(X.size).reshape(-1, *SIDES), SPOKES[::5])
    expected = x.reshape(3, -1) @ rows @ rows.conj().T
    operator = gsnr.Trajectory(x.shape, SPOKES[::5], real)
    found = operator.normal(torch.from_numpy(x.astype("f4" if real else "c8"))[None]).reshape(3, -1)
    np.testing.assert_allclose(found, expected.real if real else expected, atol=1e-4 * abs(expected).max())


@pytest.mark.parametrize("count", [0, 6])
def test_the_density_preconditioner_speeds_a_solve(count):
    operator = gsnr.Trajectory(SIDES, SPOKES)
    operator, damping = gsnr.Coils(operator, count) if count else operator, 0.1 * X.size

    def normal(x):
        return operator.normal(x) + damping * x

    x = torch.from_numpy(X + 0j)[None]
    plain, helped = (
        (cg(normal, normal(x), Effort(0, 6), each) - x).norm()
        for each in (None, operator.preconditioner(damping))
    )
    assert helped < 0.7 * plain


def test_the_term_acts_through_the_damped_projector():
    plain, smoothed = (restored(K, coils=MAPS, steps=2, noise=0.01, gamma_graph=g) for g in (None, 1.0))
    assert "null modes" in smoothed.choices["term"]
    assert 20 < decibels(smoothed.image, abs(plain.image)) < 70


@pytest.mark.parametrize("count", [1, 6])
def test_a_miniature_loses_about_as_much_as_the_scan(count):
    def unseen(operator):
        damped = operator.scene().operator.at_noise(0)
        x = damped.space.random(2, torch.Generator().manual_seed(0), double=False)
        return (inner(x, damped.null_part(x)).sum() / inner(x, x).sum()).item()

    sides = 80, 112
    grid, along = (
        gsnr.KSpace(sides, lines(4, 14, sides)),
        gsnr.Trajectory(sides, spokes(30, 160).reshape(-1, 2)),
    )
    for scan in (gsnr.Coils(grid, count), gsnr.Coils(along, count)):
        assert unseen(scan.miniature((32, 32))) == pytest.approx(unseen(scan), abs=0.08)


@pytest.mark.parametrize("real", [False, True])
def test_analysis_of_a_large_scan_studies_a_miniature(real):
    sides = 96, 96
    scan = gsnr.Trajectory((1, *sides), spokes(24, 192).reshape(-1, 2), real)
    numbers = gsnr.analyze(scan, head(sides)[None], graphs=["4nn"], denoiser="tv", window=16).numbers
    assert numbers["studied"]["shape"] == [1, 16, 16]
    assert 0.55 < numbers["summary"]["unseen_share"] < 0.85  # 24 spokes cross about a quarter of the grid


def test_analysis_finds_less_unseen_with_more_coils():
    fourier = gsnr.KSpace((12, 12), lines(3, 0, (12, 12)))
    operators = (gsnr.Coils(fourier, count) for count in (1, 2))
    one, two = (gsnr.analyze(each, graphs=["4nn"], denoiser="tv").numbers["summary"] for each in operators)
    assert one["unseen_share"] == pytest.approx(2 / 3, abs=0.08)
    assert 0.25 < two["unseen_share"] < one["unseen_share"] - 0.1


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gsnr.Trajectory(SIDES, SPOKES.T), "Mx2"),
        (lambda: gsnr.Trajectory(SIDES, SPOKES * 2), "halve"),
        (lambda: gsnr.Trajectory(SIDES, SPOKES * 2 * np.pi), "radians"),
        (lambda: gsnr.Trajectory(SIDES, SPOKES * 48), "field of view"),
        (lambda: gsnr.Trajectory(SIDES, SPOKES * np.nan), "NaN"),
        (lambda: gsnr.Trajectory((31000, 31000), SPOKES), "GiB"),
        (lambda: gsnr.Coils(gsnr.KSpace(SIDES, LINES), 10**8), "limit for coils"),
        (lambda: gsnr.Coils(gsnr.KSpace(SIDES, LINES), 0), "number of coils"),
        (lambda: gsnr.Coils(gsnr.KSpace(SIDES, LINES), MAPS.T), "expected .coils, 48, 40"),
        (lambda: gsnr.Coils(gsnr.KSpace((3, *SIDES), LINES), MAPS), "grey"),
        (lambda: gsnr.Coils(gsnr.KSpace(SIDES, LINES, real=True), MAPS), "phase"),
        (lambda: gsnr.Coils(gsnr.Mask(SIDES, LINES), MAPS), "KSpace or a Trajectory"),
        (lambda: restored(K, lines(2, 0)), "centre of k-space"),
        (lambda: gsnr.restore(SCRAMBLED[0], gsnr.Trajectory(SIDES, SPOKES)), "same order"),
        (lambda: gsnr.restore(SCRAMBLED, gsnr.Coils(gsnr.Trajectory(SIDES, SPOKES), 6)), "same order"),
    ],
)
def test_mistakes_are_named(make, cause):
    with pytest.raises(gsnr.GsnrError, match=cause):
        make()
