"""The pictures and the budget that every learned method of a comparison gets alike."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from gsnr.baselines.autoencoding import autoencoder_loss, encoder
from gsnr.baselines.end_to_end import END_TO_END, end_to_end_loss
from gsnr.baselines.layered import Layered
from gsnr.baselines.subspace import subspace_loss
from gsnr.devices import pick_device
from gsnr.errors import InputError, check_choice
from gsnr.model import Model
from gsnr.networks.catalogue import describe
from gsnr.networks.generator import StyleGenerator
from gsnr.networks.rivals import BACKBONES, Decomposition, LearnedSubspace, Stages
from gsnr.networks.seeding import seeded
from gsnr.operators.base import Operator
from gsnr.trainer import starting_network, train
from gsnr.training.checkpoints import Record
from gsnr.training.examples import PATCHES, Examples, as_pictures, split
from gsnr.training.loop import Budget, Loss, fit
from gsnr.training.patches import Patches

SUBSPACES = ("npn", "npn-joint", "gsnr-paper")
_OURS = ("predictor", "denoiser", "ar")
_LEAST_TILE = 8
_GENERATOR_BATCH = 16


@dataclass(frozen=True, eq=False)
class Training:
    """Each model trains on the same batches of `pictures` (C, H, W), for `steps` or `minutes`, from scratch.

    Only the denoiser and the AR operator start from the shipped weights. `network` is "compact" or "unet".
    `models` keeps what has been trained, so that nothing is trained twice.
    """

    pictures: Any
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
        self._budget()

    def _budget(self) -> Budget:
        return Budget(*(math.inf if limit is None else limit for limit in (self.minutes, self.steps)))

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
        serves = {"generator": operator.shape, "denoiser": operator.channels}
        key = json.dumps(
            [kind, serves.get(kind) or [operator.settings(), operator.channels, noise], subspace]
        )
        if key not in self.models:
            self.models[key] = (
                self._ours(kind, operator, noise, progress)
                if kind in _OURS
                else self._rival(kind, operator, noise, subspace, progress)
            )
        return self.models[key]

    def _ours(self, kind: str, operator: Operator, noise: float, progress: Any) -> Model:
        names = ("steps", "minutes", "validation", "batch_pixels", "seed", "device")
        options = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        options |= {"network": self.network, "pretrained": False} if kind == "predictor" else {}
        return train(self.pictures, operator, kind=kind, noise=noise, progress=progress, **options)

    def _rival(
        self, kind: str, operator: Operator, noise: float, subspace: dict[str, Any], progress: Any
    ) -> Model:
        kept, _ = split(as_pictures(self.pictures, operator), self.validation, self.seed)
        (side, pixels), device = PATCHES["predictor"], pick_device(self.device)
        examples = Examples(kept, operator, (noise, noise), side, self.batch_pixels or pixels, device)
        with seeded(self.seed):
            if kind == "generator":
                network, trained, loss = self._autoencoder(examples)
            else:
                network = trained = self._network(kind, operator, subspace)
                loss = (
                    subspace_loss(network, examples, *subspace.values())
                    if subspace
                    else end_to_end_loss(kind, network, examples)
                )
        record = fit(trained.to(device), loss, self._budget(), seed=self.seed, progress=progress)
        about = {"pictures": len(kept), "steps": record.steps, "noise": [noise, noise], "seed": self.seed}
        instrument = None if kind == "generator" else operator.settings()
        about["channels"] = operator.channels
        return Model(kind, network.requires_grad_(False), instrument, subspace, about)

    def _network(self, kind: str, operator: Operator, subspace: dict[str, Any]) -> nn.Module:
        """Around the backbone that our own predictor would get."""
        backbone = starting_network(self.network, "predictor", operator, False)[0]
        settings = describe(backbone)
        name = settings.pop("name")
        if kind == "npn-joint":
            if operator.complex_pictures:
                raise InputError("npn-joint learns a real S; declare the pictures real, or choose npn")
            tile = math.ceil(_LEAST_TILE / operator.period) * operator.period
            rows = max(1, round(subspace["modes"] * operator.channels * tile**2))
            return LearnedSubspace(name, operator.channels, tile, rows, **settings)
        if kind == "unrolled":
            return Stages(name, **settings)
        return Decomposition(name, **settings) if kind.startswith("ddn") else backbone

    def _autoencoder(self, examples: Examples) -> tuple[nn.Module, nn.Module, Loss]:
        channels, (height, width) = examples.operator.channels, examples.operator.shape[-2:]
        depth = max(1, math.ceil(math.log2(max(height, width) / 8)))
        decoder = StyleGenerator([channels, height, width], depth=depth)
        encode = encoder(channels, decoder.latent)
        patches = Patches([picture / picture.abs().max() for picture in examples.pictures], turn=False)

        def draw(generator: torch.Generator) -> torch.Tensor:
            return patches.draw(_GENERATOR_BATCH, (height, width), generator).to(examples.device)

        return decoder, nn.ModuleList([encode, decoder]), autoencoder_loss(encode, Layered.of(decoder), draw)
