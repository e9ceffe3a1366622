"""PNG at full precision. Pillow alone cuts 16-bit colour to 8 bits, so libpng carries the samples."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gsnr.errors import InputError
from gsnr.files.colour_tags import COLOUR_CHUNKS, encoding_of_tags
from gsnr.files.limits import check_size
from gsnr.files.picture import ORIENTATION_TAG, Picture
from gsnr.files.pillow import open_image, read_with_pillow
from gsnr.files.pillow_metadata import XMP_KEYWORD, exif_block, exif_value, metadata_of_image
from gsnr.files.tags import names_a_camera

_BIT_DEPTH_AT = 24
_HEADER_END = 33
_ENCODING_CHUNKS = {"srgb": b"sRGB\0", "linear": b"gAMA" + struct.pack(">I", 100_000)}


def read_png(path: Path) -> Picture:
    with path.open("rb") as file:
        depth, tags = file.read(_HEADER_END)[_BIT_DEPTH_AT], _colour_tags(file)
    if depth != 16:
        return read_with_pillow(path, "PNG", tags)
    import imagecodecs

    with open_image(path, "PNG") as image:
        check_size(path, image.height, image.width, len(image.getbands()))
        if getattr(image, "n_frames", 1) > 1:
            raise InputError(f"{path} is an animated 16-bit PNG; save its frames as a TIFF stack")
        profile, orientation = image.info.get("icc_profile"), exif_value(image, ORIENTATION_TAG, 1)
        metadata = metadata_of_image(image, tags)
    samples = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))[None]
    picture = Picture.from_samples(
        samples,
        has_alpha=samples.shape[-1] in (2, 4),
        icc_profile=profile,
        orientation=orientation,
        metadata=metadata,
        encoding=encoding_of_tags(tags),
        from_camera=names_a_camera(metadata.exif),
    )
    return replace(picture, viewable=bool(picture.pixels.max() > 0.5))


def _colour_tags(file: BinaryIO) -> dict[bytes, bytes]:
    """From the chunks between the header and the pixels. Pillow reads only some of them."""
    tags = {}
    while len(start := file.read(8)) == 8 and (name := start[4:]) != b"IDAT":
        length = int.from_bytes(start[:4])
        end = file.tell() + length + 4
        if COLOUR_CHUNKS.get(name) == length:
            tags[name] = file.read(length)
        file.seek(end)
    return tags


def write_png(path: Path, samples: np.ndarray, picture: Picture) -> None:
    import imagecodecs

    # Higher levels take several times as long on photographs, for a few per cent.
    encoded = memoryview(imagecodecs.png_encode(samples[0], level=2))
    with path.open("wb") as file:
        file.write(encoded[:_HEADER_END])
        file.writelines(map(_chunk, _described(picture)))
        file.write(encoded[_HEADER_END:])


def _described(picture: Picture) -> Iterator[bytes]:
    """The chunks that hold its metadata, each as its name and content."""
    metadata = picture.metadata
    yield from (name + content for name, content in metadata.colour_tags.items())
    if picture.icc_profile:
        yield b"iCCP" + b"ICC profile\0\0" + zlib.compress(picture.icc_profile)
    elif picture.encoding and not metadata.colour_tags:
        yield _ENCODING_CHUNKS[picture.encoding]
    if metadata.dpi and max(per_metre := [round(count / 0.0254) for count in metadata.dpi]) < 2**31:
        yield b"pHYs" + struct.pack(">IIB", *per_metre[::-1], 1)
    if metadata.exif:
        yield b"eXIf" + exif_block(picture)
    texts = metadata.text | {XMP_KEYWORD: metadata.xmp.decode()}
    for keyword, text in (texts | ({"Software": metadata.history} if metadata.history else {})).items():
        if text:
            yield b"iTXt" + keyword.encode("latin-1") + bytes(5) + text.encode(errors="replace")


def _chunk(content: bytes) -> bytes:
    return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
