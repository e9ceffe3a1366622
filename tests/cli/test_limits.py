"""Numbers that would set too much work."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cli.scenes import photograph, save

import gsnr
from gsnr.errors import LIMITS

RESTORE = "restore a.png -o x.png"
AT_ONCE = {
    f"{RESTORE} --scale 2 --steps 1000000000": "steps is 100,000",
    f"{RESTORE} --scale 2 --kernel gaussian:499": "at most 125",
    f"{RESTORE} --blur disc:501": "at most 500",
    f"{RESTORE} --scale 100": "scale is 64",
    f"{RESTORE} --scale inf": "scale is 64",
    f"{RESTORE} --scale 2 --seed {2**64}": "any whole number",
    "simulate a.png -o y.npy --kspace a.png --coils 1000000": "coils is 1,024",
    "simulate a.png -o y.npy --angles 0:180:0.000001": "100,000 views",
    "train a.png -o m.safetensors --scale 2 --epochs 1e12": "epochs is 1,000,000",
    "train a.png -o m.safetensors --scale 2 --minutes inf": "minutes is 525,600",
    "evaluate a.png --scale 2 --train in --train-steps 1000000000": "training steps is 100,000,000",
    "evaluate a.png --scale 2 --steps 1000000000": "steps is 100,000",
    "analyze a.png -o a.html --scale 2 --window 100000": "window is 4,096",
    "analyze a.png -o a.html --scale 2 --samples 100000": "samples is 10,000",
}
AFTER_READING = {
    f"{RESTORE} --scale 2 --kernel gaussian:100": "limit of 129x161",
    f"{RESTORE} --blur widefield --na 1.4 --wavelength 500 --voxel 5x100000": "limit of 16",
}


@pytest.mark.parametrize(("line", "limit"), (AT_ONCE | AFTER_READING).items())
def test_the_refusal_names_the_limit(command, line, limit):
    save("a.png", photograph())
    command.refuses(line, limit)


def test_refusing_does_not_wait_for_torch(command):
    save("a.png", photograph())
    script = (
        "import sys; from gsnr.cli import main\n"
        "assert all(main(line.split()) for line in sys.argv[1:]) and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, *AT_ONCE], check=True, capture_output=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda: gsnr.Downsample((100, 100), 100),
        lambda: gsnr.restore(np.ones((8, 8)), steps=10**9),
        lambda: gsnr.train([np.ones((8, 8))], gsnr.Downsample((8, 8), 2), steps=10**9),
        lambda: gsnr.Coils(gsnr.KSpace((8, 8), np.ones((8, 8))), 2000),
    ],
)
def test_python_has_the_same_limits(call):
    with pytest.raises(gsnr.TooLargeError, match="limit"):
        call()


def test_a_huge_text_file_is_not_read(tmp_path):
    with (tmp_path / "long.csv").open("wb") as file:
        file.truncate(500_000_001)
    with pytest.raises(gsnr.TooLargeError, match="500 MB"):
        gsnr.files.read_array(tmp_path / "long.csv")


def test_the_manual_states_each_limit():
    rows = (Path(__file__).parents[2] / "docs" / "commands.md").read_text("utf-8").partition("## Limits")[2]
    assert all(f"| {most:,} |" in rows for name, most in LIMITS.items() if name != "seed")
