"""How a picture, a stack or a complex scan becomes pixels on a screen."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from gsnr.space import Space

PREVIEW_SIDE = 900
TINTS = {"green": (0, 1, 0), "magenta": (1, 0, 1), "blue": (0, 0.4, 1), "orange": (1, 0.5, 0)}
_ENDS = 0.001, 0.9995  # the quantiles that are black and white
_FAINT = 0.12  # of white; if nine tenths of a picture are darker, a linear scale would show only its peaks


def reduced(planes: np.ndarray) -> np.ndarray:
    """Real `planes` (C, H, W) as small as a page needs."""
    factor = -(-max(planes.shape[1:]) // PREVIEW_SIDE)
    return np.stack([np.asarray(Image.fromarray(one.astype(np.float32)).reduce(factor)) for one in planes])


def strongest(planes: np.ndarray) -> np.ndarray:
    """At each pixel, the value of the plane that is furthest from zero. A mean would let them cancel."""
    return np.take_along_axis(planes, np.abs(planes).argmax(0, keepdims=True), 0)


@dataclass(frozen=True, eq=False)
class View:
    """The sections and the grey scale on which pictures are compared. They are (C, H, W) or (C, Z, Y, X)."""

    colour: bool = False
    cuts: tuple[int, int] = (0, 0)  # the z of a volume's XY section, and the y of its XZ section
    stretch: float = 1.0  # a voxel's depth over its width
    black: Any = 0.0  # like `white`, a number or one for each channel
    white: Any = 1.0
    root: bool = False

    @classmethod
    def of(cls, x: np.ndarray, space: Space, photograph: bool = False) -> View:
        """The view that suits `x`. A `photograph` has its white at 1, however dark it is."""
        view = cls(space.colour is True)
        if x.ndim == 4:
            spacing = space.spacing or (1, 1, 1)
            view = replace(view, cuts=(_busiest(x, 1), _busiest(x, 2)), stretch=spacing[0] / spacing[2])
        planes = view.planes(x)
        values = planes.reshape(1 if view.colour or len(planes) > len(TINTS) else len(planes), 1, 1, -1)
        black, most, white = np.nanquantile(values, (_ENDS[0], 0.9, _ENDS[1]), -1)
        if photograph or (view.colour and 0.4 < white.item() < 1.3):
            return view
        white = np.where(white > black, white, np.nanmax(values, -1))
        faint = bool(np.all(most - black < _FAINT * (white - black)))
        return replace(view, black=black, white=white, root=faint)

    def planes(self, x: np.ndarray) -> np.ndarray:
        """Real and reduced. A volume has its XY section above its XZ section, with NaN between them."""
        if x.ndim == 4:
            depth = x.shape[1]
            rows = np.linspace(0, depth, max(round(depth * self.stretch), 1), False).astype(int)
            gap = np.full((len(x), max(x.shape[2] // 40, 1), x.shape[3]), np.nan, np.float32)
            x = np.concatenate([x[:, self.cuts[0]], gap, x[:, rows, self.cuts[1]]], 1)
        return reduced(np.abs(x) if np.iscomplexobj(x) else x)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """One or three planes in 0..1. Independent channels are tinted, and many are averaged."""
        span = self.white - self.black
        shares = ((self.planes(x) - self.black) / np.where(span > 0, span, 1)).clip(0, 1)
        shares = np.sqrt(shares) if self.root else shares
        if len(shares) > len(TINTS):
            shares = shares.mean(0, keepdims=True)
        elif len(shares) > 1 and not self.colour:
            shares = np.tensordot(np.transpose([*TINTS.values()][: len(shares)]), shares, 1).clip(0, 1)
        return np.nan_to_num(shares, nan=1)

    def signed(self, x: np.ndarray, least: float = 0.0) -> tuple[np.ndarray, float]:
        """Planes in which grey is zero, and the size of black and white, which is `least` or more."""
        planes = self.planes(x.real)
        planes = planes if self.colour else strongest(planes)
        sizes = np.abs(planes[np.isfinite(planes)])
        reach = max(float(np.quantile(sizes, 0.995) or sizes.max()), least) or 1.0
        return np.nan_to_num((0.5 + planes / (2 * reach)).clip(0, 1), nan=1), reach


def _busiest(volume: np.ndarray, axis: int) -> int:
    """The section with the most contrast, favouring the middle. That of a sparse specimen may be empty."""
    contrast = [section.std((1, 2)).sum() for section in np.moveaxis(volume, axis, 0)]
    return int(np.argmax(contrast * np.hanning(len(contrast) + 2)[1:-1]))
