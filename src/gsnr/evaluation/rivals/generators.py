"""A generator as the searches see it, and one trained as an autoencoder, which takes minutes and not days."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from gsnr.errors import InputError
from gsnr.training.loop import Loss
from gsnr.training.losses import picture_error

_SEEN_SIDE = 16
_BLUR = 0.2  # noise on the latents, so that the space between training pictures decodes to pictures too


@dataclass(frozen=True)
class Layered:
    """A generator of pictures in 0..1, from latents (B, `latent`) that are standard normal.

    Starting from features = z, each layer in turn gives `features = layer(features, z)`, or
    `layer(features, z, noise)` if it has a shape in `noises`. The last returns the pictures.
    """

    layers: Sequence[Callable[..., Tensor]]
    latent: int
    noises: Sequence[Sequence[int] | None] = ()

    @classmethod
    def of(cls, generator: Any) -> Layered:
        """From anything with these attributes, or from an nn.Sequential that begins with a Linear."""
        if isinstance(generator, nn.Sequential) and isinstance(generator[0], nn.Linear):
            layers = [lambda features, _, layer=layer: layer(features) for layer in generator]
            return cls(layers, generator[0].in_features)
        if not (hasattr(generator, "layers") and hasattr(generator, "latent")):
            raise InputError(
                f"a {type(generator).__name__} is no layered generator; give an object with `layers` and "
                "`latent`, or an nn.Sequential that begins with a Linear"
            )
        return cls(list(generator.layers), generator.latent, getattr(generator, "noises", ()))

    def draw_noises(self, count: int, generator: torch.Generator, device: torch.device) -> dict[int, Tensor]:
        return {
            index: torch.randn(count, *shape, generator=generator).to(device)
            for index, shape in enumerate(self.noises)
            if shape is not None
        }

    def __call__(
        self,
        latents: Tensor,
        noises: dict[int, Tensor],
        features: Tensor | None = None,
        span: slice = slice(None),
    ) -> Tensor:
        """Run a `span` of the layers. `latents` is (layers, B, latent), or (1, B, latent) for all."""
        latents = latents.expand(len(self.layers), -1, -1)
        features = latents[0] if features is None else features
        for index in range(len(self.layers))[span]:
            features = self.layers[index](
                features, latents[index], *([noises[index]] if index in noises else [])
            )
        return features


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
