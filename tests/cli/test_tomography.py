"""CT from the command, on files as scanners write them."""

import json
import re
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from skimage.transform import iradon, radon
from tomograms import DENSE, decibels, phantom, sinogram, write_scan

SPARSE = np.arange(0, 180, 12.0)


def test_a_data_exchange_file_needs_no_option(command):
    write_scan("scan.h5", units="degrees")
    centre = re.search(r"about pixel (\S+) \(found\)", command("restore scan.h5 -o x.tif"))[1]
    assert float(centre) == pytest.approx(34.5, abs=0.1)
    first, second = tifffile.imread("x.tif")
    assert min(decibels(first), decibels(2 * second)) > 35

    Path("scans").mkdir()
    write_scan("scans/radians.h5", np.deg2rad(DENSE))
    assert "34.5 (given)" in command("restore scans -o out --rows 1 --centre 34.5")
    assert abs(np.load("out/radians.npy") - second).max() < 0.03 * second.max()


def test_raw_counts_over_a_full_turn_that_ends_where_it_began(command):
    y = np.pad(sinogram(np.linspace(0, 360, 91)), ((0, 0), (6, 0)))
    counts = np.random.default_rng(0).poisson(30_000 * np.exp(-y)) + 500
    tifffile.imwrite("y.tif", counts.astype(np.uint16))
    assert "from 0° to 360°" in command("restore y.tif -o x.npy --angles 0:360 --offset 500")
    assert decibels(np.load("x.npy")[3:-3, 3:-3]) > 35
    command.refuses("restore y.tif -o z.npy --angles 0:180 --offset 500", "span 360°, not 180°")


def test_an_object_wider_than_the_detector_leaves_no_bright_rim(command):
    np.save("y.npy", y := sinogram(DENSE, 0.005)[:, 14:-14])
    assert "wider than the detector" in command("restore y.npy -o x.npy --angles 0:180")
    ours, filtered = (
        decibels(x[6:-6, 6:-6], np.s_[20:-20, 20:-20]) for x in (np.load("x.npy"), iradon(y.T, DENSE))
    )
    assert ours > filtered + 6
    assert decibels(np.load("x.npy"), np.s_[14:-14, 14:-14]) > 20


def test_a_stack_goes_there_and_back_in_either_order(command):
    tifffile.imwrite("x.tif", np.stack([phantom(), phantom().T]).astype(np.float32), photometric="minisblack")
    np.savetxt("angles.txt", SPARSE - 90)
    command("simulate x.tif -o y.npy --angles -90:90:12")
    y = np.load("y.npy")
    assert abs(y[:, 1] - radon(phantom().T, SPARSE - 90).T).max() < 0.03 * y.max()
    y[3, 0, 20] = np.nan
    np.save("y.npy", y)
    np.save("slices.npy", y.swapaxes(0, 1))
    for name in ("y", "slices"):
        command(f"restore {name}.npy -o {name}.tif --angles angles.txt --steps 6")
        first, second = tifffile.imread(f"{name}.tif")
        assert min(decibels(first), decibels(second.T)) > 28


def test_the_data_tell_the_order_of_a_stack_with_more_rows_than_views(command):
    y = sinogram(SPARSE)[:, None] * np.linspace(0.2, 1, 20)[:, None]
    for name, stack in {"views": y, "slices": y.swapaxes(0, 1)}.items():
        tifffile.imwrite(f"{name}.tif", (30_000 * np.exp(-stack)).astype(np.uint16))
        assert "15 views" in command(f"restore {name}.tif -o {name}.npy --angles 0:180 --rows 19")
        assert decibels(np.load(f"{name}.npy")) > 30


def test_views_that_contradict_each_other_are_reported(command):
    np.save("y.npy", y := sinogram(DENSE))
    np.save("shuffled.npy", np.random.default_rng(0).permutation(y))
    np.save("projection.npy", y[0] * np.linspace(0.2, 1, 20)[:, None])
    for name in ("y", "shuffled", "projection"):
        said = command(f"restore {name}.npy -o {name}.tif --angles 0:180 --steps 1")
        assert ("contradict" in said) == (name != "y")


def test_a_scan_without_h5py_names_the_remedy(command, monkeypatch):
    write_scan("scan.h5")
    monkeypatch.setitem(sys.modules, "h5py", None)
    command.refuses("restore scan.h5 -o x.tif", "needs h5py", "Python 3.14")


def test_the_other_commands_take_angles(command):
    tifffile.imwrite("x.tif", np.stack([np.rot90(phantom(24), n) for n in range(5)]).astype(np.float32) * 8)
    command("evaluate x.tif --angles 0:180:30 --methods pinv gsnr --steps 5 -o scores.csv")
    rough, restored = np.genfromtxt("scores.csv", delimiter=",", skip_header=1)[:, 1]
    assert restored > rough + 2
    command("analyze --shape 512x512 --angles 0:180:1.4 --window 16 --graph 4nn -o a.html")
    assert json.loads(Path("a.json").read_text())["summary"]["unseen_share"] == pytest.approx(0.75, abs=0.05)
    command("train x.tif --angles 0:180:30 --network spectrum --kind predictor -o m.safetensors")
    command("simulate x.tif -o y.npy --angles 0:180:30")
    command.refuses("restore y.npy -o z.npy --angles 5:185:30 --model m.safetensors", "angles")


@pytest.mark.parametrize(
    ("options", "causes"),
    [
        ("y.npy --angles 0:180:10", ["15 views", "18 angles"]),
        ("turned.npy --angles 0:180:12", ["transpose"]),
        ("turned.npy --angles 0:180", ["transpose"]),
        ("y.npy --angles radians.npy", ["radians"]),
        ("y.npy --angles 180", ["0:180"]),
        ("y.npy --angles 0:180:0", ["step"]),
        ("y.npy --angles 0:180 --centre 90", ["off the detector"]),
        ("y.npy --angles 0:180 --rows 3", ["rows 0 to 0"]),
        ("y.npy --angles 0:180 --gain 2", ["--gain"]),
        ("y.npy --centre 30", ["--centre needs --angles"]),
        ("inside.npy --angles 0:180", ["--sinogram counts"]),
        ("blank.npy --angles 0:180", ["only NaN"]),
        ("bare.h5", ["holds no angles"]),
        ("huge.h5", ["GiB", "--rows"]),
    ],
)
def test_mistakes_are_named(command, options, causes):
    np.save("y.npy", y := sinogram(SPARSE))
    np.save("turned.npy", y.T)
    np.save("inside.npy", 1000 * y[:, 14:-14])
    np.save("blank.npy", np.nan * y)
    np.save("radians.npy", np.deg2rad(SPARSE))
    with h5py.File("bare.h5", "w") as bare, h5py.File("huge.h5", "w") as huge:
        bare["exchange/data"] = y[:, None]
        huge.create_dataset("exchange/data", (3000, 8000, 8000), np.uint16, chunks=True)
    command.refuses(f"restore {options} -o x.npy", *causes)
