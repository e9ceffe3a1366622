"""Training a predictor or a denoiser on a user's own pictures."""

import copy
import json
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, cast

import torch
from torch import nn

from gsnr.errors import InputError, check_choice, check_limits
from gsnr.linalg.arrays import Data
from gsnr.linalg.contexts import plain_mode, seeded
from gsnr.linalg.hardware import pick_device
from gsnr.models.model import Model, build_network, shipped_model, shipped_predictor
from gsnr.networks.catalogue import ARCHITECTURES, Custom, describe
from gsnr.networks.compact import CompactNet
from gsnr.networks.dncnn import LipDnCNN
from gsnr.networks.unet import UNet
from gsnr.operators.base import Operator, check_operator
from gsnr.predictors.field import fit_spectrum
from gsnr.training import distributed, losses
from gsnr.training.examples import Examples, as_pictures, split
from gsnr.training.loop import Budget, Checkpoint, Loss, Record, fit, read, section
from gsnr.training.validation import Crops, validated

KINDS = ("auto", "predictor", "denoiser", "ar")
NETWORKS = ("compact", "unet", "lip-dncnn", "spectrum")
DEFAULT_MINUTES = 10.0
_RATE, _FINE_TUNING_RATE = 3e-3, 1.5e-3


def starting_network(
    network: str | nn.Module, kind: str, operator: Operator, pretrained: bool
) -> tuple[nn.Module, bool]:
    """The network to train, and whether it starts from shipped weights."""
    if isinstance(network, nn.Module):
        return network if type(network) in ARCHITECTURES.values() else Custom(network), False
    channels = 1 if operator.space.is_volume else operator.space.channels  # a volume goes as grey slices
    if network == "unet":
        return UNet(channels), False
    if network == "lip-dncnn":
        return LipDnCNN(channels, depth=13 if kind == "ar" else 17), False
    start = shipped_predictor(operator, 0.0) if kind == "predictor" else shipped_model("denoiser")
    if pretrained and start is not None and start.network is not None:
        return copy.deepcopy(start.network).requires_grad_(True), True
    if kind == "predictor" and operator.structure.lattice and operator.structure.channelwise:
        return CompactNet(operator.structure.period, (64,), (8,)), False
    return CompactNet(2, (64, 96, 128), (1, 1, 2), remembers=kind == "ar"), False


def _begun(checkpoint: str | PathLike[str] | None) -> tuple[nn.Module, dict[str, Any]] | None:
    """A checkpoint's compact network and its description, which may be those of an earlier release."""
    if checkpoint is None or distributed.rank() or not Path(checkpoint).exists():
        return None
    tensors, metadata = read(Path(checkpoint))
    with suppress(LookupError, TypeError, ValueError, RuntimeError):  # resuming then refuses the file
        if (description := json.loads(metadata["identity"])[1])["name"] == "compact":
            return build_network(description, section(tensors, "network.")).requires_grad_(True), description
    return None


def _noise_range(noise: Any) -> tuple[float, float]:
    levels = (noise, noise) if isinstance(noise, Real) else tuple(noise)
    if len(levels) != 2 or not 0 <= levels[0] <= levels[1] < math.inf:
        raise InputError(
            f"the noise is a standard deviation or a range (low, high), from zero up, not {noise}"
        )
    return float(levels[0]), float(levels[1])


def trained(
    model: Model,
    loss: Loss,
    examples: Examples,
    budget: Budget,
    helpers: nn.Module | None = None,
    **options: Any,
) -> Model:
    """`model` after its network, and any `helpers`, have learned from `examples`. `options` are `fit`'s."""
    network = cast(nn.Module, model.network)
    record = fit(
        (nn.ModuleList([helpers, network]) if helpers else network).to(examples.device),
        loss,
        budget,
        **options,
    )
    network.requires_grad_(False)
    about = examples.about(options["seed"]) | {"steps": record.steps, "seconds": round(record.seconds)}
    return replace(model, training=model.training | about)


@plain_mode()
def train(
    pictures: Iterable[Data],
    operator: Operator,
    *,
    kind: str = "auto",
    network: str | nn.Module = "compact",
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
    """Train a model, for `restore(..., model=)`.

    Parameters
    ----------
    pictures
        True pictures (C, H, W) or volumes (C, Z, Y, X), of any sizes.
    operator
        The instrument.
    kind
        "predictor", "denoiser", or "ar": the denoiser, trained inside the solver. "auto" is a predictor for
        down-sampling and mosaics, and otherwise "ar".
    network
        "compact", "unet", "lip-dncnn", "spectrum", or any module from pictures to pictures.
    noise
        The standard deviation on each measurement, or a range of them.
    minutes, epochs, steps
        Training ends at the first of these, and by default after ten minutes.
    batch_pixels
        The pixels in a batch.
    validation
        The share of pictures that is held out.
    pretrained
        Whether the compact network starts from the shipped weights.
    seed
        Seeds the weights, the split and the patches.
    device
        By default a GPU if there is one.
    checkpoint
        A file from which an interrupted run goes on.
    progress
        Called after each step.
    """
    check_operator(operator)
    check_limits(minutes=minutes, epochs=epochs, training_steps=steps, seed=seed)
    check_choice("kind of model", kind, KINDS)
    if not isinstance(network, nn.Module):
        check_choice("network", network, NETWORKS)
    if kind == "auto":
        in_solver = network == "lip-dncnn" or (network == "compact" and not operator.structure.lattice)
        kind = "ar" if in_solver else "predictor"
    if network == "spectrum" and kind != "predictor":
        raise InputError(f"a fitted spectrum is a predictor, not a {kind}; choose another network or kind")
    levels = _noise_range(noise)
    kept, held = split(as_pictures(pictures, operator), validation, seed)
    held_out = Crops.of(held, operator, levels)
    instrument, about = operator.settings(), {"symmetries": [0], "channels": operator.space.channels}
    model = Model(kind, None, None, {"a": 0.1}, about)
    with distributed.joined(pick_device(device).type), seeded(seed):
        # The device is picked again, as joining gives each process its own GPU.
        examples = Examples(kept, operator, levels, kind, batch_pixels, pick_device(device))
        if network == "spectrum":
            generator = torch.Generator().manual_seed(seed)
            graph = model.graph | fit_spectrum(torch.cat([examples.clean(generator) for _ in range(16)]))
            model = replace(model, graph=graph, training=about | examples.about(seed))
        else:
            module, warm = starting_network(network, kind, operator, pretrained)
            begun: Any = distributed.from_leader(_begun(checkpoint)) if network == "compact" else None
            module, description = begun or (module, describe(module))
            about = {"symmetries": [0]} if isinstance(module, CompactNet) else about  # it takes any channels
            model = replace(model, network=module, training=about | {"from_shipped": warm})
            by_epochs = None if epochs is None else epochs * examples.steps_per_epoch / distributed.size()
            most = min((limit for limit in (steps, by_epochs) if limit is not None), default=None)
            budget = Budget(DEFAULT_MINUTES if minutes is None and most is None else minutes, most)
            identity = json.dumps(
                [kind, description, instrument, examples.about(seed), examples.pixels, warm]
            )
            saved = None if checkpoint is None else Checkpoint(Path(checkpoint), identity)
            loss = {
                "predictor": losses.predictor_loss(model, examples),
                "denoiser": losses.denoiser_loss(module, examples.clean),
                "ar": losses.solver_loss(model, examples, examples.clean),
            }[kind]
            rate = _FINE_TUNING_RATE if warm else _RATE
            model = trained(
                model, loss, examples, budget, rate=rate, seed=seed, checkpoint=saved, progress=progress
            )
    # The flips to average a predictor over: those it was trained with that leave the operator alone.
    symmetries = ([0, 1, 2, 3] if examples.turns else [0, 4]) if operator.structure.symmetric else [0]
    about = model.training | {"symmetries": symmetries}
    model = replace(model, operator=None if kind == "denoiser" else instrument, training=about)
    return validated(model, held_out)
