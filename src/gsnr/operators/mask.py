"""Missing pixels."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.arrays import Constant, blend, to_tensor
from gsnr.linalg.borders import smooth_fill
from gsnr.linalg.cg import EXACT, Effort
from gsnr.operators.base import Operator
from gsnr.operators.fingerprints import fingerprint


def as_mask(values: Any, shapes: Sequence[tuple[int, ...]]) -> Tensor:
    """Booleans from booleans, 0/1 or 0/255, in one of these shapes and with something true in each plane."""
    mask = to_tensor(values).detach().cpu()
    if tuple(mask.shape) not in shapes:
        raise InputError(f"the mask has shape {tuple(mask.shape)}; expected {shapes[0]}, as the picture")
    if not mask.isfinite().all():
        raise InputError("the mask holds NaN or infinity; use zeros and ones")
    if not mask.flatten(-2).any(-1).all():
        raise InputError("the mask hides everything, so there is nothing to restore from; is it inverted?")
    return mask != 0


class Mask(Operator):
    """Keeps the pixels where `known`, of shape (H, W) or (C, H, W), is non-zero. The rest of y is zero."""

    direct = True
    norm = 1.0

    def __init__(self, shape: Sequence[int], known: Any) -> None:
        super().__init__(shape, shape)
        self.known = self.observed = Constant(as_mask(known, [self.shape[-2:], self.shape]))
        self.planar = self.known.value.ndim == 2
        self._weights = Constant(self.known.value.float())

    def forward(self, x: Tensor) -> Tensor:
        return x * self._weights.like(x)

    backward = normal = forward  # type: ignore[assignment]

    def nearest(self, x: Tensor, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        return blend(x, y, self._weights.like(x) / (1 + damping))

    def inverse(self, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        return self.forward(y) / (1 + damping)

    def null_part(self, x: Tensor) -> Tensor:
        return x.addcmul(x, self._weights.like(x), value=-1)

    @property
    def nullity(self) -> int:
        return int((~self.known.value).sum()) * (self.channels if self.planar else 1)

    def patch(self, height: int, width: int, top: int = 0, left: int = 0) -> Mask | None:
        known = self.known.value[..., top : top + height, left : left + width]
        usable = known.shape[-2:] == (height, width) and known.flatten(-2).any(-1).all()
        return Mask((*self.shape[:-2], height, width), known) if usable else None

    def sketch(self, y: Tensor) -> Tensor:
        return smooth_fill(y, self.known.like(y))

    def as_picture(self, y: Tensor) -> tuple[Tensor, Tensor]:
        return y, self.known.like(y)

    def settings(self) -> dict[str, Any]:
        return {"kind": "mask", "mask": fingerprint(self.known.value)}
