"""Quality and speed beside the peers, and what each part adds.

python benchmarks/quality.py DATA [SECTION ...]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import deepinv
import numpy as np
import torch
from cases import FOLDERS, SIDE, Case, load, whole_sets
from PIL import Image

import gsnr
from gsnr.linalg.krylov import QUICK

TRAINING_FREE = {"model": "none", "denoiser": "tv"}


def timed(function: Callable[[], object]) -> tuple[object, float]:
    start = time.perf_counter()
    result = function()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return result, time.perf_counter() - start


class FastPhysics(deepinv.physics.LinearPhysics):
    """Lends the peer our data step, which is quicker than its own iterative one."""

    def __init__(self, operator: gsnr.Operator) -> None:
        super().__init__(operator.forward, operator.backward)
        self.operator = operator

    def prox_l2(self, z, y, gamma, **_):
        return self.operator.data_prox(z, y, 1 / float(gamma), QUICK)


def ffdnet_seconds(name: str, case: Case, device: str = "cpu") -> float:
    """For one picture of deepinv's HQS around FFDNet, whose time does not depend on the weights."""
    steps, colour = {"block-cs": 150, "mri": 50}.get(name, 24), case.operator.space.channels == 3
    size = {"n_conv_layers": 12, "nf": 96, "img_channels": 3} if colour else {}
    network = (
        deepinv.models.FFDNet(**size, pretrained=None).eval().to(device, memory_format=torch.channels_last)
    )
    sigmas = np.geomspace(0.2, 0.01, steps)
    scene = case.operator.scene() if name == "blur" else None

    def denoise(x, sigma):
        even = torch.nn.functional.pad(x, (0, x.shape[-1] % 2, 0, x.shape[-2] % 2), "replicate")
        return network(even.contiguous(memory_format=torch.channels_last), sigma)[
            ..., : x.shape[-2], : x.shape[-1]
        ]

    solver = deepinv.optim.HQS(
        data_fidelity=deepinv.optim.L2(),
        prior=deepinv.optim.PnP(denoise),
        stepsize=(4 * (sigmas / 0.01) ** 2).tolist(),
        sigma_denoiser=sigmas.tolist(),
        max_iter=steps,
    )
    y = torch.from_numpy(case.measurements[0])[None].to(device)
    physics, y = FastPhysics(scene.operator if scene else case.operator), scene.extend(y) if scene else y
    with torch.no_grad():
        denoise(physics.A_adjoint(y), 0.1)
        return timed(lambda: solver(y, physics))[1]


def peer(data: Path) -> None:
    print("case         ours dB  ours s  peer s  ratio   (seconds a picture, set-up included)")
    for name in FOLDERS:
        case = load(data, name)
        gsnr.restore(case.measurements[0], case.operator, steps=1)  # the peer is warmed up too
        estimates, seconds = timed(load(data, name).restored)
        ours, theirs = seconds / len(case.truths), ffdnet_seconds(name, case)
        print(
            f"{name:<12}{case.psnr(estimates):8.2f}{ours:8.2f}{theirs:8.2f}{theirs / ours:7.1f}", flush=True
        )


def _table(data: Path, columns: dict[str, dict], names=FOLDERS, others: bool = False) -> None:
    print(f"{'case':<12}" + "".join(f"{title:>15}" for title in columns))
    for name in names:
        case = load(data, name, others=others)
        scores = (case.psnr(case.restored(**options)) for options in columns.values())
        print(f"{name:<12}" + "".join(f"{score:15.2f}" for score in scores), flush=True)


def parts(data: Path) -> None:
    columns = {
        "field mean": {"model": "none", "solver": "none"},
        "tv": TRAINING_FREE | {"term": False},
        "tv + term": TRAINING_FREE,
        "network": {"model": "none", "term": False},
        "predictor": {"solver": "none"},
        "default": {},
    }
    _table(data, columns)


def _timed_table(data: Path, columns: dict[str, dict], names=FOLDERS) -> None:
    print(f"{'dB, s':<12}" + "".join(f"{title:>15}" for title in columns))
    for name in names:
        case = load(data, name)
        gsnr.restore(case.measurements[0], case.operator, effort="fast")
        runs = (timed(partial(case.restored, **options)) for options in columns.values())
        cells = (f"{case.psnr(images):9.2f}{seconds / len(images):6.2f}" for images, seconds in runs)
        print(f"{name:<12}" + "".join(cells), flush=True)


def effort(data: Path, names=FOLDERS) -> None:
    _timed_table(data, {one: {"effort": one} for one in ("fast", "default", "best")}, names)


def term(data: Path, names=FOLDERS) -> None:
    """The same networks with no term, the grid's term, and the picture's own graph."""
    predicted = [name for name in names if name in ("sr-box", "sr-bicubic", "bayer")]
    own = {"own graph": {"graph": "own"}}
    # These predictors need no solver, and one brings the grid's term with it.
    _timed_table(data, {"no term": {}, "grid": {"solver": "admm"}} | own, predicted)
    columns = {"no term": {}, "grid": {"graph": "plate"}} | own | {"20 steps": {"steps": 20}}
    _timed_table(data, columns, [name for name in names if name not in predicted])


def sets(data: Path) -> None:
    """Whole test sets, scored as the papers on each task score them."""
    for name, (cases, measure) in whole_sets(data).items():
        scores = {
            one: np.mean([measure(case.restored(effort=one)[0], case.truths[0]) for case in cases])
            for one in ("default", "best")
        }
        print(f"{name:<12}" + "".join(f"{one:>9}{score:7.2f}" for one, score in scores.items()), flush=True)


def weights(data: Path) -> None:
    columns = {f"p = {p}n": {"modes": p} for p in (0.1, 0.3, 0.6)} | {
        "all, one γ": {"modes": None, "backend": "blocks"}
    }
    _table(data, columns | {"per mode": {}}, ("sr-box", "bayer"))


def others(data: Path) -> None:
    _table(data, {"tv + term": TRAINING_FREE, "default": {}}, others=True)


def interpolation(data: Path) -> None:
    from colour_demosaicing import demosaicing_CFA_Bayer_Malvar2004

    def bicubic(y):
        return np.stack(
            [Image.fromarray(plane).resize((SIDE, SIDE), Image.Resampling.BICUBIC) for plane in y]
        )

    def malvar(y):
        return demosaicing_CFA_Bayer_Malvar2004(y, "RGGB").transpose(2, 0, 1)

    print("case        folder      rival  training-free")
    for name, folder, rival in [
        ("sr-box", "cbsd68", bicubic),
        ("sr-bicubic", "cbsd68", bicubic),
        ("bayer", "cbsd68", malvar),
        ("bayer", "mcmaster", malvar),
    ]:
        case = load(data, name, folder)
        theirs, ours = case.psnr(map(rival, case.measurements)), case.psnr(case.restored(**TRAINING_FREE))
        print(f"{name:<12}{folder:<10}{theirs:7.2f}{ours:15.2f}", flush=True)


def deepinv_tv(case: Case, weight: float, steps: int, inner: dict) -> list[tuple[float, float]]:
    """The mean PSNR and the seconds a picture after each step of deepinv's FISTA with its TV prior."""
    y, truths, operator = torch.tensor(np.stack(case.measurements)), np.stack(case.truths), case.operator
    if isinstance(operator, gsnr.Blur):
        rim = len(operator.kernel) // 2
        physics = deepinv.physics.Blur(operator.kernel.float()[None, None], padding="valid", use_fft=True)
        start = torch.nn.functional.pad(y, (rim,) * 4, "replicate")
    else:
        rim, physics = (
            0,
            deepinv.physics.Inpainting(operator.shape, operator.known.value.float().expand(operator.shape)),
        )
        start = operator.initial_guess(y)  # a better start than its own
    trace, spent = [], []
    for one, first, truth in zip(y.split(1), start.split(1), truths, strict=True):
        prior, scores, seconds = deepinv.optim.TVPrior(), [], []
        prior.TVModel = deepinv.models.TVDenoiser(**inner)
        prox, clock = prior.prox, [time.perf_counter()]

        def watched(
            *arguments, prox=prox, clock=clock, scores=scores, seconds=seconds, truth=truth, **keywords
        ):
            x = prox(*arguments, **keywords)
            seconds.append(time.perf_counter() - clock[0])
            scores.append(gsnr.psnr(x[0, :, rim : rim + SIDE, rim : rim + SIDE], truth))
            clock[0] = time.perf_counter()
            return x

        prior.prox = watched
        solver = deepinv.optim.FISTA(
            deepinv.optim.L2(), prior, lambda_reg=weight, stepsize=1.0, max_iter=steps
        )
        with torch.no_grad():
            solver(one, physics, init=(first, first))
        trace.append(scores)
        spent.append(np.cumsum(seconds))
    return list(zip(np.mean(trace, 0), np.mean(spent, 0), strict=True))


def fewest_steps(case: Case, goal: float) -> str:
    """Our quickest run that scores `goal`."""
    for steps in range(1, 13):
        estimates, seconds = timed(partial(case.restored, steps=steps, **TRAINING_FREE))
        if case.psnr(estimates) >= goal:
            return f"{steps} steps of ours reach that in {seconds / len(case.truths):.3f} s"
    return "ours does not reach that"


def tv(data: Path) -> None:
    """The peer gets its best weight and step count, and is timed until it is within 0.05 dB of that."""
    candidates = {"blur": (4e-4, 8e-4, 1.6e-3), "inpaint": (2e-3, 6e-3, 1.5e-2)}
    inner_solvers = {"its own tau": {"n_it_max": 10}, "a tuned tau": {"tau": 0.5, "n_it_max": 8}}
    for name, weights in candidates.items():
        case = load(data, name)
        case.restored(steps=1, **TRAINING_FREE)  # the peer's first weight warms it up too
        estimates, seconds = timed(partial(case.restored, **TRAINING_FREE))
        print(f"{name}: ours {case.psnr(estimates):.2f} dB in {seconds / len(case.truths):.3f} s")
        for label, inner in inner_solvers.items():
            trace = max((deepinv_tv(case, weight, 80, inner) for weight in weights), key=max)
            best = max(trace)[0]
            theirs = next(spent for score, spent in trace if score > best - 0.05)
            print(
                f"  deepinv with {label}: {best:.2f} dB in {theirs:.3f} s;",
                fewest_steps(case, best),
                flush=True,
            )


if __name__ == "__main__":
    sections = {
        section.__name__: section
        for section in (peer, parts, effort, term, sets, weights, others, interpolation, tv)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="the folder that holds cbsd68, mcmaster, set11, mri, kernels and cs"
    )
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; by default all")
    arguments = parser.parse_args()
    for section in arguments.sections or sections:
        sections[section](arguments.data)
