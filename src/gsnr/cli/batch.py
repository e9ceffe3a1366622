"""Runs a job on many tasks, here or on a Dask cluster. A task that fails does not stop the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from gsnr.cli.console import explain
from gsnr.cli.task import Job, Task
from gsnr.errors import InputError, import_extra
from gsnr.restoration.settings import Progress, silent

_SECONDS_TO_CONNECT = 10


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
        futures = client.map(attempt, [task.absolute() for task in tasks], job=shared, pure=False)
        by_key = {future.key: task for future, task in zip(futures, tasks, strict=True)}
        for count, future in enumerate(distributed.as_completed(futures, loop=client.loop), 1):
            try:
                outcome = future.result()
            except Exception as error:  # it killed every worker that tried it, or the scheduler is gone
                outcome = _failure(error)
            future.release()  # or Dask would do it again if its worker died
            progress(count / len(tasks))
            yield by_key[future.key], outcome


def _same(job: Job) -> Job:
    return job
