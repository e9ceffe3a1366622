"""What a file's tags say about the light behind its numbers."""

import math
import struct
from typing import Literal

from gsnr.files.exif import PHOTO, Exif

type Encoding = Literal["srgb", "linear"]

_MAKE, _MODEL = 271, 272
EXPOSURE_TAGS = {33434: "ExposureTime", 33437: "FNumber", 34855: "ISOSpeedRatings", 37386: "FocalLength"}
_ICC_TAG_TABLE = 128


def encoding_of_profile(profile: bytes | None) -> Encoding | None:
    """From the tone curve of an ICC profile, if it has one."""
    if not profile:
        return None
    try:
        (count,) = struct.unpack_from(">I", profile, _ICC_TAG_TABLE)
        for index in range(count):
            name, start = struct.unpack_from(">4sI", profile, _ICC_TAG_TABLE + 4 + 12 * index)
            if name in (b"gTRC", b"kTRC"):
                return encoding_of_gamma(_gamma(profile[start:]))
    except struct.error, ValueError:  # a damaged profile says nothing
        pass
    return None


def names_a_camera(exif: Exif) -> bool:
    """Whether `exif` names a camera or an exposure."""
    return bool(
        exif.main.keys() & {_MAKE, _MODEL} or exif.further.get(PHOTO, {}).keys() & EXPOSURE_TAGS.keys()
    )


def _gamma(curve: bytes) -> float:
    """The exponent that takes coded values to light."""
    if curve.startswith(b"para"):
        return struct.unpack_from(">i", curve, 12)[0] / 2**16
    kind, count = struct.unpack_from(">4s4xI", curve)
    if kind != b"curv":
        raise ValueError(kind)
    if count < 2:
        return struct.unpack_from(">H", curve, 12)[0] / 2**8 if count else 1.0
    middle = [struct.unpack_from(">H", curve, 12 + 2 * at)[0] for at in ((count - 1) // 2, count // 2)]
    return -math.log2(sum(middle) / 2 / 65535)


def encoding_of_gamma(gamma: float) -> Encoding | None:
    """Every display curve in use, from 1.8 to 2.6, is far closer to sRGB's than to a straight line."""
    if abs(gamma - 1) < 0.1:
        return "linear"
    return "srgb" if gamma > 1.4 else None
