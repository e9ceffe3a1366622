"""Line charts, as SVG pictures."""

import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter, StrMethodFormatter

from gsnr.report.page import data_url

COLOURS = ("#1f5fbf", "#d9730d", "#1a8a6a", "#a03fb0", "#b8323c", "#7a6a1e")
GREY = "#7b8494"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "gsnr",
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c3c9d4",
    "axes.grid": True,
    "grid.color": "#eceef2",
    "xtick.color": "#4a5262",
    "ytick.color": "#4a5262",
    "axes.labelcolor": "#4a5262",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
}


class Line(NamedTuple):
    label: str | None
    x: Sequence[float]
    y: Sequence[float | None]
    colour: str
    style: str = "-"


def chart(lines: Sequence[Line], across: str, up: str, *, log: bool = False, top: float | None = None) -> str:
    """An axis whose label begins with "share" is in percent. `top` caps a logarithmic one."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure((5.0, 3.2))
        axes = figure.add_axes((0.14, 0.15, 0.82, 0.81), xlabel=across, ylabel=up, xmargin=0)
        for index, line in enumerate(lines):
            y = np.array(line.y, float)
            y = np.where(y > 0, y, np.nan) if log else y
            width, layer = 1.8 if line.style == "-" else 1.2, 3 - index / 100
            axes.plot(line.x, y, line.style, label=line.label, color=line.colour, lw=width, zorder=layer)
        if log and any(np.isfinite(np.asarray(line.get_ydata())).any() for line in axes.lines):
            axes.set_yscale("log")
            axes.yaxis.set_minor_locator(NullLocator())
            low, high = axes.get_ylim()
            high = min(high, top or high)
            axes.set_ylim(10 ** np.floor(np.log10(min(low, high / 2))), 10 ** np.ceil(np.log10(high)))
        elif up.startswith("share"):
            axes.set_ylim(0, min(max(axes.get_ylim()[1], 0.1), 1.02))
        for axis, label in ((axes.xaxis, across), (axes.yaxis, up)):
            axis.set_major_formatter(
                PercentFormatter(1, 0) if label.startswith("share") else StrMethodFormatter("{x:g}")
            )
        axes.legend()
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return data_url(file.getvalue(), "image/svg+xml")
