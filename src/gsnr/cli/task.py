"""One input and its outputs, which appear together, with a receipt by which a rerun knows them."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from gsnr.errors import InputError
from gsnr.files import atomic_output, check_destination, members, write_bytes
from gsnr.restoration.settings import Progress


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True, eq=False)
class Task:
    source: Path
    outputs: dict[str, Path]  # "result", and any of "error_bars", "psf" and "report"
    overwrite: bool = False
    receipt: Path | None = None  # only the files of a batch have one
    recipe: str = ""  # stands for the options, and for the contents of the files that they name

    def absolute(self) -> Task:
        outputs = {role: path.absolute() for role, path in self.outputs.items()}
        receipt = self.receipt and self.receipt.absolute()
        return Task(self.source.absolute(), outputs, self.overwrite, receipt, self.recipe)

    def reserve(self) -> Reservation | None:
        """The right to write the outputs, or None if a run with this input and recipe has written them."""
        origin = " ".join([self.recipe, *map(digest, members(self.source))]) if self.receipt else ""
        # An output is this task's own only if it is still, byte for byte, what that run wrote.
        written = {} if self.overwrite else self._written(origin)
        own = {role for role, path in self.outputs.items() if path.is_file() and role in written}
        own = {role for role in own if digest(self.outputs[role]) == written[role]}
        if own == self.outputs.keys():
            return None
        for role, path in self.outputs.items():
            if self.receipt and path.is_file() and not self.overwrite and role not in own:
                raise InputError(
                    f"{path} exists, and is not from this input and these options; "
                    "pass --overwrite to replace it"
                )
            check_destination(path, overwrite=self.overwrite or role in own)
        return Reservation(self, origin, frozenset(own))

    def _written(self, origin: str) -> dict[str, str]:
        try:
            return dict(json.loads(self.receipt.read_text())[origin]) if self.receipt else {}
        except OSError, ValueError, LookupError, TypeError:  # no receipt, or one for other work
            return {}


@dataclass(frozen=True)
class Reservation:
    task: Task
    origin: str
    own: frozenset[str]

    @contextmanager
    def writing(self) -> Iterator[dict[str, Path]]:
        """Yield a hidden file for each output. They take their names only if all are written."""
        task = self.task
        with ExitStack() as stack:
            staged = {
                role: stack.enter_context(
                    atomic_output(path, overwrite=task.overwrite or role in self.own, tidy=not task.receipt)
                )
                for role, path in task.outputs.items()
            }
            yield staged
            # The receipt goes first, so that a run killed at any moment leaves no result without one.
            if task.receipt:
                receipt = {self.origin: {role: digest(staged[role]) for role in staged}}
                write_bytes(task.receipt, json.dumps(receipt).encode(), overwrite=True, tidy=False)


Job = Callable[[Reservation, Progress], list[str]]
"""Reads a task's source, writes its outputs, and returns lines about what it did."""
