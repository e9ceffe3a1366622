"""The Bayer colour mosaic."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.errors import InputError, check_choice
from gsnr.linalg.arrays import Constant, blend
from gsnr.linalg.blocks import RANK_TOLERANCE, Blocks
from gsnr.linalg.borders import mirrored_index
from gsnr.linalg.krylov import EXACT, Effort
from gsnr.linalg.transforms import HARTLEY, fast_length, hadamard
from gsnr.operators.base import Operator, Scene, Structure
from gsnr.space import Shape, Space

PATTERNS = ("RGGB", "BGGR", "GRBG", "GBRG")
_MARGIN = 6  # where the periodic graph wraps around, its effect has died out this far in


def _folded(size: int) -> tuple[Tensor, Tensor]:
    """Pairs of frequencies half a spectrum apart, the slower first, and which pairs mirror each other."""
    half = size // 2
    k, slow = torch.arange(half), torch.arange(half // 2 + 1)
    first = torch.where(2 * k <= half, k, k + half)
    return torch.stack([first, (first + half) % size], 1), torch.stack([slow, -slow % half])


class Bayer(Operator):
    """One colour at each pixel: pictures (3, H, W) to mosaics (H, W).

    Parameters
    ----------
    shape
        That of a picture, or its `Space`.
    pattern
        The colours of the top-left 2x2: RGGB, BGGR, GRBG or GBRG.
    """

    direct, norm = True, 1.0

    def __init__(self, shape: Shape, pattern: str = "RGGB") -> None:
        space = Space.real_planes(shape)
        if space.channel_axis not in ((), (3,)) or min(space.sides) < 2:
            raise InputError(f"a Bayer mosaic measures pictures (3, H, W) of at least 2x2, not {space.shape}")
        self.pattern = str(pattern).upper()
        check_choice("Bayer layout", self.pattern, PATTERNS)
        facts = dict.fromkeys(("averages", "selects", "repeats", "lattice", "symmetric"), True)
        structure = Structure(period=2, reach=1, border="periodic", layout={"pattern": self.pattern}, **facts)  # type: ignore[arg-type]
        super().__init__(replace(space, shape=(3, *space.sides), colour=True), space.sides, structure)
        self._cell = functional.one_hot(torch.tensor(["RGB".index(colour) for colour in self.pattern])).T

    @cached_property
    def _weights(self) -> Constant:
        height, width = self.measured_shape
        tiled = self._cell.float().reshape(3, 2, 2).repeat(1, (height + 1) // 2, (width + 1) // 2)
        return Constant(tiled[:, :height, :width].contiguous())

    def forward(self, x: Tensor) -> Tensor:
        y = x.new_empty(*x.shape[:-3], *self.measured_shape)
        for site, colour in enumerate(self.pattern):
            rows, columns = slice(site // 2, None, 2), slice(site % 2, None, 2)
            y[..., rows, columns] = x[..., "RGB".index(colour), rows, columns]
        return y

    def backward(self, y: Tensor) -> Tensor:
        return self.normal(y.unsqueeze(-3))

    def normal(self, x: Tensor) -> Tensor:
        return x * self._weights.like(x)

    def data_prox(self, x: Tensor, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        return blend(x, y.unsqueeze(-3), self._weights.like(x) / (1 + damping))

    def inverse(self, y: Tensor, damping: float = 0.0, effort: Effort = EXACT) -> Tensor:
        return self.backward(y / (1 + damping))

    @property
    def nullity(self) -> int:
        return 2 * self.space.size // 3

    @cached_property
    def blocks(self) -> Blocks | None:  # type: ignore[override]
        height, width = self.measured_shape
        if height % 2 or width % 2:
            return None
        # Sampling every other pixel folds each frequency onto those half a spectrum away.
        (down, rows_alike), (across, columns_alike) = _folded(height), _folded(width)
        plane = down[:, None, :, None] * width + across[None, :, None, :]
        index = plane.reshape(-1, 1, 4) + height * width * torch.arange(3)[:, None]
        repeats = rows_alike[:, None, :, None] * (width // 2) + columns_alike[None, :, None, :]
        signs = hadamard(torch.eye(4, dtype=torch.float64))
        rows = (self._cell.T[:, :, None] * signs[:, None]).reshape(4, 12).expand(len(index), 4, 12)
        return Blocks(HARTLEY, index.reshape(-1, 12), rows, RANK_TOLERANCE, 3, repeats.reshape(4, -1))

    def patch(self, sides: Sequence[int], corner: Sequence[int] = (0, 0)) -> Bayer:
        return Bayer(self.space.resized(sides), self.pattern)

    def scene(self, then: Operator | None = None) -> Scene:
        """An RGGB mosaic, whatever the layout: a margin of the right parity shifts one into the other."""
        if then is not None:
            return super().scene(then)
        red = divmod(self.pattern.index("R"), 2)
        frame, index = [], []
        for size, offset in zip(self.measured_shape, red, strict=True):
            before = _MARGIN + offset
            # Mirroring about a pixel, not beside it, keeps the colours in step.
            index.append(
                mirrored_index(size, before, fast_length(size + before + _MARGIN, 8), repeat_edge=False)
            )
            frame.append(slice(before, before + size))

        def extend(y: Tensor) -> Tensor:
            return y.index_select(-2, index[0].to(y.device)).index_select(-1, index[1].to(y.device))

        return Scene(Bayer(self.space.resized(map(len, index))), extend, tuple(frame))

    def as_picture(self, y: Tensor) -> tuple[Tensor, None]:
        height, width = (size // 2 * 2 for size in self.measured_shape)
        cells = functional.pixel_unshuffle(y[:, None, :height, :width], 2)
        return cells[:, sorted(range(4), key=lambda site: "RGB".index(self.pattern[site]))], None

    def settings(self) -> dict[str, Any]:
        """The layout is left out: one model serves all four."""
        return {"kind": "bayer"}
