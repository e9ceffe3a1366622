"""Coverage, width and time of the error bars; and the time of `analyze` against a restoration's.

    python benchmarks/trust.py DATA [CASE ...] [--limit N] [--effort LEVEL]
    python benchmarks/trust.py DATA analyze

DATA holds `test` and `real`, as `references.py` reads them. Times are CPU seconds.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import cases
import numpy as np
from references import CASES

import gsnr
from gsnr.report import analysis_page

ROUND_OFF = 1e-6  # of the truth's peak


def timed[T](job: Callable[[], T]) -> tuple[T, float]:
    began = time.process_time()
    return job(), time.process_time() - began


def by_fifths(covered: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The counts of covered and of all values, in fifths of the range and of the sorted values."""
    cuts = np.linspace(truth.min(), truth.max(), 6)[1:-1], np.quantile(truth, [0.2, 0.4, 0.6, 0.8])
    bands = [np.searchsorted(edges, truth) for edges in cuts]
    return np.array([[np.bincount(band, weights, 5) for band in bands] for weights in (covered, None)])


def error_bars(name: str, arguments: argparse.Namespace) -> str:
    shares, widths, fifths, seconds, pooled = [], [], 0, [], []
    for example in islice(CASES[name](arguments.data), arguments.limit):
        restore = partial(
            gsnr.restore, example.y, example.operator, sensor=example.sensor, effort=arguments.effort
        )
        result, spent = timed(partial(restore, error_bars=True))
        # The plain one comes second, so what the first has cached counts against the bars.
        if len(seconds) < 2:
            seconds.append((spent, timed(restore)[1]))
        x, bars, truth = map(np.ravel, example.matched(result.image, result.error_bars, example.truth))
        errors = abs(x - truth)
        shares.append((covered := errors <= bars + ROUND_OFF * truth.max()).mean())
        widths.append((bars.mean(), np.quantile(errors, shares[-1])))
        pooled.append(errors)
        fifths = fifths + by_fifths(covered, truth)
    (ours, constant), least = np.mean(widths, 0), np.nanmin(np.divide(*fifths), 1)
    each = f"{np.mean(shares):.1%} | {min(shares):.0%} to {max(shares):.0%} | {least[0]:.0%}, {least[1]:.0%}"
    narrower = f"{ours / np.quantile(np.concatenate(pooled), np.mean(shares)):.2f}, {ours / constant:.2f}"
    return f"| {name} | {each} | {narrower} | {np.divide(*seconds[-1]):.1f} |"


def analysis(name: str, data: Path) -> str:
    """After a first restoration has loaded the weights. The analysis includes drawing its page."""
    case = cases.load(data / "test", name)
    restoring = min(timed(lambda: gsnr.restore(case.measurements[0], case.operator))[1] for _ in range(2))
    analysing = timed(lambda: analysis_page(gsnr.analyze(case.operator, np.stack(case.truths[:4]))))[1]
    return f"| {name} | {restoring:.2f} | {analysing:.2f} | {analysing / restoring:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", choices=[*CASES, "analyze"])
    parser.add_argument("--limit", type=int, help="pictures of each case")
    parser.add_argument("--effort", default="default")
    arguments = parser.parse_args()
    gsnr.restore(np.random.default_rng(0).random((32, 32)))  # loads the weights
    if names := [name for name in arguments.cases or CASES if name in CASES]:
        print("| Case | Covered | By picture | Worst fifth | Width | Time |\n" + "|---" * 6 + "|")
    for name in names:
        print(error_bars(name, arguments), flush=True)
    if "analyze" in arguments.cases:
        print("\n| Case | Restore, s | Analyze four, s | Ratio |\n" + "|---" * 4 + "|")
        for name in ("sr-bicubic", "bayer", "blur", "inpaint"):
            print(analysis(name, arguments.data), flush=True)


if __name__ == "__main__":
    main()
