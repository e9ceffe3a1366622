"""Runs the manual's examples. As a script, it redraws their pictures and rebuilds the parameter reference."""

import annotationlib
import contextlib
import inspect
import re
import shlex
import shutil
import tempfile
from pathlib import Path

import gsnr
from gsnr.cli import main

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = {page.name: page.read_text("utf-8") for page in [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]}
_WORKED = re.compile(r"^## Worked example\n.*?(?=^## |\Z)", re.DOTALL | re.MULTILINE)
WORKED = [name for name, text in PAGES.items() if _WORKED.search(text)]
_GROUPS = {
    "Restoring": ("restoration", "sensors", "space"),
    "Operators": ("operators", "linalg"),
    "Graphs and null modes": ("graphs", "modes", "objective"),
    "Denoisers and training": ("denoisers", "training", "models"),
    "Scores and reports": ("diagnostics", "evaluation", "report", "uncertainty"),
}


def blocks(text):
    """Each fenced block's language, whether it is part of a worked example, and its code.

    The code is padded, so that an error gives its line in the page.
    """
    worked = range(*found.span()) if (found := _WORKED.search(text)) else ()
    for block in re.finditer(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        yield block[1], block.start() in worked, "\n" * text.count("\n", 0, block.start(2)) + block[2]


def commands(code):
    return re.findall(r"^(?:\$ )?(?:\.venv/bin/)?gsnr (.+)", code.replace("\\\n", " "), re.MULTILINE)


def run(name):
    """A page's Python and its worked example's commands, in their order and in the current folder."""
    namespace = {"__name__": "__main__"}
    for language, worked, code in blocks(PAGES[name]):
        if language == "python":
            exec(compile(code, name, "exec"), namespace)
        elif worked:
            for line in commands(code):
                assert main(shlex.split(line, comments=True)) == 0, line


def picture_of(name):
    return Path(name).with_suffix(".jpg").name


def _entry(name, thing):
    signature = inspect.signature(thing, annotation_format=annotationlib.Format.STRING)
    prose, _, listed = inspect.getdoc(thing).partition("\n\nParameters\n----------\n")
    listed, _, more = listed.partition("\n\n")
    rows = []
    for names, words in re.findall(r"^(\S.*)\n((?:    .*\n?)+)", listed, re.MULTILINE):
        each = [signature.parameters.get(one.strip("*")) for one in names.split(", ")]
        defaults = [_default(one) for one in each if one and one.default is not one.empty]
        meaning = " ".join(words.split()).replace("|", r"\|")
        rows.append(f"| `{names.replace(', ', '`, `')}` | {', '.join(defaults)} | {meaning} |")
    bare = [one.replace(annotation=one.empty, default=one.empty) for one in signature.parameters.values()]
    call = f"`gsnr.{name}{inspect.Signature(bare)}`" if len(bare) < 13 else ""
    table = "\n".join(["| Parameter | Default | Meaning |", "|---|---|---|", *rows]) if rows else ""
    return "\n\n".join(part for part in (f"### {name}", call, prose, table, more) if part)


def _default(parameter):
    text = repr(parameter.default)
    return "optional" if text.startswith("<") else f"`{text}`"


def reference():
    """The page that lists every public name, from its docstring."""
    public = {name: getattr(gsnr, name) for name in gsnr.__all__ if not name.endswith("Error")}
    public |= {f"report.{name}": thing for name, thing in vars(gsnr.report).items() if name[0] != "_"}
    parts = {name: thing.__module__.split(".")[1] for name, thing in public.items() if callable(thing)}
    grouped = {
        title: sorted((name for name, part in parts.items() if part in group), key=str.casefold)
        for title, group in _GROUPS.items()
    }
    assert sum(map(len, grouped.values())) == len(parts), "a public name is in no group"
    links = {
        title: ", ".join(f"[{name}](#{name.lower().replace('.', '')})" for name in names)
        for title, names in grouped.items()
    }
    page = [
        "# Parameter reference",
        "`make manual` builds this page from the docstrings. [Python API](api.md) has the conventions, and\n"
        "[Commands](commands.md) the options of the command.",
        "\n".join(f"- **{title}:** {names}" for title, names in links.items()),
    ]
    for title, names in grouped.items():
        page += [f"## {title}", *(_entry(name, public[name]) for name in names)]
    return "\n\n".join(page) + "\n"


if __name__ == "__main__":
    (DOCS / "reference.md").write_text(reference(), "utf-8")
    assert main(["demo", "--overwrite", "-o", str(DOCS / "pictures" / "demo.jpg")]) == 0
    for name in WORKED:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            run(name)
            shutil.copy(picture_of(name), DOCS / "pictures")
