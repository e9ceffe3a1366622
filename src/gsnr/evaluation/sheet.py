"""A sheet of pictures: the truth beside each method's result."""

import io
import textwrap
import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from torch import Tensor

from gsnr.files import check_destination, write_bytes
from gsnr.linalg.executor import middle, region

SHEET_SUFFIXES = (".png", ".pdf", ".svg")
_SIDE = 192  # of the middle that is shown: a whole photograph would hide the differences
_INCHES, _LETTERS = 2.0, 26


def _middle(picture: Tensor, peak: float) -> np.ndarray:
    picture = picture[:, picture.shape[1] // 2] if picture.ndim == 4 else picture  # a volume's middle slice
    planes = (picture.abs() if picture.is_complex() else picture).reshape(-1, *picture.shape[-2:])
    sides = [min(side, _SIDE) for side in planes.shape[-2:]]
    planes = planes[:, *region(sides, middle(planes.shape[-2:], sides))] / peak
    planes = planes if len(planes) == 3 else planes.mean(0).expand(3, -1, -1)
    return planes.clamp(0, 1).permute(1, 2, 0).numpy()


def save_sheet(
    rows: Sequence[Sequence[tuple[str, str, Tensor]]], peak: float, path: str | PathLike[str], overwrite: bool
) -> None:
    """Each panel of the `rows` is a label, a score and a picture."""
    from matplotlib.figure import Figure

    check_destination(path, overwrite=overwrite, suffixes=SHEET_SUFFIXES)
    figure = Figure((_INCHES * len(rows[0]), (_INCHES + 0.4) * len(rows)), dpi=110, layout="constrained")
    for row, panels in zip(figure.subplots(len(rows), len(rows[0]), squeeze=False), rows, strict=True):
        for axes, (label, score, picture) in zip(row, panels, strict=True):
            axes.imshow(_middle(picture, peak), interpolation="nearest")
            shown = "".join(letter if letter.isprintable() else "?" for letter in label)
            axes.set_title(f"{textwrap.fill(shown, _LETTERS)}\n{score}", fontsize=9, parse_math=False)
            axes.set_axis_off()
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        figure.savefig(content, format=Path(path).suffix[1:].lower())
    write_bytes(path, content.getvalue(), overwrite=overwrite)
