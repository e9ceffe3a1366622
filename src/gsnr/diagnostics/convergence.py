"""Plain plug-and-play on one picture, with and without the GSNR term, beside what the theorems promise."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gsnr.diagnostics import recovery
from gsnr.diagnostics.conditioning import Conditioning, Figure, conditioning, data_conditioning
from gsnr.diagnostics.recovery import Map, sample_constants
from gsnr.errors import ConvergenceError
from gsnr.linalg.arrays import length
from gsnr.linalg.ties import TIE
from gsnr.modes.spectrum import Spectrum
from gsnr.objective.penalty import Penalty
from gsnr.objective.problem import Problem
from gsnr.solvers.driver import run
from gsnr.solvers.pnp import PGD

STEPS = 24
_RED_STEPS = 5


@dataclass(frozen=True)
class Trial:
    """One picture (1, *shape), the data fit to its measurements, and what a restoration of them would use."""

    truth: Tensor
    problem: Problem
    start: Tensor
    mean: Tensor
    prediction: Tensor
    denoise: Map
    strength: float


def _term(spectrum: Spectrum, trial: Trial, p: int, gamma: float, gamma_graph: float) -> tuple[Penalty, int]:
    """The term, and how many modes it really weights."""
    term = partial(
        Penalty, spectrum.operator, spectrum.graph, target=trial.prediction, gamma_graph=gamma_graph
    )
    if not spectrum.exact:  # the filter would cost a hundred products a step
        return term(gamma=gamma, centre=trial.prediction), spectrum.nullity
    cut = spectrum.eigenvalue(p) + TIE * spectrum.graph.bound
    count = int((spectrum.eigenvalues <= cut).sum())
    return term(spectrum.modes, gamma=lambda mu: gamma * (mu <= cut).to(mu), centre=trial.mean), count


def _described(hessian: Conditioning) -> dict[str, Any]:
    derived = {
        "condition_number": hessian.condition_number,
        "best_step": hessian.best_step,
        "rate": hessian.rate(),
    }
    return {"mu": hessian.least, "lambda": hessian.largest} | {
        name: Figure.derived(value, hessian.least, hessian.largest) for name, value in derived.items()
    }


def _solved(problem: Problem, trial: Trial, step: float) -> tuple[Tensor | None, list[float]]:
    """The last iterate unless it diverged, and the distance to the truth at the start and after each step."""
    errors = [length(trial.start - trial.truth)]
    solver = PGD(lambda x, _: trial.denoise(x), [0.0] * STEPS, step)
    try:
        return run(
            solver, problem, trial.start, -1, lambda x: errors.append(length(x - trial.truth))
        ).x, errors
    except ConvergenceError:
        return None, errors


def convergence(
    trial: Trial, spectrum: Spectrum | None, p: int, gamma: float | None, gamma_graph: float | None, seed: int
) -> dict[str, Any]:
    """JSON, with distances as RMS. The weights are relative to ‖H‖², and by default leave λ as it is."""
    operator, truth = trial.problem.fidelity.operator, trial.truth
    per_value, power = operator.space.size**-0.5, operator.norm**2
    points = torch.cat([truth, trial.start])
    constants = sample_constants(trial.denoise, operator, points, trial.strength, seed=seed)
    hessians, problems, weights = {"data": data_conditioning(operator)}, {"data": trial.problem}, None
    if spectrum is not None:
        gamma = 0.5 if gamma is None else gamma
        gamma_graph = gamma_graph or 0.5 / (spectrum.extremes[1] or 1)
        term, p = _term(spectrum, trial, p, gamma * power, gamma_graph * power)
        hessians["graph"] = conditioning(spectrum, 0, 0, gamma_graph * power)
        hessians["term"] = conditioning(spectrum, p, gamma * power, gamma_graph * power)
        problems["term"] = replace(trial.problem, term=term)
        weights = {"p": p, "gamma": gamma, "gamma_graph": gamma_graph}

    # R is α-Lipschitz and zero on its zeros, so the nearest of them is at least this far.
    distance = Figure(length(truth - trial.denoise(truth)) / (constants.alpha.value or 1), False)
    runs: dict[str, dict[str, Any]] = {}
    for name, problem in problems.items():
        hessian = hessians[name]
        # Under a damped projector, the solver's own bound can be twice λ.
        step = 1 / max(hessian.largest.value, problem.lipschitz / 1.9)
        solution, errors = _solved(problem, trial, step)
        bounds = {
            "theorem_2": recovery.theorem_2(problem, hessian, constants, step, truth, distance),
            "joined": recovery.joined_bound(
                problem, hessian, trial.denoise, constants.lipschitz, step, truth
            ),
        }
        drift = None if solution is None else recovery.red_drift(problem, trial.denoise, solution, _RED_STEPS)
        runs[name] = {
            "step": step,
            "errors": [error * per_value for error in errors],
            "admissible_steps": recovery.admissible_steps(hessian, constants.alpha.value),
            "red_drift": drift,
        }
        for kind, bound in bounds.items():
            runs[name][kind] = {
                "factor": bound.factor,
                "offset": replace(bound.offset, value=bound.offset.value * per_value),
                "limit": replace(bound.limit, value=bound.limit.value * per_value),
                "standing": bound.standing,
                "errors": [error * per_value for error in bound.errors(errors[0], STEPS)],
            }
    on_range = Conditioning(constants.restricted, hessians["data"].largest)
    return {
        "weights": weights,
        "conditioning": {name: _described(hessian) for name, hessian in hessians.items()},
        "denoiser": {
            "strength": trial.strength,
            "delta": replace(constants.delta, value=constants.delta.value * per_value),
            "alpha": constants.alpha,
            "lipschitz": constants.lipschitz,
            "nonexpansive": "refuted" if constants.lipschitz.value > 1 + 1e-4 else "not refuted",
            "restricted_mu": constants.restricted,
            "restricted_factor": recovery.restricted_factor(on_range, constants.alpha, runs["data"]["step"]),
        },
        "runs": runs,
    }
