"""Which solver and denoiser a restoration gets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from gsnr.denoisers.external import EXTERNAL, external_denoiser
from gsnr.denoisers.tv import TV
from gsnr.denoisers.wavelet import Wavelet
from gsnr.denoisers.wrappers import SYMMETRIES, Denoiser, Equivariant, OnAnyPicture, Scaled, Tiled
from gsnr.errors import InputError
from gsnr.estimates import Levels
from gsnr.model import Model
from gsnr.operators.base import Operator
from gsnr.predictors.prediction import Prediction
from gsnr.settings import GENERATIVE_SOLVERS, Settings
from gsnr.solvers import pnp, schedules
from gsnr.solvers.closing import EndingOnProx
from gsnr.solvers.driver import Solver
from gsnr.solvers.unrolled import Unrolled

_SECOND_PASS_UP_TO = 2**18  # grey pixels; a second, turned pass adds about 0.1 dB in under a second
_SPLITTING: dict[str, Callable[..., Solver]] = {"auto": pnp.ADMM, "admm": pnp.ADMM, "hqs": pnp.HQS}
_GRADIENT: dict[str, Callable[..., Solver]] = {"pgd": pnp.PGD, "fista": pnp.FISTA, "red": pnp.RED}


@dataclass(frozen=True)
class Choice:
    solver: Solver | None
    variance: float  # of the Problem that it is to solve
    words: dict[str, str]
    smooths: bool = False  # whether it gains from the graph penalty, as those without a trained prior do


def _denoiser(settings: Settings, model: Model | None, device: torch.device) -> tuple[Denoiser, str]:
    denoiser: Denoiser
    if model is not None:
        network: Any = model.network
        denoiser, name = Tiled(network.to(device), network.period), model.name
    elif callable(denoiser := settings.denoiser):
        name = getattr(denoiser, "__name__", type(denoiser).__name__)
    elif (name := settings.denoiser) in EXTERNAL:
        denoiser = Tiled(external_denoiser(name))
    else:
        denoiser = TV() if name == "tv" else Wavelet()
    denoiser = denoiser if settings.denoiser_scale == 1 else Scaled(denoiser, settings.denoiser_scale)
    return OnAnyPicture(Equivariant(denoiser) if settings.equivariant else denoiser), name


def choose_solver(
    settings: Settings,
    operator: Operator,
    levels: Levels,
    model: Model | None,
    prediction: Prediction,
) -> Choice:
    """`model` is the trained denoiser, if one is used."""
    name, given = settings.solver, (operator, levels.noise, levels.contrast)
    if name == "none":
        return Choice(None, schedules.learned(*given).variance, {"solver": "none"})
    if not isinstance(name, str):
        return Choice(name, schedules.learned(*given, "pgd").variance, {"solver": type(name).__name__})
    if settings.step is not None and name not in _GRADIENT:
        raise InputError(f"the solver {name} takes no step; leave it out, or choose pgd, fista or red")
    if name in GENERATIVE_SOLVERS:
        from gsnr.solvers.generative import generative_solver

        follows = settings.term and bool(prediction.trusted) and settings.penalty == "conditional"
        solver, variance = generative_solver(
            name, *given, settings.steps, settings.diffusion_model, settings.seed, follows
        )
        return Choice(solver, variance, {"solver": f"{name}, {len(solver)} steps"}, smooths=True)

    errors = prediction.errors if settings.term else None
    method = "admm" if name == "auto" else name
    classic = settings.denoiser in ("tv", "wavelet") or isinstance(settings.denoiser, TV | Wavelet)
    refine = errors is not None and errors["refine"] and name == "auto" and not classic
    unrolled = (
        name == "auto"
        and not refine
        and model is not None
        and model.kind == "ar"
        and settings.denoiser_scale == 1
    )
    if classic:
        schedule = schedules.thresholding(*given, method)
    else:
        schedule = schedules.refining(*given) if refine else schedules.learned(*given, method)
    schedule = schedule.overridden(settings.strength and settings.strength / levels.unit, settings.steps)
    denoiser, denoiser_name = _denoiser(settings, model, prediction.picture.device)
    if unrolled and model is not None:
        twice = operator.channels == 1 and operator.size <= _SECOND_PASS_UP_TO
        symmetries = range(len(SYMMETRIES)) if settings.equivariant else (0, 3) if twice else (0,)
        solver = Unrolled(model.network, schedule.strengths, schedule.pull, symmetries)
    elif name in _SPLITTING:
        solver = _SPLITTING[name](denoiser, schedule.strengths, schedule.pull)
    else:
        solver = _GRADIENT[name](denoiser, schedule.strengths, settings.step)
    if errors is not None and name in _SPLITTING and not levels.noise:
        solver = EndingOnProx(solver, schedule.pull * schedule.last**2 / schedule.variance)
    words = (
        f"{'unrolled ' * unrolled}{method}, {schedule.steps} steps, last σ {schedule.last * levels.unit:.3g}"
    )
    # Where each frequency is seen or not, as in blur or k-space, the field predicts only zeros.
    blocks = operator.twin.blocks if classic and name == "auto" else None
    smooths = classic and (blocks is None or blocks.index.shape[1] > 1)
    return Choice(solver, schedule.variance, {"denoiser": denoiser_name, "solver": words}, smooths)
