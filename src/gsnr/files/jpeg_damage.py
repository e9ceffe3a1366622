"""Finds a JPEG that was cut short and then closed with an end marker. libjpeg paints the rest grey."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gsnr.files.failures import damaged

_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")
_END, _SCAN, _PROGRESSIVE = 0xD9, 0xDA, 0xC2
_HUFFMAN_FRAMES = (0xC0, 0xC1, _PROGRESSIVE)
# Data that a whole file never reaches, with each restart marker that a cut one might be waiting for.
_BAIT = b"".join(b"\x5a\xa7\x39" * 20 + bytes([0xFF, 0xD0 + count]) for count in range(8))


def check_jpeg(path: Path, image: Any, reopen: Callable[[bytes], Any]) -> None:
    """Every coefficient has its last scan, and decoding `image` took no more data than the file has.

    Pillow passes on none of libjpeg's warnings. But a picture that changes when data are added was short.
    """
    data, at, frame = path.read_bytes(), 2, None
    pending: set[tuple[int, int]] = set()
    while (found := _MARKER.search(data, at)) and (marker := found[1][0]) != _END:
        at = found.end() + int.from_bytes(data[found.end() : found.end() + 2])
        body = data[found.end() + 2 : at]
        if marker in _HUFFMAN_FRAMES:
            frame, pending = marker, {(component, index) for component in body[6::3] for index in range(64)}
        elif marker == _SCAN:
            first, last, bits = body[-3:] if frame == _PROGRESSIVE else (0, 63, 0)
            if not bits & 15:
                pending -= {(one, index) for one in body[1:-3:2] for index in range(first, last + 1)}
    if pending:
        raise damaged(path, "its last scans are missing")
    if frame and found:  # arithmetic coding reads past the end by design
        baited = reopen(data[: found.start()].rstrip(b"\xff") + _BAIT + b"\xff\xd9")
        if baited.tobytes() != image.tobytes():
            raise damaged(path, "its data end before its last pixels")
