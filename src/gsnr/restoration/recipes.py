"""The one table from a situation to what is done in it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from gsnr.objective.fidelity import Levels
from gsnr.operators.base import Operator
from gsnr.restoration.schedules import (
    Schedule,
    deconvolving,
    denoising,
    descending,
    learned,
    projecting,
    refining,
    thresholding,
    unfolding,
)
from gsnr.restoration.settings import GENERATIVE_SOLVERS


@dataclass(frozen=True)
class Situation:
    solver: str  # its name, or "own" for an object
    penalty: str
    classic: bool  # the denoiser is TV or wavelets
    trained_inside: bool  # the denoiser was trained inside the default solver
    errors: dict[str, Any]  # a trained predictor's validated errors, if the term may use them
    only_noise: bool  # the measurements are the picture with white noise, and no steps were asked for
    operator: Operator
    emission: bool = False  # the measurements are photon counts from a blurred volume

    @property
    def diagonal(self) -> bool:
        """Whether each frequency is seen or not, so that the Gaussian field predicts only zeros."""
        blocks = self.operator.surrogate.blocks
        return self.operator.structure.kspace or (blocks is not None and blocks.index.shape[1] == 1)


@dataclass(frozen=True)
class Recipe:
    """`smooths` says whether it gains from the graph penalty where no trained predictor is trusted."""

    when: str
    applies: Callable[[Situation], object]
    does: str
    schedule: Callable[[Operator, Levels, str], Schedule]
    smooths: bool = False
    unrolled: bool = False
    once: bool = False
    accelerated: bool = False


RECIPES = (
    Recipe("`none`", lambda s: s.solver == "none", "The prediction alone", learned),
    Recipe("A solver object", lambda s: s.solver == "own", "Its own steps", descending),
    Recipe("`dps`", lambda s: s.solver == "dps", "A loose data fit", partial(descending, slack=0.12), True),
    Recipe(
        "`dip` after a trusted predictor",
        lambda s: s.solver == "dip" and s.penalty == "conditional" and s.errors.get("trust"),
        "A very loose data fit",
        partial(descending, slack=1.2),
    ),
    Recipe(
        "Other generative solvers", lambda s: s.solver in GENERATIVE_SOLVERS, "Their steps", descending, True
    ),
    Recipe(
        "`auto` with TV or wavelets, on blur, k-space or a sinogram",
        lambda s: s.classic and s.solver == "auto" and (s.diagonal or s.operator.structure.rays),
        "ADMM at one threshold",
        thresholding,
    ),
    Recipe("TV or wavelets", lambda s: s.classic, "Thresholds that suit the solver", thresholding, True),
    Recipe(
        "`auto` after a predictor that needs only refining",
        lambda s: s.solver == "auto" and s.errors.get("refine"),
        "2 steps of ADMM, or 3 with noise",
        refining,
    ),
    Recipe(
        "`auto` on photon counts from a blurred volume",
        lambda s: s.solver == "auto" and s.emission and not s.errors,
        "6 steps of HQS around Richardson-Lucy with momentum",
        deconvolving,
        accelerated=True,
    ),
    Recipe(
        "`auto` with only white noise to remove",
        lambda s: s.solver == "auto" and s.only_noise,
        "One pass of the denoiser",
        denoising,
        once=True,
    ),
    Recipe(
        "`auto` with a denoiser trained inside it, on a sinogram",
        lambda s: s.solver == "auto" and s.trained_inside and s.operator.structure.rays,
        "6 steps of unrolled ADMM, or 8 if the views are few",
        projecting,
        unrolled=True,
    ),
    Recipe(
        "`auto` with a denoiser trained inside it, on coils or a trajectory",
        lambda s: s.solver == "auto" and s.trained_inside and s.operator.structure.kspace,
        "6 steps of unrolled ADMM",
        unfolding,
        unrolled=True,
    ),
    Recipe(
        "`auto` with a denoiser trained inside it",
        lambda s: s.solver == "auto" and s.trained_inside,
        "10 steps of unrolled ADMM",
        learned,
        unrolled=True,
    ),
    Recipe("Anything else", lambda s: True, "A falling σ, over steps that suit the solver", learned),
)


def recipe_for(situation: Situation) -> Recipe:
    return next(recipe for recipe in RECIPES if recipe.applies(situation))


def recipe_table() -> str:
    """The table in Markdown, as the manual has it."""
    rows = [f"| {one.when} | {one.does} | {'yes' if one.smooths else 'no'} |\n" for one in RECIPES]
    return "".join(["| Situation | Solver | Graph penalty |\n|---|---|---|\n", *rows])
