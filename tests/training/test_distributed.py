"""Training by two real processes under torchrun."""

import json
import subprocess
import sys

import pytest

WORKER = """
import json, pathlib, time, weakref
import torch
from gsnr.training import distributed
from gsnr.training.loop import Budget, fit

runs = []
for run in range(4):
    # Whoever comes first finds the other's address from the run before.
    time.sleep(0.2 * (run % 2 == distributed.rank()))
    with distributed.joined("cpu"):
        group = weakref.ref(torch.distributed.group.WORLD)
        network = torch.nn.Linear(1, 1, bias=False)
        # Alone, each would settle on its own rank's target.
        target = 2 * distributed.rank()
        fit(network, lambda generator: (network.weight - target).square().sum(), Budget(steps=150), rate=0.1)
    runs.append({"weight": network.weight.item(), "group_freed": group() is None})
pathlib.Path(f"{distributed.rank()}.json").write_text(json.dumps(runs))
"""


def test_two_processes_train_as_one_several_times_and_leave_no_threads(tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    local = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run([*launcher, *local, "worker.py"], cwd=tmp_path, check=True, timeout=240)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    assert first == second
    assert [run["weight"] for run in first] == pytest.approx([1] * 4, abs=0.02)
    # A group that lives on keeps its threads, which now and then abort the process as it exits.
    assert all(run["group_freed"] for run in first)
