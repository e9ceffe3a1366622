"""The PICTURES argument of the commands that start from true pictures."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from gsnr.cli.console import say
from gsnr.cli.destinations import RECEIPTS, identity
from gsnr.cli.instruments.base import Instrument
from gsnr.errors import InputError
from gsnr.files import PICTURE_SUFFIXES, list_inputs, members, read_picture


def files_in(folder: Path, suffixes: Collection[str], besides: Collection[object] = ()) -> list[Path]:
    """A folder's inputs, after listing what else is there. `besides` holds the identities of non-inputs."""

    candidates, strays = list_inputs(folder, suffixes)
    files: list[Path] = []
    read_with: dict[object, Path] = {}
    for path in candidates:
        if (first := read_with.get(identity(path))) is not None:
            say(f"skipped {path}: read with {first.name}, as one set")
        elif identity(path) in besides:
            strays.append(path)
        else:
            files.append(path)
            read_with |= {identity(member): path for member in members(path)[1:]}
    if not files:
        raise InputError(f"{folder} holds no file ending in {', '.join(sorted(suffixes))}; check the path")
    for stray in strays:
        if stray.name != RECEIPTS:
            say(f"skipped {stray}: {'a folder' if stray.is_dir() else 'not an input'}")
    return files


def picture_files(source: Path) -> list[Path]:
    return files_in(source, PICTURE_SUFFIXES) if source.is_dir() else [source]


def completed_by(source: Path, instrument: Instrument) -> Instrument:
    """With what the first file states of a microscope."""
    if instrument.dimensions == 2:
        return instrument
    files = list_inputs(source, PICTURE_SUFFIXES)[0] if source.is_dir() else [source]
    return instrument.completed(instrument.open(files[0])) if files else instrument


def read_pictures(source: Path, instrument: Instrument | None = None) -> dict[str, np.ndarray]:
    """The (C, H, W) pictures of a file or a folder, by file name. Page 2 of a stack is `name[2]`.

    For an `instrument` that measures volumes they are (C, Z, Y, X).
    """

    pictures = {}
    for path in picture_files(source):
        pages = instrument.gathered(instrument.open(path)) if instrument else read_picture(path).pixels
        if not np.isfinite(pages).all():
            raise InputError(f"{path} holds NaN or infinity; replace those values")
        for number, page in enumerate(pages, 1):
            pictures[path.name if len(pages) == 1 else f"{path.name}[{number}]"] = page
    return pictures
