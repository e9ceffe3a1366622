"""What LibRaw or rawpy leave out of a DNG file's tags."""

from pathlib import Path
from typing import Any

import numpy as np

from gsnr.files.tiff_sets import open_tiff

_CFA = 32803
_RATIONALS = (5, 10)
_BLACK_TILE, _BLACK, _BALANCE, _WHITE_XY = 50713, 50714, 50727, 50729
_PROFILES = (50778, 50721, 50723), (50779, 50722, 50724)  # each an illuminant, its matrix and a calibration
# By EXIF's LightSource.
_KELVINS = {17: 2856, 3: 2850, 18: 4874, 19: 6774, 20: 5503, 21: 6504, 22: 7504, 23: 5003, 24: 3200}
_KELVINS |= {2: 4150, 10: 6500, 11: 7500, 12: 6400, 13: 5050, 14: 4150, 15: 3525, 16: 2925}
_DAYLIGHT = 5500


def dng_tags(path: Path) -> dict[int, np.ndarray]:
    """The numbers that the functions below take, from the first directory and the mosaic's."""
    if path.suffix.lower() != ".dng":
        return {}
    wanted = {_BLACK_TILE, _BLACK, _BALANCE, _WHITE_XY, *_PROFILES[0], *_PROFILES[1]}
    with open_tiff(path) as file:
        first = file.pages.first
        mosaics = [page for page in (first, *(first.pages or ())) if page.photometric == _CFA]
        tags = [tag for page in (first, *mosaics[:1]) for tag in page.tags if tag.code in wanted]
        return {tag.code: _numbers(tag) for tag in tags}


def _numbers(tag: Any) -> np.ndarray:
    values = np.ravel(tag.value).astype(float)
    return values[::2] / np.maximum(values[1::2], 1) if tag.dtype in _RATIONALS else values


def black_pattern(tags: dict[int, np.ndarray]) -> np.ndarray:
    """A repeating black level, above its least. rawpy gives only that least, unless the tile fits in 2×2."""
    tile = tags.get(_BLACK_TILE, np.ones(2)).astype(int)
    if tile.max() <= 2 or _BLACK not in tags or tags[_BLACK].size != tile.prod():
        return np.zeros((0, 0))
    return tags[_BLACK].reshape(tile) - tags[_BLACK].min()


def neutral(tags: dict[int, np.ndarray]) -> np.ndarray | None:
    """The camera's response to a white that is stated as x and y. LibRaw ignores it beside two matrices."""
    profiles = sorted(
        (
            (_KELVINS.get(int(tags.get(light, [0])[0]), _DAYLIGHT), matrix, calibration)
            for light, matrix, calibration in _PROFILES
            if matrix in tags
        ),
        reverse=True,
    )
    if _WHITE_XY not in tags or not profiles:
        return None
    x, y = tags[_WHITE_XY]
    # The matrices are mixed by the inverse of the white's temperature, which is McCamy's cubic.
    kelvins = np.polyval([-449, 3525, -6823.3, 5520.33], (x - 0.332) / (y - 0.1858))
    responses = [
        tags.get(calibration, np.eye(3)).reshape(3, 3) @ tags[matrix].reshape(3, 3) @ [x, y, 1 - x - y]
        for _, matrix, calibration in profiles
    ]
    inverses = [1 / profile[0] for profile in profiles]
    mixed = np.array([np.interp(1 / kelvins, inverses, channel) for channel in np.transpose(responses)])
    return mixed * tags.get(_BALANCE, 1) if mixed.min() > 0 else None
