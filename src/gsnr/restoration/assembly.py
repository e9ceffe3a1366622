"""The solver that a recipe and the user's settings call for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from torch import Tensor

from gsnr.denoisers.classic import TV, Wavelet
from gsnr.denoisers.external import EXTERNAL, external_denoiser
from gsnr.denoisers.wrappers import Framewise, Recurrent, Scaled, Slabs
from gsnr.errors import InputError
from gsnr.linalg.executor import SYMMETRIES, Denoiser, Executor
from gsnr.linalg.hardware import require_memory
from gsnr.models.model import Model
from gsnr.networks.compact import CompactNet
from gsnr.objective.fidelity import Levels
from gsnr.objective.problem import Problem
from gsnr.operators.base import Operator
from gsnr.predictors.learned import Prediction
from gsnr.restoration.recipes import Recipe
from gsnr.restoration.schedules import Schedule
from gsnr.restoration.settings import Settings
from gsnr.solvers import pnp
from gsnr.solvers.accelerated import Accelerated
from gsnr.solvers.diffusion import DPS, MPGD, DiffPIR
from gsnr.solvers.dip import DIP
from gsnr.solvers.driver import Solver
from gsnr.solvers.pipelines import load_prior
from gsnr.space import Space

_SECOND_PASS_UP_TO = 2**18  # grey pixels; a second, turned pass adds about 0.1 dB in under a second
_TURNED_PASSES_UP_TO = 2**20  # values; where one pass is all, three more add about 0.1 dB
_KEPT_BYTES = 400  # for each pixel and channel of a network's widest layer, until its gradient is taken
_DIP_STEPS = 600
# steps, guidance and the last noise level, set on training photographs
_SAMPLERS = {"dps": (DPS, 50, 6.0, 0.02), "diffpir": (DiffPIR, 20, 1.0, 0.04), "mpgd": (MPGD, 50, 1.0, 0.04)}
_SPLITTING: dict[str, Callable[..., Solver]] = {"auto": pnp.ADMM, "admm": pnp.ADMM, "hqs": pnp.HQS}
_GRADIENT: dict[str, Callable[..., Solver]] = {"pgd": pnp.PGD, "fista": pnp.FISTA, "red": pnp.RED}


@dataclass(frozen=True)
class Unrolled(pnp.ADMM):
    """ADMM around a network that keeps its features from one step to the next."""

    executor: Executor = field(default_factory=Executor)

    def __call__(self, problem: Problem, x: Tensor) -> Iterator[Tensor]:
        operator, network = problem.fidelity.operator, cast(CompactNet, self.denoiser)
        recurrent: Denoiser = Recurrent(network, self.executor)
        if operator.space.is_volume and operator.structure.selects:  # a whole slice may be missing
            recurrent = Slabs(Recurrent(network, replace(self.executor, apart=False)))
        return pnp.ADMM(recurrent, self.strengths, self.pull)(problem, x)


def generative_solver(name: str, settings: Settings, space: Space) -> Solver:
    if space.is_volume:
        raise InputError(f"{name} restores flat pictures, and this is a volume; leave the solver out")
    if name == "dip":
        return DIP(settings.steps or _DIP_STEPS, settings.seed)
    prior = load_prior(settings.diffusion_model)
    if prior.decoder and name != "mpgd":
        raise InputError(f"{name} needs a diffusion model of pixels, and this one is latent; choose mpgd")
    if name == "dps" or prior.decoder:
        size = _KEPT_BYTES * prior.width * space.size / min(space.channels, prior.colours)
        what = "{} on {}x{} pixels".format(name, *space.sides)
        require_memory(size, what, "crop the picture, or choose diffpir")
    sampler, steps, guidance, last = _SAMPLERS[name]
    return sampler(prior, settings.steps or steps, settings.seed, guidance, last)


def _inner_steps(levels: Levels) -> int:
    """Brighter pictures hold finer detail, which takes more steps to reach."""
    return round(16 * min(levels.contrast / levels.noise / 4, 6) ** 0.3)


def _turned_passes(effort: str, recipe: Recipe, operator: Operator, denoiser: Model) -> Sequence[int]:
    """The rotations and flips of a trained `denoiser` that are worth their time."""
    space, structure = operator.space, operator.structure
    if effort == "fast" or not (recipe.once or recipe.unrolled):
        return (0,)
    if recipe.once:
        return range(4 if effort == "best" or space.size <= _TURNED_PASSES_UP_TO else 1)
    one_of_many = structure.rays or structure.kspace  # a scan's slices
    quick = space.channels == 1 and space.size <= _SECOND_PASS_UP_TO and not one_of_many
    pays = (quick and "solver_steps" not in denoiser.training) or (
        effort == "best" and not operator.ill_conditioned
    )
    return (0, 3) if pays else (0,)


def plug_and_play(
    name: str,
    settings: Settings,
    recipe: Recipe,
    schedule: Schedule,
    model: Model | None,
    prediction: Prediction,
) -> tuple[Solver, str]:
    """The solver, and its denoiser's name. `model` is the trained denoiser, if one is used."""
    space = prediction.scene.operator.space
    flips: Sequence[int] = range(len(SYMMETRIES) if settings.equivariant else 1)
    denoiser: Any = settings.denoiser
    executor = Executor(
        margin=None, symmetries=flips, apart=space.is_volume or (space.channels == 3 and not space.colour)
    )
    if model is not None and model.network is not None:
        denoiser, label = model.network.to(prediction.start.device), model.name
        if not (settings.equivariant or denoiser.training):
            flips = _turned_passes(settings.effort, recipe, prediction.scene.operator, model)
        executor = model.executor(space, flips)
    elif callable(denoiser):
        label = getattr(denoiser, "__name__", type(denoiser).__name__)
    elif (label := denoiser) in EXTERNAL:
        denoiser, executor = external_denoiser(label), replace(executor, period=8, margin=Executor.margin)
    else:
        denoiser = TV() if label == "tv" else Wavelet()
    if recipe.unrolled and getattr(denoiser, "remembers", False):
        return Unrolled(denoiser, schedule.strengths, schedule.pull, executor), label
    scale = settings.denoiser_scale
    scaled = denoiser if scale == 1 else Scaled(denoiser, scale)
    if recipe.accelerated:
        in_turn: list[Denoiser] = [executor(scaled)]
        if isinstance(denoiser, CompactNet):  # which takes colours, whatever it was last trained on
            in_turn = [
                Slabs(
                    replace(executor, apart=False, symmetries=flips if flips[1:] else [turn])(scaled), shift
                )
                for shift, turn in enumerate((0, 3, 5))
            ]
        framed = [Framewise(one, prediction.scene.frame) for one in in_turn]
        return Accelerated(framed, schedule.strengths, schedule.pull, _inner_steps(prediction.levels)), label
    denoiser = executor(scaled)
    if recipe.once:
        return pnp.OnePass(denoiser, schedule.strengths), label
    if name in _SPLITTING:
        return _SPLITTING[name](denoiser, schedule.strengths, schedule.pull), label
    return _GRADIENT[name](denoiser, schedule.strengths, settings.step), label
