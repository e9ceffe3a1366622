"""MRI's files and options, as users bring them."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from scanner import decibels, head, kspace, lines, maps, sampled_at, spokes

X, MAPS, LINES, SPOKES = head(), maps(), lines(2), spokes(24)
K, ALONG = kspace(MAPS * X) * LINES, sampled_at(MAPS * X, SPOKES)
QUICK = "--steps 2"


def save_cfl(name, array):
    Path(f"{name}.hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))} \n# Creator\nBART\n")
    array.astype("c8").T.tofile(f"{name}.cfl")


def load_cfl(name):
    shape = [int(word) for word in Path(f"{name}.hdr").read_text().splitlines()[1].split()]
    return np.fromfile(f"{name}.cfl", "c8").reshape(shape, order="F")


@pytest.fixture(autouse=True)
def files(command):
    arrays = {"k": K, "sampled": LINES, "maps": MAPS, "along": ALONG, "t": SPOKES.reshape(-1, 2), "truth": X}
    for name, array in arrays.items():
        np.save(name, array)


@pytest.fixture
def restored(command):
    def run(line):
        command(f"restore {line} -o x.npy --overwrite {QUICK}")
        return np.load("x.npy")

    return run


def test_every_layout_of_coils_gives_one_picture(restored):
    expected = restored("k.npy --kspace sampled.npy")
    assert decibels(expected, X) > 33
    scipy.io.savemat("last.mat", {"DATA": np.moveaxis(K, 0, -1)})
    np.save("parts.npy", np.stack([K.real, K.imag], -1))
    np.save("nan.npy", np.where(LINES, K, np.nan))
    save_cfl("k", np.moveaxis(K, 0, -1)[:, :, None])
    save_cfl("across", np.moveaxis(K, 0, -1)[None])
    automatic = "k.npy", "k.npy --coils auto", "k.cfl", "across.cfl", "nan.npy"
    for line in (*automatic, "last.mat --kspace auto", "parts.npy --kspace sampled.npy"):
        assert decibels(restored(line), abs(expected)) > 55, line


def test_coils_none_keeps_the_channels(restored):
    np.save("k.npy", kspace(MAPS[:2] * X))
    pictures = restored("k.npy --coils none --noise 0")
    np.testing.assert_allclose(pictures, np.moveaxis(MAPS[:2] * X, 0, -1), atol=1e-4)


def test_so_few_coils_that_they_may_be_colours_get_a_hint(command):
    np.save("three.npy", K[:3])
    assert "give --coils none" in command(f"restore three.npy -o x.npy {QUICK}")
    assert "--coils none" not in command(f"restore k.npy -o y.npy {QUICK}")


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1), (2, 3, 1, 0)])
def test_slices_in_the_layouts_of_numpy_and_matlab(restored, order):
    np.save("k.npy", np.stack([K, K / 2]).transpose(order))
    assert decibels(restored("k.npy")[..., 0], np.stack([X, X / 2])) > 33


def test_maps_from_a_file(restored):
    save_cfl("maps", np.moveaxis(np.stack([MAPS, 0 * MAPS], -1), 0, 2)[:, :, None])
    np.save("last.npy", np.moveaxis(MAPS, 0, -1))
    for name in ("maps.npy", "last.npy", "maps.cfl"):
        assert decibels(restored(f"k.npy --coils {name}"), X) > 36


def test_fastmri_slices_each_with_its_own_lines(command):
    h5py = pytest.importorskip("h5py")
    with h5py.File("scan.h5", "w") as file:
        file["kspace"] = 1e-5 * np.stack([K, kspace(MAPS * X[::-1]) * lines(2, first=1)]).astype("c8")
    command(f"restore scan.h5 -o x.cfl --report x.html {QUICK}")
    slices = load_cfl("x")
    assert slices.shape == (48, 40, *[1] * 11, 2, 1, 1)
    assert decibels(1e5 * slices.squeeze(), np.dstack([X, X[::-1]])) > 33
    with h5py.File("other.h5", "w") as file:
        file["data"] = K
    command.refuses("restore other.h5 -o y.npy --kspace auto", "no complex 'kspace'")


def test_a_volume_is_cut_along_its_readout(restored):
    volume = np.stack([K, K / 2])
    along = np.fft.fftshift(np.fft.fft(np.fft.ifftshift(volume, 0), axis=0, norm="ortho"), 0)
    save_cfl("k", np.moveaxis(along, 1, -1))
    assert decibels(restored("k.cfl")[..., 0], np.stack([X, X / 2])) > 33


def test_every_layout_of_a_trajectory_gives_one_picture(restored):
    np.save("spokes.npy", SPOKES @ [1, 1j])
    np.save("last.npy", ALONG.T.reshape(24, 96, 6))
    save_cfl("t", np.pad(SPOKES * X.shape, [(0, 0), (0, 0), (0, 1)]).T)
    save_cfl("along", ALONG.reshape(6, 24, 96, 1).T)
    for data, positions in (("along.npy", "t.npy"), ("last.npy", "spokes.npy"), ("along.cfl", "t.cfl")):
        assert decibels(restored(f"{data} --trajectory {positions} --shape 48x40"), X) > 28


@pytest.mark.parametrize("output", ["y.npy", "y.cfl"])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--kspace sampled.npy --coils maps.npy", K),
        ("--trajectory t.npy --shape 48x40 --coils maps.npy", ALONG),
        ("--trajectory t.npy --shape 48x40 --real", sampled_at(X, SPOKES)),
    ],
    ids=["grid", "spokes", "one coil"],
)
def test_simulated_scans_are_right_and_are_read_back(command, restored, options, expected, output):
    command(f"simulate truth.npy -o {output} {options}")
    y = np.load(output) if output == "y.npy" else np.moveaxis(load_cfl("y"), 3, 0)
    np.testing.assert_allclose(y.squeeze(), expected, atol=1e-4)
    assert decibels(restored(f"{output} {options}"), X) > 22


def test_a_model_trained_on_a_ring_serves_measured_coils(command):
    Path("pictures").mkdir()
    for index in range(4):
        np.save(f"pictures/{index}.npy", np.roll(X, index, 0))
    scanner = "--kspace sampled.npy --coils 4"
    command(f"train pictures -o m.safetensors {scanner} --epochs 0.01")
    assert "trained ar" in command("restore k.npy -o x.npy --model m.safetensors --error-bars bars.npy")
    assert np.load("bars.npy").shape == X.shape
    assert "sees every" in command(f"analyze -o r.html {scanner} --window 12 --model m.safetensors")
    table = command(f"evaluate truth.npy {scanner} --noise 0.01 --methods pinv gsnr").splitlines()
    assert float(table[2].split()[1]) > float(table[1].split()[1]) + 1


@pytest.mark.skipif(not shutil.which("bart"), reason="needs BART")
def test_bart_reads_and_writes_the_same_files(command):
    for line in ("traj -r -x 32 -y 40 t", "phantom -s 4 -x 32 c", "nufft t c k", "rss 8 c truth"):
        subprocess.run(["bart", *line.split()], check=True, capture_output=True)
    command("restore k.cfl -o x.cfl --trajectory t.cfl")
    subprocess.run(["bart", "cabs", "x", "magnitude"], check=True)
    x, truth = load_cfl("magnitude").real, load_cfl("truth").real
    assert decibels(x * truth.sum() / x.sum() / truth.max(), truth / truth.max()) > 24


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("restore k.npy --coils few.npy", "has 6 coils, but --coils few.npy has 4"),
        ("restore k.npy --coils 8", "has 6 coils"),
        ("restore k.npy --coils small.npy", "but the picture is 48x40"),
        ("restore k.npy --real", "--coils none"),
        ("restore k.npy --kspace turned.npy", "(40, 48)"),
        ("restore corner.npy", "fftshift"),
        ("restore picture.npy", "take their FFT"),
        ("restore along.npy", "--trajectory"),
        ("restore volume.npy", "axis of 16"),
        ("restore two.npy --coils each.npy", "maps for several slices"),
        ("restore blank.npy", "only zeros"),
        ("restore along.npy --trajectory t.npy", "--shape"),
        ("restore k.npy --trajectory t.npy --shape 48x40", "2304 positions"),
        ("restore along.npy --trajectory tiny.npy --shape 48x40", "units"),
        ("restore along.npy --trajectory solid.npy --shape 48x40", "third coordinate"),
        ("restore along.npy --trajectory t.npy --shape 90000x90000", "limit"),
        ("restore along.npy --trajectory t.npy --kspace sampled.npy", "do not combine"),
        ("restore alone.cfl", "needs alone.hdr"),
        ("restore short.cfl", "cut off"),
        ("restore huge.cfl", "past the limit"),
        ("simulate truth.npy --kspace auto", "mask file"),
        ("simulate truth.npy --kspace sampled.npy --coils auto", "number of coils"),
    ],
)
def test_mistakes_are_named(command, line, cause):
    arrays = {"few": MAPS[:4], "small": MAPS[:, 1:], "turned": LINES.T, "blank": 0 * K, "tiny": SPOKES / 48}
    arrays |= {"corner": np.fft.ifftshift(K, (1, 2)), "solid": SPOKES[..., [0, 1, 1]]}
    arrays |= {
        "picture": np.pad(MAPS[:, 9:-9, 9:-9], [(0, 0), (9, 9), (9, 9)]),
        "each": np.stack([MAPS, MAPS]),
    }
    arrays |= {"volume": K[:, None] / (0.1 + abs(np.arange(16) - 8))[:, None, None], "two": np.stack([K, K])}
    for name, array in arrays.items():
        np.save(name, array)
    for name, shape in (("alone", None), ("short", "48 40"), ("huge", "99999 99999 99")):
        Path(f"{name}.cfl").write_bytes(bytes(80))
        if shape:
            Path(f"{name}.hdr").write_text(f"# Dimensions\n{shape}\n")
    command.refuses(f"{line} -o x.npy", cause)


def test_another_programs_header_is_kept(command):
    Path("x.hdr").write_bytes(bytes(348))
    command.refuses(f"restore k.npy -o x.cfl {QUICK}", "another program's file")
