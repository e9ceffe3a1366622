"""Total variation and wavelet thresholding, on brightness and two colour differences."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.linalg.arrays import mix_channels
from gsnr.linalg.borders import mirrored_index
from gsnr.linalg.contexts import exact_convolutions

_AXES = functional.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]], dtype=torch.float64))


def to_opponent(x: Tensor, colour_cost: float) -> tuple[Tensor, Tensor]:
    """(B, C, H, W) on these axes if it has three channels, and the cost (C, 1, 1) of a change along each."""
    if x.shape[1] != 3:
        return x, x.new_ones(x.shape[1], 1, 1)
    return mix_channels(_AXES, x), x.new_tensor([1, colour_cost, colour_cost])[:, None, None]


def from_opponent(x: Tensor) -> Tensor:
    return mix_channels(_AXES.T, x) if x.shape[1] == 3 else x


def _divergence(down: Tensor, across: Tensor) -> Tensor:
    return functional.pad(down, (0, 0, 1, 1)).diff(dim=-2).add_(functional.pad(across, (1, 1)).diff(dim=-1))


@dataclass(frozen=True)
class TV:
    """The prox of λ Σ ‖∇x‖, by Beck and Teboulle's fast dual projection.

    The norm at a pixel spans both directions and all channels, so edges line up across colours.

    Parameters
    ----------
    weight
        λ over σ.
    colour
        What a change of colour costs, where one of brightness costs 1.
    steps
        How many projections it takes.
    """

    weight: float = 0.7
    colour: float = 3.0
    steps: int = 8

    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        return from_opponent(self._solve(*to_opponent(x, self.colour), self.weight * sigma)) if sigma else x

    def _solve(self, x: Tensor, costs: Tensor, weight: float) -> Tensor:
        # In units of the weight the dual field lies in an ellipsoid, whose axes are the costs.
        noisy = x / weight
        down, across = x.new_zeros(2, *x.shape)
        ahead_down, ahead_across, momentum = down, across, 1.0
        rate = costs / (8 * costs.max() ** 2)
        for _ in range(self.steps):
            clean = noisy.addcmul(costs, _divergence(ahead_down[..., :-1, :], ahead_across[..., :-1]))
            new_down = ahead_down.addcmul(rate, clean.diff(dim=-2, append=clean[..., -1:, :]))
            new_across = ahead_across.addcmul(rate, clean.diff(dim=-1, append=clean[..., -1:]))
            power = new_down.square().addcmul_(new_across, new_across)
            shrink = power.sum(1, keepdim=True).clamp_min(1).rsqrt()
            new_down, new_across = new_down * shrink, new_across * shrink
            following = (1 + math.sqrt(1 + 4 * momentum**2)) / 2
            reach = 1 + (momentum - 1) / following
            ahead_down, ahead_across = down.lerp(new_down, reach), across.lerp(new_across, reach)
            down, across, momentum = new_down, new_across, following
        return weight * noisy.addcmul(costs, _divergence(down[..., :-1, :], across[..., :-1]))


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
    both = functional.conv_transpose2d(bands, weights, None, stride, padding, groups=len(weights))
    low, high = both.chunk(2, 1)
    return low + high


@dataclass(frozen=True)
class Wavelet:
    """Soft thresholding of an orthogonal wavelet.

    Parameters
    ----------
    weight
        The threshold over σ.
    colour
        How many times higher it is for colour than for brightness.
    wavelet, levels
        A name that PyWavelets knows, and the depth of the transform.
    decay
        The threshold's factor at each coarser level, which holds more of a picture and no more noise.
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
