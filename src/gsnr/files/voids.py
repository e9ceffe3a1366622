"""The pixels that a map marks with a value for no data, such as −9999. They are neither used nor restored."""

from dataclasses import replace

import numpy as np

from gsnr.files.alpha import bled
from gsnr.files.geotiff import no_data
from gsnr.files.picture import Picture
from gsnr.files.samples import nearest


def voids_of(picture: Picture) -> np.ndarray | None:
    """Shaped as its pixels, or None if it has none."""
    if (mark := no_data(picture.metadata.geo)) is None:
        return None
    counts = picture.to_counts(picture.pixels)
    if picture.dtype.kind == "f":  # the mark is text, often rounded
        voids = np.isclose(counts, np.float64(mark), rtol=1e-6, atol=0, equal_nan=True)
    else:
        voids = np.rint(counts) == mark
    return voids if voids.any() else None


def bridged(picture: Picture, voids: np.ndarray) -> Picture:
    """With the values around the `voids` spread into them, so that their edges do not ring."""
    known = replace(picture, pixels=np.where(voids, 0, picture.pixels), alpha=(~voids).astype(np.float32))
    return replace(bled(known), alpha=picture.alpha)


def with_voids(result: Picture, voids: np.ndarray) -> Picture:
    """The `result`, marked where its input had the `voids`."""
    voids = nearest(voids, *result.pixels.shape[2:])
    limit = np.finfo(result.pixels.dtype).max
    mark = result.from_counts(np.array(no_data(result.metadata.geo))).clip(-limit, limit)
    return replace(result, pixels=np.where(voids, mark.astype(result.pixels.dtype), result.pixels))
