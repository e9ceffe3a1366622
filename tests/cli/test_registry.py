"""A new instrument, with its options, is one new file and one line in the registry."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from photos import decibels, photo

import gsnr

PAGE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")
MAIN = "import sys; from gsnr.cli import main; sys.exit(any(main(line.split()) for line in sys.argv[1:]))"


def test_the_manuals_instrument_works_from_a_copy_of_the_package(tmp_path):
    folder = shutil.copytree(Path(gsnr.__file__).parent, tmp_path / "gsnr") / "cli" / "instruments"
    (folder / "interlacing.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    registry = (
        (folder / "__init__.py").read_text().replace("= (\n", '= (\n    "interlacing:Interlacing",\n', 1)
    )
    (folder / "__init__.py").write_text(registry)
    truth = photo(side=32, grey=True)
    np.save(tmp_path / "x.npy", truth)
    lines = "simulate x.npy -o y.npy --interlace 2", "restore y.npy -o z.npy --interlace 2", "restore --help"
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path), "COLUMNS": "200"}}
    shown = subprocess.check_output([sys.executable, "-c", MAIN, *lines], encoding="utf-8", **options)
    assert np.array_equal(np.load(tmp_path / "y.npy")[::2], truth[::2])
    assert decibels(np.load(tmp_path / "z.npy"), truth) > 27
    assert re.search(r"--interlace.*Only every so many rows", shown)
