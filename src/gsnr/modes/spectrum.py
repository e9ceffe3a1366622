"""The whole spectrum of T, how a picture's energy spreads over it, and how many modes that suggests."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from gsnr.errors import InputError
from gsnr.graphs.base import Graph
from gsnr.graphs.named import GraphLike, as_graph
from gsnr.linalg.krylov import spectral_measure
from gsnr.linalg.ties import TIE
from gsnr.modes.base import ExplicitModes, restricted_laplacian
from gsnr.modes.blocks import shared_blocks
from gsnr.modes.filter import FilterModes
from gsnr.modes.select import null_modes
from gsnr.operators.base import Operator

_DENSE_SIZE = 1024  # above this the filter is far quicker, and within a few percent
_BANDS = 128
EPSILON = 0.01  # the Gaussian field has the precision L + ε I
_LANCZOS_STEPS = 40


class Spectrum:
    """All null modes in bands, smoothest first: one mode a band if `exact`, and otherwise many.

    `eigenvalues` holds each band's graph frequency, and `counts` how many modes lie in it or before it.

    Parameters
    ----------
    operator, graph, backend
        As for `null_modes`.
    """

    def __init__(self, operator: Operator, graph: GraphLike = "4nn", backend: str = "auto") -> None:
        self.operator, self.graph = (
            operator,
            as_graph(graph, operator.space, operator.surrogate.structure.border),
        )
        # The operator on one channel, where that stands for them all.
        self.part = operator.with_channels(None) if self.graph.channelwise else operator
        if (
            backend == "auto"
            and self.part.space.size > _DENSE_SIZE
            and not shared_blocks(self.part, self.graph)
        ):
            backend = "filter"
        self.modes = modes = null_modes(operator, self.graph, None, backend)
        self.nullity, self.exact = modes.count, isinstance(modes, ExplicitModes)
        if isinstance(modes, FilterModes):
            # The filter resolves equal steps in this angle.
            edges = self.graph.bound * (1 - np.cos(np.linspace(0, np.pi, _BANDS + 1))) / 2
            self._cuts, self.eigenvalues = edges[1:].tolist(), (edges[1:] + edges[:-1]) / 2
            self.counts = np.maximum.accumulate([max(modes.count_below(cut), 0) for cut in self._cuts])
        else:
            self.eigenvalues, self.counts = modes.eigenvalues, np.arange(1.0, modes.count + 1)

    @property
    def sizes(self) -> np.ndarray:
        """The number of modes in each band."""
        return np.diff(self.counts, prepend=0)

    def energies(self, x: Tensor) -> np.ndarray:
        """The energy in each band, summed over a batch (B, *shape)."""
        if isinstance(self.modes, FilterModes):
            return np.diff(self.modes.energy_below(x, self._cuts).sum(0).numpy(), prepend=0).clip(0)
        return self.modes.analyze(x).abs().double().square().sum(0).numpy(force=True)

    def running_sum(self, by_band: np.ndarray, p: Any) -> Any:
        """The sum of a quantity over the first p modes, for one p or an array of them."""
        return np.interp(p, np.r_[0, self.counts], np.r_[0, by_band.cumsum()])

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """μ_1 and μ_q. Without a basis they come from Lanczos, which approaches both from the inside."""
        if self.exact:
            least, most = self.eigenvalues[[0, -1]].tolist()
        else:
            part, laplacian = self.part, restricted_laplacian(self.part, self.graph)
            start = part.null_part(part.space.random(1, torch.Generator().manual_seed(0)))
            # Round-off strays into the measured directions, so give them an eigenvalue from mid-spectrum.
            middle = float(np.interp(self.nullity / 2, self.counts, self.eigenvalues))
            nodes, _ = spectral_measure(
                lambda x: laplacian(x) + middle * (x - part.null_part(x)), start, _LANCZOS_STEPS
            )
            least, most = nodes.min().item(), nodes.max().item()
        return (least if least > TIE * self.graph.bound else 0.0), most

    def eigenvalue(self, index: int) -> float:
        """μ_index, counted from 1."""
        if not 1 <= index <= self.nullity:
            raise InputError(f"there is no mode {index}; the modes are numbered from 1 to {self.nullity}")
        if index in (1, self.nullity):
            return self.extremes[0 if index == 1 else 1]
        if self.exact:
            value = float(self.eigenvalues[index - 1])
        else:
            value = float(np.clip(np.interp(index, self.counts, self._cuts), *self.extremes))
        return value if value > TIE * self.graph.bound else 0.0

    def minimax_width(self, p: int, tau: float = 1.0) -> float:
        """τ / μ_{p+1}: the most energy that p modes leave out of a null picture with xᵀL x ≤ τ."""
        if p == self.nullity:
            return 0.0
        following = self.eigenvalue(p + 1)
        return tau / following if following else np.inf


class ModeCount(NamedTuple):
    count: int  # type: ignore[assignment]  # it hides tuple.count
    rule: str  # what decided: "coverage", "plateau", or "all" if no count met both conditions


def conditional_variances(spectrum: Spectrum, epsilon: float = EPSILON) -> np.ndarray:
    """Each band's variance under the Gaussian field, given the measured part. Theorem 1 speaks of these.

    Parameters
    ----------
    spectrum
        The operator's modes on the graph L.
    epsilon
        The field has the precision L + ε I.
    """
    return spectrum.sizes / (spectrum.eigenvalues + epsilon)


def choose_count(
    variances: np.ndarray,
    target: float = 0.95,
    slope: float = 1e-3,
    plateau: int = 10,
    relative: bool = False,
) -> ModeCount:
    """Algorithm 1: the first p that covers `target`, from which `plateau` modes each add at most `slope`.

    `variances` has one entry a mode, in mode order. An absolute slope says nothing beyond p = 1 / slope, so
    `relative` makes it a share of the mean gain, 1 / q.
    """
    if not 0 < target < 1 or slope <= 0 or plateau < 1:
        raise InputError("the target lies between 0 and 1, and the slope and the plateau are above 0")
    gains = variances / (variances.sum() or 1)
    first = int(np.searchsorted(gains.cumsum(), target))
    if first >= len(gains):
        return ModeCount(len(gains), "all")
    gentle = np.pad(gains[first:] * (len(gains) if relative else 1) <= slope, (0, plateau - 1), "edge")
    flat = np.asarray(sliding_window_view(gentle, plateau).all(1))
    if not flat.any():
        return ModeCount(len(gains), "all")
    return ModeCount(first + int(flat.argmax()) + 1, "coverage" if flat[0] else "plateau")


def by_mode(spectrum: Spectrum, variances: np.ndarray) -> np.ndarray:
    """The bands' variances shared out over their modes."""
    return np.diff(spectrum.running_sum(variances, np.arange(spectrum.nullity + 1)))


def auto_mode_count(operator: Operator, graph: Graph) -> int:
    """Algorithm 1 on the conditional variances, which need no pictures."""
    spectrum = Spectrum(operator, graph)
    return choose_count(by_mode(spectrum, conditional_variances(spectrum))).count
