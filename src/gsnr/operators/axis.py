"""Where a scan's axis of rotation lies, from how well its views agree.

At frequency ω, the views of an object of radius R hold only harmonics of the angle up to 2πωR: even ones in
their real part, and odd ones in their imaginary part. A wrong centre mixes the two.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.errors import InputError
from gsnr.linalg.arrays import Data, to_tensor
from gsnr.operators.radon import as_degrees

_MOST_HARMONICS, _SPARE_VIEWS = 256, 3
_EVIDENCE = 12.0  # the log-likelihood by which a centre must beat the middle of the detector
_COARSE, _OPPOSITE = 8, math.radians(3)
_ROUND_OFF = 1e-7  # of a frequency's energy


class Agreement(NamedTuple):
    centre: float
    misfit: float  # the typical share of a frequency's energy that no picture explains
    coarse: float  # the same for the lowest frequencies, which noise hardly touches
    noise: float  # the white noise that would leave as much; infinite if the views are too few to tell


def _bases(radians: Tensor, count: int) -> list[Tensor]:
    """The odd harmonics and the even ones, each orthonormal and from the lowest up."""
    column = torch.arange(count)
    orders = column // 2 * 2 + 1, (column + 1) // 2 * 2
    phases = column % 2 * math.pi / 2
    return [torch.linalg.qr((radians[:, None] * order - phases).cos()).Q for order in orders]


def _agreement(slopes: Tensor, bases: list[Tensor], usual: float, places: Tensor) -> Agreement:
    """The best of some `places`. A view's `slopes` lie half a pixel on, and swap the kinds of harmonic."""
    (views, width), count = slopes.shape, bases[0].shape[1]
    turns = math.pi * torch.arange(1, width).double() / width
    harmonics = turns * width / 2 + (turns * width / 2) ** (1 / 3) + 2
    turns, harmonics = turns[harmonics < count], harmonics[harmonics < count]
    if not len(turns) or not slopes.any():
        return Agreement(usual, 0.0, 0.0, math.inf)
    spectrum = torch.fft.rfft(slopes, 2 * width)[:, 1 : len(turns) + 1]
    kept = torch.arange(count)[:, None] < harmonics
    odd, even = (spectrum - basis.to(spectrum) @ (basis.mT.to(spectrum) @ spectrum * kept) for basis in bases)
    energy = spectrum.abs().square().sum(0).clamp_min(1e-300)
    level = (odd.abs().square() + even.abs().square()).sum(0) / 2 / energy + _ROUND_OFF
    swing, freedom = (odd.square() - even.square()).sum(0) / 2 / energy, views - harmonics

    def misfits(centres: Tensor) -> Tensor:
        """As logarithms, since each frequency has an error of its own size."""
        return (level + (swing * (2j * turns * (centres[:, None] - 0.5)).exp()).real).log()

    for _ in range(2):
        best = places[(misfits(places) @ freedom).argmin()]
        places = best + torch.arange(-0.25, 0.26, 0.01)
    least, middle = misfits(torch.tensor([best, usual], dtype=torch.float64))
    total = freedom.sum().item()
    # Real errors are not independent, so the evidence stops growing with the views.
    evidence = ((middle - least) @ freedom).item() / total * min(total / 2, 500)
    centre = round(best.item(), 2) if evidence > _EVIDENCE else usual
    powers = least.exp() * energy / freedom / (2 + width * (2 * (turns / 2).sin()) ** 2)
    misfit, coarse = math.exp(least @ freedom / total), math.exp(least[:_COARSE].mean())
    return Agreement(centre, misfit, coarse, powers.median().sqrt().item())


def _mirror_point(slopes: Tensor, radians: Tensor) -> float | None:
    """About which opposite views are most alike, if any are opposite. It needs no whole object."""
    off = (radians[:, None] - radians).cos().neg().clamp(-1, 1).acos()
    nearest, partner = off.min(1)
    if not (paired := nearest <= min(nearest.min().item() + 1e-3, _OPPOSITE)).any():
        return None
    # Smoothed, and padded so that the sums below do not wrap.
    count, seen = slopes.shape[1], torch.ones_like(slopes[:1])
    smooth = functional.avg_pool1d(slopes[:, None], 5, 1, 2)[:, 0]
    one, other = smooth[paired], smooth[partner[paired]]

    def overlaps(a: Tensor, b: Tensor) -> Tensor:
        return torch.fft.irfft(
            (torch.fft.rfft(a, 2 * count) * torch.fft.rfft(b, 2 * count)).sum(0), 2 * count
        )

    energy, pixels = overlaps(one.square() + other.square(), seen), overlaps(seen, seen)
    alike = -2 * overlaps(one, other) / (energy + 0.03 * energy.max())
    return (alike.where(pixels > 0.1 * count, -1).argmax().item() + 1) / 2


def agreement(sinogram: Data, angles: Data) -> Agreement:
    """The centre at which the views of a `sinogram`, or of several, agree best; and how well they then do."""
    y, radians = to_tensor(sinogram).detach().cpu(), as_degrees(angles).deg2rad()
    if y.ndim < 2 or y.shape[-2] != len(radians) or y.is_complex() or not y.isfinite().all():
        raise InputError(
            f"expected real, finite sinograms of {len(radians)} views × detector, not {tuple(y.shape)}"
        )
    y = y.reshape(-1, *y.shape[-2:]).mean(0).double()
    width, count = y.shape[1], min(len(y) - _SPARE_VIEWS, _MOST_HARMONICS)
    if count < 1 or width < 8:
        return Agreement(width // 2, 0.0, 0.0, math.inf)
    slopes, bases, places = y.diff(), _bases(radians, count), torch.arange(0.05 * width, 0.95 * width, 0.25)
    if y[:, [0, -1]].abs().mean(0).max() > 0.1 * y.abs().max():
        # The object leaves the detector, so only the part that lies evenly about the axis is seen twice.
        rough = _mirror_point(slopes, radians)
        about, leeway = (width // 2, 0.1 * width) if rough is None else (rough, 1.5)
        inside = 1 - (torch.arange(width - 1) + 0.5 - about).abs() / max(min(about, width - 1 - about), 1)
        slopes = slopes * (inside.clamp(0, 0.2) * 2.5 * math.pi).sin().square()
        places = about + torch.arange(-leeway, leeway, 0.25)
        return _agreement(slopes, bases, about if abs(about - width // 2) > 1 else width // 2, places)
    return _agreement(slopes, bases, width // 2, places)


def find_centre(sinogram: Data, angles: Data) -> float:
    """The place on the detector, in pixels, onto which the axis of rotation falls.

    It is the middle pixel unless the views show otherwise.

    Parameters
    ----------
    sinogram
        Line integrals as views × detector, after any axes of slices.
    angles
        That of each view, in degrees.
    """
    return float(agreement(sinogram, angles).centre)
