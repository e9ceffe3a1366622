"""The data fit and the GSNR term as one deepinv physics, so that deepinv's own solvers use both."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Unpack, cast

import torch
from torch import Tensor

from gsnr.errors import InputError, import_extra
from gsnr.graphs.base import graph_function
from gsnr.graphs.named import as_graph
from gsnr.linalg.arrays import Data, as_real, single
from gsnr.linalg.contexts import plain_mode
from gsnr.linalg.krylov import Effort
from gsnr.modes.select import null_modes
from gsnr.objective.fidelity import Fidelity
from gsnr.objective.penalty import Penalty
from gsnr.objective.problem import Problem
from gsnr.operators.algebra import Maps, Stack
from gsnr.operators.base import Operator
from gsnr.restoration.reconstructor import Setup
from gsnr.restoration.restorer import Restorer
from gsnr.restoration.settings import Options, Settings, applicable

_EFFORT = Effort(1e-5, 300)
# Weights that suit deepinv's usual steps of about 1 / ‖H‖², and the graph penalty where no network predicts.
_DEFAULTS: Options = {"solver": "pgd", "denoiser": "tv"}


@dataclass(frozen=True)
class Export:
    """What a deepinv solver takes: `solver(job.y, job.physics, init=job.init)`."""

    physics: Any  # a LinearPhysics for [H; R], where RᵀR is the term's Hessian
    y: Tensor  # the measurements, then what the term expects of R x, in one flat row
    init: tuple[Tensor, Tensor]  # the prediction, twice, as deepinv's FISTA and ADMM need it
    step: float  # 1 / ‖[H; R]‖², a safe step for gradient solvers
    term: str  # the term, in words


def _on_the_picture(term: Penalty, setup: Setup, operator: Operator, settings: Settings) -> Penalty:
    """The term in the data's units, and without the margin that `restore` solves for."""
    target, centre = (
        x if x is None else setup.scene.crop(x) * setup.levels.unit for x in (term.target, term.centre)
    )
    term = replace(term, target=target, centre=centre)
    solved, border = setup.scene.operator, operator.surrogate.structure.border
    if (solved.shape, solved.surrogate.structure.border) == (operator.shape, border):
        return term
    graph: Any = term.graph
    if settings.graph is not None:
        graph = as_graph(settings.graph, operator.space, border)
    elif hasattr(graph, "border"):
        graph = replace(graph, border=border)
    modes = term.modes
    if modes is not None:
        share = modes.count / term.operator.space.size if modes.count != modes.nullity else None
        modes = null_modes(operator, graph, settings.modes if isinstance(settings.modes, int) else share)
    return replace(term, operator=operator, graph=graph, modes=modes)


def _without_the_margin(y: Tensor, setup: Setup, operator: Operator) -> Tensor:
    """y with the light that the predicted margin adds exchanged for what `operator` assumes lies there."""
    if setup.scene.operator.surrogate is setup.scene.operator:  # only an unobserved margin needs one
        return y
    scene, start = setup.scene, setup.start.to(y.dtype) * setup.levels.unit
    extended, to_the_frame = torch.func.vjp(scene.extend, y)[:2]
    return operator.forward(scene.crop(start)) + to_the_frame(extended - scene.operator.forward(start))[0]


def _as_channels(x: Tensor) -> Tensor:
    """deepinv's layout: always a channel axis, with real parts and then imaginary parts along it."""
    return as_real(x.reshape(len(x), -1, *x.shape[-2:]), 1)


def _rows(term: Penalty, zero: Tensor) -> Iterator[tuple[Operator, Tensor, bool]]:
    """The term as a sum of ½‖R (x − point)‖². A filter's R is not `exact`: it squares only roughly."""
    graph, weight, space = term.graph, term.gamma_graph**0.5, term.operator.space

    def unseen(x: Tensor) -> Tensor:
        return weight * term.operator.null_part(x)

    if term.gamma and term.target is not None:
        yield Maps(space, term.weighted(torch.sqrt)), term.target.to(zero), term.orthonormal
    centre = term.centre.to(zero) if term.form == "conditional" and term.centre is not None else zero
    if weight and term.form == "residual":
        yield Maps(space, lambda x: unseen(graph(x)), lambda r: graph(unseen(r))), centre, True
    elif weight and (root := graph_function(graph, torch.sqrt, space.sides)):
        yield Maps(space, lambda x: root(unseen(x)), lambda r: unseen(root(r))), centre, True
    elif weight:
        modes = null_modes(term.operator, graph, None)
        yield Maps(space, modes.weighted(lambda mu: weight * mu.sqrt())), centre, modes.orthonormal


def _physics(stack: Stack, expected: Tensor, problem: Problem | None) -> Any:
    """`problem` is the same objective with a quicker prox, where the two agree exactly."""

    def picture(x: Tensor) -> Tensor:
        return stack.space.batch(torch.complex(*x.chunk(2, 1)) if stack.space.is_complex else x)[0]

    class Physics(import_extra("deepinv.physics", "deepinv").LinearPhysics):  # type: ignore[misc]
        def prox_l2(self, z: Tensor, y: Tensor, gamma: Any, **ignored: Any) -> Tensor:
            """argmin ½ γ ‖A x − y‖² + ½‖x − z‖²."""
            v, step = picture(z), float(gamma)
            if problem is None:
                return _as_channels(stack.data_prox(v, y, 1 / step, _EFFORT))
            if (shift := y - expected.to(y)).any():
                v = v + step * stack.backward(shift)
            return _as_channels(problem.prox(v, step)).to(z.dtype)

    return Physics(
        A=lambda x, **ignored: stack.forward(picture(x)),
        A_adjoint=lambda y, **ignored: _as_channels(stack.backward(y)),
        device=expected.device,
    )


@plain_mode()
def to_deepinv(y: Data, operator: Operator, **options: Unpack[Options]) -> Export:
    """One picture's problem for deepinv's solvers with `L2()`, on float32 (B, C, H, W) in the data's units.

    Parameters
    ----------
    y
        Its measurements.
    operator
        The instrument.
    **options
        See `Settings`.
    """
    import_extra("deepinv", "deepinv")
    restorer = Restorer(operator, **applicable(_DEFAULTS | options) | cast(dict[str, Any], options))
    measured = single(operator.measurements(y)[0].detach())
    if len(measured) > 1:
        raise InputError("the term belongs to one picture; export each picture of the batch on its own")
    setup = restorer.prepare(measured[0])
    term, start = setup.problem.term, setup.scene.crop(setup.start) * setup.levels.unit
    if term is None and restorer.settings.term:
        raise InputError(f"there is no term to export ({setup.choices['term']}); give gamma or gamma_graph")
    operator = operator.at_noise(setup.levels.relative_noise(operator))
    penalty = _on_the_picture(term, setup, operator, restorer.settings) if isinstance(term, Penalty) else None
    measured = _without_the_margin(measured.to(start.device), setup, operator)
    rows = list(_rows(penalty, torch.zeros_like(start))) if penalty else []
    stack, exact = Stack([operator, *(row for row, *_ in rows)]), all(exact for *_, exact in rows)
    expected = stack.join([measured, *(row.forward(point) for row, point, _ in rows)])
    problem = Problem(Fidelity(operator, measured), penalty, effort=_EFFORT)
    physics = _physics(stack, expected, problem if exact else None)
    step = problem.lipschitz if exact else 1.01 * stack.norm**2
    return Export(physics, expected, (_as_channels(start),) * 2, 1 / step, setup.choices["term"])
