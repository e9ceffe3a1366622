"""Run the GPU tests, and time gsnr beside deepinv's HQS around FFDNet on the card. It needs no data.

python benchmarks/gpu.py
"""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import skimage.data
import skimage.transform
import torch

SIDES = (256, 2048)
REPEATS = 3


def time_beside_deepinv(side: int) -> None:
    from cases import Case
    from quality import ffdnet_seconds, timed

    import gsnr

    x = np.float32(skimage.transform.resize(skimage.data.astronaut(), (side, side), 3).transpose(2, 0, 1))
    chance = np.random.default_rng(0).random((side, side))
    frequency = np.hypot(*np.indices((side, side)) / side - 0.5)
    instruments = {
        "sr-bicubic": (x, gsnr.Downsample(x.shape, 4), 0.0),
        "bayer": (x, gsnr.Bayer(x.shape), 0.0),
        "blur": (x, gsnr.Blur(x.shape, np.eye(15)), 0.01),
        "inpaint": (x, gsnr.Mask(x.shape, chance < 0.3), 0.0),
        "mri": (x[1:2], gsnr.KSpace(x[1:2].shape, chance < 0.06 / (frequency + 1e-9), real=True), 0.0),
    }
    for name, (truth, operator, noise) in instruments.items():
        y = gsnr.simulate(truth, operator, noise)
        restore = partial(gsnr.Restorer(operator), torch.from_numpy(y).cuda())
        runs = [timed(restore) for _ in range(REPEATS)]
        ours = min(seconds for _, seconds in runs)
        theirs = min(ffdnet_seconds(name, Case(operator, [truth], [y]), "cuda") for _ in range(REPEATS))
        score = gsnr.psnr(runs[0][0].image, truth)
        print(f"{name:<12}{side:6}{score:9.2f}{ours:8.3f}{theirs:8.3f}{theirs / ours:7.1f}", flush=True)


if __name__ == "__main__":
    if not torch.cuda.is_available():
        print("torch finds no CUDA GPU here, so nothing was tested or timed")
        sys.exit()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    tests = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-n", "4", "-k", "gpu or cuda"]
    status = subprocess.run(tests, cwd=Path(__file__).parents[1]).returncode
    print("case          side  ours dB  ours s  peer s  ratio   (the best of three runs)")
    for side in SIDES:
        time_beside_deepinv(side)
    sys.exit(status)
