"""A mask from an array or a drawing: non-zero is True, unless that would be an artefact."""

from pathlib import Path

import numpy as np

from gsnr.errors import InputError
from gsnr.files.arrays import is_drawing, read_array
from gsnr.files.reader import read_picture

_LOSSY_SUFFIXES = (".jpg", ".jpeg", ".webp")
_RINGING = 0.35  # how far compression may move a pixel, as a share of the brightest
_FAINT = 1 / 8
_SOFT_EDGE = 2  # pixels
_MAX_LABELS = 16
_REMEDY = "save it as a PNG in pure black and white"


def read_mask(path: str | Path) -> np.ndarray:
    """H×W booleans. The soft edge of a brush stroke counts as part of the stroke."""
    values = _painted(path) if is_drawing(path) else _numbers(path)
    if not np.isfinite(values).all():
        raise InputError(f"the mask {path} holds NaN or infinity; use only 0 and 1")
    peak, marked = values.max(), values > 0
    between = marked & (values < peak)
    if not between.any():
        return marked
    if Path(path).suffix.lower() in _LOSSY_SUFFIXES:
        if peak < 0.5 or ((values > _RINGING * peak) & (values < (1 - _RINGING) * peak)).any():
            raise InputError(f"compression has blurred the edges of the mask {path}; {_REMEDY}")
        return values > peak / 2
    if marked.all() or (between.mean() > 0.5 and len(np.unique(values)) > _MAX_LABELS):
        raise InputError(f"the mask {path} has shades of grey and no clear background of zeros; {_REMEDY}")
    from scipy.ndimage import maximum_filter

    if (marked & (maximum_filter(values, 2 * _SOFT_EDGE + 1) < _FAINT * peak)).any():
        raise InputError(f"the mask {path} has faint specks, as compression or noise leaves; {_REMEDY}")
    return marked


def _numbers(path: str | Path) -> np.ndarray:
    values = np.abs(read_array(path))
    if values.ndim == 3 and values.shape[2] in (1, 3):
        values = values.max(axis=2)
    if values.ndim != 2:
        raise InputError(f"the mask {path} has shape {values.shape}; save it as HxW")
    return values


def _painted(path: str | Path) -> np.ndarray:
    """How bright each pixel is over a black background."""
    picture = read_picture(path)
    if len(picture.pixels) > 1:
        raise InputError(f"the mask {path} has {len(picture.pixels)} pages; save a single page")
    if picture.dtype.kind == "i":  # its zero is not at the bottom of its range
        return _numbers(path)
    brightness = np.abs(picture.pixels[0]).max(axis=0)
    if picture.alpha is None or picture.alpha.min() == 1:
        return brightness
    alpha = picture.alpha[0, 0]
    shown = brightness * alpha
    # Strokes on an empty layer cover little of it. A sheet with holes erased in it means the opposite.
    if (alpha > 0).mean() <= 0.5:
        return alpha if not shown.any() else shown
    if ((shown > 0) == (alpha > 0)).all() or not shown.any():
        raise InputError(f"either the paint or the transparent part of {path} could be the mask; {_REMEDY}")
    return shown
