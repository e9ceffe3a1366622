"""A picture's pixels, and what it takes to write them back as they came."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import DTypeLike

from gsnr.errors import InputError
from gsnr.files.samples import store_floats, to_floats

ORIENTATION_TAG = 274


@dataclass(frozen=True)
class Hyperstack:
    """How an ImageJ or OME file arranges its pages, such as axes "TZ" of sizes (5, 12)."""

    kind: str
    axes: str
    sizes: tuple[int, ...]
    rgb: bool


@dataclass(frozen=True, eq=False)
class Picture:
    """Upright pixels of shape (pages, C, H, W). An integer file's full range is 0..1."""

    pixels: np.ndarray
    dtype: np.dtype = field(default_factory=lambda: np.dtype(np.float32))
    """The type that the file stores."""
    alpha: np.ndarray | None = None
    """Shape (pages, 1, H, W), scaled as the pixels are. The pixels are not multiplied by it."""
    icc_profile: bytes | None = None
    hyperstack: Hyperstack | None = None

    def __post_init__(self) -> None:
        if self.pixels.ndim != 4 or self.pixels.dtype.kind not in "fc":
            raise InputError(
                f"pixels are {self.pixels.dtype} of shape {self.pixels.shape}; "
                "give floats of shape (pages, C, H, W)"
            )

    @classmethod
    def from_samples(
        cls,
        samples: np.ndarray,
        *,
        has_alpha: bool = False,
        icc_profile: bytes | None = None,
        orientation: int = 1,
        hyperstack: Hyperstack | None = None,
    ) -> Picture:
        """From a file's numbers, of shape (pages, H, W, samples) with any alpha last."""
        planes = upright(np.moveaxis(samples, -1, 1), orientation)
        return cls(
            pixels=to_floats(planes[:, :-1] if has_alpha else planes),
            dtype=np.dtype(np.uint8) if samples.dtype == bool else samples.dtype.newbyteorder("="),
            alpha=to_floats(planes[:, -1:]) if has_alpha else None,
            icc_profile=icc_profile or None,
            hyperstack=hyperstack,
        )

    def to_samples(self, dtype: DTypeLike) -> np.ndarray:
        """The inverse of `from_samples`, for real pixels."""
        pages, channels, height, width = self.pixels.shape
        samples = np.empty((pages, height, width, channels + (self.alpha is not None)), dtype)
        planes = np.moveaxis(samples, -1, 1)
        store_floats(self.pixels, planes[:, :channels])
        if self.alpha is not None:
            store_floats(self.alpha, planes[:, channels:])
        return samples

    def with_pixels(self, pixels: np.ndarray) -> Picture:
        """The picture for a result, which may have another size or number of channels."""
        result = Picture(pixels, self.dtype)
        same_pages, same_channels = (pixels.shape[axis] == self.pixels.shape[axis] for axis in (0, 1))
        if self.alpha is not None and not same_pages:
            raise InputError(f"the alpha has {len(self.alpha)} pages, not {len(pixels)}; give every page")
        return replace(
            result,
            alpha=None if self.alpha is None else _resized(self.alpha, *pixels.shape[2:]),
            icc_profile=self.icc_profile if same_channels else None,
            hyperstack=self.hyperstack if same_pages else None,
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


def _resized(alpha: np.ndarray, height: int, width: int) -> np.ndarray:
    if alpha.shape[2:] == (height, width):
        return alpha
    from PIL import Image

    # Bilinear weights are positive, so the opacity stays within its range.
    pages = [
        Image.fromarray(page[0].astype(np.float32)).resize((width, height), Image.Resampling.BILINEAR)
        for page in alpha
    ]
    return np.stack([np.asarray(page) for page in pages])[:, None]
