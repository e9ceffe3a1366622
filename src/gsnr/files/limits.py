"""How large a file's contents may be. Readers check the header, before they allocate."""

from collections.abc import Sequence
from math import prod

from gsnr.errors import InputError, TooLargeError

MAX_PIXELS = 250_000_000
"""Height × width of one page."""

MAX_SAMPLES = 1_000_000_000
"""Numbers in one file: pages × channels × height × width."""

MAX_TEXT_BYTES = 500_000_000
"""Of a table in text, which takes some twenty times as much memory to read."""


def too_many_pixels(name: object) -> TooLargeError:
    return TooLargeError(
        f"{name} is past the limit of {MAX_PIXELS // 10**6} megapixels; crop it or split it into tiles"
    )


def check_size(name: object, height: int, width: int, planes: int = 1) -> None:
    """Refuse a picture past the limits. `planes` is pages × channels."""
    if height * width > MAX_PIXELS:
        raise too_many_pixels(f"{name}, of {height}x{width} pixels,")
    check_count(name, (planes, height, width))


def check_count(name: object, shape: Sequence[int]) -> None:
    count = prod(int(size) for size in shape)
    if count > MAX_SAMPLES:
        raise TooLargeError(f"{name} holds {count:,} numbers, past the limit of {MAX_SAMPLES:,}; split it")
    if count == 0:
        raise InputError(f"{name} holds no numbers; save it again")
