"""An experiment that scores methods on columns, and checks what its paper claims of their order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from gsnr.evaluation.compare import Evaluation
from gsnr.evaluation.experiments.study import Column, Findings, Row, Study
from gsnr.evaluation.table import Table
from gsnr.restoration.settings import Progress, silent

_TIE = 0.05  # dB


def verdict(lead: float, tie: float = _TIE) -> str:
    return "held" if lead > tie else "did not hold" if lead < -tie else "tie"


@dataclass(frozen=True)
class Claim:
    """The row `better` beats the best of the rows `worse`; or if `within` is given, is that close to it."""

    words: str
    better: str
    worse: Sequence[str]
    within: float | None = None

    def judge(self, psnr: Mapping[str, Sequence[float]]) -> tuple[float, float, str]:
        """From each row's PSNR on each picture: the mean lead, its standard error, and the verdict."""
        leads = np.subtract(psnr[self.better], max((psnr[label] for label in self.worse), key=sum))
        lead, error = leads.mean(), leads.std(ddof=1) / len(leads) ** 0.5 if len(leads) > 1 else 0.0
        if self.within is not None:
            return lead, error, verdict(self.within - abs(lead), 0)
        return lead, error, verdict(lead, max(_TIE, 2 * error))


@dataclass(frozen=True)
class Comparison:
    """`paper` holds the published PSNR of a row in each column."""

    title: str
    columns: Mapping[str, Column]
    rows: Mapping[str, Row]
    claims: Sequence[Claim]
    paper: Mapping[str, Sequence[float | None]] = field(default_factory=dict)

    def __call__(self, study: Study, progress: Progress = silent) -> Findings:
        cells: dict[tuple[str, str], Evaluation] = {}
        settings = []
        for column, label in product(self.columns, self.rows):
            cells[label, column], chosen = study.score(self.columns[column], self.rows[label])
            words = ", ".join(f"{name} {value:g}" for name, value in chosen.items())
            settings += [(label, column, words)] * bool(chosen)
            progress(len(cells) / (len(self.rows) * len(self.columns)))

        headings = {"method": ""}
        rows: dict[str, list[str | float | None]] = {label: [label] for label in self.rows}
        for index, column in enumerate(self.columns):
            headings |= dict.fromkeys([column, f"{column} (paper)"][: 1 + bool(self.paper)], ".2f")
            for label, cell in rows.items():
                published = self.paper[label][index] if label in self.paper else None
                cell += [cells[label, column].mean(""), published][: 1 + bool(self.paper)]
        psnr = {
            column: {label: [score.psnr for score in cells[label, column].scores] for label in self.rows}
            for column in self.columns
        }
        claims = [
            (claim.words, column, *claim.judge(psnr[column]))
            for claim, column in product(self.claims, self.columns)
        ]
        first = {label: cells[label, next(iter(self.columns))] for label in self.rows}
        tested = len(next(iter(first.values())).scores)
        note = f"Mean PSNR in dB of {tested} pictures. {study.caption(list(self.columns.values()))}"
        tables = {
            "results": Table(headings, list(rows.values()), note),
            "claims": Table(
                {"claim": "", "on": "", "lead, dB": "+.2f", "standard error": ".2f", "verdict": ""}, claims
            ),
        }
        if settings:
            tables["settings"] = Table({"method": "", "on": "", "tuned to": ""}, settings)
        return Findings(self.title, tables, _side_by_side(first))


def _side_by_side(evaluations: Mapping[str, Evaluation]) -> Evaluation:
    scores = [replace(score, method=label) for label, each in evaluations.items() for score in each.scores]
    results = {label: each.results[""] for label, each in evaluations.items()}
    return replace(next(iter(evaluations.values())), scores=tuple(scores), results=results)
