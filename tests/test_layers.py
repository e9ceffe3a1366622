"""Each part of the package imports only from earlier layers, even inside functions."""

import ast
from pathlib import Path

import pytest

import gsnr

PACKAGE = Path(gsnr.__file__).parent
# Parts joined by ">" may import leftwards. Those that only share a line may not import each other.
LAYERS = """
errors progress
linalg devices
operators graphs networks files
modes denoisers problem simulation scores
predictors solvers penalty
noise>estimates settings model
diagnostics training>baselines
shipped>solver_choice>terms>plan>restorer
validation
trainer>evaluation>experiments analysis stacked>export report
jobs
cli
"""
PLACES = {
    part: (depth, chain, position)
    for depth, line in enumerate(LAYERS.strip().splitlines())
    for chain in line.split()
    for position, part in enumerate(chain.split(">"))
}


def imported_parts(source):
    """The top-level parts of gsnr that some code reaches, by import or through a public name."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            paths = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            paths = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            paths = [f"{node.value.id}.{node.attr}"]
        else:
            continue
        for package, name, *_ in (f"{path}.".split(".") for path in paths):
            if package == "gsnr" and name and not name.startswith("_"):
                yield gsnr._MODULES.get(name, name).partition(".")[0]


def may_import(part, other):
    (depth, chain, position), (other_depth, other_chain, other_position) = PLACES[part], PLACES[other]
    return other_depth < depth or (chain == other_chain and other_position <= position)


def test_every_form_of_import_is_seen():
    source = (
        "import gsnr.cli\nfrom gsnr import plan, TV\ndef f():\n from gsnr.modes.base import x\n gsnr.restore"
    )
    assert set(imported_parts(source)) == {"cli", "plan", "denoisers", "modes", "restorer"}
    assert not may_import("solvers", "penalty")
    assert not may_import("plan", "restorer")


@pytest.mark.parametrize("part", PLACES)
def test_imports_point_to_earlier_layers(part):
    files = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    assert files
    wrong = {
        f"{file.relative_to(PACKAGE)} imports {other}"
        for file in files
        for other in imported_parts(file.read_text("utf-8"))
        if not may_import(part, other)
    }
    assert not wrong


def test_every_part_has_a_layer():
    parts = {file.relative_to(PACKAGE).parts[0].removesuffix(".py") for file in PACKAGE.rglob("*.py")}
    assert parts - {"__init__"} <= PLACES.keys()
