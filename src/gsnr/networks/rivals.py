"""The weights of the papers' learned rivals, around the same backbones as the predictor's."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gsnr.linalg.contexts import exact_convolutions
from gsnr.networks.compact import CompactNet
from gsnr.networks.unet import UNet

BACKBONES: dict[str, type[nn.Module]] = {"compact": CompactNet, "unet": UNet}
_ROW_GAIN = 8.0  # lets the rows of S turn fully within a short training


class Decomposition(nn.Module):
    """Deep Decomposition's two networks: one cleans the measured part, the other fills the null space."""

    def __init__(self, backbone: str, **settings: Any) -> None:
        super().__init__()
        self.settings = {"backbone": backbone, **settings}
        self.measured, self.unseen = BACKBONES[backbone](**settings), BACKBONES[backbone](**settings)


class Stages(nn.Module):
    """An unrolled FISTA: one shared network, and each stage's step, strength and momentum."""

    def __init__(self, backbone: str, stages: int = 5, **settings: Any) -> None:
        super().__init__()
        self.settings = {"backbone": backbone, "stages": stages, **settings}
        self.network = BACKBONES[backbone](**settings)
        stage = torch.arange(stages)
        self.steps = nn.Parameter(torch.ones(stages))
        self.strengths = nn.Parameter(0.1 / (stage + 1))
        self.momenta = nn.Parameter(stage / (stage + 3))


class LearnedSubspace(nn.Module):
    """NPN's network, and the `rows` of an S that is learned with it.

    S repeats on each `tile` x `tile` block of pixels, so that it serves any picture size.
    """

    def __init__(self, backbone: str, planes: int, tile: int, rows: int, **settings: Any) -> None:
        super().__init__()
        self.settings = {"backbone": backbone, "planes": planes, "tile": tile, "rows": rows, **settings}
        self.network, self.tile = BACKBONES[backbone](**settings), tile
        self.rows = nn.Parameter(torch.randn(rows, planes, tile, tile) / (_ROW_GAIN * planes**0.5 * tile))

    @exact_convolutions()
    def analyze(self, x: Tensor) -> Tensor:
        padded = functional.pad(x, (0, -x.shape[-1] % self.tile, 0, -x.shape[-2] % self.tile))
        return functional.conv2d(padded, _ROW_GAIN * self.rows.to(x), stride=self.tile)

    @exact_convolutions()
    def synthesize(self, a: Tensor, size: tuple[int, ...]) -> Tensor:
        x = functional.conv_transpose2d(a, _ROW_GAIN * self.rows.to(a), stride=self.tile)
        return x[..., : size[0], : size[1]]
