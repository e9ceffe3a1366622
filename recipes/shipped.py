"""Train the shipped weights from scratch.

    python recipes/shipped.py DATA WORK
    python recipes/publish.py DATA WORK

docs/recipe.md says what DATA holds. WORK keeps the checkpoints, from which a rerun goes on.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import tasks
from bank import Bank
from runner import Stage, train
from sources import training_pictures

from gsnr.linalg.hardware import pick_device
from gsnr.networks.compact import CompactNet

DENOISER = partial(CompactNet, 2, (48, 80, 128), (1, 1, 2), remembers=True, wide=True)
DEMOSAICER = partial(CompactNet, 2, (64, 96), (2, 1), wide=True)


def upscaler(scale: int, kernel: str, seconds: float, rate: float, after: str | None) -> Stage:
    network = partial(CompactNet, scale, (64, 96), {2: (1, 3), 3: (3, 3), 4: (5, 3)}[scale], wide=True)
    return Stage(network, partial(tasks.upscaling, scale, kernel), 32 * 48**2, seconds, rate, after)


# The seconds are those of an H100.
STAGES = {
    "gaussian": Stage(DENOISER, lambda *given: tasks.Denoising(*given).alone(), 64 * 96**2, 45, 3e-3),
    "denoiser": Stage(
        DENOISER, lambda *given: tasks.Solving(*given).inside(), 40 * 96**2, 345, 1.5e-3, "gaussian"
    ),
    "x4-bicubic": upscaler(4, "bicubic", 150, 2.5e-3, None),
    "x4-box": upscaler(4, "box", 25, 8e-4, "x4-bicubic"),
    "bayer": Stage(DEMOSAICER, tasks.demosaicing, 128 * 56**2, 100, 2.5e-3),
    "x3-bicubic": upscaler(3, "bicubic", 35, 2e-3, "x4-bicubic"),
    "x3-box": upscaler(3, "box", 12, 8e-4, "x3-bicubic"),
    "x2-bicubic": upscaler(2, "bicubic", 45, 2e-3, "x3-bicubic"),
    "x2-box": upscaler(2, "box", 12, 8e-4, "x2-bicubic"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--time", type=float, default=1.0, help="a factor on the length of every stage")
    parser.add_argument("--batch", type=float, default=1.0, help="a factor on the size of every batch")
    parser.add_argument("--every", type=int, default=1, help="use one picture in so many, for a trial")
    parser.add_argument("--only", nargs="+", choices=STAGES, default=STAGES, help="the stages to train")
    parser.add_argument("--device", help="by default a GPU if there is one")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    bank = Bank(training_pictures(given.data, given.every), pick_device(given.device))
    for name, stage in ((name, stage) for name, stage in STAGES.items() if name in given.only):
        scaled = replace(stage, seconds=given.time * stage.seconds, pixels=round(given.batch * stage.pixels))
        train(name, scaled, bank, given.work)


if __name__ == "__main__":
    main()
