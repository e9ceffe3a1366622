"""Fixtures for tests of the command."""

import shlex
from pathlib import Path

import pytest

from gsnr.cli import main


class Command:
    """Runs `gsnr` in this process, in an empty folder."""

    def __init__(self, capture):
        self._capture = capture

    def run(self, line):
        """The exit status, stdout and stderr. `line` is a shell line or a list of arguments."""
        status = main(shlex.split(line) if isinstance(line, str) else line)
        return status, *self._capture.readouterr()

    def __call__(self, line):
        status, out, error = self.run(line)
        assert (status, error) == (0, "")
        return out

    def refuses(self, line, *causes):
        """Check for one line that names the causes, a non-zero exit, and no change to any file."""
        before = _tree()
        status, _, error = self.run(line)
        assert status != 0
        assert error.count("\n") == 1, error
        assert all(cause in error for cause in causes), error
        assert _tree() == before
        return error


def _tree():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return Command(capfd)
