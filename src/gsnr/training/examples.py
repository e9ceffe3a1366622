"""A user's pictures as examples for one instrument."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.arrays import to_tensor
from gsnr.operators.base import Operator
from gsnr.training.losses import Batch
from gsnr.training.patches import Patches, pick, uniform

# For each kind of model: the side of a patch, and the pixels in a batch.
PATCHES = {"predictor": (96, 2**17), "denoiser": (64, 2**15), "ar": (64, 2**14)}
LEAST_PICTURES = 4
_WHOLE_UP_TO = 128  # pictures this small are not cut, so that a network can learn where things are in them
_PIXELS_WITHOUT_TURNING = 20e6  # with this many, knowing which way is up is worth more than 4 times the data
_MOST_HELD_OUT = 32


def as_pictures(pictures: Any, operator: Operator) -> list[Tensor]:
    """Checked real pictures (C, H, W) in float32."""
    tensors = [to_tensor(picture).detach().cpu() for picture in pictures]
    for number, picture in enumerate(tensors, 1):
        if (
            picture.ndim not in (2, 3)
            or math.prod(picture.shape[:-2]) != operator.channels
            or picture.is_complex()
        ):
            raise InputError(
                f"picture {number} has shape {tuple(picture.shape)}; expected real "
                f"({operator.channels}, H, W), as all need the operator's channels, and channels go first"
            )
        if not picture.isfinite().all():
            raise InputError(f"picture {number} holds NaN or infinity; replace those values or leave it out")
    usable = [picture.reshape(-1, *picture.shape[-2:]).float() for picture in tensors if picture.any()]
    if len(usable) < LEAST_PICTURES:
        raise InputError(
            f"training needs at least {LEAST_PICTURES} pictures that are not blank, got {len(usable)}"
        )
    return usable


def split(pictures: Sequence[Tensor], share: float, seed: int) -> tuple[list[Tensor], list[Tensor]]:
    """Those to train on, and at least two that are held out."""
    if not 0 < share < 1:
        raise InputError(f"the validation share lies between 0 and 1, not {share}")
    order = torch.randperm(len(pictures), generator=torch.Generator().manual_seed(seed)).tolist()
    held = min(max(round(share * len(pictures)), 2), _MOST_HELD_OUT, len(pictures) - 1)
    return [pictures[index] for index in order[held:]], [pictures[index] for index in order[:held]]


def fitting(operator: Operator, sides: Sequence[int], most: int) -> Operator:
    """The instrument on a part with these sides, up to `most`; or itself, if it has no parts."""
    height, width = (max(min(side, most) // operator.period, 1) * operator.period for side in sides)
    return operator.patch(height, width) or operator


@dataclass(frozen=True, eq=False)
class Examples:
    """Draws measured patches. Each picture is scaled to peak at one, as a restoration scales it."""

    pictures: Sequence[Tensor]
    operator: Operator
    noise: tuple[float, float]  # the range of its standard deviation, in the pictures' units
    side: int
    batch_pixels: int
    device: torch.device

    @cached_property
    def pixels(self) -> int:
        return sum(picture[0].numel() for picture in self.pictures)

    @property
    def turns(self) -> bool:
        return self.pixels < _PIXELS_WITHOUT_TURNING

    @cached_property
    def peak(self) -> float:
        return sum(picture.abs().max().item() for picture in self.pictures) / len(self.pictures)

    @cached_property
    def contrast(self) -> float:
        spreads = (picture.var((1, 2)).mean().sqrt() / picture.abs().max() for picture in self.pictures[:200])
        return max(torch.stack(list(spreads)).mean().item(), 1e-3)

    @cached_property
    def _patches(self) -> Patches:
        return Patches([picture / picture.abs().max() for picture in self.pictures], turn=self.turns)

    @cached_property
    def _part(self) -> Operator:
        typical = torch.tensor([picture.shape[-2:] for picture in self.pictures]).median(0).values.tolist()
        whole = max(typical) <= _WHOLE_UP_TO and self.batch_pixels >= 4 * math.prod(typical)
        least = max(self.side, 3 * (self.operator.reach or 0), self.operator.period)
        return fitting(self.operator, typical, _WHOLE_UP_TO if whole else least)

    @property
    def steps_per_epoch(self) -> float:
        pixels = math.prod(self._part.shape[-2:])
        return self.pixels / (pixels * max(1, round(self.batch_pixels / pixels)))

    def clean(self, generator: torch.Generator) -> Tensor:
        """Patches (B, C, h, w)."""
        height, width = self._part.shape[-2:]
        count = max(1, round(self.batch_pixels / (height * width)))
        return self._patches.draw(count, (height, width), generator).to(self.device)

    def __call__(self, generator: torch.Generator) -> Batch:
        part = self._part
        if self.operator.reach is None and self.operator.period == 1:  # a mask differs from place to place
            spare = (
                whole - side for whole, side in zip(self.operator.shape[-2:], part.shape[-2:], strict=True)
            )
            part = (
                self.operator.patch(*part.shape[-2:], *(pick(generator, room + 1) for room in spare)) or part
            )
        noise, truth = (
            uniform(generator, *self.noise) / self.peak,
            self.clean(generator).reshape(-1, *part.shape),
        )
        return Batch.measured(truth, part, noise, generator, self.contrast * uniform(generator, 0.7, 1.3))
