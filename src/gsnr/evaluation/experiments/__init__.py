"""The experiments of the GSNR paper and of the slides on plug-and-play recovery, at any size."""

from collections.abc import Callable

from gsnr.evaluation.experiments.comparisons import COMPARISONS
from gsnr.evaluation.experiments.measurements import cost, coverage
from gsnr.evaluation.experiments.sizes import FULL, SMALL, Size
from gsnr.evaluation.experiments.study import Findings, Study

EXPERIMENTS: dict[str, Callable[..., Findings]] = {**COMPARISONS, "table6": cost, "coverage": coverage}

__all__ = ["EXPERIMENTS", "FULL", "SMALL", "Findings", "Size", "Study"]
