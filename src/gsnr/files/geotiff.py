"""GeoTIFF's tags, which place the pixels on a map, and GDAL's, which say what their values mean."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

_SCALE, _TIE_POINTS, _MATRIX, _KEYS, _RPC = 33550, 33922, 34264, 34735, 50844
GDAL_METADATA, NO_DATA = 42112, 42113
_TYPES = dict.fromkeys((_SCALE, _TIE_POINTS, _MATRIX, 34736, _RPC), "d") | {_KEYS: "H"}
_TYPES |= dict.fromkeys((34737, GDAL_METADATA, NO_DATA), "s")
_PIXEL_IS_POINT = (1025, 0, 1, 2)  # the key by which whole coordinates are pixels' centres, not their corners


def read_geo(page: Any) -> dict[int, Any]:
    """From a page that tifffile has opened."""
    found: dict[int, Any] = {}
    for code in _TYPES.keys() & page.tags.keys():
        value = page.tags[code].astuple()[3] if _TYPES[code] == "s" else page.tags[code].value
        found[code] = value if _TYPES[code] == "s" else np.ravel(value)
    if GDAL_METADATA in found:
        found[GDAL_METADATA] = re.sub(rb'\s*<Item name="STATISTICS_[^<]*</Item>', b"", found[GDAL_METADATA])
    whole = {_TIE_POINTS: 6, _MATRIX: 16, _SCALE: 3, _KEYS: 4, _RPC: 92}
    return {code: value for code, value in found.items() if not len(value) % whole.get(code, 1)}


def no_data(geo: dict[int, Any]) -> float | None:
    """The count that marks a pixel as not measured."""
    try:
        return float(geo[NO_DATA].rstrip(b"\0"))
    except KeyError, ValueError:
        return None


def geo_tags(geo: dict[int, Any], zoom: Sequence[float], corner: Sequence[float]) -> list[tuple[Any, ...]]:
    """As tifffile's extra tags, for `zoom` times the pixels along x and y, from that `corner`."""
    geo, factors = (
        {code: np.copy(one) if _TYPES[code] != "s" else one for code, one in geo.items()},
        np.array(zoom),
    )
    centres = np.add(corner, 0.5 / factors - 0.5)  # of the first new pixel, from the first old one's
    keys = map(tuple, np.reshape(geo.get(_KEYS, ()), (-1, 4)).tolist())
    start = centres if _PIXEL_IS_POINT in keys else np.array(corner, float)
    if _TIE_POINTS in geo:
        points = geo[_TIE_POINTS].reshape(-1, 6)
        points[:, :2] = (points[:, :2] - start) * factors
    if _SCALE in geo:
        geo[_SCALE][:2] /= factors
    if _MATRIX in geo:
        matrix = geo[_MATRIX].reshape(-1, 4)
        matrix[:, 3] += matrix[:, :2] @ start
        matrix[:, :2] /= factors
    if _RPC in geo:  # the offsets and scales of line and sample
        geo[_RPC][2:4] = (geo[_RPC][2:4] - centres[::-1]) * factors[::-1]
        geo[_RPC][7:9] *= factors[::-1]
    return [
        (code, _TYPES[code], len(value), value if _TYPES[code] == "s" else value.tolist(), True)
        for code, value in geo.items()
    ]
