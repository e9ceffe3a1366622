"""MRI: on a grid or along a trajectory, from one coil or several."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

import gsnr
from gsnr.cli.instruments.base import RECORD_SUFFIXES, Instrument, as_records, clear_unmeasured
from gsnr.errors import InputError, check_limits
from gsnr.files import Picture, check_size, read_mask
from gsnr.files.cfl import write_cfl
from gsnr.files.npy import write_npy, write_npy_picture
from gsnr.files.scans import (
    MOST_COLOURS,
    SCAN_SUFFIXES,
    Scan,
    holds_kspace,
    read_kspace,
    read_maps,
    read_samples,
    read_trajectory,
)

_LEAST_REACH = 0.05  # cycles a pixel; a trajectory that stays within this is in other units
_LONGEST = 16  # times a grid's shorter side
_PEAKED = 4  # times the mean energy: the least that the middle of k-space has
_STANDS_OUT = 100  # times the median energy


@dataclass(frozen=True, kw_only=True)
class Acquired(Instrument):
    """The scanner as one file shows it, with that file's mask and coils."""

    kind, encodes = "kspace", True
    scanner: Any
    guessed: bool = False  # that its channels are coils

    @property
    def notes(self) -> dict[str, str]:
        few = self.guessed and self.scanner.count < MOST_COLOURS
        return {"channels": "taken for coils; if they are not, give --coils none"} if few else {}

    def operator(self, shape: tuple[int, ...]) -> gsnr.Operator:
        return self.scanner

    def shape_behind(self, measured: tuple[int, ...]) -> tuple[int, ...]:
        return self.scanner.shape


@dataclass(frozen=True, kw_only=True)
class Scanner(Instrument):
    """What does not depend on the sampling. Its `read` gives coils their own axis, after one channel."""

    encodes, suffixes = True, RECORD_SUFFIXES | SCAN_SUFFIXES
    real: bool = False
    coils: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.coils and self.coils.isdecimal():
            check_limits(coils=float(self.coils))

    def _fourier(self, shape: tuple[int, ...], pages: np.ndarray | None = None) -> Any:
        raise NotImplementedError

    @property
    def _maps_file(self) -> str | None:
        return None if self.coils in (None, "auto", "none") or str(self.coils).isdecimal() else self.coils

    @property
    def _count(self) -> int | None:
        return int(float(self.coils)) if self.coils and self.coils.isdecimal() else None

    def operator(self, shape: tuple[int, ...]) -> gsnr.Operator:
        if self.coils == "auto":
            raise InputError(
                "--coils auto finds maps in measured data; here give a file, or a number of coils"
            )
        fourier = self._fourier(shape)
        if self._maps_file:
            return gsnr.Coils(fourier, read_maps(self._maps_file, shape[-2:]))
        return fourier if self._count is None else gsnr.Coils(fourier, gsnr.Coils(fourier, self._count).maps)

    def _records(self, path: Path, scan: Scan) -> tuple[np.ndarray, Picture]:
        several = scan.of_coils and scan.pages.shape[1] > 1 if self.coils is None else self.coils != "none"
        if several and self.real:
            raise InputError(
                f"{path} is from coils, whose pictures have a phase; drop --real, or give --coils none"
            )
        return as_records(path, scan.pages, scan.pages[:, None] if several else scan.pages, None)

    def _acquired(self, path: Path, pages: np.ndarray, size: tuple[int, ...], of_coils: bool) -> Instrument:
        scanner = self._fourier((pages.shape[1], *size), pages)
        if of_coils:
            maps = read_maps(self._maps_file, size, len(pages)) if self._maps_file else None
            scanner = gsnr.Coils(scanner, self._count or pages.shape[2] if maps is None else maps)
            if scanner.count != pages.shape[2]:
                raise InputError(
                    f"{path} has {pages.shape[2]} coils, but --coils {self.coils} has {scanner.count}"
                )
        common = {one.name: getattr(self, one.name) for one in fields(Instrument)}
        return Acquired(scanner=scanner, guessed=of_coils and self.coils is None, **common)

    def write(self, temporary: Path, pages: np.ndarray, truth: Picture, path: Path) -> None:
        if path.suffix.lower() == ".cfl":  # BART has a trajectory's samples on its second axis
            write_cfl(temporary, pages if pages.ndim == 4 else pages[:, :, None], path)
        elif pages.ndim == 4 and self.coils in (None, "none"):
            write_npy_picture(temporary, Picture(pages))
        else:
            write_npy(temporary, pages if len(pages) > 1 else pages[0])


@dataclass(frozen=True, kw_only=True)
class CartesianScan(Scanner):
    """
    Parameters
    ----------
    kspace
        A mask file in which non-zero marks the samples of centred, orthonormal k-space; or auto, to read
        them from the zeros.
    real
        The picture behind --kspace or --trajectory is real, not complex.
    coils
        auto to find the coils' maps from the data; a file of maps; none if the channels are not coils; or a
        number of coils, which are simulated as a ring.
    """

    kind = "kspace"
    kspace: str | None = None
    real: bool = False
    coils: str | None = None

    @property
    def readers(self) -> dict[str, Any]:  # type: ignore[override]
        return {"coils": str} | ({} if self.kspace in (None, "auto") else {"kspace": read_mask})

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return holds_kspace(path)

    @property
    def fixed_size(self) -> tuple[int, ...] | None:
        return super().fixed_size or getattr(self.arrays.get("kspace"), "shape", None)

    def _fourier(self, shape: tuple[int, ...], pages: np.ndarray | None = None) -> gsnr.KSpace:
        if "kspace" in self.arrays:
            return gsnr.KSpace(shape, self.arrays["kspace"], self.real)
        if pages is None:
            raise InputError("--kspace auto reads the mask from measured data; here give a mask file")
        return gsnr.KSpace(shape, pages.any(tuple(range(pages.ndim - 2))), self.real)

    def read(self, path: Path) -> tuple[np.ndarray, Picture]:
        sampled = self.arrays.get("kspace")
        scan = read_kspace(path, self.fixed_size if sampled is None else sampled.shape)
        _check_flat(path, scan.pages)
        _check_centred(path, scan.pages, sampled is not None)
        if sampled is None:
            np.copyto(scan.pages, 0, where=np.isnan(scan.pages))
            return self._records(path, scan)
        kept, dropped = clear_unmeasured(path, scan.pages, self.kspace, ~sampled, "samples")
        if kept[0] == 0 and dropped[0] == 0 and dropped[1] > kept[1]:
            raise InputError(
                f"{path} was not sampled where {self.kspace} says; centre the mask with fftshift"
            )
        return self._records(path, scan)

    def load(self, path: Path) -> tuple[Instrument, np.ndarray, Picture]:
        pages, picture = self.read(path)
        if pages.ndim == 4 and "kspace" in self.arrays:
            return self, pages, picture
        if not pages.any():
            raise InputError(f"{path} holds only zeros; export it again")
        if pages.ndim == 4:  # unlike coils, whose zeros are read slice by slice
            masks = np.packbits(pages.any(1), -1)
            if len(np.unique(masks[masks.any((1, 2))], axis=0)) > 1:
                raise InputError(f"the slices of {path} have zeros in different places; split it")
        size = self.shape_behind(pages.shape[1:])[1:]
        return self._acquired(path, pages, size, pages.ndim == 5), pages, picture


def _check_centred(path: Path, pages: np.ndarray, masked: bool) -> None:
    energy = np.nan_to_num(np.abs(pages[len(pages) // 2]) ** 2).sum(0)
    if not masked and max(energy.shape) > _LONGEST * min(energy.shape):
        raise InputError(f"{path} seems to be coils x samples; give its --trajectory, or a mask for a grid")
    near_the_edge = [
        (at + side / 16) % side < side / 8
        for at, side in zip(divmod(energy.argmax(), energy.shape[1]), energy.shape, strict=True)
    ]
    if any(near_the_edge) and energy.max() > 4 * energy[len(energy) // 2, energy.shape[1] // 2]:
        raise InputError(f"the k-space in {path} peaks at its edge; centre it, and its mask, with fftshift")
    centre = energy[*(slice(side // 2 - side // 16 - 1, side // 2 + side // 16 + 1) for side in energy.shape)]
    if not masked and min(energy.shape) >= 16 and centre.mean() < _PEAKED * energy.mean():
        raise InputError(
            f"{path} does not peak in the middle as k-space does; if it holds pictures, take their FFT, "
            "and if it lies on no grid, give its --trajectory"
        )


def _check_flat(path: Path, pages: np.ndarray) -> None:
    """Slices and coils are about equally strong, but along a third axis of k-space the middle stands out."""
    energy = np.array([[np.nansum(np.abs(plane) ** 2) for plane in page] for page in pages])
    for along in (energy.sum(0), energy.sum(1)):
        central = len(along) >= 16 and abs(along.argmax() - len(along) // 2) <= len(along) // 8
        if central and along.max() > _STANDS_OUT * np.median(along) > 0:
            raise InputError(
                f"{path} seems to be k-space along its axis of {len(along)} too; take the inverse FFT "
                "along the readout, and save slices x coils x H x W"
            )


@dataclass(frozen=True, kw_only=True)
class TrajectoryScan(Scanner):
    """
    Parameters
    ----------
    trajectory
        A file of Mx2 positions in k-space, in cycles a pixel; or BART's .cfl, in its own units.
    """

    kind, readers = "trajectory", {"trajectory": read_trajectory, "coils": str}
    trajectory: str | None = None

    @property
    def fixed_size(self) -> tuple[int, ...] | None:
        if self.shape is not None or not self.arrays["trajectory"].per_view:
            return super().fixed_size
        points = self.arrays["trajectory"].points
        side = max(2 * math.ceil(np.abs(points[np.isfinite(points)]).max(initial=0) - 1e-3), 1)
        check_size(f"the picture of {self.trajectory}", side, side)
        return side, side

    def _fourier(self, shape: tuple[int, ...], pages: np.ndarray | None = None) -> gsnr.Trajectory:
        points, per_view = self.arrays["trajectory"]
        points = points.reshape(-1, 2) / (shape[-2:] if per_view else 1)
        if (reach := np.abs(points).max()) < _LEAST_REACH:
            raise InputError(
                f"the trajectory reaches only {reach:.2g} of the 0.5 cycles a pixel; "
                "check its units and --shape"
            )
        return gsnr.Trajectory(shape, points, self.real)

    def read(self, path: Path) -> tuple[np.ndarray, Picture]:
        return self._records(path, read_samples(path, self.arrays["trajectory"].points.shape[:-1]))

    def load(self, path: Path) -> tuple[Instrument, np.ndarray, Picture]:
        pages, picture = self.read(path)
        if self.fixed_size is None:
            raise InputError("a trajectory does not tell the picture's size; give it as in --shape 320x320")
        return self._acquired(path, pages, self.fixed_size, pages.ndim == 4), pages, picture
