"""Operators that weigh each value on its own: any diagonal, and missing pixels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.arrays import Constant, Data, blend, by_parts, to_tensor
from gsnr.linalg.borders import smooth_fill
from gsnr.linalg.executor import region
from gsnr.linalg.krylov import EXACT, Effort
from gsnr.operators.base import WELL_CONDITIONED, Operator, Structure, fingerprint
from gsnr.space import Shape, Space


def as_mask(values: Data, shapes: Sequence[tuple[int, ...]], dimensions: int = 2) -> Tensor:
    """Booleans from booleans, 0/1 or 0/255, in one of these shapes and with something true in each plane."""
    mask = to_tensor(values).detach().cpu()
    if tuple(mask.shape) not in shapes:
        raise InputError(f"the mask has shape {tuple(mask.shape)}; expected {shapes[0]}, as the picture")
    if not mask.isfinite().all():
        raise InputError("the mask holds NaN or infinity; use zeros and ones")
    if not mask.flatten(-min(dimensions, mask.ndim)).any(-1).all():
        raise InputError("the mask hides everything, so there is nothing to restore from; is it inverted?")
    return mask != 0


class Diagonal(Operator):
    """y = w x, value by value. It serves for flat fields and coil maps, and for weights on measurements.

    Parameters
    ----------
    shape
        That of a picture, or its `Space`.
    weights
        w, real or complex, of a shape that broadcasts to the picture's. Complex ones make it complex.
    """

    direct = True

    def __init__(self, shape: Shape, weights: Data) -> None:
        values, space = to_tensor(weights).detach().cpu(), Space.of(shape)
        fits = all(n in (1, side) for n, side in zip(values.shape[::-1], space.shape[::-1], strict=False))
        if not (fits and values.ndim <= len(space.shape) and values.isfinite().all() and values.any()):
            raise InputError(f"the weights must be finite, not all zero, and broadcast to {space.shape}")
        space = replace(space, is_complex=space.is_complex or values.is_complex())
        channelwise = values.ndim <= space.dimensions
        super().__init__(space, space.shape, Structure(channelwise, complex_measurements=space.is_complex))
        self._weights, self._power = Constant(values), Constant(values.abs().square())
        self.norm = values.abs().max().item()

    def forward(self, x: Tensor) -> Tensor:
        return x * self._weights.like(x)

    def backward(self, y: Tensor) -> Tensor:
        return y * self._weights.like(y).conj()

    def normal(self, x: Tensor) -> Tensor:
        return x * self._power.like(x)

    def inverse(self, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        power = self._power.like(y)
        return self.backward(y) / torch.where(power > 0, power + damping, 1)

    @property
    def nullity(self) -> int:
        return int((self._power.value == 0).sum()) * self.space.size // self._power.value.numel()

    @cached_property
    def ill_conditioned(self) -> bool:  # type: ignore[override]
        power = self._power.value
        return bool(((power > 0) & (power < (WELL_CONDITIONED * self.norm) ** 2)).any())

    def settings(self) -> dict[str, Any]:
        return {"kind": "diagonal", "weights": fingerprint(self._weights.value)}


class Mask(Diagonal):
    """Missing pixels. The rest of y is zero.

    Parameters
    ----------
    shape
        That of a picture, or its `Space`.
    known
        (H, W) or (C, H, W), and non-zero where a pixel was measured. For a volume, (Z, Y, X) or (C, Z, Y, X).
    """

    ill_conditioned = False

    def __init__(self, shape: Shape, known: Data) -> None:
        space = Space.of(shape)
        self.known = Constant(as_mask(known, [space.sides, space.shape], space.dimensions))
        super().__init__(space, self.known.value)
        self.structure = replace(self.structure, averages=True, selects=True, observed=self.known)

    def data_prox(self, x: Tensor, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        return blend(x, y, self._weights.like(x) / (1 + damping))

    def inverse(self, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        return self.forward(y) / (1 + damping)

    def null_part(self, x: Tensor) -> Tensor:
        return x.addcmul(x, self._weights.like(x), value=-1)

    def patch(self, sides: Sequence[int], corner: Sequence[int] = (0, 0)) -> Mask | None:
        known = self.known.value[..., *region(sides, corner)]
        usable = known.shape[-len(sides) :] == tuple(sides) and known.flatten(-len(sides)).any(-1).all()
        return Mask(self.space.resized(sides), known) if usable else None

    def initial_guess(self, y: Tensor) -> Tensor:
        return by_parts(lambda part: smooth_fill(part, self.known.like(y), self.space.dimensions), y)

    def as_picture(self, y: Tensor) -> tuple[Tensor, Tensor] | None:
        return None if y.is_complex() else (self.space.as_planes(y), self.space.as_planes(self.known.like(y)))

    def settings(self) -> dict[str, Any]:
        return {"kind": "mask", "mask": fingerprint(self.known.value)}


class Denoising(Mask):
    """The identity: every pixel is measured as it is, so that restoring only removes noise.

    Parameters
    ----------
    shape
        That of a picture, or its `Space`.
    """

    def __init__(self, shape: Shape) -> None:
        space = Space.of(shape)
        super().__init__(space, torch.ones(space.sides, dtype=torch.bool))
        self.structure = replace(self.structure, observed=None, repeats=True, symmetric=True)

    def patch(self, sides: Sequence[int], corner: Sequence[int] = (0, 0)) -> Denoising:
        return Denoising(self.space.resized(sides))

    def as_picture(self, y: Tensor) -> tuple[Tensor, None] | None:  # type: ignore[override]
        return None if y.is_complex() else (self.space.as_planes(y), None)

    def settings(self) -> dict[str, Any]:
        return {"kind": "denoising"}
