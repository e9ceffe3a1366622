"""Training a predictor or a denoiser on a user's own pictures."""

import copy
import json
import math
from collections.abc import Callable
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from gsnr.devices import pick_device
from gsnr.errors import InputError, check_choice
from gsnr.linalg.contexts import plain_mode
from gsnr.model import Model
from gsnr.networks.catalogue import ARCHITECTURES, Custom, describe
from gsnr.networks.compact import CompactNet
from gsnr.networks.dncnn import LipDnCNN
from gsnr.networks.seeding import seeded
from gsnr.networks.unet import UNet
from gsnr.operators.base import Operator
from gsnr.operators.bayer import Bayer
from gsnr.operators.downsample import Downsample
from gsnr.predictors.learned import symmetries_of
from gsnr.predictors.spectrum import fit_spectrum
from gsnr.shipped import shipped_model, shipped_predictor
from gsnr.training import losses, team
from gsnr.training.checkpoints import Checkpoint, Record
from gsnr.training.examples import PATCHES, Examples, as_pictures, split
from gsnr.training.loop import Budget, Loss, fit
from gsnr.validation import Crops, validated

KINDS = ("auto", "predictor", "denoiser", "ar")
NETWORKS = ("compact", "unet", "lip-dncnn", "spectrum")
DEFAULT_MINUTES = 10.0
_FITTED_PICTURES = 48  # of the training ones, for the shape of the error bars
_RATE, _FINE_TUNING_RATE = 3e-3, 1.5e-3


def starting_network(network: Any, kind: str, operator: Operator, pretrained: bool) -> tuple[nn.Module, bool]:
    """The network to train, and whether it starts from shipped weights."""
    if isinstance(network, nn.Module):
        return network if type(network) in ARCHITECTURES.values() else Custom(network), False
    if network == "unet":
        return UNet(operator.channels), False
    if network == "lip-dncnn":
        return LipDnCNN(operator.channels, depth=13 if kind == "ar" else 17), False
    start = shipped_predictor(operator, 0.0) if kind == "predictor" else shipped_model("denoiser")
    if pretrained and start is not None and start.network is not None:
        return copy.deepcopy(start.network).requires_grad_(True), True
    if kind == "predictor" and isinstance(operator, Downsample):
        return CompactNet(operator.scale, (64,), (8,)), False
    return CompactNet(2, (64, 96, 128), (1, 1, 2), remembers=kind == "ar"), False


def _budget(minutes: float | None, epochs: float | None, steps: int | None, examples: Examples) -> Budget:
    if minutes is None and epochs is None and steps is None:
        return Budget(DEFAULT_MINUTES)
    most_minutes, most_epochs, most_steps = (
        math.inf if limit is None else limit for limit in (minutes, epochs, steps)
    )
    return Budget(most_minutes, min(most_steps, most_epochs * examples.steps_per_epoch / team.size()))


def _loss(kind: str, network: nn.Module, examples: Examples) -> Loss:
    if kind == "predictor":
        return losses.predictor_loss(network, examples)
    if kind == "denoiser":
        return losses.denoiser_loss(network, examples.clean)
    return losses.solver_loss(network, examples, examples.clean)


def _noise_range(noise: Any) -> tuple[float, float]:
    levels = (noise, noise) if isinstance(noise, Real) else tuple(noise)
    if len(levels) != 2 or not 0 <= levels[0] <= levels[1] < math.inf:
        raise InputError(
            f"the noise is a standard deviation or a range (low, high), from zero up, not {noise}"
        )
    return float(levels[0]), float(levels[1])


@plain_mode()
def train(
    pictures: Any,
    operator: Operator,
    *,
    kind: str = "auto",
    network: Any = "compact",
    noise: float | tuple[float, float] = 0.0,
    minutes: float | None = None,
    epochs: float | None = None,
    steps: int | None = None,
    batch_pixels: int | None = None,
    validation: float = 0.1,
    pretrained: bool = True,
    seed: int = 0,
    device: str | None = None,
    checkpoint: str | PathLike[str] | None = None,
    progress: Callable[[Record], None] | None = None,
) -> Model:
    """Train a model for `operator` on true pictures (C, H, W) of any sizes, for `restore(..., model=)`.

    `kind` "auto" is a predictor for down-sampling and mosaics, and otherwise "ar": the denoiser, trained
    inside the solver. `network` is a name or any module from pictures to pictures; the compact one starts
    from the shipped weights if `pretrained`. Training ends at the first of `minutes`, `epochs` and `steps`,
    by default after ten minutes. With `checkpoint`, an interrupted run goes on from that file.
    """
    check_choice("kind of model", kind, KINDS)
    if not isinstance(network, nn.Module):
        check_choice("network", network, NETWORKS)
    if kind == "auto":
        in_solver = network == "lip-dncnn" or (
            network == "compact" and not isinstance(operator, Downsample | Bayer)
        )
        kind = "ar" if in_solver else "predictor"
    if network == "spectrum" and kind != "predictor":
        raise InputError(f"a fitted spectrum is a predictor, not a {kind}; choose another network or kind")
    levels = _noise_range(noise)
    kept, held = split(as_pictures(pictures, operator), validation, seed)
    held_out = Crops.of(held, operator, levels)
    trained_on = Crops.of(kept[:_FITTED_PICTURES], operator, levels)
    about: dict[str, Any] = {"pictures": len(kept), "noise": list(levels), "seed": seed}

    with team.joined(pick_device(device).type), seeded(seed):
        side, usual_pixels = PATCHES[kind]
        # The device is picked again, as joining gives each process its own GPU.
        examples = Examples(kept, operator, levels, side, batch_pixels or usual_pixels, pick_device(device))
        module, graph = None, {"a": 0.1}
        if network == "spectrum":
            generator = torch.Generator().manual_seed(seed)
            graph |= fit_spectrum(torch.cat([examples.clean(generator) for _ in range(16)]))
        else:
            module, warm = starting_network(network, kind, operator, pretrained)
            budget = _budget(minutes, epochs, steps, examples)
            identity = json.dumps([kind, describe(module), operator.settings(), about, examples.pixels, warm])
            record = fit(
                module.to(examples.device),
                _loss(kind, module, examples),
                budget,
                rate=_FINE_TUNING_RATE if warm else _RATE,
                seed=seed,
                checkpoint=None if checkpoint is None else Checkpoint(Path(checkpoint), identity),
                progress=progress,
            )
            module.requires_grad_(False)
            about |= {"steps": record.steps, "seconds": round(record.seconds), "from_shipped": warm}

    about["symmetries"] = symmetries_of(operator, examples.turns)
    if not isinstance(module, CompactNet):
        about["channels"] = operator.channels
    model = Model(kind, module, None if kind == "denoiser" else operator.settings(), graph, about)
    return validated(model, trained_on, held_out)
