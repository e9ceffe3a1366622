"""Writes TIFF files, uncompressed, as the kind of stack that was read."""

import struct
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from gsnr.files.atomic import CheckedFile
from gsnr.files.exif import ASCII, DESCRIPTION, GPS, LONG, PHOTO, RATIONAL, SOFTWARE, Exif
from gsnr.files.geotiff import geo_tags
from gsnr.files.imagej import imagej_options
from gsnr.files.ome import TYPES, ome_xml
from gsnr.files.picture import Picture
from gsnr.files.tiff_metadata import IPTC, XMP

_POINTERS = {PHOTO: "ExifTag", GPS: "GPSTag"}  # tifffile takes these only by name
_CLASSIC_BYTES = 2**32 - 2**26  # beyond this, offsets may not fit 32 bits
_UNDEFINED = 7


def write_tiff(path: Path, samples: np.ndarray, picture: Picture) -> None:
    import tifffile

    metadata, stack = picture.metadata, picture.hyperstack
    exif = metadata.exif.resized(samples.shape[1], samples.shape[2], metadata.grid[0])
    exif = exif if samples.nbytes < _CLASSIC_BYTES else Exif(exif.main)
    options: dict[str, Any] = {"photometric": "rgb" if picture.colour else "minisblack", "byteorder": "<"}
    if density := metadata.density:
        options |= {"resolution": density[0][::-1], "resolutionunit": density[1]}
    is_stack = stack and stack.kind != "plain" and samples.dtype.name in TYPES
    if is_stack and picture.alpha is None and not metadata.rgb_extras:
        samples, layout = _as_hyperstack(samples, picture)
    else:
        samples, layout = _as_plain(samples, picture)
    options |= layout | {"software": metadata.history.encode() or None, "extratags": _tags(picture, exif)}
    with CheckedFile(path) as file:
        tifffile.imwrite(file, samples, iccprofile=picture.profile, **options)
    if exif.further:
        _append(path, exif)


def _as_hyperstack(samples: np.ndarray, picture: Picture) -> tuple[np.ndarray, dict[str, Any]]:
    stack, rgb = picture.hyperstack, picture.colour
    assert stack is not None
    samples = samples.reshape(*stack.sizes, *samples.shape[1:])
    axes = stack.axes + ("YXS" if rgb else "CYX")
    samples = samples if rgb else np.moveaxis(samples, -1, -3)
    sizes = dict.fromkeys("RTZCS", 1) | dict(zip(axes, samples.shape, strict=True))
    # ImageJ's RGB is 8-bit only, and it knows few types. It opens OME files too.
    if stack.kind == "imagej" and "R" not in axes and samples.dtype.char in ("B" if rgb else "BHhf"):
        options = imagej_options(picture.metadata, samples, prod(sizes[axis] for axis in "TZC"))
        options["metadata"]["axes"] = axes
        return samples, options
    description = ome_xml(picture.metadata, sizes, samples.dtype)
    return samples, {"description": description, "metadata": None, "ome": False}


def _as_plain(samples: np.ndarray, picture: Picture) -> tuple[np.ndarray, dict[str, Any]]:
    options: dict[str, Any] = {"ome": False}
    channels, stack, extras = picture.pixels.shape[1], picture.hyperstack, picture.metadata.rgb_extras
    if samples.shape[-1] == 1:
        samples = samples[..., 0]
    elif extras:
        options |= {"planarconfig": "contig", "photometric": "rgb"}
        options["extrasamples"] = [*extras[: channels - 3], *["unassalpha"] * (picture.alpha is not None)]
    else:
        unspecified = ["unspecified"] * (0 if picture.colour else channels - 1)
        options["planarconfig"] = "contig"
        options["extrasamples"] = unspecified + ["unassalpha"] * (picture.alpha is not None)
    if samples.shape[-1] == 1:  # tifffile's shape notes would take that width for a channel axis
        options["metadata"] = None
    elif stack and len(samples) > 1:
        options["metadata"] = {"axes": stack.axes + "YXS"[: samples.ndim - 1]}
        return samples.reshape(*stack.sizes, *samples.shape[1:]), options
    if caption := picture.metadata.exif.main.get(DESCRIPTION):
        options |= {"description": caption[1] if caption[0] == ASCII else None, "metadata": None}
    return samples[0] if len(samples) == 1 else samples, options


def _tags(picture: Picture, exif: Exif) -> list[tuple[Any, ...]]:
    """As tifffile's extra tags. Those that point to EXIF's directories are filled in later."""
    metadata = picture.metadata
    tags = geo_tags(metadata.geo, *metadata.grid)
    for code, (kind, value) in exif.main.items():
        values = value if isinstance(value, tuple | bytes) else (value,)
        if kind == RATIONAL:
            parts = [int(part) for one in values for part in (one.numerator, one.denominator)]
            tags.append((code, kind, len(values), parts, True))
        elif code not in (DESCRIPTION, SOFTWARE) and (kind <= LONG or kind == _UNDEFINED):
            tags.append((code, kind, len(values), values, True))
    if xmp := metadata.xmp:
        tags.append((XMP, "B", len(xmp), xmp, True))
    if iptc := metadata.iptc + bytes(-len(metadata.iptc) % 4):  # by custom, its bytes are declared as words
        tags.append((IPTC, LONG, len(iptc) // 4, iptc, True))
    return tags + [(name, LONG, 1, 8, True) for code, name in _POINTERS.items() if code in exif.further]


def _append(path: Path, exif: Exif) -> None:
    """Add EXIF's further directories, which tifffile does not write."""
    import tifffile

    with tifffile.TiffFile(path) as written:
        entries = {tag.code: tag.offset for tag in written.pages.first.tags}
    with path.open("rb+") as file:
        end = file.seek(0, 2)
        content, starts = exif.directories(end + end % 2)
        file.write(bytes(end % 2) + content)
        for code, start in starts.items():
            file.seek(entries[code] + 8)  # past the code, the type and the count
            file.write(struct.pack("<I", start))
