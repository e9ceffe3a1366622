"""What the experiments share: their pictures, and whatever has been trained, tuned or scored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from gsnr.evaluation.compare import Evaluation, evaluate
from gsnr.evaluation.experiments.pictures import Pictures
from gsnr.evaluation.experiments.sizes import SMALL, Size
from gsnr.evaluation.table import Table
from gsnr.evaluation.training import Training
from gsnr.linalg.contexts import seeded
from gsnr.linalg.hardware import pick_device
from gsnr.networks.dncnn import LipDnCNN
from gsnr.operators.base import Operator
from gsnr.training.examples import Patches
from gsnr.training.loop import Budget, fit
from gsnr.training.losses import picture_error

_LEAST_GAIN = 0.01  # dB
# A factor, and the most moves by it. Eight coarse moves span more than any setting has use for.
_MOVES = ((4.0, 8), (2.0, 1))
_LIP_NOISE, _LIP_PATCH = 0.06, 32


def climb(psnr: Callable[[dict[str, float]], float], start: Mapping[str, float]) -> dict[str, float]:
    """One option after another is multiplied or divided by a factor, for as long as that gains."""
    best = dict(start)
    for factor, most in _MOVES:
        for name in start:
            for move in (factor, 1 / factor):
                for _ in range(most):
                    trial = best | {name: best[name] * move}
                    if psnr(trial) < psnr(best) + _LEAST_GAIN:
                        break
                    best = trial
    return best


@dataclass(frozen=True)
class Column:
    """One column of a table. Methods train and are tuned on the set `source`, and are scored on `target`."""

    instrument: Callable[[tuple[int, ...]], Operator]
    side: int
    noise: float = 0.0
    options: Mapping[str, Any] = field(default_factory=dict)
    source: str = "main"
    target: str | None = None
    channels: int = 3
    true_instrument: Callable[[tuple[int, ...]], Operator] | None = None

    def using(self, **options: Any) -> Column:
        return replace(self, options={**self.options, **options})


@dataclass(frozen=True)
class Row:
    """A method, the first value of each option that is tuned, and its share of the training steps."""

    options: Mapping[str, Any]
    tune: Mapping[str, float] = field(default_factory=dict)
    effort: float = 1.0


@dataclass(frozen=True)
class Findings:
    title: str
    tables: Mapping[str, Table]  # "results", and for most "claims" and "settings"
    example: Evaluation | None = None


class Study:
    def __init__(
        self,
        sets: Mapping[str, Sequence[Any]],
        size: Size = SMALL,
        diffusion_model: Any = "google/ddpm-cifar10-32",
        seed: int = 0,
        device: str | None = None,
    ) -> None:
        """`sets` holds pictures (C, H, W) by role: "main", and any of the others in `pictures.py`."""
        self.pictures, self.size = Pictures(sets, size.tested, size.tuned), size
        self._device = pick_device(device)
        self._common = {"seed": seed, "device": device, "diffusion_model": diffusion_model}
        self._kept: dict[str, Any] = {}

    def _once(self, key: Any, make: Callable[[], Any]) -> Any:
        if repr(key) not in self._kept:
            self._kept[repr(key)] = make()
        return self._kept[repr(key)]

    def side(self, column: Column) -> int:
        """Radar pictures keep their size, as resampling would average their speckle away."""
        return column.side if column.target == "sar" else min(column.side, self.size.largest_side)

    def part(self, column: Column, purpose: str) -> Tensor:
        role = column.source if purpose in ("train", "tune") else column.target or column.source
        key = self.pictures.serving(role), purpose, self.side(column), column.channels
        return self._once(key, lambda: self.pictures.part(*key))

    def operator(self, column: Column, true: bool = False) -> Operator:
        make = (true and column.true_instrument) or column.instrument
        shape = column.channels, self.side(column), self.side(column)
        return self._once((make, shape), lambda: make(shape))

    def training(self, column: Column, effort: float = 1.0) -> Training:
        size, pictures = self.size, self.part(column, "train")
        return self._once(
            (id(pictures), effort),
            lambda: Training(
                pictures,
                max(1, round(effort * size.training_steps)),
                network=size.network,
                validation=size.tuned / len(pictures),
                batch_pixels=size.batch_pixels,
                seed=self._common["seed"],
                device=self._common["device"],
            ),
        )

    @cached_property
    def _lip_dncnn(self) -> Callable[[Tensor, float], Tensor]:
        """Trained at one noise level; averaging it with its input gives the lesser strengths."""
        patches = Patches(list(self.pictures.part("scenes", "train", 2 * _LIP_PATCH)))
        with seeded(self._common["seed"]):
            network = LipDnCNN(3, *self.size.lip_dncnn).to(self._device)

        def loss(generator: torch.Generator) -> Tensor:
            clean = patches.draw(
                max(1, self.size.batch_pixels // _LIP_PATCH**2), (_LIP_PATCH,) * 2, generator
            )
            noisy = clean + _LIP_NOISE * torch.randn(clean.shape, generator=generator)
            return picture_error(network(noisy.to(self._device)), clean.to(self._device))

        fit(network, loss, Budget(steps=3 * self.size.training_steps), seed=self._common["seed"])
        return lambda x, sigma: torch.lerp(x, network(x), min(sigma / _LIP_NOISE, 1))

    def _evaluate(
        self, column: Column, purpose: str, options: Mapping[str, Any], effort: float
    ) -> Evaluation:
        spec = dict(options)
        if isinstance(spec.get("steps"), str):
            spec["steps"] = self.size.steps[spec["steps"]]
        name = spec.pop("denoiser", "auto")
        name = self.size.strong_denoiser if name == "strong" else name
        denoiser = self._lip_dncnn if name == "lip-dncnn" else name
        pictures, training = self.part(column, purpose), self.training(column, effort)
        # Tuning knows only the instrument that the methods believe in.
        operator, true = self.operator(column), self.operator(column, true=purpose == "test")
        return self._once(
            (id(pictures), id(training), id(operator), id(true), column.noise, name, sorted(spec.items())),
            lambda: evaluate(
                pictures,
                operator,
                {"": spec},
                noise=column.noise,
                training=training,
                true_operator=true,
                denoiser=denoiser,
                **self._common,
            ),
        )

    def score(self, column: Column, row: Row) -> tuple[Evaluation, dict[str, float]]:
        """The test scores, and the settings that the tuning pictures chose."""
        fixed = {**column.options, **row.options}
        chosen = climb(
            lambda trial: self._evaluate(column, "tune", fixed | trial, row.effort).mean(""), row.tune
        )
        return self._evaluate(column, "test", fixed | chosen, row.effort), chosen

    def caption(self, columns: Sequence[Column]) -> str:
        """The sizes, and any set that stood in for another."""
        sides = " and ".join(f"{side}x{side}" for side in sorted({self.side(column) for column in columns}))
        roles = {role for column in columns for role in (column.source, column.target) if role}
        missing = sorted(role for role in roles if self.pictures.serving(role) != role)
        stand_in = f" The main pictures stand in for: {', '.join(missing)}." if missing else ""
        return f"Pictures of {sides}; {self.size.training_steps} training steps.{stand_in}"
