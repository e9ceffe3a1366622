"""PNG at full precision. Pillow alone cuts 16-bit colour to 8 bits, so libpng carries the samples."""

import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from gsnr.errors import InputError
from gsnr.files.limits import check_size
from gsnr.files.picture import ORIENTATION_TAG, Picture
from gsnr.files.pillow import open_image, read_with_pillow
from gsnr.files.tags import encoding_of_png, names_a_camera

_BIT_DEPTH_AT = 24
_HEADER_END = 33
_ENCODING_CHUNKS = {"srgb": b"sRGB\0", "linear": b"gAMA" + struct.pack(">I", 100_000)}


def read_png(path: Path) -> Picture:
    with path.open("rb") as file:
        if file.read(_HEADER_END)[_BIT_DEPTH_AT] != 16:
            return read_with_pillow(path, "PNG")
    import imagecodecs

    with open_image(path, "PNG") as image:
        check_size(path, image.height, image.width, len(image.getbands()))
        if getattr(image, "n_frames", 1) > 1:
            raise InputError(f"{path} is an animated 16-bit PNG; save its frames as a TIFF stack")
        profile, orientation = image.info.get("icc_profile"), image.getexif().get(ORIENTATION_TAG, 1)
        encoding, from_camera = encoding_of_png(image.info), names_a_camera(image.getexif())
    samples = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))[None]
    picture = Picture.from_samples(
        samples,
        has_alpha=samples.shape[-1] in (2, 4),
        icc_profile=profile,
        orientation=orientation,
        encoding=encoding,
        from_camera=from_camera,
    )
    return replace(picture, viewable=bool(picture.pixels.max() > 0.5))


def write_png(path: Path, samples: np.ndarray, picture: Picture) -> None:
    import imagecodecs

    # Higher levels take several times as long on photographs, for a few per cent.
    encoded = memoryview(imagecodecs.png_encode(samples[0], level=2))
    with path.open("wb") as file:
        file.write(encoded[:_HEADER_END])
        if picture.icc_profile:
            file.write(_chunk(b"iCCP" + b"ICC profile\0\0" + zlib.compress(picture.icc_profile)))
        elif picture.encoding:
            file.write(_chunk(_ENCODING_CHUNKS[picture.encoding]))
        file.write(encoded[_HEADER_END:])


def _chunk(content: bytes) -> bytes:
    return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
