"""How light became the numbers that were recorded."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, Protocol

import numpy as np

from gsnr.errors import InputError, check_choice, check_number

type PerChannel = float | tuple[float, ...]
LIGHTS = ("linear", "coded")
SPREADS, LEVELS = ("noise", "gain"), ("offset", "saturation", "black")  # only levels move with the origin


class Compression(Protocol):
    """What a JPEG threw away, as the `jpeg` of a picture from `gsnr.files.read_picture` says it."""

    @property
    def tables(self) -> np.ndarray: ...
    @property
    def subsampling(self) -> tuple[int, int]: ...
    @property
    def ycbcr(self) -> bool: ...
    @property
    def origin(self) -> tuple[int, int]: ...


@dataclass(frozen=True, kw_only=True)
class Sensor:
    """What lies between H x and y, in y's units. Whatever is left as None is estimated from y.

    A value v has the variance noise² + gain (v − offset). Each number may be a tuple, with one for each
    channel.

    Parameters
    ----------
    noise
        The read noise's standard deviation, on each part of a complex value. Given alone, it is all the
        noise.
    gain
        What one photon adds to a value. 0 says that the noise does not depend on the signal.
    offset
        The value in the dark.
    saturation
        A value this high means "at least this". Infinity says that none is clipped.
    black
        A value this low means "at most this". Minus infinity says that none is clipped.
    light
        "linear" if the instrument acted on the light behind sRGB values, as a lens does, or "coded" if it
        acted on the values as they are.
    srgb
        Whether the values may be sRGB, with white at 1. If not, `light` is not estimated.
    camera
        Whether a camera took them, which settles `light` where the data leave it open.
    jpeg
        How they were compressed.
    outliers
        Whether to look for hot pixels, dead pixels and cosmic rays.
    transmission
        Whether a sinogram is −log(counts / open beam), so that each ray is weighted by its count.
    """

    noise: PerChannel | None = None
    gain: PerChannel | None = None
    offset: PerChannel | None = None
    saturation: PerChannel | None = None
    black: PerChannel | None = None
    light: Literal["linear", "coded"] | None = None
    srgb: bool = False
    camera: bool = False
    jpeg: Compression | None = None
    outliers: bool = True
    transmission: bool = False

    def __post_init__(self) -> None:
        for name, value in self.numbers().items():
            if isinstance(value, Sequence | np.ndarray) and not isinstance(value, str) and np.ndim(value):
                object.__setattr__(self, name, value := tuple(np.asarray(value).tolist()))
            for one in value if isinstance(value, tuple) and value else (value,):
                if name in SPREADS:
                    check_number(name, one, zero=True)
                elif not isinstance(one, Real) or math.isnan(one) or (name == "offset" and math.isinf(one)):
                    raise InputError(f"{name} must be a number, not {one!r}")
        if self.light is not None:
            check_choice("light", self.light, LIGHTS)

    def numbers(self) -> dict[str, Any]:
        """The numbers that are known, by name."""
        return {name: value for name in (*SPREADS, *LEVELS) if (value := getattr(self, name)) is not None}

    def rescaled(self, scale: Any, shift: Any = 0.0) -> Sensor:
        """The same sensor, for values that are multiplied by `scale` and then moved by `shift`."""
        numbers = self.numbers().items()
        moved = {
            name: np.multiply(value, scale) + np.multiply(shift, name in LEVELS) for name, value in numbers
        }
        return replace(self, **{name: value.tolist() for name, value in moved.items()})

    def channel(self, index: int) -> Sensor:
        """That of the channel with this `index`."""
        numbers = self.numbers().items()
        return replace(self, **{name: value[index] for name, value in numbers if isinstance(value, tuple)})

    @classmethod
    def joined(cls, channels: Sequence[Sensor]) -> Sensor:
        """One sensor from those of the `channels`."""
        every: Any = {name: tuple(getattr(one, name) for one in channels) for name in channels[0].numbers()}
        return replace(channels[0], **{name: v if len(set(v)) > 1 else v[0] for name, v in every.items()})

    def check(self, channels: int, is_complex: bool) -> None:
        """Refuse what does not fit measurements of this many `channels`, which may have a phase."""
        clips = np.isfinite([np.min(self.saturation or math.inf), np.max(self.black or -math.inf)]).any()
        if is_complex and (np.any(self.gain or 0) or clips or self.light == "linear" or self.jpeg):
            raise InputError("complex measurements are no counts of light; give the sensor only their noise")
        for name, value in self.numbers().items():
            if isinstance(value, tuple) and len(value) != channels:
                raise InputError(f"{name} has {len(value)} values, but the picture has {channels} channels")
