"""Simulate, restore and score."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Unpack

import torch
from torch import Tensor, nn

from gsnr.diagnostics.scores import psnr, ssim
from gsnr.errors import InputError
from gsnr.evaluation.methods import Method
from gsnr.evaluation.rivals.latent import SEARCHES
from gsnr.evaluation.sheet import save_sheet
from gsnr.evaluation.table import Table
from gsnr.evaluation.training import Training
from gsnr.linalg.arrays import Data, to_tensor
from gsnr.linalg.contexts import plain_mode
from gsnr.linalg.hardware import pick_device
from gsnr.models.model import Model
from gsnr.operators.base import Operator, check_operator
from gsnr.restoration.settings import Options, Progress, Settings, silent
from gsnr.restoration.simulation import simulate
from gsnr.sensors.sensor import Sensor

type MethodLike = str | PathLike[str] | Model | Callable[[Tensor, Operator], Data] | Mapping[str, Any]
DEFAULT_METHODS = ("pinv", "pnp", "no-term", "gsnr")
_SHOWN_PICTURES = 4
_SLACK = 0.05  # how far resampling may push a picture outside 0..peak


@dataclass(frozen=True)
class Score:
    picture: str
    method: str
    psnr: float
    ssim: float
    seconds: float


@dataclass(frozen=True, eq=False)
class Evaluation:
    """`truths` holds the first few pictures, and `results` what each method made of them."""

    scores: tuple[Score, ...]
    peak: float
    truths: dict[str, Tensor]
    results: dict[str, list[Tensor]]

    def mean(self, method: str, score: str = "psnr") -> float:
        return statistics.fmean(getattr(entry, score) for entry in self.scores if entry.method == method)

    def table(self, per_picture: bool = False) -> Table:
        """Mean scores and the median time, which leaves out what a method loads for its first picture."""
        columns = {"method": "", "PSNR": ".2f", "SSIM": ".4f", "seconds": ".3f"}
        note = f"PSNR in dB for a peak of {self.peak:g}."
        if per_picture:
            return Table({"picture": ""} | columns, [tuple(vars(one).values()) for one in self.scores], note)
        rows = []
        for method in self.results:
            seconds = statistics.median(score.seconds for score in self.scores if score.method == method)
            rows.append((method, self.mean(method), self.mean(method, "ssim"), seconds))
        count = len(self.scores) // len(rows)
        return Table(columns, rows, f"{count} picture{'s' * (count > 1)}. {note} Seconds are the median.")

    def save_sheet(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """A row for each of the first pictures, with the truth beside each method's result."""
        scores = {(score.picture, score.method): f"{score.psnr:.2f} dB" for score in self.scores}
        rows = [
            [
                (name, "truth", truth),
                *((label, scores[name, label], made[row]) for label, made in self.results.items()),
            ]
            for row, (name, truth) in enumerate(self.truths.items())
        ]
        save_sheet(rows, self.peak, path, overwrite)

    def __str__(self) -> str:
        return "\n".join(self.table().lines())


def _named_pictures(pictures: Any, operator: Any) -> dict[str, Tensor]:
    if isinstance(operator, Operator) and getattr(pictures, "shape", None) == operator.shape:
        pictures = [pictures]
    named = pictures if isinstance(pictures, Mapping) else dict(enumerate(pictures, 1))
    if not named:
        raise InputError("there are no pictures to score; give at least one")
    return {str(name): to_tensor(picture).detach().cpu() for name, picture in named.items()}


def _white(truths: dict[str, Tensor], peak: float | None) -> float:
    """One for pictures in 0..1, and otherwise the largest value of any."""
    largest = max(truth.abs().max().item() for truth in truths.values())
    peak = peak or (1.0 if largest <= 1 + _SLACK else largest)
    for name, truth in truths.items():
        if largest > (1 + _SLACK) * peak or (not truth.is_complex() and truth.min() < -_SLACK * peak):
            raise InputError(
                f"scores clip to 0..{peak:g}, and picture {name} or another leaves that; rescale them"
            )
    return peak


def _labelled(methods: Any) -> dict[str, Any]:
    if isinstance(methods, Mapping):
        return dict(methods)
    specs = [methods] if isinstance(methods, str | PathLike | Model) else list(methods)
    labelled = {
        spec.kind if isinstance(spec, Model) else getattr(spec, "__name__", str(spec)): spec for spec in specs
    }
    if len(labelled) < len(specs):
        raise InputError("two methods have the same name; leave one out, or name each in a dict")
    return labelled


@plain_mode()
def evaluate(
    pictures: Data | Sequence[Data] | Mapping[str, Data],
    operator: Operator | Callable[[tuple[int, ...]], Operator],
    methods: MethodLike | Sequence[MethodLike] | Mapping[str, MethodLike] = DEFAULT_METHODS,
    *,
    training: Training | None = None,
    generator: nn.Module | Model | str | PathLike[str] | None = None,
    true_operator: Operator | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Evaluation:
    """Measure true pictures, restore them by several methods, and score the results.

    Parameters
    ----------
    pictures
        A sequence, or a dict by name.
    operator
        The instrument; for pictures of several sizes, a function from the shape to it.
    methods
        A sequence, or a dict by label, of names, models or their paths, functions f(y, operator), or dicts
        {"method": name, **options}.
    training
        For the methods that learn.
    generator
        For csgm, pulse and ilo, unless `training` is to make one.
    true_operator
        Does the measuring, if the instrument is not what the methods believe.
    progress
        Called with the fraction done.
    **options
        See `Settings`. The noise is added to the measurements. The rest go to each method that
        has a use for them.
    """
    noise = options.pop("noise", None) or Settings(sensor=options.get("sensor", Sensor())).white_noise or 0.0
    chosen = {label: Method.of(spec, dict(options), generator) for label, spec in _labelled(methods).items()}
    if not chosen:
        raise InputError("there are no methods to score; name at least one")
    for label, method in chosen.items():
        if method.untrained and training is None:
            remedy = "a generator" if method.name in SEARCHES else "a saved model in its place"
            raise InputError(f"{label} has to be trained; give training pictures (--train), or {remedy}")
    truths, device = _named_pictures(pictures, operator), pick_device(options.get("device"))
    shapes = dict.fromkeys(tuple(truth.shape) for truth in truths.values())
    operators = {shape: operator if isinstance(operator, Operator) else operator(shape) for shape in shapes}
    for one in operators.values():
        check_operator(one)
    measurements = {}
    for number, (name, truth) in enumerate(truths.items()):
        instrument = true_operator or operators[truth.shape]
        if truth.shape != instrument.shape:
            raise InputError(
                f"picture {name} has shape {tuple(truth.shape)}, not the operator's {instrument.shape}; "
                "put channels first, and for several sizes give a function from a shape to its operator"
            )
        measurements[name] = simulate(truth, instrument, noise, options.get("seed", 0) + number)
    peak, scores = _white(truths, options.get("peak")), []
    results: dict[str, list[Tensor]] = {label: [] for label in chosen}
    stages = sum(1 + bool(method.untrained) for method in chosen.values())
    done = 0

    def report(part: float) -> None:
        (progress or silent)((done + min(part, 1)) / stages)

    for label, method in chosen.items():
        if method.untrained and training is not None:
            first = next(iter(operators.values()))
            method = method.trained(training, first, noise, lambda record: report(record.fraction))
            done += 1
        restorers = {shape: method.on(each, noise, peak) for shape, each in operators.items()}
        for number, (name, truth) in enumerate(truths.items(), 1):
            began = time.perf_counter()
            with torch.set_grad_enabled(method.function is not None):
                result = restorers[truth.shape](measurements[name].to(device, copy=True)).detach().cpu()
            seconds = time.perf_counter() - began
            scores.append(Score(name, label, psnr(result, truth, peak), ssim(result, truth, peak), seconds))
            results[label] += [result] * (number <= _SHOWN_PICTURES)
            report(number / len(truths))
        done += 1
    return Evaluation(tuple(scores), peak, dict(list(truths.items())[:_SHOWN_PICTURES]), results)
