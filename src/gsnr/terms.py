"""Which GSNR term a restoration gets: its graph, its modes and their weights."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor

from gsnr.errors import check_choice
from gsnr.estimates import Levels
from gsnr.graphs.base import Graph
from gsnr.graphs.explicit import Laplacian
from gsnr.graphs.grid import Identity, Plate
from gsnr.graphs.inset import Inset
from gsnr.graphs.named import as_graph
from gsnr.modes.base import NullModes
from gsnr.modes.blocks import shared_blocks
from gsnr.modes.select import BACKENDS, null_modes
from gsnr.operators.base import Operator
from gsnr.penalty import FORMS, Penalty
from gsnr.predictors.field import field_graph, field_weight
from gsnr.predictors.learned import inverse_variance
from gsnr.settings import Settings
from gsnr.solver_choice import Choice

_GRAPH_SHARE = 0.15  # of the field's own precision; the denoiser is the rest of the prior
_FIELD_ERROR = 0.25  # the variance of a typical field mean's error in a smooth mode, over contrast²


@dataclass(frozen=True)
class Prediction:
    name: str
    picture: Tensor
    mean: Tensor  # the Gaussian-field mean that it corrects
    colour: float  # that field's `a`
    errors: dict[str, Any] | None  # a trained predictor's validated errors


def term_graph(operator: Operator, a: float = 0.1) -> Graph:
    """The field's graph, without the coupling of channels where the operator treats them alike."""
    return (
        Plate(operator.twin.border)
        if operator.planar or operator.channels != 3
        else field_graph(operator.twin, a)
    )


class Terms:
    """Makes and describes the term of each picture or tile, and keeps the modes for the next."""

    def __init__(self, operator: Operator, settings: Settings) -> None:
        check_choice("back end", settings.backend, BACKENDS)
        check_choice("graph penalty", settings.penalty, FORMS)
        self._settings, self._graph = settings, settings.graph
        if self._graph is not None and not isinstance(self._graph, str):
            self._graph = as_graph(self._graph, operator.shape, operator.border)
        if (
            isinstance(self._graph, Laplacian)
            and (scene := operator.scene()).operator.shape != operator.shape
        ):
            rows, columns = (range(side.start, side.stop) for side in scene.frame)
            self._graph = Inset(self._graph, (rows, columns))
        self._latest: tuple[Any, NullModes] | None = None
        given = (settings.graph, settings.modes, settings.gamma, settings.gamma_graph)
        self._asked = (
            any(value is not None for value in given)
            or settings.penalty != "conditional"
            or settings.backend != "auto"
        )

    def _modes(self, operator: Operator, graph: Graph, p: Any) -> tuple[NullModes, str]:
        key = operator.shape, operator.twin.leak, graph, p
        if self._latest is None or self._latest[0] != key:
            if p == "auto":
                from gsnr.diagnostics.coverage import auto_mode_count

                p = auto_mode_count(operator, graph)
            self._latest = key, null_modes(operator, graph, p, self._settings.backend)
        modes = self._latest[1]
        return modes, f"{modes.count:,} modes of the {graph.name} graph by {modes.backend}"

    def __call__(
        self, operator: Operator, levels: Levels, prediction: Prediction, choice: Choice
    ) -> tuple[Penalty | None, str]:
        settings, errors = self._settings, prediction.errors
        errors = errors if errors and errors["trust"] else None
        if not settings.term:
            return None, "none"
        if not (self._asked or errors or choice.smooths):
            return None, "none: the Gaussian-field mean has nothing to add to this denoiser"
        if operator.nullity == 0 and settings.modes is None:
            return None, "none: the operator has no null space"
        if not operator.twin.direct and not self._asked:
            return None, "none: this operator's null projector has to iterate; give a weight to use it"
        graph = term_graph(operator, prediction.colour)
        graph = (
            graph if settings.graph is None else as_graph(self._graph, operator.shape, operator.twin.border)
        )

        power, precision = operator.norm**2, choice.variance / levels.contrast**2
        gamma = precision * (errors["trust"] / errors["mean"] if errors else 1 / _FIELD_ERROR)
        gamma = gamma if settings.gamma is None else settings.gamma * power
        gamma_graph = _GRAPH_SHARE * field_weight(
            getattr(graph, "spatial", graph), choice.variance**0.5, levels.contrast
        )
        gamma_graph *= {"conditional": not errors, "null": 1, "residual": 1 / graph.bound}[settings.penalty]
        gamma_graph = gamma_graph if settings.gamma_graph is None else settings.gamma_graph * power
        penalty = partial(
            Penalty, operator, graph, gamma_graph=gamma_graph, centre=prediction.mean, form=settings.penalty
        )
        flat, smooth = f"γ {gamma / power:.2g}", f"γ_g {gamma_graph / power:.2g} ({settings.penalty})"

        if settings.modes is not None or settings.gamma is not None or (errors and self._asked):
            modes, words = self._modes(operator, graph, settings.modes)
            return penalty(modes, prediction.picture, gamma), f"{words}, {flat}, {smooth}"
        has_blocks = settings.backend == "auto" and shared_blocks(operator, graph) is not None
        if errors and has_blocks and errors["eigenvalues"]:
            modes, words = self._modes(operator, graph, None)
            weighting = inverse_variance(
                errors["eigenvalues"], errors["variances"], precision * errors["trust"]
            )
            return penalty(
                modes, prediction.picture, weighting
            ), f"{words}, each weighted by its validated error"
        if errors:
            return Penalty(
                operator, Identity(), gamma_graph=gamma, centre=prediction.picture
            ), f"all null modes, {flat}"
        if (has_blocks or settings.backend != "auto") and settings.penalty == "conditional" and gamma_graph:
            # γ_g T is a weight γ_g μ on every mode, and in that form its prox is closed.
            modes, words = self._modes(operator, graph, None)
            return Penalty(
                operator, graph, modes, prediction.mean, lambda mu: gamma_graph * mu
            ), f"{words}, {smooth}"
        return penalty(), f"the {graph.name} graph, {smooth}"
