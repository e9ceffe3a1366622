"""Train the shipped weights, validate them and write them into the package.

    python recipes/shipped.py DATA WORK [--only STAGE ...]
    python recipes/calibrate.py DATA

DATA holds the folders natural, lossless and mri. WORK keeps each stage's weights, so a rerun goes on from
where the last one stopped.
"""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import safetensors.torch
import torch
from instruments import SIDE, Instruments
from pictures import GreyPictures, Photographs, as_tensor, dyed, split
from PIL import Image

import gsnr
from gsnr.linalg.contexts import seeded
from gsnr.linalg.hardware import pick_device
from gsnr.networks.compact import CompactNet
from gsnr.training import losses
from gsnr.training.examples import uniform
from gsnr.training.loop import Budget, Checkpoint, Loss, fit
from gsnr.training.validation import Crops, tuned

WEIGHTS = Path(gsnr.__file__).parent / "weights"
MOST_NOISE = 0.012  # for a predictor, at a contrast of 0.2; above it the denoiser alone does better
DEVICE = pick_device(None)
photographs = cache(Photographs)


@dataclass(frozen=True)
class Stage:
    network: Callable[[], CompactNet]
    loss: Callable[[CompactNet, Path], Loss]
    steps: int
    rate: float
    after: str | None = None  # the stage whose weights it starts from, as far as they fit
    operator: gsnr.Operator | None = None
    symmetries: int = 1


def gaussian_noise(network: CompactNet, data: Path) -> Loss:
    colour = photographs(data, (1.0, 0.7), 150, 0)
    grey = GreyPictures(data, colour)
    in_colour = losses.denoiser_loss(network, lambda generator: colour.draw(8, SIDE, generator).to(DEVICE))
    in_grey = losses.denoiser_loss(network, lambda generator: grey.draw(4, SIDE, generator).to(DEVICE))
    return lambda generator: 2 * in_colour(generator) + in_grey(generator)


def inside_the_solver(network: CompactNet, data: Path) -> Loss:
    colour = photographs(data, (1.0, 1.0, 0.7), 300, 300)
    grey = GreyPictures(data, colour)

    def plain(generator: torch.Generator) -> torch.Tensor:
        return (colour if uniform(generator, 0, 1) < 0.7 else grey).draw(3, SIDE, generator).to(DEVICE)

    return losses.solver_loss(gsnr.Model("ar", network), Instruments(colour, grey, DEVICE), plain)


def as_predictor(network: CompactNet) -> gsnr.Model:
    return gsnr.Model("predictor", network, graph={"a": 0.1}, training={"symmetries": [0]})


def mosaics(pictures: tuple, dye: bool, noisy: float) -> Callable[[CompactNet, Path], Loss]:
    def loss(network: CompactNet, data: Path) -> Loss:
        def draw(generator: torch.Generator) -> losses.Batch:
            x = photographs(data, *pictures).draw(10, MOSAIC.shape[-1], generator, 0.4 if dye else 0.6)
            return measured(dyed(x, generator) if dye else x, MOSAIC, noisy, generator)

        return losses.predictor_loss(as_predictor(network), draw)

    return loss


def reductions(
    operator: gsnr.Operator, pictures: tuple, count: int, noisy: float
) -> Callable[[CompactNet, Path], Loss]:
    def loss(network: CompactNet, data: Path) -> Loss:
        def draw(generator: torch.Generator) -> losses.Batch:
            x = photographs(data, *pictures).draw(count, operator.shape[-1], generator)
            x[0] = x[0].mean(0) / math.sqrt(3)  # a grey picture, as the network is shown one
            batch = measured(x, operator, noisy, generator)
            y = batch.y + (torch.rand(batch.y.shape, generator=generator).to(DEVICE) - 0.5) / 255
            y[0] = operator.forward(batch.truth[:1])[0, 0].lerp(y[0, 0], 1 / math.sqrt(3))
            return replace(batch, y=y)

        return losses.predictor_loss(as_predictor(network), draw)

    return loss


def measured(
    x: torch.Tensor, operator: gsnr.Operator, noisy: float, generator: torch.Generator
) -> losses.Batch:
    """A share `noisy` of the batches has noise."""
    noise = MOST_NOISE * uniform(generator, 0, 1) ** 1.5 * (uniform(generator, 0, 1) < noisy)
    return losses.Batch.measured(x.to(DEVICE), operator, noise, generator)


def upscaler(
    scale: int, kernel: str, steps: int, rate: float, after: str | None, final: bool = False
) -> Stage:
    """The `final` stages of ×4 add two blocks, and see larger patches of mostly unreduced photographs."""
    side, count, noisy = (32, 10, 0.12) if final else (24, 14 if scale == 4 else 12, 0.25)
    operator = gsnr.Downsample((3, side * scale, side * scale), scale, kernel)
    loss = reductions(operator, NATIVE if final else MIXED, count, noisy)
    symmetries = {2: 2, 3: 4, 4: 8}[scale]  # about the same cost for each pixel of the result
    return Stage(
        partial(CompactNet, scale, (64,), (10 if final else 8,)),
        loss,
        steps,
        rate,
        after,
        operator,
        symmetries,
    )


# The arguments of Photographs: reductions, dead-leaves pictures, woven pictures, copies of the lossless ones.
MIXED, NATIVE = ((1.0, 0.8), 300, 60), ((1.0, 1.0, 0.85), 200, 60)
REDUCED, COLOURFUL = ((0.75, 0.5), 200, 60), ((0.55, 0.4), 150, 40, 6)
MOSAIC = gsnr.Bayer((3, 68, 68))
DENOISER = partial(CompactNet, 2, (64, 96, 128), (1, 1, 2), remembers=True)
DEMOSAICER = partial(CompactNet, 2, (64, 96), (2, 1))
STAGES = {
    "gaussian": Stage(DENOISER, gaussian_noise, 20_000, 4e-3),
    "denoiser": Stage(DENOISER, inside_the_solver, 13_000, 1e-3, "gaussian"),
    "demosaicing": Stage(DEMOSAICER, mosaics(REDUCED, False, 0.25), 7000, 4e-3),
    "bayer": Stage(DEMOSAICER, mosaics(COLOURFUL, True, 0.15), 6000, 2e-3, "demosaicing", MOSAIC, 8),
    "upscaling": upscaler(4, "bicubic", 11_000, 4e-3, None),
    "box-upscaling": upscaler(4, "box", 2500, 2e-3, "upscaling"),
    "x3-bicubic": upscaler(3, "bicubic", 2000, 2.5e-3, "upscaling"),
    "x3-box": upscaler(3, "box", 800, 1.5e-3, "x3-bicubic"),
    "x2-bicubic": upscaler(2, "bicubic", 2000, 2.5e-3, "x3-bicubic"),
    "x2-box": upscaler(2, "box", 800, 1.5e-3, "x2-bicubic"),
    "x4-box": upscaler(4, "box", 5000, 1.5e-3, "box-upscaling", final=True),
    "x4-bicubic": upscaler(4, "bicubic", 1500, 7e-4, "x4-box", final=True),
}
STEPPING_STONES = ("gaussian", "demosaicing", "upscaling", "box-upscaling")


def loaded(stage: Stage, file: Path | None) -> CompactNet:
    """The stage's network with every weight of `file` that fits. A new block starts as no change."""
    with seeded(0):
        network = stage.network()
    if file is not None:
        own, saved = network.state_dict(), safetensors.torch.load_file(file)
        weights = {name: 0 * value for name, value in own.items() if name.endswith("second.weight")}
        weights |= {
            name: value for name, value in saved.items() if name in own and value.shape == own[name].shape
        }
        network.load_state_dict(weights, strict=False)
    return network


def train(name: str, data: Path, work: Path) -> None:
    stage = STAGES[name]
    network = loaded(stage, stage.after and work / f"{stage.after}.safetensors").to(DEVICE)
    fit(
        network,
        stage.loss(network, data),
        Budget(steps=stage.steps),
        rate=stage.rate,
        seed=int(stage.after is not None),
        checkpoint=Checkpoint(work / f"{name}.checkpoint"),
        progress=lambda record: None if record.steps % 1000 else print(name, record, flush=True),
    )
    weights = {key: value.cpu().contiguous() for key, value in network.state_dict().items()}
    safetensors.torch.save_file(weights, work / f"{name}.safetensors")


def publish(name: str, data: Path, work: Path) -> None:
    stage = STAGES[name]
    network = loaded(stage, work / f"{name}.safetensors").requires_grad_(False)
    about = {"name": f"built-in {name}", "steps": stage.steps, "after": stage.after}
    model = gsnr.Model("ar", network, training=about)
    if stage.operator is not None:
        about |= {"symmetries": list(range(stage.symmetries)), "relative_noise": MOST_NOISE / 0.2}
        pictures = [
            as_tensor(Image.open(file), 1.0 if stage.operator.structure.channelwise else 0.6).float()
            for file in split(data / "natural")[1][::3]
        ]
        model = gsnr.Model("predictor", network, stage.operator.settings(), {"a": 0.1}, about)
        model = tuned(model, Crops.of(pictures, stage.operator, (0, 0), 144))
    model.save(WEIGHTS / f"{name}.safetensors", overwrite=True, half=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+", choices=STAGES, default=STAGES)
    arguments = parser.parse_args()
    arguments.work.mkdir(exist_ok=True)
    for chosen in arguments.only:
        if not (arguments.work / f"{chosen}.safetensors").exists():
            train(chosen, arguments.data, arguments.work)
        if chosen not in STEPPING_STONES:
            publish(chosen, arguments.data, arguments.work)
