"""Validate the trained networks on the held-out pictures, and write them into the package.

python recipes/publish.py DATA WORK [--only NAME ...]
"""

import argparse
from pathlib import Path

import torch
from runner import load_weights
from shipped import STAGES
from sources import photographs, read
from tasks import MOST_NOISE

import gsnr
from gsnr.training.validation import Crops, tuned

WEIGHTS = Path(gsnr.__file__).parent / "weights"
NAMES = [name for name in STAGES if name != "gaussian"]
LICENCE = "CC-BY-4.0"
# Measurements that form a picture need fewer steps than those that mix distant pixels.
SOLVER_STEPS = {"local": 4, "global": 8}
_SHAPE = (3, 192, 192)


def published(name: str, data: Path, work: Path) -> gsnr.Model:
    network = load_weights(STAGES[name].network(), work / f"{name}.safetensors").requires_grad_(False).eval()
    about = {"name": f"built-in {name}", "licence": LICENCE, "after": STAGES[name].after}
    if name == "denoiser":
        return gsnr.Model("ar", network, training=about | {"solver_steps": SOLVER_STEPS})
    operator = gsnr.Bayer(_SHAPE) if name == "bayer" else gsnr.Downsample(_SHAPE, int(name[1]), name[3:])
    about |= {"symmetries": [0], "relative_noise": MOST_NOISE / 0.2}
    pictures = [torch.from_numpy(read(file)).permute(2, 0, 1) for file in photographs(data)[1]]
    model = gsnr.Model("predictor", network, operator.settings(), {"a": 0.1}, about)
    return tuned(model, Crops.of(pictures, operator, (0, 0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    given = parser.parse_args()
    for name in given.only:  # the denoiser goes first, as a predictor is validated with it
        published(name, given.data, given.work).save(
            WEIGHTS / f"{name}.safetensors", overwrite=True, half=True
        )


if __name__ == "__main__":
    main()
