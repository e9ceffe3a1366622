"""Training a generator as the decoder of an autoencoder, which takes minutes where a GAN takes days."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from gsnr.baselines.layered import Layered
from gsnr.training.loop import Loss
from gsnr.training.losses import picture_error

_SEEN_SIDE = 16
_BLUR = 0.2  # noise on the latents, so that the space between training pictures decodes to pictures too


def encoder(channels: int, latent: int) -> nn.Module:
    """Its last layer gives the latents the zero mean and unit variance that the searches assume."""
    return nn.Sequential(
        nn.AdaptiveAvgPool2d(_SEEN_SIDE),
        nn.Flatten(),
        nn.Linear(channels * _SEEN_SIDE**2, latent, bias=False),
        nn.BatchNorm1d(latent, affine=False),
    )


def autoencoder_loss(encode: nn.Module, decode: Layered, draw: Callable[[torch.Generator], Tensor]) -> Loss:
    def loss(generator: torch.Generator) -> Tensor:
        pictures = draw(generator)
        z = encode(pictures)
        z = z + _BLUR * torch.randn(z.shape, generator=generator).to(z)
        return picture_error(decode(z[None], decode.draw_noises(len(z), generator, z.device)), pictures)

    return loss
