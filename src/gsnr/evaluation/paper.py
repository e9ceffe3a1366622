"""PnP, NPN and GSNR as the paper runs them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from torch import Tensor

from gsnr.baselines.given import Given
from gsnr.baselines.subspace import modes_of, prediction
from gsnr.model import Model
from gsnr.modes.base import NullModes
from gsnr.operators.base import Operator
from gsnr.penalty import Penalty
from gsnr.restorer import Restorer
from gsnr.solvers.driver import run

_GAMMA, _GAMMA_GRAPH = 0.1, 0.01  # its Table 3


def as_in_the_paper(
    model: Model | None, operator: Operator, noise: float, options: dict[str, Any]
) -> Callable[[Tensor], Tensor]:
    """Algorithm 2, or another solver in its place: from H⁺y + SᵀG(y), with the term of Eq. 8.

    Without a model it starts from H⁺y and has no term. Pictures are in 0..1, with one batch axis.
    """
    fixed = {"model": "none", "term": False, "noise": noise, "peak": 1.0}
    restorer = Restorer(operator, **{"solver": "pgd", "penalty": "null"} | options | fixed)
    settings = restorer.settings
    gamma = _GAMMA if settings.gamma is None else settings.gamma
    gamma_graph = _GAMMA_GRAPH if settings.gamma_graph is None else settings.gamma_graph

    @cache
    def subspace(model: Model) -> NullModes:
        seen = Given.seen_by(operator.scene(), noise)
        return modes_of(model.network, seen, model.graph["name"], model.graph["modes"])

    def restore(y: Tensor) -> Tensor:
        if not y.any():
            return operator.backward(y)
        setup, given = restorer.prepare(y[0]), Given.of(operator, y, noise)
        x, problem = given.pinv.to(setup.start), replace(setup.problem, operator=given.operator)
        if model is not None:
            modes, target = subspace(model), prediction(model.network, given).to(x)
            power = given.operator.norm**2
            weights = gamma * power, gamma_graph * power * (model.kind == "gsnr-paper")
            term = Penalty(given.operator, modes.graph, modes, target, *weights, setup.mean, settings.penalty)
            x, problem = x + modes.project(target - x), replace(problem, term=term)
        x = x if setup.solver is None else run(setup.solver, problem, x, settings.tolerance).x
        return given.scene.crop(x if noise else problem.fitted(x))

    return restore
