"""Gathers what a TIFF file's tags and descriptions say."""

from dataclasses import replace
from typing import Any

from gsnr.files.exif import DESCRIPTION, SOFTWARE, X_RESOLUTION, Y_RESOLUTION, read_exif
from gsnr.files.geotiff import read_geo
from gsnr.files.hyperstack import NANOMETRES, Hyperstack, positive
from gsnr.files.imagej import read_imagej
from gsnr.files.metadata import CENTIMETRE, Metadata, stated_resolution
from gsnr.files.ome import read_ome
from gsnr.files.xmp import cleaned_xmp

XMP, IPTC = 700, 33723
_BARE = ("generic", "uniform", "geotiff")  # tifffile's kinds of series whose description is a caption
_RGB = 2


def metadata_of(file: Any, parts: list[Any]) -> Metadata:
    """For the series of a `file` that are read as its pages."""
    first, page = parts[0], file.pages.first
    exif = read_exif(file.filehandle)
    # Readers tell a maker's format by these two, and would look for its layout in ours.
    dropped = (SOFTWARE,) if first.kind in _BARE else (SOFTWARE, DESCRIPTION)
    resolution = {}
    if X_RESOLUTION in page.tags and Y_RESOLUTION in page.tags:
        resolution = stated_resolution(page.resolution[1], page.resolution[0], page.resolutionunit)
    if first.kind not in (*_BARE, "shaped", "imagej") and first.mpp and all(map(positive, first.mpp)):
        resolution = stated_resolution(1e4 / first.mpp[1], 1e4 / first.mpp[0], CENTIMETRE)
    key = first.keyframe
    return Metadata(
        stack=_hyperstack(file, parts),
        exif=replace(exif, main={code: tag for code, tag in exif.main.items() if code not in dropped}),
        xmp=cleaned_xmp(_bytes(page, XMP)),
        iptc=_bytes(page, IPTC),
        rgb_extras=tuple(
            one if one < 3 else 0 for one in map(int, key.extrasamples) if key.photometric == _RGB
        ),
        geo=read_geo(page),
        **resolution,
    )


def _bytes(page: Any, code: int) -> bytes:
    return page.tags[code].astuple()[3] if code in page.tags else b""


def page_axes(series: Any) -> list[int]:
    """The axes that its pages run along. Positions come first, since OME stores each as an image."""
    outer = [index for index, axis in enumerate(series.axes) if axis not in "YXCS"]
    return sorted(outer, key=lambda index: series.axes[index] != "R" or series.kind == "shaped")


def _hyperstack(file: Any, parts: list[Any]) -> Hyperstack | None:
    first = parts[0]
    outer = {axis: first.shape[axis] for axis in page_axes(first)}
    axes, sizes = "".join(first.axes[axis] for axis in outer), tuple(outer.values())
    if first.kind == "imagej":
        kind, about = "imagej", read_imagej(first.keyframe)
    elif first.kind in ("ome", "mmstack", "ndtiff") or (
        first.kind != "shaped" and set(first.axes) & set("TZC")
    ):
        kind, about = "ome", _of_a_microscope(first)
        stated = read_ome(file.ome_metadata) if file.is_ome else {}
        own = about["spacing"] if first.kind != "ome" else {}  # for which tifffile guesses what is unstated
        about |= stated | {"spacing": own | stated.get("spacing", {})}
    else:
        kind, about = "plain", {}
    if len(parts) > 1:  # such as several positions on the stage
        if not (kind == "ome" or "Z" in axes) or any(part.shape != first.shape for part in parts):
            return None
        axes, sizes = "R" + axes, (len(parts), *sizes)
    if kind != "plain" and set(axes) <= set("RTZ") and len(set(axes)) == len(axes):
        return Hyperstack(kind, axes, sizes, **about)
    return Hyperstack("plain", axes, sizes, **about) if len(axes) > 1 else None


def _of_a_microscope(series: Any) -> dict[str, Any]:
    """What tifffile makes of a maker's own description, such as Micro-Manager's or Zeiss's."""
    units = series.coord_units
    spacing = {
        axis: length * NANOMETRES[unit] / 1e3
        for axis in "ZYX"
        if (length := positive(series.coord_scales.get(axis)))
        and (unit := units.get(axis, units.get("X"))) in NANOMETRES
    }
    names = [name for name in series.coords.get("C", ()) if isinstance(name, str)]
    return {"spacing": spacing, "unit": "µm", "names": tuple(map(str, names))}
