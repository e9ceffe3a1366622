"""The generative solvers beside deepinv's. Run: python benchmarks/generative.py [section ...]

speed: the time of a step on the same network. saved: the steps that the GSNR term saves at equal quality.
cifar: DiffPIR against the pseudo-inverse. The last two read the pictures in --cifar.
"""

import argparse
import copy
import sys
import time
from collections import deque
from pathlib import Path

import skimage.data
import torch

import gsnr
from gsnr.cli.pictures import read_pictures
from gsnr.evaluation.experiments.pictures import square
from gsnr.solvers.diffusion import DPS, DiffPIR
from gsnr.solvers.dip import DIP
from gsnr.solvers.pipelines import load_prior

MODEL = "google/ddpm-cifar10-32"
BOX = gsnr.Downsample((3, 32, 32), 2, "box")
LADDERS = {"diffpir": (2, 3, 5, 10, 20), "dps": (3, 6, 12, 25, 50), "dip": (20, 40, 75, 150, 300, 600)}
TIE = 0.05  # dB


def seconds_a_step(solve, steps, clock):
    """From the difference between a long run and a short one, so that neither's set-up counts."""

    def least(count):
        times = []
        for _ in range(3):
            began = clock()
            solve(count)
            times.append(clock() - began)
        return min(times)

    return (least(2 + steps) - least(2)) / steps


class Fixed(torch.nn.Module):
    """A network together with its input."""

    def __init__(self, network, code):
        super().__init__()
        self.network, self.code = copy.deepcopy(network), code

    def forward(self):
        return self.network(self.code)


def speed(arguments):
    import deepinv

    x = square(skimage.data.astronaut().transpose(2, 0, 1) / 255, 32)[None]
    y, prior, code = BOX(x), load_prior(MODEL), (64, 4, 4)
    problem = gsnr.Problem(gsnr.Fidelity(BOX, y), variance=1e-4)
    box = torch.nn.functional.pad(torch.full((1, 1, 2, 2), 0.25), (0, 1, 0, 1))  # it needs odd sides
    physics = deepinv.physics.Downsampling((3, 32, 32), box, 2)
    denoiser, measured = deepinv.models.DiffusersDenoiserWrapper(MODEL).requires_grad_(False), physics.A(x)
    decoder = deepinv.models.ConvDecoder((3, 32, 32), code[1:], channels=code[0])

    def ours(solver):
        deque(solver(problem, x), 0)

    pairs = {
        "DPS": (
            lambda n: ours(DPS(prior, n)),
            lambda n: deepinv.sampling.DPS(denoiser, num_steps=n, dtype=torch.float32)(measured, physics),
        ),
        "DiffPIR": (
            lambda n: ours(DiffPIR(prior, n)),
            lambda n: deepinv.sampling.DiffPIR(denoiser, deepinv.optim.L2(), max_iter=n)(measured, physics),
        ),
        "DIP": (
            lambda n: ours(DIP(n, network=lambda *_: Fixed(decoder, torch.randn(1, *code)))),
            lambda n: deepinv.models.DeepImagePrior(copy.deepcopy(decoder), code, n)(measured, physics),
        ),
    }
    clock, met = time.process_time if arguments.cpu_time else time.perf_counter, True
    for name, pair in pairs.items():
        steps = arguments.steps * (10 if name == "DIP" else 1)
        mine, theirs = (1000 * seconds_a_step(solve, steps, clock) for solve in pair)
        print(f"{name:<8} {mine:7.1f} ms, deepinv {theirs:7.1f} ms  {'met' if mine <= theirs else 'MISSED'}")
        met &= mine <= theirs
    return met


def saved(arguments):
    """PSNR on a ladder of step counts, up to the first that reaches the plain solver's best."""
    pictures = list(read_pictures(arguments.cifar).values())[: arguments.pictures]
    print(
        f"the trained predictor alone: {gsnr.evaluate(pictures, BOX, 'predictor').mean('predictor'):.2f} dB"
    )
    for solver, ladder in LADDERS.items():

        def psnr(steps, solver=solver, **options):
            options |= {"solver": solver, "steps": steps, "diffusion_model": MODEL}
            return gsnr.evaluate(pictures, BOX, "gsnr", **options).mean("gsnr")

        plain = {steps: psnr(steps, model="none", term=False) for steps in ladder}
        best = max(plain.values()) - TIE
        for words, model in (("plain", None), ("training-free term", "none"), ("default term", "auto")):
            print(f"{solver:<8}{words:<20}", end="")
            for steps in ladder:
                score = plain[steps] if model is None else psnr(steps, model=model)
                print(f"{steps}: {score:.2f}", end="  ", flush=True)
                if score >= best:
                    break
            print("reached" if score >= best else "not reached")
    return True


def cifar(arguments):
    pictures = list(read_pictures(arguments.cifar).values())
    scores = gsnr.evaluate(pictures, BOX, ["pinv", "diffpir"], steps=20, diffusion_model=MODEL)
    gain = scores.mean("diffpir") - scores.mean("pinv")
    print(f"{scores}\nDiffPIR gains {gain:.2f} dB  {'met' if gain >= 1.5 else 'MISSED'}")
    return gain >= 1.5


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", help="speed, saved or cifar; by default all that have their pictures"
    )
    parser.add_argument("--cifar", type=Path, help="a folder of CIFAR-10 pictures, for saved and cifar")
    parser.add_argument("--steps", type=int, default=10, help="that are timed")
    parser.add_argument("--pictures", type=int, default=10, help="for the section saved")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    given, sections = parser.parse_args(), {"speed": speed, "saved": saved, "cifar": cifar}
    names = given.sections or (list(sections) if given.cifar else ["speed"])
    if not given.cifar and names != ["speed"]:
        parser.error("saved and cifar need --cifar")
    met = [sections[name](given) for name in names]
    sys.exit(not all(met))
