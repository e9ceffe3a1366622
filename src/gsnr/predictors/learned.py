"""A network's correction to the Gaussian-field mean, and how far each mode of it can be trusted."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gsnr.denoisers.wrappers import on_any_picture
from gsnr.modes.base import Weighting
from gsnr.operators.base import Operator
from gsnr.operators.bayer import Bayer
from gsnr.operators.convolution import Convolution
from gsnr.operators.kernels import is_centred


def symmetries_of(operator: Operator, turns: bool) -> list[int]:
    """The flips to average a predictor over: those it was trained with that leave the operator alone."""
    symmetric = isinstance(operator, Bayer)
    if isinstance(operator, Convolution) and is_centred(operator.kernel, operator.scale):
        kernel = operator.kernel
        symmetric = kernel.shape == kernel.T.shape and torch.allclose(kernel, kernel.T)
    return ([0, 1, 2, 3] if turns else [0, 4]) if symmetric else [0]


def smoothed_noise(operator: Operator, noise: float) -> float:
    """How much noise the field mean under a network allows for: none, unless it would be amplified.

    The network removes noise better, and could not tell how much smoothing it has to undo.
    """
    return noise if operator.amplifies else 0.0


def corrected(
    network: nn.Module, mean: Tensor, noise: float, operator: Operator, symmetries: Sequence[int]
) -> Tensor:
    """The prediction, averaged over the rotations and flips that leave the operator as it is."""
    predict = on_any_picture(network.to(mean.device), symmetries)
    if isinstance(operator, Bayer):
        # Only a mosaic with odd sides keeps its layout when flipped. The row and column left out are margin.
        return functional.pad(predict(mean[..., :-1, :-1], noise), (0, 1, 0, 1), mode="replicate")
    return predict(mean, noise)


def inverse_variance(eigenvalues: Sequence[float], variances: Sequence[float], scale: float) -> Weighting:
    """scale / (the predictor's error variance at each graph frequency), from a validated curve."""

    def weighting(mu: Tensor) -> Tensor:
        return scale * torch.from_numpy(np.exp(-np.interp(mu.numpy(), eigenvalues, np.log(variances))))

    return weighting
