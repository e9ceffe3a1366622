"""Volumes from the command, on files as microscopes write them."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from stacks import OFFSET, PSF, decibels, exposed, lens, specimen

import gsnr

TRUTH = specimen()
STACK = exposed(TRUTH)
GOOD = decibels(STACK, TRUTH) + 4


def imagej(name, values, axes="ZYX", voxel=(0.3, 0.1)):
    about = {"axes": axes, "unit": "um", "spacing": voxel[0]}
    tifffile.imwrite(name, values, imagej=True, resolution=(1 / voxel[1],) * 2, metadata=about)


@pytest.fixture
def command(command):
    imagej("y.tif", STACK)
    imagej("psf.tif", PSF.astype(np.float32))
    return command


def test_a_hyperstack_with_a_psf_for_each_channel(command):
    red, dim = lens(wavelength=700), specimen(peak=300, seed=1)
    np.save("red.npy", red)
    imagej("cells.tif", np.stack([np.stack([STACK, exposed(dim, red)], 1)] * 2), "TZCYX")
    command("restore cells.tif -o x.tif --blur psf.tif --blur red.npy --steps 2")
    command("restore y.tif -o first.tif --blur psf.tif --steps 2")
    with tifffile.TiffFile("x.tif") as file:
        x, about = file.asarray(), file.imagej_metadata
        assert (file.series[0].axes, about["spacing"], file.pages[0].resolution) == ("TZCYX", 0.3, (10, 10))
    assert np.array_equal(x[1, :, 0], tifffile.imread("first.tif"))
    assert decibels(x[0, :, 0], TRUTH) > GOOD
    assert decibels(x[0, :, 1], dim) > decibels(exposed(dim, red), dim) + 2


def test_the_optics_come_from_an_ome_file(command):
    truth = np.pad(specimen((6, 20, 20), 20_000), [(2, 2), (6, 6), (6, 6)])
    y = exposed(truth, gsnr.widefield_psf(1.3, 520, 1.515, (300, 100, 100)))
    about = {"axes": "ZYX", "PhysicalSizeX": 0.1, "PhysicalSizeY": 0.1, "PhysicalSizeZ": 0.3}
    tifffile.imwrite("y.ome.tif", y, metadata=about | {"Channel": {"EmissionWavelength": 520, "Name": "GFP"}})
    command.refuses("restore y.ome.tif -o x.ome.tif --blur widefield", "needs --na,")
    lens = '<Instrument ID="Instrument:0"><Objective ID="Objective:0" LensNA="1.3" Immersion="Oil"/>'
    lens += "</Instrument>"
    tifffile.tiffcomment(
        "y.ome.tif", tifffile.tiffcomment("y.ome.tif").replace("<Image ", lens + "<Image ").encode()
    )
    said = command("restore y.ome.tif -o x.ome.tif --blur widefield --steps 3")
    assert "NA 1.3, 520 nm, index 1.515, voxels of 300x100x100 nm" in said
    assert decibels(tifffile.imread("x.ome.tif"), truth) > decibels(y, truth) + 2
    assert all(word in tifffile.tiffcomment("x.ome.tif") for word in ('PhysicalSizeZ="0.3"', "GFP"))


def test_nifti_keeps_its_place_in_space(command):
    affine = np.array([[0, -0.1, 0, 5], [0.1, 0, 0, 6], [0, 0, 0.3, 7], [0, 0, 0, 1]])
    nibabel.save(nibabel.Nifti1Image(STACK.T, affine), "y.nii.gz")
    command("restore y.nii.gz -o x.nii.gz --blur psf.tif --steps 2")
    image = nibabel.load("x.nii.gz")
    np.testing.assert_allclose(image.affine, affine, atol=1e-6)
    assert decibels(image.get_fdata().T, TRUTH) > GOOD


def test_plain_pages_and_bare_arrays_are_slices(command):
    tifffile.imwrite("pages.tif", STACK)
    np.save("y.npy", STACK.astype(np.float32))
    command("restore pages.tif -o x.tif --blur psf.tif --steps 2")
    command("restore y.npy -o x.npy --blur psf.tif --steps 2")
    assert min(decibels(tifffile.imread("x.tif"), TRUTH), decibels(np.load("x.npy").squeeze(), TRUTH)) > GOOD


def test_simulating_matches_scipy(command):
    imagej("truth.tif", TRUTH.astype(np.float32))
    command("simulate truth.tif -o made.tif --blur psf.tif --gain 2 --offset 100")
    made = tifffile.imread("made.tif")
    assert made.mean() == pytest.approx(STACK.mean(), rel=0.01)
    assert np.var(made - STACK) == pytest.approx(4 * (STACK.mean() - OFFSET) + 9, rel=0.15)


def test_enlarging_divides_the_voxels(command):
    imagej("small.tif", STACK[:8, :16, :16])
    np.save("box.npy", np.ones((3, 3, 3)))
    command("restore small.tif -o x.tif --blur box.npy --scale 2 --steps 1")
    with tifffile.TiffFile("x.tif") as file:
        assert (file.series[0].shape, file.imagej_metadata["spacing"]) == ((16, 32, 32), 0.15)
        assert np.corrcoef(file.asarray()[::2, ::2, ::2].ravel(), STACK[:8, :16, :16].ravel())[0, 1] > 0.8


def test_analyze_shows_the_missing_cone(command):
    optics = "--blur widefield --na 1.3 --wavelength 520 --voxel 300x100x100"
    assert "missing cone" in command(
        f"analyze -o cone.html {optics} --shape 12x16x16 --denoiser tv --graph 4nn"
    )
    # The cone's wall lies at 90° less the aperture's half angle from the axis, and curves outwards.
    assert 25 < json.loads(Path("cone.json").read_text())["missing_cone"]["half_angle"] < 55
    assert "missing cone" in Path("cone.html").read_text("utf-8")


def test_train_evaluate_and_use_a_model(command):
    Path("truths").mkdir()
    np.save("small.npy", lens(3, 5))
    for seed in range(4):
        imagej(f"truths/{seed}.tif", specimen((4, 16, 16), 0.9, seed).astype(np.float32))
    instrument = "--blur small.npy --noise 0.005"
    command(f"train truths -o m.safetensors {instrument} --epochs 1")
    assert "gsnr" in command(f"evaluate truths/0.tif {instrument} --model m.safetensors")
    command(f"simulate truths/0.tif -o made.tif {instrument}")
    command(f"restore made.tif -o x.tif {instrument} --model m.safetensors")
    truth, y, x = map(tifffile.imread, ("truths/0.tif", "made.tif", "x.tif"))
    assert np.std(x - truth) < 0.8 * np.std(y - truth)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("y.tif --blur psf.tif --blur psf.tif", "2 PSFs, but the picture has 1 channel"),
        ("y.tif --blur coarse.tif", "the PSF has voxels of 500x100x100 nm"),
        ("y.tif --blur matlab.npy", "z axis last"),
        ("movie.tif --blur psf.tif", "run along T, not along Z"),
        ("flat.tif --blur psf.tif", "single slice"),
        ("y.tif --blur psf.tif --na 1.3", "--na needs --blur widefield"),
        ("y.tif --blur widefield --na 1.3 --wavelength 0.52", "wavelength is in nm"),
        ("y.tif --blur widefield --na 1.3 --wavelength 520 --voxel 0.3x0.1x0.1", "sides are in nm"),
        ("y.tif --blur widefield --na 1.3 --wavelength 520 --voxel 300x6500x6500", "magnification"),
        ("y.tif --blur widefield --na 1.4 --wavelength 520 --index 1.33", "below the immersion's index"),
    ],
)
def test_mismatches_are_named(command, line, cause):
    imagej("coarse.tif", PSF.astype(np.float32), voxel=(0.5, 0.1))
    imagej("movie.tif", STACK, "TYX")
    imagej("flat.tif", STACK[0], "YX")
    np.save("matlab.npy", lens(21, 13, 100).T)
    command.refuses(f"restore {line} -o x.tif", cause)
