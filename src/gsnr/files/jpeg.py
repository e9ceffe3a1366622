"""What a JPEG's header says was thrown away."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

_BLOCK = 8


@dataclass(frozen=True, eq=False)
class Quantisation:
    """How a JPEG rounded its 8×8 blocks of DCT coefficients. Pairs are (rows, columns)."""

    tables: np.ndarray
    """Shape (components, 8, 8): the steps of the orthonormal DCT in 8-bit counts, with [0, 0] the mean's."""
    subsampling: tuple[int, int] = (1, 1)
    """The pixels to one chroma sample: (2, 2) for 4:2:0, and (1, 2) for 4:2:2."""
    ycbcr: bool = True
    """Whether three components are Y, Cb and Cr, and not R, G and B."""
    origin: tuple[int, int] = (0, 0)
    """A pixel at which every component starts a block. Turning a picture can move it off the corner."""

    def upright(self, orientation: int, height: int, width: int) -> Self:
        """For the picture as a viewer shows it, given the EXIF `orientation` and the size as shown."""
        turned = orientation in (5, 6, 7, 8)
        rows, columns = self.subsampling[::-1] if turned else self.subsampling
        origin = (
            height % (_BLOCK * rows) if orientation in (3, 4, 7, 8) else 0,
            width % (_BLOCK * columns) if orientation in (2, 3, 6, 7) else 0,
        )
        tables = self.tables.swapaxes(1, 2).copy() if turned else self.tables
        return replace(self, tables=tables, subsampling=(rows, columns), origin=origin)


def quantisation_of(image: Any) -> Quantisation | None:
    """From a JPEG that Pillow has opened. None for CMYK, whose blocks do not survive the way to RGB."""
    if image.mode not in ("L", "RGB"):
        return None
    names, across, down, tables = zip(*image.layer, strict=True)
    if not set(tables) <= image.quantization.keys():
        return None
    # As libjpeg decides: JFIF means YCbCr, then Adobe's marker speaks, then the components' names.
    transform = image.info.get("adobe_transform", names != tuple(b"RGB"))
    return Quantisation(
        tables=np.array([image.quantization[table] for table in tables], np.float32).reshape(-1, 8, 8),
        subsampling=(max(down) // min(down), max(across) // min(across)),
        ycbcr="jfif" in image.info or bool(transform),
    )
