"""A blur kernel from a file or from its name."""

from typing import NamedTuple

import numpy as np

from gsnr.errors import InputError
from gsnr.files.arrays import is_drawing, read_array
from gsnr.files.reader import read_picture
from gsnr.files.shapes import named_shape


class Kernels(NamedTuple):
    each: list[np.ndarray]  # one for all channels, or one for each
    voxel: tuple[float, ...] = ()  # as `Hyperstack.voxel`


def read_kernels(spec: str) -> Kernels:
    """As `read_kernel`, but a stack is a 3-D kernel with z first, and a hyperstack has one a channel."""
    picture = read_picture(spec) if is_drawing(spec) else None
    if picture is None or (len(picture.pixels) == 1 and (picture.colour or picture.pixels.shape[1] == 1)):
        return Kernels([read_kernel(spec, 3)])
    volumes = picture.volumes()
    if len(volumes) > 1:
        raise InputError(
            f"the PSF {spec} has {len(picture.pixels)} pages that are not one z-stack; save a single one"
        )
    if picture.colour and (volumes != volumes[:, :1]).any():
        raise InputError(f"{spec} is in colour; save it as a grey picture")
    # A signed type's zero maps to mid-grey, which would put a pedestal under a kernel.
    values = picture.to_counts(volumes[0, : 1 if picture.colour else None])
    return Kernels(
        [_checked(spec, one, 3) for one in values], picture.hyperstack.voxel if picture.hyperstack else ()
    )


def read_kernel(spec: str, dimensions: int = 2) -> np.ndarray:
    """A float64 kernel of up to these `dimensions`: a file's as stored, or a shape such as `disc:4`."""
    shape = named_shape(str(spec))
    return _checked(spec, read_array(spec), dimensions) if shape is None else shape


def _checked(spec: str, kernel: np.ndarray, dimensions: int) -> np.ndarray:
    if kernel.ndim > 2:
        kernel = kernel.squeeze()
    coloured = kernel.ndim == 3 and kernel.shape[2] <= 4 < min(kernel.shape[:2])
    if kernel.ndim > dimensions or coloured or np.iscomplexobj(kernel):
        raise InputError(
            f"the kernel {spec} is {kernel.dtype} of shape {kernel.shape}; "
            f"give a real 2-D one{', or a 3-D one with z first' * (dimensions == 3)}"
        )
    if not np.isfinite(kernel).all():
        raise InputError(f"the kernel {spec} holds NaN or infinity; replace them with numbers")
    return np.atleast_2d(kernel).astype(np.float64)
