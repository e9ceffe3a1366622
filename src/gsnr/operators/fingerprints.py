"""Short stand-ins for large arrays, by which a saved model recognises its operator."""

import hashlib

import torch
from torch import Tensor

from gsnr.linalg.arrays import LinearMap
from gsnr.linalg.ties import scatter


def fingerprint(values: Tensor) -> str:
    """A short name for a mask or an index."""
    digest = hashlib.sha256(values.contiguous().numpy().tobytes()).hexdigest()[:12]
    return f"{'x'.join(map(str, values.shape))}-{digest}"


def response_summary(apply: LinearMap, columns: int) -> list[float]:
    """A few numbers of the response to a fixed vector, which recognise a matrix in any units or precision."""
    response = apply(scatter(torch.arange(columns), 0) - 0.5)
    response = (torch.view_as_real(response) if response.is_complex() else response).flatten()
    probes = scatter(torch.arange(8 * len(response)), 1).reshape(8, -1) - 0.5
    return (probes @ response / response.norm()).tolist()
