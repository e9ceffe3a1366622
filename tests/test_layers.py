"""The package keeps the shape that docs/architecture.md describes."""

import annotationlib
import ast
import graphlib
import inspect
import re
from collections import Counter
from dataclasses import fields
from pathlib import Path

import pytest

import gsnr
from gsnr.restoration.settings import Options

PACKAGE = Path(gsnr.__file__).parent
# Parts joined by ">" may import leftwards. Those that only share a line may not import each other.
LAYERS = """
errors>linalg>space
operators sensors graphs networks files
modes>objective denoisers blind
predictors solvers models
uncertainty>restoration
diagnostics>training>evaluation
report>cli
"""
PLACES = {
    part: (depth, chain, position)
    for depth, line in enumerate(LAYERS.strip().splitlines())
    for chain in line.split()
    for position, part in enumerate(chain.split(">"))
}
TREES = {
    ".".join(file.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        file.read_bytes()
    )
    for file in PACKAGE.rglob("*.py")
}
PUBLIC = {name: getattr(gsnr, name) for name in gsnr.__all__ if not inspect.ismodule(getattr(gsnr, name))}


def imported(tree):
    """The modules of gsnr that some code reaches, by an import anywhere in it or through a public name."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            paths = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            paths = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            paths = [f"{node.value.id}.{node.attr}"]
        else:
            continue
        for path in (path.removeprefix("gsnr.") for path in paths if re.match(r"gsnr\.[^_]", path)):
            path = PUBLIC[path].__module__.removeprefix("gsnr.") if path in PUBLIC else path
            yield path if path in TREES else path.rpartition(".")[0]


def may_import(module, other):
    (depth, chain, position), there = (PLACES[name.partition(".")[0]] for name in (module, other))
    return there[0] < depth or (chain == there[1] and there[2] <= position)


def test_every_form_of_import_is_seen():
    source = (
        "import gsnr.cli\nfrom gsnr import space, TV\ndef f():\n from gsnr.modes.base import x\n gsnr.restore"
    )
    expected = {"cli", "space", "denoisers.classic", "modes.base", "restoration.restorer"}
    assert set(imported(ast.parse(source))) == expected
    assert not may_import("solvers.pnp", "predictors.field")
    assert not may_import("uncertainty", "restoration")


def test_imports_point_to_earlier_layers():
    modules = TREES.keys() - {"__init__"}
    assert {name.partition(".")[0] for name in modules} == PLACES.keys()
    assert not {
        (name, other) for name in modules for other in imported(TREES[name]) if not may_import(name, other)
    }


def test_no_imports_run_in_a_circle():
    graph = {name: set(imported(tree)) - {name} for name, tree in TREES.items()}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("operators.base") < order.index("restoration.restorer")


def test_each_class_name_occurs_once():
    nodes = (node for tree in TREES.values() for node in ast.walk(tree))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_nothing_asks_for_an_operators_class():
    kinds = {
        name for name, thing in PUBLIC.items() if inspect.isclass(thing) and issubclass(thing, gsnr.Operator)
    }
    kinds = (kinds | {"Convolution", "Framed", "Product"}) - {"Operator"}
    calls = (node for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.Call))
    asked = (ast.unparse(call.args[1]) for call in calls if ast.unparse(call.func) == "isinstance")
    assert [text for text in asked if kinds & set(re.findall(r"\w+", text))] == []


@pytest.mark.parametrize("name", [name for name in PUBLIC if not name.endswith("Error")])
def test_public_signatures_are_typed_and_their_parameters_documented(name):
    documented = re.findall(
        r"\w+", " ".join(re.findall(r"(?m)^[\w*, ]+(?=\n    )", inspect.getdoc(PUBLIC[name])))
    )
    signature = inspect.signature(PUBLIC[name], annotation_format=annotationlib.Format.STRING)
    assert set(signature.parameters) <= set(documented)
    untyped = [one.name for one in signature.parameters.values() if one.annotation in ("Any", one.empty)]
    assert set(untyped) <= {"image", "error_bars"}  # an array or a tensor, as the measurements were


def test_the_keyword_options_are_the_settings():
    assert Options.__optional_keys__ == {field.name for field in fields(gsnr.Settings)}
