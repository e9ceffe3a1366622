"""The sets of pictures that stand for the papers' data, and their division into training, tuning and test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.errors import InputError, check_choice
from gsnr.linalg.arrays import to_tensor
from gsnr.linalg.executor import middle, region

LARGEST_SIDE = 128
_LEAST_PICTURES = 8
DIVIDED = ("main", "scenes")  # CelebA and Places365 in the paper
ONLY_TESTED = ("other", "cifar", "sar")  # DIV2K, CIFAR-10 and radar


def square(picture: Any, side: int | None = None) -> Tensor:
    """The middle square of a picture (C, H, W) in 0..1, at this side; by default at most LARGEST_SIDE."""
    x = to_tensor(picture)
    if x.ndim != 3 or len(x) not in (1, 3) or x.is_complex() or x.min() < 0 or x.max() > 1:
        raise InputError("the experiments take grey or RGB pictures (C, H, W) in 0..1; convert the others")
    short = min(x.shape[1:])
    part = x[None, :, *region((short, short), middle(x.shape[1:], (short, short)))].float()
    return functional.interpolate(part, side or min(short, LARGEST_SIDE), mode="bicubic", antialias=True)[
        0
    ].clamp(0, 1)


@dataclass(frozen=True)
class Pictures:
    """Sets by role. "main" stands in for any that is missing.

    Of a divided set, the last `tested` pictures are scored, the `tuned` before them choose the settings, and
    the rest are trained on. A small set gives a quarter of itself to each of the first two.
    """

    sets: Mapping[str, Sequence[Any]]
    tested: int
    tuned: int

    def __post_init__(self) -> None:
        for role in ("main", *self.sets):
            check_choice("set of pictures", role, (*DIVIDED, *ONLY_TESTED))
            count, least = len(self.sets.get(role, ())), _LEAST_PICTURES if role in DIVIDED else 1
            if count < least:
                raise InputError(f"the {role} set has {count} pictures; give at least {least}")

    def serving(self, role: str) -> str:
        return role if role in self.sets else "main"

    def part(self, role: str, purpose: str, side: int, channels: int = 3) -> Tensor:
        """(N, channels, side, side), to "train", "tune" or "test" on; a "survey" is all not trained on."""
        role = self.serving(role)
        pictures = self.sets[role]
        if role in ONLY_TESTED:
            chosen = {"test": pictures[: self.tested], "survey": pictures}[purpose]
        else:
            test = len(pictures) - min(self.tested, len(pictures) // 4)
            tune = test - min(self.tuned, len(pictures) // 4)
            parts = {"train": (0, tune), "tune": (tune, test), "test": (test, None), "survey": (tune, None)}
            chosen = pictures[slice(*parts[purpose])]
        squares = (square(picture, side) for picture in chosen)
        return torch.stack(
            [x.expand(3, -1, -1) if channels == 3 else x.mean(0, keepdim=True) for x in squares]
        )
