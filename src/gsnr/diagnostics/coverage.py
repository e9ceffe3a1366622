"""How much of the null space's variance the first p modes hold, and which p that suggests."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from gsnr.diagnostics.spectrum import Spectrum
from gsnr.errors import InputError
from gsnr.graphs.base import Graph
from gsnr.operators.base import Operator

EPSILON = 0.01  # the Gaussian field has the precision L + ε I


class Choice(NamedTuple):
    count: int  # type: ignore[assignment]  # it hides tuple.count
    rule: str  # what decided: "coverage", "plateau", or "all" if no count met both conditions


def conditional_variances(spectrum: Spectrum, epsilon: float = EPSILON) -> np.ndarray:
    """Each band's variance under the Gaussian field, given the measured part. Theorem 1 speaks of these."""
    return spectrum.sizes / (spectrum.eigenvalues + epsilon)


def mean_colour(pictures: Tensor) -> Tensor:
    return pictures.mean((-2, -1), keepdim=True)


def empirical_variances(spectrum: Spectrum, pictures: Any, centre: Any = None) -> np.ndarray:
    """Each band's variance in these pictures, about the picture `centre` or else each one's mean colour."""
    x = spectrum.operator.pictures(pictures)[0]
    centre = mean_colour(x) if centre is None else spectrum.operator.pictures(centre)[0]
    return spectrum.energies(x - centre) / len(x)


def coverage(spectrum: Spectrum, variances: np.ndarray, p: Any) -> Any:
    """C(p), for one p or an array of them. Where there is no variance, any p covers it all."""
    total = variances.sum()
    return spectrum.running_sum(variances, p) / total if total else np.ones_like(p, float)


def coverage_floor(spectrum: Spectrum, p: int, epsilon: float = EPSILON) -> float:
    """A lower bound on the conditional coverage: the larger of p/q and Corollary 1's, as either can win."""
    if p == spectrum.nullity:
        return 1.0
    first, last, following = (1 / (spectrum.eigenvalue(index) + epsilon) for index in (1, p, p + 1))
    return max(p / spectrum.nullity, p * last / (p * first + (spectrum.nullity - p) * following))


def choose_count(
    variances: np.ndarray,
    target: float = 0.95,
    slope: float = 1e-3,
    plateau: int = 10,
    relative: bool = False,
) -> Choice:
    """Algorithm 1: the first p that covers `target`, from which `plateau` modes each add at most `slope`.

    `variances` has one entry a mode, in mode order. An absolute slope says nothing beyond p = 1 / slope, so
    `relative` makes it a share of the mean gain, 1 / q.
    """
    if not 0 < target < 1 or slope <= 0 or plateau < 1:
        raise InputError("the target lies between 0 and 1, and the slope and the plateau are above 0")
    gains = variances / (variances.sum() or 1)
    first = int(np.searchsorted(gains.cumsum(), target))
    if first >= len(gains):
        return Choice(len(gains), "all")
    gentle = np.pad(gains[first:] * (len(gains) if relative else 1) <= slope, (0, plateau - 1), "edge")
    flat = np.asarray(sliding_window_view(gentle, plateau).all(1))
    if not flat.any():
        return Choice(len(gains), "all")
    return Choice(first + int(flat.argmax()) + 1, "coverage" if flat[0] else "plateau")


def by_mode(spectrum: Spectrum, variances: np.ndarray) -> np.ndarray:
    """The bands' variances shared out over their modes."""
    return np.diff(spectrum.running_sum(variances, np.arange(spectrum.nullity + 1)))


def auto_mode_count(operator: Operator, graph: Graph) -> int:
    """Algorithm 1 on the conditional variances, which need no pictures."""
    spectrum = Spectrum(operator, graph)
    return choose_count(by_mode(spectrum, conditional_variances(spectrum))).count
