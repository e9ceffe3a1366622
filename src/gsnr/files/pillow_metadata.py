"""The metadata of JPEG, PNG, WebP and BMP files, from Pillow's `info` and to its options for saving."""

import struct
import warnings
from contextlib import suppress
from typing import Any

from gsnr.files import exif as tags
from gsnr.files.metadata import CENTIMETRE, INCH, Metadata, stated_resolution
from gsnr.files.picture import Picture
from gsnr.files.xmp import cleaned_xmp

XMP_KEYWORD = "XML:com.adobe.xmp"
_NOT_TEXT = (XMP_KEYWORD, "Raw profile type", "Thumb::", "exif:")  # blocks and copies, which would be stale
_CREDITS = {"Copyright": tags.COPYRIGHT, "Author": tags.ARTIST, "Description": tags.DESCRIPTION}
_IPTC_RESOURCE = 0x0404
_JPEG_SEGMENT = 65500


def metadata_of_image(image: Any, colour_tags: dict[bytes, bytes]) -> Metadata:
    """From an `image` that Pillow has opened."""
    text = {key: str(one) for key, one in getattr(image, "text", {}).items() if not key.startswith(_NOT_TEXT)}
    info = image.info
    if isinstance(comment := info.get("comment"), bytes):
        try:
            text["Comment"] = comment.decode()
        except UnicodeDecodeError:
            text["Comment"] = comment.decode("latin-1")
    block = info.get("exif", b"")
    with suppress(KeyError, ValueError):  # as ImageMagick stores it
        block = block or bytes.fromhex(info["Raw profile type exif"].split("\n", 3)[-1])
    exif = tags.read_exif(block if isinstance(block, bytes) else b"")
    # Other formats have no keywords, and must not lose the credit.
    credits: tags.Tags = {
        code: (tags.ASCII, text[key].encode()) for key, code in _CREDITS.items() if key in text
    }
    resources = info.get("photoshop")
    return Metadata(
        exif=exif.with_main(credits | exif.main),
        xmp=cleaned_xmp(info.get("xmp")),
        iptc=resources.get(_IPTC_RESOURCE, b"") if isinstance(resources, dict) else b"",
        text=text,
        colour_tags=colour_tags,
        **_resolution(image),
    )


def exif_value(image: Any, code: int, default: Any = None) -> Any:
    """From the first directory, unless it is damaged there."""
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        return image.getexif().get(code, default)
    return default


def _resolution(image: Any) -> dict[str, Any]:
    info = image.info
    if image.format in ("PNG", "BMP") and isinstance(dpi := info.get("dpi"), tuple):
        # They count whole pixels to the metre, so 300 to the inch comes back as 299.9994.
        across, down = (round(count) if abs(count - round(count)) < 0.0128 else count for count in dpi)
        return stated_resolution(down, across, INCH)
    unit = exif_value(image, tags.RESOLUTION_UNIT, INCH)
    stated = stated_resolution(
        exif_value(image, tags.Y_RESOLUTION), exif_value(image, tags.X_RESOLUTION), unit
    )
    jfif = {}
    if info.get("jfif_unit") in (1, 2) and "jfif_density" in info:
        across, down = info["jfif_density"]
        jfif = stated_resolution(down, across, (INCH, CENTIMETRE)[info["jfif_unit"] - 1])
    # JFIF's whole numbers come first, unless EXIF says the same more exactly.
    dpis = [Metadata(**one).dpi for one in (jfif, stated)]
    agree = dpis[0] and dpis[1] and abs(dpis[0][0] - dpis[1][0]) <= 0.5
    return stated if agree else jfif or stated


def exif_block(picture: Picture) -> bytes:
    """Its EXIF, with its size, its resolution and its history."""
    metadata = picture.metadata
    stated: tags.Tags = {}
    if metadata.history:
        stated[tags.SOFTWARE] = tags.ASCII, metadata.history.encode()
    if metadata.density:
        (down, across), unit = metadata.density
        stated[tags.X_RESOLUTION], stated[tags.Y_RESOLUTION] = (tags.RATIONAL, across), (tags.RATIONAL, down)
        stated[tags.RESOLUTION_UNIT] = tags.SHORT, unit
    height, width = picture.pixels.shape[2:]
    exif = metadata.exif.resized(height, width, metadata.grid[0]).with_main(stated)
    return exif.block() if exif else b""


def save_options(picture: Picture) -> dict[str, Any]:
    """Each of Pillow's writers takes those that its format holds."""
    metadata, exif = picture.metadata, exif_block(picture)
    options = {
        "icc_profile": picture.profile,
        "exif": exif and tags.JPEG_PREFIX + exif,
        "xmp": metadata.xmp,
        "comment": metadata.text.get("Comment", "").encode()[:_JPEG_SEGMENT],
        "dpi": metadata.dpi[::-1] if metadata.dpi and max(metadata.dpi) < 2**16 - 1 else (0, 0),
    }
    if iptc := metadata.iptc[:_JPEG_SEGMENT]:
        resource = b"Photoshop 3.0\x008BIM" + struct.pack(">HHI", _IPTC_RESOURCE, 0, len(iptc)) + iptc
        resource += bytes(len(iptc) % 2)
        options["extra"] = b"\xff\xed" + struct.pack(">H", len(resource) + 2) + resource
    return options
