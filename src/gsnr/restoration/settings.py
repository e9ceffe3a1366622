"""Everything that can be said about how to restore, and the one check of it. Nothing has to be said."""

import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from os import PathLike
from typing import TYPE_CHECKING, Any, TypedDict

from gsnr.errors import InputError, check_choice, check_limits, check_number
from gsnr.sensors.sensor import Sensor

if TYPE_CHECKING:
    from gsnr.graphs.named import GraphLike
    from gsnr.linalg.executor import Denoiser
    from gsnr.models.model import Model
    from gsnr.solvers.driver import Solver

type Progress = Callable[[float], None]  # called with the fraction done
SPLITTING_SOLVERS, GRADIENT_SOLVERS = ("admm", "hqs"), ("pgd", "fista", "red")
SAMPLERS = ("dps", "diffpir", "mpgd")
GENERATIVE_SOLVERS = ("dip", *SAMPLERS)
DENOISERS = ("auto", "tv", "wavelet", "drunet", "dncnn")
_CHOICES = {
    "effort": ("fast", "default", "best"),
    "solver": ("auto", *SPLITTING_SOLVERS, *GRADIENT_SOLVERS, *GENERATIVE_SOLVERS, "none"),
    "backend": ("auto", "blocks", "dense", "iterative", "filter"),
    "penalty": ("conditional", "null", "residual"),
}
OF_THE_TERM = ("graph", "modes", "backend", "gamma", "gamma_graph", "penalty")
_OF_THE_DENOISER = ("denoiser", "strength", "equivariant", "denoiser_scale")
_TUNING = {"solver", "steps", "tolerance", "term", *OF_THE_TERM, *_OF_THE_DENOISER} - {"denoiser"}


def silent(done: float) -> None:
    """The Progress of a caller that does not ask."""


def _keyword(name: str, value: object = None) -> str:
    return name if value is None else f"{name}={value!r}"


class Options(TypedDict, total=False):
    """The fields of `Settings`, as keyword arguments."""

    noise: float | None
    sensor: Sensor
    denoise: bool
    fixed_psf: bool
    effort: str
    model: str | PathLike[str] | Model
    solver: str | Solver
    denoiser: str | PathLike[str] | Model | Denoiser
    steps: int | None
    strength: float | None
    step: float | None
    tolerance: float
    equivariant: bool
    denoiser_scale: float
    term: bool
    graph: GraphLike | None
    modes: float | str | None
    backend: str
    gamma: float | None
    gamma_graph: float | None
    penalty: str
    diffusion_model: str | PathLike[str] | None
    peak: float | None
    error_bars: bool
    seed: int
    device: str | None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `restore`. Whatever is left out is chosen from the data.

    Parameters
    ----------
    noise
        Short for `sensor=Sensor(noise=...)`.
    sensor
        What is known of how the measurements were recorded.
    denoise
        Remove faint noise too, which is otherwise kept as the picture's grain.
    fixed_psf
        Take a stated PSF as it is, even if the data contradict its width or angle.
    effort
        fast (one pass of a predictor, or half the steps), default, or best (more flips, and the own graph).
    model
        auto (a shipped predictor where one fits), none, or a model from training.
    solver
        auto, admm, hqs, pgd, fista, red, dip, dps, diffpir, mpgd, or none for the prediction alone.
        In Python, also a solver object.
    denoiser
        auto (the shipped network), tv, wavelet, drunet, dncnn, or a model from training.
        In Python, also any d(x, sigma) on (B, C, H, W) in about 0..1.
    steps
        How many steps the solver takes.
    strength
        The denoiser's last sigma, in the picture's units.
    step
        The step size of pgd, fista and red.
    tolerance
        Stop early once a step changes the picture by this share.
    equivariant
        Average the denoiser over all rotations and flips.
    denoiser_scale
        Multiply the denoiser's input by this, and divide its output.
    term
        Whether to use the GSNR term.
    graph
        4nn, 8nn, 8nn-free, plate, colour, sym, rw, identity, own (similar patches), or a Laplacian matrix.
    modes
        Keep only the smoothest null modes: a count, a fraction of the picture's values, or auto.
    backend
        How the modes are computed: auto, blocks, dense, iterative or filter.
    gamma
        The weight of the predicted modes, relative to the operator's squared norm.
    gamma_graph
        The weight of the graph penalty, likewise.
    penalty
        The graph penalty's form: conditional, or the paper's null and residual.
    diffusion_model
        A hub name or a folder, for dps, diffpir and mpgd.
    peak
        The picture's white level. By default its largest value.
    error_bars
        Also compute the half-width of each value's 90% interval.
    seed
        Seeds everything that is random.
    device
        cpu, cuda or cuda:1. By default a GPU if there is one.
        In Python, a tensor stays on its own by default.
    """

    noise: float | None = None
    sensor: Sensor = field(default_factory=Sensor)
    denoise: bool = False
    fixed_psf: bool = False
    effort: str = "default"
    model: str | PathLike[str] | Model = "auto"
    solver: str | Solver = "auto"
    denoiser: str | PathLike[str] | Model | Denoiser = "auto"
    steps: int | None = None
    strength: float | None = None
    step: float | None = None
    tolerance: float = 0.0
    equivariant: bool = False
    denoiser_scale: float = 1.0
    term: bool = True
    graph: GraphLike | None = None
    modes: float | str | None = None
    backend: str = "auto"
    gamma: float | None = None
    gamma_graph: float | None = None
    penalty: str = "conditional"
    diffusion_model: str | PathLike[str] | None = None
    peak: float | None = None
    error_bars: bool = False
    seed: int = 0
    device: str | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if name != "solver" or isinstance(self.solver, str):
                check_choice(name, getattr(self, name), choices)
        for name in ("tolerance", "gamma", "gamma_graph", "strength", "step", "denoiser_scale", "peak"):
            check_number(name, getattr(self, name), zero=name.startswith(("tolerance", "gamma")))
        if self.steps is not None and not (isinstance(self.steps, Integral) and self.steps > 0):
            raise InputError(f"steps must be a whole number above 0, not {self.steps!r}")
        check_limits(steps=self.steps, seed=abs(self.seed))
        if not isinstance(self.sensor, Sensor):
            raise InputError(f"the sensor is a gsnr.Sensor, not {type(self.sensor).__name__}")
        if self.noise is not None:
            if self.sensor.noise not in (None, self.noise):
                raise InputError("the noise is given twice, once in the sensor; leave one out")
            object.__setattr__(self, "sensor", replace(self.sensor, noise=self.noise))

    @classmethod
    def of(cls, options: Mapping[str, Any], spell: Callable[..., str] = _keyword) -> Settings:
        """Checked `options`. `spell(name, value=None)` writes one as the user did."""
        for name in options.keys() - (names := Options.__optional_keys__):
            close = difflib.get_close_matches(name, names, 1)
            advice = f"did you mean {close[0]!r}?" if close else f"the options are {', '.join(sorted(names))}"
            raise InputError(f"unknown option {name!r}; {advice}")
        for name, cause in (settings := cls(**options))._without_effect().items():
            value = getattr(settings, cause)
            raise InputError(f"{spell(name)} has no effect with {spell(cause, value)}; change one of them")
        return settings

    @property
    def given(self) -> list[str]:
        """The options that differ from their defaults."""
        usual = {one.name: one.default for one in fields(self) if one.name != "sensor"}
        plain = {name: value for name, value in vars(self).items() if isinstance(value, Real | str | None)}
        return [name for name in usual if name not in plain or plain[name] != usual[name]]

    @property
    def white_noise(self) -> float | None:
        """The noise, for work that knows no other fault of a sensor."""
        if isinstance(noise := self.sensor.noise, tuple) or self.sensor != Sensor(noise=noise):
            raise InputError("only restore and simulate take a whole sensor; give one number as the noise")
        return noise

    @property
    def tuned(self) -> bool:
        """Whether the user has a hand in the solver or the term."""
        return not _TUNING.isdisjoint(self.given)

    @property
    def ties_pixels(self) -> bool:
        """Whether a count of modes, or a user's own Laplacian, speaks of the whole picture."""
        return isinstance(self.modes, int) or hasattr(self.graph, "shape")

    @property
    def ties_channels(self) -> bool:
        """Whether a user's own model, graph or count of modes speaks of all channels together."""
        named = self.model in ("auto", "none") and self.denoiser in DENOISERS and isinstance(self.solver, str)
        return (
            not named
            or self.graph_of_the_term is not None
            or bool({"modes", "diffusion_model"} & set(self.given))
        )

    @property
    def graph_of_the_term(self) -> GraphLike | None:
        """The own graph depends on the picture, so it acts after the solver and leaves the term as it is."""
        return None if isinstance(self.graph, str) and self.graph == "own" else self.graph

    def _without_effect(self) -> dict[str, str]:
        """For each such option, the one that is the cause."""
        solver = self.solver if isinstance(self.solver, str) else None
        unused = ["step"] * (solver not in GRADIENT_SOLVERS) + ["diffusion_model"] * (solver not in SAMPLERS)
        unused += _OF_THE_DENOISER * (solver in (*GENERATIVE_SOLVERS, "none", None))
        unused += ["steps"] * (solver is None)
        unused += ("steps", "tolerance", *OF_THE_TERM) * (solver == "none")
        causes = dict.fromkeys(unused, "solver") | dict.fromkeys(() if self.term else OF_THE_TERM, "term")
        return {name: causes[name] for name in self.given if name in causes}


def applicable(options: Mapping[str, Any]) -> dict[str, Any]:
    """`options` without those that the others leave with no effect."""
    known = {name: options[name] for name in options.keys() & Options.__optional_keys__}
    unused = Settings(**known)._without_effect()
    return {name: value for name, value in options.items() if name not in unused}
