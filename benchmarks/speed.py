"""Processor time of the commands and public functions, at a small, a usual and a tenfold size.

python benchmarks/speed.py [WORD ...]

Words choose the rows whose names hold them. With PYTHONPATH it times another checkout.
"""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image

import gsnr
from gsnr.cli import main
from gsnr.files import read_kernel, read_picture, write_picture

sys.path.append(str(Path(__file__).parents[1] / "tests" / "files"))
from dng import write_dng

SIDES = 80, 160, 512  # the last has ten times the pixels of the second
type Job = Callable[[], object]


class Networks:
    """The time spent inside any torch module."""

    def __init__(self) -> None:
        self.seconds, self._depth = 0.0, 0
        torch.nn.modules.module.register_module_forward_pre_hook(lambda *_: self._cross(1))
        torch.nn.modules.module.register_module_forward_hook(lambda *_: self._cross(-1))

    def _cross(self, inwards: int) -> None:
        if self._depth == (inwards < 0):
            self.seconds -= inwards * time.process_time()
        self._depth += inwards


def photograph(side: int) -> np.ndarray:
    pixels = np.pad(skimage.data.chelsea()[40:, 100:], ((0, side), (0, side), (0, 0)), "symmetric")
    return pixels[:side, :side]


def command(line: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
        if main([*line.split(), "--overwrite"]):
            raise SystemExit(f"gsnr {line}: {errors.getvalue()}")


def commands(side: int) -> dict[str, Callable[[], Job]]:
    """For each row, what makes its input and returns the job."""
    random = np.random.default_rng(0)
    Path("truths").mkdir()
    for turns in range(3):
        Image.fromarray(np.rot90(photograph(side), turns)).save(f"truths/{turns}.png")
    Image.fromarray(photograph(side)).convert("L").save("grey.png")
    Image.fromarray(random.random((side, side)) < 0.6).save("holes.png")
    np.save("sampled.npy", random.random((side, side)) < 0.3)
    np.save("matrix.npy", random.normal(size=(64, 256)))
    np.save("angles.npy", np.arange(0.0, 180, 3))
    write_dng("raw.dng", "RGGB", scene=(photograph(side) / 255) ** 2.2)

    def restore(options: str, more: str = "", truth: str = "truths/0.png", y: str = "y.png") -> Job:
        command(f"simulate {truth} -o {y} {options}")
        return partial(command, f"restore {y} -o x.tif {more or options}")

    def plain(line: str) -> Callable[[], Job]:
        return lambda: partial(command, line)

    shaken, shape = "--blur motion:11,30 --noise 0.01", f"--shape {side}x{side}"
    array = partial(restore, truth="grey.png", y="y.npy")
    return {
        "restore --scale 4": partial(restore, "--scale 4"),
        "restore --scale 1.6": partial(restore, "--scale 1.6"),
        "restore --bayer": partial(restore, "--bayer RGGB"),
        "restore, RAW": plain("restore raw.dng -o x.tif"),
        "restore --missing": partial(restore, "--missing holes.png"),
        "restore --denoise": partial(restore, "--blur gaussian:0.1 --noise 0.05", "--denoise"),
        "restore --blur": partial(restore, shaken, "--blur motion:11,30"),
        "restore --blur, JPEG": partial(restore, shaken, "--blur motion:11,30", y="y.jpg"),
        "restore --blur auto": partial(restore, shaken, "--blur auto", "grey.png"),
        "restore --matrix": partial(array, f"--matrix matrix.npy --block 16 {shape}"),
        "restore --kspace": partial(array, "--kspace sampled.npy --real"),
        "restore --angles": partial(array, "--angles angles.npy"),
        "restore --error-bars": partial(restore, "--scale 4", "--scale 4 --error-bars bars.tif"),
        "restore --report": partial(restore, "--scale 4", "--scale 4 --report x.html"),
        "simulate": plain("simulate truths/0.png -o y.png --blur disc:4 --noise 0.01"),
        "evaluate": plain("evaluate truths --scale 4 --methods pinv tv -o scores.csv"),
        "analyze": plain("analyze truths -o report.html --scale 4 --window 32"),
    }


def functions(side: int) -> dict[str, Callable[[], Job]]:
    random, x = np.random.default_rng(0), np.moveaxis(np.float32(photograph(side) / 255), -1, 0)
    grey, batch, flat = x[1], torch.tensor(x)[None], (side, side)
    pictures, known = [np.rot90(grey, turns) for turns in range(4)], random.random(flat) < 0.4
    angles, psf = np.arange(0.0, 180, 3), read_kernel("motion:11,30")
    places, halving = random.uniform(-0.5, 0.5, (side**2 // 4, 2)), gsnr.Downsample(flat, 2, "box")
    thumbnails = [picture[::20, ::20][: side // 40 * 2, : side // 40 * 2] for picture in pictures]
    eighths = [picture[::8, ::8] for picture in pictures]
    square = (2 ** round(np.log2(side)),) * 2

    def restored(operator: gsnr.Operator, truth: np.ndarray) -> Job:
        return partial(gsnr.restore, gsnr.simulate(truth, operator, 0.005), operator, effort="fast")

    def volume() -> Job:
        stack = np.stack([np.roll(grey, shift, 0)[::4, ::4] for shift in range(12)])[None]
        return restored(gsnr.Blur(stack.shape, np.ones((3, 5, 5))), stack)

    operators: dict[str, Callable[[], gsnr.Operator]] = {
        "Blur": lambda: gsnr.Blur(flat, psf),
        "Downsample": lambda: gsnr.Downsample(flat, 4),
        "Bayer": lambda: gsnr.Bayer(x.shape),
        "Mask, Diagonal": lambda: gsnr.Mask(flat, known) @ gsnr.Diagonal(flat, grey + 1),
        "Blurred": lambda: gsnr.Blurred(halving, psf),
        "ByChannel": lambda: gsnr.ByChannel([gsnr.Blur((1, *flat), one) for one in (psf, psf.T)]),
        "Stack": lambda: gsnr.Stack([halving, gsnr.Mask(flat, known)]),
        "Matrix": lambda: gsnr.Matrix(random.normal(size=(64, 256)), flat, 16),
        "Hadamard": lambda: gsnr.Hadamard(square, 0.1),
        "KSpace": lambda: gsnr.KSpace(flat, known),
        "Trajectory": lambda: gsnr.Trajectory(flat, places),
        "Radon": lambda: gsnr.Radon(flat, angles),
        "Function": lambda: gsnr.Function(lambda picture: picture[::3], flat),
    }
    return {
        f"dot_test({name})": lambda make=make: lambda: gsnr.dot_test(make())
        for name, make in operators.items()
    } | {
        "restore, Hadamard": lambda: restored(
            gsnr.Hadamard(square, 0.1), photograph(square[0])[..., 1] / 255
        ),
        "restore, Coils": lambda: restored(
            gsnr.Coils(gsnr.KSpace(flat, known), np.stack([grey, 1 - grey])), grey
        ),
        "restore, volume": volume,
        "estimate_psf": lambda: partial(gsnr.estimate_psf, gsnr.Blur(flat, psf)(grey)),
        "find_centre": lambda: partial(gsnr.find_centre, gsnr.Radon(flat, angles)(grey), angles),
        "widefield_psf": lambda: partial(gsnr.widefield_psf, 1.3, 520, 1.515, (300, *[16e3 / side] * 2)),
        "null_modes": lambda: lambda: gsnr.null_modes(gsnr.Downsample(flat, 4)).project(grey),
        "learn_graph, 5 steps": lambda: partial(
            gsnr.learn_graph, thumbnails, gsnr.Downsample(thumbnails[0].shape, 2), steps=5
        ),
        "train, 3 steps": lambda: partial(
            gsnr.train, eighths, gsnr.Downsample(eighths[0].shape, 2, "box"), steps=3, batch_pixels=4096
        ),
        "to_deepinv": lambda: partial(gsnr.to_deepinv, halving(grey), halving),
        "TV": lambda: partial(gsnr.TV(), batch, 0.05),
        "Wavelet": lambda: partial(gsnr.Wavelet(), batch, 0.05),
        "psnr, ssim": lambda: lambda: (gsnr.psnr(x**2, x), gsnr.ssim(x**2, x)),
        "read_picture, write_picture": lambda: (
            lambda: write_picture("copy.png", read_picture("truths/0.png"), overwrite=True)
        ),
    }


def processes() -> dict[str, str]:
    """Whole processes, start-up included."""
    Image.fromarray(photograph(32)).save("tiny.png")
    np.save("huge.npy", np.random.default_rng(0).random((2000, 2000), np.float32))
    return {
        "start: --help": "--help",
        "start: restore --scale": "restore tiny.png -o x.png --scale 2 --overwrite",
        "start: restore --blur": "restore tiny.png -o x.png --blur disc:2 --overwrite",
        "start: restore --denoise": "restore tiny.png -o x.png --denoise --overwrite",
        "start: refusing a huge PSF": "restore tiny.png -o x.png --blur huge.npy --overwrite",
        "start: demo": "demo -o demo.png --overwrite",
    }


def process(line: str) -> tuple[float, float]:
    """Seconds and peak GiB."""
    script = "import sys; from gsnr.cli import main; sys.exit(main())"
    child = subprocess.Popen([sys.executable, "-c", script, *line.split()], stdout=subprocess.DEVNULL)
    usage = os.wait4(child.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def sweep(chosen: Callable[[str], bool]) -> None:
    networks, rows = Networks(), {}
    for side in (SIDES[0], *SIDES):  # the first round only loads what is needed
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for name, prepare in (commands(side) | functions(side)).items():
                if chosen(name):
                    job, start, inside = prepare(), time.process_time(), networks.seconds
                    job()
                    rows.setdefault(name, []).append((time.process_time() - start, networks.seconds - inside))
    print(f"{'':30}" + "".join(f"{side:>7}²" for side in SIDES) + "  of which outside networks")
    for name, times in rows.items():
        print(
            f"{name:30}"
            + "".join(f"{whole:8.3f}" for whole, _ in times[1:])
            + f"{np.subtract(*times[-1]):8.3f}"
        )
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, line in processes().items():
            if chosen(name):
                print(f"{name:30}{process(line)[0]:8.2f}")
        if "camera" in sys.argv:  # only if asked for, as it takes minutes
            write_dng("raw.dng", "RGGB", scene=np.float32(photograph(6000)[:4000] / 255) ** 2.2)
            print(
                "camera: 24 megapixels of RAW {:8.1f} s, {:.2f} GiB".format(
                    *process("restore raw.dng -o x.tif")
                )
            )


if __name__ == "__main__":
    sweep(lambda name: not sys.argv[1:] or any(word in name for word in sys.argv[1:]))
