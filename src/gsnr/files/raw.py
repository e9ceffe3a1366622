"""Camera RAW files: a balanced Bayer mosaic in, and the way from demosaiced camera colours to sRGB."""

import os
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gsnr.errors import InputError, import_extra
from gsnr.files.dng import black_pattern, dng_tags, neutral
from gsnr.files.exif import ARTIST, ASCII, INTEROPERABILITY, PHOTO, RATIONAL, SHORT, Exif, Tags, read_exif
from gsnr.files.failures import reading
from gsnr.files.limits import check_size
from gsnr.files.metadata import Metadata
from gsnr.files.picture import Picture, resized, upright
from gsnr.files.raw_levels import equalise_greens, saturation_level
from gsnr.files.tags import EXPOSURE_TAGS

RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef", ".mos", ".mrw"}
    | {".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"}
)

_XYZ_FROM_SRGB = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
_ORIENTATION_OF_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)  # LibRaw's code as an EXIF orientation
_COLOUR_SPACE = 40961
_BAND_ROWS = 128
_STDERR_LOCK = threading.Lock()


@dataclass(frozen=True, eq=False)
class Raw:
    mosaic: np.ndarray
    """H×W float32, as the sensor lies: linear, black at 0, white at 1, with neutral greys."""
    pattern: str
    """The colours of the top-left 2×2 pixels, row by row."""
    srgb_from_camera: np.ndarray
    orientation: int
    gains: tuple[float, ...] = (1.0, 1.0, 1.0)
    """The white balance that red, green and blue were multiplied by. The least is 1."""
    counts_per_unit: tuple[float, ...] = (1.0, 1.0, 1.0)
    """For red, green and blue: the sensor's counts above black that 1 in `mosaic` stands for."""
    black: tuple[float, ...] = (0.0, 0.0, 0.0)
    """For red, green and blue: the count that 0 in `mosaic` stands for."""
    pixel_aspect: float = 1.0
    """A pixel's width over its height."""
    metadata: Metadata = field(default_factory=Metadata)

    def develop(self, rgb: np.ndarray) -> Picture:
        """An upright 16-bit sRGB picture of square pixels, from the demosaiced mosaic (3, H, W)."""
        if rgb.ndim != 3 or len(rgb) != 3:
            raise InputError(f"cannot develop an array of shape {rgb.shape}; give one of shape (3, H, W)")
        if rgb.shape[1:] != self.mosaic.shape:
            raise InputError(
                f"cannot develop an array of shape {rgb.shape}; the mosaic's is {self.mosaic.shape}"
            )
        rgb, blown = upright(rgb, self.orientation), upright(_blown(self.mosaic), self.orientation)
        pixels = np.empty((1, *rgb.shape), np.float32)
        for top in range(0, rgb.shape[1], _BAND_ROWS):
            rows = slice(top, top + _BAND_ROWS)
            # Overshoot beside a clipped highlight would tint it once the matrix mixes the channels.
            camera = np.minimum(rgb[:, rows], 1)
            camera = np.where(blown[rows], camera.max(0), camera)
            linear = np.tensordot(self.srgb_from_camera, camera, 1).clip(0, 1)
            pixels[0, :, rows] = np.where(
                linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055
            )
        # As LibRaw does, stretch the side whose pixels are longer.
        stretch = max(1 / self.pixel_aspect, 1), max(self.pixel_aspect, 1)
        stretch = stretch[::-1] if self.orientation > 4 else stretch
        height, width = (int(side * by + 0.5) for side, by in zip(rgb.shape[1:], stretch, strict=True))
        picture = Picture(
            pixels, np.dtype(np.uint16), metadata=self.metadata, encoding="srgb", from_camera=True
        )
        return picture.with_pixels(resized(pixels, height, width))


def _blown(mosaic: np.ndarray) -> np.ndarray:
    """The pixels of every 2×2 block in which all colours are saturated, so that no hue was measured."""
    full = mosaic >= 1
    blocks = np.pad(full[:-1, :-1] & full[:-1, 1:] & full[1:, :-1] & full[1:, 1:], 1)
    return blocks[:-1, :-1] | blocks[:-1, 1:] | blocks[1:, :-1] | blocks[1:, 1:]


def is_raw(path: str | Path) -> bool:
    return Path(path).suffix.lower() in RAW_SUFFIXES


def read_raw(path: str | Path) -> Raw:
    path = Path(path)
    rawpy = import_extra("rawpy", "raw")
    with reading(path), rawpy.imread(str(path)) as raw:
        check_size(path, raw.sizes.raw_height, raw.sizes.raw_width)
        _unpack_quietly(raw)
        colours = _bayer_colours(path, raw)
        tags, counts = dng_tags(path), raw.raw_image_visible
        gains, black = _gains(raw, neutral(tags)), np.array(raw.black_level_per_channel, float)
        white = _white(raw, colours)
        counts_per_unit = (white - black) / gains
        return Raw(
            mosaic=_balanced(counts, colours, black, black_pattern(tags), white, counts_per_unit),
            pattern="".join("RGBG"[colour] for colour in colours.flat),
            srgb_from_camera=_srgb_from_camera(path, raw).astype(np.float32),
            orientation=_ORIENTATION_OF_FLIP[raw.sizes.flip],
            gains=tuple(gains[:3].tolist()),
            counts_per_unit=tuple(counts_per_unit[:3].tolist()),
            black=tuple(black[:3].tolist()),
            pixel_aspect=raw.sizes.pixel_aspect,
            metadata=Metadata(exif=_exif(path, raw)),
        )


def _exif(path: Path, raw: Any) -> Exif:
    """The file's own if it is laid out as TIFF, as most are, and otherwise what LibRaw found of the shot."""
    with path.open("rb") as file:
        exif = read_exif(file)
    shot = raw.other
    values = shot.shutter_speed, shot.aperture, min(int(shot.iso_speed), 2**16 - 1), shot.focal_length
    photo: Tags = {
        code: (SHORT if isinstance(value, int) else RATIONAL, value)
        for code, value in zip(EXPOSURE_TAGS, values, strict=True)
        if 0 < value < 2**16
    }
    photo |= exif.further.get(PHOTO, {}) | {_COLOUR_SPACE: (SHORT, 1)}  # sRGB, whatever the camera was set to
    artist: Tags = {ARTIST: (ASCII, shot.artist.encode())} if shot.artist else {}
    further = {group: tags for group, tags in exif.further.items() if group != INTEROPERABILITY}
    return Exif(artist | exif.main, further | {PHOTO: photo})


def _unpack_quietly(raw: Any) -> None:
    """LibRaw prints a line of its own about a damaged file, besides raising, and has no switch for it."""
    with _STDERR_LOCK, open(os.devnull, "wb") as sink, open(os.dup(2), "wb") as stderr:
        try:
            os.dup2(sink.fileno(), 2)
            raw.unpack()
        finally:
            os.dup2(stderr.fileno(), 2)


def _bayer_colours(path: Path, raw: Any) -> np.ndarray:
    """LibRaw's colour numbers (0 R, 1 G, 2 B, 3 G) in the top-left 2×2 of the visible area."""
    tile = raw.raw_pattern
    if tile is None:
        layout = "full-colour pixels (linear DNG, sRAW or Foveon)"
    elif len(tile) != 2:
        layout = {1: "a monochrome sensor", 6: "an X-Trans mosaic"}.get(len(tile), "an unusual mosaic")
    else:
        # The tile is given for the whole sensor, margins included.
        colours = np.roll(tile, (-raw.sizes.top_margin, -raw.sizes.left_margin), (0, 1))
        pattern = "".join(chr(raw.color_desc[colour]) for colour in colours.flat)
        if pattern in ("RGGB", "BGGR", "GRBG", "GBRG"):
            return colours
        layout = f"a {pattern} mosaic"
    raise InputError(f"{path} has {layout}, not a Bayer mosaic; develop it to TIFF in a RAW converter")


def _gains(raw: Any, white: np.ndarray | None) -> np.ndarray:
    as_shot = raw.camera_whitebalance
    if white is not None and not min(as_shot[:3]) > 0:
        as_shot = [*1 / white, 0]
    gains = np.array(as_shot if min(as_shot[:3]) > 0 else raw.daylight_whitebalance)
    gains[3] = gains[3] or gains[1]
    return gains / gains.min()


def _white(raw: Any, colours: np.ndarray) -> float:
    """Many sensors saturate below the format's white level.

    rawpy's `camera_white_level_per_channel` does not say where: it is only the end of the linear range.
    """
    black = max(raw.black_level_per_channel)
    sites = [raw.raw_image_visible[row::2, column::2] for row, column in np.ndindex(2, 2)]
    return saturation_level(sites, np.flatnonzero(colours % 2).tolist(), black, raw.white_level)


def _balanced(
    counts: np.ndarray,
    colours: np.ndarray,
    black: np.ndarray,
    pattern: np.ndarray,
    white: float,
    counts_per_unit: np.ndarray,
) -> np.ndarray:
    mosaic = counts.astype(np.float32)
    for (row, column), level in np.ndenumerate(pattern):
        mosaic[row :: pattern.shape[0], column :: pattern.shape[1]] -= level
    for (row, column), colour in np.ndenumerate(colours):
        site = mosaic[row::2, column::2]
        site -= black[colour]
        site /= counts_per_unit[colour]
    equalise_greens(mosaic, 1 - colours[0, 0] % 2)
    mosaic[counts >= white] = 1
    # One ceiling for all colours keeps blown highlights white. Noise below black stays, to average to zero.
    return np.minimum(mosaic, 1, out=mosaic)


def _srgb_from_camera(path: Path, raw: Any) -> np.ndarray:
    """As LibRaw chooses: a DNG's own matrix, and for other files the one measured for the camera."""
    embedded, camera_from_xyz = raw.color_matrix[:, :3], raw.rgb_xyz_matrix[:3]
    if embedded.any() and (path.suffix.lower() == ".dng" or not camera_from_xyz.any()):
        return embedded
    if not camera_from_xyz.any():
        raise InputError(f"the colours of the camera behind {path} are unknown; convert the file to DNG")
    camera_from_srgb = camera_from_xyz @ _XYZ_FROM_SRGB
    # Rows that sum to one map white to white, since the mosaic is already balanced.
    return np.linalg.inv(camera_from_srgb / camera_from_srgb.sum(axis=1, keepdims=True))
