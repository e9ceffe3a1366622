"""The generative solvers by name, with their defaults. The constants were set on training photographs."""

import math
from typing import Any

from gsnr.errors import InputError
from gsnr.linalg.memory import require_memory
from gsnr.operators.base import Operator
from gsnr.solvers import schedules
from gsnr.solvers.diffusion import DPS, MPGD, DiffPIR
from gsnr.solvers.dip import DIP
from gsnr.solvers.driver import Solver
from gsnr.solvers.pipelines import load_prior

# steps, guidance and the last noise level
_SAMPLERS = {"dps": (DPS, 50, 6.0, 0.02), "diffpir": (DiffPIR, 20, 1.0, 0.04), "mpgd": (MPGD, 50, 1.0, 0.04)}
_DIP_STEPS = 600
# The least misfit that the term is weighed against, over the contrast. These two never fit y closely.
_DPS_SLACK, _DIP_SLACK = 0.12, 1.2
_KEPT_BYTES = 400  # for each pixel and channel of a network's widest layer, until its gradient is taken


def generative_solver(
    name: str,
    operator: Operator,
    noise: float,
    contrast: float,
    steps: int | None,
    diffusion_model: Any,
    seed: int,
    follows_predictor: bool,
) -> tuple[Solver, float]:
    """The solver, and the Problem's variance. `follows_predictor`: the term only pulls to a trained one."""
    # A gradient step cannot weigh a nearly exact data fit against the term, so it gets a looser fit.
    variance = schedules.learned(operator, noise, contrast, "admm" if name == "diffpir" else "pgd").variance
    slack = {"dps": _DPS_SLACK, "dip": _DIP_SLACK * follows_predictor}.get(name, 0)
    variance = max(variance, (slack * contrast * operator.norm) ** 2)
    if name == "dip":
        return DIP(steps or _DIP_STEPS, seed), variance
    prior = load_prior(diffusion_model)
    if prior.decoder and name != "mpgd":
        raise InputError(f"{name} needs a diffusion model of pixels, and this one is latent; choose mpgd")
    if name == "dps" or prior.decoder:
        height, width = operator.shape[-2:]
        size = _KEPT_BYTES * prior.width * math.prod(operator.shape) / min(operator.channels, prior.colours)
        require_memory(size, f"{name} on {height}x{width} pixels", "crop the picture, or choose diffpir")
    sampler, default_steps, guidance, last = _SAMPLERS[name]
    return sampler(prior, steps or default_steps, seed, guidance, last), variance
