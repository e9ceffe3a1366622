"""The errors that gsnr raises. Each message is one line: the cause, then the remedy."""

from collections.abc import Collection
from importlib import import_module
from types import ModuleType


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


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"this needs {module}; install gsnr with its [{extra}] extra") from error
