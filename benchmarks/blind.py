"""Wrong PSFs, sharp photographs with an unknown PSF, and the cost of estimating one.

python benchmarks/blind.py DATA [wrong] [sharp] [large]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy.signal import fftconvolve
from sensors import point_spread

import gsnr
from gsnr.files.shapes import motion
from gsnr.linalg.resampling import warped

SIDE = 192


def photographs(data: Path, count: int) -> list[np.ndarray]:
    files = sorted((data / "cbsd68").glob("*.png"))[:count]
    return [np.moveaxis(np.asarray(Image.open(file), np.float32) / 255, -1, 0) for file in files]


def wrong(data: Path) -> None:
    """The width is off by up to 25%, and the angle by up to 10°."""
    rows: dict[str, list[list[float]]] = {}
    for seed, x in enumerate(photographs(data, 48)):
        random = np.random.default_rng(seed)
        kind, psf = (
            point_spread(random) if seed % 4 else ("motion", motion(*random.uniform((7, 0), (17, 180))))
        )
        inside = np.s_[60 : 60 + SIDE, 60 : 60 + SIDE]
        y = fftconvolve(x[1], psf, "same")[inside] + random.normal(
            0, random.uniform(0.002, 0.01), (SIDE, SIDE)
        )
        stated = warped(torch.from_numpy(psf), random.uniform(0.75, 1.25), random.uniform(-10, 10), 3)
        stated = stated.clamp_min(0)
        runs = [(stated, True), (stated, False), (psf, True), (psf, False)]
        images = [gsnr.restore(y, gsnr.Blur(y.shape, one), fixed_psf=fixed).image for one, fixed in runs]
        for name in ("all", kind):
            rows.setdefault(name, []).append([gsnr.psnr(image, x[1][inside]) for image in (y, *images)])
    print("blur      count  input  wrong, fixed  checked  right, fixed  checked   least gain")
    for name, scores in rows.items():
        means, least = np.mean(scores, 0), min(row[2] - row[0] for row in scores)
        print(
            "{:<10}{:5}{:7.2f}{:14.2f}{:9.2f}{:14.2f}{:9.2f}{:+13.2f}".format(
                name, len(scores), *means, least
            )
        )


def sharp(data: Path) -> None:
    scores = [gsnr.psnr(gsnr.restore(x, gsnr.Blur(x.shape, "auto")).image, x) for x in photographs(data, 50)]
    print(f"{np.isinf(scores).sum()} of {len(scores)} are unchanged; the least PSNR is {min(scores):.1f}")


def large(data: Path) -> None:
    """A 12-megapixel mosaic of photographs. Restoring is linear in the pixels, so a twelfth is timed."""
    tiles = [x for x in photographs(data, 68) if x.shape[1] < x.shape[2]]
    x = np.block([[tiles[(9 * row + column) % len(tiles)] for column in range(9)] for row in range(9)])
    y = np.float32(fftconvolve(x, motion(31, 30)[None], "same", (1, 2)))
    y += np.random.default_rng(0).normal(0, 0.005, y.shape)
    start = time.perf_counter()
    psf = gsnr.estimate_psf(y)
    estimated = time.perf_counter()
    gsnr.restore(y[:, :1000, :1000], gsnr.Blur((3, 1000, 1000), psf), fixed_psf=True)
    restored = time.perf_counter() - estimated
    print(
        f"a PSF of {psf.shape} in {estimated - start:.1f} s; restoring one megapixel takes {restored:.1f} s"
    )


if __name__ == "__main__":
    sections = {section.__name__: section for section in (wrong, sharp, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds cbsd68")
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; by default all")
    arguments = parser.parse_args()
    for section in arguments.sections or sections:
        sections[section](arguments.data)
