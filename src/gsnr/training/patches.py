"""Random patches of training pictures."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gsnr.errors import InputError


def uniform(generator: torch.Generator, low: float, high: float) -> float:
    return low + (high - low) * torch.rand((), generator=generator).item()


def pick(generator: torch.Generator, count: int) -> int:
    return int(torch.randint(count, (), generator=generator))


class Patches:
    """Draws patches from pictures (C, H, W), each picture as often as its area deserves."""

    def __init__(self, pictures: Sequence[Tensor], *, turn: bool = True) -> None:
        """Patches are mirrored left to right; with `turn`, also upside down and across the diagonal."""
        self._pictures = pictures
        self._turn = turn
        self._sides = torch.tensor([picture.shape[-2:] for picture in pictures])

    def draw(self, count: int, size: tuple[int, int], generator: torch.Generator) -> Tensor:
        areas = self._sides.prod(1) * (self._sides >= torch.tensor(size)).all(1)
        if not areas.any():
            raise InputError(f"no training picture is at least {size[0]}x{size[1]} pixels; add larger ones")
        chosen = torch.multinomial(areas.double(), count, replacement=True, generator=generator)
        return torch.stack([self._cut(self._pictures[index], size, generator) for index in chosen]).float()

    def _cut(self, picture: Tensor, size: tuple[int, int], generator: torch.Generator) -> Tensor:
        for axis, length in enumerate(size, 1):
            picture = picture.narrow(axis, pick(generator, picture.shape[axis] - length + 1), length)
        picture = picture.flip([axis for axis in ((1, 2) if self._turn else (2,)) if pick(generator, 2)])
        return picture.mT if self._turn and size[0] == size[1] and pick(generator, 2) else picture
