"""Pictures side by side."""

from collections.abc import Mapping
from os import PathLike

import numpy as np
from matplotlib.figure import Figure

from gsnr.errors import InputError
from gsnr.linalg.arrays import Data, to_tensor
from gsnr.report.views import View
from gsnr.space import Shape, Space

_PANEL, _GAP, _TITLE = 2.6, 0.06, 0.32  # inches


def save_comparison(
    path: str | PathLike[str], pictures: Mapping[str, Data], space: Shape | None = None
) -> None:
    """Draw pictures of one scene side by side, as a report shows them, and on the scale of the last.

    Parameters
    ----------
    path
        The figure, in a format that Matplotlib writes. It replaces any such file.
    pictures
        By their titles. They are channels first, and may differ in their number of pixels.
    space
        What they are, if the shape of the last does not say: a volume's axes and spacing, for example.
    """
    if not pictures:
        raise InputError("there are no pictures to compare")
    arrays = [to_tensor(picture).numpy(force=True) for picture in pictures.values()]
    space = Space.of(space or arrays[-1].shape)
    if any(x.shape[: -space.dimensions] != space.channel_axis for x in arrays):
        raise InputError(f"the pictures must have the channels and the axes of {space.shape}")
    arrays = [_resized(x, space) for x in arrays]
    view = View.of(arrays[-1], space)
    panels = [np.moveaxis(view(x), 0, -1) for x in arrays]
    tall = _PANEL * min(panels[0].shape[0] / panels[0].shape[1], 2)
    width, height = len(panels) * (_PANEL + _GAP) - _GAP, tall + _TITLE
    figure = Figure((width, height), dpi=100)
    for column, (title, panel) in enumerate(zip(pictures, panels, strict=True)):
        axes = figure.add_axes((column * (_PANEL + _GAP) / width, 0, _PANEL / width, tall / height))
        axes.imshow(panel, "gray", vmin=0, vmax=1, interpolation="nearest")
        axes.set_title(title, size=11, parse_math=False)
        axes.set_axis_off()
    figure.savefig(path)


def _resized(x: np.ndarray, space: Space) -> np.ndarray:
    """With a channel axis, and with its values repeated to fill the `space`."""
    for axis, side in zip(space.axes, space.sides, strict=True):
        x = x.take((2 * np.arange(side) + 1) * x.shape[axis] // (2 * side), axis)
    return x.reshape(-1, *space.sides)
