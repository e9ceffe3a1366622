"""An instrument of its own for each channel, as when each fluorophore has its PSF."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.krylov import EXACT, Effort
from gsnr.operators.base import Operator, Structure, check_operator


class ByChannel(Operator):
    """Each channel goes through its own operator, and is restored on its own.

    Parameters
    ----------
    operators
        One for each channel, on pictures (1, H, W) or volumes (1, Z, Y, X) of one size.
    """

    def __init__(self, operators: Sequence[Operator]) -> None:
        self._operators = tuple(operators)
        for one in self._operators:
            check_operator(one)
        kinds = {
            (one.space, one.measured_shape, one.structure.complex_measurements) for one in self._operators
        }
        if (
            len(kinds) != 1
            or (first := self._operators[0]).space.channel_axis != (1,)
            or first.measured_shape[0] != 1
        ):
            raise InputError("give one operator for each channel, all of one shape with a channel axis of 1")
        count, structures = len(self._operators), [one.structure for one in self._operators]
        structure = Structure(
            averages=all(one.averages for one in structures),
            period=max(one.period for one in structures),
            reach=max(one.reach for one in structures),
            complex_measurements=first.structure.complex_measurements,
        )
        space = replace(first.space, shape=(count, *first.space.sides), colour=False)
        super().__init__(space, (count, *first.measured_shape[1:]), structure)
        self.direct = all(one.direct for one in self._operators)
        self.threshold = max(one.threshold for one in self._operators)

    def _each(self, apply: Callable[[Operator, Tensor], Tensor], x: Tensor) -> Tensor:
        return torch.cat(list(map(apply, self._operators, x.split(1, 1), strict=True)), 1)

    def forward(self, x: Tensor) -> Tensor:
        return self._each(lambda one, part: one.forward(part), x)

    def backward(self, y: Tensor) -> Tensor:
        return self._each(lambda one, part: one.backward(part), y)

    def inverse(self, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        return self._each(lambda one, part: one.inverse(part, damping, effort), y)

    def null_part(self, x: Tensor) -> Tensor:
        return self._each(lambda one, part: one.null_part(part), x)

    @property
    def norm(self) -> float:  # type: ignore[override]
        return max(one.norm for one in self._operators)

    def channels_apart(self) -> Sequence[Operator]:
        return self._operators

    def at_noise(self, relative_noise: float) -> Operator:
        return ByChannel([one.at_noise(relative_noise) for one in self._operators])

    def patch(self, sides: Sequence[int], corner: Sequence[int] = (0, 0)) -> Operator | None:
        patches = [patch for one in self._operators if (patch := one.patch(sides, corner))]
        return ByChannel(patches) if len(patches) == len(self._operators) else None

    def as_picture(self, y: Tensor) -> tuple[Tensor, None] | None:
        return (self.space.as_planes(y), None) if self.structure.averages else None

    def settings(self) -> dict[str, Any]:
        parts = enumerate(one.settings() for one in self._operators)
        return {"kind": "by channel"} | {f"{key} {index}": part[key] for index, part in parts for key in part}
