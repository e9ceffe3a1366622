"""A table of results, for a terminal or a file. Its text cells are users' own, and stay text everywhere."""

import csv
import io
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from gsnr.files import check_destination, write_bytes

TABLE_FORMATS = {".csv": "as_csv", ".json": "as_json", ".md": "as_markdown"}


def _for_spreadsheet(text: str) -> str:
    return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r\n]", text) else text


def _for_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", " ".join(text.split()))


@dataclass(frozen=True)
class Table:
    """`columns` gives each heading the format of its numbers, or "" for text. None is an empty cell."""

    columns: dict[str, str]
    rows: Sequence[Sequence[Any]]
    note: str = ""

    def _cells(self, escape: Any = str) -> list[list[str]]:
        def cell(value: Any, form: str) -> str:
            return "" if value is None else escape(value) if isinstance(value, str) else format(value, form)

        body = [list(map(cell, row, self.columns.values(), strict=False)) for row in self.rows]
        return [list(map(escape, self.columns)), *body]

    def lines(self) -> list[str]:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        forms = [
            f"{'>' if form else '<'}{width}"
            for form, width in zip(self.columns.values(), widths, strict=True)
        ]
        return ["  ".join(map(format, row, forms, strict=True)).rstrip() for row in cells] + [
            self.note
        ] * bool(self.note)

    def as_csv(self) -> str:
        text = io.StringIO()
        csv.writer(text).writerows(self._cells(_for_spreadsheet))
        return text.getvalue()

    def as_json(self) -> str:
        """JSON has no infinity, so the PSNR of an exact result is null."""
        rows = [[None if value in (math.inf, -math.inf) else value for value in row] for row in self.rows]
        return json.dumps([dict(zip(self.columns, row, strict=True)) for row in rows], indent=1) + "\n"

    def as_markdown(self) -> str:
        head, *body = self._cells(_for_markdown)
        rule = ["---:" if form else "---" for form in self.columns.values()]
        table = "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *body))
        return f"{table}\n{_for_markdown(self.note)}\n" if self.note else table

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """As CSV, JSON or Markdown, by the suffix."""
        check_destination(path, overwrite=overwrite, suffixes=TABLE_FORMATS)
        text = getattr(self, TABLE_FORMATS[Path(path).suffix.lower()])()
        write_bytes(path, text.encode(errors="backslashreplace"), overwrite=overwrite)
