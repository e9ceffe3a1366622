"""Seeded mixes of scene, blur, light level, depth, JPEG quality and clipping, restored by the command.

python benchmarks/sensors.py [--count 240] [--first 0] [--sheet worst.png]
"""

import argparse
import contextlib
import io
import tempfile
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np
import skimage.data
import tifffile
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from scipy.signal import fftconvolve

from gsnr.cli import main
from gsnr.files import read_picture

SIDE, MARGIN = 128, 16
WHOLE = SIDE + 2 * MARGIN
PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket", "camera", "coins", "moon", "immunohistochemistry")


def to_light(x):
    return np.where(x <= 0.04045, x / 12.92, ((x.clip(0) + 0.055) / 1.055) ** 2.4)


def to_srgb(light):
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light.clip(0) ** (1 / 2.4) - 0.055)


def photograph(random):
    x = np.atleast_3d(getattr(skimage.data, random.choice(PHOTOGRAPHS))()) / 255
    top, left = (random.integers(side - WHOLE) for side in x.shape[:2])
    return to_light(x[top : top + WHOLE, left : left + WHOLE])


def cells(random):
    x, grid = np.zeros((WHOLE, WHOLE)), np.moveaxis(np.indices((WHOLE, WHOLE)), 0, -1)
    for _ in range(random.integers(2, 8)):
        inside = (((grid - random.uniform(0, WHOLE, 2)) / random.uniform(8, 25, 2)) ** 2).sum(-1) < 1
        x += (
            random.uniform(0.2, 0.6)
            * inside
            * np.exp(2 * ndimage.gaussian_filter(random.normal(size=x.shape), 1.5))
        )
    for _ in range(random.integers(0, 25)):
        heading = random.uniform(0, 7) + random.normal(0, 0.02, 600).cumsum()
        track = random.uniform(0, WHOLE, 2) + np.c_[np.sin(heading), np.cos(heading)].cumsum(0) / 4
        x += random.uniform(0.1, 0.4) * np.histogram2d(*track.T, WHOLE, [(0, WHOLE)] * 2)[0]
    x = ndimage.gaussian_filter(x, 0.7) + random.choice([0, 0.02, 0.1])
    return (x / x.max())[..., None]


def stars(random):
    x, count = np.zeros((WHOLE, WHOLE)), random.integers(10, 200)
    np.add.at(x, tuple(random.integers(WHOLE, size=(2, count))), 10 ** random.uniform(-2.5, 0, count))
    x = ndimage.gaussian_filter(x, 0.7)
    return (x / x.max() + 10 ** random.uniform(-3, -1.5))[..., None]


def text(random):
    paper, ink = random.permutation([random.integers(190, 250), random.integers(5, 70)]).tolist()
    page, size = Image.new("L", (WHOLE, WHOLE), paper), int(random.integers(10, 24))
    lines = ("".join(random.choice(list("etaoinshrdlu CMFWY 0147"), 40)) for _ in range(16))
    ImageDraw.Draw(page).multiline_text((2, 2), "\n".join(lines), ink, ImageFont.load_default(size))
    return to_light(np.asarray(page)[..., None] / 255)


def point_spread(random):
    kind, radius = random.choice(["gaussian", "disc", "shake"]), np.hypot(*np.mgrid[-8:9, -8:9])
    if kind == "gaussian":
        psf = np.exp(-((radius / random.uniform(0.7, 2.2)) ** 2) / 2)
    elif kind == "disc":
        psf = (random.uniform(2, 5) - radius).clip(0, 1)
    else:
        track = ndimage.gaussian_filter1d(random.normal(size=(400, 2)), 40, axis=0).cumsum(0)
        track = (track - track.mean(0)) / np.ptp(track, axis=0).max() * random.uniform(5, 11)
        psf = ndimage.gaussian_filter(np.histogram2d(*track.T, 17, [(-8.5, 8.5)] * 2)[0], 0.45)
    return kind, psf / psf.sum()


@dataclass(frozen=True)
class Trial:
    name: str
    truth: np.ndarray
    before: np.ndarray
    after: np.ndarray
    said: str

    @property
    def gain(self) -> float:
        return 10 * np.log10(
            np.mean((self.before - self.truth) ** 2) / np.mean((self.after - self.truth) ** 2)
        )


def trial(seed: int, folder: Path) -> Trial:
    """Photographs and text go through a camera, and cells and stars through a scientific one."""
    random = np.random.default_rng(seed)
    scene = (photograph, cells, stars, text)[seed % 4]
    light, (blur, psf) = scene(random), point_spread(random)
    camera, exposure = scene in (photograph, text), random.choice([0.8, 0.8, 1.5, 3])
    photons = 10 ** random.uniform(*(2, 4.5) if camera else (1, 4.5))
    blurred = fftconvolve(light, psf[..., None], "same", (0, 1)).clip(0)
    inside = np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]
    # At most a third of the picture burns out.
    exposure = min(exposure, 1.02 * blurred[inside].max() / np.quantile(blurred[inside], 0.67))
    light, blurred = (x[inside] * exposure / blurred[inside].max() for x in (light, blurred))
    y = (random.poisson(blurred * photons) + random.normal(0, 1.5, blurred.shape)) / photons
    storage = random.choice(
        ["png8", "png16", "jpg95", "jpg85", "jpg60"] if camera else ["tif8", "tif16", "tif32"]
    )
    file, number = folder / f"y.{storage[:3]}", int(storage[3:])
    if camera:
        truth, y = to_srgb(light), to_srgb(y)
    else:  # 12 bits on an offset, as such a camera writes them
        top = 1.0 if number == 8 else 4095 / 65535
        truth, y = (top * (0.025 + 0.975 * x) for x in (light, y))
    top = 1.0 if camera else top
    y = y.clip(0, top).squeeze()
    stored = (
        y.astype(np.float32)
        if number == 32
        else np.rint(y * 65535).astype(np.uint16)
        if number == 16
        else np.rint(y * 255).astype(np.uint8)
    )
    if storage == "png16":
        file.write_bytes(imagecodecs.png_encode(stored))
    elif camera:
        Image.fromarray(stored).save(file, quality=number)
    else:
        tifffile.imwrite(file, stored, imagej=True)
    np.save(folder / "psf.npy", psf)
    with contextlib.redirect_stdout(said := io.StringIO()):
        words = [str(file), "-o", str(folder / "x.npy"), "--blur", str(folder / "psf.npy"), "--overwrite"]
        assert main(["restore", *words]) == 0
    before, after = np.moveaxis(read_picture(file).pixels[0], 0, -1), np.atleast_3d(np.load(folder / "x.npy"))
    # A photograph ends at white. In science, the light above saturation counts too.
    truth, after = (x.clip(0, 1) if camera else x for x in (truth, after))
    name = f"{seed} {scene.__name__}, {blur}, {photons:.0f} photons, exposure {exposure:.1f}, {storage}"
    return Trial(name, truth / top, before / top, after / top, said.getvalue())


def save_sheet(trials: list[Trial], path: Path) -> None:
    """The truth, the input and the result of each trial, one below the other."""
    columns = [
        np.vstack([np.broadcast_to(x, (SIDE, SIDE, 3)) for x in (one.truth, one.before, one.after)])
        for one in trials
    ]
    Image.fromarray(np.uint8(np.hstack(columns).clip(0, 1) * 255)).save(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=240)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--sheet", type=Path, help="a picture of the worst ten")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        trials = [trial(arguments.first + index, Path(scratch)) for index in range(arguments.count)]
    for scene in ("photograph", "cells", "stars", "text"):
        gains = [one.gain for one in trials if scene in one.name]
        print(f"{scene:<11} median {np.median(gains):+5.1f} dB, least {min(gains):+5.1f}")
    worst = sorted(trials, key=lambda one: one.gain)[:10]
    print(
        f"{sum(one.gain < 0 for one in trials)} of {len(trials)} are worse than their input. The worst ten:"
    )
    for one in worst:
        print(f"{one.gain:+6.2f} dB  {one.name}")
    if arguments.sheet:
        save_sheet(worst, arguments.sheet)
