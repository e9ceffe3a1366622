"""From settings and one picture's levels to the prediction, the term and the solver."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from typing import Any, TypeVar

import torch
from torch import Tensor

from gsnr.denoisers.classic import TV, Wavelet
from gsnr.denoisers.external import EXTERNAL, external_denoiser
from gsnr.denoisers.wrappers import Denoiser, Equivariant, OnAnyPicture, Scaled, Tiled
from gsnr.errors import InputError, check_choice
from gsnr.estimates import Levels
from gsnr.linalg.cg import QUICK
from gsnr.model import Model
from gsnr.operators.base import Operator, Scene
from gsnr.predictors.field import FieldMean, field_graph, field_weight
from gsnr.predictors.learned import corrected
from gsnr.problem import Problem
from gsnr.settings import DENOISERS, GENERATIVE_SOLVERS, Settings
from gsnr.shipped import shipped_model, shipped_predictor
from gsnr.solvers import pnp, schedules
from gsnr.solvers.driver import Solver
from gsnr.solvers.unrolled import Unrolled
from gsnr.terms import Terms

T = TypeVar("T")


@dataclass(frozen=True)
class Setup:
    """Everything that one picture's solve needs, on the scene's pixels and in units of `levels.unit`."""

    scene: Scene
    levels: Levels
    problem: Problem
    mean: Tensor  # the Gaussian-field mean
    start: Tensor  # the prediction
    solver: Solver | None
    choices: dict[str, str]


def _as_model(value: Any, operator: Operator) -> Model:
    if not isinstance(value, Model | str | PathLike):
        raise InputError(f'a model is "auto", "none", a gsnr.Model or its path, not {type(value).__name__}')
    model = value if isinstance(value, Model) else Model.load(value)
    model.check(operator)
    return model


class Planner:
    """Makes the Setup of each picture or tile, and keeps what the next one of the same size can use again."""

    def __init__(self, operator: Operator, settings: Settings) -> None:
        self._operator, self._settings, self._terms = operator, settings, Terms(settings)
        self._latest: dict[str, tuple[Any, Any]] = {}
        self._predictor = self._trained_denoiser = None
        if settings.model not in ("auto", "none"):
            model = _as_model(settings.model, operator)
            check_choice("kind of model", model.kind, ("predictor", "denoiser", "ar"))
            self._predictor, self._trained_denoiser = (
                (model, None) if model.kind == "predictor" else (None, model)
            )
        denoiser = settings.denoiser
        if isinstance(denoiser, Model | PathLike) or str(denoiser).lower().endswith(".safetensors"):
            self._trained_denoiser = _as_model(denoiser, operator)
            check_choice("kind of denoiser", self._trained_denoiser.kind, ("denoiser", "ar"))
        elif not callable(denoiser):
            check_choice("denoiser", denoiser, DENOISERS)

    def _reuse(self, what: str, key: Any, make: Callable[[], T]) -> T:
        if what not in self._latest or self._latest[what][0] != key:
            self._latest[what] = key, make()
        return self._latest[what][1]

    def predictor(self, levels: Levels) -> Model | None:
        if self._settings.model != "auto":
            return self._predictor
        return shipped_predictor(self._operator, levels.noise / self._operator.gain / levels.contrast)

    def denoiser_model(self) -> Model | None:
        if self._trained_denoiser is None and self._settings.denoiser == "auto":
            return shipped_model("denoiser")
        return self._trained_denoiser

    def __call__(self, y: Tensor, levels: Levels, size: tuple[int, int] | None = None) -> Setup:
        """`y` is one picture's measurements over `levels.unit`, or those of a tile of this `size`."""
        scene = self._reuse(
            "scene", size, lambda: (size and self._operator.patch(*size) or self._operator).scene()
        )
        operator, y = scene.operator.at_noise(levels.noise / levels.contrast), scene.extend(y)
        model = self.predictor(levels)
        graph = field_graph(operator, **(model.graph if model else {"a": levels.colour}))
        weight = field_weight(graph, levels.noise, levels.contrast)
        start = mean = self._reuse(
            "field", (size, graph, weight), lambda: FieldMean(operator, graph, weight)
        )(y)
        choices = {"predictor": "Gaussian-field mean"}
        if model is not None:
            choices["predictor"] = model.training.get("name", "trained model")
            if model.network is not None:
                noise = levels.noise / operator.norm
                start = corrected(model.network, mean, noise, operator, model.training["symmetries"])
        solver, variance, smooths = self._solver(operator, levels, model, y.device, choices)
        term, choices["term"] = (None, "none")
        if solver is not None:
            term, choices["term"] = self._terms(operator, levels, variance, mean, start, model, smooths)
        return Setup(scene, levels, Problem(operator, y, term, variance, QUICK), mean, start, solver, choices)

    def _denoiser(self, device: torch.device) -> tuple[Denoiser, str]:
        settings, model = self._settings, self.denoiser_model()
        denoiser: Denoiser
        if model is not None and model.network is not None:
            denoiser = Tiled(model.network.to(device), model.network.period)  # type: ignore[arg-type]
            name = model.training.get("name", "trained model")
        elif callable(settings.denoiser):
            denoiser, name = (
                settings.denoiser,
                getattr(settings.denoiser, "__name__", type(settings.denoiser).__name__),
            )
        elif (name := settings.denoiser) in EXTERNAL:
            denoiser = Tiled(external_denoiser(name))
        else:
            denoiser = TV() if name == "tv" else Wavelet()
        denoiser = denoiser if settings.denoiser_scale == 1 else Scaled(denoiser, settings.denoiser_scale)
        return (Equivariant(denoiser) if settings.equivariant else denoiser), name

    def _solver(
        self,
        operator: Operator,
        levels: Levels,
        model: Model | None,
        device: torch.device,
        choices: dict[str, str],
    ) -> tuple[Solver | None, float, bool]:
        """The solver, the Problem's variance, and whether the solver gains from the graph penalty by default."""
        settings, given = self._settings, (operator, levels.noise, levels.contrast)
        name = "admm" if settings.solver == "auto" else settings.solver
        if name == "none" or not isinstance(name, str):
            choices["solver"] = "none" if name == "none" else type(name).__name__
            return (None if name == "none" else name), schedules.learned(*given).variance, False
        if name in GENERATIVE_SOLVERS:
            from gsnr.solvers.generative import generative_solver

            solver, variance = generative_solver(
                name, *given, settings.steps, settings.diffusion_model, settings.seed
            )
            choices["solver"] = f"{name}, {len(solver)} steps"
            return solver, variance, True

        classic = settings.denoiser in ("tv", "wavelet") or isinstance(settings.denoiser, TV | Wavelet)
        if classic:
            schedule = schedules.thresholding(*given, name)
        elif name == "admm" and model is not None and model.network is not None:
            schedule = schedules.refining(*given)
        else:
            schedule = schedules.learned(*given, name)
        schedule = schedule.overridden(settings.strength and settings.strength / levels.unit, settings.steps)
        denoiser, choices["denoiser"] = self._denoiser(device)
        choices["solver"] = f"{name}, {schedule.steps} steps, last σ {schedule.last * levels.unit:.3g}"
        network = (trained := self.denoiser_model()) and trained.network
        if settings.solver == "auto" and getattr(network, "remembers", False) and settings.step is None:
            symmetries = range(8) if settings.equivariant else (0,)
            return Unrolled(network, schedule.strengths, schedule.pull, symmetries), schedule.variance, False
        if name in ("admm", "hqs"):
            if settings.step is not None:
                raise InputError(
                    f"{name} takes no step; leave it out, or choose the solver pgd, fista or red"
                )
            splitting = pnp.ADMM if name == "admm" else pnp.HQS
            return (
                splitting(OnAnyPicture(denoiser), schedule.strengths, schedule.pull),
                schedule.variance,
                classic,
            )
        gradient = {"pgd": pnp.PGD, "fista": pnp.FISTA, "red": pnp.RED}[name]
        return gradient(OnAnyPicture(denoiser), schedule.strengths, settings.step), schedule.variance, classic
