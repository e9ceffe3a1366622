"""The two groups of options that the commands share: the instruments', and those of `gsnr.Settings`."""

import inspect
import re
from annotationlib import Format as AnnotationFormat, get_annotations
from collections.abc import Iterable, Sequence
from dataclasses import make_dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_origin

from cyclopts import Group, Parameter, Token

from gsnr.cli.instruments import INSTRUMENTS
from gsnr.cli.instruments.base import Instrument, flag
from gsnr.errors import InputError
from gsnr.files import read_matrix
from gsnr.restoration.settings import Options, Settings, applicable

_MOST_WHOLE = 10**19  # a seed's 64 bits, less room for the seeds that are counted on from it
Output = Annotated[Path, Parameter(alias="-o")]
Format = Literal[
    "png", "tif", "tiff", "fits", "npy", "cfl", "jpg", "jpeg", "webp", "bmp", "pgm", "ppm", "pnm"
]


def _whole(_: type, tokens: Sequence[Token]) -> int:
    """The parser's own conversion would round 2.5 without a word."""
    if not tokens[0].value.isdecimal():
        raise InputError(f"give a whole number, not {tokens[0].value!r}.")
    if float(tokens[0].value) > _MOST_WHOLE:
        raise InputError(f"the limit for any whole number is {_MOST_WHOLE:,}.")
    return int(tokens[0].value)


Count = Annotated[int, Parameter(converter=_whole)]


def graph_from(text: str) -> Any:
    """A graph's name as it is, or the Laplacian in a file. No name has a dot."""
    if "." not in text:
        return text

    return read_matrix(text)


def modes_from(text: str) -> int | float | str:
    try:
        modes = text if text == "auto" else int(text) if text.isdecimal() else float(text)
    except ValueError:
        modes = 0
    if modes == 0 or (isinstance(modes, float) and not 0 < modes <= 1):
        raise InputError(f"--modes is a count, a fraction between 0 and 1, or auto, not {text!r}")
    return modes


def typed(group: Any) -> dict[str, Any]:
    """The options of a group that the user gave."""
    return {name: value for name, value in vars(group).items() if value is not None and value is not False}


def instrument_of(
    measuring: Any, required: bool = True, sensed: bool = False, sources: Sequence[Path] = ()
) -> Instrument:
    """The instrument that the options choose, or else the one that wrote the `sources`.

    Only a command whose pictures are `sensed` takes a sensor.
    """
    given = typed(measuring)
    for name in () if sensed else given.keys() & {"gain", "offset", "saturation", "light"}:
        raise InputError(f"{flag(name)} is for restore and simulate; this command knows only --noise")
    named = (one for one in INSTRUMENTS if one.kind in given)
    writers = (one for path in sources for one in INSTRUMENTS if one.recognises(path))
    chosen = next(named, None) or next(writers, Instrument)
    for name in (name for name in given if name not in chosen.__dataclass_fields__):
        owner = next(one.kind for one in reversed(INSTRUMENTS) if name in one.__dataclass_fields__)
        if owner in given:
            raise InputError(f"--{chosen.kind} and --{owner} do not combine; give one of them")
        raise InputError(f"{flag(name)} needs --{owner}; add it, or drop both")
    instrument = chosen(**given)
    if required and chosen is Instrument:
        raise unsaid()
    return instrument


def unsaid() -> InputError:
    return InputError(
        f"say how the picture was measured, with one of {', '.join(f'--{one.kind}' for one in INSTRUMENTS)}"
    )


def keywords(solving: Any, check: bool = True) -> dict[str, Any]:
    """Keyword arguments for `gsnr.restore`, but for the sensor, which is the instrument's."""
    given = typed(solving)
    given |= {"term": False} if given.pop("no_term", False) else {}
    given |= {
        name: read(given[name])
        for name, read in (("graph", graph_from), ("modes", modes_from))
        if name in given
    }
    Settings.of(given if check else applicable(given), flag)
    return given


def _group(
    name: str, title: str, kinds: dict[str, Any], documented: Iterable[Any], more_help: str = ""
) -> Any:
    """A group of options of these `kinds`, with help from the docstrings of the `documented` classes."""
    entries = (
        "".join(inspect.cleandoc(one.__doc__).partition("----------")[2] for one in documented) + more_help
    )
    help_text = "\n\nParameters\n----------" + re.sub(r"\n +In Python.*", "", entries)
    options = [
        (key, kind, False) if kind is bool else (key, kind | None, None) for key, kind in kinds.items()
    ]
    made = make_dataclass(name, options, frozen=True, kw_only=True, namespace={"__doc__": title + help_text})
    return Annotated[made, Parameter(name="*", group=Group(title, sort_key=name))], made()


_NUMBERS = {"int": Count, "float": float, "bool": bool, "float | None": float, "int | None": Count}
_SOLVING = {
    name.replace("term", "no_term"): _NUMBERS.get(kind, str)
    for name, kind in get_annotations(Options, format=AnnotationFormat.STRING).items()
    if name not in ("noise", "sensor", "denoise", "error_bars")
}
_MEASURING = {name: kind for one in (*INSTRUMENTS, Instrument) for name, kind in get_annotations(one).items()}
_MEASURING = {name: kind for name, kind in _MEASURING.items() if get_origin(kind) is not ClassVar}
Measuring, UNSAID = _group("Measuring", "How it was measured", _MEASURING, (*INSTRUMENTS, Instrument))
Solving, AUTOMATIC = _group(
    "Solving", "How to restore it", _SOLVING, [Settings], "\nno_term\n    Leave the GSNR term out."
)
