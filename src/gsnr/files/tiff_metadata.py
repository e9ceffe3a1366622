"""ImageJ's and OME's descriptions of a stack, read from tifffile and written through it."""

from typing import Any
from xml.etree import ElementTree

from gsnr.files.hyperstack import NANOMETRES, Hyperstack

_IMMERSIONS = {"Oil": 1.515, "Glycerol": 1.47, "Water": 1.333, "WaterDipping": 1.333, "Air": 1.0}
_OF_IMAGEJ = ("finterval", "fps", "tunit", "mode", "Labels", "LUTs", "Info")
_OF_PIXELS = ("TimeIncrement", "TimeIncrementUnit")
_WAVELENGTHS = ("EmissionWavelength", "ExcitationWavelength")
_OF_A_CHANNEL = ("Name", "Color", "Fluor", *_WAVELENGTHS, *(f"{key}Unit" for key in _WAVELENGTHS))


def hyperstack_of(parts: list[Any]) -> Hyperstack | None:
    """For the series of one file that are read as its pages."""
    first = parts[0]
    outer = {axis: size for axis, size in enumerate(first.shape) if first.axes[axis] not in "YXCS"}
    axes, sizes = "".join(first.axes[axis] for axis in outer), tuple(outer.values())
    about = (
        _imagej(first.keyframe)
        if first.kind == "imagej"
        else _ome(first.parent)
        if first.kind == "ome"
        else {}
    )
    if len(parts) > 1:  # such as several positions on the stage
        alike = "Z" in axes and all(part.shape == first.shape for part in parts)
        return Hyperstack("plain", "R" + axes, (len(parts), *sizes), **about) if alike else None
    if first.kind in ("imagej", "ome") and set(axes) <= set("TZ"):
        return Hyperstack(first.kind, axes, sizes, **about)
    return Hyperstack("plain", axes, sizes, **about) if len(axes) > 1 else None


def _positive(text: object) -> float | None:
    try:
        return number if 0 < (number := float(text)) < 1e30 else None  # type: ignore[arg-type]
    except TypeError, ValueError:
        return None


def _imagej(page: Any) -> dict[str, Any]:
    about = page.parent.imagej_metadata or {}
    carried = {key: about[key] for key in _OF_IMAGEJ if key in about}
    if (unit := str(about.get("unit", "pixel"))).startswith("pixel"):
        return {"carried": carried}
    spacing = {axis: 1 / count for axis, count in zip("XY", page.resolution, strict=True) if _positive(count)}
    # ImageJ leaves out a spacing of 1, and names the unit of z only if it differs.
    depth = _positive(about.get("spacing", 1.0))
    if depth and ("spacing" in about or about.get("slices", 1) > 1):
        other = str(about.get("zunit", unit))
        spacing["Z"] = depth * (
            NANOMETRES[other] / NANOMETRES[unit] if {other, unit} <= NANOMETRES.keys() else 1
        )
    return {"spacing": spacing, "unit": unit, "carried": carried}


def _ome(file: Any) -> dict[str, Any]:
    root = ElementTree.fromstring(file.ome_metadata)

    def attributes(name: str, key: str | None = None) -> dict[str, str]:
        return next(
            (one.attrib for one in root.iterfind(f".//{{*}}{name}") if key in (None, one.get("ID"))), {}
        )

    def nanometres(element: dict[str, str], key: str, unit: str) -> float:
        return (_positive(element.get(key)) or 0) * NANOMETRES.get(element.get(f"{key}Unit", unit), 0)

    pixels, settings = attributes("Pixels"), attributes("ObjectiveSettings")
    objective = attributes("Objective", settings.get("ID"))
    channels = [one.attrib for one in root.iterfind("{*}Image[1]/{*}Pixels/{*}Channel")]
    lengths = {axis: nanometres(pixels, f"PhysicalSize{axis}", "µm") / 1e3 for axis in "ZYX"}
    wavelengths = tuple(nanometres(channel, "EmissionWavelength", "nm") for channel in channels)
    carried: dict[str, Any] = {key: pixels[key] for key in _OF_PIXELS if key in pixels}
    carried["Channel"] = [{key: one[key] for key in _OF_A_CHANNEL if key in one} for one in channels]
    return {
        "spacing": {axis: length for axis, length in lengths.items() if length},
        "unit": "µm",
        "na": _positive(objective.get("LensNA")),
        "index": _positive(settings.get("RefractiveIndex"))
        or _IMMERSIONS.get(objective.get("Immersion", "")),
        "wavelengths": wavelengths if all(wavelengths) else (),
        "carried": carried,
    }


def described(stack: Hyperstack, kind: str) -> dict[str, Any]:
    """The options with which tifffile writes `stack` as this `kind` of file, but for its axes."""
    metadata, spacing = dict(stack.carried) if kind == stack.kind else {}, stack.spacing
    if kind == "ome":
        for axis in spacing if stack.unit in NANOMETRES else ():
            metadata[f"PhysicalSize{axis}"] = spacing[axis] * NANOMETRES[stack.unit] / 1e3
        return {"ome": True, "metadata": metadata}
    if not {"Y", "X"} <= spacing.keys():
        return {"imagej": True, "metadata": metadata}
    metadata |= {"unit": stack.unit} | ({"spacing": spacing["Z"]} if "Z" in spacing else {})
    return {"imagej": True, "metadata": metadata, "resolution": (1 / spacing["X"], 1 / spacing["Y"])}
