"""What the experiments share: their size, their pictures, and whatever has been trained, tuned or scored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from gsnr.devices import pick_device
from gsnr.evaluation import Evaluation, Training, evaluate
from gsnr.evaluation.table import Table
from gsnr.experiments.pictures import Pictures
from gsnr.experiments.sizes import SMALL, Size
from gsnr.experiments.tuning import climb
from gsnr.networks.dncnn import LipDnCNN
from gsnr.networks.seeding import seeded
from gsnr.operators.base import Operator
from gsnr.training.loop import Budget, fit
from gsnr.training.losses import picture_error
from gsnr.training.patches import Patches

_LIP_NOISE, _LIP_PATCH = 0.06, 32


@dataclass(frozen=True)
class Task:
    """One column of a table. Methods train and are tuned on the set `source`, and are scored on `target`."""

    instrument: Callable[[tuple[int, ...]], Operator]
    side: int
    noise: float = 0.0
    options: Mapping[str, Any] = field(default_factory=dict)
    source: str = "main"
    target: str | None = None
    channels: int = 3
    true_instrument: Callable[[tuple[int, ...]], Operator] | None = None

    def using(self, **options: Any) -> Task:
        return replace(self, options={**self.options, **options})


@dataclass(frozen=True)
class Row:
    """A method, the first value of each option that is tuned, and its share of the training steps."""

    options: Mapping[str, Any]
    tune: Mapping[str, float] = field(default_factory=dict)
    effort: float = 1.0


@dataclass(frozen=True)
class Outcome:
    title: str
    tables: Mapping[str, Table]  # "results", and for most "claims" and "settings"
    example: Evaluation | None = None


class Lab:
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

    def side(self, task: Task) -> int:
        """Radar pictures keep their size, as resampling would average their speckle away."""
        return task.side if task.target == "sar" else min(task.side, self.size.largest_side)

    def part(self, task: Task, purpose: str) -> Tensor:
        role = task.source if purpose in ("train", "tune") else task.target or task.source
        key = self.pictures.serving(role), purpose, self.side(task), task.channels
        return self._once(key, lambda: self.pictures.part(*key))

    def operator(self, task: Task, true: bool = False) -> Operator:
        make = (true and task.true_instrument) or task.instrument
        shape = task.channels, self.side(task), self.side(task)
        return self._once((make, shape), lambda: make(shape))

    def training(self, task: Task, effort: float = 1.0) -> Training:
        size, pictures = self.size, self.part(task, "train")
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

    def _evaluate(self, task: Task, purpose: str, options: Mapping[str, Any], effort: float) -> Evaluation:
        spec = dict(options)
        if isinstance(spec.get("steps"), str):
            spec["steps"] = self.size.steps[spec["steps"]]
        name = spec.pop("denoiser", "auto")
        name = self.size.strong_denoiser if name == "strong" else name
        denoiser = self._lip_dncnn if name == "lip-dncnn" else name
        pictures, training = self.part(task, purpose), self.training(task, effort)
        # Tuning knows only the instrument that the methods believe in.
        operator, true = self.operator(task), self.operator(task, true=purpose == "test")
        return self._once(
            (id(pictures), id(training), id(operator), id(true), task.noise, name, sorted(spec.items())),
            lambda: evaluate(
                pictures,
                operator,
                {"": spec},
                noise=task.noise,
                training=training,
                true_operator=true,
                denoiser=denoiser,
                **self._common,
            ),
        )

    def score(self, task: Task, row: Row) -> tuple[Evaluation, dict[str, float]]:
        """The test scores, and the settings that the tuning pictures chose."""
        fixed = {**task.options, **row.options}
        chosen = climb(
            lambda trial: self._evaluate(task, "tune", fixed | trial, row.effort).mean(""), row.tune
        )
        return self._evaluate(task, "test", fixed | chosen, row.effort), chosen

    def caption(self, tasks: Sequence[Task]) -> str:
        """The sizes, and any set that stood in for another."""
        sides = " and ".join(f"{side}x{side}" for side in sorted({self.side(task) for task in tasks}))
        roles = {role for task in tasks for role in (task.source, task.target) if role}
        missing = sorted(role for role in roles if self.pictures.serving(role) != role)
        stand_in = f" The main pictures stand in for: {', '.join(missing)}." if missing else ""
        return f"Pictures of {sides}; {self.size.training_steps} training steps.{stand_in}"
