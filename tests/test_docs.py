"""The manual's Python and worked examples run, and its pages are current."""

import re
import subprocess
import sys

import numpy as np
import pytest
from manual import DOCS, PAGES, ROOT, WORKED, blocks, picture_of, reference, run
from PIL import Image

from gsnr.cli import app
from gsnr.restoration.recipes import recipe_table

WITH_PYTHON = [name for name, text in PAGES.items() if any(block[0] == "python" for block in blocks(text))]


@pytest.mark.parametrize("name", WITH_PYTHON)
def test_python_examples(name, tmp_path, monkeypatch):
    """They assert their own values. A worked example also draws the picture that its page shows."""
    monkeypatch.chdir(tmp_path)
    run(name)
    if name in WORKED:
        assert f"](pictures/{picture_of(name)})" in PAGES[name]
        drawn, shown = (np.asarray(Image.open(at / picture_of(name))) for at in (tmp_path, DOCS / "pictures"))
        assert drawn.shape == shown.shape, "run make manual"
        # The last panel is the truth, which no weights change.
        truths = (one[:, -len(one[0]) // 3 :].ravel() for one in (drawn, shown))
        assert np.corrcoef(*truths)[0, 1] > 0.95, "run make manual"


def test_each_field_has_a_worked_example_that_checks_itself():
    assert len(WORKED) >= 6
    for name in WORKED:
        assert f"](docs/{name})" in PAGES["README.md"]
        assert any(worked and "\nassert " in code for _, worked, code in blocks(PAGES[name]))


def test_the_parameter_reference_is_current():
    assert PAGES["reference.md"] == reference(), "run make manual"


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    folder = ROOT if name == "README.md" else DOCS
    for path, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', PAGES[name]):
        target = folder / (path or name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], path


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
