"""ImageJ's description of a stack, read from tifffile and written through it."""

from typing import Any

import numpy as np

from gsnr.files.hyperstack import NANOMETRES, positive
from gsnr.files.metadata import Metadata

# What the writer works out anew.
_LAYOUT = {"ImageJ", "images", "channels", "slices", "frames", "hyperstack", "axes", "rgb", "shape"}
_LAYOUT |= {"unit", "yunit", "zunit", "spacing", "Plot"}
# Look-up tables, display ranges and the function that calibrates the values.
_DISPLAY = {"LUTs", "Ranges", "min", "max", "mode", "cf", "vunit", *(f"c{index}" for index in range(6))}


def read_imagej(page: Any) -> dict[str, Any]:
    """The fields of a `Hyperstack`."""
    about = page.parent.imagej_metadata or {}
    display = {key: about[key] for key in about if key in _DISPLAY}
    display["inverted"] = page.photometric == 0
    if page.colormap is not None and page.colormap.shape == (3, 256):
        display["colormap"] = page.colormap
    carried = {key: about[key] for key in about if key not in _LAYOUT | _DISPLAY}
    fields = {"carried": {"imagej": carried}, "display": display}
    if (unit := str(about.get("unit", "pixel"))).startswith("pixel"):
        return fields
    spacing = {axis: 1 / count for axis, count in zip("XY", page.resolution, strict=True) if positive(count)}
    # ImageJ leaves out a spacing of 1, and names the units of y and z only if they differ.
    if (depth := positive(about.get("spacing", 1.0))) and ("spacing" in about or about.get("slices", 1) > 1):
        spacing["Z"] = depth
    for axis in spacing:
        if {other := str(about.get(f"{axis.lower()}unit", unit)), unit} <= NANOMETRES.keys():
            spacing[axis] *= NANOMETRES[other] / NANOMETRES[unit]
    return fields | {"spacing": spacing, "unit": unit}


def imagej_options(metadata: Metadata, samples: np.ndarray, planes: int) -> dict[str, Any]:
    """The options with which tifffile writes the stack, but for its axes."""
    stack = metadata.stack
    assert stack is not None
    about, options = stack.carried.get("imagej", {}) | stack.display, dict[str, Any](imagej=True)
    if about.pop("inverted", False):
        options["photometric"] = "miniswhite"
    if (colormap := about.pop("colormap", None)) is not None and "photometric" not in options:
        options |= {
            "colormap": colormap,
            "photometric": "palette" if samples.dtype == np.uint8 else "minisblack",
        }
    if np.size(about.get("Labels")) > planes or metadata.zoom.get("Z", 1) != 1 or metadata.corner.get("Z"):
        about.pop("Labels", None)
    for key in ("ROI", "Overlays") if metadata.moved else ():  # which are in the old pixels
        about.pop(key, None)
    for axis in "XYZ":
        if isinstance(origin := about.get(key := f"{axis.lower()}origin"), int | float):
            about[key] = (origin - metadata.corner.get(axis, 0)) * metadata.zoom.get(axis, 1)
    if {"Y", "X"} <= (spacing := stack.spacing).keys():
        about |= {"unit": stack.unit} | ({"spacing": spacing["Z"]} if "Z" in spacing else {})
        options |= {"resolution": (1 / spacing["X"], 1 / spacing["Y"]), "resolutionunit": "none"}
    return options | {"metadata": about}
