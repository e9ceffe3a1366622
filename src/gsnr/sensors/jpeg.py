"""JPEG's rounding as noise: even within each frequency of a block, and unlimited in the chroma left out."""

import math
from collections.abc import Sequence

import numpy as np
import scipy.fft
import torch
from torch import Tensor
from torch.nn import functional

from gsnr.linalg.arrays import Constant, LinearMap, mix_channels
from gsnr.sensors.sensor import Compression

_SIDE, _BLOCKS = 8, 4096
_YCBCR = torch.tensor([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
_BASIS = np.kron(*[scipy.fft.dct(np.eye(_SIDE), axis=0, norm="ortho")] * 2)


def _variances(jpeg: Compression) -> np.ndarray:
    return (jpeg.tables.astype(float) / 255) ** 2 / 12


def rounding_noise(jpeg: Compression) -> float:
    """The white noise that does about as much harm: twice the error in coarse detail, and in 8 bits."""
    return 2 * float(np.sqrt(_variances(jpeg)[0, :3, :3].mean() + 1 / 255**2 / 12))


def _components(jpeg: Compression, channels: int) -> tuple[Tensor, list[tuple[int, int]]]:
    """The matrix from channels to components, and the pixels in one sample of each."""
    mixing = _YCBCR if jpeg.ycbcr and channels == 3 else torch.eye(channels)
    return mixing, [(1, 1), jpeg.subsampling, jpeg.subsampling][:channels]


def _padding(sides: Sequence[int], origin: Sequence[int], cell: Sequence[int]) -> list[int]:
    """What makes whole cells of a picture in which one starts at `origin`, in the order of `pad`."""
    ends = [
        (-start % step, (start - side) % step) for side, start, step in zip(sides, origin, cell, strict=True)
    ]
    return [*ends[1], *ends[0]]


def precision(jpeg: Compression, channels: int, noise: float, origin: Sequence[int]) -> LinearMap:
    """The inverse covariance of errors (B, `channels`, h, w), with white `noise` ahead of the compression.

    A block starts at the pixel `origin`.
    """
    mixing, cells = _components(jpeg, channels)
    blocks = []
    for row, variances, (rows, columns) in zip(mixing, _variances(jpeg), cells, strict=False):
        total = variances.ravel() + noise**2 * row.square().sum().item() / (rows * columns)
        blocks.append(Constant(torch.from_numpy(_BASIS.T @ (_BASIS / total[:, None]))))

    def weigh(plane: Tensor, block: Constant, cell: tuple[int, int]) -> Tensor:
        pads = _padding(plane.shape[-2:], origin, [_SIDE * step for step in cell])
        samples = functional.pad(plane, pads)
        samples = samples if cell == (1, 1) else functional.avg_pool2d(samples, cell)
        tiles = samples.unflatten(2, (-1, _SIDE)).unflatten(1, (-1, _SIDE)).transpose(2, 3)
        samples = (
            (tiles.flatten(3) @ block.like(plane)).view(tiles.shape).transpose(2, 3).reshape(samples.shape)
        )
        return functional.pad(_spread(samples / (cell[0] * cell[1]), cell), [-pad for pad in pads])

    def apply(errors: Tensor) -> Tensor:
        planes = mix_channels(mixing, errors.reshape(len(errors), channels, *errors.shape[-2:])).unbind(1)
        weighed = torch.stack(list(map(weigh, planes, blocks, cells, strict=True)), 1)
        return mix_channels(mixing.T, weighed).reshape(errors.shape)

    return apply


def compressed(y: Tensor, jpeg: Compression, origin: Sequence[int]) -> Tensor:
    """Pictures (B, C, h, w) as a decoder returns them from this compression. A block starts at `origin`."""
    mixing, cells = _components(jpeg, y.shape[1])
    basis, planes = torch.from_numpy(_BASIS).to(y), []
    components = mix_channels(mixing, y.clamp(0, 1) - 128 / 255).split(1, 1)
    for plane, table, cell in zip(components, jpeg.tables, cells, strict=False):
        pads = _padding(plane.shape[-2:], origin, [_SIDE * step for step in cell])
        samples = functional.avg_pool2d(functional.pad(plane, pads, "replicate"), cell)
        steps = y.new_tensor(table.reshape(-1, 1) / 255)
        blocks = basis.T @ ((basis @ functional.unfold(samples, _SIDE, stride=_SIDE) / steps).round() * steps)
        samples = functional.fold(blocks, samples.shape[-2:], _SIDE, stride=_SIDE)
        plane = functional.interpolate(samples, scale_factor=cell, mode="bilinear")
        planes.append(functional.pad(plane, [-pad for pad in pads]))
    return (mix_channels(mixing.inverse(), torch.cat(planes, 1)) + 128 / 255).clamp(0, 1)


def noise_behind(y: Tensor, jpeg: Compression) -> float:
    """The white noise on a picture (C, h, w) before it was compressed, which hid the finest of it.

    In the flattest blocks, it is what made some coefficients round to more than zero.
    """
    mixing = _components(jpeg, len(y))[0][:1]
    y = y[:, jpeg.origin[0] % _SIDE :, jpeg.origin[1] % _SIDE :]
    if min(y.shape[1:]) < 4 * _SIDE:
        return 0.0
    stride = _SIDE * math.ceil(math.sqrt(y[0].numel() / _SIDE**2 / _BLOCKS))
    blocks = y.unfold(1, _SIDE, stride).unfold(2, _SIDE, stride).flatten(3).flatten(1, 2).double().cpu()
    # Clipping takes noise away, but in a picture that is nearly all bright no block is free of it.
    clipped = ((blocks > 0.995) | (blocks < 0.005)).double().mean((0, 2))
    blocks = blocks[:, clipped <= clipped.quantile(0.25).clamp_max(0.6)]
    steps = torch.from_numpy(jpeg.tables[0].ravel() / 255).double()
    sizes = (torch.tensordot(mixing[0].double(), blocks, 1) @ torch.from_numpy(_BASIS).T).abs()
    degree = torch.from_numpy(np.indices((_SIDE, _SIDE)).sum(0).ravel())
    # Flatness is judged on other coefficients than are counted, so that choosing does not hide the noise.
    judged, counted = (degree > 0) & (degree < 4), (degree >= 4) & (degree < 9)
    flat = sizes[sizes[:, judged].square().sum(1).argsort()[: max(len(sizes) // 12, 16)]]
    if len(flat) < 16:
        return 0.0
    kept = (flat > steps / 2)[:, counted].double().mean()
    tried = torch.logspace(-3.5, -0.5, 90, dtype=torch.float64)
    expected = torch.erfc(steps[counted] / 2 / math.sqrt(2) / tried[:, None]).mean(1)
    return float(np.interp(kept, expected, tried)) / mixing.norm().item() if 0.002 < kept < 0.8 else 0.0


def _spread(samples: Tensor, cell: tuple[int, int]) -> Tensor:
    return samples if cell == (1, 1) else functional.interpolate(samples[None], scale_factor=cell)[0]


def as_stored(y: Tensor, jpeg: Compression, origin: Sequence[int]) -> Tensor:
    """Decoded pictures (B, 3, h, w), with each cell's mean chroma as the file has it.

    A decoder interpolates the chroma linearly, which blurs it by (1, 6, 1) / 8.
    """
    if y.ndim < 4 or y.shape[1] != 3 or max(jpeg.subsampling) != 2:
        return y
    mixing, pads = _components(jpeg, 3)[0], _padding(y.shape[-2:], origin, jpeg.subsampling)
    chroma = functional.pad(mix_channels(mixing, y)[:, 1:], pads, "replicate")
    sharp = chroma
    for _ in range(3):
        lost = functional.avg_pool2d(chroma, jpeg.subsampling) - functional.avg_pool2d(
            functional.interpolate(
                functional.avg_pool2d(sharp, jpeg.subsampling), chroma.shape[-2:], mode="bilinear"
            ),
            jpeg.subsampling,
        )
        sharp = sharp + 1.4 * functional.interpolate(lost, chroma.shape[-2:], mode="bilinear")
    change = functional.pad(sharp - chroma, [*(-pad for pad in pads), 1, 0])
    return y + mix_channels(mixing.inverse(), change)
