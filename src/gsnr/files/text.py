"""A table of numbers from CSV or text, as programs, spreadsheets and people write it."""

import csv
import re
from pathlib import Path

import numpy as np

from gsnr.errors import InputError, TooLargeError
from gsnr.files.limits import MAX_TEXT_BYTES
from gsnr.files.text_labels import TextRow, without_labels
from gsnr.files.text_numbers import parse_numbers

# A spreadsheet's "#N/A" or "#DIV/0!" is a bad value, not a comment.
_COMMENT = re.compile(r"\s*(%|#(?![A-Z]+[/!?]))")
_BLANK = re.compile(r'[\s,;|"]*')
_DECIMAL_OR_PAIR = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")


def read_table(path: Path) -> np.ndarray:
    """A 2-D array, float64 or complex. What could be read in two ways is refused."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise TooLargeError(
            f"{path} is past the limit of {MAX_TEXT_BYTES // 10**6} MB for text; save it as .npy"
        )
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8, or as .npy") from error
    if empty := re.search(r'^""$', text, re.MULTILINE):
        number = text.count("\n", 0, empty.start()) + 1
        raise InputError(f"{path}, line {number} holds an empty cell; fill it in or remove it")
    lines = {
        number: line
        for number, line in enumerate(text.replace("−", "-").split("\n"), start=1)
        if not _BLANK.fullmatch(line) and not _COMMENT.match(line)
    }
    delimiter = _delimiter([line for line in lines.values() if re.match(r'[\s,;|"(]*[-+.]?\d', line)])
    rows = without_labels(path, [TextRow(number, _cells(line, delimiter)) for number, line in lines.items()])
    if delimiter == ",":
        _check_commas_separate(path, rows, lines)
    return parse_numbers(path, rows, european=delimiter == ";")


def _delimiter(lines: list[str]) -> str:
    """The separator, from the lines that start with a number. A space stands for any run of blanks."""
    bare = [re.sub(r'"[^"]*"', "0", line).strip() for line in lines]
    # MATLAB ends rows with a semicolon, so only one between values counts.
    for delimiter, pattern in (
        (";", r";\s*[^\s;]"),
        ("|", r"\|"),
        ("\t", r"[^,\s] *\t"),
        (" ", r"[^,\s]\s+[^,\s]"),
    ):
        if 2 * sum(bool(re.search(pattern, line)) for line in bare) > len(bare):
            return delimiter
    return ";" if bare and all(line.endswith(";") and line.count(",") < 2 for line in bare) else ","


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = " ".join(line.split())
    cells = next(csv.reader([line.rstrip().rstrip(";")], delimiter=delimiter, skipinitialspace=True))
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _check_commas_separate(path: Path, rows: list[TextRow], lines: dict[int, str]) -> None:
    with_comma = [row.line for row in rows if "," in lines[row.line]]
    if with_comma and all(_DECIMAL_OR_PAIR.fullmatch(lines[line].strip()) for line in with_comma):
        suspects = with_comma
    else:
        # Nobody writes a whole number as 05: it is the end of 0,05 or of 1,005.
        suspects = [
            line for line in with_comma if re.search(r"\d,0\d+(,|$)", re.sub('"[^"]*"', "", lines[line]))
        ]
    if suspects:
        raise InputError(
            f"{path}, line {suspects[0]}: the commas in {lines[suspects[0]].strip()[:40]!r} could be decimal "
            "marks or separators; write decimal points, or separate the values with semicolons"
        )
