"""Each kind of instrument through the command, with the defaults, on measurements made by NumPy and SciPy."""

import re

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse
import tifffile
from cli.scenes import PSF, QUICK, block_means, blurred, grey, holes, kspace, mosaic, photograph, psnr, save
from files.test_arrays import save_v73
from hypothesis import HealthCheck, given, settings, strategies as st
from numpy.testing import assert_allclose

MATRIX = np.random.default_rng(0).standard_normal((70, 12 * 10))


@pytest.fixture
def restored(command):
    def restore(y, options):
        np.save("y.npy", y)
        command(f"restore y.npy -o x.npy --overwrite {options}")
        return np.load("x.npy")

    return restore


def test_every_form_of_psf_gives_the_same_picture(restored):
    taps = np.rint(PSF * 27)
    np.save("psf.npy", PSF)
    np.savetxt("peak.txt", taps / taps.max())
    scipy.io.savemat("five.mat", {"psf": PSF})
    save_v73("seven.mat", psf=PSF)
    save("psf.png", taps * 28 / 255)
    rows = [";".join(f"{tap:.8f}".replace(".", ",") for tap in row) for row in PSF]
    with open("sheet.csv", "w", newline="\r\n") as file:
        print("PSF of the lens", *rows, sep="\n", file=file)
    y = blurred(grey())
    expected = restored(y, f"--blur psf.npy {QUICK}")
    assert psnr(expected, grey()) > psnr(y, grey()) + 2
    assert expected.mean() == pytest.approx(grey().mean(), rel=0.01)
    for name in ("peak.txt", "five.mat", "seven.mat", "psf.png", "sheet.csv"):
        assert_allclose(restored(y, f"--blur {name} {QUICK}"), expected, atol=1e-3)


def test_an_even_psf_is_centred_as_scipy_centres_it(restored):
    psf = np.array([[8, 1, 0, 0], [1, 2, 0, 0]]) / 12
    np.save("psf.npy", psf)
    result = restored(blurred(grey(), psf), "--blur psf.npy --noise 0.001")
    # This PSF moves the first columns out of the frame.
    assert psnr(result[3:-3, 3:-3], grey()[3:-3, 3:-3]) > 45


def test_a_ramp_cropped_from_a_larger_scene_has_no_ripples(restored):
    scene = np.add.outer(np.linspace(0.1, 0.4, 60), np.linspace(0, 0.5, 70))
    np.save("psf.npy", np.ones((7, 7)))
    result = restored(blurred(scene, np.ones((7, 7)) / 49)[10:-10, 10:-10], "--blur psf.npy")
    assert_allclose(result, scene[10:-10, 10:-10], atol=0.01)


@pytest.mark.parametrize(("kind", "noise"), [("--blur psf.npy", 0.05), ("--bayer RGGB", 0.02)])
def test_noise_is_estimated_and_removed(command, kind, noise):
    x = photograph(96, 96)
    if "bayer" in kind:
        x = np.clip(x.mean(-1, keepdims=True) + 3 * (x - x.mean(-1, keepdims=True)), 0.05, 0.95)
    clean = mosaic(x) if "bayer" in kind else blurred(x)
    y = clean + noise * np.random.default_rng(0).standard_normal(clean.shape)
    np.save("psf.npy", PSF)
    np.save("y.npy", y)
    out = command(f"restore y.npy -o x.npy {kind}")
    assert float(re.search(r"noise (\S+) \(estimated", out)[1]) == pytest.approx(noise, rel=0.15)
    result = np.load("x.npy")
    assert psnr(mosaic(result), clean) > psnr(y, clean) if "bayer" in kind else psnr(result, x) > psnr(y, x)


@pytest.mark.parametrize("pattern", ["RGGB", "BGGR", "GRBG", "GBRG"])
def test_bayer_layouts_at_an_odd_size(restored, pattern):
    x = photograph(31, 37)
    assert psnr(restored(mosaic(x, pattern), f"--bayer {pattern}"), x) > 28


@settings(max_examples=12, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.integers(1, 9), st.integers(1, 9), st.integers(2, 5), st.sampled_from([1e-6, 1, 255, 2000]))
def test_any_size_scale_and_unit_has_no_shift(restored, height, width, scale, unit):
    y = block_means(grey(height * scale, width * scale), scale)
    result = restored(unit * y, f"--scale {scale} --kernel box --noise 0")
    assert_allclose(block_means(result, scale) / unit, y, atol=1e-4)


@pytest.mark.parametrize("options", ["--scale 3", "--blur gaussian:1", "--missing holes.png", "--bayer RGGB"])
def test_units_do_not_matter_and_zeros_stay_zeros(command, restored, options):
    save("holes.png", holes(16, 20))
    y = grey(16, 20)
    assert_allclose(restored(2000 * y, options) / 2000, restored(y, options), atol=2e-3)
    np.save("zeros.npy", 0 * y)
    assert "converged" in command(f"restore zeros.npy -o zeros.tif {options}")
    assert not tifffile.imread("zeros.tif").any()


def test_every_form_of_matrix_gives_the_same_picture(restored):
    x = grey(12, 10)
    y, sparse = MATRIX @ x.ravel(), scipy.sparse.csr_array(MATRIX)
    np.save("A.npy", MATRIX)
    scipy.sparse.save_npz("A.npz", sparse)
    scipy.io.savemat("A.mat", {"A": sparse, "y": y})
    scipy.io.mmwrite("A.mtx", sparse)
    np.save("matlab.npy", MATRIX.reshape(70, 12, 10).swapaxes(1, 2).reshape(70, -1))
    np.save("twice.npy", np.vstack([MATRIX, MATRIX[:20] + MATRIX[20:40]]))
    np.save("tiny.npy", 1e-7 * MATRIX)
    options = "--shape 12x10 --noise 0 --matrix"
    expected = restored(y, f"{options} A.npy")
    assert psnr(expected, x) > 25
    for name in ("A.npz", "A.mat:A", "A.mtx", "matlab.npy --pixel-order column"):
        assert_allclose(restored(y, f"{options} {name}"), expected, atol=1e-3)
    assert_allclose(restored(1e-7 * y, f"{options} tiny.npy"), expected, atol=1e-3)
    assert psnr(restored(np.load("twice.npy") @ x.ravel(), f"{options} twice.npy"), expected) > 40


def test_nobody_has_to_supply_a_step(restored):
    np.save("A.npy", 10 * np.eye(120))
    assert_allclose(
        restored(10 * grey(12, 10).ravel(), "--matrix A.npy --shape 12x10"), grey(12, 10), atol=1e-3
    )


def test_measurements_in_the_shapes_that_users_save(command, restored):
    # The matrix can be inverted, so any mix-up of axes shows at once.
    x, matrix = photograph(8, 12), scipy.linalg.hadamard(16) / 4
    np.save("A.npy", matrix)
    y = x.reshape(2, 4, 3, 4, 3).transpose(4, 0, 2, 1, 3).reshape(3, 6, 16) @ matrix.T
    options = f"--matrix A.npy --block 4 --shape 8x12 --noise 0 {QUICK}"
    for layout in (y[0], y[0].T, y[:1], y[0].reshape(2, 3, 16)):
        assert_allclose(restored(layout, options), x[..., 0], atol=1e-4)
    for layout in (y, y.T, np.moveaxis(y, 0, -1)):
        assert_allclose(restored(layout, options), x, atol=1e-4)

    x = photograph(4, 4)
    y = matrix @ x.reshape(16, 3)
    np.savetxt("column.txt", y[:, 0])
    np.savetxt("colour.csv", y, delimiter=",")
    scipy.io.savemat("both.mat", {"A": matrix, "y": y[:, 0]})
    for name, expected in (("column.txt", x[..., 0]), ("both.mat:y", x[..., 0]), ("colour.csv", x)):
        for instrument in ("--matrix both.mat:A", "--hadamard 1 --hadamard-order sylvester"):
            command(f"restore {name} -o x.npy --overwrite {instrument} --shape 4x4 --noise 0 {QUICK}")
            assert_allclose(np.load("x.npy"), expected, atol=1e-4)

    np.save("joint.npy", np.eye(48)[::-1])
    y = np.moveaxis(x, -1, 0).ravel()[::-1]
    assert_allclose(restored(y, f"--matrix joint.npy --shape 4x4 --noise 0 {QUICK}"), x, atol=1e-4)


def test_a_one_sided_kspace_mask_gives_a_real_picture(restored):
    sampled = np.zeros((32, 40), bool)
    sampled[:18] = True
    np.save("sampled.npy", sampled)
    k = np.where(sampled, kspace(grey()), np.nan)
    for layout in (k, np.stack([k.real, k.imag], -1)):
        result = restored(layout, "--kspace sampled.npy --real --noise 0")
        assert result.dtype.kind == "f"
        assert_allclose(result, grey(), atol=1e-4)
    assert restored(k, "--kspace sampled.npy").dtype.kind == "c"


def test_a_graph_from_a_file_is_the_named_graph(restored):
    def path(size):
        return scipy.sparse.csgraph.laplacian(
            scipy.sparse.diags_array([1.0, 1.0], offsets=[1, -1], shape=(size,) * 2)
        )

    scipy.sparse.save_npz("L.npz", scipy.sparse.kronsum(path(10), path(12)).tocsr())
    save("holes.png", holes(12, 10))
    options = "--missing holes.png --denoiser tv --steps 5 --modes 10 --gamma 5 --gamma-graph 0.1 --graph"
    named = restored(grey(12, 10), f"{options} 4nn")
    assert_allclose(restored(grey(12, 10), f"{options} L.npz"), named, atol=1e-3)
    assert np.abs(restored(grey(12, 10), f"{options} identity") - named).max() > 2e-3
