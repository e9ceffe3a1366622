"""Coil sensitivities (sets, C, H, W): from a scan's own centre, or those of a ring of loops."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.fft import fft2, fftfreq, fftshift, ifft2, ifftshift
from torch.nn import functional

from gsnr.linalg.arrays import length
from gsnr.linalg.krylov import Effort, cg
from gsnr.linalg.transforms import fast_length
from gsnr.operators.base import Operator

KERNEL = 6  # ESPIRiT's patches of k-space have this side
_SIGNAL = 0.01  # of the largest singular value; weaker patterns in the patches count as noise
_CROP = 0.8  # a set fades out as its eigenvalue falls to this
_GRID = 64  # maps are smooth, so their eigenvectors are found on a grid no larger than this
_FOLDED = 3e-4  # of the energy; if a second set holds less, nothing is folded
_OBJECT = 0.1  # of the coarse picture's peak; what is brighter belongs to the object
_NEWTON_STEPS, _NEWTON_EFFORT = 11, Effort(0.05, 12)
_SMOOTHNESS, _ORDER = 0.0134, 16  # a map's spectrum falls as (1 + smoothness k²)^−order


def ring(count: int, sides: Sequence[int]) -> Tensor:
    """`count` loops around the picture, with a root sum of squares of one."""
    down, across = (torch.linspace(-1, 1, side, dtype=torch.float64) for side in sides)
    places = 1.6 * torch.exp(2j * math.pi * torch.arange(count).double() / count)
    fields = 1 / (across + 1j * down[:, None] - places[:, None, None])
    return _unit(fields)[None]


def root_sum_of_squares(x: Tensor, axis: int = -3) -> Tensor:
    return (x.real.square() + x.imag.square()).sum(axis, keepdim=True).sqrt()


def _unit(maps: Tensor) -> Tensor:
    return maps * (1 / root_sum_of_squares(maps).clamp_min(1e-18))


def middle_of(x: Tensor, sides: Sequence[int]) -> Tensor:
    """The part of (..., H, W) with these `sides` that shares its pixel N // 2."""
    for axis, side in zip((-2, -1), sides, strict=True):
        x = x.narrow(axis, x.shape[axis] // 2 - side // 2, side)
    return x


def _series(spectrum: Tensor, places: Sequence[Tensor]) -> Tensor:
    """The picture of a small centred `spectrum`, at `places` along each axis in fields of view."""
    down, across = (
        torch.exp(2j * math.pi * at[:, None] * (torch.arange(side) - side // 2)).to(spectrum)
        for at, side in zip(places, spectrum.shape[-2:], strict=True)
    )
    return down @ spectrum @ across.T


def patches(block: Tensor) -> Tensor:
    """ESPIRiT's calibration matrix: a column for each patch of a `block` (C, h, w), with all its coils."""
    return block.unfold(1, KERNEL, 1).unfold(2, KERNEL, 1).permute(0, 3, 4, 1, 2).flatten(3).flatten(0, 2)


def espirit(block: Tensor, sides: Sequence[int], noise: float) -> Tensor:
    """From a full `block` with white `noise` (Uecker et al., 2014), in two sets if the object folds over."""
    peak = block.abs().max()
    coils, block = len(block), block / peak
    matrix = patches(block)
    powers, vectors = torch.linalg.eigh(matrix @ matrix.mH)
    of_noise = 2 * (noise / peak * sum(map(math.sqrt, matrix.shape))) ** 2  # Marchenko and Pastur's edge
    signal = vectors[:, powers >= (_SIGNAL**2 * powers[-1]).maximum(of_noise).minimum(powers[-1])]
    projector = (signal @ signal.mH).view(coils, KERNEL, KERNEL, coils, KERNEL, KERNEL) / KERNEL**2
    # Averaged over the patches that hold a sample, the projector is a convolution: a matrix at each pixel.
    kernel = block.new_zeros(coils, coils, 2 * KERNEL - 1, 2 * KERNEL - 1)
    for row in range(KERNEL):
        for column in range(KERNEL):
            top, left = KERNEL - 1 - row, KERNEL - 1 - column
            kernel[..., top : top + KERNEL, left : left + KERNEL] += projector[..., row, column].movedim(3, 1)
    places = [torch.linspace(-(n // 2) / n, (n - 1) // 2 / n, min(n, _GRID)) for n in sides]
    values, maps = torch.linalg.eigh(_series(kernel, places).permute(2, 3, 0, 1))
    values, maps = values.flip(-1)[..., :2].movedim(2, 0), maps.flip(-1)[..., :2].permute(3, 2, 0, 1)
    fade = ((values - _CROP) / (1 - _CROP)).clamp(0, 1)
    fade = (fade.square() * (3 - 2 * fade))[:, None]

    down, across = (torch.hann_window(n + 2, False, device=block.device)[1:-1] for n in block.shape[1:])
    rough = (maps.conj() * _series(block * down[:, None] * across, places)).sum(1, keepdim=True)
    energies = (rough * fade).abs().square().sum((1, 2, 3))
    sets = 1 + bool(energies[-1] > _FOLDED * energies[0])
    # An eigenvector's phase is arbitrary. The first set's leaves the picture nearly real, and so simple.
    # The second is faint, so its own phase would be erratic, and it follows the first in the strongest coil.
    first = maps[:1] * rough[:1].sgn()
    maps = torch.cat([first, maps[1:sets] * (maps[1:sets, :1].conj() * first[:, :1]).sgn()])

    def enlarged(planes: Tensor) -> Tensor:
        return functional.interpolate(planes, list(sides), mode="bilinear", align_corners=True)

    maps = torch.complex(enlarged(maps.real), enlarged(maps.imag))
    first, second = _unit(maps[:1]), maps[1:]
    second = second - first * (first.conj() * second).sum(1, keepdim=True)
    return torch.cat([first, _unit(second)]) * enlarged(fade[:sets])


def nonlinear_inversion(operator: Operator, y: Tensor, view: float) -> tuple[Tensor, Tensor]:
    """A coarse picture and its smooth maps together, by Gauss-Newton steps (Uecker et al., 2008).

    `operator` has a norm near one, and a field of `view` times the scan's.
    """
    down, across = (fftfreq(side, view / side, device=y.device) for side in operator.space.sides)
    smooth = (1 + _SMOOTHNESS * (down[:, None] ** 2 + across**2)) ** -_ORDER
    pulled = operator.backward(y[None]) * (100 / length(y))  # the scale at which the first damping is one
    state = functional.pad(torch.ones_like(pulled[:, :1]), (0, 0, 0, 0, 0, len(y)))

    def parts(state: Tensor) -> tuple[Tensor, Tensor]:
        return state[:, :1], ifft2(state[:, 1:] * smooth, norm="ortho")

    def newton_step(state: Tensor, damping: float) -> Tensor:
        x, maps = parts(state)

        def back(pictures: Tensor) -> Tensor:
            spectra = fft2(x.conj() * pictures, norm="ortho") * smooth
            return torch.cat([(maps.conj() * pictures).sum(1, keepdim=True), spectra], 1)

        def normal(change: Tensor) -> Tensor:
            of_x, of_maps = parts(change)
            return back(operator.normal(of_x * maps + x * of_maps)) + damping * change

        return cg(normal, back(pulled - operator.normal(x * maps)) - damping * state, _NEWTON_EFFORT)

    for step in range(_NEWTON_STEPS):
        state = state + newton_step(state, 0.5**step)
    x, maps = parts(state)
    return root_sum_of_squares(x * maps)[0, 0], maps[0]


def smooth_maps(operator: Operator, y: Tensor, view: float, sides: Sequence[int]) -> Tensor:
    """From a coarse problem with gaps. The maps go beyond a picture with these `sides` if the object does."""
    rough, maps = nonlinear_inversion(operator, y, view)
    energy, places = rough.square(), []
    for axis, side in enumerate(sides):
        count = rough.shape[axis]
        at = (torch.arange(count, device=y.device) - count // 2) * view / count
        outside = energy.amax(1 - axis) > _OBJECT**2 * energy.max()
        reach = min(2 * at[outside].abs().max().item() + view / count, view)
        wide = fast_length(math.ceil(reach * side), 8) if reach > 1 and view > 1 else side
        places.append((torch.arange(wide) - wide // 2) / side / view)
    maps = _series(fftshift(fft2(ifftshift(maps, (1, 2))), (1, 2)), places)
    return _unit(maps)[None]
