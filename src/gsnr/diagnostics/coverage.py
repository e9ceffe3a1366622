"""How much of the null space's variance the first p modes hold."""

from typing import Any

import numpy as np
from torch import Tensor

from gsnr.linalg.arrays import Data
from gsnr.modes.spectrum import EPSILON, Spectrum, conditional_variances as conditional_variances


def mean_colour(pictures: Tensor, dimensions: int = 2) -> Tensor:
    return pictures.mean(tuple(range(-dimensions, 0)), keepdim=True)


def empirical_variances(spectrum: Spectrum, pictures: Data, centre: Data | None = None) -> np.ndarray:
    """Each band's variance in these pictures, about the picture `centre` or else each one's mean colour."""
    x = spectrum.operator.space.batch(pictures)[0]
    centre = (
        mean_colour(x, spectrum.operator.space.dimensions)
        if centre is None
        else spectrum.operator.space.batch(centre)[0]
    )
    return spectrum.energies(x - centre) / len(x)


def coverage(spectrum: Spectrum, variances: np.ndarray, p: Any) -> Any:
    """C(p), the share of the variance that the first modes hold. Where there is none, any p covers it all.

    Parameters
    ----------
    spectrum
        The modes.
    variances
        One for each of its bands.
    p
        A count of modes, or an array of them.
    """
    total = variances.sum()
    return spectrum.running_sum(variances, p) / total if total else np.ones_like(p, float)


def coverage_floor(spectrum: Spectrum, p: int, epsilon: float = EPSILON) -> float:
    """A lower bound on the conditional coverage: the larger of p/q and Corollary 1's, as either can win."""
    if p == spectrum.nullity:
        return 1.0
    first, last, following = (1 / (spectrum.eigenvalue(index) + epsilon) for index in (1, p, p + 1))
    return max(p / spectrum.nullity, p * last / (p * first + (spectrum.nullity - p) * following))
