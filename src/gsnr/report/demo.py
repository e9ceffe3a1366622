"""The demonstration's figure: each measurement above its restoration."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gsnr.files import CheckedFile, atomic_output

FIGURE_SUFFIXES = (".png", ".jpg", ".pdf", ".svg")
_CREDIT = "Photograph: NASA, public domain"
_INK, _FAINT_INK = "#1c2128", "#6e7781"
_PANEL, _GAP, _TITLE, _LABEL, _FOOT = 2.56, 0.08, 0.4, 0.36, 0.26  # inches, of 100 pixels of the photograph


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    before: np.ndarray
    after: np.ndarray
    before_psnr: float
    after_psnr: float


def save_figure(path: Path, panels: list[Panel], overwrite: bool) -> None:
    from matplotlib.figure import Figure

    step = _PANEL + _GAP
    width, height = _LABEL + len(panels) * step, _TITLE + 2 * step + _FOOT - _GAP
    figure = Figure((width, height), dpi=200)
    for column, panel in enumerate(panels):
        halves = ("Measured", panel.before, panel.before_psnr), ("Restored", panel.after, panel.after_psnr)
        for row, (label, picture, psnr) in enumerate(halves):
            left, bottom = _LABEL + column * step, _FOOT + (1 - row) * step
            axes = figure.add_axes((left / width, bottom / height, _PANEL / width, _PANEL / height))
            shown = np.abs(picture) if np.iscomplexobj(picture) else picture
            axes.imshow(np.moveaxis(shown, 0, -1).clip(0, 1), interpolation="nearest")
            axes.set_axis_off()
            place: dict[str, Any] = {"transform": axes.transAxes, "ha": "right"}
            badge = {"boxstyle": "round,pad=0.3", "facecolor": _INK, "alpha": 0.8, "linewidth": 0}
            axes.text(0.96, 0.045, f"{psnr:.1f} dB", color="white", size=10, bbox=badge, **place)
            if row == 0:
                axes.set_title(panel.title, color=_INK, size=12, pad=8)
            if column == 0:
                axes.text(-0.03, 0.5, label, color=_INK, size=12, rotation=90, va="center", **place)
    figure.text(1 - _GAP / width, _GAP / height, _CREDIT, color=_FAINT_INK, size=8, ha="right")
    with atomic_output(path, overwrite=overwrite) as temporary, CheckedFile(temporary) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
