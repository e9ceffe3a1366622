"""A small layered generator in the manner of StyleGAN, for users who have none of their own."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


class _Seed(nn.Module):
    def __init__(self, latent: int, width: int, size: tuple[int, int]) -> None:
        super().__init__()
        self.shape, self.linear = (width, *size), nn.Linear(latent, width * math.prod(size))

    def forward(self, _: Tensor, z: Tensor) -> Tensor:
        return self.linear(z).unflatten(1, self.shape)


class _Doubling(nn.Module):
    def __init__(self, latent: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.style = nn.Linear(latent, 2 * outputs)
        self.grain = nn.Parameter(torch.full((outputs, 1, 1), 0.02))
        nn.init.zeros_(self.style.weight)

    def forward(self, features: Tensor, z: Tensor, noise: Tensor) -> Tensor:
        gain, shift = self.style(z)[..., None, None].chunk(2, 1)
        features = functional.interpolate(self.convolution(features), scale_factor=2, mode="bilinear")
        return functional.leaky_relu(features * (1 + gain) + shift + self.grain * noise, 0.2)


class _ToPicture(nn.Module):
    def __init__(self, width: int, channels: int, size: tuple[int, int]) -> None:
        super().__init__()
        self.size, self.convolution = size, nn.Conv2d(width, channels, 3, padding=1)

    def forward(self, features: Tensor, _: Tensor) -> Tensor:
        return 0.5 + self.convolution(features)[..., : self.size[0], : self.size[1]]


class StyleGenerator(nn.Module):
    """Makes pictures of one `shape` (C, H, W). Each of `depth` layers doubles the sides."""

    def __init__(self, shape: list[int], latent: int = 128, width: int = 64, depth: int = 3) -> None:
        super().__init__()
        self.settings = {"shape": list(shape), "latent": latent, "width": width, "depth": depth}
        self.latent = latent
        rows, columns = (math.ceil(side / 2**depth) for side in shape[1:])
        widths = [width, *(max(width >> level, 16) for level in range(depth))]
        self.layers = nn.ModuleList(
            [
                _Seed(latent, width, (rows, columns)),
                *(_Doubling(latent, *widths[level : level + 2]) for level in range(depth)),
                _ToPicture(widths[-1], shape[0], (shape[1], shape[2])),
            ]
        )
        self.noises = [None, *((1, rows << level, columns << level) for level in range(1, depth + 1)), None]
