"""Wavelet thresholding, on brightness and colour differences."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.denoisers.opponent import from_opponent, to_opponent
from gsnr.linalg.borders import mirrored_index
from gsnr.linalg.contexts import exact_convolutions


def _split(x: Tensor, filters: Tensor) -> Tensor:
    """Low bands, then high, along the axis that `filters` run on, with the "symmetric" border of pywt."""
    axis, taps = (2, filters.shape[2]) if filters.shape[3] == 1 else (3, filters.shape[3])
    index = mirrored_index(x.shape[axis], taps - 2, (x.shape[axis] + 1) // 2 * 2 + 2 * taps - 4).to(x.device)
    # With channels last and one filter for each, convolution takes its fast depthwise path.
    padded = x.permute(0, 2, 3, 1).index_select(axis - 1, index)
    doubled = torch.cat([padded, padded], -1).permute(0, 3, 1, 2)
    stride = (2, 1) if axis == 2 else (1, 2)
    return functional.conv2d(
        doubled, filters.repeat_interleave(x.shape[1], 0), stride=stride, groups=doubled.shape[1]
    )


def _merge(bands: Tensor, filters: Tensor) -> Tensor:
    stride = (2, 1) if filters.shape[3] == 1 else (1, 2)
    padding = [max(taps - 2, 0) for taps in filters.shape[2:]]
    weights = filters.repeat_interleave(bands.shape[1] // 2, 0)
    low, high = functional.conv_transpose2d(bands, weights, None, stride, padding, groups=len(weights)).chunk(
        2, 1
    )
    return low + high


@dataclass(frozen=True)
class Wavelet:
    """Soft thresholding of an orthogonal wavelet at `weight` σ, and at `colour` times that for colour.

    Each coarser level, which holds more of a picture and no more noise, gets `decay` times the threshold.
    """

    weight: float = 1.3
    colour: float = 2.5
    wavelet: str = "db8"
    levels: int = 4
    decay: float = 0.55

    @exact_convolutions()
    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        import pywt

        bank = pywt.Wavelet(self.wavelet)
        filters = x.new_tensor([bank.rec_lo, bank.rec_hi])[:, None, None]
        planes, costs = to_opponent(x, self.colour)
        return from_opponent(
            self._shrunk(planes, filters, self.weight * sigma * costs.repeat(3, 1, 1), self.levels)
        )

    def _shrunk(self, x: Tensor, filters: Tensor, thresholds: Tensor, levels: int) -> Tensor:
        if not levels:
            return x
        channels, height, width = x.shape[1:]
        coarse, details = _split(_split(x, filters.mT), filters).split([channels, 3 * channels], 1)
        coarse = self._shrunk(coarse, filters, self.decay * thresholds, levels - 1)
        bands = torch.cat([coarse, details - details.clamp(-thresholds, thresholds)], 1)
        bands = bands.contiguous(memory_format=torch.channels_last)
        return _merge(_merge(bands, filters)[..., :width], filters.mT)[..., :height, :]
