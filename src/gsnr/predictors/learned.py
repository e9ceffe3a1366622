"""The prediction: a network's correction to the Gaussian-field mean, and how far each mode can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gsnr.linalg.executor import Denoiser
from gsnr.modes.base import Weighting
from gsnr.objective.fidelity import Levels
from gsnr.operators.base import Operator, Scene


@dataclass(frozen=True)
class Prediction:
    """Pictures on the `scene`, with one batch axis and in units of `levels.unit`."""

    scene: Scene
    levels: Levels
    mean: Tensor  # the Gaussian-field mean
    start: Tensor  # the prediction, which corrects it
    errors: dict[str, Any] | None  # a trained predictor's validated errors
    name: str = "Gaussian-field mean"  # of the `mean`

    @property
    def trusted(self) -> dict[str, Any] | None:
        """Those errors, unless validation found the term of no use."""
        return self.errors if self.errors and self.errors["trust"] else None


def back_projected(scene: Scene, y: Tensor, levels: Levels) -> Prediction:
    """Each pixel as the mean of the measurements that see it: smooth, and positive where they are."""
    light, seen = (scene.operator.backward(part) for part in (y, torch.ones_like(y)))
    least = 1e-3 * seen.max()
    start = (light + least * light.sum() / seen.sum()) / (seen.clamp_min(0) + least)
    return Prediction(scene, levels, start, start, None, "back-projection")


def corrected(network: Denoiser, mean: Tensor, noise: float, operator: Operator) -> Tensor:
    """The prediction from the field's `mean`, for `noise` on the measurements of `operator`."""
    if operator.structure.lattice and operator.structure.selects:
        # Only a mosaic with odd sides keeps its layout when flipped. The row and column left out are margin.
        return functional.pad(network(mean[..., :-1, :-1], noise / operator.norm), (0, 1, 0, 1), "replicate")
    return network(mean, noise / operator.norm)


def inverse_variance(eigenvalues: Sequence[float], variances: Sequence[float], scale: float) -> Weighting:
    """scale / (the predictor's error variance at each graph frequency), from a validated curve."""

    def weighting(mu: Tensor) -> Tensor:
        return scale * torch.from_numpy(np.exp(-np.interp(mu.numpy(), eigenvalues, np.log(variances))))

    return weighting
