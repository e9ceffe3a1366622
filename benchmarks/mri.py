"""Measured multi-coil scans beside BART, which must be on the path (Debian's `bart`).

python benchmarks/mri.py DATA [--tune] [--term]

DATA holds brain_alias_8ch.mat and spiral.mat, from the `data` folder of github.com/peng-cao/mripy.
`--tune` searches BART's settings against the truth again; `--term` scores the GSNR term instead.
"""

import argparse
import contextlib
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from scipy.io import loadmat

import gsnr
from gsnr.files.cfl import map_cfl, write_cfl

type Scores = tuple[float, float, float]  # dB on the whole picture and on the object, and seconds
_OBJECT = 0.1  # of the peak; below it the truth is mostly its own noise
_SIDE = 320  # of the spiral's picture
_ECALIB = "ecalib -m2 -r24:20:1 {} k maps; pics -S -l1 -r{} -i{} k maps x"
# Run on the centre alone, nlinv gives as good maps as on all the samples, in a twentieth of the time.
_NLINV = (
    "nlinv -i{} -t t0 k0 x a; fft -u 3 a b; resize -c 0 640 1 640 b a; fft -ui 3 a b; "
    "resize -c 0 320 1 320 b a; normalize 8 a maps; pics -S -p weights {} -i{} -t t k maps x"
)
_BEST = {"coils": [_ECALIB.format("-S", 0.004, 50)], "spiral": [_NLINV.format(12, "-l2 -r0.01", 15)]}
_OURS = {"solver": "none"}, {}, {"denoise": True}
_TV = {"denoiser": "tv", "solver": "admm"}
_TERMS = {}, {"gamma_graph": 0.003}, _TV | {"term": False}, _TV
_TRIED = {
    "coils": [_ECALIB.format(*each) for each in product(("", "-S"), (0.003, 0.004, 0.006), (30, 50, 100))],
    "spiral": [
        _NLINV.format(steps, *fit)
        for steps in (10, 12)
        for fit in (*product(("-l2 -r0.01", "-l2 -r0.03"), (10, 15, 30)), ("-e -l1 -r0.003", 60))
    ],
}


@dataclass(frozen=True)
class Scan:
    y: np.ndarray
    sampling: Callable[[], gsnr.Operator]  # made anew, so that its set-up is timed
    for_bart: dict[str, np.ndarray]  # as (coils, up to three axes)
    truth: np.ndarray

    def psnr(self, x: np.ndarray, least: float = 0.0) -> float:
        """Of the magnitude at the scale that fits best, where the truth has this share of its peak."""
        inside = self.truth >= least * self.truth.max()
        x, truth = abs(x)[inside], self.truth[inside]
        return float(10 * np.log10(truth.max() ** 2 / np.mean((x * (x @ truth) / (x @ x) - truth) ** 2)))

    def scores(self, x: np.ndarray, seconds: float) -> Scores:
        return self.psnr(x), self.psnr(x, _OBJECT), seconds


def coils(data: Path) -> Iterator[Scan]:
    """A folded brain, with a quarter of the lines, regular or random, and the central 20."""
    k = np.moveaxis(loadmat(data / "brain_alias_8ch.mat")["DATA"][:, 44:212], -1, 0)
    truth = np.linalg.norm(np.fft.fftshift(np.fft.ifft2(k), (1, 2)), axis=0)
    line = np.arange(k.shape[2])
    for chosen in (line % 4 == 0, np.random.default_rng(0).random(len(line)) < 0.25):
        sampled = np.tile(chosen | (abs(line - line.mean()) < 10), (k.shape[1], 1))
        y = (k * sampled).astype(np.complex64)
        yield Scan(y, lambda sampled=sampled: gsnr.KSpace(sampled.shape, sampled), {"k": y}, truth)


def spiral(data: Path) -> Iterator[Scan]:
    """A phantom from every third of 60 arms, against all 60."""
    file = loadmat(data / "spiral.mat")
    positions, k = np.stack([file["k"].real, file["k"].imag], -1), np.moveaxis(file["data"], -1, 0)
    whole = gsnr.Trajectory((_SIDE, _SIDE), positions.reshape(-1, 2))
    truth = np.linalg.norm(whole.adjoint((k * file["w"]).reshape(len(k), -1)), axis=0)
    positions, y = positions[:, ::3].reshape(-1, 2), k[..., ::3].reshape(len(k), -1).astype(np.complex64)
    t, weights = np.pad(_SIDE * positions.T, [(0, 1), (0, 0)]), (2 * np.hypot(*positions.T)).clip(0.01) ** 0.5
    centre = abs(t).max(0) < 23.9
    files = {"k": y[:, None], "t": t[None], "k0": y[:, None, centre], "t0": t[None, :, centre]}
    files["weights"] = weights[None, None]
    yield Scan(y, lambda: gsnr.Trajectory((_SIDE, _SIDE), positions), files, truth)


def bart(scan: Scan, script: str) -> Scores:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, array in scan.for_bart.items():
            write_cfl(path := Path(f"{name}.cfl"), array[None], path)
        start = time.perf_counter()
        for line in script.split(";"):
            subprocess.run(["bart", *line.split()], check=True, capture_output=True)
        seconds = time.perf_counter() - start
        sets = map_cfl(Path("x.cfl")).reshape(*scan.truth.shape, -1)
        return scan.scores(np.linalg.norm(sets, axis=-1), seconds)


def ours(scan: Scan, options: dict) -> Scores:
    start = time.perf_counter()
    x = gsnr.restore(scan.y, gsnr.Coils(scan.sampling(), len(scan.y)), device="cpu", **options).image
    return scan.scores(x, time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--case", choices=_BEST, action="append")
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--term", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.case or _BEST:
        scans = list({"coils": coils, "spiral": spiral}[name](arguments.data))
        if arguments.term:
            rows = [(ours, each) for each in _TERMS]
        else:
            rows = [(bart, script) for script in (_TRIED if arguments.tune else _BEST)[name]]
            rows += [(ours, each) for each in _OURS]
        ours(scans[0], {"steps": 1})  # start-up
        for run, how in rows:
            repeats = 1 if arguments.term or arguments.tune else 3
            best = [
                min((run(scan, how) for _ in range(repeats)), key=lambda each: each[-1]) for scan in scans
            ]
            whole, inside, seconds = np.mean(best, 0)
            figures = f"{whole:6.2f} dB, {inside:5.2f} on the object, {seconds:6.2f} s"
            print(f"{name:<8}{figures}  {run.__name__} {how}", flush=True)


if __name__ == "__main__":
    main()
