"""Folders of pictures: names, failures, reruns and clusters."""

import os
import signal
import socket
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
from cli.scenes import PSF, QUICK, block_means, grey, holes, load, photograph, save
from files.dng import write_dng
from numpy.testing import assert_allclose, assert_array_equal

import gsnr

RUN = f"restore in -o out --scale 2 --kernel box --noise 0 {QUICK}"


@pytest.fixture(autouse=True)
def folder(command):
    Path("in").mkdir()
    for name, x in (("a", grey(8, 10)), ("b", grey(10, 8)), ("c", 1 - grey(8, 10))):
        save(f"in/{name}.png", x)


def results(folder="out"):
    """Each visible file, and a mark that changes whenever it is written again."""
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in Path(folder).glob("[!.]*")}


def test_set_up_is_shared_between_pictures_of_one_size(command, monkeypatch):
    shapes, build = [], gsnr.Restorer.__init__

    def counting(self, operator, **options):
        shapes.append(operator.shape)
        build(self, operator, **options)

    monkeypatch.setattr(gsnr.Restorer, "__init__", counting)
    command("restore in -o out --scale 2 --format npy")
    assert shapes == [(1, 16, 20), (1, 20, 16)]
    command("restore in/c.png -o alone.npy --scale 2")
    assert_allclose(np.load("out/c.npy"), np.load("alone.npy"), atol=1e-6)


def test_strays_are_listed_and_bad_files_do_not_stop_the_rest(command):
    Path("in/sub").mkdir()
    Path("in/notes.txt").write_text("about these")
    Path("in/._a.png").write_bytes(b"\0\5")
    Path("in/b.png").write_bytes(Path("in/b.png").read_bytes()[:60])
    np.save("in/bb.npy", np.full((8, 8), np.nan))
    status, out, error = command.run(RUN)
    assert status == 1
    assert results().keys() == {"a.png", "c.png"}
    assert all(f"skipped {Path('in', name)}" in out for name in ("sub", "notes.txt", "._a.png"))
    cut, nan = error.splitlines()
    assert all(words in cut for words in ("b.png", "cut off"))
    assert all(words in nan for words in ("bb.npy", "NaN"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("restore in -o deep/out --scale 2 --denoiser magic", "likewise b.png, c.png"),
        ("restore in -o out --blur nowhere.csv", "nowhere.csv"),
        ("restore in -o out", "say how"),
        ("restore in -o in --scale 2 --overwrite --format npy", "never replaced"),
        ("restore in -o out.png --scale 2", "a folder"),
        ("restore in -o out --scale 2 --format npy --error-bars out", "two outputs"),
        ("restore in -o out --hadamard 0.5 --shape 8x8", "no file ending in"),
    ],
)
def test_a_mistake_about_the_whole_folder_is_one_line(command, line, cause):
    command.refuses(line, cause)


def test_inputs_with_one_stem_keep_apart(command):
    values = {"a.tif": 0.2, "A.npy": 0.4, "a.tif.npy": 0.6}
    for name, value in values.items():
        (tifffile.imwrite if name.endswith("tif") else np.save)(f"in/{name}", np.full((6, 6), value))
    command(f"{RUN} --format npy")
    assert results().keys() == {"a.png.npy", "a.tif-2.npy", "A.npy.npy", "a.tif.npy", "b.npy", "c.npy"}
    for name, value in zip(("a.tif-2.npy", "A.npy.npy", "a.tif.npy"), values.values(), strict=True):
        assert_allclose(np.load(f"out/{name}"), value, atol=1e-4)


def test_results_keep_a_lossless_format(command):
    save("in/d.JPG", photograph(8, 8))
    save("in/e.TIF", photograph(8, 8))
    command(RUN)
    assert results().keys() == {"a.png", "b.png", "c.png", "d.png", "e.tif"}
    for source, result in (("in/d.JPG", "out/d.png"), ("in/e.TIF", "out/e.tif")):
        assert abs(block_means(load(result)) - load(source)).mean() < 1


def test_raw_files_need_no_options_and_a_mask_in_the_folder_is_no_input(command):
    write_dng(Path("in/r.dng"), "RGGB")
    command(f"restore in -o developed {QUICK}")
    assert results("developed").keys() == {"r.tif"}
    for name in ("b.png", "r.dng"):
        Path("in", name).unlink()
    save("in/holes.png", holes(8, 10))
    command(f"restore in -o out --missing in/holes.png {QUICK}")
    assert results().keys() == {"a.png", "c.png"}
    assert_array_equal(load("out/c.png")[~holes(8, 10)], load("in/c.png")[~holes(8, 10)])


def test_names_stay_text_on_a_terminal(command, monkeypatch):
    name = "[red]x[bold] \x1b[2J\n é"
    Path("in").rename("[link]")
    save(f"[link]/{name}.png", grey(8, 8))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    out = command(["restore", "[link]", *RUN.split()[2:]])
    assert f"{name}.png" in results()
    assert "[red]x[bold] \\x1b[2J\\n é.png" in out
    assert "\x1b[2J" not in out
    assert "100%" in out


@pytest.mark.parametrize("renames", range(2, 6))
def test_a_rerun_continues_from_any_interruption(command, monkeypatch, renames):
    done, rename = [], Path.replace

    def interrupted(source, target):
        if len(done) == renames:
            raise KeyboardInterrupt
        done.append(rename(source, target))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", interrupted)
        assert command.run(RUN)[0] == 130
    before = results()
    assert len(before) == renames // 2
    assert f"{len(before)} already done" in command(RUN)
    assert results().items() > before.items()
    assert len(results()) == 3
    assert not list(Path("out").rglob(".gsnr-*"))


def test_a_rerun_never_passes_off_other_results_as_done(command):
    np.save("psf.npy", PSF)
    line = f"restore in -o out --blur psf.npy {QUICK}"
    command(line)
    assert "3 already done" in command(line)
    command.refuses(f"{line} --noise 0.1", "--overwrite", "likewise b.png, c.png")
    np.save("psf.npy", PSF.T)
    command.refuses(line, "--overwrite")
    np.save("psf.npy", PSF)

    save("in/a.png", grey(8, 10) / 2)
    assert "likewise" not in command.refuses(line, "a.png", "--overwrite")
    save("out/b.png", grey(10, 8))
    command.refuses(line, "a.png", "likewise b.png")
    before = results()
    command(f"{line} --overwrite")
    assert not results().items() & before.items()


def test_error_bars_and_reports_go_into_folders_and_can_be_added_later(command):
    line = "restore in -o out --scale 2"
    command(line)
    first = load("out/a.png")
    command(f"{line} --error-bars bars --report pages")
    assert results("bars").keys() == {"a.tif", "b.tif", "c.tif"}
    assert results("pages").keys() == {"a.html", "b.html", "c.html"}
    assert_array_equal(load("out/a.png"), first)


def test_an_absent_scheduler_is_one_line(command, monkeypatch):
    monkeypatch.setattr("gsnr.cli.batch._SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as ours:  # bound, so that the port is nobody else's, but not listening
        ours.bind(("127.0.0.1", 0))
        command.refuses(f"{RUN} --scheduler tcp://127.0.0.1:{ours.getsockname()[1]}", "no Dask scheduler")


def test_nothing_is_lost_when_a_worker_is_killed(command, tmp_path_factory, monkeypatch):
    from distributed import Client, LocalCluster

    for index in range(40):
        np.save(f"in/{index}.npy", np.roll(grey(), index, 1))
    Path("in/bad.png").write_bytes(b"no picture")
    with monkeypatch.context() as patch:  # the workers start somewhere else than the command
        patch.chdir(tmp_path_factory.mktemp("workers"))
        cluster = LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address=None,
            silence_logs=50,
        )
    with cluster, Client(cluster, set_as_default=False) as client:
        processes, killed = client.run(os.getpid), []

        def kill_a_busy_worker():
            deadline = time.monotonic() + 120
            while not killed and time.monotonic() < deadline:
                time.sleep(0.01)
                busy = results() and [address for address, keys in client.processing().items() if keys]
                if busy:
                    os.kill(processes[busy[0]], signal.SIGKILL)
                    killed.append(busy[0])

        killer = threading.Thread(target=kill_a_busy_worker)
        killer.start()
        status, out, error = command.run(f"{RUN} --scheduler {cluster.scheduler_address}")
        killer.join()
    assert killed
    assert status == 1
    assert "1 failed" in out
    assert "bad.png" in error
    assert len(results()) == 43
    for index in range(40):
        assert_allclose(block_means(np.load(f"out/{index}.npy")), np.roll(grey(), index, 1), atol=1e-5)
    assert "43 already done" in command.run(RUN)[1]
