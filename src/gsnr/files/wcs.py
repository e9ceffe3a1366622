"""Moves a FITS header's coordinates to a picture that was cropped at a corner, and then resampled."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

TABLES = ("WCSDVARR", "D2IMARR")  # the extensions that hold distortions as look-up tables
_SECTIONS = ("DATASEC", "TRIMSEC", "BIASSEC")


def _moved(position: float, scale: float, start: float) -> float:
    """FITS counts pixels from 1, so a picture's edge lies at one half."""
    return (position - start - 0.5) * scale + 0.5


def _factor(key: str, zoom: Sequence[float]) -> float:
    """By which a keyword's value changes."""
    x, y = zoom
    along = defaultdict(lambda: 1.0, {"1": x, "2": y, "X": x, "Y": y, "A": x, "B": y, "": (x * y) ** 0.5})
    rules: dict[str, Callable[..., float]] = {
        r"(?:CD\d+_|PIXSCAL|SECPIX)([12])[A-Z]?": lambda axis: 1 / along[axis],
        r"([XY])PIXSZ": lambda axis: 1 / along[axis],
        r"PIXSCALE|SECPIX": lambda: 1 / along[""],
        r"PIXAR_(?:SR|A2)": lambda: 1 / (x * y),
        r"PC(\d)_(\d)[A-Z]?": lambda row, column: along[row] / along[column],
        r"([AB])_DMAX": lambda axis: along[axis],
        r"LTM(1_2|2_1)": lambda axes: along[axes[0]],
        r"([AB])P?_(\d+)_(\d+)": lambda axis, p, q: along[axis] / x ** int(p) / y ** int(q),  # SIP
    }
    return next(
        (rule(*found.groups()) for keys, rule in rules.items() if (found := re.fullmatch(keys, key))), 1
    )


def resample_header(header: Any, zoom: Sequence[float], corner: Sequence[float]) -> None:
    """In place, for `zoom` times the pixels along x and y, from that `corner`."""
    for key in list(dict.fromkeys(header)):
        if (factor := _factor(key, zoom)) != 1 and isinstance(header[key], int | float):
            header[key] *= factor
    # Beside the main system there can be one for each letter, and what it leaves out has a default.
    systems = {found[1] for key in header if (found := re.fullmatch(r"C(?:RPIX|TYPE|DELT)[12]([A-Z]?)", key))}
    physical = any(key.startswith(("LTV", "LTM")) for key in header)
    for axis, (scale, start) in enumerate(zip(zoom, corner, strict=True), 1):
        for letter in sorted(systems):
            header[f"CRPIX{axis}{letter}"] = _moved(header.get(f"CRPIX{axis}{letter}", 0), scale, start)
            step, matrix = (
                f"CDELT{axis}{letter}",
                any(re.fullmatch(rf"CD\d_\d{letter}", key) for key in header),
            )
            if step in header or not matrix:
                header[step] = header.get(step, 1) / scale
        if physical:  # IRAF's map from the detector's own pixels
            header[f"LTV{axis}"] = _moved(header.get(f"LTV{axis}", 0), scale, start)
            header[f"LTM{axis}_{axis}"] = header.get(f"LTM{axis}_{axis}", 1) * scale
    for key in _SECTIONS:
        header.remove(key, ignore_missing=True)
    if set(zoom) != {1}:
        header.add_history(f"Resampled by {zoom[0]:.4g}; values are still per original pixel")


def resample_table(table: Any, zoom: Sequence[float], corner: Sequence[float]) -> None:
    """Likewise, for an extension whose values are shifts in pixels."""
    table.data = table.data * zoom[(table.ver - 1) % 2]  # they come in pairs, for x and y
    for axis, (scale, start) in enumerate(zip(zoom, corner, strict=True), 1):
        table.header[f"CRVAL{axis}"] = _moved(table.header.get(f"CRVAL{axis}", 0), scale, start)
        table.header[f"CDELT{axis}"] = table.header.get(f"CDELT{axis}", 1) * scale
