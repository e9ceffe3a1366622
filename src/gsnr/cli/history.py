"""The line by which an output tells how it was made."""

import re
from typing import Any

import gsnr
from gsnr.cli.instruments.base import flag


def history_of(command: str, options: dict[str, Any]) -> str:
    """The version and the `options` as typed, in ASCII. Results get shared, so files lose their folders."""
    words = [
        flag(name, _without_folder(one))
        for name, value in options.items()
        for one in (value if isinstance(value, tuple | list) else [value])
        if one is not None
    ]
    return " ".join(["gsnr", gsnr.__version__, command, *words]).encode("unicode_escape").decode()


def _without_folder(value: object) -> object:
    if isinstance(value, int | float) or re.fullmatch(r"\d+/\d+", str(value)):
        return value
    return re.split(r"[/\\]", str(value).rstrip("/\\"))[-1]
