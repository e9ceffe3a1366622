"""The lines in which `gsnr restore` says what it found and did."""

from collections.abc import Callable, Sequence

import gsnr
from gsnr.cli.measured import Measured
from gsnr.files import Picture
from gsnr.sensors.words import sensor_words


def _size(picture: Picture) -> str:
    pages, channels, height, width = picture.pixels.shape
    counts = [f"{count} {what}" for count, what in ((channels, "channels"), (pages, "pages")) if count > 1]
    return ", ".join([f"{height}x{width}", *counts])


def findings(measured: Measured, parts: Sequence[gsnr.Result]) -> dict[str, str]:
    """The sensor and all else that was found or chosen, over the `parts` of a file."""
    from gsnr.restoration.result import merged_choices

    instrument, given = measured.instrument, measured.sensor
    counted = [part.sensor.rescaled(*measured.counts) for part in parts]
    notes = {"sensor": f"{sensor_words(counted)}, in the file's counts"}
    if given.jpeg:
        notes["sensor"] += "; JPEG, whose blocks are not taken for detail"
    if given.srgb and (instrument.light or getattr(instrument, "blur", None)):
        linear = any(part.sensor.light == "linear" for part in parts)
        words = "in linear light" if linear else "on the coded values"
        advice = "" if instrument.light else f"; if not, give --light {'coded' if linear else 'linear'}"
        notes["light"] = f"the instrument acted {words}{advice}"
    return notes | instrument.notes | merged_choices(parts)


def summary(
    measured: Measured, picture: Picture, parts: Sequence[gsnr.Result], saved: dict[str, str]
) -> list[str]:
    """For the `parts`, one for each page of the `picture`. `saved` says how it was stored."""

    def spread(value: Callable[[gsnr.Result], float]) -> str:
        return " to ".join(dict.fromkeys(f"{end(map(value, parts)):.3g}" for end in (min, max)))

    origin = "estimated" if measured.instrument.noise is None else "given"
    status = ", ".join(sorted({part.status for part in parts}))
    return [
        f"{_size(picture)}; noise {spread(lambda part: part.noise)} ({origin}); "
        f"data residual {spread(lambda part: part.residual)}; {status}",
        *(f"{name}: {note}" for name, note in (findings(measured, parts) | saved).items()),
    ]
