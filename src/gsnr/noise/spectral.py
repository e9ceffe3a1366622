"""The noise level, read from the directions in which an operator passes least of a picture."""

import math

import torch
from torch import Tensor

from gsnr.graphs.grid import Grid
from gsnr.linalg.arrays import inner
from gsnr.linalg.cg import Effort
from gsnr.linalg.lanczos import spectral_measure
from gsnr.linalg.transforms import COSINE
from gsnr.operators.base import Operator
from gsnr.operators.kernels import power
from gsnr.simulation import add_noise

_SIDE = 384  # of the part of a blurred picture whose spectrum is read
_LEAST_FREQUENCIES = 200


def beyond_the_blur(picture: Tensor, psf: Tensor) -> float:
    """The loudest that (C, h, w) is at frequencies where the blur cannot have let that much through.

    No scene is louder there than at the edge of the pass band, so the excess is error of some kind.
    """
    for axis in (1, 2):
        length = min(picture.shape[axis], _SIDE)
        picture = picture.narrow(axis, (picture.shape[axis] - length) // 2, length)
    window = torch.outer(*(torch.hann_window(side + 2, False)[1:-1] for side in picture.shape[1:])).to(
        picture
    )
    spectrum = torch.fft.rfft2((picture - picture.mean((1, 2), keepdim=True)) * window)
    energy = (
        (torch.view_as_real(spectrum).square().sum((0, -1)) / len(picture) / window.square().sum())
        .flatten()
        .cpu()
    )
    gain = power(psf, *picture.shape[1:])[:, : spectrum.shape[-1]].flatten()
    edge = (gain > 0.05) & (gain < 0.3)
    if not edge.any():
        return 0.0
    scene = (energy[edge].sum() / gain[edge].sum()).item()
    energy, gain = energy[gain <= 0.05], gain[gain <= 0.05]
    band = gain.clamp_min(1e-9).log10().mul(-2).long()
    counts = band.bincount()
    loud, passed = (band.bincount(values.double()) / counts for values in (energy, scene * gain))
    excess = (loud - passed)[(counts >= _LEAST_FREQUENCIES) & (loud > 3 * passed)]
    return excess.max().sqrt().item() if len(excess) else 0.0


def from_weak_directions(y: Tensor, operator: Operator) -> float:
    """Compare y with unit noise in the directions where H passes least of a picture."""
    both = torch.cat([y, add_noise(torch.zeros_like(y), operator, 1.0, torch.Generator().manual_seed(0))])
    for damping in (1e-6, 1e-4, 2e-3):
        left = both - operator.forward(operator.inverse(both, damping * operator.norm**2, Effort(1e-4, 50)))
        data, probe = inner(left, left).flatten().tolist()
        if probe > max(0.02 * inner(both, both)[1].item(), 10):
            return math.sqrt(data / probe)
    # H passes all directions about equally, so only the picture's own spectrum can tell them apart.
    return 0.0 if operator.nullity == 0 else _under_the_spectrum(both, operator)


def _under_the_spectrum(both: Tensor, operator: Operator) -> float:
    """Energy along an eigenvector of H C Hᵀ is s² θ + σ², so a line through two bands meets θ = 0 at σ²."""
    symbol = Grid().symbol(COSINE, *operator.shape[-2:])
    assert symbol is not None
    # Where measurements mix all frequencies, texture can only be told from noise by assuming the worst of it.
    falls = 1 if operator.blocks is None else 2
    covariance = (1 / (symbol + 0.1) ** falls / operator.norm**2).to(both.device, both.real.dtype)

    def seen_covariance(y: Tensor) -> Tensor:
        return operator.forward(COSINE.inverse(COSINE.forward(operator.backward(y)) * covariance))

    nodes, weights = spectral_measure(seen_covariance, both, 20 * falls)
    nodes, share = nodes.clamp_min(0), weights[1].cumsum(0) / weights[1].sum()
    bands = []
    for quantile in (0.1, 0.8):
        passed = weights / (1 + nodes / nodes[1][share >= quantile][0].clamp_min(1e-9)) ** 4
        bands.append((passed[0].sum().item(), (passed[1] * nodes[1]).sum().item()) / passed[1].sum().numpy())
    (weak, weak_theta), (strong, strong_theta) = bands
    if strong_theta < 1.3 * weak_theta:
        return 0.0
    floor = weak - max(strong - weak, 0) * weak_theta / (strong_theta - weak_theta)
    # A low floor may be the picture's texture. A high one leaves little but noise in the weak band.
    return math.sqrt(0.25 * floor + 0.75 * weak) if floor > 0.55 * weak else 0.0
