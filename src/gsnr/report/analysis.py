"""The page behind `gsnr analyze`."""

import io
import math
from collections.abc import Callable
from itertools import cycle
from typing import Any

import numpy as np

from gsnr.diagnostics.findings import Analysis
from gsnr.report.page import data_url, picture_url, render
from gsnr.report.views import reduced

_ACROSS = "share of n kept, p / n"


def analysis_page(analysis: Analysis) -> str:
    """A self-contained HTML page.

    Parameters
    ----------
    analysis
        From `analyze`.
    """
    numbers, modes = analysis.numbers, {}
    for caption, mode in analysis.modes.items():
        x = mode[:, mode.shape[1] // 2] if mode.ndim == 4 else mode  # a volume shows its middle slice
        planes = reduced((np.abs(x) if np.iscomplexobj(x) else x).reshape(-1, *x.shape[-2:]))
        planes = planes if len(planes) == 3 else planes.mean(0, keepdims=True)
        modes[caption] = picture_url(planes, -np.abs(planes).max(), np.abs(planes).max())
    charts = _run_charts(numbers["convergence"]["runs"]) | (
        _graph_charts(numbers) if numbers["graphs"] else {}
    )
    transfer = (
        None if analysis.transfer is None else _transfer_chart(analysis.transfer, numbers["missing_cone"])
    )
    return render("analysis.html", modes=modes, transfer=transfer, charts=charts, **numbers)


def _transfer_chart(gains: np.ndarray, cone: dict[str, Any]) -> str:
    from matplotlib.figure import Figure

    axes = (figure := Figure((6, 3.2), layout="constrained")).subplots()
    extent = (-0.5, 0.5, -cone["aspect"] / 2, cone["aspect"] / 2)
    shown = axes.imshow(gains.clip(1e-4), cmap="inferno", norm="log", extent=extent)
    axes.contour(gains, [cone["threshold"]], colors="cyan", linewidths=0.8, extent=extent)
    axes.set(xlabel="kx, in cycles a pixel", ylabel="kz, on the same scale")
    figure.colorbar(shown, label="gain", shrink=0.7)
    figure.savefig(file := io.BytesIO(), format="png", dpi=130)
    return data_url(file.getvalue(), "image/png")


def _graph_charts(numbers: dict[str, Any]) -> dict[str, str]:
    from gsnr.report.charts import COLOURS, GREY, Line, chart

    graphs, size = numbers["graphs"], math.prod(numbers["studied"]["shape"])

    def lines(read: Callable[[dict[str, Any]], Any], style: str = "-") -> list[Line]:
        return [
            Line(name if style == "-" else None, [p / size for p in curves["p"]], read(curves), colour, style)
            for (name, curves), colour in zip(graphs.items(), cycle(COLOURS))
        ]

    def key(label: str, style: str) -> Line:
        return Line(label, [], [], GREY, style)

    first = next(iter(graphs.values()))
    chance = Line("no graph: p / q", [0, first["nullity"] / size], [0, 1], GREY, ":")
    held, explained = "share of unseen variance", "share explained"
    field = [
        *lines(lambda c: c["coverage"]["marginal"]),
        *lines(lambda c: c["coverage"]["conditional"], "--"),
    ]
    modes = [
        *lines(lambda c: c["rho2"]),
        *lines(lambda c: c["rho2_bound"], "--"),
        key("Proposition 1's bound", "--"),
    ]
    charts = {
        "field": chart([*field, key("conditional", "--"), chance], _ACROSS, held),
        "rho2": chart(modes, _ACROSS, explained),
        "spectrum": chart(
            lines(lambda c: [mu / (c["eigenvalue"][-1] or 1) for mu in c["eigenvalue"]]),
            _ACROSS,
            "μ / largest μ",
        ),
        "width": chart(
            lines(lambda c: [(width or 0) * c["eigenvalue"][-1] for width in c["minimax_width"]]),
            _ACROSS,
            "worst energy left out",
            log=True,
        ),
    }
    if first["predictor"]:
        charts["empirical"] = chart([*lines(lambda c: c["coverage"]["empirical"]), chance], _ACROSS, held)
        scores = [
            *lines(lambda c: c["predictor"]["r2_centred"]),
            *lines(lambda c: c["predictor"]["r2"], "--"),
        ]
        charts["r2"] = chart([*scores, key("not centred", "--")], _ACROSS, explained)
    return charts


def _run_charts(runs: dict[str, Any]) -> dict[str, str]:
    from gsnr.report.charts import COLOURS, GREY, Line, chart

    def line(label: str, errors: list[float], colour: str, style: str = "-") -> Line:
        return Line(label, range(len(errors)), errors, colour, style)

    looks = {"data": ("without the term", GREY), "term": ("with the GSNR term", COLOURS[0])}
    observed = [line(looks[name][0], run["errors"], looks[name][1]) for name, run in runs.items()]
    last = list(runs.values())[-1]
    bounds = [
        line("observed", last["errors"], COLOURS[0]),
        line("joined bound", last["joined"]["errors"], COLOURS[2], "--"),
        line("Theorem 2", last["theorem_2"]["errors"], COLOURS[1], "--"),
    ]
    return {
        "runs": chart(observed, "step", "RMS error"),
        "bounds": chart(bounds, "step", "RMS error", log=True, top=1e3 * last["errors"][0]),
    }
