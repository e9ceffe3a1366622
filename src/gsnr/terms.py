"""Which GSNR term a restoration gets: its graph, its modes and their weights."""

from dataclasses import dataclass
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
from gsnr.predictors.prediction import Prediction
from gsnr.settings import Settings
from gsnr.solver_choice import Choice

_GRAPH_SHARE = 0.15  # of the field's own precision; the denoiser is the rest of the prior
_FIELD_ERROR = 0.25  # the variance of a typical field mean's error in a smooth mode, over contrast²


@dataclass(frozen=True)
class _Weights:
    precision: float  # the Problem's variance over contrast²
    gamma: float
    gamma_graph: float
    flat: str  # γ in words
    smooth: str  # γ_g in words

    @classmethod
    def of(
        cls,
        settings: Settings,
        operator: Operator,
        graph: Graph,
        levels: Levels,
        prediction: Prediction,
        choice: Choice,
    ) -> _Weights:
        power, precision, errors = operator.norm**2, choice.variance / levels.contrast**2, prediction.trusted
        gamma = precision * (errors["trust"] / errors["mean"] if errors else 1 / _FIELD_ERROR)
        gamma = gamma if settings.gamma is None else settings.gamma * power
        field = field_weight(getattr(graph, "spatial", graph), choice.variance**0.5, levels.contrast)
        share = {"conditional": not errors, "null": 1, "residual": 1 / graph.bound}[settings.penalty]
        gamma_graph = (
            _GRAPH_SHARE * field * share if settings.gamma_graph is None else settings.gamma_graph * power
        )
        words = f"γ {gamma / power:.2g}", f"γ_g {gamma_graph / power:.2g} ({settings.penalty})"
        return cls(precision, gamma, gamma_graph, *words)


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
        """The term, and what it is in words."""
        settings = self._settings
        if reason := self._reason_for_none(operator, prediction, choice):
            return None, reason
        graph = term_graph(operator, prediction.colour)
        if settings.graph is not None:
            graph = as_graph(self._graph, operator.shape, operator.twin.border)
        weights = _Weights.of(settings, operator, graph, levels, prediction, choice)
        if settings.modes is not None or settings.gamma is not None or (prediction.trusted and self._asked):
            modes, words = self._modes(operator, graph, settings.modes)
            parts = modes, prediction.picture, weights.gamma, weights.gamma_graph, prediction.mean
            return Penalty(
                operator, graph, *parts, settings.penalty
            ), f"{words}, {weights.flat}, {weights.smooth}"
        if prediction.trusted:
            return self._validated(operator, graph, prediction.picture, prediction.trusted, weights)
        return self._smoothing(operator, graph, prediction.mean, weights)

    def _reason_for_none(self, operator: Operator, prediction: Prediction, choice: Choice) -> str | None:
        if not self._settings.term:
            return "none"
        if not (self._asked or prediction.trusted or choice.smooths):
            if prediction.errors:
                return "none: it gained nothing on this predictor's held-out pictures"
            return "none: the Gaussian-field mean has nothing to add to this denoiser"
        if operator.nullity == 0 and self._settings.modes is None:
            return "none: the operator has no null space"
        if not operator.twin.direct and not self._asked:
            return "none: this operator's null projector has to iterate; give a weight to use it"
        return None

    def _validated(
        self, operator: Operator, graph: Graph, target: Tensor, errors: dict[str, Any], weights: _Weights
    ) -> tuple[Penalty, str]:
        """A pull towards a trained prediction, as strong as its errors allow."""
        if not errors["eigenvalues"] or shared_blocks(operator, graph) is None:
            term = Penalty(operator, Identity(), gamma_graph=weights.gamma, centre=target)
            return term, f"all null modes, {weights.flat}"
        modes, words = self._modes(operator, graph, None)
        scale = weights.precision * errors["trust"]
        weighting = inverse_variance(errors["eigenvalues"], errors["variances"], scale)
        term = Penalty(operator, graph, modes, target, weighting)
        return term, f"{words}, each weighted by its validated error"

    def _smoothing(
        self, operator: Operator, graph: Graph, mean: Tensor, weights: _Weights
    ) -> tuple[Penalty, str]:
        """The graph penalty alone."""
        form, gamma_graph = self._settings.penalty, weights.gamma_graph
        has_modes = self._settings.backend != "auto" or shared_blocks(operator, graph) is not None
        if has_modes and form == "conditional" and gamma_graph:
            # γ_g T is a weight γ_g μ on every mode, and in that form its prox is closed.
            modes, words = self._modes(operator, graph, None)
            term = Penalty(operator, graph, modes, mean, lambda mu: gamma_graph * mu)
            return term, f"{words}, {weights.smooth}"
        term = Penalty(operator, graph, gamma_graph=gamma_graph, centre=mean, form=form)
        return term, f"the {graph.name} graph, {weights.smooth}"
