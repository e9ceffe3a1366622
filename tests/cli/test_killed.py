"""What is left when a process dies."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from cli.scenes import grey, save

from gsnr.cli.batch import run_on_cluster
from gsnr.cli.task import Task
from gsnr.files import atomic_output

WRITER = """
import sys
from gsnr.files import atomic_output
with atomic_output(sys.argv[1]):
    print(flush=True)
    input()
"""


@pytest.mark.parametrize("line", ["simulate in -o out --scale 2", "simulate in/a.png -o out/a.png --scale 2"])
def test_the_next_run_removes_what_a_killed_one_left(command, line):
    for folder in ("in", "out"):
        Path(folder).mkdir()
    save("in/a.png", grey(8, 10))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER, "out/b.png"], **pipes) as writer:
        writer.stdout.readline()
        (left,) = Path("out").iterdir()
        command(line)
        assert left.exists()
        writer.kill()
    command(line if "in -o" in line else f"{line} --overwrite")  # a finished batch writes nothing
    assert not left.exists()


def test_another_machines_temporary_file_stays_for_a_day(tmp_path):
    names = f".gsnr-00000000-999999999-{'a' * 16}.png", f".gsnr-{'b' * 16}.png", ".gsnr-notes.txt"
    for name, hours in zip(names, (23, 25, 25), strict=True):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time.time() - 3600 * hours,) * 2)
    with atomic_output(tmp_path / "a.png"):
        pass
    assert [(tmp_path / name).exists() for name in names] == [True, False, True]


def test_a_file_that_kills_its_worker_fails_alone(tmp_path):
    distributed = pytest.importorskip("distributed")
    import dask

    def job(reservation, progress):
        """Each file outlasts the fatal one beside it."""
        time.sleep(0.1 if (fatal := reservation.task.source.name == "fatal") else 0.5)
        return os._exit(1) if fatal else ["done"]

    tasks = [Task(tmp_path / name, {"result": tmp_path / f"{name}.png"}) for name in ("fatal", "healthy")]
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "silence_logs": 50}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster,
    ):
        outcomes = dict(run_on_cluster(job, tasks, lambda done: None, cluster.scheduler_address))
    assert [outcomes[task].state for task in tasks] == ["failed", "done"]
    assert "died" in outcomes[tasks[0]].lines[0]
