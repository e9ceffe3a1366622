"""Calibrate the error bars of the shipped weights, in place, on the pictures held out of their training.

python recipes/calibrate.py DATA [--weights FOLDER] [--only NAME ...]
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from instruments import block_sensing, random_known, random_kspace, random_psf
from pictures import as_tensor, split
from PIL import Image
from torch import Tensor

import gsnr
from gsnr.diagnostics.error_bars import Case, calibrate

SIDE = 120  # a multiple of every scale
MARGIN = 12  # of the scene beyond a blurred frame
Measured = tuple[Tensor, gsnr.Operator, Tensor]  # the truth, the instrument and its measurements
Instrument = Callable[[Tensor, np.random.Generator], Measured]


def eight_bit(x: Tensor) -> Tensor:
    return (x.clamp(0, 1) * 255).round() / 255


def crops(files: list[Path], passes: float, rng: np.random.Generator) -> Iterator[Tensor]:
    """Parts of the pictures, some reduced. Each file keeps to even or to odd places, as `calibrate` needs."""
    side = SIDE + 2 * MARGIN
    pictures = [picture for picture in map(Image.open, files) if min(picture.size) >= side]
    pictures = [pictures[index] for index in rng.permutation(len(pictures))[: len(pictures) // 2 * 2]]
    for picture in islice(cycle(pictures), round(passes * len(pictures))):
        x = as_tensor(picture, max(rng.choice([1, 1, 0.7, 0.5]), side / min(picture.size))).float()
        top, left = (rng.integers(size - side + 1) for size in x.shape[-2:])
        yield eight_bit(x[:, top : top + side, left : left + side])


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
        x = sometimes_grey(framed(scene), rng)
        chosen = scale or int(rng.choice([2, 3, 4, 5, 6, 8])), kernel or str(rng.choice(["bicubic", "box"]))
        return measured(x, gsnr.Downsample(x.shape, *chosen), rng, noisy, most)

    return instrument


def mosaic(noisy: float, most: float) -> Instrument:
    def instrument(scene: Tensor, rng: np.random.Generator) -> Measured:
        x = framed(scene)
        if rng.random() < 0.4:  # the photographs are paler than many scenes
            x = eight_bit(x.mean(0).lerp(x[rng.permutation(3)], rng.uniform(1.3, 3)))
        if rng.random() < 0.2:  # and JPEG has smoothed away the grain that each of a sensor's colours has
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
    return measured(x, gsnr.Mask(x.shape, random_known(rng, SIDE)), rng, 0.25, 0.06)


def sensed(scene: Tensor, rng: np.random.Generator) -> Measured:
    x = sometimes_grey(scene[:, :132, :132], rng, 1)
    operator = block_sensing(33, int(rng.choice([5, 10, 10, 25])), 0).patch(132, 132)
    return measured(x, operator, rng, 0.2, 0.04)


def scanned(scene: Tensor, rng: np.random.Generator) -> Measured:
    x = scene[:1]
    operator = gsnr.KSpace(x.shape, random_kspace(rng, x.shape[-1]).copy(), real=rng.random() < 0.7)
    return measured(x, operator, rng, 0.2, 0.02)


def instruments(name: str, model: gsnr.Model) -> list[tuple[Instrument, float]]:
    """What a model is calibrated for, and with how many passes over the pictures."""
    if name == "denoiser":
        # It alone restores a sampled picture that is too noisy for a predictor, or has none.
        sampled = [(downsampled(None, None, 0.7, 0.08), 0.5), (mosaic(0.9, 0.08), 0.5)]
        return [(blurred, 6), (masked, 0.6), (sensed, 0.5), (scanned, 3), *sampled]
    most = 0.15 * model.training["relative_noise"]
    if name == "bayer":
        return [(mosaic(0.15, most), 2)]
    passes = 4 if model.operator["scale"] == 4 else 1  # a crop holds few measurements at that scale
    return [(downsampled(model.operator["scale"], model.operator["kernel"], 0.15, most), passes)]


def restored(case: Measured, options: dict[str, object]) -> Case:
    truth, operator, y = case
    restorer = gsnr.Restorer(operator, **options)
    return Case(truth, restorer(y).image, restorer.prepare(y))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds natural/, lossless/ and mri/")
    parser.add_argument("--weights", type=Path, default=Path(gsnr.__file__).parent / "weights")
    parser.add_argument("--only", nargs="*", help="names of models; by default all")
    arguments = parser.parse_args()
    photographs = [file for kind in ("natural", "lossless") for file in split(arguments.data / kind)[1]]
    slices = [as_tensor(Image.open(file)).float() for file in split(arguments.data / "mri")[1]]
    for path in sorted(arguments.weights.glob("*.safetensors")):
        if arguments.only and path.stem not in arguments.only:
            continue
        model, rng, bars = gsnr.Model.load(path), np.random.default_rng(0), {}
        for instrument, passes in instruments(path.stem, model):
            scenes = slices * int(passes) if instrument is scanned else crops(photographs, passes, rng)
            cases = [instrument(scene, rng) for scene in scenes]
            bars |= calibrate((restored(case, {"model": model}) for case in cases), cases[0][1])
        replace(model, validation=model.validation | {"error_bars": bars}).save(
            path, overwrite=True, half=True
        )
        print(path.stem, {name: round(numbers["factor"], 3) for name, numbers in bars.items()}, flush=True)


if __name__ == "__main__":
    with torch.no_grad():
        main()
