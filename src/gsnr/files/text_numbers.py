"""Turns a table's cells into numbers, with one decimal mark for the whole file."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from gsnr.errors import InputError
from gsnr.files.text_labels import TextRow

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_BOOLEANS = {"true": 1.0, "false": 0.0}


def parse_numbers(path: Path, rows: list[TextRow], *, european: bool) -> np.ndarray:
    """`european` says that the file comes from where 1.234 may mean 1234."""
    commas, points = (
        [(row.line, cell) for row in rows for cell in row.cells if mark in cell] for mark in (",", ".")
    )
    values = [[_number(path, row.line, cell) for cell in row.cells] for row in rows]
    for row in rows:
        if len(row.cells) != len(rows[-1].cells):
            raise InputError(
                f"{path}, line {row.line} has {len(row.cells)} values and line {rows[-1].line} has "
                f"{len(rows[-1].cells)}; give every row the same number"
            )
    if commas and points:
        raise InputError(
            f"{path} has both {commas[0][1]!r} (line {commas[0][0]}) and {points[0][1]!r} "
            f"(line {points[0][0]}); use one decimal mark and no thousands separators"
        )
    marked = commas or (points if european else [])
    if marked and all(_THOUSANDS.fullmatch(cell) for _, cell in marked):
        raise InputError(
            f"{path}, line {marked[0][0]}: {marked[0][1]!r} could be a decimal or a number of thousands; "
            "write it with no thousands separator, or with a fourth decimal"
        )
    return np.array(values)


def _number(path: Path, line: int, cell: str) -> float | complex:
    spelling = cell.replace(",", ".")
    try:
        return float(spelling)
    except ValueError:
        if cell.lower() in _BOOLEANS:
            return _BOOLEANS[cell.lower()]
    # Without the test for i or j, an accountant's (3), which means -3, would be read as 3.
    if re.search(r"\d[ij]\)?$", spelling):
        with suppress(ValueError):
            return complex(spelling.replace("i", "j"))  # MATLAB writes i
    found = repr(cell[:40]) if cell else "an empty cell"
    raise InputError(f"{path}, line {line}: {found} is not a number; correct or remove it")
