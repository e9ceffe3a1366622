"""What null modes cost, against SciPy's eigsh and the FFT. Run: python benchmarks/modes.py [section ...]"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
import skimage.data
import torch

import gsnr

SHARE = 0.1  # p / n
GRID_BOUND = 8
clock = time.perf_counter


def seconds(work, repeats=1):
    """The least time of several runs."""
    times = []
    for _ in range(repeats):
        started = clock()
        work()
        times.append(clock() - started)
    return min(times)


def report(what, figure, target, met):
    print(f"{what:<58}{figure:<42}{target:<18}{'met' if met else 'MISSED'}", flush=True)
    return met


def box_modes(side):
    return gsnr.null_modes(gsnr.Downsample((side, side), 4, "box"), "4nn", SHARE)


def random_mask(side):
    return np.random.default_rng(0).random((side, side)) < 0.5


def eigsh_seconds(rows, side):
    """ARPACK on Pn L Pn + 8 Pr, which moves the measured directions away. H has orthonormal `rows`."""
    steps = scipy.sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(side - 1, side))
    laplacian = scipy.sparse.kronsum(steps.T @ steps, steps.T @ steps, "csr")
    rows, columns = rows.tocsr(), rows.T.tocsr()

    def shifted(x):
        seen = columns @ (rows @ x)
        smooth = laplacian @ (x - seen)
        return smooth - columns @ (rows @ smooth) + GRID_BOUND * seen

    operator = scipy.sparse.linalg.LinearOperator(laplacian.shape, shifted, dtype=float)
    start = np.random.default_rng(0).standard_normal(side**2)
    return seconds(
        lambda: scipy.sparse.linalg.eigsh(operator, round(SHARE * side**2), which="SA", v0=start, tol=1e-8)
    )


def against_eigsh(what, ours, theirs, least):
    figure = f"{theirs / ours:,.0f}x ({ours * 1e3:.1f} ms against {theirs:.1f} s)"
    return report(what, figure, f"at least {least}x", theirs / ours >= least)


def eigsh():
    means = scipy.sparse.kron(scipy.sparse.eye_array(16), np.full((1, 4), 0.5), "csr")
    ours, theirs = seconds(lambda: box_modes(64), 10), eigsh_seconds(scipy.sparse.kron(means, means), 64)
    yield against_eigsh("box x4, 64²: building the modes, against eigsh", ours, theirs, 300)


def growth():
    small, large = seconds(lambda: box_modes(512), 3), seconds(lambda: box_modes(2048), 3)
    yield report("box x4, 512²: building the modes", f"{small:.3f} s", "under 1 s", small < 1)
    figure = f"{large / small:.1f}x ({large:.2f} s)"
    yield report("box x4, 2048² against 512²", figure, "at most 20x", large / small <= 20)


def apply():
    for side in (512, 2048):
        modes, x = box_modes(side), torch.rand(side, side, generator=torch.Generator().manual_seed(0))
        ours = seconds(lambda modes=modes, x=x: modes.synthesize(modes.analyze(x)), 8)
        ffts = seconds(lambda x=x: torch.fft.ifft2(torch.fft.fft2(x)), 8)
        figure = f"{ours / ffts:.2f}x ({ours * 1e3:.1f} ms against {ffts * 1e3:.1f} ms)"
        yield report(
            f"box x4, {side}²: S then Sᵀ, against fft2 and ifft2", figure, "at most 2x", ours <= 2 * ffts
        )


def peak_gibibytes(side):
    modes = box_modes(side)
    modes.synthesize(modes.analyze(torch.ones(side, side)))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)


def memory():
    # A child inherits its parent's peak, so this section comes first, while the parent is small.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        peak = child.submit(peak_gibibytes, 4096).result()
    yield report("box x4, 4096²: peak memory to build and apply", f"{peak:.2f} GiB", "under 3 GiB", peak < 3)


def mask():
    known, x = random_mask(96), np.random.default_rng(1).random((96, 96))
    ours = seconds(lambda: gsnr.null_modes(gsnr.Mask(known.shape, known), "4nn", SHARE).project(x), 5)
    theirs = eigsh_seconds(scipy.sparse.eye_array(known.size, format="csr")[known.ravel()], 96)
    yield against_eigsh("random mask, 96²: set-up and one use, against eigsh", ours, theirs, 100)


def accuracy():
    shape, photographs = (48, 48), (skimage.data.camera(), skimage.data.astronaut().mean(-1))
    halved = np.stack(photographs)[:, :480, :480].reshape(2, 240, 2, 240, 2).mean((2, 4))
    crops = halved.reshape(2, 5, 48, 5, 48).swapaxes(2, 3).reshape(-1, *shape)
    crops -= crops.mean(0)
    operators = {
        "random mask": gsnr.Mask(shape, random_mask(48)),
        "Gaussian matrix": gsnr.Matrix(np.random.default_rng(0).standard_normal((230, 48**2)), shape),
        "Hadamard": gsnr.Hadamard(shape, 0.1),
    }
    for name, operator in operators.items():
        smooth, exact = (
            gsnr.null_modes(operator, "4nn", SHARE, "filter"),
            gsnr.null_modes(operator, "4nn", None, "dense"),
        )
        # The filter's true count is its trace: the sum of its gains on the exact modes.
        count, p = exact.analyze(smooth.project(exact.synthesize(np.ones(len(exact))))).sum(), len(smooth)
        yield report(
            f"{name}, 48²: the filter's count",
            f"{count:.1f} for p = {p}",
            "within 5%",
            abs(count / p - 1) <= 0.05,
        )
        energies = np.square(exact.analyze(crops)).sum(0)
        found, true = (
            np.vdot(crops, smooth.project(crops)) / energies.sum(),
            energies[:p].sum() / energies.sum(),
        )
        figure = f"{found:.4f} against {true:.4f}"
        yield report(f"{name}, 48²: the filter's coverage", figure, "within 0.02", abs(found - true) <= 0.02)


SECTIONS = {section.__name__: section for section in (memory, eigsh, growth, apply, mask, accuracy)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--cpu-time", action="store_true", help="count CPU seconds, for a busy machine")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"unknown section {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    clock = time.process_time if arguments.cpu_time else clock
    print(f"4-neighbour grid, p = {SHARE} n, {torch.get_num_threads()} threads")
    chosen = [section for name, section in SECTIONS.items() if name in (arguments.sections or SECTIONS)]
    results = [met for section in chosen for met in section()]
    sys.exit(not all(results))
