"""The errors that gsnr raises. Each message is one line: the cause, then the remedy."""

import math
from collections.abc import Collection
from importlib import import_module
from numbers import Real
from types import ModuleType

LIMITS = {
    "scale": 64,
    "steps": 100_000,
    "coils": 1024,
    "window": 4096,
    "samples": 10_000,
    "epochs": 1_000_000,
    "minutes": 525_600,
    "training_steps": 100_000_000,
    "seed": 2**64 - 1,
}
"""The most that each number which sets the work may be. Those of a file's size are in `files.limits`."""


class GsnrError(ValueError):
    """The base of every error that the user can act on."""


class InputError(GsnrError):
    """An argument or a file is not what was expected."""


class TooLargeError(GsnrError):
    """A request is past a stated limit, and was refused before anything was allocated."""


class ConvergenceError(GsnrError):
    """An iteration diverged, became non-finite or did not reach its tolerance."""


def check_choice(what: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"unknown {what} {value!r}; choose one of {', '.join(choices)}")


def check_number(what: str, value: object, zero: bool = False) -> None:
    """Refuse anything but None and finite numbers above 0, or from 0 up if `zero`."""
    number = float(value) if isinstance(value, Real) else math.nan
    if value is not None and not (0 < number < math.inf or (zero and number == 0)):
        raise InputError(f"{what} must be a number {'of at least' if zero else 'above'} 0, not {value!r}")


def check_whole(what: str, value: object, least: int = 1) -> None:
    """Refuse anything but None and whole numbers from `least` up."""
    if value is not None and not (
        isinstance(value, Real) and least <= float(value) < math.inf and value % 1 == 0
    ):
        raise InputError(f"{what} must be a whole number of at least {least}, not {value!r}")


def check_limits(**numbers: float | None) -> None:
    """Refuse any of these `numbers` that is past its one of the `LIMITS`."""
    for name, value in numbers.items():
        if value is not None and value > LIMITS[name]:
            raise TooLargeError(
                f"the limit for {name.replace('_', ' ')} is {LIMITS[name]:,}; give at most that"
            )


def check_scale(what: str, value: float) -> None:
    if not (isinstance(value, Real) and value > 1):
        raise InputError(f"{what} must be a number above 1, not {value!r}")
    check_limits(scale=value)


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"this needs {module}; install gsnr with its [{extra}] extra") from error
