"""The data fit and the GSNR term as one deepinv physics, so that deepinv's own solvers use both."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from gsnr.errors import InputError, import_extra
from gsnr.graphs.named import as_graph
from gsnr.linalg.cg import Effort
from gsnr.linalg.contexts import plain_mode
from gsnr.modes.select import null_modes
from gsnr.operators.base import Operator
from gsnr.operators.framed import Framed
from gsnr.penalty import Penalty
from gsnr.plan import Setup
from gsnr.problem import Problem
from gsnr.restorer import Restorer
from gsnr.settings import Settings
from gsnr.stacked import Stacked, as_real

_EFFORT = Effort(1e-5, 300)
# Weights that suit deepinv's usual steps of about 1 / ‖H‖², and the graph penalty where no network predicts.
_DEFAULTS = {"solver": "pgd", "denoiser": "tv"}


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
    if (
        setup.scene.operator.shape == operator.shape
        and setup.scene.operator.twin.border == operator.twin.border
    ):
        return term
    graph: Any = term.graph
    if settings.graph is not None:
        graph = as_graph(settings.graph, operator.shape, operator.twin.border)
    elif hasattr(graph, "border"):
        graph = replace(graph, border=operator.twin.border)
    modes = term.modes
    if modes is not None:
        share = modes.count / term.operator.size if modes.count != modes.nullity else None
        modes = null_modes(operator, graph, settings.modes if isinstance(settings.modes, int) else share)
    return replace(term, operator=operator, graph=graph, modes=modes)


def _without_the_margin(y: Tensor, setup: Setup, operator: Operator) -> Tensor:
    """y with the light that the predicted margin adds exchanged for what `operator` assumes lies there."""
    if not isinstance(setup.scene.operator, Framed):
        return y
    scene, start = setup.scene, setup.start.to(y.dtype) * setup.levels.unit
    extended, to_the_frame = torch.func.vjp(scene.extend, y)[:2]
    return operator.forward(scene.crop(start)) + to_the_frame(extended - scene.operator.forward(start))[0]


def _as_channels(x: Tensor) -> Tensor:
    """deepinv's layout: always a channel axis, with real parts and then imaginary parts along it."""
    return as_real(x.reshape(len(x), -1, *x.shape[-2:]))


def _physics(stacked: Stacked, problem: Problem) -> Any:
    def picture(x: Tensor) -> Tensor:
        x = torch.complex(*x.chunk(2, 1)) if stacked.complex_pictures else x
        return stacked.pictures(x)[0]

    class Physics(import_extra("deepinv.physics", "deepinv").LinearPhysics):  # type: ignore[misc]
        def prox_l2(self, z: Tensor, y: Tensor, gamma: Any, **ignored: Any) -> Tensor:
            """argmin ½ γ ‖A x − y‖² + ½‖x − z‖²."""
            v, step = picture(z), float(gamma)
            if not stacked.is_exact:  # the filter's R squares only roughly to its Hessian
                return _as_channels(stacked.nearest(v, y, 1 / step, _EFFORT))
            if (shift := y - stacked.expected.to(y)).any():
                v = v + step * stacked.backward(shift)
            return _as_channels(problem.prox(v, step)).to(z.dtype)

    return Physics(
        A=lambda x, **ignored: stacked.forward(picture(x)),
        A_adjoint=lambda y, **ignored: _as_channels(stacked.backward(y)),
        device=stacked.expected.device,
    )


@plain_mode()
def to_deepinv(y: Any, operator: Operator, **options: Any) -> Export:
    """One picture's problem for deepinv's solvers with `L2()`. The options are those of `restore`.

    The physics takes float32 pictures (B, C, H, W) in the data's own units.
    """
    import_extra("deepinv", "deepinv")
    restorer = Restorer(operator, **(_DEFAULTS | options))
    measured = operator.measurements(y)[0].detach()
    if len(measured) > 1:
        raise InputError("the term belongs to one picture; export each picture of the batch on its own")
    measured = measured.to(torch.complex64 if measured.is_complex() else torch.float32)
    setup = restorer.prepare(measured[0])
    measured, levels, term = measured.to(setup.start.device), setup.levels, setup.problem.term
    if term is None and restorer.settings.term:
        raise InputError(f"there is no term to export ({setup.choices['term']}); give gamma or gamma_graph")
    operator = operator.at_noise(levels.noise / levels.contrast)
    penalty = _on_the_picture(term, setup, operator, restorer.settings) if isinstance(term, Penalty) else None
    measured = _without_the_margin(measured, setup, operator)
    stacked, problem = (
        Stacked(operator, penalty, measured),
        Problem(operator, measured, penalty, effort=_EFFORT),
    )
    start = _as_channels(setup.scene.crop(setup.start) * levels.unit)
    step = 1 / (problem.lipschitz if stacked.is_exact else 1.01 * stacked.norm**2)
    return Export(_physics(stacked, problem), stacked.expected, (start, start), step, setup.choices["term"])
