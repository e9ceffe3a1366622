"""Parallel-beam CT: sinograms, raw counts and Data Exchange files."""

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

import gsnr
from gsnr.cli.instruments.base import RECORD_SUFFIXES, Instrument
from gsnr.errors import InputError, check_number
from gsnr.files import FITS_SUFFIXES, Picture, check_size, read_array, read_picture
from gsnr.files.arrays import is_drawing
from gsnr.files.exchange import EXCHANGE_SUFFIXES, Projections, is_exchange, read_exchange
from gsnr.files.npy import write_npy
from gsnr.sensors import transmission

_NUMBER = r"([-+]?(?:\d{1,18}(?:\.\d*)?|\.\d+))"
_MOST_VIEWS = 100_000
_SAMPLED_SLICES = 8  # from which the geometry is found
_CLEARLY_BETTER = 6  # how many times smaller a misfit proves that the angles are wrong
_CONTRADICTION = {False: 0.05, True: 0.12}  # a misfit that no noise explains, by whether views are cut off
_MARGIN = 0.25  # of the detector, on each side, for an object that reaches beyond it


def _read_angles(text: str) -> np.ndarray | tuple[float, float]:
    """Each view's, or only the two ends."""
    if not (parts := re.fullmatch(f"{_NUMBER}:{_NUMBER}(?::{_NUMBER})?", text)):
        if re.fullmatch(_NUMBER, text) and not Path(text).exists():
            raise InputError(f"--angles is a file or a range of degrees; write it as in --angles 0:{text}")
        return read_array(text).squeeze()
    start, stop = float(parts[1]), float(parts[2])
    if parts[3] is None:
        return start, stop
    if not (step := float(parts[3])) or not 0 < (stop - start) / step <= _MOST_VIEWS:
        raise InputError(f"--angles {text} must give from 1 to {_MOST_VIEWS:,} views; check the step")
    return start + step * np.arange(max(math.ceil((stop - start) / step - 1e-6), 1))


@dataclass(frozen=True, kw_only=True)
class Tomography(Instrument):
    """
    Parameters
    ----------
    angles
        A sinogram with views at these degrees: a file, START:STOP:STEP, or START:STOP spread over its views.
    centre
        The detector pixel onto which the axis of rotation falls. Restoring finds it.
    rows
        Restore only these slices of a scan, counted from 0: ROW or START:STOP.
    sinogram
        Whether it holds raw counts or line integrals. Restoring tells them apart.
    """

    kind, encodes, readers = "angles", True, {"angles": _read_angles}
    suffixes = RECORD_SUFFIXES | EXCHANGE_SUFFIXES | {".tif", ".tiff", *FITS_SUFFIXES}
    angles: str | None = None
    centre: float | None = None
    rows: str | None = None
    sinogram: Literal["counts", "integrals"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("--centre", self.centre, zero=True)
        for name in (name for name in ("gain", "saturation", "light") if getattr(self, name) is not None):
            raise InputError(f"--{name} is for a camera's pictures, not for a sinogram; leave it out")
        if self.rows is not None and not re.fullmatch(r"\d{1,18}|\d{0,18}:\d{0,18}", self.rows):
            raise InputError(f"--rows is ROW or START:STOP, as in 100:110, not {self.rows!r}")

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return is_exchange(path)

    def operator(self, shape: tuple[int, ...]) -> gsnr.Operator:
        if self.rows or self.sinogram:
            raise InputError("--rows and --sinogram describe a scan to restore; leave them out here")
        if isinstance(degrees := self.arrays["angles"], tuple):
            raise InputError(f"there is no sinogram to count the views of; add a step, as in {self.angles}:2")
        return gsnr.Radon(shape, degrees, self.centre)

    def crop(self, truth: np.ndarray, size: Sequence[int] | None = None) -> np.ndarray:
        """The disc in the middle that every view sees."""
        truth = super().crop(truth, size or [min(truth.shape[-2:])] * 2)
        down, across = (np.arange(side) - side // 2 for side in truth.shape[-2:])
        return truth * (np.hypot(down[:, None], across) <= truth.shape[-1] // 2)

    def write(self, temporary: Path, pages: np.ndarray, truth: Picture, path: Path) -> None:
        stack = pages[0, 0] if len(pages) == 1 else pages[:, 0].swapaxes(0, 1)
        write_npy(temporary, stack if pages.shape[1] == 1 else pages)

    def load(self, path: Path) -> tuple[Instrument, np.ndarray, Picture]:
        scan, channels = self._projections(path)
        y, sample = scan.values, np.unique(np.linspace(0, len(scan.values) - 1, _SAMPLED_SLICES).astype(int))
        if not np.isfinite(y[sample]).any():
            raise InputError(f"{path} holds only NaN or infinity; check the file")
        counts = self.sinogram == "counts" if self.sinogram else True
        if not self.sinogram and scan.flat is None:
            if (judged := transmission.are_counts(y[sample].mean(0))) is None:
                raise InputError(
                    f"no end of the detector in {path} is clear of the object, so its values could be raw "
                    "counts or line integrals; give --sinogram counts or --sinogram integrals"
                )
            counts = judged
        notes = {"sensor": self._take_logarithm(path, scan) if counts else "line integrals"}
        notes["sensor"] += "" if self.sinogram or scan.flat is not None else "; if not, give --sinogram"
        for one in y:
            one[:] = transmission.filled(one - (0 if counts else self.offset or 0), ~np.isfinite(one))
        typical = np.mean([transmission.without_stripes(y[index], None)[0] for index in sample], 0)
        cut_off = transmission.is_cut_off(typical)
        degrees, centre, misfit = self._geometry(path, typical, scan.degrees, cut_off)
        notes["geometry"] = (
            f"{len(degrees)} views from {degrees.min():.4g}° to {degrees.max():.4g}°, about pixel {centre:g} "
            + ("(found)" if self.centre is None else "(given)")
            + "; the object is wider than the detector, and --shape can show more of it" * cut_off
        )
        sums = typical.sum(1)  # each view of a whole object has the same
        if misfit > _CONTRADICTION[cut_off] or (
            not cut_off and sums.std() > 0.2 * abs(typical).sum(1).mean()
        ):
            notes["mismatch"] = (
                "the views contradict each other; check their order, their angles and the file"
            )
        if y.shape[1] >= transmission.LEAST_VIEWS:
            dead = 0
            for one in y:
                one[:], count = transmission.without_stripes(one, centre)
                dead += count
            notes["stripes"] = "removed" + f", and {dead} dead pixel{'s' * (dead > 1)} filled" * bool(dead)
        found = _Scanned(
            **asdict(self),
            degrees=tuple(degrees.tolist()),
            axis=centre,
            detector=y.shape[2],
            margin=round(_MARGIN * y.shape[2] + abs(centre - y.shape[2] // 2)) * cut_off,
            counts=counts,
            said=notes,
        )
        return found, y.reshape(-1, channels, *y.shape[1:]), Picture(np.zeros((1, 1, 1, 1), np.float32))

    def _take_logarithm(self, path: Path, scan: Projections) -> str:
        """In place. Returns what was done."""
        for index, counts in enumerate(scan.values):
            dark = self.offset or 0.0 if scan.dark is None or self.offset is not None else scan.dark[index]
            if not (counts > dark).any():
                raise InputError(f"a slice of {path} has no count above the dark; check --offset and --rows")
            counts[:] = transmission.line_integrals(
                counts, dark, None if scan.flat is None else scan.flat[index]
            )
        beam = "the open beam at the detector's ends" if scan.flat is None else "the flats"
        return f"raw counts, set against {beam} and weighted by their size"

    def _slices(self, path: Path, slices: int, views: int, width: int) -> slice:
        """Those that were asked for, if they fit in memory."""
        from gsnr.linalg.hardware import require_memory

        start, colon, stop = (self.rows or ":").partition(":")
        rows = slice(int(start or 0), int(stop or slices) if colon else int(start) + 1)
        if not (count := len(range(slices)[rows])):
            raise InputError(f"{path} has rows 0 to {slices - 1}, so --rows {self.rows} holds none of them")
        sides = self.fixed_size or (width, width)
        check_size(f"a slice of {path}", *sides)
        # The data are held twice and the result three times, with or without a margin.
        size = 4 * count * (2 * views * width + 7 * math.prod(sides))
        what = f"restoring {count} slices of {sides[0]}x{sides[1]}"
        require_memory(size, what, "take some at a time, as in --rows 0:100")
        return rows

    def _projections(self, path: Path) -> tuple[Projections, int]:
        """With each channel as a slice, and the number of channels."""
        if path.suffix.lower() in EXCHANGE_SUFFIXES:
            return read_exchange(path, lambda *sizes: self._slices(path, *sizes)), 1
        if is_drawing(path):
            picture = read_picture(path)
            array = picture.to_counts(picture.pixels)
            array = array.mean(1) if picture.colour else array.reshape(-1, *array.shape[2:])
        else:
            array = read_array(path)
        if array.ndim not in (2, 3, 4) or np.iscomplexobj(array):
            raise InputError(f"{path} is {array.dtype} of shape {array.shape}; give real views × detector")
        if array.ndim == 3:
            array = array if self._slices_come_first(array) else array.swapaxes(0, 1)
        pages = array[None, None] if array.ndim == 2 else array[:, None] if array.ndim == 3 else array
        self._check_upright(path, pages[len(pages) // 2, 0])
        pages = pages[self._slices(path, len(pages), *pages.shape[2:])]
        values = np.array(pages, np.float32, order="C").reshape(-1, *pages.shape[2:])
        return Projections(values), pages.shape[1]

    def _misfit(self, plane: np.ndarray) -> float:
        """The share of a `plane` that no object explains, with its rows as views. NaN if they are few."""
        from gsnr.operators.axis import agreement

        given = self.arrays["angles"]
        degrees = np.linspace(given[0], given[1], len(plane), False) if isinstance(given, tuple) else given
        if np.size(degrees) != len(plane):
            return math.inf
        fit = agreement(transmission.filled(plane, ~np.isfinite(plane)), degrees)
        return fit.coarse if fit.noise < math.inf else math.nan

    def _slices_come_first(self, stack: np.ndarray) -> bool:
        """Or else views, as the instrument takes them. Where the angles fit both, the data decide."""
        given = self.arrays["angles"]
        if not isinstance(given, tuple) and len(stack) != stack.shape[1]:
            return np.size(given) == stack.shape[1]
        page, row = self._misfit(stack[len(stack) // 2]), self._misfit(stack[:, stack.shape[1] // 2])
        return len(stack) < stack.shape[1] if math.isnan(page + row) else 2 * page < row

    def _check_upright(self, path: Path, plane: np.ndarray) -> None:
        """Every view holds the whole object, so the sums of rows differ less than those of columns."""
        plane = np.nan_to_num(plane.astype(np.float32), nan=0, posinf=0, neginf=0)
        if self.centre is not None or plane.mean(1).std() <= 2 * plane.mean(0).std():
            return
        if _CLEARLY_BETTER * self._misfit(plane.T) < self._misfit(plane) < math.inf:
            raise InputError(
                f"the views in {path} look as if they are its columns, as in scikit-image; "
                "transpose it to views × detector, or give --centre to go on with its rows"
            )

    def _geometry(
        self, path: Path, y: np.ndarray, stored: np.ndarray | None, cut_off: bool
    ) -> tuple[np.ndarray, float, float]:
        """The angles, the centre, and the share of a typical sinogram `y` that no object then explains."""
        from gsnr.operators.axis import agreement

        given, (views, width) = self.arrays.get("angles", stored), y.shape
        if given is None:
            raise InputError(f"{path} holds no angles; give them, as in --angles 0:180")
        if isinstance(given, tuple):  # some scans end on their last angle, and some a step short of it
            choices = [np.linspace(given[0], given[1], views, endpoint=last) for last in (False, True)]
        elif np.size(given) != views:
            hint = "transpose it to views × detector" if np.size(given) == width else "give one for each view"
            raise InputError(
                f"{path} has {views} views of {width} pixels, but {np.size(given)} angles; {hint}"
            )
        else:
            choices = [np.atleast_1d(given)]
        fits = [agreement(y, degrees) for degrees in choices]
        best = int(fits[-1].misfit < 0.97 * fits[0].misfit)
        degrees, fit = choices[best], fits[best]
        if self.centre is not None:
            return degrees, self.centre, fit.coarse
        for span, other in ((180, 360), (360, 180)):
            whole = abs(np.ptp(degrees) - span) < 2 * span / views and not cut_off
            if whole and fit.coarse > max(
                _CLEARLY_BETTER * agreement(y, degrees * other / span).coarse, 1e-4
            ):
                raise InputError(
                    f"the views in {path} look as if they span {other}°, not {span}°; "
                    "correct --angles, or give --centre to go on with these"
                )
        return degrees, fit.centre, fit.coarse


@dataclass(frozen=True, kw_only=True)
class _Scanned(Tomography):
    """With what one file showed of the instrument."""

    degrees: tuple[float, ...]
    axis: float
    detector: int
    margin: int
    counts: bool
    said: dict[str, str] = field(compare=False)

    @property
    def notes(self) -> dict[str, str]:
        return self.said

    def sensor(self, picture: Picture) -> gsnr.Sensor:
        return gsnr.Sensor(noise=self.noise, transmission=self.counts)

    @property
    def _sides(self) -> Sequence[int]:
        return self.fixed_size or (self.detector, self.detector)

    def shape_behind(self, measured: tuple[int, ...]) -> tuple[int, ...]:
        """All that the rays pass through, even if less was asked for."""
        return measured[0], *(max(side, self.detector + 2 * self.margin) for side in self._sides)

    def framed(self, restored: np.ndarray) -> np.ndarray:
        top, left = (
            whole // 2 - side // 2 for whole, side in zip(restored.shape[-2:], self._sides, strict=True)
        )
        return restored[..., top : top + self._sides[0], left : left + self._sides[1]]

    def operator(self, shape: tuple[int, ...]) -> gsnr.Operator:
        return gsnr.Radon(shape, np.array(self.degrees), self.axis, self.detector)
