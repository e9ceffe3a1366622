"""DnCNN with spectrally normalised convolutions: Lip-DnCNN, and the body of the slides' AR operator."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from gsnr.linalg.hardware import fast_precision

_PROBE_SIDE = 16  # power iteration runs on a periodic picture this large while training
_BIAS_GAIN = 10.0  # lets a bias reach a few σ within a short run
_GRID = 32  # frequencies per axis at which the norm is finally computed


class NormalisedConvolution(nn.Module):
    """A 3x3 convolution whose operator norm, not merely its kernel's matrix norm, is at most one."""

    probe: Tensor
    norm: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        # Starting near the identity lets the signal through a stack of layers that can only shrink it.
        self.weight = nn.Parameter(nn.init.dirac_(torch.empty(outputs, inputs, 3, 3)) * (inputs == outputs))
        self.weight.data += torch.randn_like(self.weight) * 0.1 / math.sqrt(9 * max(inputs, outputs))
        self.register_buffer("probe", torch.randn(1, inputs, _PROBE_SIDE, _PROBE_SIDE))
        self.register_buffer("norm", torch.ones(()))

    def _circular(self, x: Tensor, weight: Tensor) -> Tensor:
        return functional.conv2d(functional.pad(x, (1, 1, 1, 1), "circular"), weight)

    def forward(self, x: Tensor) -> Tensor:
        norm = self.norm
        if self.training:
            with torch.autocast(x.device.type, enabled=False):
                weight = self.weight.detach()
                probe = self._circular(self._circular(self.probe, weight), weight.transpose(0, 1).flip(2, 3))
                self.probe = probe / probe.norm()
                norm = self._circular(self.probe, self.weight).norm()
        return functional.conv2d(x, self.weight / norm, padding=1)

    def settle(self) -> None:
        """Replace the running estimate by the largest singular value over a grid of frequencies."""
        response = torch.fft.rfft2(self.weight.detach(), (_GRID, _GRID)).permute(2, 3, 0, 1)
        self.norm = torch.linalg.matrix_norm(response, 2).max()

    def train(self, mode: bool = True) -> NormalisedConvolution:
        if self.training and not mode:
            self.settle()
        return super().train(mode)


class LipDnCNN(nn.Module):
    """D = I − R, where R is a stack of normalised convolutions with the Lipschitz constant `lipschitz`.

    Its biases are multiples of σ, which is denoiser scaling built in and leaves that constant as it is.
    """

    period = 1

    def __init__(self, channels: int = 3, width: int = 64, depth: int = 17, lipschitz: float = 1.0) -> None:
        super().__init__()
        self.settings = {"channels": channels, "width": width, "depth": depth, "lipschitz": lipschitz}
        self.lipschitz = lipschitz
        sizes = [channels, *[width] * (depth - 1), channels]
        self.layers = nn.ModuleList(map(NormalisedConvolution, sizes[:-1], sizes[1:], strict=True))
        self.biases = nn.Parameter(torch.zeros(depth - 1, width, 1))

    def forward(self, x: Tensor, sigma: float | Tensor = 0.0) -> Tensor:
        # The first layer takes differences of nearly equal pixels, which bfloat16 would round away.
        features = self.layers[0]((x - 0.5).to(self.biases.dtype, memory_format=torch.channels_last))
        level = _BIAS_GAIN * torch.as_tensor(sigma).to(features).reshape(-1, 1, 1, 1)
        with fast_precision(x.device):
            for layer, bias in zip(self.layers[1:], self.biases, strict=True):
                # Sorting pairs of channels is 1-Lipschitz like ReLU, but loses none of the signal.
                first, second = (features + (level * bias[..., None]).to(features.dtype)).chunk(2, 1)
                excess = (first - second).relu()
                features = layer(torch.cat([first - excess, second + excess], 1))
        return x - self.lipschitz * features.to(x.dtype)
