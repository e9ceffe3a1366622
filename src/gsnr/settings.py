"""Everything that can be said about how to restore. Nothing has to be."""

import difflib
import math
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from gsnr.errors import InputError, check_choice

PNP_SOLVERS = ("admm", "hqs", "pgd", "fista", "red")
GENERATIVE_SOLVERS = ("dip", "dps", "diffpir", "mpgd")
SOLVERS = ("auto", *PNP_SOLVERS, *GENERATIVE_SOLVERS, "none")
DENOISERS = ("auto", "tv", "wavelet", "drunet", "dncnn")
_FROM_ZERO = ("noise", "tolerance", "gamma", "gamma_graph")
_ABOVE_ZERO = ("strength", "step", "denoiser_scale", "peak")


@dataclass(frozen=True)
class Settings:
    """The keyword arguments of `restore`. None means: choose it from the data."""

    noise: float | None = None  # standard deviation on each measurement, in the data's units
    model: Any = "auto"  # "auto" (a shipped predictor where one fits), "none", a Model or its path
    denoiser: Any = "auto"  # a name, a Model or its path, or any d(x, sigma) on (B, C, H, W) in about 0..1
    solver: Any = "auto"  # a name, or any Solver; "none" returns the prediction
    steps: int | None = None
    strength: float | None = None  # the denoiser's last σ, in the picture's units
    step: float | None = None  # of pgd, fista and red
    tolerance: float = 0.0  # stop early at this relative change
    equivariant: bool = False  # average the denoiser over all rotations and flips
    denoiser_scale: float = 1.0

    term: bool = True  # False leaves the GSNR term out
    graph: Any = None  # a name, a Graph or a Laplacian matrix
    modes: Any = None  # a hard cut: a count, a fraction of n, or "auto"; by default there is none
    backend: str = "auto"
    gamma: float | None = None  # weight of the predicted modes, relative to ‖H‖²
    gamma_graph: float | None = None  # weight of the graph penalty, relative to ‖H‖²
    penalty: str = "conditional"  # or the paper's "null" and "residual"

    diffusion_model: Any = None  # a hub name or a folder, for dps, diffpir and mpgd
    peak: float | None = None  # the picture's white level; by default its largest value
    error_bars: bool = False
    seed: int = 0
    device: str | None = None  # by default a tensor's own, or for NumPy a GPU if there is one

    def __post_init__(self) -> None:
        if isinstance(self.solver, str):
            check_choice("solver", self.solver, SOLVERS)
        for name in (*_FROM_ZERO, *_ABOVE_ZERO):
            value = getattr(self, name)
            number = float(value) if isinstance(value, Real) else math.nan
            if value is not None and not (0 < number < math.inf or (number == 0 and name in _FROM_ZERO)):
                least = "of at least" if name in _FROM_ZERO else "above"
                raise InputError(f"{name} must be a number {least} 0, not {value!r}")
        if self.steps is not None and not (isinstance(self.steps, Integral) and self.steps > 0):
            raise InputError(f"steps must be a whole number above 0, not {self.steps!r}")

    @classmethod
    def of(cls, options: dict[str, Any]) -> Settings:
        names = [field.name for field in fields(cls)]
        for name in options.keys() - set(names):
            close = difflib.get_close_matches(name, names, 1)
            advice = f"did you mean {close[0]!r}?" if close else f"the options are {', '.join(names)}"
            raise InputError(f"unknown option {name!r}; {advice}")
        return cls(**options)
