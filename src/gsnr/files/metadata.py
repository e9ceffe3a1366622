"""Everything that a file says beside its pixels, on the way from its reader to a writer."""

from dataclasses import dataclass, field, replace
from typing import Any

from gsnr.files.exif import Exif
from gsnr.files.geotiff import GDAL_METADATA, NO_DATA
from gsnr.files.hyperstack import Hyperstack

UNITLESS, INCH, CENTIMETRE = 1, 2, 3  # values of TIFF's and EXIF's ResolutionUnit
_PER_INCH = {INCH: 1.0, CENTIMETRE: 2.54}


@dataclass(frozen=True, eq=False)
class Metadata:
    """Each writer stores what its format has a place for. Pairs are (rows, columns), upright."""

    stack: Hyperstack | None = None
    resolution: tuple[float, float] | None = None
    """Pixels in one `resolution_unit`."""
    resolution_unit: int = INCH
    exif: Exif = field(default_factory=Exif)
    xmp: bytes = b""
    iptc: bytes = b""
    text: dict[str, str] = field(default_factory=dict)
    """PNG's keywords. A JPEG's comment is "Comment"."""
    colour_tags: dict[bytes, bytes] = field(default_factory=dict)
    """PNG's chunks that say what its values look like."""
    rgb_extras: tuple[int, ...] = ()
    """TIFF's ExtraSamples, if the channels are red, green and blue and then further ones."""
    geo: dict[int, Any] = field(default_factory=dict)
    """GeoTIFF's and GDAL's tags, for the file's own pixels."""
    history: str = ""
    """The program and the options that made the pixels."""
    corner: dict[str, float] = field(default_factory=dict)
    """Where the pixels start along Z, Y and X, in the file's own. 0 if not listed."""
    zoom: dict[str, float] = field(default_factory=dict)
    """The pixels along Z, Y and X to one of the file's own. 1 if not listed."""

    @property
    def moved(self) -> bool:
        """Whether positions in the file's own pixels no longer hold."""
        return any(self.corner.values()) or any(factor != 1 for factor in self.zoom.values())

    @property
    def grid(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """The zoom and the corner, each along X and Y."""
        zoom, corner = self.zoom, self.corner
        return (zoom.get("X", 1), zoom.get("Y", 1)), (corner.get("X", 0), corner.get("Y", 0))

    @property
    def density(self) -> tuple[tuple[float, float], int] | None:
        """A resolution and its unit: from the voxels' size if that is known, or else as stated."""
        if self.stack and (voxel := self.stack.voxel):
            return (1e7 / voxel[-2], 1e7 / voxel[-1]), CENTIMETRE
        return self.resolution and (self.resolution, self.resolution_unit)

    @property
    def dpi(self) -> tuple[float, float] | None:
        if self.density is None or self.density[1] not in _PER_INCH:
            return None
        (down, across), unit = self.density
        return down * _PER_INCH[unit], across * _PER_INCH[unit]

    def upright(self, orientation: int) -> Metadata:
        """For the picture as a viewer shows it, given the EXIF `orientation`."""
        if orientation not in (5, 6, 7, 8):
            return self
        stack, other = self.stack, {"Y": "X", "X": "Y", "Z": "Z"}
        return replace(
            self,
            resolution=self.resolution and self.resolution[::-1],
            stack=stack and replace(stack, spacing={other[axis]: one for axis, one in stack.spacing.items()}),
        )

    def resampled(self, factors: dict[str, float]) -> Metadata:
        """With this many times the samples along each named axis, over the same field."""
        down, across = factors.get("Y", 1), factors.get("X", 1)
        return replace(
            self,
            stack=self.stack and self.stack.resampled(factors),
            resolution=self.resolution and (self.resolution[0] * down, self.resolution[1] * across),
            zoom=self.zoom | {axis: self.zoom.get(axis, 1) * factor for axis, factor in factors.items()},
        )

    def cropped(self, starts: dict[str, int], stack: Hyperstack | None) -> Metadata:
        """For the part from these `starts`, whose pages lie as in `stack`."""
        corner = {
            axis: self.corner.get(axis, 0) + start / self.zoom.get(axis, 1) for axis, start in starts.items()
        }
        stack = stack and self.stack and replace(self.stack, sizes=stack.sizes)
        return replace(self, stack=stack, corner=self.corner | corner)

    def for_other_values(self) -> Metadata:
        """For a map of something else on the same pixels, such as their errors."""
        stack = self.stack and replace(self.stack, display={})
        geo = {code: value for code, value in self.geo.items() if code not in (GDAL_METADATA, NO_DATA)}
        return replace(self, stack=stack, colour_tags={}, geo=geo)


def stated_resolution(down: Any, across: Any, unit: Any) -> dict[str, Any]:
    """The fields of `Metadata` for a file's resolution, or none if it says nothing."""
    try:
        pair = float(down), float(across)
    except TypeError, ValueError, ZeroDivisionError:
        return {}
    known = unit in _PER_INCH or (unit == UNITLESS and pair[0] != pair[1])
    valid = known and all(0 < count < 2**32 for count in pair)
    return {"resolution": pair, "resolution_unit": int(unit)} if valid else {}
