"""Public functions beside those of deepinv and scikit-image that do the same job.

python benchmarks/functions.py
"""

import subprocess
import sys
import timeit
from functools import partial
from pathlib import Path

import deepinv
import numpy as np
import skimage
import torch

import gsnr

SIDES = (120, 1080)


def seconds(work) -> float:
    """The least of a few runs, or of just one if it is long."""
    first = timeit.timeit(work, number=1)
    return first if first > 1 else min(timeit.repeat(work, number=1, repeat=7 if first < 0.1 else 2))


def operator_jobs(x: torch.Tensor):
    shape, rng = x.shape[1:], np.random.default_rng(0)
    psf, known = torch.from_numpy(rng.random((15, 15))).float(), rng.random(shape[1:]) < 0.3
    mask, physics = torch.from_numpy(known).float(), deepinv.physics
    pairs = {
        "down-sampling": (gsnr.Downsample(shape, 4), physics.Downsampling(shape, "bicubic", 4)),
        "blur": (gsnr.Blur(shape, psf, "periodic"), physics.BlurFFT(shape, (psf / psf.sum())[None, None])),
        "mosaic": (gsnr.Bayer(shape), physics.Demosaicing(shape)),
        "mask": (gsnr.Mask(shape, known), physics.Inpainting(shape, mask.expand(shape))),
    }
    for name, (ours, theirs) in pairs.items():
        problem, y = gsnr.Problem(gsnr.Fidelity(ours, ours(x))), theirs.A(x)
        yield from _products(name, ours, x, theirs, x)
        yield f"{name}: prox", partial(problem.prox, x, 2.0), partial(theirs.prox_l2, x, y, 2.0)
    parts, ours, theirs = x[:, :2], gsnr.KSpace(shape[1:], known), physics.MRI(mask, (2, *shape[1:]))
    yield from _products("k-space", ours, torch.complex(parts[:, 0], parts[:, 1]), theirs, parts)


def _products(name: str, ours: gsnr.Operator, x: torch.Tensor, theirs, their_x: torch.Tensor):
    yield f"{name}: H, Hᵀ", lambda: ours.adjoint(ours(x)), lambda: theirs.A_adjoint(theirs.A(their_x))
    yield f"{name}: HᵀH", partial(ours.normal, x), partial(theirs.A_adjoint_A, their_x)


def picture_jobs(x: torch.Tensor):
    """Each peer is scikit-image's. Jobs whose results differ come with their PSNR."""
    clean, restoration = x[0].numpy(), skimage.restoration
    noisy = gsnr.simulate(clean, gsnr.Mask(clean.shape, np.ones(clean.shape[1:])), 0.05)
    batch = torch.from_numpy(noisy)[None]
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 0, "data_range": 1}
    yield (
        "psnr",
        lambda: gsnr.psnr(noisy, clean),
        lambda: skimage.metrics.peak_signal_noise_ratio(clean, noisy.clip(0, 1)),
    )
    yield (
        "ssim",
        lambda: gsnr.ssim(noisy, clean),
        lambda: skimage.metrics.structural_similarity(clean, noisy, **options),
    )
    yield (
        "tv",
        lambda: gsnr.TV()(batch, 0.05)[0].numpy(),
        lambda: restoration.denoise_tv_chambolle(noisy, 0.04, channel_axis=0),
    )
    yield (
        "wavelet",
        lambda: gsnr.Wavelet()(batch, 0.05)[0].numpy(),
        lambda: restoration.denoise_wavelet(
            noisy, 0.05, "db8", wavelet_levels=4, convert2ycbcr=True, channel_axis=0
        ),
    )
    known = np.random.default_rng(0).random(clean.shape[1:]) < 0.7
    mask = gsnr.Mask(clean.shape, known)
    yield (
        "filling 30% smoothly",
        lambda: gsnr.restore(mask(clean), mask, model="none", solver="none").image,
        lambda: restoration.inpaint_biharmonic(clean * known, ~known, channel_axis=0),
    )


def start_up() -> None:
    command = str(Path(sys.executable).with_name("gsnr"))
    for name, line in {
        "gsnr --help": [command, "--help"],
        "load gsnr.restore": [sys.executable, "-c", "import gsnr; gsnr.restore"],
        "import torch": [sys.executable, "-c", "import torch"],
        "import deepinv": [sys.executable, "-c", "import deepinv"],
    }.items():
        print(f"{name:<22}{seconds(partial(subprocess.run, line, capture_output=True, check=True)):6.2f} s")


if __name__ == "__main__":
    for side in SIDES:
        pixels = np.pad(skimage.data.chelsea()[90:], ((0, side), (0, side), (0, 0)), "symmetric")[
            :side, :side
        ]
        x = torch.from_numpy(pixels).permute(2, 0, 1)[None].contiguous() / 255
        print(f"\n3x{side}x{side}{'ours ms':>20}{'peer ms':>10}{'ratio':>7}")
        for name, ours, theirs in (*operator_jobs(x), *picture_jobs(x)):
            results = ours(), theirs()
            times = seconds(ours), seconds(theirs)
            scores = [
                f"{gsnr.psnr(result, x[0].numpy()):.2f} dB"
                for result in results
                if isinstance(result, np.ndarray)
            ]
            print(
                f"{name:<22}{1e3 * times[0]:9.2f}{1e3 * times[1]:10.2f}{times[1] / times[0]:7.1f}",
                *scores,
                flush=True,
            )
    start_up()
