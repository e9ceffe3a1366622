"""The manual's examples run, and its page on the commands names every option."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from cli.scenes import PSF, grey, holes, photograph, save
from files.dng import write_dng
from tomograms import write_scan

from gsnr.cli import app
from gsnr.cli.instruments.base import flag
from gsnr.cli.options import instrument_of, typed
from gsnr.files import Picture, file_of, is_raw, write_picture
from gsnr.restoration.recipes import recipe_table

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page.read_text("utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
SIDE = 32


def blocks(text, language):
    """Each fenced block, padded so that an error gives its line in the page."""
    for block in re.finditer(rf"^```(?:{language})\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        yield "\n" * text.count("\n", 0, block.start(1)) + block[1]


def command_lines():
    for text in PAGES.values():
        for block in blocks(text, r"\w*"):
            yield from re.findall(
                r"^(?:\$ )?(?:\.venv/bin/)?gsnr (.+)", block.replace("\\\n", " "), re.MULTILINE
            )


@pytest.mark.parametrize("name", [name for name, text in PAGES.items() if any(blocks(text, "python"))])
def test_python_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in blocks(PAGES[name], "python"):
        exec(compile(block, name, "exec"), namespace)


def save_array(spec, array):
    path = file_of(spec)
    writers = {
        ".npy": np.save,
        ".mat": lambda path, array: scipy.io.savemat(path, {spec.partition(":")[2] or "data": array}),
        ".png": lambda path, array: save(path, array / array.max()),
        ".fits": lambda path, array: write_picture(path, Picture(array[None, None])),
        ".tif": lambda path, array: write_picture(path, Picture(array[None, None].astype(np.float32))),
    }
    writers.get(path.suffix, lambda path, array: np.savetxt(path, array, delimiter=","))(path, array)


def make_instrument(instrument):
    """The files that the options name. Returns a true picture of a size that suits them."""
    block = int(getattr(instrument, "block", None) or 0)
    size = instrument.fixed_size if instrument.shape else (2 * (block or SIDE // 2),) * 2
    pixels = block**2 or size[0] * size[1]
    rows = np.abs(np.arange(size[0]) - size[0] // 2)[:, None]
    arrays = {
        "angles": lambda: np.arange(0, 180, 12.0),
        "blur": lambda: PSF,
        "kernel": lambda: PSF,
        "missing": lambda: holes(*size),
        "kspace": lambda: (rows < 4) | holes(*size),
        "trajectory": lambda: np.random.default_rng(0).normal(0, 0.15, (pixels, 2)).clip(-0.5, 0.5),
        "matrix": lambda: np.random.default_rng(0).standard_normal((pixels // 10, pixels)),
    }
    for name, make in arrays.items():
        if (spec := getattr(instrument, name, None)) and "." in spec and not spec.startswith("gaussian:"):
            save_array(spec, make())
    return grey(*size) if instrument.encodes else photograph(*size)


@pytest.mark.parametrize("line", dict.fromkeys(command_lines()))
def test_command_examples(command, line):
    """Every example must parse. Those that are quick and need nothing from outside also run."""
    words = shlex.split(line, comments=True)
    _, bound, _ = app.parse_args(words)
    bound.apply_defaults()
    given = bound.arguments
    if words[0] not in ("restore", "simulate") or "--help" in words:
        return  # the demo runs in test_install.py, and the long commands in their own tests
    if re.search(r"--scheduler|--device|safetensors|drunet|dncnn|dip|dps|diffpir|mpgd|--graph \S+\.", line):
        return
    source, instrument = given["source"], instrument_of(given["measuring"], required=False, sensed=True)
    truth = make_instrument(instrument)
    if not source.suffix:
        source.mkdir(parents=True)
        source /= "a.npy" if instrument.encodes else "a.png"
    if is_raw(source):
        write_dng(source, "RGGB")
    elif source.suffix == ".h5" and instrument.kind is None:
        write_scan(source)
    elif words[0] == "simulate":
        save(source, truth)
    else:
        save("truth.png", truth)
        options = [f"{flag(name)}={value}" for name, value in typed(given["measuring"]).items()]
        options = [re.sub(r"(--blur|--kernel)=auto", r"\1=gaussian:1", word) for word in options]
        command(
            ["simulate", "truth.png", "-o", str(source), *(word.removesuffix("=True") for word in options)]
        )
    command(words)
    assert given["output"].exists()


@pytest.mark.parametrize("name", [name for name in app if not name.startswith("-")])
def test_every_option_is_on_the_commands_page(name):
    page = PAGES["commands.md"]
    assert f"## {name}\n" in page
    arguments = app[name].assemble_argument_collection()
    options = {argument.name for argument in arguments if argument.name.startswith("--")}
    assert options
    assert {option for option in options if not re.search(rf"`{option}[` ]", page)} == set()


def test_the_manual_has_the_recipe_table():
    assert recipe_table() in PAGES["method.md"]


def test_every_dotted_name_works_after_a_plain_import():
    names = {name for text in PAGES.values() for name in re.findall(r"`(gsnr(?:\.\w+)+)", text)}
    assert "gsnr.report.analysis_page" in names
    subprocess.run([sys.executable, "-c", "\n".join(["import gsnr", *sorted(names)])], check=True)
