"""The kernels that users think in: `gaussian:SIGMA`, `disc:RADIUS` and `motion:LENGTH,ANGLE`."""

import math
from collections.abc import Callable

import numpy as np

from gsnr.errors import InputError

_POINT = 1e-6  # pixels; any smaller shape is the same single tap
_RADIUS_IN_SIGMAS = 4
_SAMPLES = 8  # across a pixel


def gaussian(sigma: float) -> np.ndarray:
    radius = int(_RADIUS_IN_SIGMAS * sigma + 0.5)
    profile = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return np.outer(profile, profile) / profile.sum() ** 2


def disc(radius: float) -> np.ndarray:
    """Each pixel's share of the area."""
    reach = math.ceil(radius - 0.5)
    pixels, within = np.arange(-reach, reach + 1), (np.arange(_SAMPLES) + 0.5) / _SAMPLES - 0.5
    rows = (pixels[:, None] + within * min(2 * radius, 1))[..., None]
    chords = np.sqrt((radius**2 - rows**2).clip(0))
    areas = (np.minimum(pixels + 0.5, chords) - np.maximum(pixels - 0.5, -chords)).clip(0).sum(1)
    return (areas + areas.T) / (2 * areas.sum())


def motion(length: float, angle: float = 0.0) -> np.ndarray:
    """An even streak, `angle` degrees anticlockwise from the horizontal, as each square pixel collects it."""
    count = 8 * _SAMPLES * math.ceil(length)
    along = ((np.arange(count) + 0.5) / count - 0.5) * length
    places = np.outer([-math.sin(math.radians(angle)), math.cos(math.radians(angle))], along)
    # The scene's own pixel is a square too, so each point of the path lights four.
    rows, columns = (
        (1 - abs(np.arange(-(reach := math.ceil(round(abs(at).max(), 6))), reach + 1)[:, None] - at)).clip(0)
        for at in places
    )
    return rows @ columns.T / count


# The last number is the limit in pixels, which keeps each kernel within 1001 taps a side.
_SHAPES: dict[str, tuple[Callable[..., np.ndarray], str, str, int]] = {
    "gaussian": (gaussian, "a Gaussian's sigma", "gaussian:1.6", 125),
    "disc": (disc, "a disc's radius", "disc:4", 500),
    "motion": (motion, "a motion's length", "motion:15,30", 500),
}
_SHAPES["disk"] = _SHAPES["disc"]


def named_shape(spec: str) -> np.ndarray | None:
    """The kernel that `spec` describes, or None if it names no shape."""
    name, _, text = spec.partition(":")
    if name.lower() not in _SHAPES:
        return None
    make, size, example, most = _SHAPES[name.lower()]
    try:
        numbers = [float(word) for word in text.split(",", example.count(","))]
    except ValueError:
        numbers = [math.nan]
    if not (0 < numbers[0] <= most and math.isfinite(numbers[-1])):
        raise InputError(
            f"{size} must be above 0 and at most {most} pixels, not {text!r}; write it as in {example}"
        )
    return make(max(numbers[0], _POINT), *numbers[1:])
