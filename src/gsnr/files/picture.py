"""A picture's pixels, and what it takes to write them back as they came."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gsnr.errors import InputError
from gsnr.files.colour_tags import profile_of_tags
from gsnr.files.hyperstack import Hyperstack
from gsnr.files.jpeg import Quantisation
from gsnr.files.metadata import Metadata
from gsnr.files.samples import count_range, store_floats, to_floats
from gsnr.files.tags import Encoding, encoding_of_profile

ORIENTATION_TAG = 274


@dataclass(frozen=True, eq=False)
class Picture:
    """Upright pixels of shape (pages, C, H, W). An integer file's full range is 0..1."""

    pixels: np.ndarray
    dtype: np.dtype = field(default_factory=lambda: np.dtype(np.float32))
    """The type that the file stores."""
    alpha: np.ndarray | None = None
    """Shape (pages, 1, H, W), scaled as the pixels are. The pixels are not multiplied by it."""
    icc_profile: bytes | None = None
    metadata: Metadata = field(default_factory=Metadata)
    colour: bool = True
    """Whether the channels are red, green and blue, and not independent. False unless there are three."""
    encoding: Encoding | None = None
    """Whether the values are coded for a display or proportional to light. None if the file does not say."""
    from_camera: bool = False
    """Whether EXIF says that a camera took it."""
    viewable: bool = False
    """Whether it is a deep PNG that is bright enough to have been made for a viewer."""
    jpeg: Quantisation | None = None
    white: int | None = None
    """The count that 1 stands for, if the file states one below its type's, as a 12-bit PGM does."""

    def __post_init__(self) -> None:
        if self.pixels.ndim != 4 or self.pixels.dtype.kind not in "fc":
            raise InputError(
                f"pixels are {self.pixels.dtype} of shape {self.pixels.shape}; "
                "give floats of shape (pages, C, H, W)"
            )
        if self.pixels.shape[1] != 3:
            object.__setattr__(self, "colour", False)

    @classmethod
    def from_samples(
        cls,
        samples: np.ndarray,
        *,
        has_alpha: bool = False,
        icc_profile: bytes | None = None,
        orientation: int = 1,
        metadata: Metadata | None = None,
        colour: bool = True,
        encoding: Encoding | None = None,
        from_camera: bool = False,
        jpeg: Quantisation | None = None,
        white: int | None = None,
    ) -> Picture:
        """From a file's numbers, of shape (pages, H, W, samples) with any alpha last.

        The other arguments are the fields, as the file lies before `orientation` is applied.
        A profile overrules `encoding`, and 8-bit colour is sRGB unless either says otherwise.
        """
        planes = upright(np.moveaxis(samples, -1, 1), orientation)
        for_display = colour and samples.dtype == np.uint8 and planes.shape[1] - has_alpha == 3
        return cls(
            pixels=to_floats(planes[:, :-1] if has_alpha else planes),
            dtype=np.dtype(np.uint8) if samples.dtype == bool else samples.dtype.newbyteorder("="),
            alpha=to_floats(planes[:, -1:]) if has_alpha else None,
            icc_profile=icc_profile or None,
            metadata=(metadata or Metadata()).upright(orientation),
            colour=colour,
            encoding=encoding_of_profile(icc_profile) or encoding or ("srgb" if for_display else None),
            from_camera=from_camera,
            jpeg=jpeg and jpeg.upright(orientation, *planes.shape[2:]),
            white=white,
        )

    @property
    def hyperstack(self) -> Hyperstack | None:
        return self.metadata.stack

    @property
    def profile(self) -> bytes | None:
        """The ICC profile that shows the same colours in a format that has no other colour tags."""
        tags = self.metadata.colour_tags
        if not tags or (self.icc_profile and b"cICP" not in tags):
            return self.icc_profile
        return profile_of_tags(tags, self.colour) or self.icc_profile

    def with_metadata(self, **fields: Any) -> Picture:
        """With these `fields` of its `Metadata` replaced."""
        return replace(self, metadata=replace(self.metadata, **fields))

    @property
    def may_be_srgb(self) -> bool:
        """Whether the values are coded for a display, or are untagged and look like those that are."""
        if self.encoding is not None:
            return self.encoding == "srgb"
        scientific = self.hyperstack and self.hyperstack.kind != "plain"
        if scientific or not (self.colour or self.from_camera or self.viewable or self.dtype == np.uint8):
            return False
        return self.dtype.kind == "u" or bool(self.pixels.real.min() > -0.2 and self.pixels.real.max() < 1.2)

    @property
    def count_scale(self) -> int:
        """The file's counts in one unit of `pixels`: 255, 65535 and so on, or 1 for floats."""
        return self.white or count_range(self.dtype)[0]

    @property
    def count_offset(self) -> int:
        """The count that 0 in `pixels` stands for. It is negative for signed types, and otherwise 0."""
        return count_range(self.dtype)[1]

    def to_counts(self, pixels: np.ndarray) -> np.ndarray:
        """The file's own numbers for these `pixels`, unrounded, in floats that are wide enough for them."""
        return self._precise(pixels) * self.count_scale + self.count_offset

    def from_counts(self, counts: np.ndarray) -> np.ndarray:
        """The pixels for these `counts`: the inverse of `to_counts`."""
        return (self._precise(counts) - self.count_offset) / self.count_scale

    def _precise(self, values: np.ndarray) -> np.ndarray:
        # In float32, 256 neighbouring counts of an int32 file would be one pixel value.
        least = np.result_type(self.dtype if self.dtype.kind in "iu" else np.float32, np.float32)
        return np.asarray(values, np.result_type(values, least))

    def to_samples(self, dtype: DTypeLike) -> np.ndarray:
        """The inverse of `from_samples`, for real pixels."""
        pages, channels, height, width = self.pixels.shape
        samples = np.empty((pages, height, width, channels + (self.alpha is not None)), dtype)
        planes = np.moveaxis(samples, -1, 1)
        store_floats(self.pixels, planes[:, :channels])
        if self.alpha is not None:
            store_floats(self.alpha, planes[:, channels:])
        return samples

    @property
    def _stack(self) -> Hyperstack:
        """Pages that nothing is said of are the slices of one volume."""
        return self.hyperstack or Hyperstack("plain", "Z", (len(self.pixels),))

    @property
    def depth(self) -> int:
        """The number of slices in each volume."""
        return dict(zip(self._stack.axes, self._stack.sizes, strict=True)).get("Z", 1)

    def volumes(self) -> np.ndarray:
        """The pixels as (volumes, C, Z, H, W)."""
        stack, page = self._stack, self.pixels.shape[1:]
        if "Z" not in stack.axes:
            return self.pixels[:, :, None]
        nested = np.moveaxis(self.pixels.reshape(*stack.sizes, *page), stack.axes.index("Z"), -3)
        return nested.reshape(-1, page[0], self.depth, *page[1:])

    def _with_volumes(self, volumes: np.ndarray) -> Picture:
        """With their slices as its pages."""
        finer = {"Z": volumes.shape[2] / self.depth}
        stack = self._stack.resampled(finer)
        others = [size for axis, size in zip(stack.axes, stack.sizes, strict=True) if axis != "Z"]
        nested = np.moveaxis(volumes.reshape(*others, *volumes.shape[1:]), -3, max(stack.axes.find("Z"), 0))
        pages = nested.reshape(-1, *nested.shape[-3:])
        same = np.broadcast_to(self.pixels[:1], (len(pages), *self.pixels.shape[1:]))
        return replace(self, pixels=same, metadata=self.metadata.resampled(finer)).with_pixels(pages)

    def cropped(self, pixels: np.ndarray, crop: Callable[[np.ndarray], np.ndarray]) -> Picture:
        """With the `pixels`, as pages or `volumes`, that `crop` has left. They lie as far apart as before."""
        alpha = None if self.alpha is None or pixels.ndim == 5 else crop(self.alpha)
        part = replace(self, alpha=None).with_pixels(pixels)
        sides = (self.depth, *self.pixels.shape[2:])[5 - pixels.ndim :]
        starts = [int(crop(np.broadcast_to(at, sides)).flat[0]) for at in np.indices(sides, sparse=True)]
        metadata = self.metadata.cropped(dict(zip("XYZ", starts[::-1], strict=False)), part.hyperstack)
        return replace(part, alpha=alpha, metadata=metadata, jpeg=self.jpeg)

    def with_pixels(self, pixels: np.ndarray) -> Picture:
        """The picture for a result, as pages or `volumes`, perhaps of another size or number of channels."""
        if pixels.ndim == 5:
            return self._with_volumes(pixels)
        result = replace(self, pixels=pixels)
        same_pages, same_channels = (pixels.shape[axis] == self.pixels.shape[axis] for axis in (0, 1))
        if self.alpha is not None and not same_pages:
            raise InputError(f"the alpha has {len(self.alpha)} pages, not {len(pixels)}; give every page")
        finer = {"Y": pixels.shape[2] / self.pixels.shape[2], "X": pixels.shape[3] / self.pixels.shape[3]}
        metadata = self.metadata.resampled(finer)
        stack = metadata.stack if same_pages else None
        if stack and not same_channels:  # only where and how it was taken still holds
            carried = {key: stack.carried[key] for key in stack.carried.keys() & {"fits", "ome"}}
            stack = replace(stack, carried=carried, wavelengths=(), names=(), display={})
        extras = metadata.rgb_extras if same_channels else ()
        return replace(
            result,
            alpha=None if self.alpha is None else resized(self.alpha, *pixels.shape[2:]),
            icc_profile=self.icc_profile if same_channels else None,
            metadata=replace(metadata, stack=stack, rgb_extras=extras),
            colour=self.colour or not same_channels,  # a mosaic's result is in colour
            jpeg=self.jpeg if pixels.shape[1:] == self.pixels.shape[1:] else None,
        )


def upright(planes: np.ndarray, orientation: int) -> np.ndarray:
    """A view of (..., H, W) as a viewer shows it, given the EXIF or TIFF orientation."""
    if orientation in (5, 6, 7, 8):
        planes = planes.swapaxes(-1, -2)
    if orientation in (2, 3, 6, 7):
        planes = planes[..., ::-1]
    if orientation in (3, 4, 7, 8):
        planes = planes[..., ::-1, :]
    return planes


def resized(planes: np.ndarray, height: int, width: int) -> np.ndarray:
    """(..., H, W) over the same field. Bilinear weights are positive, so values stay within their range."""
    if planes.shape[-2:] == (height, width):
        return planes
    from PIL import Image

    flat = planes.reshape(-1, *planes.shape[-2:]).astype(np.float32, copy=False)
    images = [Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR) for plane in flat]
    return np.stack([np.asarray(image) for image in images]).reshape(*planes.shape[:-2], height, width)
