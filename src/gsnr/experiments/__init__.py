"""The experiments of the GSNR paper and of the slides on plug-and-play recovery, at any size."""

from collections.abc import Callable

from gsnr.experiments.comparisons import COMPARISONS
from gsnr.experiments.lab import Lab, Outcome
from gsnr.experiments.measurements import cost, coverage
from gsnr.experiments.sizes import FULL, SMALL, Size

EXPERIMENTS: dict[str, Callable[..., Outcome]] = {**COMPARISONS, "table6": cost, "coverage": coverage}

__all__ = ["EXPERIMENTS", "FULL", "SMALL", "Lab", "Outcome", "Size"]
