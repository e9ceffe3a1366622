"""The two groups of options that the commands share.

A command takes them as `instrument: InstrumentOptions = NO_INSTRUMENT, solving: SolverOptions = AUTOMATIC`.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, Token

from gsnr.errors import InputError
from gsnr.jobs.instrument import Instrument, flag
from gsnr.settings import GENERATIVE_SOLVERS, Settings

_OF_THE_TERM = ("graph", "modes", "backend", "gamma", "gamma_graph", "penalty")
_OF_THE_DENOISER = ("denoiser", "strength", "step", "equivariant", "denoiser_scale")


def _whole(_: type, tokens: Sequence[Token]) -> int:
    """The parser's own conversion would round 2.5 without a word."""
    if not tokens[0].value.isdecimal():
        raise InputError(f"give a whole number, not {tokens[0].value!r}.")
    return int(tokens[0].value)


Count = Annotated[int, Parameter(converter=_whole)]


@dataclass(frozen=True, kw_only=True)
class Solving:
    """The command line's form of `gsnr.Settings`. None leaves the choice to it.

    Parameters
    ----------
    model
        auto (default: a shipped predictor where one fits), none, or a file from gsnr train.
    solver
        auto (default), admm, hqs, pgd, fista, red, dip, dps, diffpir, mpgd, or none for the prediction alone.
    denoiser
        auto (default: the shipped network), tv, wavelet, drunet, dncnn, or a file from gsnr train.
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
    no_term
        Leave the GSNR term out.
    graph
        4nn, 8nn, 8nn-free, plate, colour, sym, rw, identity, or a file with a Laplacian matrix.
    modes
        Keep only the smoothest null modes: a count, a fraction of the picture's values, or auto.
    backend
        How the modes are computed. By default it is chosen from structure and size.
    gamma
        The weight of the predicted modes, relative to the operator's squared norm.
    gamma_graph
        The weight of the graph penalty, likewise.
    penalty
        The graph penalty's form: conditional (default), or the paper's null and residual.
    diffusion_model
        A hub name or a folder, for dps, diffpir and mpgd.
    peak
        The picture's white level. By default its largest value.
    seed
        Seeds everything that is random.
    device
        cpu, cuda or cuda:1. By default a GPU if there is one.
    """

    model: str | None = None
    solver: str | None = None
    denoiser: str | None = None
    steps: Count | None = None
    strength: float | None = None
    step: float | None = None
    tolerance: float | None = None
    equivariant: bool = False
    denoiser_scale: float | None = None
    no_term: bool = False
    graph: str | None = None
    modes: str | None = None
    backend: Literal["auto", "blocks", "dense", "iterative", "filter"] | None = None
    gamma: float | None = None
    gamma_graph: float | None = None
    penalty: Literal["conditional", "null", "residual"] | None = None
    diffusion_model: str | None = None
    peak: float | None = None
    seed: Count = 0
    device: str | None = None

    def keywords(self) -> dict[str, Any]:
        """Checked keyword arguments for `gsnr.restore`, but for the noise, which is the instrument's."""
        given = {
            name: value for name, value in asdict(self).items() if value is not None and value is not False
        }
        self._refuse_ignored(given)
        if given.pop("no_term", False):
            given["term"] = False
        if self.graph is not None:
            given["graph"] = graph_from(self.graph)
        if self.modes is not None:
            given["modes"] = modes_from(self.modes)
        Settings.of(given)
        return given

    def _refuse_ignored(self, given: dict[str, Any]) -> None:
        solver = f"--solver {self.solver or 'auto'}"
        ignored: dict[str, str] = {}
        if self.solver == "none":
            ignored |= dict.fromkeys(("steps", "tolerance", *_OF_THE_TERM, *_OF_THE_DENOISER), solver)
        if self.solver in GENERATIVE_SOLVERS:
            ignored |= dict.fromkeys(_OF_THE_DENOISER, solver)
        if self.solver not in GENERATIVE_SOLVERS or self.solver == "dip":
            ignored["diffusion_model"] = solver
        if self.no_term:
            ignored |= dict.fromkeys(_OF_THE_TERM, "--no-term")
        for name in given:
            if name in ignored:
                raise InputError(f"{flag(name)} has no effect with {ignored[name]}; change one of them")


def graph_from(text: str) -> Any:
    """A graph's name as it is, or the Laplacian in a file. No name has a dot."""
    if "." not in text:
        return text
    from gsnr.files import read_matrix

    return read_matrix(text)


def modes_from(text: str) -> int | float | str:
    try:
        modes = text if text == "auto" else int(text) if text.isdecimal() else float(text)
    except ValueError:
        modes = 0
    if modes == 0 or (isinstance(modes, float) and not 0 < modes <= 1):
        raise InputError(f"--modes is a count, a fraction between 0 and 1, or auto, not {text!r}")
    return modes


InstrumentOptions = Annotated[Instrument, Parameter(name="*", group=Group("How it was measured", sort_key=1))]
SolverOptions = Annotated[Solving, Parameter(name="*", group=Group("How to restore it", sort_key=2))]
Output = Annotated[Path, Parameter(alias="-o")]
Format = Literal["png", "tif", "tiff", "npy", "jpg", "jpeg", "webp", "bmp", "pgm", "ppm", "pnm"]
NO_INSTRUMENT = Instrument()
AUTOMATIC = Solving()
