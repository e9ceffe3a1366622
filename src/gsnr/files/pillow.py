"""The 8-bit formats that Pillow handles: JPEG, BMP, WebP, GIF and most PNG files."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np

from gsnr.files.atomic import CheckedFile
from gsnr.files.colour_tags import encoding_of_tags
from gsnr.files.failures import damaged
from gsnr.files.jpeg import quantisation_of
from gsnr.files.jpeg_damage import check_jpeg
from gsnr.files.limits import MAX_PIXELS, check_size, too_many_pixels
from gsnr.files.picture import ORIENTATION_TAG, Picture
from gsnr.files.pillow_metadata import exif_value, metadata_of_image, save_options
from gsnr.files.tags import names_a_camera

if TYPE_CHECKING:
    from PIL import Image

_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    # Chroma subsampling would throw away the colour detail that was just restored.
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"lossless": True, "exact": True},
    "BMP": {},
}
# A JPEG spends at least one bit on each block of 8×8 pixels.
_JPEG_PIXELS_PER_BYTE = 512
_LIMIT_LOCK = Lock()


@contextmanager
def _our_size_limit(path: Path) -> Iterator[None]:
    """Pillow's own limit is process-wide, and below what a phone's 200-megapixel camera writes."""
    from PIL import Image

    with _LIMIT_LOCK, warnings.catch_warnings(action="ignore"):  # of its size, or of faults in its EXIF
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2  # it refuses at twice this
        try:
            yield
        except Image.DecompressionBombError as error:
            raise too_many_pixels(path) from error
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


def open_image(path: Path, format_name: str, content: bytes | None = None) -> Image.Image:
    """Read the header only, of the file or of a `content` that stands for it."""
    from PIL import Image

    with _our_size_limit(path):
        return Image.open(path if content is None else BytesIO(content), formats=[format_name])


def read_with_pillow(path: Path, format_name: str, colour_tags: dict[bytes, bytes] | None = None) -> Picture:
    with open_image(path, format_name) as image:
        is_jpeg = format_name == "JPEG"
        # A JPEG's further frames are previews, depth maps and gain maps.
        pages = 1 if is_jpeg else getattr(image, "n_frames", 1)
        check_size(path, image.height, image.width, pages * (1 if image.mode in ("1", "L") else 3))
        # The decoder would paint the missing part grey without a word.
        if is_jpeg and image.height * image.width > _JPEG_PIXELS_PER_BYTE * path.stat().st_size:
            raise damaged(path, f"too short for {image.height}x{image.width} pixels")
        profile = image.info.get("icc_profile")
        encoding = "srgb" if colour_tags is None else encoding_of_tags(colour_tags)
        frames = []
        for page in range(pages):
            image.seek(page)
            frames.append(_shown(image, profile))
        if is_jpeg:
            check_jpeg(path, image, partial(open_image, path, format_name))
        if image.mode in ("P", "PA") or format_name == "GIF":
            frames = _without_unused_colour(frames, profile)
        samples, metadata = np.stack(frames), metadata_of_image(image, colour_tags or {})
        return Picture.from_samples(
            samples,
            has_alpha=samples.shape[-1] in (2, 4),
            icc_profile=None if image.mode == "CMYK" else profile,
            orientation=exif_value(image, ORIENTATION_TAG, 1),
            metadata=metadata,
            encoding=encoding,
            from_camera=names_a_camera(metadata.exif),
            jpeg=quantisation_of(image) if is_jpeg else None,
        )


def cmyk_to_rgb(image: Image.Image, profile: bytes | None) -> np.ndarray:
    """sRGB samples, through the press profile where the file has one."""
    if not profile:
        return np.asarray(image.convert("RGB"))
    from PIL import ImageCms

    srgb = ImageCms.createProfile("sRGB")
    return np.asarray(ImageCms.profileToProfile(image, BytesIO(profile), srgb, outputMode="RGB"))


def write_with_pillow(path: Path, samples: np.ndarray, picture: Picture, format_name: str) -> None:
    from PIL import Image

    page = samples[0]
    image = Image.fromarray(page[..., 0] if page.shape[-1] == 1 else page)
    with CheckedFile(path) as file:
        image.save(file, format_name, **save_options(picture), **_SAVE_OPTIONS[format_name])


def _shown(image: Image.Image, profile: bytes | None) -> np.ndarray:
    if image.mode == "CMYK":
        return cmyk_to_rgb(image, profile)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        mode += "A"
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))


def _without_unused_colour(frames: list[np.ndarray], profile: bytes | None) -> list[np.ndarray]:
    """A palette of greys is a grey picture, unless an RGB profile says what the greys mean."""
    if profile or any((frame[..., :3] != frame[..., :1]).any() for frame in frames if frame.shape[-1] > 2):
        return frames
    return [frame[..., ::3] if frame.shape[-1] > 2 else frame for frame in frames]
