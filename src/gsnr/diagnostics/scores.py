"""The scores of a restoration against the truth."""

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.errors import InputError
from gsnr.linalg.arrays import Data, to_tensor
from gsnr.linalg.contexts import exact_convolutions, without_autocast

_WHITE = {"uint8": 255, "uint16": 65535}
_STRIP = 64  # rows at a time, which keeps the work in the cache


def _values(picture: Data, peak: float | None) -> Tensor:
    """Without a `peak`, the full range of 8 or 16 bits becomes 0..1."""
    x = to_tensor(picture).detach()
    white = _WHITE.get(str(getattr(picture, "dtype", "")).removeprefix("torch."))
    return x / white if white and peak is None else x.abs() if x.is_complex() else x


def _compared(estimate: Data, truth: Data, peak: float | None) -> tuple[Tensor, Tensor]:
    """Both as real tensors on the estimate's device, with the estimate clipped."""
    a, b = (_values(x, peak) for x in (estimate, truth))
    peak = peak or 1.0
    if a.shape != b.shape:
        raise InputError(f"cannot compare shapes {tuple(a.shape)} and {tuple(b.shape)}; crop them alike")
    return a.clamp(0, peak), b.to(a.device)


def psnr(estimate: Data, truth: Data, peak: float | None = None) -> float:
    """The peak signal-to-noise ratio in dB, over all channels.

    Parameters
    ----------
    estimate, truth
        Pictures of one shape. Complex ones count by magnitude.
    peak
        The white level, to which the estimate is clipped. By default 1, or the top of uint8 and uint16.
    """
    a, b = _compared(estimate, truth, peak)
    return -10 * a.sub_(b).div_(peak or 1.0).square_().mean().double().log10().item()


@without_autocast()
@exact_convolutions()
def ssim(estimate: Data, truth: Data, peak: float | None = None) -> float:
    """The structural similarity of Wang et al. (2004), with their Gaussian window, averaged over channels.

    Parameters
    ----------
    estimate, truth
        Pictures of one shape. Complex ones count by magnitude.
    peak
        The white level, to which the estimate is clipped. By default 1, or the top of uint8 and uint16.
    """
    # Centred values keep the variances, which are differences of means, accurate in float32.
    a, b = (
        (x.reshape(-1, *x.shape[-2:]) / (peak or 1.0) - 0.5).float() for x in _compared(estimate, truth, peak)
    )
    radius = min(5, (min(a.shape[-2:]) - 1) // 2)
    taps = (-torch.arange(-radius, radius + 1).to(a).square() / (2 * 1.5**2)).softmax(0)
    window, total = taps.repeat(4 * len(a), 1, 1, 1), 0.0
    for top in range(0, a.shape[1] - 2 * radius, _STRIP):
        u, v = (x[:, top : top + _STRIP + 2 * radius] for x in (a, b))
        moments = torch.cat([u, v, u * v, u * u + v * v])[None].contiguous(memory_format=torch.channels_last)
        for along in (window, window.mT):
            moments = functional.conv2d(moments, along, groups=len(window))
        u, v, product, squares = moments.contiguous().chunk(4, 1)
        structure = (2 * (product - u * v) + 0.03**2) / (squares - u * u - v * v + 0.03**2)
        u, v = u + 0.5, v + 0.5
        total += ((2 * u * v + 0.01**2) / (u * u + v * v + 0.01**2) * structure).sum().item()
    return total / (len(a) * (a.shape[1] - 2 * radius) * (a.shape[2] - 2 * radius))
