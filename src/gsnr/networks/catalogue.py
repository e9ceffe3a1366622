"""The architectures that a saved model can name."""

from typing import Any

from torch import Tensor, nn

from gsnr.networks.compact import CompactNet
from gsnr.networks.dncnn import LipDnCNN
from gsnr.networks.generator import StyleGenerator
from gsnr.networks.rivals import Decomposition, LearnedSubspace, Stages
from gsnr.networks.unet import UNet

# Each keeps its constructor's arguments in `settings`, which is all that it takes to build it again.
ARCHITECTURES: dict[str, type[nn.Module]] = {
    "compact": CompactNet,
    "unet": UNet,
    "lip-dncnn": LipDnCNN,
    "decomposition": Decomposition,
    "stages": Stages,
    "learned-subspace": LearnedSubspace,
    "generator": StyleGenerator,
}


class Custom(nn.Module):
    """A user's module, which takes pictures (B, C, H, W) and returns pictures of the same shape."""

    period = 16

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor, sigma: float | Tensor = 0.0) -> Tensor:
        return self.module(x.to(next(self.module.parameters(), x).dtype)).to(x.dtype)


def describe(network: nn.Module) -> dict[str, Any]:
    if isinstance(network, Custom):
        return {"name": "custom", "class": type(network.module).__qualname__}
    name = next(name for name, architecture in ARCHITECTURES.items() if type(network) is architecture)
    return {"name": name, **network.settings}  # type: ignore[dict-item]
