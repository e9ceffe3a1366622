"""From measurements and their levels to a picture. Training, validation and `restore` all go through here."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import lru_cache
from os import PathLike

import torch
from torch import Tensor

from gsnr.denoisers.classic import TV, Wavelet
from gsnr.errors import InputError, check_choice
from gsnr.linalg.arrays import single
from gsnr.linalg.executor import SYMMETRIES
from gsnr.linalg.krylov import QUICK
from gsnr.models.model import Model, shipped_model, shipped_predictor
from gsnr.objective.fidelity import Fidelity, Levels
from gsnr.objective.problem import Problem
from gsnr.operators.base import Operator, Scene
from gsnr.predictors.field import FieldMean, field_graph, field_weight
from gsnr.predictors.learned import Prediction, back_projected, corrected
from gsnr.restoration.assembly import generative_solver, plug_and_play
from gsnr.restoration.data_fit import data_fit
from gsnr.restoration.own_graph import WithOwnGraph, gains_from_own_graph
from gsnr.restoration.recipes import Recipe, Situation, recipe_for
from gsnr.restoration.recording import Recording
from gsnr.restoration.schedules import Schedule
from gsnr.restoration.settings import (
    DENOISERS,
    GENERATIVE_SOLVERS,
    GRADIENT_SOLVERS,
    Progress,
    Settings,
    silent,
)
from gsnr.restoration.sparse import sparse_in_wavelets
from gsnr.restoration.terms import Terms
from gsnr.sensors.sensor import Sensor
from gsnr.solvers.driver import Run, Solver, run
from gsnr.solvers.pnp import WithFinalProx

_ASK_FOR_NO_SOLVER = {"noise", "fixed_psf", "effort", "model", "peak", "error_bars", "seed", "device"}


@dataclass(frozen=True, kw_only=True)
class Setup(Prediction):
    """Everything that one solve needs."""

    problem: Problem
    solver: Solver | None
    choices: dict[str, str]


type Fit = tuple[Setup, Run]


def _as_model(value: object, operator: Operator, kinds: tuple[str, ...]) -> Model:
    if not isinstance(value, Model | str | PathLike):
        raise InputError(f'a model is "auto", "none", a gsnr.Model or its path, not {type(value).__name__}')
    model = value if isinstance(value, Model) else Model.load(value)
    if model.kind not in kinds:
        raise InputError(f"this model is of the kind {model.kind!r}, and {' or '.join(kinds)} is needed here")
    model.check(operator)
    return model


class Reconstructor:
    """Sets up and solves, for a batch that shares its levels. It keeps what the next of that size can use."""

    def __init__(self, operator: Operator, settings: Settings) -> None:
        self._own_graph = settings.graph is not settings.graph_of_the_term
        settings = replace(settings, graph=settings.graph_of_the_term)
        self._operator, self._settings, self._terms = operator, settings, Terms(operator, settings)
        self._scene = lru_cache(1)(lambda sides: ((sides and operator.patch(sides)) or operator).scene())
        self._field = lru_cache(1)(FieldMean)
        self._at_levels = lru_cache(1)(lambda sides, levels: levels.scene(self._scene(sides)))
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

    def predictor(self, levels: Levels) -> Model | None:
        if self._settings.model != "auto":
            return self._predictor
        return shipped_predictor(self._operator, levels.relative_noise(self._operator))

    def prepare(self, y: Tensor, levels: Levels, sides: tuple[int, ...] | None = None) -> Setup:
        """`y` is measurements over `levels.unit`, of whole pictures or of a tile with these `sides`."""
        settings, scene, model = self._settings, self._at_levels(sides, levels), self.predictor(levels)
        y = scene.extend(y if self.denoiser is None else single(y))  # a network is no more precise
        operator, situation = scene.operator, self._situation(scene.operator, levels, model)
        name, recipe = situation.solver, recipe_for(situation)
        if recipe.accelerated and model is None:
            prediction = back_projected(scene, y, levels)
        elif operator.structure.kspace and model is None:
            prediction = sparse_in_wavelets(scene, y, levels)
        else:
            prediction = self._predict(self._scene(sides).operator, scene, y, levels, model)
        schedule = self._schedule(recipe, situation, levels)
        solver, words = self._solver(name, recipe, schedule, prediction)
        term, term_words = (
            (None, "none") if solver is None else self._terms(prediction, recipe.smooths, schedule.variance)
        )
        best = settings.effort == "best" and settings.term and settings.solver == "auto"
        if self._own_graph or (best and gains_from_own_graph(self._operator, levels.noise)):
            solver, words["graph"] = (
                WithOwnGraph(solver, levels.contrast),
                "the picture's own, after the solver",
            )
        problem = Problem(Fidelity(operator, y, Sensor(noise=levels.noise)), term, schedule.variance, QUICK)
        choices = {"predictor": model.name if model else prediction.name, **words, "term": term_words}
        return Setup(**vars(prediction), problem=problem, solver=solver, choices=choices)

    def _situation(self, operator: Operator, levels: Levels, model: Model | None) -> Situation:
        settings, denoiser = self._settings, self.denoiser
        name = settings.solver if isinstance(settings.solver, str) else "own"
        alone = model and (model.validation.get("alone") or settings.effort == "fast") and levels.white
        return Situation(
            solver="none" if alone and _ASK_FOR_NO_SOLVER.issuperset(settings.given) else name,
            penalty=settings.penalty,
            classic=settings.denoiser in ("tv", "wavelet") or isinstance(settings.denoiser, TV | Wavelet),
            trained_inside=bool(denoiser and denoiser.kind == "ar") and settings.denoiser_scale == 1,
            errors=(settings.term and model and model.validation.get("errors")) or {},
            only_noise=operator.is_identity and levels.white and settings.steps is None,
            operator=operator,
            emission=levels.emission,
        )

    def _schedule(self, recipe: Recipe, situation: Situation, levels: Levels) -> Schedule:
        """The recipe's, with the steps that the denoiser was trained for, and then as the user wants it."""
        settings, schedule = self._settings, recipe.schedule(situation.operator, levels, situation.solver)
        steps = schedule.steps
        if recipe.unrolled and self.denoiser and (trained := self.denoiser.training.get("solver_steps")):
            steps = trained["local" if self._operator.structure.averages else "global"]
        steps = settings.steps or math.ceil(steps / (2 if settings.effort == "fast" else 1))
        return schedule.overridden(settings.strength and settings.strength / levels.unit, steps)

    def _predict(
        self, operator: Operator, scene: Scene, y: Tensor, levels: Levels, model: Model | None
    ) -> Prediction:
        network = model and model.network
        field = model.graph if model else {"a": levels.colour}
        graph, levels = field_graph(operator, **field), replace(levels, colour=field["a"])
        # A network removes noise better than the field does, and could not tell how much smoothing to undo.
        noise = levels.noise if network is None or operator.ill_conditioned else 0.0
        start = mean = self._field(operator, graph, field_weight(graph, noise, levels.contrast))(y)
        if model and network:
            flips, effort = model.training["symmetries"], self._settings.effort
            # A user's model may have learnt which way is up.
            every = effort == "best" and self._predictor is None
            executor = model.executor(
                operator.space, range(len(SYMMETRIES)) if every else flips[: 1 if effort == "fast" else None]
            )
            start = corrected(executor(network.to(y.device)), mean, levels.noise, operator)
        return Prediction(scene, levels, mean, start, model.validation.get("errors") if model else None)

    def _solver(
        self, name: str, recipe: Recipe, schedule: Schedule, prediction: Prediction
    ) -> tuple[Solver | None, dict[str, str]]:
        settings, levels = self._settings, prediction.levels
        if not isinstance(settings.solver, str):
            return settings.solver, {"solver": type(settings.solver).__name__}
        if name == "none":
            return None, {"solver": name}
        if name in GENERATIVE_SOLVERS:
            solver = generative_solver(name, settings, prediction.scene.operator.space)
            return solver, {"solver": f"{name}, {len(solver)} steps"}
        solver, denoiser = plug_and_play(name, settings, recipe, schedule, self.denoiser, prediction)
        if settings.term and prediction.errors and name not in GRADIENT_SOLVERS and not levels.noise:
            solver = WithFinalProx(solver, schedule.pull * schedule.last**2 / schedule.variance)
        method = "unrolled " * recipe.unrolled + name.replace("auto", "hqs" if recipe.accelerated else "admm")
        method = "one pass" if recipe.once else f"{method}, {schedule.steps} steps"
        words = f"{method}, last σ {schedule.last * levels.unit:.3g}"
        return solver, {"denoiser": denoiser, "solver": words}

    def fit(self, recording: Recording, progress: Progress = silent) -> Fit:
        """Set up and solve for a `recording` of the whole picture or of a part."""
        sides = None if recording.operator is self._operator else recording.operator.space.sides
        setup = self.prepare(coded := recording.coded(), recording.levels, sides)
        fidelity = data_fit(recording, setup.problem.fidelity, setup.scene)
        setup = replace(setup, problem=replace(setup.problem, fidelity=fidelity))
        return setup, self.solve(setup, progress, replace(fidelity, y=setup.scene.extend(coded)))

    def solve(self, setup: Setup, progress: Progress = silent, fidelity: Fidelity | None = None) -> Run:
        """Run the solver, and end on the data; those of `fidelity`, if they are there in higher precision."""
        outcome, fidelity = Run(setup.start, "completed", ()), fidelity or setup.problem.fidelity
        if (solver := setup.solver) is not None:
            done, tolerance = itertools.count(1), self._settings.tolerance
            outcome = run(
                solver, setup.problem, setup.start, tolerance, lambda x: progress(next(done) / len(solver))
            )
        else:
            progress(1.0)
        x = outcome.x.to(torch.promote_types(outcome.x.dtype, fidelity.y.real.dtype))
        return replace(outcome, x=fidelity.consistent(x, setup.problem.effort))
