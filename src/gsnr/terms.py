"""Which GSNR term a restoration gets: its graph, its modes and their weights."""

from typing import Any

from torch import Tensor

from gsnr.errors import check_choice
from gsnr.estimates import Levels
from gsnr.graphs.base import Graph
from gsnr.graphs.grid import Identity, Plate
from gsnr.graphs.named import as_graph
from gsnr.model import Model
from gsnr.modes.base import NullModes
from gsnr.modes.blocks import shared_blocks
from gsnr.modes.select import BACKENDS, null_modes
from gsnr.operators.base import Operator
from gsnr.penalty import FORMS, Penalty
from gsnr.predictors.field import field_graph, field_weight
from gsnr.predictors.learned import inverse_variance
from gsnr.settings import Settings

_GRAPH_SHARE = 0.15  # of the field's own precision; the denoiser is the rest of the prior


def term_graph(operator: Operator, a: float = 0.1) -> Graph:
    """The field's graph, without the coupling of channels where the operator treats them alike."""
    return (
        Plate(operator.twin.border)
        if operator.planar or operator.channels != 3
        else field_graph(operator.twin, a)
    )


class Terms:
    """Makes the term of each picture or tile. Modes are kept for the next one that has the same."""

    def __init__(self, settings: Settings) -> None:
        check_choice("back end", settings.backend, BACKENDS)
        check_choice("graph penalty", settings.penalty, FORMS)
        self._settings = settings
        self._latest: tuple[Any, NullModes] | None = None

    def _modes(self, operator: Operator, graph: Graph, p: Any) -> NullModes:
        key = operator.shape, operator.twin.leak, graph, p
        if self._latest is None or self._latest[0] != key:
            if p == "auto":
                from gsnr.diagnostics.coverage import auto_mode_count

                p = auto_mode_count(operator, graph)
            self._latest = key, null_modes(operator, graph, p, self._settings.backend)
        return self._latest[1]

    def __call__(
        self,
        operator: Operator,
        levels: Levels,
        variance: float,
        mean: Tensor,
        prediction: Tensor,
        model: Model | None,
        smooths: bool,
    ) -> tuple[Penalty | None, str]:
        """The term, and a line that describes it. With `smooths`, the graph penalty is on unless a network predicts."""
        settings = self._settings
        asked = settings.penalty != "conditional" or any(
            value is not None
            for value in (settings.graph, settings.modes, settings.gamma, settings.gamma_graph)
        )
        errors = model.validation.get("errors") if model else None
        if not settings.term or not (asked or errors or smooths):
            return None, "none"
        if operator.nullity == 0 and settings.modes is None:
            return None, "none: the operator has no null space"
        if not operator.twin.direct and not asked:
            return None, "none: this operator's null projector has to iterate; give a weight to use it"

        graph = term_graph(operator, model.graph.get("a", 0.1) if model else levels.colour)
        graph = (
            graph
            if settings.graph is None
            else as_graph(settings.graph, operator.shape, operator.twin.border)
        )
        power, precision = operator.norm**2, variance / levels.contrast**2
        gamma_graph = 0.0 if errors else _GRAPH_SHARE * field_weight(graph, variance**0.5, levels.contrast)
        if settings.penalty != "conditional" and not gamma_graph:
            gamma_graph = _GRAPH_SHARE * field_weight(graph, variance**0.5, levels.contrast)
        gamma_graph /= graph.bound if settings.penalty == "residual" else 1
        gamma_graph = gamma_graph if settings.gamma_graph is None else settings.gamma_graph * power
        # One weight for all modes: the inverse of the predictor's mean error, or of a typical field mean's.
        gamma = precision * (errors["trust"] / errors["mean"] if errors else 4.0)
        gamma = gamma if settings.gamma is None else settings.gamma * power
        graph_part = {"gamma_graph": gamma_graph, "centre": mean, "form": settings.penalty}
        words = f"γ_g {gamma_graph / power:.2g} ({settings.penalty})"

        if settings.modes is not None or settings.gamma is not None:
            modes = self._modes(operator, graph, settings.modes)
            words = (
                f"{modes.count:,} modes of {graph.name} by {modes.backend}, γ {gamma / power:.2g}, {words}"
            )
            return Penalty(operator, graph, modes, prediction, gamma, **graph_part), words  # type: ignore[arg-type]
        has_blocks = settings.backend in ("auto", "blocks") and shared_blocks(operator, graph) is not None
        if errors and (has_blocks or asked):
            modes, weighting = self._modes(operator, graph, None), gamma
            if settings.graph is None and errors["eigenvalues"]:
                weighting = inverse_variance(
                    errors["eigenvalues"], errors["variances"], precision * errors["trust"]
                )
            words = f"{modes.count:,} modes of {graph.name} by {modes.backend}, each weighted by its validated error"
            return Penalty(operator, graph, modes, prediction, weighting, **graph_part), words  # type: ignore[arg-type]
        if errors:
            return Penalty(
                operator, Identity(), gamma_graph=gamma, centre=prediction
            ), f"γ {gamma / power:.2g} on all modes"
        if has_blocks and settings.penalty == "conditional" and gamma_graph:
            # γ_g T is a weight γ_g μ on every mode, and in that form its prox is closed.
            modes = self._modes(operator, graph, None)
            words = f"{modes.count:,} modes of {graph.name} by {modes.backend}, {words}"
            return Penalty(operator, graph, modes, mean, lambda mu: gamma_graph * mu), words
        return Penalty(operator, graph, **graph_part), f"{graph.name} graph, {words}"  # type: ignore[arg-type]
