"""PNG's chunks that say what its values look like, and the ICC profile that says the same elsewhere."""

import struct

import numpy as np

from gsnr.files.tags import Encoding, encoding_of_gamma

COLOUR_CHUNKS = {
    b"cICP": 4,
    b"mDCV": 24,
    b"cLLI": 8,
    b"sRGB": 1,
    b"gAMA": 4,
    b"cHRM": 32,
}  # and their lengths
_D65, _P3 = (0.3127, 0.329), (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
_SRGB = (*_D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
# By H.273's codes: white, red, green and blue as x and y; and the exponent from values to light.
_PRIMARIES = {1: _SRGB, 9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046), 11: (0.314, 0.351, *_P3)}
_PRIMARIES |= {12: (*_D65, *_P3)}
_SRGB_CURVE = 0.0
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 13: _SRGB_CURVE} | dict.fromkeys((1, 6, 14, 15), 2.4)


def _look(tags: dict[bytes, bytes]) -> tuple[tuple[float, ...] | None, float | None]:
    """The chromaticities and the exponent, by PNG's order of precedence. None for what ICC cannot say."""
    if code := tags.get(b"cICP"):
        return _PRIMARIES.get(code[0]) if code[3] else None, _GAMMAS.get(code[1])
    if b"sRGB" in tags:
        return _SRGB, _SRGB_CURVE
    points = tuple(one / 1e5 for one in struct.unpack(">8I", tags[b"cHRM"])) if b"cHRM" in tags else _SRGB
    inverse = int.from_bytes(tags.get(b"gAMA", b""))
    return points if all(points[1::2]) else _SRGB, 1e5 / inverse if inverse else _SRGB_CURVE


def encoding_of_tags(tags: dict[bytes, bytes]) -> Encoding | None:
    if not (tags.keys() & {b"cICP", b"sRGB"} or any(tags.get(b"gAMA", b""))):
        return None
    return encoding_of_gamma(_look(tags)[1] or 2.2)


def only_for_png(tags: dict[bytes, bytes]) -> bool:
    """Whether no profile says the same, as for HDR."""
    return None in _look(tags)


def profile_of_tags(tags: dict[bytes, bytes], colour: bool) -> bytes | None:
    """None if they say about what a viewer assumes of a file with no profile."""
    from imagecodecs import cms_profile

    points, gamma = _look(tags)
    if points is None or gamma is None:
        return None
    if abs((gamma or 2.2) - 2.2) < 0.03 and (not colour or np.allclose(points, _SRGB, atol=2e-3)):
        return None
    values = np.linspace(0, 1, 1024)
    light = (
        values**gamma
        if gamma
        else np.where(values < 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    )
    white, *primaries = ((x, y, 1.0) for x, y in zip(points[::2], points[1::2], strict=True))
    options = {"primaries": np.ravel(primaries).tolist()} if colour else {}
    curve = np.rint(65535 * light).astype(np.uint16)
    profile = cms_profile("rgb" if colour else "gray", whitepoint=white, transferfunction=curve, **options)
    return profile[:24] + struct.pack(">6H", 2000, 1, 1, 0, 0, 0) + profile[36:]  # undated, so runs agree
