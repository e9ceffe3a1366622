"""Diffusion models, as the samplers see them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from gsnr.errors import InputError, check_choice

_PREDICTIONS = ("epsilon", "v_prediction", "sample")
_LEAST_ALPHA_BAR = 1e-8  # some schedules end in pure noise, from which no ε tells a picture


@dataclass(frozen=True, eq=False)
class DiffusionPrior:
    """States are z_t = √ᾱ_t z_0 + √(1 − ᾱ_t) ε, and `decoder(z_0)` is a picture in −1..1.

    `network(z_t, t)` estimates what `prediction` names. Without a decoder the states are pictures themselves.
    """

    network: Callable[[Tensor, int], Tensor]
    alpha_bars: Tensor
    prediction: str = "epsilon"
    channels: int = 3  # of a state
    period: int = 1  # a state's sides are multiples of this
    clip: float = 0.0  # clean states lie within this of zero, unless it is 0
    decoder: Callable[[Tensor], Tensor] | None = None
    zoom: int = 1  # pixels a side for each cell of a state
    colours: int = 3  # channels of a decoded picture
    width: int = 0  # of the network's widest full-size layer, which sets the memory that gradients take

    def __post_init__(self) -> None:
        check_choice("kind of prediction", self.prediction, _PREDICTIONS)

    def levels(self, steps: int, last: float = 0.0) -> list[tuple[int, float, float]]:
        """(t, ᾱ_t, the next ᾱ) for each step. They crowd at low noise, where detail is settled."""
        total = len(self.alpha_bars)
        if steps > total:
            raise InputError(f"this diffusion model has {total} noise levels; give at most {total} steps")
        lowest = min(int((self.alpha_bars > 1 / (1 + 4 * last**2)).sum()), total - steps)
        times = [
            lowest + left + round((total - steps - lowest) * (left / (steps - 1) if steps > 1 else 1) ** 3)
            for left in reversed(range(steps))
        ]
        kept = self.alpha_bars[times].clamp_min(_LEAST_ALPHA_BAR).tolist()
        return list(zip(times, kept, [*kept[1:], 1.0], strict=True))

    def clean(self, z: Tensor, t: int, alpha_bar: float) -> Tensor:
        """The estimate of z_0."""
        estimate, signal, noise = self.network(z, t), math.sqrt(alpha_bar), math.sqrt(1 - alpha_bar)
        if self.prediction == "epsilon":
            estimate = (z - noise * estimate) / signal
        elif self.prediction == "v_prediction":
            estimate = signal * z - noise * estimate
        return estimate.clamp(-self.clip, self.clip) if self.clip else estimate


@dataclass(frozen=True)
class Canvas:
    """Joins a model's states to pictures in 0..1 of any `shape` (B, ..., H, W).

    A state covers the picture and the padding that the network needs. Where their channels differ, each of
    the picture's is the mean over a state of its own.
    """

    prior: DiffusionPrior
    shape: tuple[int, ...]

    @property
    def _alike(self) -> bool:
        return math.prod(self.shape[1:-2]) == self.prior.colours

    @property
    def state_shape(self) -> tuple[int, ...]:
        prior = self.prior
        sides = (math.ceil(side / prior.zoom / prior.period) * prior.period for side in self.shape[-2:])
        return (self.shape[0] if self._alike else math.prod(self.shape[:-2]), prior.channels, *sides)

    def picture(self, z: Tensor) -> Tensor:
        x = (self.prior.decoder(z) if self.prior.decoder else z)[..., : self.shape[-2], : self.shape[-1]]
        return (x if self._alike else x.mean(1)).reshape(self.shape) / 2 + 0.5

    def shifted(self, z: Tensor, change: Tensor) -> Tensor:
        """The state, without a decoder, whose picture differs by `change`."""
        padding = (0, z.shape[-1] - self.shape[-1], 0, z.shape[-2] - self.shape[-2])
        return z + 2 * functional.pad(change.reshape(len(z), -1, *self.shape[-2:]), padding)
