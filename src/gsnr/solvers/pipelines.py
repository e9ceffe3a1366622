"""Loading a diffusion model through diffusers."""

import copy
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from os import PathLike
from typing import Any

import torch
from torch import Tensor, nn

from gsnr.errors import InputError, import_extra
from gsnr.linalg.executor import Executor
from gsnr.linalg.hardware import fast_precision
from gsnr.solvers.priors import DiffusionPrior

_PIPELINES = ("DDPMPipeline", "DDIMPipeline", "PNDMPipeline", "LDMPipeline")
_LEAST_TILE, _MARGIN = 128, 16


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
        with fast_precision(z.device):
            output = _placed(unet, z.device)(z.to(torch.float32, memory_format=torch.channels_last), t).sample
        return output[:, : z.shape[1]]  # further channels are learned variances

    return Executor(period, _MARGIN, tile=tile)(estimate)


def _decoder(autoencoder: Any) -> Callable[[Tensor], Tensor]:
    # Snapping to the codebook would undo every small correction, so states are decoded as they are.
    options = {"force_not_quantize": True} if hasattr(autoencoder, "quantize") else {}
    # A model from before the setting existed was trained unscaled, and diffusers fills in Stable Diffusion's.
    stated = "scaling_factor" not in autoencoder.config.get("_use_default_values", ())
    factor = autoencoder.config.scaling_factor if stated else 1.0

    def decode(z: Tensor) -> Tensor:
        return autoencoder.to(z.device).decode(z.float() / factor, **options).sample.to(z.dtype)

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
    clip = schedule.config.get("clip_sample_range", 1.0) if schedule.config.get("clip_sample") else 0.0
    space = {"colours": channels, "width": widths[0], "clip": clip}
    if kind == "LDMPipeline":
        coder = pipeline.vqvae.requires_grad_(False)
        widths = coder.config.block_out_channels
        space = {"colours": coder.config.out_channels, "width": widths[0], "zoom": 2 ** (len(widths) - 1)}
        space["decoder"] = _decoder(coder)
    prediction = schedule.config.get("prediction_type", "epsilon")
    return DiffusionPrior(
        _estimator(unet, period), schedule.alphas_cumprod.double(), prediction, channels, period, **space
    )


def load_prior(model: str | PathLike[str] | DiffusionPrior | None) -> DiffusionPrior:
    """The model with this hub name or in this folder, read once in a process."""
    if isinstance(model, DiffusionPrior):
        return model
    if not isinstance(model, str | PathLike):
        raise InputError(
            "dps, diffpir and mpgd need a diffusion model of pictures like yours; "
            "give its hub name or folder, as in --diffusion-model google/ddpm-celebahq-256"
        )
    return _pipeline(str(model))
