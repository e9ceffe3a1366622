"""How a stack arranges its pages, and what its file says of their size and of the microscope."""

from dataclasses import dataclass, field, replace
from typing import Any

NANOMETRES = {"nm": 1.0, "mm": 1e6, "cm": 1e7, "m": 1e9, "meter": 1e9, "Å": 0.1}
NANOMETRES |= dict.fromkeys(("um", "µm", "μm", "\\u00B5m", "micron", "microns", "micrometer"), 1e3)
NANOMETRES |= {"nanometer": 1.0, "millimeter": 1e6, "centimeter": 1e7, "inch": 2.54e7, "pm": 1e-3}


def positive(text: object) -> float | None:
    """A stated length or the like, if it is one."""
    try:
        return number if 0 < (number := float(text)) < 1e30 else None  # type: ignore[arg-type]
    except TypeError, ValueError:
        return None


@dataclass(frozen=True)
class Hyperstack:
    """How an ImageJ, OME or NIfTI file arranges its pages, such as axes "TZ" of sizes (5, 12).

    R counts positions on the stage. The kind "plain" is any other file whose pages run along several axes.
    """

    kind: str
    axes: str
    sizes: tuple[int, ...]
    spacing: dict[str, float] = field(default_factory=dict)
    """Between neighbours along those of Z, Y and X that the file states, in `unit`."""
    unit: str = ""
    na: float | None = None
    index: float | None = None
    """Of the immersion medium."""
    wavelengths: tuple[float, ...] = ()
    """Each channel's emission, in nm."""
    names: tuple[str, ...] = ()
    """Each channel's."""
    display: dict[str, Any] = field(default_factory=dict)
    """ImageJ's look-up tables, display ranges and calibration of the values."""
    carried: dict[str, Any] = field(default_factory=dict)
    """What else goes back into a file of this kind, such as its header or its OME-XML."""

    @property
    def voxel(self) -> tuple[float, ...]:
        """In nm: (z, y, x), or (y, x), or nothing if the file does not say."""
        if self.unit not in NANOMETRES or not {"Y", "X"} <= self.spacing.keys():
            return ()
        return tuple(self.spacing[axis] * NANOMETRES[self.unit] for axis in "ZYX" if axis in self.spacing)

    def resampled(self, factors: dict[str, float]) -> Hyperstack:
        """With this many times the samples along each named axis, over the same field."""
        pairs = zip(self.axes, self.sizes, strict=True)
        return replace(
            self,
            sizes=tuple(round(size * factors.get(axis, 1)) for axis, size in pairs),
            spacing={axis: length / factors.get(axis, 1) for axis, length in self.spacing.items()},
        )
