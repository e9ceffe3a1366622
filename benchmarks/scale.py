"""Time and peak memory of the command as pictures grow, start-up included.

python benchmarks/scale.py [sr] [bayer] [blur] [mask] [hadamard]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

COMMAND = str(Path(sys.executable).with_name("gsnr"))
CAMERA, SMALL = [(1264, 1896), (4000, 6000)], [(256, 256), (1024, 1024)]
TASKS = {
    "sr": (["--scale", "4"], CAMERA, "png"),
    "bayer": (["--bayer", "RGGB"], CAMERA, "png"),
    "blur": (["--blur", "gaussian:1.6"], CAMERA, "png"),
    "mask": (["--missing", "holes.png"], SMALL, "png"),
    "hadamard": (["--hadamard", "0.1", "--shape", "{0}x{1}"], SMALL, "npy"),
}


def run(arguments: list[str], folder: str) -> tuple[float, float]:
    """Seconds and peak GiB."""
    start = time.perf_counter()
    process = subprocess.Popen([COMMAND, *arguments, "--overwrite"], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"gsnr {' '.join(arguments)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


def measure(name: str, height: int, width: int) -> tuple[float, float]:
    options, _, suffix = TASKS[name]
    options = [option.format(height, width) for option in options]
    with tempfile.TemporaryDirectory() as folder:
        photograph = skimage.data.coffee()
        pixels = np.pad(photograph, ((0, height), (0, width), (0, 0)), "symmetric")[:height, :width]
        Image.fromarray(pixels).save(Path(folder, "truth.tif"))
        if name == "mask":
            Image.fromarray(np.random.default_rng(0).random((height, width)) < 0.7).save(
                Path(folder, "holes.png")
            )
        run(["simulate", "truth.tif", "-o", f"y.{suffix}", *options], folder)
        return run(["restore", f"y.{suffix}", "-o", "x.tif", *options], folder)


if __name__ == "__main__":
    for task in sys.argv[1:] or TASKS:
        sizes = TASKS[task][1]
        small, large = (measure(task, *size) for size in sizes)
        for size, (seconds, memory) in zip(sizes, (small, large), strict=True):
            print(f"{task:<9}{size[0]}x{size[1]}: {seconds:.1f} s, {memory:.2f} GiB")
        growth = np.prod(sizes[1]) / np.prod(sizes[0])
        print(
            f"{task:<9}{growth:.0f} times the pixels take {large[0] / small[0]:.1f} times as long", flush=True
        )
