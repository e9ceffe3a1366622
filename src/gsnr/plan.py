"""From settings and one picture's levels to the prediction, the term and the solver."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from typing import Any, TypeVar

from torch import Tensor

from gsnr.errors import InputError, check_choice
from gsnr.estimates import Levels
from gsnr.linalg.cg import QUICK
from gsnr.model import Model
from gsnr.operators.base import Operator, Scene
from gsnr.predictors.field import FieldMean, field_graph, field_weight
from gsnr.predictors.learned import corrected, smoothed_noise
from gsnr.predictors.prediction import Prediction
from gsnr.problem import Problem
from gsnr.settings import DENOISERS, GENERATIVE_SOLVERS, Settings
from gsnr.shipped import shipped_model, shipped_predictor
from gsnr.solver_choice import choose_solver
from gsnr.solvers.driver import Solver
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


def _as_model(value: Any, operator: Operator, kinds: tuple[str, ...]) -> Model:
    if not isinstance(value, Model | str | PathLike):
        raise InputError(f'a model is "auto", "none", a gsnr.Model or its path, not {type(value).__name__}')
    model = value if isinstance(value, Model) else Model.load(value)
    if model.kind not in kinds:
        raise InputError(f"this model is of the kind {model.kind!r}, and {' or '.join(kinds)} is needed here")
    model.check(operator)
    return model


class Planner:
    """Makes the Setup of each picture or tile, and keeps what the next one of the same size can use again."""

    def __init__(self, operator: Operator, settings: Settings) -> None:
        self._operator, self._settings, self._terms = operator, settings, Terms(operator, settings)
        self._latest: dict[str, tuple[Any, Any]] = {}
        self._predictor: Model | None = None
        self.denoiser: Model | None = None  # if the denoiser is a trained model
        denoiser = settings.denoiser
        if isinstance(denoiser, Model | PathLike) or (isinstance(denoiser, str) and "." in denoiser):
            self.denoiser = _as_model(denoiser, operator, ("denoiser", "ar"))
        elif not callable(denoiser):
            check_choice("denoiser", denoiser, DENOISERS)
        if settings.model not in ("auto", "none"):
            model = _as_model(settings.model, operator, ("predictor", "denoiser", "ar"))
            if model.kind == "predictor":
                self._predictor = model
            elif denoiser == "auto":
                self.denoiser = model
            else:
                raise InputError(
                    "the model is itself a denoiser, and another was given; leave one of them out"
                )
        if self.denoiser is None and denoiser == "auto" and settings.solver not in GENERATIVE_SOLVERS:
            self.denoiser = shipped_model("denoiser")

    def _reuse(self, what: str, key: Any, make: Callable[[], T]) -> T:
        if what not in self._latest or self._latest[what][0] != key:
            self._latest[what] = key, make()
        return self._latest[what][1]

    def predictor(self, levels: Levels) -> Model | None:
        if self._settings.model != "auto":
            return self._predictor
        return shipped_predictor(self._operator, levels.noise / self._operator.gain / levels.contrast)

    def __call__(self, y: Tensor, levels: Levels, size: tuple[int, int] | None = None) -> Setup:
        """`y` is one picture's measurements over `levels.unit`, or those of a tile of this `size`."""
        scene = self._reuse(
            "scene", size, lambda: ((size and self._operator.patch(*size)) or self._operator).scene()
        )
        operator, y = scene.operator.at_noise(levels.noise / levels.contrast), scene.extend(y)
        prediction = self._predict(operator, y, levels)
        choice = choose_solver(self._settings, operator, levels, self.denoiser, prediction)
        term, words = (
            (None, "none") if choice.solver is None else self._terms(operator, levels, prediction, choice)
        )
        choices = {"predictor": prediction.name, **choice.words, "term": words}
        problem = Problem(operator, y, term, choice.variance, QUICK)
        return Setup(scene, levels, problem, prediction.mean, prediction.picture, choice.solver, choices)

    def _predict(self, operator: Operator, y: Tensor, levels: Levels) -> Prediction:
        model = self.predictor(levels)
        field = model.graph if model else {"a": levels.colour}
        graph = field_graph(operator, **field)
        noise = (
            levels.noise if model is None or model.network is None else smoothed_noise(operator, levels.noise)
        )
        weight = field_weight(graph, noise, levels.contrast)
        mean = self._reuse(
            "field", (operator.shape, graph, weight), lambda: FieldMean(operator, graph, weight)
        )(y)
        if model is None:
            return Prediction("Gaussian-field mean", mean, mean, levels.colour, None)
        picture = mean
        if model.network is not None:
            picture = corrected(
                model.network, mean, levels.noise / operator.norm, operator, model.training["symmetries"]
            )
        return Prediction(model.name, picture, mean, field["a"], model.validation.get("errors"))
