"""Sparse-view CT beside svmbir and filtered back-projection, and a large slice.

    python benchmarks/ct.py scan.h5     # needs: pip install svmbir scikit-image
    python benchmarks/ct.py --large

A Data Exchange scan is centred, cropped and binned by 2. Every 9th and every 4th view are then restored, and
scored against the filtered back-projection of them all. svmbir is tuned against that truth, and gsnr is not.
"""

import argparse
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.data import shepp_logan_phantom
from skimage.transform import iradon, resize

import gsnr
from gsnr.files.exchange import read_exchange

SIDE = 223
SETTINGS = {
    "sharpness": (3, 2, 4),
    "snr_db": (30, 26, 34),
    "p": (1.0, 1.2),
    "T": (0.1, 0.02, 1.0),
    "positivity": (False, True),
}


def cases(path, limited):
    scan = read_exchange(path, lambda slices, *_: slice(slices // 2, slices // 2 + 1))
    lines = -np.log((scan.values[0] - scan.dark[0]) / (scan.flat[0] - scan.dark[0]))
    lines = ndimage.shift(lines, (0, SIDE - 0.5 - gsnr.find_centre(lines, scan.degrees)), order=1)
    lines = lines[:, : 2 * SIDE].reshape(-1, SIDE, 2).mean(2)
    truth = iradon(lines.T, scan.degrees)
    choices = [np.s_[: 2 * len(lines) // 3 : 2]] if limited else [np.s_[:-1:9], np.s_[:-1:4]]
    return [(lines[views], scan.degrees[views]) for views in choices], truth


def measure(method, sinograms, truth, repeats=3):
    """The mean PSNR inside the circle, and the least seconds that all the sinograms took."""
    inside = np.hypot(*np.indices(truth.shape) - SIDE // 2) < SIDE // 2 - 3
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        errors = [(method(*case) - truth)[inside] for case in sinograms]
        seconds.append(time.perf_counter() - start)
    return np.mean([10 * np.log10(truth.max() ** 2 / np.mean(error**2)) for error in errors]), min(seconds)


def ours(y, angles, **options):
    operator = gsnr.Radon((SIDE, SIDE), angles, gsnr.find_centre(y, angles))
    return gsnr.restore(y, operator, device="cpu", **options).image


def peer(y, angles, **options):
    """Its system matrix is cached on disk by the first call, which is not timed."""
    import svmbir

    cache = Path(tempfile.gettempdir()) / "svmbir"
    return svmbir.recon(y[:, None], np.deg2rad(angles), verbose=0, svmbir_lib_path=str(cache), **options)[0].T


def tuned(score):
    """The best settings, by two sweeps over each in turn."""
    best, known = {name: values[0] for name, values in SETTINGS.items()}, {}
    for name in itertools.chain(SETTINGS, SETTINGS):
        trials = [best | {name: value} for value in SETTINGS[name]]
        known |= {str(trial): score(trial) for trial in trials if str(trial) not in known}
        best = max(trials, key=lambda trial: known[str(trial)])
    return best


def warm(y, angles, **options):
    return peer(y, angles, init_image=iradon(y.T, angles).T[None], max_resolutions=0, **options)


def compare(path, limited):
    sinograms, truth = cases(path, limited)

    def row(name, method, repeats=3):
        decibels, seconds = measure(method, sinograms, truth, repeats)
        print(f"{name:<42}{decibels:6.2f} dB {seconds:6.2f} s", flush=True)
        return decibels

    row("filtered back-projection", lambda y, angles: iradon(y.T, angles))
    settings = tuned(lambda trial: measure(partial(peer, **trial), sinograms, truth, 1)[0])
    print(f"svmbir's best settings: {settings}")
    target = row("svmbir", partial(peer, **settings), 2)
    for limit in (15, 30):  # it may get there before its own rule stops it
        row(f"  {limit} iterations", partial(peer, **settings, max_iterations=limit), 1)
        row(f"  {limit} from filtered back-projection", partial(warm, **settings, max_iterations=limit), 1)
    for steps in range(1, 9):
        if row(f"gsnr, steps={steps}", partial(ours, steps=steps)) >= target:
            break
    row("gsnr", ours)
    row("  with the GSNR term, gamma_graph=1e-6", partial(ours, gamma_graph=1e-6), 1)
    row("gsnr, TV", partial(ours, denoiser="tv"))
    row("  with the GSNR term", partial(ours, denoiser="tv", gamma_graph=1e-6), 1)


def large():
    """The command on a 1024-wide sinogram of 900 views, in counts."""
    truth, angles = resize(shepp_logan_phantom(), (1024, 1024)) / 128, np.arange(900) / 5
    counts = np.random.default_rng(0).poisson(1e4 * np.exp(-gsnr.Radon(truth.shape, angles, 520.3)(truth)))
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder) / "y.npy", counts)
        start, main = time.perf_counter(), "import sys; from gsnr.cli import main; sys.exit(main())"
        line = [sys.executable, "-c", main, "restore", "y.npy", "-o", "x.npy", "--angles", "0:180"]
        subprocess.run(line, cwd=folder, check=True)
        seconds, error = time.perf_counter() - start, np.load(Path(folder) / "x.npy") - truth
    memory = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    print(f"{10 * np.log10(truth.max() ** 2 / np.mean(error**2)):.2f} dB, {seconds:.1f} s, {memory:.2f} GiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("scan", type=Path, nargs="?")
    choice.add_argument("--large", action="store_true")
    parser.add_argument("--limited", action="store_true", help="every 2nd view of the first 120°")
    arguments = parser.parse_args()
    large() if arguments.large else compare(arguments.scan, arguments.limited)
