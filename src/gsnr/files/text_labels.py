"""Tells a table's titles, header and row labels from its numbers, without ever dropping data."""

import re
from pathlib import Path
from typing import NamedTuple

from gsnr.errors import InputError

_VALUE = re.compile(r"[^\w]*(\d|(nan|inf|infinity|na|n/a|null|none|true|false)$)|#[A-Z]+[/!?]", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]{3}")
_DECIMAL = re.compile(r"\d[.,]\d")
_WHOLE = re.compile(r"[-+]?\d+")


class TextRow(NamedTuple):
    line: int
    cells: list[str]


def without_labels(path: Path, rows: list[TextRow]) -> list[TextRow]:
    start = next((at for at, row in enumerate(rows) if not _is_title(row, len(rows[-1].cells))), None)
    if start is None:
        raise InputError(f"{path} holds no numbers; give a table with one row of numbers on each line")
    # Spreadsheets keep the empty columns to the left of a table.
    margin = min(next(at for at, cell in enumerate([*row.cells, "end"]) if cell) for row in rows[start:])
    rows = [TextRow(row.line, row.cells[margin:]) for row in rows]
    header, body = rows[start - 1].cells if start else [], rows[start:]
    has_header = len(header) == len(body[0].cells)
    if len(body) > 1 and body[0].cells[:1] == [""] and _counts(body[0].cells[1:]):
        header, body, has_header = body[0].cells, body[1:], True
    # pandas and R leave the corner above their row labels empty.
    if has_header and header[:1] == [""] and len(header) > 1:
        return [TextRow(row.line, row.cells[1:]) for row in body]
    if not has_header and _may_be_labels(body[0].cells, [row.cells for row in body[1:]]):
        raise InputError(
            f"{path}, line {body[0].line} could be column numbers or data; "
            "delete that line, or write data with a decimal point, as 0.0"
        )
    first_column = [cell for row in body for cell in row.cells[:1]]
    if len(body) > 1 and _may_be_labels(first_column, [row.cells[1:] for row in body]):
        raise InputError(
            f"the first column of {path} could be row numbers or data; "
            "delete that column, or write data with a decimal point, as 0.0"
        )
    return body


def _is_title(row: TextRow, width: int) -> bool:
    """A row of data with a typing error in it is not a title: it has to be reported."""
    filled = [cell for cell in row.cells if cell]
    if not any(_VALUE.match(cell) or _DECIMAL.search(cell) for cell in filled):
        return any(character.isalpha() for cell in filled for character in cell) or len(filled) != width
    return len(filled) != width and any(_WORD.search(cell) and not _VALUE.fullmatch(cell) for cell in filled)


def _counts(cells: list[str]) -> bool:
    return bool(cells) and any(cells == [str(first + at) for at in range(len(cells))] for first in (0, 1))


def _may_be_labels(cells: list[str], rest: list[list[str]]) -> bool:
    if not _counts(cells) or not any(rest):
        return False
    whole = [bool(_WHOLE.fullmatch(cell)) for row in rest for cell in row]
    if len(cells) == 1:
        return cells == ["0"] and not any(whole)
    # Among whole numbers, 1 2 3 is as likely to be data, and 0 1 is a row of a mask.
    return not all(whole) or (cells[0] == "0" and len(cells) > 2)
