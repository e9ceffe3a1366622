"""The lines in which `gsnr restore` says what it found and did."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

import gsnr
from gsnr.cli.measured import Measured
from gsnr.files import Picture


def _span(values: Sequence[float]) -> str:
    ends = (
        np.format_float_positional(
            end(values),
            3 if max(map(abs, values)) < 1e3 else len(f"{max(map(abs, values)):.0f}"),
            fractional=False,
            trim="-",
        )
        for end in (np.min, np.max)
    )
    return " to ".join(dict.fromkeys(ends))


def _size(picture: Picture) -> str:
    pages, channels, height, width = picture.pixels.shape
    counts = [f"{count} {what}" for count, what in ((channels, "channels"), (pages, "pages")) if count > 1]
    return ", ".join([f"{height}x{width}", *counts])


def _sensor(measured: Measured, parts: Sequence[gsnr.Result]) -> Iterator[str]:
    """Its numbers in the file's own counts, for each channel and over all pages."""
    counted = [part.sensor.rescaled(*measured.counts).numbers() for part in parts]
    photons = any(np.any(numbers["gain"]) for numbers in counted)
    names = {"gain": "gain", "offset": "offset", "noise": "read noise"} if photons else {"noise": "noise"}
    for name, title in (names | {"saturation": "saturated at", "black": "clipped below"}).items():
        channels = np.array(np.broadcast_arrays(*(np.atleast_1d(numbers[name]) for numbers in counted))).T
        spans = [
            _span(row[np.isfinite(row)].tolist()) if np.isfinite(row).any() else "none" for row in channels
        ]
        if set(spans) != {"none"}:
            yield f"{title} {' / '.join(spans) if len(set(spans)) > 1 else spans[0]}"


def summary(
    measured: Measured, picture: Picture, parts: Sequence[gsnr.Result], saved: dict[str, str]
) -> list[str]:
    """For the `parts`, one for each page of the `picture`. `saved` says how it was stored."""
    from gsnr.restoration.result import merged_choices

    def spread(value: Callable[[gsnr.Result], float]) -> str:
        return " to ".join(dict.fromkeys(f"{end(map(value, parts)):.3g}" for end in (min, max)))

    instrument, given = measured.instrument, measured.sensor
    origin = "estimated" if instrument.noise is None else "given"
    notes = {"sensor": f"{', '.join(_sensor(measured, parts))}, in the file's counts"}
    if given.jpeg:
        notes["sensor"] += "; JPEG, whose blocks are not taken for detail"
    if given.srgb and (instrument.light or getattr(instrument, "blur", None)):
        linear = any(part.sensor.light == "linear" for part in parts)
        words = "in linear light" if linear else "on the coded values"
        advice = "" if instrument.light else f"; if not, give --light {'coded' if linear else 'linear'}"
        notes["light"] = f"the instrument acted {words}{advice}"
    notes |= instrument.notes | merged_choices(parts) | saved
    status = ", ".join(sorted({part.status for part in parts}))
    return [
        f"{_size(picture)}; noise {spread(lambda part: part.noise)} ({origin}); "
        f"data residual {spread(lambda part: part.residual)}; {status}",
        *(f"{name}: {note}" for name, note in notes.items()),
    ]
