"""Lines and progress for the user. File names are data, so nothing here reads markup."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gsnr.errors import GsnrError
from gsnr.restoration.settings import Progress

_SECONDS_BETWEEN_LINES = 15
_OUT_OF_MEMORY = ("can't allocate memory", "not enough memory", "out of memory")  # torch's, as RuntimeError


def printable(text: object) -> str:
    """One line, with control characters spelt out, so that a file's name cannot drive the terminal."""
    shown = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def say(text: object) -> None:
    print(printable(text), flush=True)


def complain(text: object) -> None:
    print(f"gsnr: {printable(text)}", file=sys.stderr, flush=True)


@contextmanager
def progress(description: str) -> Iterator[Progress]:
    """Yield a function of the fraction done. A terminal gets a bar, and a log gets a line now and then."""
    if not sys.stdout.isatty():
        last = time.monotonic()

        def log(done: float) -> None:
            nonlocal last
            if time.monotonic() - last > _SECONDS_BETWEEN_LINES:
                last = time.monotonic()
                say(f"{description}: {done:.0%}")

        yield log
        return
    from rich.progress import BarColumn, Progress as Bar, TaskProgressColumn, TextColumn, TimeRemainingColumn

    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Bar(*columns, transient=True, redirect_stderr=sys.stderr.isatty()) as bar:
        task = bar.add_task(printable(description), total=1)
        yield lambda done: bar.update(task, completed=done)


def explain(error: BaseException) -> str | None:
    """None for an error that is a fault in gsnr."""
    if isinstance(error, GsnrError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}; check the path" if error.filename else str(error)
    if isinstance(error, MemoryError) or any(words in str(error) for words in _OUT_OF_MEMORY):
        return "out of memory; close other programs, crop the picture, or use another --device"
    return None
