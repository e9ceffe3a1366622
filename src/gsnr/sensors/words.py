"""A sensor's numbers in words."""

from collections.abc import Sequence

import numpy as np

from gsnr.sensors.sensor import Sensor


def _span(values: Sequence[float]) -> str:
    digits = max(3, len(f"{max(map(abs, values)):.0f}"))
    ends = (np.format_float_positional(end(values), digits, fractional=False, trim="-") for end in (min, max))
    return " to ".join(dict.fromkeys(ends))


def sensor_words(sensors: Sequence[Sensor]) -> str:
    """For each channel, and over all the complete `sensors` of a stack's pages."""
    counted, words = [sensor.numbers() for sensor in sensors], []
    photons = any(np.any(numbers.get("gain", 0)) for numbers in counted)
    names = {"gain": "gain", "offset": "offset", "noise": "read noise"} if photons else {"noise": "noise"}
    for name, title in (names | {"saturation": "saturated at", "black": "clipped below"}).items():
        pages = (np.atleast_1d(numbers.get(name, np.nan)) for numbers in counted)
        spans = [
            _span(row[np.isfinite(row)].tolist()) if np.isfinite(row).any() else "none"
            for row in np.array(np.broadcast_arrays(*pages)).T
        ]
        if set(spans) != {"none"}:
            words.append(f"{title} {' / '.join(spans) if len(set(spans)) > 1 else spans[0]}")
    return ", ".join(words)
