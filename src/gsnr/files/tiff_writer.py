"""Writes TIFF files, uncompressed, as the kind of stack that was read."""

from pathlib import Path
from typing import Any

import numpy as np

from gsnr.files.atomic import CheckedFile
from gsnr.files.picture import Picture
from gsnr.files.tiff_metadata import described


def write_tiff(path: Path, samples: np.ndarray, picture: Picture) -> None:
    import tifffile

    channels, stack, rgb = picture.pixels.shape[1], picture.hyperstack, picture.colour
    options: dict[str, Any] = {"photometric": "rgb" if rgb else "minisblack"}
    if stack is not None and stack.kind != "plain" and picture.alpha is None:
        samples = samples.reshape(*stack.sizes, *samples.shape[1:])
        if not rgb:
            samples = np.moveaxis(samples, -1, -3)
        # ImageJ's RGB is 8-bit only, and it knows few types. It opens OME files too.
        fits_imagej = samples.dtype.char in ("B" if rgb else "BHhf")
        options |= described(stack, "imagej" if stack.kind == "imagej" and fits_imagej else "ome")
        options["metadata"]["axes"] = stack.axes + ("YXS" if rgb else "CYX")
    else:
        if samples.shape[-1] == 1:
            samples = samples[..., 0]
            if samples.shape[-1] == 1:  # tifffile's shape notes would take that width for a channel axis
                options["metadata"] = None
        else:
            options["planarconfig"] = "contig"
            extras = ["unspecified"] * (0 if rgb else channels - 1)
            options["extrasamples"] = extras + ["unassalpha"] * (picture.alpha is not None)
        if len(samples) == 1:
            samples = samples[0]
    with CheckedFile(path) as file:
        tifffile.imwrite(file, samples, iccprofile=picture.icc_profile, **options)
