"""Runs a job on many tasks, here or on a Dask cluster. A task that fails does not stop the others."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from gsnr.cli.console import explain
from gsnr.cli.task import Job, Task
from gsnr.errors import InputError, import_extra
from gsnr.restoration.settings import Progress, silent

_SECONDS_TO_CONNECT = 10
_KILLS = "every worker that tried it died, perhaps for lack of memory; give them more, or crop it"


@dataclass(frozen=True)
class Outcome:
    state: Literal["done", "already done", "failed"]
    lines: Sequence[str] = ()


def attempt(task: Task, job: Job, progress: Progress = silent) -> Outcome:
    try:
        reservation = task.reserve()
        return Outcome("done", job(reservation, progress)) if reservation else Outcome("already done")
    except Exception as error:
        return _failure(error)


def _failure(error: BaseException) -> Outcome:
    return Outcome("failed", [explain(error) or f"{type(error).__name__}: {' '.join(str(error).split())}"])


def run_here(job: Job, tasks: Sequence[Task], progress: Progress) -> Iterator[tuple[Task, Outcome]]:
    def overall(index: int, done: float) -> None:
        progress((index + done) / len(tasks))

    for index, task in enumerate(tasks):
        outcome = attempt(task, job, partial(overall, index))
        overall(index, 1)
        yield task, outcome


def run_on_cluster(
    job: Job, tasks: Sequence[Task], progress: Progress, scheduler: str
) -> Iterator[tuple[Task, Outcome]]:
    """Workers read and write the files themselves. Dask gives a dead worker's tasks to the others."""
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}; check the address") from error
    with client:
        # A result stays on its worker, set-up and all, and unlike scattered data it can be made again.
        shared = client.submit(_same, job, pure=False)
        finished = itertools.count(1)

        def run(group: Sequence[Task]) -> Iterator[tuple[Task, Outcome]]:
            futures = client.map(attempt, [task.absolute() for task in group], job=shared, pure=False)
            by_key, suspects = {future.key: task for future, task in zip(futures, group, strict=True)}, {}
            for future in distributed.as_completed(futures, loop=client.loop):
                task = by_key[future.key]
                try:
                    outcome = future.result()
                except distributed.KilledWorker:
                    suspects[task] = outcome = Outcome("failed", [_KILLS])
                except Exception as error:  # the scheduler is gone
                    outcome = _failure(error)
                future.release()  # or Dask would do it again if its worker died
                if task not in suspects:
                    yield task, outcome
            # Dask blames every task that a dying worker held, so each gets a try on its own.
            for task, outcome in suspects.items():
                yield from run([task]) if len(suspects) > 1 else [(task, outcome)]

        for task, outcome in run(tasks):
            progress(next(finished) / len(tasks))
            yield task, outcome


def _same(job: Job) -> Job:
    return job
