"""Diffusion models, as the samplers see them, and their loading through diffusers."""

import copy
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from os import PathLike
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gsnr.errors import InputError, check_choice, import_extra
from gsnr.linalg.tiles import in_tiles
from gsnr.networks.precision import fast_precision

_PREDICTIONS = ("epsilon", "v_prediction", "sample")
_PIPELINES = ("DDPMPipeline", "DDIMPipeline", "PNDMPipeline", "LDMPipeline")
_LEAST_ALPHA_BAR = 1e-8  # some schedules end in pure noise, from which no ε tells a picture
_LEAST_TILE, _MARGIN = 128, 16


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
    clip: bool = False  # clean states lie in −1..1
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
        return estimate.clamp(-1, 1) if self.clip else estimate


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


@cache
def _placed(network: nn.Module, device: torch.device) -> nn.Module:
    """A copy with its large weights in the device's fast precision; autocast would cast them at each step."""
    placed = copy.deepcopy(network).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    with fast_precision(device):
        if torch.is_autocast_enabled(device.type):
            for layer in placed.modules():
                if isinstance(layer, nn.Conv2d | nn.Linear):
                    layer.bfloat16()
    return placed


def _estimator(unet: Any, period: int) -> Callable[[Tensor, int], Tensor]:
    # Attention costs the square of the area, so a picture far larger than the model's own goes in tiles.
    tile = max(_LEAST_TILE, int(torch.tensor(unet.config.sample_size or 0).max()))

    def estimate(z: Tensor, t: int) -> Tensor:
        def run(rows: slice, columns: slice) -> Tensor:
            part = z[..., rows, columns].to(torch.float32, memory_format=torch.channels_last)
            with fast_precision(z.device):
                output = _placed(unet, z.device)(part, t).sample
            return output[:, : z.shape[1]].to(z.dtype)  # further channels are learned variances

        return in_tiles(run, z.shape[-2:], tile, _MARGIN, period)

    return estimate


def _decoder(autoencoder: Any) -> Callable[[Tensor], Tensor]:
    # Snapping to the codebook would undo every small correction, so states are decoded as they are.
    options = {"force_not_quantize": True} if hasattr(autoencoder, "quantize") else {}

    def decode(z: Tensor) -> Tensor:
        scaled = z.float() / autoencoder.config.scaling_factor
        return autoencoder.to(z.device).decode(scaled, **options).sample.to(z.dtype)

    return decode


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """diffusers logs each file that it tries, and draws a bar across ours."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity(logging.CRITICAL)
    logging.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@cache
def _pipeline(name: str) -> DiffusionPrior:
    diffusers = import_extra("diffusers", "diffusion")
    try:
        with _quiet(diffusers.utils.logging):
            kind = diffusers.DiffusionPipeline.load_config(name).get("_class_name")
            pipeline = getattr(diffusers, kind).from_pretrained(name) if kind in _PIPELINES else None
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"cannot load the diffusion model {name}; give the folder of a saved diffusers pipeline, "
            "or the name of one on huggingface.co while online"
        ) from error
    if pipeline is None or not hasattr(pipeline.scheduler, "alphas_cumprod"):
        raise InputError(f"{name} is a {kind}; choose an unconditional model: {', '.join(_PIPELINES)}")
    unet, schedule = pipeline.unet.requires_grad_(False), pipeline.scheduler
    channels, widths = unet.config.in_channels, unet.config.block_out_channels
    period = 2 ** (len(widths) - 1)
    space = {"colours": channels, "width": widths[0], "clip": schedule.config.get("clip_sample", False)}
    if kind == "LDMPipeline":
        coder = pipeline.vqvae.requires_grad_(False)
        widths = coder.config.block_out_channels
        space = {"colours": coder.config.out_channels, "width": widths[0], "zoom": 2 ** (len(widths) - 1)}
        space["decoder"] = _decoder(coder)
    prediction = schedule.config.get("prediction_type", "epsilon")
    return DiffusionPrior(
        _estimator(unet, period), schedule.alphas_cumprod.double(), prediction, channels, period, **space
    )


def load_prior(model: Any) -> DiffusionPrior:
    """The model with this hub name or in this folder, read once in a process."""
    if isinstance(model, DiffusionPrior):
        return model
    if not isinstance(model, str | PathLike):
        raise InputError(
            "dps, diffpir and mpgd need a diffusion model of pictures like yours; "
            "give its hub name or folder, as in --diffusion-model google/ddpm-celebahq-256"
        )
    return _pipeline(str(model))
