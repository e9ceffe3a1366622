"""Calibrate the error bars of the shipped weights, in place.

Their shape is fitted on the training pictures, and their size is set on those held out of training.

python recipes/calibrate.py DATA [--weights FOLDER] [--only NAME ...]
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from patterns import random_known, random_kspace, random_psf
from sources import as_jpeg, photographs, read, slices
from synthetic import resized
from torch import Tensor

import gsnr
from gsnr.uncertainty.error_bars import Case, calibrate

FITTED_SIDE, HELD_OUT_SIDE = 192, 320  # the promise is for pictures of a usual size
MARGIN = 12  # of the scene beyond a blurred frame
Measured = tuple[Tensor, gsnr.Operator, Tensor]  # the truth, the instrument and its measurements
Instrument = Callable[[Tensor, np.random.Generator], Measured]


def eight_bit(x: Tensor) -> Tensor:
    return (x.clamp(0, 1) * 255).round() / 255


def crops(sources: list, count: int, most: int, rng: np.random.Generator) -> Iterator[Tensor]:
    """Square parts of photographs' files or of slices, at several sizes and with sides up to `most`."""
    for source in islice(cycle([sources[index] for index in rng.permutation(len(sources))]), count):
        x = read(source) if isinstance(source, Path) else source[..., None]
        x = resized(x, max(rng.uniform(0.5, 1), min(most / min(x.shape[:2]), 1)))
        if x.shape[2] == 3 and rng.random() < 0.5:
            x = as_jpeg(x, int(rng.integers(80, 98)))
        side = min(*x.shape[:2], most)
        top, left = (rng.integers(size - side + 1) for size in x.shape[:2])
        yield eight_bit(torch.from_numpy(x[top : top + side, left : left + side]).permute(2, 0, 1))


def in_whole_blocks(x: Tensor, block: int) -> Tensor:
    side = x.shape[-1] // block * block
    return x[:, :side, :side]


def framed(scene: Tensor) -> Tensor:
    return scene[..., MARGIN:-MARGIN, MARGIN:-MARGIN]


def sometimes_grey(x: Tensor, rng: np.random.Generator, share: float = 0.15) -> Tensor:
    return eight_bit(x.mean(0, keepdim=True)) if rng.random() < share else x


def measured(
    x: Tensor, operator: gsnr.Operator, rng: np.random.Generator, noisy: float, most: float
) -> Measured:
    """A share `noisy` of the cases has noise, of up to `most`."""
    noise = most * rng.random() * (rng.random() < noisy)
    y = gsnr.simulate(x, operator, noise, int(rng.integers(2**31)))
    return x, operator, y if operator.as_picture(y[None]) is None else eight_bit(y)


def downsampled(scale: int | None, kernel: str | None, noisy: float, most: float) -> Instrument:
    def instrument(scene: Tensor, rng: np.random.Generator) -> Measured:
        chosen = scale or int(rng.choice([2, 3, 4, 5, 6, 8])), kernel or str(rng.choice(["bicubic", "box"]))
        x = sometimes_grey(in_whole_blocks(framed(scene), chosen[0]), rng)
        return measured(x, gsnr.Downsample(x.shape, *chosen), rng, noisy, most)

    return instrument


def mosaic(noisy: float, most: float) -> Instrument:
    def instrument(scene: Tensor, rng: np.random.Generator) -> Measured:
        x = framed(scene)
        if rng.random() < 0.4:  # the photographs are paler than many scenes
            x = eight_bit(x.mean(0).lerp(x[rng.permutation(3)], rng.uniform(1.3, 3)))
        if rng.random() < 0.2:  # and reducing has smoothed away the grain that each of a sensor's colours has
            x = eight_bit(x + torch.from_numpy(rng.normal(0, rng.uniform(0.002, 0.008), x.shape)).float())
        return measured(x, gsnr.Bayer(x.shape), rng, noisy, most)

    return instrument


def blurred(scene: Tensor, rng: np.random.Generator) -> Measured:
    scene, psf = sometimes_grey(scene, rng), random_psf(rng)
    noise = np.exp(rng.triangular(np.log(0.001), np.log(0.011), np.log(0.08)))
    y = framed(gsnr.simulate(scene, gsnr.Blur(scene.shape, psf), noise, int(rng.integers(2**31))))
    return framed(scene), gsnr.Blur(y.shape, psf), eight_bit(y)


def masked(scene: Tensor, rng: np.random.Generator) -> Measured:
    x = sometimes_grey(framed(scene), rng)
    return measured(x, gsnr.Mask(x.shape, random_known(rng, x.shape[-1])), rng, 0.25, 0.06)


@cache
def block_sensing(percent: int) -> gsnr.Matrix:
    gaussian = np.random.default_rng(0).normal(size=(33**2, round(percent / 100 * 33**2)))
    return gsnr.Matrix(np.linalg.qr(gaussian)[0].T, (1, 33, 33), 33)


def sensed(scene: Tensor, rng: np.random.Generator) -> Measured:
    x = sometimes_grey(in_whole_blocks(scene, 33), rng, 1)
    operator = block_sensing(int(rng.choice([5, 10, 10, 25]))).patch(x.shape[-2:])
    return measured(x, operator, rng, 0.2, 0.04)


def scanned(scene: Tensor, rng: np.random.Generator) -> Measured:
    x = scene[:1]
    operator = gsnr.KSpace(x.shape, random_kspace(rng, x.shape[-1]).copy(), real=rng.random() < 0.7)
    return measured(x, operator, rng, 0.2, 0.02)


def instruments(name: str, model: gsnr.Model) -> list[tuple[Instrument, int, int]]:
    """What a model is calibrated for, with how many crops of the training and of the held-out pictures."""
    if name == "denoiser":
        # It alone restores a sampled picture that is too noisy for a predictor, or has none.
        sampled = [(downsampled(None, None, 0.7, 0.1), 110, 48), (mosaic(0.9, 0.1), 74, 40)]
        return [(blurred, 296, 96), (masked, 110, 48), (sensed, 110, 48), (scanned, 100, 48), *sampled]
    most = 0.15 * model.training["relative_noise"]
    if name == "bayer":
        return [(mosaic(0.2, most), 222, 80)]
    return [(downsampled(model.operator["scale"], model.operator["kernel"], 0.2, most), 222, 64)]


def restored(cases: Iterable[Measured], model: gsnr.Model) -> Iterator[Case]:
    for truth, operator, y in cases:
        restorer = gsnr.Restorer(operator, model=model)
        yield Case(truth, restorer(y).image, restorer.prepare(y))


def calibrations(name: str, model: gsnr.Model, data: Path) -> dict:
    rng, bars = np.random.default_rng(0), {}
    for instrument, *counts in instruments(name, model):
        sources = slices(data) if instrument is scanned else photographs(data)
        parts = [
            [instrument(scene, rng) for scene in crops(some, count, side, rng)]
            for some, count, side in zip(sources, counts, (FITTED_SIDE, HELD_OUT_SIDE), strict=True)
        ]
        bars |= calibrate(*(restored(cases, model) for cases in parts), parts[0][0][1])
    return bars


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--weights", type=Path, default=Path(gsnr.__file__).parent / "weights")
    parser.add_argument("--only", nargs="*", help="names of models; by default all")
    arguments = parser.parse_args()
    for path in sorted(arguments.weights.glob("*.safetensors")):
        if arguments.only and path.stem not in arguments.only:
            continue
        model = gsnr.Model.load(path)
        bars = calibrations(path.stem, model, arguments.data)
        model = replace(model, validation=model.validation | {"error_bars": bars})
        model.save(path, overwrite=True, half=True)
        print(path.stem, {name: round(numbers["factor"], 3) for name, numbers in bars.items()}, flush=True)


if __name__ == "__main__":
    with torch.no_grad():
        main()
