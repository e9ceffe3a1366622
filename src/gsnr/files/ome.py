"""OME-XML: what it says of the microscope, and the same document rewritten for a result."""

from itertools import product
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from gsnr.files.hyperstack import NANOMETRES, positive
from gsnr.files.metadata import Metadata

_SCHEMA = "{http://www.openmicroscopy.org/Schemas/OME/2016-06}"
_IMMERSIONS = {"Oil": 1.515, "Glycerol": 1.47, "Water": 1.333, "WaterDipping": 1.333, "Air": 1.0}
TYPES = {"float32": "float", "float64": "double"}
TYPES |= {f"{sign}int{bits}": f"{sign}int{bits}" for sign, bits in product(("", "u"), (8, 16, 32))}
_STORAGE = ("TiffData", "BinData", "MetadataOnly")


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def read_ome(xml: str) -> dict[str, Any]:
    """The fields of a `Hyperstack`."""
    root = ElementTree.fromstring(xml)

    def attributes(name: str, key: str | None = None) -> dict[str, str]:
        return next(
            (one.attrib for one in root.iterfind(f".//{{*}}{name}") if key in (None, one.get("ID"))), {}
        )

    def nanometres(element: dict[str, str], key: str, unit: str) -> float:
        return (positive(element.get(key)) or 0) * NANOMETRES.get(element.get(f"{key}Unit", unit), 0)

    pixels, settings = attributes("Pixels"), attributes("ObjectiveSettings")
    objective = attributes("Objective", settings.get("ID"))
    channels = [
        one.attrib for image in root.findall("{*}Image")[:1] for one in image.iterfind("*/{*}Channel")
    ]
    lengths = {axis: nanometres(pixels, f"PhysicalSize{axis}", "µm") / 1e3 for axis in "ZYX"}
    wavelengths = tuple(nanometres(channel, "EmissionWavelength", "nm") for channel in channels)
    return {
        "spacing": {axis: length for axis, length in lengths.items() if length},
        "unit": "µm",
        "na": positive(objective.get("LensNA")),
        "index": positive(settings.get("RefractiveIndex")) or _IMMERSIONS.get(objective.get("Immersion", "")),
        "wavelengths": wavelengths if all(wavelengths) else (),
        "names": tuple(channel.get("Name", "") for channel in channels),
        "carried": {"ome": xml},
    }


def ome_xml(metadata: Metadata, sizes: dict[str, int], dtype: np.dtype) -> bytes:
    """For one file whose pages run along the stack's axes, then C. `sizes` has each of RTZCYXS."""
    assert metadata.stack is not None
    root = ElementTree.fromstring(metadata.stack.carried.get("ome", f'<OME xmlns="{_SCHEMA[1:-1]}"/>'))
    space = root.tag.removesuffix("OME")
    images = [image for image in root.iterfind("{*}Image") if image.find("{*}Pixels") is not None]
    # Labels and overviews follow the pictures that were read.
    _remove(root, images[sizes["R"] :])
    if len(images) < sizes["R"]:
        root, space = Element(f"{_SCHEMA}OME"), _SCHEMA
        images = [SubElement(root, f"{space}Image", ID=f"Image:{index}") for index in range(sizes["R"])]
    planes = sizes["T"] * sizes["Z"] * sizes["C"]
    for index, image in enumerate(images[: sizes["R"]]):
        if (pixels := image.find("{*}Pixels")) is None:
            pixels = SubElement(image, f"{space}Pixels", ID=f"Pixels:{index}")
        _resize(pixels, metadata, sizes, dtype)
        _lay_out(pixels, metadata, sizes, index)
        storage = Element(f"{space}TiffData", IFD=str(index * planes), PlaneCount=str(planes))
        pixels.set("DimensionOrder", "XYCTZ" if "ZT" in metadata.stack.axes else "XYCZT")
        pixels.insert(sizes["C"], storage)
    # An attached file can be a preview, a pyramid's levels are gone, and regions are in the old pixels.
    stale = [one for one in root.iter() if _name(one) in ("Thumbnail", "FileAnnotation", "BinaryOnly")]
    stale += [one for one in root.iter() if one.get("Namespace", "").endswith("PyramidResolution")]
    _remove(root, stale + (root.findall("{*}ROI") if metadata.moved else []))
    root.attrib.pop("UUID", None)  # it names the other file
    root.set("Creator", metadata.history or "gsnr")
    # Readers look for OME's elements with no prefix.
    for element in root.iter():
        element.tag = element.tag.removeprefix(space)
    root.set("xmlns", space[1:-1])
    return b'<?xml version="1.0" encoding="UTF-8"?>' + ElementTree.tostring(root, "us-ascii")


def _remove(root: Element, elements: list[Element]) -> None:
    """With the references to them."""
    gone, names = set(elements), {one.get("ID") for one in elements}
    for parent in list(root.iter()) if elements else ():
        parent[:] = [
            one
            for one in parent
            if one not in gone and not (one.tag.endswith("Ref") and one.get("ID") in names)
        ]


def _resize(pixels: Element, metadata: Metadata, sizes: dict[str, int], dtype: np.dtype) -> None:
    stack = metadata.stack
    for axis in "XYZ":
        if length := positive(pixels.get(key := f"PhysicalSize{axis}")):  # each position has its own
            pixels.set(key, repr(length / metadata.zoom.get(axis, 1)))
        elif stack and axis in stack.spacing and stack.unit in NANOMETRES:
            pixels.set(key, repr(stack.spacing[axis] * NANOMETRES[stack.unit] / 1e3))
            pixels.attrib.pop(f"{key}Unit", None)
    counts = {f"Size{axis}": str(sizes[axis]) for axis in "XYZT"} | {"SizeC": str(sizes["C"] * sizes["S"])}
    if any(pixels.get(key) != counts[key] for key in ("SizeZ", "SizeT", "SizeC")):
        pixels[:] = [one for one in pixels if _name(one) != "Plane"]
    for key in ("SignificantBits", "BigEndian", "Interleaved"):
        pixels.attrib.pop(key, None)
    pixels.attrib |= counts | {"Type": TYPES[dtype.name]}
    pixels.attrib |= {"Interleaved": "true"} if sizes["S"] > 1 else {}


def _lay_out(pixels: Element, metadata: Metadata, sizes: dict[str, int], index: int) -> None:
    """Leave one element for each channel, and none that says where the old pixels lay."""
    channels = pixels.findall("{*}Channel")
    if len(channels) != sizes["C"]:
        tag, names = pixels.tag.replace("}Pixels", "}Channel"), metadata.stack.names if metadata.stack else ()
        channels = [Element(tag, ID=f"Channel:{index}:{number}") for number in range(sizes["C"])]
        for channel, name in zip(channels, names if len(names) == len(channels) else (), strict=False):
            channel.set("Name", name)
    for channel in channels:
        channel.set("SamplesPerPixel", str(sizes["S"]))
    pixels[:] = channels + [one for one in pixels if _name(one) not in ("Channel", *_STORAGE)]
