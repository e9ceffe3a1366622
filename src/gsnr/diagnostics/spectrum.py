"""The whole spectrum of T, and how a picture's energy spreads over it."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.graphs.named import as_graph
from gsnr.linalg.lanczos import spectral_measure
from gsnr.linalg.ties import TIE
from gsnr.modes.base import ExplicitModes, restricted_laplacian
from gsnr.modes.blocks import shared_blocks
from gsnr.modes.filter import FilterModes
from gsnr.modes.select import null_modes
from gsnr.operators.base import Operator

_DENSE_SIZE = 1024  # above this the filter is far quicker, and within a few percent
_BANDS = 128
_LANCZOS_STEPS = 40


class Spectrum:
    """All null modes in bands, smoothest first: one mode a band if `exact`, and otherwise many.

    `eigenvalues` holds each band's graph frequency, and `counts` how many modes lie in it or before it.
    """

    def __init__(self, operator: Operator, graph: Any = "4nn", backend: str = "auto") -> None:
        self.operator, self.graph = operator, as_graph(graph, operator.shape, operator.twin.border)
        # The operator on one channel, where that stands for them all.
        self.part = operator.on_one_channel() if self.graph.planar else operator
        if backend == "auto" and self.part.size > _DENSE_SIZE and not shared_blocks(self.part, self.graph):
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
            start = part.null_part(part.random_pictures(1, torch.Generator().manual_seed(0)))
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
