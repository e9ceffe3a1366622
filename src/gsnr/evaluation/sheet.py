"""A sheet of pictures: the truth beside each method's result."""

import io
import textwrap
import warnings
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from gsnr.errors import check_choice
from gsnr.files import atomic_output, check_destination

if TYPE_CHECKING:
    from gsnr.evaluation.compare import Evaluation

_SIDE = 192  # of the middle that is shown: a whole photograph would hide the differences
_INCHES, _LETTERS = 2.0, 26


def check_sheet_path(path: str | PathLike[str], overwrite: bool) -> None:
    check_choice("sheet format", Path(path).suffix.lower(), (".png", ".pdf", ".svg"))
    check_destination(Path(path), overwrite=overwrite)


def _middle(picture: Tensor, peak: float) -> np.ndarray:
    planes = (picture.abs() if picture.is_complex() else picture).reshape(-1, *picture.shape[-2:])
    top, left = (max(side - _SIDE, 0) // 2 for side in planes.shape[-2:])
    planes = planes[:, top : top + _SIDE, left : left + _SIDE] / peak
    planes = planes if len(planes) == 3 else planes.mean(0).expand(3, -1, -1)
    return planes.clamp(0, 1).permute(1, 2, 0).numpy()


def save_sheet(evaluation: Evaluation, path: str | PathLike[str], overwrite: bool) -> None:
    from matplotlib.figure import Figure

    check_sheet_path(path, overwrite)
    rows, columns = len(evaluation.truths), 1 + len(evaluation.results)
    figure = Figure((_INCHES * columns, (_INCHES + 0.4) * rows), dpi=110, layout="constrained")
    scores = {(score.picture, score.method): score.psnr for score in evaluation.scores}
    grid = figure.subplots(rows, columns, squeeze=False)
    for row, (name, truth) in enumerate(evaluation.truths.items()):
        panels = [(name, "truth", truth)]
        panels += [
            (label, f"{scores[name, label]:.2f} dB", made[row]) for label, made in evaluation.results.items()
        ]
        for axes, (label, score, picture) in zip(grid[row], panels, strict=True):
            axes.imshow(_middle(picture, evaluation.peak), interpolation="nearest")
            shown = "".join(letter if letter.isprintable() else "?" for letter in label)
            axes.set_title(f"{textwrap.fill(shown, _LETTERS)}\n{score}", fontsize=9, parse_math=False)
            axes.set_axis_off()
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        figure.savefig(content, format=Path(path).suffix[1:].lower())
    with atomic_output(Path(path), overwrite=overwrite) as scratch:
        scratch.write_bytes(content.getvalue())
