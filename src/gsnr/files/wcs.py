"""Moves a FITS header's coordinates to a picture that was cropped at a corner, and then resampled."""

import re
from collections.abc import Sequence
from typing import Any

TABLES = ("WCSDVARR", "D2IMARR")  # the extensions that hold distortions as look-up tables
# Keywords that change with the scale, and the power of it by which they do.
_POWERS = {
    r"CD\d+_[12][A-Z]?|PIXSCALE|PIXSCAL[12]|SECPIX[12]?|[XY]PIXSZ": -1,
    r"PIXAR_(SR|A2)": -2,
    r"PC[12]_[3-9][A-Z]?|[AB]_DMAX|LTM1_2|LTM2_1": 1,
    r"PC[3-9]_[12][A-Z]?": -1,
}
_SECTIONS = ("DATASEC", "TRIMSEC", "BIASSEC")


def _moved(position: float, scale: float, start: int) -> float:
    """FITS counts pixels from 1, so a picture's edge lies at one half."""
    return (position - start - 0.5) * scale + 0.5


def resample_header(header: Any, scale: float, corner: Sequence[int]) -> None:
    """In place, for `scale` times the pixels along each axis, from this (row, column)."""
    for key in list(dict.fromkeys(header)):
        power = next((power for keys, power in _POWERS.items() if re.fullmatch(keys, key)), 0)
        if sip := re.fullmatch(r"[AB]P?_(\d+)_(\d+)", key):
            power = 1 - int(sip[1]) - int(sip[2])
        if power and isinstance(header[key], int | float):
            header[key] *= scale**power
    # Beside the main system there can be one for each letter, and what it leaves out has a default.
    systems = {found[1] for key in header if (found := re.fullmatch(r"C(?:RPIX|TYPE|DELT)[12]([A-Z]?)", key))}
    physical = any(key.startswith(("LTV", "LTM")) for key in header)
    for axis, start in enumerate(reversed(corner), 1):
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
    if scale != 1:
        header.add_history(f"Resampled by {scale:.4g}; values are still per original pixel")


def resample_table(table: Any, scale: float, corner: Sequence[int]) -> None:
    """Likewise, for an extension whose values are shifts in pixels."""
    table.data = table.data * scale
    for axis, start in enumerate(reversed(corner), 1):
        table.header[f"CRVAL{axis}"] = _moved(table.header.get(f"CRVAL{axis}", 0), scale, start)
        table.header[f"CDELT{axis}"] = table.header.get(f"CDELT{axis}", 1) * scale
