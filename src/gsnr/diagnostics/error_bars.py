"""90% intervals for each value: a spread fitted on some pictures, and scaled on held-out ones."""

import math
from collections.abc import Iterable
from dataclasses import fields
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gsnr.diagnostics.features import VERSION, Setup, features, relative_noise, sampled_values
from gsnr.diagnostics.spread import LEVEL, Spread
from gsnr.errors import InputError
from gsnr.linalg.arrays import to_tensor
from gsnr.model import Model
from gsnr.operators.base import Operator
from gsnr.operators.mask import Mask
from gsnr.settings import Settings

Models = tuple[Model | None, Model | None]  # the predictor and the denoiser in use

_SAMPLES = 3000  # values from each picture, so that all pictures count alike
_ROUND_OFF = 1e-6  # of the white level: the width on a value that was measured without noise
_NEUTRAL_SETTINGS = ("noise", "model", "denoiser", "backend", "peak", "error_bars", "seed", "device")


class Case(NamedTuple):
    """A true picture and its default restoration, in the data's units, and their Setup."""

    truth: Any
    result: Any
    setup: Setup


def family(operator: Operator) -> str:
    """The name under which a model holds the calibration for instruments like this one."""
    settings = operator.settings()
    if settings["kind"] == "matrix":
        return "block matrix" if operator.period > 1 and not operator.amplifies else "matrix"
    blurred = "psf" in settings and settings["kind"] != "blur"
    return f"blurred {settings['kind']}" if blurred else settings["kind"]


def _exact(setup: Setup) -> Tensor | None:
    return None if setup.levels.noise else sampled_values(setup)


def _sample(case: Case, generator: torch.Generator) -> tuple[Tensor, Tensor, int]:
    """Features and errors of some inferred values, and how many exact values stand beside them."""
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
    beside = 0 if isinstance(setup.scene.operator, Mask) else errors.numel() / len(inferred) - 1
    count = round(_SAMPLES / (1 + beside))
    picks = tuple(inferred[torch.randint(len(inferred), (count,), generator=generator)].T)
    return torch.stack([one[picks] for one in maps]).cpu(), errors[picks].float().cpu(), _SAMPLES - count


def _pooled(cases: Iterable[Case], generator: torch.Generator) -> tuple[Tensor, Tensor, int, list[float]]:
    """The samples of all cases together, and each case's relative noise."""
    samples = [(*_sample(case, generator), relative_noise(case.setup)) for case in cases]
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


def calibration_for(models: Models, operator: Operator, settings: Settings) -> dict[str, Any]:
    """The calibration that describes this restoration, or a refusal if there is none."""
    predictor, denoiser = models
    changed = [
        field.name
        for field in fields(settings)
        if field.name not in _NEUTRAL_SETTINGS
        and not (getattr(settings, field.name) is None is field.default)
        and (field.default is None or getattr(settings, field.name) != field.default)
    ]
    if denoiser is None or (predictor is not None and settings.denoiser != "auto"):
        changed.insert(0, "denoiser")
    if changed:
        raise InputError(
            f"error bars are not calibrated for this choice of {changed[0]}; leave it out, "
            "or restore with only a model from gsnr train, which calibrates its own"
        )
    holder = predictor or denoiser
    numbers = holder and holder.validation.get("error_bars", {}).get(family(operator))
    if numbers and numbers["version"] > VERSION:
        raise InputError("the model's error bars are from a newer gsnr; upgrade gsnr")
    if not numbers:
        raise InputError(
            f"the model has no error bars for this kind of instrument ({family(operator)}); "
            "make one that has with gsnr train"
        )
    return numbers


def half_widths(models: Models, operator: Operator, settings: Settings, setup: Setup, x: Tensor) -> Tensor:
    """For a result (1, *scene shape) in units of `setup.levels.unit`; the same shape and units."""
    numbers = calibration_for(models, operator, settings)
    if relative_noise(setup) > 1.5 * numbers["noise"] + 0.1:
        raise InputError(
            "the noise is stronger than any that the error bars were calibrated for; "
            "calibrate for it with gsnr train --noise"
        )
    spread = Spread.from_json(numbers["spread"], x.device).on_maps(features(setup, setup.scene.crop(x)))
    inside = spread * (numbers["factor"] * setup.levels.contrast)
    if (exact := _exact(setup)) is not None:
        inside = inside.masked_fill(exact, _ROUND_OFF)
    widths = torch.zeros_like(x.real)
    frame = setup.scene.crop(widths)
    frame.copy_(inside.reshape(frame.shape))
    return widths
