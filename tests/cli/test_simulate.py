"""`gsnr simulate` against NumPy and SciPy, and read back by `gsnr restore`."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from cli.scenes import (
    PSF,
    QUICK,
    block_means,
    blurred,
    grey,
    holes,
    kspace,
    load,
    mosaic,
    photograph,
    psnr,
    save,
)
from numpy.testing import assert_allclose, assert_array_equal

X = photograph(16, 16)
MISSING = holes(16, 16)
MATRIX = np.random.default_rng(0).standard_normal((200, 256))
SAMPLED = ~MISSING | (np.hypot(*np.ogrid[-8:8, -8:8]) < 4)
ORACLES = {
    "--scale 2 --kernel box": block_means,
    "--blur psf.npy": blurred,
    "--blur psf.npy --border periodic": lambda x: blurred(x, mode="wrap"),
    "--blur psf.npy --scale 2 --kernel box": lambda x: block_means(blurred(x)),
    "--blur psf.npy --bayer GBRG": lambda x: mosaic(blurred(x), "GBRG"),
    "--blur psf.npy --missing holes.npy": lambda x: blurred(x) * ~MISSING[..., None],
    "--missing holes.npy": lambda x: x * ~MISSING[..., None],
    "--matrix A.npy --shape 16x16": lambda x: (MATRIX @ x.reshape(256, 3)).T,
    "--kspace sampled.npy": lambda x: kspace(x) * SAMPLED[..., None],
}


@pytest.fixture(autouse=True)
def instruments(command):
    arrays = {"psf": PSF, "holes": MISSING, "A": MATRIX, "tile": MATRIX[:50, :64], "sampled": SAMPLED}
    for name, array in arrays.items():
        np.save(name, array)


@pytest.mark.parametrize("options", ORACLES)
def test_measurements_are_right_and_are_read_back(command, options):
    np.save("truth.npy", X)
    command(f"simulate truth.npy -o y.npy {options}")
    assert_allclose(np.load("y.npy"), ORACLES[options](X), atol=1e-10)
    command(f"restore y.npy -o x.npy {options} {QUICK}")
    assert psnr(np.load("x.npy"), X) > 20


@pytest.mark.parametrize("pages", [1, 2])
@pytest.mark.parametrize(
    "options",
    [
        "--hadamard 0.5 --shape 16x16",
        "--matrix tile.npy --block 8 --shape 16x16",
        "--kspace sampled.npy --real",
    ],
)
def test_grey_pages_are_cropped_and_read_back(command, options, pages):
    truth = np.stack([grey(20, 22), grey(20, 22)[::-1]])[:pages].squeeze()
    tifffile.imwrite("truth.tif", truth)
    assert "cropped from 20x22" in command(f"simulate truth.tif -o y.npy {options}")
    command(f"restore y.npy -o x.tif {options} {QUICK}")
    assert psnr(tifffile.imread("x.tif"), truth[..., 2:18, 3:19]) > 22


def test_a_picture_keeps_its_depth_and_is_cropped_to_whole_blocks(command):
    save("truth.png", np.dstack([photograph(17, 19), np.ones((17, 19))]))
    command("simulate truth.png -o y.png --scale 4 --kernel box")
    assert_allclose(load("y.png"), block_means(load("truth.png")[:16, :16], 4), atol=0.501)


def test_hadamard_takes_the_largest_sides_that_it_can(command):
    save("truth.png", grey(50, 70))
    assert "measured 48x64" in command("simulate truth.png -o y.npy --hadamard 0.25")
    assert np.load("y.npy").shape == (48 * 16,)


def test_noise_is_seeded_and_differs_between_files(command):
    Path("in").mkdir()
    for name in "ab":
        np.save(f"in/{name}.npy", np.zeros((128, 128)))
    for folder, seed in (("one", 1), ("again", 1), ("two", 2)):
        command(f"simulate in -o {folder} --scale 2 --noise 0.1 --seed {seed}")
    first = np.load("one/a.npy")
    assert first.std() == pytest.approx(0.1, rel=0.05)
    assert_array_equal(np.load("again/a.npy"), first)
    for other in ("one/b.npy", "two/a.npy"):
        assert abs(np.corrcoef(first.ravel(), np.load(other).ravel())[0, 1]) < 0.1


@pytest.mark.parametrize("options", ["--bayer BGGR --blur gaussian:1", "--hadamard 0.2 --shape 32x32"])
def test_the_demo_takes_an_instrument(command, options):
    out = command(f"demo -o figure.png {options} {QUICK}")
    before, after = (float(word) for word in out.split()[1:5:3])
    assert after > before
    assert load("figure.png").std() > 30
