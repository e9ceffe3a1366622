"""Coverage of the error bars on test photographs, and the time of `analyze` against a restoration's.

python benchmarks/trust.py TEST_DATA [--only CASE ...] [--limit N] [--side PIXELS] [--weights FOLDER]
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import gsnr
import gsnr.files
from gsnr.report import analysis_page

Measured = tuple[np.ndarray, gsnr.Operator, np.ndarray]

# name: the shipped model that holds the calibration, and the test sets
CASES = {
    "x2": ("x2-bicubic", ["set5", "cbsd68"]),
    "x3": ("x3-bicubic", ["set5", "cbsd68"]),
    "x4": ("x4-bicubic", ["set5", "cbsd68"]),
    "x4-box": ("x4-box", ["set5", "cbsd68"]),
    "bayer": ("bayer", ["mcmaster", "cbsd68"]),
    "shake": ("denoiser", ["set5", "cbsd68"]),
    "gaussian": ("denoiser", ["set5", "cbsd68"]),
    "missing": ("denoiser", ["set5"]),
    "blocks": ("denoiser", ["set11"]),
    "kspace": ("denoiser", ["mri"]),
}


def eight_bit(x: np.ndarray) -> np.ndarray:
    return (x.clip(0, 1) * 255).round() / 255


def pictures(folder: Path, limit: int | None, side: int | None) -> Iterator[np.ndarray]:
    files = sorted(folder.glob("*.png"))
    for file in files[:: max(1, len(files) // (limit or len(files)))][:limit]:
        x = np.atleast_3d(np.asarray(Image.open(file), np.float32)).transpose(2, 0, 1) / 255
        top, left = (max(0, size - (side or size)) // 2 for size in x.shape[1:])
        yield x[:, top:, left:][:, :side, :side]


def cropped(x: np.ndarray, multiple: int) -> np.ndarray:
    return x[:, : x.shape[1] // multiple * multiple, : x.shape[2] // multiple * multiple]


def measured(case: str, x: np.ndarray, index: int, data: Path) -> Measured:
    """Blur has noise of 0.01 and is cut from a larger scene. Pictures are rounded to 8 bits."""
    if case in ("shake", "gaussian"):
        taps = np.exp(-(np.arange(-6, 7) ** 2) / (2 * 1.6**2))
        psf = np.load(data / "kernels/Levin09.npz")[f"k{index % 8 + 1}"]
        psf = psf if case == "shake" else np.outer(taps, taps)
        frame = (slice(None), *(slice(size // 2, -(size // 2)) for size in psf.shape))
        y = eight_bit(gsnr.simulate(x, gsnr.Blur(x.shape, psf), 0.01, index)[frame])
        return x[frame], gsnr.Blur(y.shape, psf), y
    if case == "blocks":
        x = cropped(x[:1], 33)
        operator = gsnr.Matrix(gsnr.files.read_matrix(data / "cs/phi_0_10_1089.mat"), x.shape, 33)
        return x, operator, operator(x)
    if case == "kspace":
        sampled = np.fft.fftshift(gsnr.files.read_array(data / "mri/mask_20.mat"))
        operator = gsnr.KSpace(x[:1].shape, sampled, real=True)
        return x[:1], operator, operator(x[:1])
    if case == "missing":
        operator = gsnr.Mask(x.shape, np.random.default_rng(index).random(x.shape[1:]) < 0.3)
    elif case == "bayer":
        operator = gsnr.Bayer(x.shape)
    else:
        x = cropped(x, int(case[1]))
        operator = gsnr.Downsample(x.shape, int(case[1]), "box" if "box" in case else "bicubic")
    return x, operator, eight_bit(operator(x))


def error_bars(case: str, name: str, arguments: argparse.Namespace) -> str:
    model = arguments.weights / f"{CASES[case][0]}.safetensors" if arguments.weights else "auto"
    rows, side = [], None if case == "kspace" else arguments.side
    for index, picture in enumerate(pictures(arguments.data / name, arguments.limit, side)):
        x, operator, y = measured(case, picture, index, arguments.data)
        result = gsnr.restore(y, operator, model=model, error_bars=True)
        error, width = np.abs(result.image - x).ravel(), result.error_bars.ravel()
        rows.append([(error <= width).mean(), np.corrcoef(error, width)[0, 1], width.mean()])
    covered, correlation, width = np.transpose(rows)
    spread = f"{covered.min():.1%} to {covered.max():.1%}"
    means = f"{covered.mean():.1%} | {spread} | {correlation.mean():.2f} | {255 * width.mean():.1f}"
    return f"| {case} | {name} ({len(rows)}) | {means} |"


def seconds(job: Callable[[], object], clock: Callable[[], float]) -> float:
    began = clock()
    job()
    return clock() - began


def speed(case: str, arguments: argparse.Namespace) -> str:
    """Both after a first restoration has loaded the weights. The analysis includes drawing its page."""
    whole = [
        np.pad(x, [(0, 0), (0, 60), (0, 60)], "reflect")
        for x in pictures(arguments.data / "mcmaster", 4, None)
    ]
    psf_side = len(np.load(arguments.data / "kernels/Levin09.npz")["k1"]) // 2 * 2 if case == "shake" else 0
    cases = [measured(case, x[:, : 512 + psf_side, : 512 + psf_side], 0, arguments.data) for x in whole]
    _, operator, y = cases[0]
    clock = time.process_time if arguments.cpu else time.perf_counter
    restoring = min(seconds(lambda: gsnr.restore(y, operator), clock) for _ in range(2))
    truths = np.stack([x for x, *_ in cases])
    analysing = seconds(lambda: analysis_page(gsnr.analyze(operator, truths)), clock)
    return f"| {case} | {restoring:.2f} | {analysing:.2f} | {analysing / restoring:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="*", choices=[*CASES, "speed"], default=[*CASES, "speed"])
    parser.add_argument("--limit", type=int, help="pictures from each set")
    parser.add_argument("--side", type=int, help="use only the middle of each picture")
    parser.add_argument("--weights", type=Path, help="a folder of models to use instead of the shipped ones")
    parser.add_argument("--cpu", action="store_true", help="compare CPU seconds, for a busy machine")
    arguments = parser.parse_args()
    print(
        "| Case | Pictures | Covered | By picture | Correlation | Mean half-width, of 255 |\n"
        + "|---" * 6
        + "|"
    )
    for case in (case for case in arguments.only if case in CASES):
        for name in CASES[case][1]:
            print(error_bars(case, name, arguments), flush=True)
    if "speed" in arguments.only:
        print("\n| 512² | Restore, s | Analyze four, s | Ratio |\n" + "|---" * 4 + "|")
        for case in ("x2", "x4", "bayer", "shake", "missing"):
            print(speed(case, arguments), flush=True)


if __name__ == "__main__":
    main()
