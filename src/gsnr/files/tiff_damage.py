"""Finds a cut or a false header in a TIFF file's structure. tifffile would fill in zeros, or drop pages."""

import struct
from math import ceil, prod
from pathlib import Path
from typing import Any

from gsnr.files.failures import damaged

_FAX = (2, 3, 4)  # compressions that, like JPEG, decode to a picture and not to bytes


def check_directories(path: Path, file: Any) -> None:
    """The chain of pages ends properly, and the first page's tags, which describe a stack, are all there."""
    from tifffile import TIFF

    layout, handle = file.tiff, file.filehandle

    def read(form: str, offset: int) -> tuple[Any, ...]:
        if offset + struct.calcsize(form) > handle.size:
            raise damaged(path, "its list of pages runs past its end")
        handle.seek(offset)
        return struct.unpack(form, handle.read(struct.calcsize(form)))

    visited: set[int] = set()
    (offset,) = read(layout.offsetformat, 8 if layout.is_bigtiff else 4)
    while offset:
        if offset in visited:
            raise damaged(path, "its list of pages runs in a circle")
        first_tag, (count,) = offset + layout.tagnosize, read(layout.tagnoformat, offset)
        (following,) = read(layout.offsetformat, first_tag + count * layout.tagsize)
        for index in range(0 if visited else count):
            code, kind, length, place = read(
                layout.byteorder + ("HHQQ" if layout.is_bigtiff else "HHII"),
                first_tag + index * layout.tagsize,
            )
            size = length * struct.calcsize("<" + TIFF.DATA_FORMATS.get(kind, "0B"))
            if size > layout.tagoffsetthreshold and place + size > handle.size:
                raise damaged(path, f"the value of tag {code} runs past its end")
        visited.add(offset)
        offset = following


def check_pixels(path: Path, file: Any, parts: list[Any]) -> None:
    """Every page that the series `parts` declare is there, with enough bytes in each strip or tile."""
    planes = sum(prod(part.shape) for part in parts) // prod(parts[0].keyframe.shaped[2:4])
    about = file.imagej_metadata or {}
    declared = max(
        about.get("images", 1), prod(about.get(axis, 1) for axis in ("frames", "slices", "channels"))
    )
    if planes < declared:
        raise damaged(path, f"it holds {planes} of {declared} planes")
    for part in parts:
        if part.dataoffset is not None:  # one run of plain samples, whose pages need not be looked at
            if part.dataoffset + part.nbytes > part.parent.filehandle.size:
                raise damaged(path, "its pixels run past its end")
            continue
        for number, page in enumerate(part, 1):
            if page is None or not _is_whole(page):
                raise damaged(path, f"page {number} lacks some of its pixels")


def _is_whole(page: Any) -> bool:
    key, handle = page.keyframe, page.parent.filehandle
    if min(len(page.dataoffsets), len(page.databytecounts)) < prod(key.chunked):
        return False
    with handle.lock:
        closed = handle.closed  # another file of an OME set
        handle.open()
        try:
            segments = zip(page.dataoffsets, page.databytecounts, strict=False)
            return all(
                (offset, size) == (0, 0)  # a sparse file leaves out its empty tiles
                or (0 < size <= handle.size - offset and _fills(key, index, handle, offset, size))
                for index, (offset, size) in zip(range(prod(key.chunked)), segments, strict=False)
            )
        finally:
            if closed:
                handle.close()


def _fills(key: Any, index: int, handle: Any, offset: int, size: int) -> bool:
    """Whether a strip or tile holds as many bytes as its part of the picture takes."""
    from imagecodecs import bitorder_decode
    from tifffile import TIFF

    if key.compression in (*TIFF.IMAGE_COMPRESSIONS, *_FAX):
        return True  # their decoders know the size, and fail by themselves
    _, corner, shape = key.decode(None, index)
    depth, rows, columns = (
        min(side, whole - start)
        for side, whole, start in zip(shape, key.shaped[1:4], corner[1:], strict=False)
    )
    bits = sum(key.bitspersample) if isinstance(key.bitspersample, tuple) else key.bitspersample * shape[3]
    if key.compression != 1:
        handle.seek(offset)
        data = handle.read(size)
        data = bitorder_decode(data) if key.fillorder == 2 else data
        size = len(TIFF.DECOMPRESSORS[key.compression](data, out=prod(key.chunks) * key.dtype.itemsize))
    return size >= depth * rows * ceil(columns * bits / 8)
