"""Reads TIFF files: every axis other than height, width and channels becomes pages."""

from dataclasses import replace
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from gsnr.errors import InputError
from gsnr.files.jpeg import Quantisation, quantisation_of
from gsnr.files.limits import check_size
from gsnr.files.picture import ORIENTATION_TAG, Picture
from gsnr.files.pillow import cmyk_to_rgb
from gsnr.files.samples import store_floats
from gsnr.files.tags import EXPOSURE_TAGS
from gsnr.files.tiff_damage import check_directories, check_pixels
from gsnr.files.tiff_metadata import metadata_of, page_axes
from gsnr.files.tiff_sets import check_members, open_tiff

_PREMULTIPLIED, _STRAIGHT = 1, 2  # values of the ExtraSamples tag
_CORELS_STRAIGHT = 999  # which libtiff accepts too
_BESIDE_A_SLIDE = ("thumbnail", "label", "macro", "overview", "map", "label image", "macro image")


def read_tiff(path: Path) -> Picture:
    import tifffile

    with open_tiff(path) as file:
        check_directories(path, file)
        parts = _full_size_series(path, file)
        first, page = parts[0], parts[0].keyframe
        height, width = page.imagelength, page.imagewidth
        check_size(path, height, width, sum(prod(part.shape) for part in parts) // max(1, height * width))
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            name = getattr(page.compression, "name", page.compression)
            raise InputError(f"{path} uses the compression {name}, which has no decoder; save it with LZW")
        check_members(path, file, parts)
        check_pixels(path, file, parts)
        stacks = [_as_pages(part) for part in parts]
        samples = stacks[0] if len(stacks) == 1 else np.concatenate(stacks)
        alpha_kind = page.extrasamples[-1] if page.extrasamples and "C" not in first.axes else 0
        has_alpha = alpha_kind in (_PREMULTIPLIED, _STRAIGHT, _CORELS_STRAIGHT)
        samples = _shown(path, samples, page, has_alpha)
        if not has_alpha and (opacity := _mask(path, file, samples)) is not None:
            samples, has_alpha = np.concatenate([samples, opacity], axis=-1), True
        metadata = metadata_of(file, parts)
        picture = Picture.from_samples(
            samples,
            has_alpha=has_alpha,
            icc_profile=None if page.photometric == tifffile.PHOTOMETRIC.SEPARATED else page.iccprofile,
            orientation=page.tags.valueof(ORIENTATION_TAG, 1),
            metadata=metadata if samples.shape[-1] > 3 + has_alpha else replace(metadata, rgb_extras=()),
            colour=_is_colour(first),
            from_camera=_has_exposure(page),
            jpeg=_quantisation(page),
            white=None if _has_palette(page) else _packed_white(page),
        )
    if alpha_kind == _PREMULTIPLIED and picture.alpha is not None:
        np.divide(picture.pixels, picture.alpha, out=picture.pixels, where=picture.alpha > 0)
    return picture


def _full_size_series(path: Path, file: Any) -> list[Any]:
    """Everything but thumbnails, masks, a slide's label and the lower levels of a pyramid."""
    pictures = [
        series
        for index, series in enumerate(file.series)
        if not series.keyframe.is_mask and not (index and series.name.lower() in _BESIDE_A_SLIDE)
    ]
    # tifffile takes any page of half the size for a level, but one in strips may be another picture.
    levels = [
        level
        for series in pictures
        for level in series.levels
        if level is series.levels[0]
        or (
            series.kind in ("generic", "shaped") and not (level.keyframe.is_tiled or level.keyframe.is_subifd)
        )
    ]
    parts = [level for level in levels if not level.keyframe.is_reduced] or [file.series[0]]
    if len({(part.keyframe.shape, part.dtype, part.keyframe.photometric) for part in parts}) > 1:
        raise InputError(f"the pages of {path} differ in size or type; save each kind as a file of its own")
    return parts


def _mask(path: Path, file: Any, samples: np.ndarray) -> np.ndarray | None:
    """The opacity of `samples`, in their type, if each page has a mask page and that hides something."""
    masks = [series for series in file.series if series.keyframe.is_mask]
    masks = [series for series in masks if series.keyframe.shape == samples.shape[1:3]]
    if sum(series.size for series in masks) != samples[..., 0].size:
        return None
    check_pixels(path, file, masks)
    shown = np.concatenate([_as_pages(series) for series in masks]) != 0
    if shown.all():
        return None
    opacity = np.empty(shown.shape, samples.dtype)
    if opacity.dtype == bool:
        return shown
    store_floats(shown[..., 0], opacity[..., 0])
    return opacity


def _as_pages(series: Any) -> np.ndarray:
    inner = [series.axes.index(axis) for axis in "YXCS" if axis in series.axes]
    array = series.asarray().transpose(*page_axes(series), *inner)
    height, width, *channels = array.shape[-len(inner) :]
    return array.reshape(-1, height, width, prod(channels))


def _has_palette(page: Any) -> bool:
    """A microscope's palette only tints the display: the indices are the measured intensities."""
    return _model(page) == "PALETTE" and not (page.parent.is_imagej or page.parent.is_ome)


def _model(page: Any) -> str:
    return getattr(page.photometric, "name", str(page.photometric))


def _is_colour(series: Any) -> bool:
    page = series.keyframe
    has_channel_axis = dict(zip(series.axes, series.shape, strict=True)).get("C", 1) > 1
    return not has_channel_axis and (_model(page) in ("RGB", "YCBCR", "SEPARATED") or _has_palette(page))


def _has_exposure(page: Any) -> bool:
    """A maker's name is not enough here, since scanners and microscopes write theirs too."""
    exif = page.tags.valueof("ExifTag")
    return isinstance(exif, dict) and not exif.keys().isdisjoint(EXPOSURE_TAGS.values())


def _packed_white(page: Any) -> int | None:
    """The largest count, if the samples have fewer bits than their type."""
    packed = page.dtype.kind == "u" and page.bitspersample in range(2, 8 * page.dtype.itemsize)
    return 2**page.bitspersample - 1 if packed else None


def _quantisation(page: Any) -> Quantisation | None:
    """From the first strip or tile, which is a JPEG file but for the tables that all of them share."""
    from PIL.JpegImagePlugin import JpegImageFile

    if getattr(page.compression, "name", None) != "JPEG":
        return None
    page.parent.filehandle.seek(page.dataoffsets[0])
    stream = page.parent.filehandle.read(page.databytecounts[0])
    if page.jpegtables:
        stream = page.jpegtables[:-2] + stream[2:]  # without the one's end marker and the other's start
    try:
        found = quantisation_of(JpegImageFile(BytesIO(stream)))
    except SyntaxError, OSError:  # 12-bit JPEG, which Pillow does not parse
        return None
    if found is None or len(found.tables) != page.samplesperpixel:
        return None
    return replace(found, ycbcr=found.ycbcr and _model(page) != "RGB")


def _shown(path: Path, samples: np.ndarray, page: Any, has_alpha: bool) -> np.ndarray:
    """Grey, RGB or plain channels that span their type, whatever the file's colour model."""
    model = _model(page)
    if _has_palette(page):
        return _looked_up(samples, page.colormap)
    if model == "SEPARATED" and samples.dtype == np.uint8 and samples.shape[-1] == 4:
        from PIL import Image

        size = (page.imagewidth, page.imagelength)
        inks = (Image.frombytes("CMYK", size, sheet.tobytes()) for sheet in samples)
        return np.stack([cmyk_to_rgb(ink, page.iccprofile) for ink in inks])
    plain = model in ("MINISBLACK", "MINISWHITE", "RGB", "CFA", "PALETTE")
    if not plain and not (model == "YCBCR" and "JPEG" in page.compression.name):
        raise InputError(f"{path} uses the {samples.dtype} {model} colour model; convert it to RGB or grey")
    if white := _packed_white(page):
        gain = np.iinfo(samples.dtype).max / white
        samples = np.rint(samples * np.float32(gain)).astype(samples.dtype)
    if (
        model == "MINISWHITE" and not page.parent.is_imagej
    ):  # whose inverted look-up table is only for display
        grey = samples[..., :-1] if has_alpha else samples
        grey[...] = 1 - grey if samples.dtype.kind == "f" else ~grey
    return samples


def _looked_up(samples: np.ndarray, colormap: np.ndarray) -> np.ndarray:
    # Most palettes are 8-bit colours widened by 256 or 257, and some writers do not widen at all.
    if colormap.max() < 256:
        colormap = colormap.astype(np.uint8)
    elif ((colormap % 256 == 0) | (colormap % 257 == 0)).all():
        colormap = (colormap >> 8).astype(np.uint8)
    if (colormap == colormap[0]).all():
        colormap = colormap[:1]
    colours = colormap.T.take(samples[..., 0], axis=0)
    return np.concatenate([colours, samples[..., 1:]], axis=-1) if samples.shape[-1] > 1 else colours
