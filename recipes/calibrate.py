"""Calibrate the error bars of the shipped weights, in place.

Their shape is fitted on the training pictures, and their size is set on those held out of training.

python recipes/calibrate.py DATA [--weights FOLDER] [--only NAME ...]
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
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
from gsnr.uncertainty.error_bars import Case, calibrate

FITTED_SIDE, HELD_OUT_SIDE, LEAST_SIDE = 192, 320, 120  # the promise is for pictures of a usual size
MARGIN = 12  # of the scene beyond a blurred frame
Measured = tuple[Tensor, gsnr.Operator, Tensor]  # the truth, the instrument and its measurements
Instrument = Callable[[Tensor, np.random.Generator], Measured]


def eight_bit(x: Tensor) -> Tensor:
    return (x.clamp(0, 1) * 255).round() / 255


def crops(files: list[Path], passes: float, most: int, rng: np.random.Generator) -> Iterator[Tensor]:
    """Square parts of the pictures, with sides up to `most`. Some of the JPEG ones are reduced first."""
    files = [files[index] for index in rng.permutation(len(files))]
    for file in islice(cycle(files), round(passes * len(files))):
        with Image.open(file) as picture:
            reduction = rng.choice([1, 1, 1, 1, 0.75, 0.5]) if picture.format == "JPEG" else 1
            x = as_tensor(picture, reduction).float()
        if (side := min(*x.shape[-2:], most)) >= LEAST_SIDE:
            top, left = (rng.integers(size - side + 1) for size in x.shape[-2:])
            yield eight_bit(x[:, top : top + side, left : left + side])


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
    return measured(x, gsnr.Mask(x.shape, random_known(rng, x.shape[-1])), rng, 0.25, 0.06)


def sensed(scene: Tensor, rng: np.random.Generator) -> Measured:
    x = sometimes_grey(in_whole_blocks(scene, 33), rng, 1)
    operator = block_sensing(33, int(rng.choice([5, 10, 10, 25])), 0).patch(x.shape[-2:])
    return measured(x, operator, rng, 0.2, 0.04)


def scanned(scene: Tensor, rng: np.random.Generator) -> Measured:
    x = scene[:1]
    operator = gsnr.KSpace(x.shape, random_kspace(rng, x.shape[-1]).copy(), real=rng.random() < 0.7)
    return measured(x, operator, rng, 0.2, 0.02)


def instruments(name: str, model: gsnr.Model) -> list[tuple[Instrument, float, float]]:
    """What a model is calibrated for, with how many passes over the training and the held-out pictures."""
    if name == "denoiser":
        # It alone restores a sampled picture that is too noisy for a predictor, or has none.
        sampled = [(downsampled(None, None, 0.7, 0.08), 0.4, 1), (mosaic(0.9, 0.08), 0.3, 1)]
        return [(blurred, 1.5, 3), (masked, 0.3, 1), (sensed, 0.3, 1), (scanned, 3, 10), *sampled]
    most = 0.15 * model.training["relative_noise"]
    if name == "bayer":
        return [(mosaic(0.15, most), 1, 2)]
    scale, kernel = model.operator["scale"], model.operator["kernel"]
    return [(downsampled(scale, kernel, 0.15, most), 1 if scale == 4 else 0.7, 1.5)]


def restored(cases: Iterable[Measured], model: gsnr.Model) -> Iterator[Case]:
    for truth, operator, y in cases:
        restorer = gsnr.Restorer(operator, model=model)
        yield Case(truth, restorer(y).image, restorer.prepare(y))


def calibrations(name: str, model: gsnr.Model, data: Path) -> dict:
    rng, bars = np.random.default_rng(0), {}
    for instrument, *passes in instruments(name, model):
        scanning = instrument is scanned
        splits = [split(data / folder) for folder in (["mri"] if scanning else ["natural", "lossless"])]
        parts = []
        for part, side in enumerate((FITTED_SIDE, HELD_OUT_SIDE)):
            files = [file for both in splits for file in both[part]]
            scenes = crops(files, passes[part], HELD_OUT_SIDE if scanning else side, rng)
            parts.append([instrument(scene, rng) for scene in scenes])
        bars |= calibrate(*(restored(cases, model) for cases in parts), parts[0][0][1])
    return bars


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds natural/, lossless/ and mri/")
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
