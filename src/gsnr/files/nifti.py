"""NIfTI volumes, through nibabel. The file's i, j and k run along X, Y and Z, and its fourth axis is time."""

import gzip
from contextlib import nullcontext
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from gsnr.errors import InputError, import_extra
from gsnr.files.atomic import CheckedFile
from gsnr.files.hyperstack import NANOMETRES, Hyperstack
from gsnr.files.limits import check_size
from gsnr.files.metadata import Metadata
from gsnr.files.picture import Picture

# The size of the header in either version and byte order; or gzip, in which they often come.
SIGNATURE = rb"\x5c\x01\0\0|\0\0\x01\x5c|\x1c\x02\0\0|\0\0\x02\x1c|\x1f\x8b"


def read_nifti(path: Path) -> Picture:
    nibabel = import_extra("nibabel", "nifti")
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    # nibabel's own loader goes by the name, which a file that is still being saved does not have.
    with gzip.open(path) if packed else path.open("rb") as stream:
        second = nibabel.Nifti2Header.may_contain_header(stream.read(nibabel.Nifti2Header.sizeof_hdr))
        stream.seek(0)
        return _picture(path, (nibabel.Nifti2Image if second else nibabel.Nifti1Image).from_stream(stream))


def _picture(path: Path, image: Any) -> Picture:
    sizes: tuple[int, ...] = (*image.shape, 1, 1, 1, 1)
    width, height, depth, times, channels, *more = sizes
    if prod(more) > 1 or image.get_data_dtype().kind not in "iufc":
        raise InputError(f"{path} holds {image.get_data_dtype()} of shape {image.shape}; save plain volumes")
    check_size(path, height, width, depth * times * channels)
    values = np.asarray(image.dataobj).reshape(width, height, depth, times, channels)
    if values.dtype.itemsize > image.get_data_dtype().itemsize and values.dtype.kind == "f":
        values = values.astype(np.float32)  # integers with a slope, which need no more
    spacing = {
        axis: float(length)
        for axis, length in zip("XYZ", image.header.get_zooms(), strict=False)
        if length > 0
    }
    unit = image.header.get_xyzt_units()[0]
    stack = Hyperstack("nifti", "TZ", (times, depth), spacing, unit, carried={"header": image.header})
    samples = values.transpose(3, 2, 1, 0, 4).reshape(-1, height, width, channels)
    return Picture.from_samples(samples, metadata=Metadata(stack), colour=False)


def write_nifti(path: Path, samples: np.ndarray, picture: Picture, compress: bool = False) -> None:
    """With the header that the picture came with, its voxels rescaled about the same field."""
    nibabel = import_extra("nibabel", "nifti")
    stack = picture.hyperstack or Hyperstack("plain", "Z", (len(samples),))
    values = samples.reshape(*stack.sizes, *samples.shape[1:])
    values = (
        np.moveaxis(values, stack.axes.index("Z"), -4) if "Z" in stack.axes else values[..., None, :, :, :]
    )
    values = values.reshape(-1, *values.shape[-4:]).transpose(3, 2, 1, 0, 4)
    values = values if values.shape[4] > 1 else values[..., 0] if values.shape[3] > 1 else values[..., 0, 0]
    lengths = np.array([stack.spacing.get(axis, 1.0) for axis in "XYZ"])
    if (header := stack.carried.get("header")) is None:
        known = stack.unit in NANOMETRES
        lengths *= NANOMETRES[stack.unit] / 1e3 if known else 1
        image = nibabel.Nifti1Image(values, np.diag([*lengths, 1]), dtype=values.dtype)
        image.header.set_xyzt_units("micron" if known else "unknown")
    else:
        ratios = lengths / [old or 1 for old in (*header.get_zooms(), 1, 1)[:3]]
        corner = [picture.metadata.corner.get(axis, 0) for axis in "XYZ"]
        finer = nibabel.affines.from_matvec(np.diag(ratios), (ratios - 1) / 2 + corner)
        kind = nibabel.Nifti2Image if isinstance(header, nibabel.Nifti2Header) else nibabel.Nifti1Image
        image = kind(values, header.get_best_affine() @ finer, header, dtype=values.dtype)
        # Both frames keep their codes, which say what space they are in.
        image.set_qform(header.get_qform() @ finer, int(header["qform_code"]))
        image.set_sform(header.get_sform() @ finer, int(header["sform_code"]))
    if history := picture.metadata.history:
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", history.encode()))
    with (
        CheckedFile(path) as file,
        gzip.GzipFile("", "wb", 1, file, 0) if compress else nullcontext(file) as stream,
    ):
        stream.write(image.to_bytes())
