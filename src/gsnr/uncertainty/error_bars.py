"""90% intervals for each value: a spread fitted on some pictures, and scaled on held-out ones."""

import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.arrays import to_tensor
from gsnr.models.model import Model
from gsnr.operators.base import Operator
from gsnr.predictors.learned import Prediction
from gsnr.uncertainty.features import VERSION, features, sampled_values
from gsnr.uncertainty.spread import LEVEL, Spread

_SAMPLES = 3000  # values from each picture, so that all pictures count alike
_ROUND_OFF = 1e-6  # of the white level: the width on a value that was measured without noise


class Case(NamedTuple):
    """A true picture and its default restoration, in the data's units, and what it set out from."""

    truth: Any
    result: Any
    setup: Prediction


def family(operator: Operator) -> str:
    """The name under which a model holds the calibration for instruments like this one."""
    return operator.family or operator.settings()["kind"]


def _exact(setup: Prediction) -> Tensor | None:
    return None if setup.levels.noise else sampled_values(setup)


def _sample(case: Case, generator: torch.Generator) -> tuple[Tensor, Tensor, int, float]:
    """Features and errors of some inferred values, how many exact values stand beside them, and the noise."""
    setup = case.setup
    truth, result = (to_tensor(x).detach().to(setup.mean.device) / setup.levels.unit for x in case[:2])
    maps = torch.broadcast_tensors(*features(setup, result))
    errors = (result.reshape(maps[0].shape) - truth.reshape(maps[0].shape)).abs() / setup.levels.contrast
    exact = _exact(setup)
    inferred = (torch.ones_like(errors, dtype=torch.bool) if exact is None else ~exact).nonzero()
    if not len(inferred):
        raise InputError(
            "every value is measured exactly, so there is no error to calibrate; give some noise"
        )
    # A mask may keep nine pixels in ten, and counting those would leave its holes with no interval at all.
    beside = 0 if setup.scene.operator.structure.observed else errors.numel() / len(inferred) - 1
    count = round(_SAMPLES / (1 + beside))
    picks = tuple(inferred[torch.randint(len(inferred), (count,), generator=generator)].T)
    columns = torch.stack([one[picks] for one in maps])
    noise = setup.levels.relative_noise(setup.scene.operator)
    return columns.cpu(), errors[picks].float().cpu(), _SAMPLES - count, noise


def _pooled(cases: Iterable[Case], generator: torch.Generator) -> tuple[Tensor, Tensor, int, list[float]]:
    """The samples of all cases together, and each case's relative noise."""
    samples = [_sample(case, generator) for case in cases]
    if not samples:
        raise InputError("error bars need pictures to fit and others that are held out; give more pictures")
    columns, errors, exact, noises = zip(*samples, strict=True)
    return torch.cat(columns, 1), torch.cat(errors), sum(exact), list(noises)


def calibrate(
    fitted: Iterable[Case], held_out: Iterable[Case], operator: Operator, seed: int = 0
) -> dict[str, Any]:
    """The JSON for `Model.validation["error_bars"]`, for the family of `operator`, by split conformal.

    The spread is `fitted` on any pictures, such as the training ones. The promise rests on the `held_out`
    ones alone, which neither the spread nor the model may have seen.
    """
    generator = torch.Generator().manual_seed(seed)
    columns, errors, _, noises = _pooled(fitted, generator)
    spread = Spread.fitted(columns, errors, len(noises), generator).to_json()
    columns, errors, exact, noises = _pooled(held_out, generator)
    scores = errors / Spread.from_json(spread)(columns)
    factor = scores.kthvalue(math.ceil(LEVEL * (len(scores) + exact + 1)) - exact).values.item()
    numbers = {"spread": spread, "factor": factor, "noise": max(noises), "cases": len(noises)}
    return {family(operator): {"version": VERSION} | numbers}


def calibration_for(model: Model, operator: Operator) -> dict[str, Any]:
    """The model's calibration for this instrument, or a refusal if it has none."""
    stored = model.validation.get("error_bars", {})
    stored = {
        re.sub(r"^blurred (.+)", r"\1 @ blur", name): stored[name] for name in stored
    }  # an earlier spelling
    # The name of a user's class says nothing of what it does, so only a model trained on it can vouch for it.
    numbers = None if operator.family is None and "name" in model.training else stored.get(family(operator))
    if numbers and numbers["version"] > VERSION:
        raise InputError("the model's error bars are from a newer gsnr; upgrade gsnr")
    if not numbers or numbers["version"] < VERSION:
        raise InputError(
            f"the model has no error bars for this kind of instrument ({family(operator)}); "
            "make one that has with gsnr train"
        )
    return numbers


def half_widths(numbers: dict[str, Any], setup: Prediction, x: Tensor) -> Tensor:
    """From a calibration's `numbers`, for a result (1, *shape) in units of `setup.levels.unit`."""
    if setup.levels.relative_noise(setup.scene.operator) > 1.5 * numbers["noise"] + 0.1:
        raise InputError(
            "the noise is stronger than any that the error bars were calibrated for; "
            "calibrate for it with gsnr train --noise"
        )
    spread = Spread.from_json(numbers["spread"], x.device).on_maps(features(setup, x))
    widths, exact = spread * (numbers["factor"] * setup.levels.contrast), _exact(setup)
    return (widths if exact is None else widths.masked_fill(exact, _ROUND_OFF)).reshape(x.shape)
