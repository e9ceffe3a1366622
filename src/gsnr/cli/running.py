"""What `restore` and `simulate` share: running a job on a file or a folder, and telling how it went."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gsnr.cli.batch import Outcome, run_here, run_on_cluster
from gsnr.cli.console import complain, progress, say
from gsnr.cli.destinations import RECEIPTS, batch_tasks, check_apart, default_suffix, identity, making
from gsnr.cli.instruments.base import Instrument
from gsnr.cli.pictures import files_in
from gsnr.cli.task import Job, Task, digest
from gsnr.errors import InputError
from gsnr.files import WRITABLE_SUFFIXES, file_of, members

# A receipt holds a checksum of the options. It lists these in this order, given or not, and any others after
# them and only if given, so that a receipt outlives the release that wrote it.
_RECEIPT_FORMAT = "0.1.0"
_INSTRUMENT_LISTED = (
    "scale kernel blur border bayer missing matrix block pixel_order hadamard "
    "hadamard_order shape kspace real noise"
)
_SOLVER_LISTED = (
    "model solver denoiser steps strength step tolerance equivariant denoiser_scale "
    "no_term graph modes backend gamma gamma_graph penalty diffusion_model peak seed device"
)
_NOT_GIVEN = {"real": False, "equivariant": False, "no_term": False, "seed": 0}
_NAMES_IN_A_LINE = 10


@dataclass(frozen=True)
class Request:
    source: Path
    outputs: dict[str, Path]  # files, or for a batch folders
    file_format: str | None
    overwrite: bool
    instrument: Instrument
    options: dict[str, Any]  # all that was typed that the results depend on
    solves: bool

    def run(self, job: Job, suffixes: Collection[str], scheduler: str | None = None) -> int:
        """The exit status. `suffixes` pick a folder's inputs."""
        self.instrument.arrays  # noqa: B018 - a bad kernel or mask is one mistake, not one for each file
        output = self.outputs["result"]
        if self.source.is_dir() or output.is_dir() or (self.file_format and not output.suffix):
            return self._run_batch(job, suffixes, scheduler)
        if scheduler is not None:
            raise InputError("--scheduler spreads a folder of pictures; give one, or leave it out")
        if self.file_format and _spelt(output.suffix) != _spelt(self.file_format):
            raise InputError(f"--format {self.file_format} contradicts the name {output}; give only one")
        check_apart([*members(self.source), *self._named_files().values()], self.outputs.values())
        task = Task(self.source, self.outputs, self.overwrite)
        reservation = task.reserve()
        assert reservation is not None  # only a receipt can show that a task is done
        with progress(self.source.name) as report:
            lines = job(reservation, report)
        _tell(task, Outcome("done", lines))
        return 0

    def _run_batch(self, job: Job, suffixes: Collection[str], scheduler: str | None) -> int:
        for folder in self.outputs.values():
            if folder.suffix.lower() in WRITABLE_SUFFIXES | {".html"} and not folder.is_dir():
                raise InputError(f"{folder} names a file, but a batch writes into a folder; name one")
        check_apart([self.source], [self.outputs["result"]])
        named = self._named_files()
        sources = [self.source]
        if self.source.is_dir():
            sources = files_in(self.source, suffixes, besides={identity(path) for path in named.values()})
        listed = f"{_INSTRUMENT_LISTED} {_SOLVER_LISTED if self.solves else 'seed'}".split()
        options = {name: _NOT_GIVEN.get(name) for name in listed} | self.options
        contents = {
            name: digest(named[name]) for option in options for name in named if name.split()[0] == option
        }
        recipe = hashlib.sha256(ascii((_RECEIPT_FORMAT, options, contents)).encode()).hexdigest()
        tasks = batch_tasks(sources, self.outputs, self._suffix, self.overwrite, recipe)
        check_apart([*sources, *named.values()], [path for task in tasks for path in task.outputs.values()])
        folders = [*self.outputs.values(), self.outputs["result"] / RECEIPTS]
        with making(folders), progress(str(self.source)) as report:
            if scheduler is None:
                return _follow(run_here(job, tasks, report))
            say(f"sending {len(tasks)} files to {scheduler}")
            return _follow(run_on_cluster(job, tasks, report, scheduler))

    def _suffix(self, source: Path) -> str:
        return f".{self.file_format}" if self.file_format else default_suffix(source, self.instrument)

    def _named_files(self) -> dict[str, Path]:
        names = *self.instrument.readers, "model", "denoiser", "graph"
        paths: dict[str, Path] = {}
        for name in names:
            if isinstance(given := self.options.get(name), tuple):  # a repeated option
                paths |= {f"{name} {n}": file_of(text) for n, text in enumerate(given)}
            elif given:
                paths[name] = file_of(given)
        return {name: path for name, path in paths.items() if path.is_file()}


def _spelt(suffix: str) -> str:
    return suffix.lower().lstrip(".").replace("tiff", "tif").replace("jpeg", "jpg")


def _tell(task: Task, outcome: Outcome) -> None:
    if outcome.state == "failed":
        say(f"{task.source}: failed: {outcome.lines[0]}")
        return
    first, *details = outcome.lines or [outcome.state]
    say(f"{task.source} -> {', '.join(map(str, task.outputs.values()))}: {first}")
    for line in details:
        say(f"  {line}")


def _follow(outcomes: Iterable[tuple[Task, Outcome]]) -> int:
    """Tell each outcome as it comes. At the end, stderr gets one line for each cause of failure."""
    counts: Counter[str] = Counter()
    causes: dict[str, list[tuple[Path, str]]] = defaultdict(list)
    for task, outcome in outcomes:
        _tell(task, outcome)
        counts[outcome.state] += 1
        if outcome.state == "failed":
            cause = outcome.lines[0]
            for path in (task.source, *task.outputs.values()):
                cause = cause.replace(path.name, "")
            causes[cause].append((task.source, outcome.lines[0]))
    say(", ".join(f"{count} {state}" for state, count in counts.items()))
    for (source, message), *others in causes.values():
        names = [path.name for path, _ in others[:_NAMES_IN_A_LINE]]
        names += [f"{len(others) - len(names)} more"] * (len(others) > len(names))
        named = message if str(source) in message else f"{source}: {message}"
        complain(named + (f" (likewise {', '.join(names)})" if others else ""))
    return 1 if causes else 0
