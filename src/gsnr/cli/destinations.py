"""Which outputs each input gets, and the checks that no output lands on an input or on another output."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gsnr.cli.instruments.base import Instrument
from gsnr.cli.task import Task
from gsnr.errors import InputError
from gsnr.files import FITS_SUFFIXES, WRITABLE_SUFFIXES, file_of, is_raw
from gsnr.files.leftovers import remove_leftovers

RECEIPTS = ".gsnr"
_WITHOUT_LOSS = {".jpg": ".png", ".jpeg": ".png", ".gif": ".tif", ".fz": ".fits"}


def default_suffix(source: Path, instrument: Instrument) -> str:
    """The input's own suffix, unless that format could not hold the output or would degrade it."""
    suffix = source.suffix.lower()
    if is_raw(source):
        return ".tif"
    suffix = ".ppm" if suffix == ".pgm" and instrument.kind == "bayer" else _WITHOUT_LOSS.get(suffix, suffix)
    return suffix if suffix in WRITABLE_SUFFIXES and not instrument.encodes else ".npy"


def batch_tasks(
    sources: Sequence[Path],
    folders: dict[str, Path],
    suffix_of: Callable[[Path], str],
    overwrite: bool,
    recipe: str,
) -> list[Task]:
    tasks = []
    for source, stem in zip(sources, _distinct_stems(sources), strict=True):
        suffix = suffix_of(source)
        bars = suffix if suffix in (".npy", *FITS_SUFFIXES) else ".tif"
        suffixes = {"result": suffix, "error_bars": bars, "psf": ".tif", "report": ".html"}
        outputs = {role: folder / (stem + suffixes[role]) for role, folder in folders.items()}
        tasks.append(Task(source, outputs, overwrite, folders["result"] / RECEIPTS / (stem + suffix), recipe))
    return tasks


def _distinct_stems(sources: Sequence[Path]) -> Iterator[str]:
    """Inputs that share a stem keep their whole names. Case is ignored, as many file systems ignore it."""
    uses = Counter(source.stem.casefold() for source in sources)
    taken = {stem for stem, count in uses.items() if count == 1}
    for source in sources:
        stem, copy = source.stem, 1
        if uses[stem.casefold()] > 1:
            stem = source.name
            while stem.casefold() in taken:
                copy += 1
                stem = f"{source.name}-{copy}"
            taken.add(stem.casefold())
        yield stem


def identity(path: Path) -> object:
    """Equal for any two names of one file, links included, whether or not it exists yet."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def check_apart(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    read, written = {identity(file_of(path)) for path in inputs}, set()
    for path in outputs:
        if (key := identity(path)) in read:
            raise InputError(f"{path} is also an input, and inputs are never replaced; write somewhere else")
        if key in written:
            raise InputError(f"two outputs would both be {path}; give each a place of its own")
        written.add(key)


@contextmanager
def making(folders: Iterable[Path]) -> Iterator[None]:
    """Make folders, and take back those that are new and stay empty. Clear them of what killed runs left."""

    def remove_if_empty(folder: Path) -> None:
        with suppress(OSError):
            folder.rmdir()

    with ExitStack() as stack:
        for folder in folders:
            for part in (*reversed(folder.parents), folder):
                if part.is_dir():
                    continue
                if part.exists():
                    raise InputError(f"{part} is a file, but a batch writes into a folder; name one")
                part.mkdir(exist_ok=True)
                stack.callback(remove_if_empty, part)
            remove_leftovers(folder)
            stack.callback(remove_leftovers, folder)  # a worker may be killed meanwhile
        yield
