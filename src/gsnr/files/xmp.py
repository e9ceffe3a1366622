"""XMP, without the copies of the picture that it can hold, or the facts that a result makes untrue."""

import re
from typing import Any
from xml.dom import minidom
from xml.parsers.expat import ExpatError

# By namespace and name, since a prefix is the writer's own choice.
_STALE = re.compile(
    r"http://ns\.adobe\.com/("
    r"xap/1\.0/(Thumbnails|PageInfo)|xap/1\.0/g/img/.*|xmp/note/HasExtendedXMP|hdr-gain-map/.*"
    r"|photoshop/1\.0/DocumentAncestors|exif/1\.0/(Pixel[XY]Dimension|FocalPlane[XY]Resolution)"
    r"|tiff/1\.0/(Orientation|Image(Width|Length)|[XY]Resolution|ResolutionUnit))"
    # Phones keep the original, a depth map or a film in the packet, or point to one after the picture.
    r"|http://ns\.google\.com/photos/(1\.0/(image|depthmap|container)/.*|dd/.*"
    r"|1\.0/camera/(MotionPhoto|MicroVideo).*)"
)


def cleaned_xmp(packet: bytes | str | None) -> bytes:
    """Nothing, if the packet is not XML: a thumbnail in it could not be found."""
    packet = packet.encode() if isinstance(packet, str) else packet
    if not isinstance(packet, bytes) or b"<!DOCTYPE" in packet:
        return b""
    try:
        document = minidom.parseString(packet.strip(b"\0 \t\r\n"))
        _prune(document.documentElement)
        return "".join(node.toxml() for node in document.childNodes).encode()
    except ExpatError, RecursionError, LookupError, ValueError:
        return b""


def _prune(element: Any) -> None:
    def is_stale(node: Any) -> bool:
        return bool(_STALE.fullmatch(f"{node.namespaceURI}{node.localName}"))

    for attribute in filter(is_stale, list(element.attributes.values())):
        element.removeAttributeNode(attribute)
    for child in [node for node in element.childNodes if node.nodeType == node.ELEMENT_NODE]:
        if is_stale(child):
            element.removeChild(child)
        else:
            _prune(child)
