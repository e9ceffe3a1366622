"""How a picture was measured, in the words and files of the command line."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import gsnr
from gsnr.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from gsnr.operators.base import Operator

_SAMPLERS = ("scale", "bayer", "missing")
_ENCODERS = ("matrix", "hadamard", "kspace")
_NEEDS = {
    "kernel": ("scale",),
    "border": ("blur",),
    "block": ("matrix",),
    "pixel_order": ("matrix",),
    "hadamard_order": ("hadamard",),
    "real": ("kspace",),
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Instrument:
    """Files are read on first use, and once.

    Parameters
    ----------
    scale
        Down-sampled by this whole factor.
    kernel
        The filter of --scale: bicubic (default), box, gaussian:SIGMA or a file.
    blur
        Blurred by this PSF: a file or gaussian:SIGMA. Combines with --scale, --bayer or --missing.
    border
        What lies beyond the frame of a blurred picture. By default the scene goes on, unknown.
    bayer
        A colour mosaic with this top-left 2x2: RGGB, BGGR, GRBG or GBRG.
    missing
        A mask file in which non-zero marks a missing pixel.
    matrix
        A dense or sparse matrix with a row for each measurement. FILE.mat:NAME picks a variable.
    block
        The matrix measures each tile of this side.
    pixel_order
        How pixels map to the matrix's columns: by row (default, NumPy) or by column (MATLAB).
    hadamard
        Single-pixel sensing with this share of the Hadamard patterns.
    hadamard_order
        Which patterns come first. By default those with the fewest sign changes.
    shape
        The picture's HEIGHTxWIDTH. Restoring needs it for --matrix and --hadamard.
    kspace
        A mask file in which non-zero marks the samples of centred, orthonormal k-space.
    real
        The picture behind --kspace is real, not complex.
    noise
        The noise's standard deviation, where an integer file's full range is 1. Restoring estimates it.
    """

    scale: float | None = None
    kernel: str | None = None
    blur: str | None = None
    border: Literal["unknown", "mirror", "periodic"] | None = None
    bayer: str | None = None
    missing: str | None = None
    matrix: str | None = None
    block: float | None = None
    pixel_order: Literal["row", "column"] | None = None
    hadamard: float | None = None
    hadamard_order: Literal["sequency", "sylvester"] | None = None
    shape: str | None = None
    kspace: str | None = None
    real: bool = False
    noise: float | None = None

    def __post_init__(self) -> None:
        for name, needs in _NEEDS.items():
            if self._given(name) and not self._given(*needs):
                raise InputError(f"{flag(name)} needs {' or '.join(map(flag, needs))}; add it, or drop both")
        for kinds in (self._given(*_SAMPLERS, *_ENCODERS), self._given("blur", *_ENCODERS)):
            if len(kinds) > 1:
                raise InputError(f"{flag(kinds[0])} and {flag(kinds[1])} do not combine; give one of them")
        # These are read as floats, since the parser would round 2.5 to an integer without a word.
        for name, value, least in (("scale", self.scale, 2), ("block", self.block, 1)):
            if value is not None and not (value >= least and value % 1 == 0):
                raise InputError(f"{flag(name)} must be a whole number of at least {least}, not {value:g}")
        if self.noise is not None and not 0 <= self.noise < math.inf:
            raise InputError(f"--noise is a standard deviation, zero or more, not {self.noise:g}")
        if self.shape is not None and not re.fullmatch(r"[1-9]\d*[xX×][1-9]\d*", self.shape):
            raise InputError(f"--shape is HEIGHTxWIDTH in pixels, as in 48x64, not {self.shape!r}")

    def _given(self, *names: str) -> list[str]:
        return [name for name in names if all(getattr(self, name) is not unset for unset in (None, False))]

    @property
    def kind(self) -> str | None:
        """The option that gives the measurements their form, or None if the instrument was left unsaid."""
        return next(iter(self._given(*_SAMPLERS, *_ENCODERS, "blur")), None)

    @property
    def encodes(self) -> bool:
        """Whether the measurements are bare numbers that look nothing like the picture."""
        return self.kind in _ENCODERS

    def require(self) -> None:
        if self.kind is None:
            options = ", ".join(map(flag, ("blur", *_SAMPLERS, *_ENCODERS)))
            raise InputError(f"say how the picture was measured, with one of {options}")

    @cached_property
    def arrays(self) -> dict[str, Any]:
        """The contents of the files that the options name."""
        from gsnr.files import read_kernel, read_mask, read_matrix

        readers: dict[str, Any] = {"blur": read_kernel, "matrix": read_matrix}
        readers |= {"missing": read_mask, "kspace": read_mask}
        # A bare word that is no file is a kernel's name, right or misspelt.
        if self.kernel is not None and (not self.kernel.isalpha() or Path(self.kernel).is_file()):
            readers["kernel"] = read_kernel
        return {name: readers[name](getattr(self, name)) for name in self._given(*readers)}

    @property
    def fixed_size(self) -> tuple[int, int] | None:
        """The only height and width that it can measure, if --shape or a mask says so."""
        if self.shape is not None:
            from gsnr.files import check_size

            height, width = map(int, re.findall(r"\d+", self.shape))
            check_size("--shape", height, width)
            return height, width
        return self.arrays[self.kind].shape if self.kind in ("missing", "kspace") else None

    def crop(self, truth: np.ndarray) -> np.ndarray:
        """The part of (..., H, W) that it can measure: the middle, or whole blocks from the top left."""
        sides, size = truth.shape[-2:], self.fixed_size
        if size is None and self.hadamard is not None:
            from gsnr.linalg.transforms import hadamard_core

            height, width = (next(filter(hadamard_core, range(side, 0, -1))) for side in sides)
            size = height, width
        period = int(self.scale or self.block or 1)
        height, width = size or (max(1, side // period) * period for side in sides)
        if height > sides[0] or width > sides[1]:
            raise InputError(
                f"a picture of {sides[0]}x{sides[1]} is smaller than the {height}x{width} that is measured; "
                "use a larger one"
            )
        top, left = ((sides[0] - height) // 2, (sides[1] - width) // 2) if size else (0, 0)
        return truth[..., top : top + height, left : left + width]

    def operator(self, shape: tuple[int, ...]) -> Operator:
        """The operator on true pictures of this shape, (C, H, W) or (H, W)."""
        self.require()
        arrays, border = self.arrays, self.border or "unknown"
        match self.kind:
            case "matrix":
                block = self.block and int(self.block)
                return gsnr.Matrix(arrays["matrix"], shape, block, self.pixel_order or "row")
            case "hadamard":
                return gsnr.Hadamard(shape, self.hadamard, self.hadamard_order or "sequency")
            case "kspace":
                return gsnr.KSpace(shape, arrays["kspace"], self.real)
            case "blur":
                return gsnr.Blur(shape, arrays["blur"], border)
            case "scale":
                sampler = gsnr.Downsample(shape, self.scale, arrays.get("kernel", self.kernel or "bicubic"))
            case "bayer":
                sampler = gsnr.Bayer(shape, self.bayer)
            case _:
                sampler = gsnr.Mask(shape, ~arrays["missing"])
        return sampler if self.blur is None else gsnr.Blurred(sampler, arrays["blur"], border)

    def shape_behind(self, measured: tuple[int, ...]) -> tuple[int, int, int]:
        """The (C, H, W) of the picture whose measurements have this shape, channels first."""
        if self.kind not in ("matrix", "hadamard"):
            scale, (*lead, height, width) = int(self.scale or 1), measured
            size = height * scale, width * scale
            if self.shape is not None and self.fixed_size != size:
                raise InputError(f"the picture is {size[0]}x{size[1]}, not {self.shape}; leave out --shape")
            return 3 if self.bayer else math.prod(lead), *size
        if self.fixed_size is None:
            raise InputError(f"{flag(self.kind)} needs the picture's size; add it as in --shape 48x64")
        # Three columns for each pixel are the colours. Any other multiple is more likely a wrong --shape.
        pixels = int(self.block) ** 2 if self.block else math.prod(self.fixed_size)
        colour = self.matrix is not None and self.arrays["matrix"].shape[1] == 3 * pixels
        return 3 if colour else math.prod(measured[: -2 if self.block else -1]), *self.fixed_size

    @cached_property
    def record_shape(self) -> tuple[int, ...]:
        """The shape of one channel's measurements, for an instrument that `encodes`."""
        if self.kspace is not None:
            return self.arrays["kspace"].shape
        return self.operator(self.shape_behind(())).measured_shape[-2 if self.block else -1 :]
