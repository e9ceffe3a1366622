"""A user's pictures as examples for one instrument: random patches, and their measurements."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.arrays import Data, sizes_in_words, to_tensor
from gsnr.operators.base import Operator
from gsnr.training.losses import Batch

# For each kind of model: the side of a patch, and the pixels in a batch.
PATCHES = {"predictor": (96, 2**17), "denoiser": (64, 2**15), "ar": (64, 2**14)}
LEAST_PICTURES = 4
_WHOLE_UP_TO = 128  # pictures this small are not cut, so that a network can learn where things are in them
_PIXELS_WITHOUT_TURNING = 20e6  # with this many, knowing which way is up is worth more than 4 times the data
_MOST_HELD_OUT = 32
_FLATNESS = 8  # the width of a volume's patch over its depth


def uniform(generator: torch.Generator, low: float, high: float) -> float:
    return low + (high - low) * torch.rand((), generator=generator).item()


def pick(generator: torch.Generator, count: int) -> int:
    return int(torch.randint(count, (), generator=generator))


class Patches:
    """Draws patches from pictures (C, H, W) or volumes, each picture as often as its area deserves."""

    def __init__(self, pictures: Sequence[Tensor], *, turn: bool = True) -> None:
        """Patches are mirrored left to right; with `turn`, also upside down and across the diagonal."""
        self._pictures, self._turn = pictures, turn
        self._sides = torch.tensor([picture.shape[1:] for picture in pictures])

    def draw(self, count: int, size: tuple[int, ...], generator: torch.Generator) -> Tensor:
        areas = self._sides.prod(1) * (self._sides >= torch.tensor(size)).all(1)
        if not areas.any():
            raise InputError(
                f"no training picture is at least {sizes_in_words(size)} pixels; add larger ones"
            )
        chosen = torch.multinomial(areas.double(), count, replacement=True, generator=generator)
        return torch.stack([self._cut(self._pictures[index], size, generator) for index in chosen]).float()

    def _cut(self, picture: Tensor, size: tuple[int, ...], generator: torch.Generator) -> Tensor:
        for axis, length in enumerate(size, 1):
            picture = picture.narrow(axis, pick(generator, picture.shape[axis] - length + 1), length)
        picture = picture.flip([axis for axis in ((-2, -1) if self._turn else (-1,)) if pick(generator, 2)])
        return picture.mT if self._turn and size[-2] == size[-1] and pick(generator, 2) else picture


def as_pictures(pictures: Iterable[Data], operator: Operator) -> list[Tensor]:
    """Checked real pictures (C, H, W), or volumes (C, Z, Y, X), in float32."""
    axes = operator.space.dimensions
    tensors = [to_tensor(picture).detach().cpu() for picture in pictures]
    for number, picture in enumerate(tensors, 1):
        if (
            picture.ndim - axes not in (0, 1)
            or picture.shape[:-axes].numel() != operator.space.channels
            or picture.is_complex()
        ):
            raise InputError(
                f"picture {number} has shape {tuple(picture.shape)}; expected real "
                f"({operator.space.channels}, {'Z, Y, X' if axes == 3 else 'H, W'}), "
                "with the operator's channels, and channels go first"
            )
        if not picture.isfinite().all():
            raise InputError(f"picture {number} holds NaN or infinity; replace those values or leave it out")
    usable = [picture.reshape(-1, *picture.shape[-axes:]).float() for picture in tensors if picture.any()]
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
    period = operator.structure.period
    limits = [most] * len(sides)
    if operator.space.is_volume:  # a few slices are many pixels already, but they must hold the PSF
        kernel = operator.structure.kernel
        limits[0] = max(most // _FLATNESS, 0 if kernel is None else len(kernel) // 2 + period)
    parts = [max(min(side, limit) // period, 1) * period for side, limit in zip(sides, limits, strict=True)]
    return operator.patch(parts) or operator


@dataclass(frozen=True, eq=False)
class Examples:
    """Draws measured patches. Each picture is scaled to peak at one, as a restoration scales it."""

    pictures: Sequence[Tensor]
    operator: Operator
    noise: tuple[float, float]  # the range of its standard deviation, in the pictures' units
    kind: str  # of the model, which sets the size of patches and batches
    given_pixels: int | None
    device: torch.device

    @property
    def batch_pixels(self) -> int:
        return self.given_pixels or PATCHES[self.kind][1]

    def about(self, seed: int) -> dict[str, Any]:
        """What a model file records of them."""
        return {"pictures": len(self.pictures), "noise": list(self.noise), "seed": seed}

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
        spreads = (
            picture.flatten(1).var(1).mean().sqrt() / picture.abs().max() for picture in self.pictures[:200]
        )
        return max(torch.stack(list(spreads)).mean().item(), 1e-3)

    @cached_property
    def _patches(self) -> Patches:
        return Patches([picture / picture.abs().max() for picture in self.pictures], turn=self.turns)

    @cached_property
    def _part(self) -> Operator:
        typical = torch.tensor([picture.shape[1:] for picture in self.pictures]).median(0).values.tolist()
        whole = max(typical) <= _WHOLE_UP_TO and self.batch_pixels >= 4 * math.prod(typical)
        least = max(PATCHES[self.kind][0], 3 * self.operator.structure.reach, self.operator.structure.period)
        return fitting(self.operator, typical, _WHOLE_UP_TO if whole else least)

    @property
    def steps_per_epoch(self) -> float:
        pixels = math.prod(self._part.space.sides)
        return self.pixels / (pixels * max(1, round(self.batch_pixels / pixels)))

    def clean(self, generator: torch.Generator) -> Tensor:
        """Patches (B, C, h, w), which of volumes are grey slices."""
        truths = self._truths(generator)
        return truths.flatten(0, 2)[:, None] if self.operator.space.is_volume else truths

    def _truths(self, generator: torch.Generator) -> Tensor:
        sides = self._part.space.sides
        count = max(1, round(self.batch_pixels / math.prod(sides)))
        return self._patches.draw(count, sides, generator).to(self.device)

    def __call__(self, generator: torch.Generator) -> Batch:
        part = self._part
        if self.operator.structure.observed is not None:  # a mask differs from place to place
            pairs = zip(self.operator.space.sides, part.space.sides, strict=True)
            corner = [pick(generator, whole - side + 1) for whole, side in pairs]
            part = self.operator.patch(part.space.sides, corner) or part
        noise = uniform(generator, *self.noise) / self.peak
        truth = self._truths(generator).reshape(-1, *part.shape)
        return Batch.measured(truth, part, noise, generator, self.contrast * uniform(generator, 0.7, 1.3))
