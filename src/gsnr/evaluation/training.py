"""The pictures and the budget that every learned method of a comparison gets alike."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gsnr.errors import InputError, check_choice
from gsnr.evaluation.rivals.end_to_end import END_TO_END, end_to_end_loss
from gsnr.evaluation.rivals.generators import Layered, autoencoder_loss, encoder
from gsnr.evaluation.rivals.subspace import subspace_loss
from gsnr.linalg.arrays import Data
from gsnr.linalg.contexts import seeded
from gsnr.linalg.hardware import pick_device
from gsnr.models.model import Model
from gsnr.networks.catalogue import describe
from gsnr.networks.generator import StyleGenerator
from gsnr.networks.rivals import BACKBONES, Decomposition, LearnedSubspace, Stages
from gsnr.operators.base import Operator
from gsnr.training.examples import Examples, Patches, as_pictures, split
from gsnr.training.loop import Budget, Loss, Record
from gsnr.training.trainer import starting_network, train, trained

SUBSPACES = ("npn", "npn-joint", "gsnr-paper")
_OURS = ("predictor", "denoiser", "ar")
_LEAST_TILE = 8
_GENERATOR_BATCH = 16


@dataclass(frozen=True, eq=False)
class Training:
    """The pictures and the budget that every learned method of a comparison gets alike.

    Each trains from scratch, but for the denoiser and the AR operator, which start from the shipped weights.

    Parameters
    ----------
    pictures
        True pictures (C, H, W).
    steps, minutes
        Each model's training ends at the first of these.
    network
        The backbone: "compact" or "unet".
    validation, batch_pixels, seed, device
        As for `train`.
    models
        Keeps what has been trained, so that nothing is trained twice.
    """

    pictures: Sequence[Data] | np.ndarray | Tensor
    steps: int | None = None
    minutes: float | None = None
    network: str = "compact"
    validation: float = 0.1
    batch_pixels: int | None = None
    seed: int = 0
    device: str | None = None
    models: dict[str, Model] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        check_choice("network", self.network, BACKBONES)
        if self.steps is None and self.minutes is None:
            raise InputError("training needs a length; give its steps or its minutes")
        Budget(self.minutes, self.steps)

    def model(
        self,
        kind: str,
        operator: Operator,
        noise: float = 0.0,
        graph: str = "4nn",
        modes: float = 0.1,
        progress: Callable[[Record], None] | None = None,
    ) -> Model:
        """The model of this `kind`. Those that predict S x have the share `modes` of n, on `graph`."""
        check_choice("kind of model", kind, (*_OURS, *SUBSPACES, *END_TO_END, "generator"))
        subspace = {"name": graph if kind == "gsnr-paper" else "identity", "modes": modes}
        subspace = subspace if kind in SUBSPACES else {}
        serves = {"generator": operator.shape, "denoiser": operator.space.channels}
        instrument = serves.get(kind) or [operator.settings(), operator.space.channels, noise]
        key = json.dumps([kind, instrument, subspace])
        if key not in self.models:
            make = self._ours if kind in _OURS else partial(self._rival, subspace)
            self.models[key] = make(kind, operator, noise, progress)
        return self.models[key]

    def _ours(self, kind: str, operator: Operator, noise: float, progress: Any) -> Model:
        names = ("steps", "minutes", "validation", "batch_pixels", "seed", "device")
        options = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        options |= {"network": self.network, "pretrained": False} if kind == "predictor" else {}
        return train(self.pictures, operator, kind=kind, noise=noise, progress=progress, **options)

    def _rival(
        self, subspace: dict[str, Any], kind: str, operator: Operator, noise: float, progress: Any
    ) -> Model:
        kept, _ = split(as_pictures(self.pictures, operator), self.validation, self.seed)
        examples = Examples(
            kept, operator, (noise, noise), "predictor", self.batch_pixels, pick_device(self.device)
        )
        with seeded(self.seed):
            helpers, instrument = None, None if kind == "generator" else operator.settings()
            if kind == "generator":
                network, helpers, loss = self._autoencoder(examples)
            elif subspace:
                network = self._network(kind, operator, subspace)
                loss = subspace_loss(network, examples, *subspace.values())
            else:
                loss = end_to_end_loss(kind, network := self._network(kind, operator, subspace), examples)
        model = Model(kind, network, instrument, subspace, {"channels": operator.space.channels})
        return trained(
            model,
            loss,
            examples,
            Budget(self.minutes, self.steps),
            helpers,
            seed=self.seed,
            progress=progress,
        )

    def _network(self, kind: str, operator: Operator, subspace: dict[str, Any]) -> nn.Module:
        """Around the backbone that our own predictor would get."""
        backbone = starting_network(self.network, "predictor", operator, False)[0]
        settings = describe(backbone)
        name = settings.pop("name")
        if kind == "npn-joint":
            if operator.space.is_complex:
                raise InputError("npn-joint learns a real S; declare the pictures real, or choose npn")
            tile = math.ceil(_LEAST_TILE / operator.structure.period) * operator.structure.period
            rows = max(1, round(subspace["modes"] * operator.space.channels * tile**2))
            return LearnedSubspace(name, operator.space.channels, tile, rows, **settings)
        if kind == "unrolled":
            return Stages(name, **settings)
        return Decomposition(name, **settings) if kind.startswith("ddn") else backbone

    def _autoencoder(self, examples: Examples) -> tuple[nn.Module, nn.Module, Loss]:
        channels, (height, width) = examples.operator.space.channels, examples.operator.space.sides
        depth = max(1, math.ceil(math.log2(max(height, width) / 8)))
        decoder = StyleGenerator([channels, height, width], depth=depth)
        encode = encoder(channels, decoder.latent)
        patches = Patches([picture / picture.abs().max() for picture in examples.pictures], turn=False)

        def draw(generator: torch.Generator) -> torch.Tensor:
            return patches.draw(_GENERATOR_BATCH, (height, width), generator).to(examples.device)

        return decoder, encode, autoencoder_loss(encode, Layered.of(decoder), draw)
