"""Which GSNR term a restoration gets: its graph, its modes and their weights."""

from functools import lru_cache, partial
from typing import Any

from gsnr.graphs.base import Graph
from gsnr.graphs.explicit import Inset, Laplacian
from gsnr.graphs.named import as_graph
from gsnr.modes.base import NullModes
from gsnr.modes.blocks import shared_blocks
from gsnr.modes.select import null_modes
from gsnr.modes.spectrum import auto_mode_count
from gsnr.objective.penalty import Penalty
from gsnr.operators.base import Operator
from gsnr.predictors.field import field_graph, field_weight
from gsnr.predictors.learned import Prediction, inverse_variance
from gsnr.restoration.settings import OF_THE_TERM, Settings

_GRAPH_SHARE = 0.15  # of the field's own precision; the denoiser is the rest of the prior
_FIELD_ERROR = 0.25  # the variance of a typical field mean's error in a smooth mode, over contrast²


def term_graph(operator: Operator, a: float = 0.1) -> Graph:
    """The field's graph, without the coupling of channels where the operator treats them alike."""
    graph = field_graph(operator.surrogate, a)
    return graph.spatial if operator.structure.channelwise else graph


class Terms:
    """Makes and describes the term of each picture or tile, and keeps the modes for the next."""

    def __init__(self, operator: Operator, settings: Settings) -> None:
        self._settings, self._graph = settings, settings.graph
        self._asked = any(name in OF_THE_TERM for name in settings.given)
        if self._graph is not None and not isinstance(self._graph, str):
            self._graph = graph = as_graph(self._graph, operator.space, operator.structure.border)
            if isinstance(graph, Laplacian) and (scene := operator.scene()).operator.shape != operator.shape:
                self._graph = Inset(graph, scene.frame)
        self._modes = lru_cache(1)(self._find_modes)

    def _find_modes(self, operator: Operator, graph: Graph) -> NullModes:
        p: Any = self._settings.modes
        return null_modes(
            operator, graph, auto_mode_count(operator, graph) if p == "auto" else p, self._settings.backend
        )

    def __call__(self, prediction: Prediction, smooths: bool, variance: float) -> tuple[Penalty | None, str]:
        """The term for a Problem of this `variance`, and what it is in words."""
        settings, operator, levels = self._settings, prediction.scene.operator, prediction.levels
        errors, form, power = prediction.trusted, settings.penalty, operator.norm**2
        if not settings.term:
            return None, "none"
        wanted = self._asked or errors or smooths
        # Counting a volume's null space takes as much memory as restoring it.
        if (wanted or not operator.space.is_volume) and operator.nullity == 0 and settings.modes is None:
            return None, "not needed, as the instrument hides nothing"
        if not wanted:
            if prediction.errors:
                return (
                    None,
                    "not used, as it did not help this model in validation; set gamma to try it anyway",
                )
            return None, "not needed with this denoiser; a model from gsnr train would add a prediction"

        graph = term_graph(operator, levels.colour)
        if self._graph is not None:
            graph = as_graph(self._graph, operator.space, operator.surrogate.structure.border)
        precision = variance / levels.contrast**2
        gamma = precision * (errors["trust"] / errors["mean"] if errors else 1 / _FIELD_ERROR)
        gamma = gamma if settings.gamma is None else settings.gamma * power
        share = {"conditional": not errors, "null": 1, "residual": 1 / graph.bound}[form]
        gamma_graph = _GRAPH_SHARE * share * field_weight(graph.spatial, variance**0.5, levels.contrast)
        gamma_graph = gamma_graph if settings.gamma_graph is None else settings.gamma_graph * power
        flat, smooth = f"γ {gamma / power:.2g}", f"γ_g {gamma_graph / power:.2g} ({form})"

        modes, words = None, f"all null modes of the {graph.name} graph"
        if settings.modes is not None or settings.backend != "auto" or shared_blocks(operator, graph):
            modes = self._modes(operator, graph)
            words = f"{modes.count:,} modes of the {graph.name} graph by {modes.backend}"
        penalty = partial(Penalty, operator, graph, modes, centre=prediction.mean, form=form)
        if modes and errors and errors["eigenvalues"] and not self._asked:
            weighting = inverse_variance(
                errors["eigenvalues"], errors["variances"], precision * errors["trust"]
            )
            return penalty(prediction.start, weighting), f"{words}, each weighted by its validated error"
        if errors or settings.modes is not None or settings.gamma is not None:
            return penalty(prediction.start, gamma, gamma_graph), f"{words}, {flat}, {smooth}"
        if modes and form == "conditional" and gamma_graph:
            # γ_g T is a weight γ_g μ on every mode, and in that form its prox is closed.
            return penalty(prediction.mean, lambda mu: gamma_graph * mu), f"{words}, {smooth}"
        return penalty(gamma_graph=gamma_graph), f"{words}, {smooth}"
