"""Widefield z-stacks beside Richardson-Lucy, and a large stack.

    python benchmarks/volumes.py [truth.tif ...] [--term]
    python benchmarks/volumes.py --large [SIDE]

Each true volume, synthetic unless files are given, is blurred and recorded by a scientific camera, with 50
and 1000 photons in its brightest voxel. Richardson-Lucy is told the camera's offset and the true border, and
is stopped on each stack at the step that is closest to the truth. gsnr is told nothing but the PSF.
"""

import argparse
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
import torch
from scipy import fft, ndimage
from scipy.signal import fftconvolve

import gsnr

OFFSET, GAIN, READ_NOISE = 100, 2.0, 3.0
VOXEL, SHAPE = (200, 80, 80), (32, 96, 96)
MOST_STEPS = 1000  # of Richardson-Lucy


def specimens(shape=SHAPE, seed=0):
    """Fibres with spots, hollow vesicles, and mottled nuclei in faintly stained cytoplasm."""
    random, size = np.random.default_rng(seed), np.array(shape)
    scale, places = np.array([2.5, 1, 1]), np.moveaxis(np.indices(shape), 0, -1)

    def distance():
        return np.linalg.norm((places - random.random(3) * size) * scale, axis=-1)

    def mottled(sigma):
        field = ndimage.gaussian_filter(random.standard_normal(shape), sigma / scale)
        return field / field.std()

    fibres = np.zeros(shape)
    for _ in range(12):
        heading = random.standard_normal(3) + random.normal(0, 0.03, (600, 3)).cumsum(0)
        path = random.random(3) * size + (
            heading / np.linalg.norm(heading, axis=1)[:, None] / scale / 4
        ).cumsum(0)
        np.add.at(fibres, tuple((path % size).astype(int).T), random.uniform(0.1, 0.3))
    fibres[tuple(random.integers(0, size, (40, 3)).T)] += random.uniform(1, 4, 40)
    vesicles = sum(random.uniform(0.4, 1) * (abs(distance() - random.uniform(4, 16)) < 1) for _ in range(14))
    nuclei = sum(distance() < random.uniform(14, 24) for _ in range(4)).clip(0, 1) * np.exp(0.4 * mottled(2))
    nuclei += 0.15 * (mottled(12) > 0)
    return [ndimage.gaussian_filter(one, 0.6) for one in (fibres, vesicles, nuclei)]


def exposed(x, psf, photons, random):
    """The truth in counts, and what the camera records of it."""
    light = fftconvolve(np.pad(x, [(side // 2,) * 2 for side in psf.shape], "symmetric"), psf, "valid").clip(
        0
    )
    scale = photons / light.max()
    counts = GAIN * random.poisson(scale * light) + random.normal(OFFSET, READ_NOISE, x.shape)
    return GAIN * scale * x, counts.round().astype(np.uint16)


def psnr(x, truth):
    return 10 * np.log10(truth.max() ** 2 / np.mean((x - OFFSET - truth) ** 2))


def richardson_lucy(y, psf):
    """Its iterates, with mirrored borders, in single precision and with the PSF's transform kept."""
    margins = [(side // 2,) * 2 for side in psf.shape]
    sides = [
        fft.next_fast_len(side + taps - 1, real=True) for side, taps in zip(y.shape, psf.shape, strict=True)
    ]
    valid = tuple(slice(taps - 1, taps - 1 + side) for side, taps in zip(y.shape, psf.shape, strict=True))
    there, back = (fft.rfftn(one.astype(np.float32), sides) for one in (psf, np.flip(psf)))

    def blurred(x, transfer):
        with fft.set_workers(torch.get_num_threads()):
            return fft.irfftn(fft.rfftn(np.pad(x, margins, "symmetric"), sides) * transfer, sides)[valid]

    light = (y.astype(np.float32) - OFFSET).clip(0)
    x = np.full_like(light, light.mean())
    while True:
        x = x * blurred(light / blurred(x, there).clip(1e-3), back).clip(0)
        yield x + OFFSET


def best_step(truth, y, psf):
    """The best PSNR, its step, and the seconds that the steps up to it took."""
    best, seconds, iterates = (-np.inf, 0, 0), 0, richardson_lucy(y, psf)
    for step in range(1, MOST_STEPS + 1):
        start, x = time.perf_counter(), next(iterates)
        seconds += time.perf_counter() - start
        best = max(best, (psnr(x, truth), step, seconds))
        if step > best[1] + 20:
            break
    return best


def compare(files, psf, term):
    random = np.random.default_rng(0)
    truths = [
        ndimage.gaussian_filter(tifffile.imread(file).astype(float), 0.5) for file in files
    ] or specimens(seed=1)
    cases = [exposed(x, psf, photons, random) for x, photons in itertools.product(truths, (50, 1000))]

    def row(name, scores, seconds):
        each = " ".join(f"{score:.1f}" for score in scores)
        print(f"{name:<52}{np.mean(scores):6.2f} dB {seconds:6.1f} s   ({each})", flush=True)
        return np.mean(scores)

    def ours(name, **options):
        start = time.perf_counter()
        results = [gsnr.restore(y, gsnr.Blur(y.shape, psf), device="cpu", **options).image for _, y in cases]
        seconds = time.perf_counter() - start
        return row(name, [psnr(x, truth) for x, (truth, _) in zip(results, cases, strict=True)], seconds)

    gsnr.restore(cases[0][1][:8, :32, :32], gsnr.Blur((8, 32, 32), np.ones((3, 3, 3))), steps=1)  # start-up
    if term:
        ours("gsnr")
        for weight in (1e-6, 1e-4):
            ours(f"  with the GSNR term, gamma_graph={weight:g}", gamma_graph=weight)
        return
    row("the stacks as recorded", [psnr(y.astype(float), truth) for truth, y in cases], 0)
    scores, steps, seconds = zip(*(best_step(*case, psf) for case in cases), strict=True)
    target = row(f"Richardson-Lucy, steps {' '.join(map(str, steps))}", scores, sum(seconds))
    for count in range(2, 6):
        if ours(f"gsnr, steps={count}", steps=count) >= target:
            break
    ours("gsnr")


def large(psf, side):
    """The command on a stack of 64 x `side` x `side`, which repeats one mirrored specimen."""
    truth, _ = exposed(sum(specimens((64, 128, 128))), psf, 500, random := np.random.default_rng(0))
    light = gsnr.Blur(truth.shape, psf, "mirror")(truth).clip(0).astype(np.float32)
    more = [(0, 0), *[(0, side - 128)] * 2]
    planes = (
        GAIN * random.poisson(plane / GAIN) + random.normal(OFFSET, READ_NOISE, plane.shape)
        for plane in np.pad(light, more, "symmetric")
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, stack in (
            ("y", np.stack([plane.round().astype(np.uint16) for plane in planes])),
            ("psf", psf.astype(np.float32)),
        ):
            tifffile.imwrite(Path(folder) / f"{name}.tif", stack, imagej=True, metadata={"axes": "ZYX"})
        start, main = time.perf_counter(), "import sys; from gsnr.cli import main; sys.exit(main())"
        line = [sys.executable, "-c", main, "restore", "y.tif", "-o", "x.tif", "--blur", "psf.tif"]
        subprocess.run(line, cwd=folder, check=True)
        seconds, x = time.perf_counter() - start, tifffile.imread(Path(folder) / "x.tif")
    usage, score = (
        resource.getrusage(resource.RUSAGE_CHILDREN),
        psnr(x.astype(np.float32), np.pad(truth, more, "symmetric")),
    )
    print(
        f"{score:.2f} dB, {seconds:.0f} s, {1e6 * seconds / x.size:.1f} µs a voxel, "
        f"{usage.ru_maxrss / 2**20:.2f} GiB"
    )


def lens():
    """NA 1.3 in oil at 520 nm, cut to 21 x 41 x 41."""
    psf = gsnr.widefield_psf(1.3, 520, 1.515, VOXEL)
    psf = psf[
        *(
            slice(side // 2 - half, side // 2 + half + 1)
            for side, half in zip(psf.shape, (10, 20, 20), strict=True)
        )
    ]
    return psf / psf.sum()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("truths", type=Path, nargs="*")
    parser.add_argument("--term", action="store_true", help="measure the GSNR term instead of the peer")
    parser.add_argument("--large", type=int, nargs="?", const=1024, metavar="SIDE")
    arguments = parser.parse_args()
    large(lens(), arguments.large) if arguments.large else compare(arguments.truths, lens(), arguments.term)
