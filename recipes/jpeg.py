"""JPEG's loss, for a batch on the device."""

import io

import torch
from PIL import Image
from scipy.fft import dct
from torch import Tensor
from torch.nn import functional

_YCC = ((0.299, 0.587, 0.114), (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312))


class Jpeg:
    """Compresses and decompresses (B, 3, H, W) in 0..1, with sides that are multiples of 16."""

    def __init__(self, device: torch.device) -> None:
        Image.new("RGB", (8, 8)).save(buffer := io.BytesIO(), "JPEG", quality=50)  # the standard's own tables
        tables = list(Image.open(buffer).quantization.values())
        self._tables = torch.tensor(tables, device=device).view(2, 8, 8) / 255
        self._cosines = torch.tensor(dct(torch.eye(8).numpy(), axis=0, norm="ortho"), device=device)
        self._to, self._back = torch.tensor(_YCC, device=device), torch.tensor(_YCC).inverse().to(device)

    def __call__(self, x: Tensor, quality: Tensor, halved: Tensor) -> Tensor:
        """`quality` is from 50 to 100, and `halved` says which pictures keep colour at half the size."""
        scale, planes = (100 - quality) / 50, torch.einsum("oc,bchw->bohw", self._to, x)
        small = self._quantised(functional.avg_pool2d(planes[:, 1:], 2), scale, 1)
        small = functional.interpolate(small, scale_factor=2, mode="bilinear")
        colour = torch.where(halved, small, self._quantised(planes[:, 1:], scale, 1))
        planes = torch.cat([self._quantised(planes[:, :1] - 128 / 255, scale, 0) + 128 / 255, colour], 1)
        return torch.einsum("oc,bchw->bohw", self._back, planes)

    def _quantised(self, x: Tensor, scale: Tensor, table: int) -> Tensor:
        blocks = x.unflatten(3, (-1, 8)).unflatten(2, (-1, 8)).transpose(3, 4)
        step = (scale[..., None, None] * self._tables[table]).clamp_min(1 / 255)
        spectrum = (self._cosines @ blocks @ self._cosines.T / step).round() * step
        return (self._cosines.T @ spectrum @ self._cosines).transpose(3, 4).reshape(x.shape)
