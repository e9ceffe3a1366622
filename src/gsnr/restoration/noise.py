"""The noise level, estimated where the signal is weakest."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.graphs.grid import Grid
from gsnr.linalg.arrays import as_real, inner, rms
from gsnr.linalg.krylov import Effort, spectral_measure
from gsnr.linalg.transforms import COSINE, circular_filter
from gsnr.operators.base import Operator
from gsnr.restoration.rays import sinogram_noise
from gsnr.restoration.simulation import add_noise
from gsnr.sensors.noise import Noise, beyond_the_blur, from_patches, from_rounding

_PLACE = 4  # the side of the places whose quietest make up a background
_LEAST_PATCHES = 600  # in fewer, texture passes for noise


def estimate_noise(y: Tensor, operator: Operator) -> Noise:
    """The white noise on one picture's measurements (1, *measured_shape)."""
    if operator.structure.rays:
        return Noise(sinogram_noise(y, operator))
    if (view := operator.as_picture(y)) is None:
        return Noise(from_weak_directions(y, operator))
    picture = view[0].reshape(-1, *view[0].shape[-2:])
    known = None if view[1] is None else view[1].expand_as(picture)
    if not operator.ill_conditioned:
        # Colours share their detail but not their noise, so together they tell the two apart best.
        together = 1 < len(picture) <= 4 and not torch.equal(picture[0], picture[-1])
        return from_patches(picture, known, together, _LEAST_PATCHES)
    # Here too low an estimate does the harm, and rounding is not white noise.
    level = from_patches(picture, known, False, _LEAST_PATCHES // 6).level
    if not level and known is None:  # clipping may have left no square whole
        level = from_patches(picture, (picture > picture.min()) & (picture < picture.max()), False, 0).level
    return Noise(max(level, from_rounding(picture)))


def unexplained(y: Tensor, operator: Operator) -> float:
    """The error that a blur's measurements show where it lets nothing through, as from a wrong PSF."""
    if (psf := operator.structure.kernel) is None or operator.structure.period > 1 or psf.ndim > 2:
        return 0.0
    return beyond_the_blur(y.reshape(-1, *y.shape[-2:]), psf)


def from_weak_directions(y: Tensor, operator: Operator) -> float:
    """Compare y with unit noise in the directions where H passes least of a picture."""
    both = torch.cat([y, add_noise(torch.zeros_like(y), operator, 1.0, torch.Generator().manual_seed(0))])
    for damping in (1e-6, 1e-4, 2e-3):
        left = both - operator.forward(operator.inverse(both, damping * operator.norm**2, Effort(1e-4, 50)))
        data, probe = inner(left, left).flatten().tolist()
        if probe > max(0.02 * inner(both, both)[1].item(), 10):
            return math.sqrt(data / probe)
    # H passes all directions about equally, so only the picture's own spectrum can tell them apart.
    if operator.nullity == 0:  # then it leaves the noise white in the picture, where flat patches show it
        pictures = as_real(operator.backward(both), 1).reshape(2, -1, *operator.space.sides)
        return from_patches(pictures[0], None, False, _LEAST_PATCHES).level / rms(pictures[1])
    background = _in_the_background(both, operator) if operator.structure.complex_measurements else 0.0
    return max(background, _under_the_spectrum(both, operator))


def _in_the_background(both: Tensor, operator: Operator) -> float:
    """Beside the object of a scan lie noise, which is white, and its ghosts, which are not."""
    sides = operator.space.sides
    if min(sides) < 4 * _PLACE or operator.blocks is None:
        return 0.0
    frequency = torch.hypot(*torch.meshgrid([torch.fft.fftfreq(side) for side in sides], indexing="ij"))
    pictures = operator.backward(both)

    def energy(start: float, end: float) -> Tensor:
        band = (((frequency - start) / (end - start)).clamp(0, 1) * math.pi).sin()
        planes = circular_filter(pictures, band.to(pictures.real)).abs().square().reshape(2, -1, *sides)
        return functional.avg_pool2d(planes, _PLACE).flatten(1)

    quiet = energy(-0.18, 0.18)[0].argsort()[: max(pictures[0].numel() // _PLACE**2 // 6, 8)]
    sums = [energy(*band)[:, quiet].sum(1).tolist() for band in ((0.18, 0.36), (0.34, 0.72))]
    if min(probe for _, probe in sums) <= 0:
        return 0.0
    middle, outer = (data / probe for data, probe in sums)
    floor = outer - 0.3 * max(middle - outer, 0)
    return math.sqrt(min(floor, (middle + outer) / 2)) if floor > 0.45 * outer else 0.0


def _under_the_spectrum(both: Tensor, operator: Operator) -> float:
    """Energy along an eigenvector of H C Hᵀ is s² θ + σ², so a line through two bands meets θ = 0 at σ²."""
    symbol = Grid().eigenvalues(operator.space.sides)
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
