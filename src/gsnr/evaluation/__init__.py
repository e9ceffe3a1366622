"""Scoring restorations of true pictures, beside other methods."""

from gsnr.evaluation.compare import Evaluation, evaluate
from gsnr.evaluation.methods import METHODS
from gsnr.evaluation.training import Training

__all__ = ["METHODS", "Evaluation", "Training", "evaluate"]
