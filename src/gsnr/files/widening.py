"""Output types for a result that its file's own type cannot hold."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from gsnr.files.picture import Picture
from gsnr.files.samples import count_range

_NOISE_REACH = 5  # standard deviations, which a few pixels in ten million pass


def count_clipped(picture: Picture, noise: ArrayLike = 0.0) -> int:
    """How many measured values its integer type would cut off, by more than noise explains.

    None in a photograph, which is meant to end at white, and none below an unsigned type's zero, which is
    no light. `noise` is a standard deviation in the pixels' units: one number, or one for each channel.
    """
    if picture.dtype.kind not in "iu" or _is_photograph(picture):
        return 0
    scale, offset = count_range(picture.dtype)
    limits = np.iinfo(picture.dtype)
    slack = _NOISE_REACH * np.reshape(noise, (-1, 1, 1)) + 0.5 / scale
    clipped = np.count_nonzero(picture.pixels > (limits.max - offset) / scale + slack)
    if limits.min:
        clipped += np.count_nonzero(picture.pixels < (limits.min - offset) / scale - slack)
    return int(clipped)


def widened(picture: Picture, noise: ArrayLike = 0.0) -> Picture:
    """The same counts in a type that holds them, for a TIFF; `picture` itself if `count_clipped` is zero.

    8 bits become 16 if that is enough. Beyond that ImageJ has only floats. `noise` is as in `count_clipped`.
    """
    if not count_clipped(picture, noise):
        return picture
    # As the narrow type would have stored them, so that the results of a batch stay comparable.
    picture = replace(picture, white=None)
    counts = picture.to_counts(picture.pixels)
    if picture.dtype.itemsize == 1:
        wider = replace(picture, dtype=np.dtype(f"{picture.dtype.kind}2"))
        wider = replace(wider, pixels=wider.from_counts(counts))
        if not count_clipped(wider):
            return wider
    dtype = np.result_type(picture.dtype, np.float32)
    return replace(picture, pixels=counts.astype(dtype, copy=False), dtype=dtype)


def as_float(picture: Picture) -> Picture:
    """The picture in its file's own counts, to be written as float32 with no rounding or clipping.

    32-bit counts above 2²⁴ become float64, since float32 would round them.
    """
    counts = picture.to_counts(picture.pixels)
    dtype: np.dtype
    if counts.dtype.kind == "c":
        dtype = np.dtype(np.complex64)
    elif picture.dtype.kind in "iu" and picture.dtype.itemsize > 2 and np.abs(counts).max() > 2**24:
        dtype = np.dtype(np.float64)
    else:
        dtype = np.dtype(np.float32)
    return replace(picture, pixels=counts.astype(dtype, copy=False), dtype=dtype, white=None)


def _is_photograph(picture: Picture) -> bool:
    return picture.encoding == "srgb" or (picture.from_camera and picture.encoding is None)
