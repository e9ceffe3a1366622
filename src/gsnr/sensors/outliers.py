"""Hot pixels, dead pixels and cosmic rays: values that are sharper than the optics allow."""

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.sensors.clipping import local_maximum

_SIGNIFICANT = 7  # standard deviations
_MOST_FAULTY = 0.02  # of the pixels; any more are the picture's own fine detail
_RING = torch.tensor([6, 7, 8, 11, 13, 16, 17, 18])  # the eight neighbours, in a window of 5x5
_BESIDE = 0.07  # of a fault's height: the most that a mosaic's other colours stand out beside it
_AT_ONCE = 2**17  # pixels
_SHARPEST = 0.45  # pixels: the standard deviation of a point source, where no PSF is known


def _windows(planes: Tensor, where: tuple[Tensor, ...], step: int) -> Tensor:
    """The 5x5 values, `step` apart, around each place in `planes` (C, h, w), mirrored at the border."""
    reach = step * torch.arange(-2, 3, device=planes.device)
    rows, columns = (
        side - 1 - (side - 1 - (at[:, None] + reach).abs()).abs()
        for at, side in zip(where[1:], planes.shape[1:], strict=True)
    )
    starts = (where[0][:, None] * planes.shape[1] + rows) * planes.shape[2]
    places = starts[:, :, None] + columns[:, None]
    return planes.flatten().index_select(0, places.flatten()).view(-1, 25)


def _peaks(windows: Tensor) -> tuple[Tensor, Tensor]:
    """How far the centre stands above the background, and above each of its 3 brightest neighbours."""
    centre = windows[:, 12:13]
    return centre - windows.quantile(0.3, 1, True), centre - windows[:, _RING.to(windows.device)].topk(
        4
    ).values


def _sharpness(psf: Tensor | None, step: int) -> Tensor:
    """The most that a point source stands above those neighbours, as a share of its height."""
    if psf is None:
        line = torch.exp(-(torch.arange(-2.0, 3) ** 2) / (2 * _SHARPEST**2))
        psf = line[:, None] * line
    psf = functional.pad(psf.float(), (2 * step,) * 4)[None]
    height, above = _peaks(_windows(psf, (psf > 0.5 * psf.max()).nonzero(as_tuple=True), step))
    return (above / height.clamp_min(0.05 * psf.max())).amax(0).clamp(0.1, 1)


def _suspects(planes: Tensor, excess: Tensor, noise: float, step: int) -> tuple[Tensor, ...]:
    """The places that pass what needs no sorting. A sharp, clean picture has millions that do not."""
    kept, rows = [], max(_AT_ONCE // excess[:, 0].numel(), 16)
    for top in range(0, excess.shape[1], rows):
        first = max(top - 2 * step, 0)
        band, sizes = (one[:, first : top + rows + 2 * step] for one in (planes, excess))
        suspect = (sizes := sizes.abs()) > _SIGNIFICANT / 2 * noise
        if step > 1:  # no height is above the range around it
            span = local_maximum(band, 2 * step) + local_maximum(-band, 2 * step)
            most = _BESIDE * span + 3 * noise
            suspect[..., 1:] &= sizes[..., :-1] < most[..., 1:]
            suspect[..., :-1] &= sizes[..., 1:] < most[..., :-1]
            suspect[:, 1:] &= sizes[:, :-1] < most[:, 1:]
            suspect[:, :-1] &= sizes[:, 1:] < most[:, :-1]
        places = suspect[:, top - first :][:, :rows].nonzero()
        places[:, 1] += top
        ring = _windows(planes, where := places.unbind(1), step)[:, _RING.to(planes.device)]
        drops = (planes[where][:, None] - ring) * excess[where].sign()[:, None]
        kept.append(places[(drops > _SIGNIFICANT * noise).sum(1) >= 5])
    return torch.cat(kept).unbind(1)


def outliers(
    planes: Tensor, noise: float, psf: Tensor | None, step: int = 1
) -> tuple[tuple[Tensor, ...], Tensor]:
    """The places in (C, h, w) that are sharper than the optics allow, and what their neighbours expect there.

    `noise` is even. Pixels `step` apart are of one colour, as in a mosaic.
    """
    if min(planes.shape[1:]) <= 4 * step:
        return planes.new_zeros(3, 0).long().unbind(), planes.new_zeros(0)
    padded = functional.pad(planes, (step,) * 4, "reflect")
    near = [padded[:, row : row + planes.shape[1], column : column + planes.shape[2]]
            for row, column in ((0, step), (2 * step, step), (step, 0), (step, 2 * step))]  # fmt: skip
    excess = planes - (near[0] + near[1]).add_(near[2]).add_(near[3]).div_(4)
    planes, excess = planes.contiguous(), excess.contiguous()
    where = _suspects(planes, excess, noise, step)
    if not len(where[0]):
        return where, planes.new_zeros(0)
    sign = excess[where].sign()[:, None]
    windows = sign * _windows(planes, where, step)
    (height, above), allowed = _peaks(windows), _sharpness(psf, step).to(planes)
    sharp = above - 2 * noise > (allowed + (1 - allowed) / 2).clamp_max(0.97) * height - 4 * noise
    # In a mosaic a point may light only one pixel of a colour, so the other colours have to tell.
    sharp = (sharp & (allowed < 0.95) | (step > 1)) & (above > _SIGNIFICANT * noise)
    quartiles = windows.quantile(windows.new_tensor([0.1, 0.75]), 1)
    faulty = sharp.any(1) & (height[:, 0] > (5 if step == 1 else 8) * (quartiles[1] - quartiles[0]))
    if step > 1:
        beside = _windows(excess, where, 1)[:, _RING.to(planes.device)].abs()
        faulty &= beside.amax(1) < _BESIDE * height[:, 0] + 3 * noise
    faulty &= faulty.count_nonzero() <= _MOST_FAULTY * planes.numel()
    expected = sign[:, 0] * windows[:, _RING.to(planes.device)].quantile(0.5, 1)
    return tuple(at[faulty] for at in where), expected[faulty]
