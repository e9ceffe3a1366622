"""What `restore` returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np
import torch

from gsnr.operators.base import Operator
from gsnr.sensors.sensor import Sensor
from gsnr.solvers.driver import Step


@dataclass(frozen=True)
class Result:
    """A restored picture, and how it came about.

    Parameters
    ----------
    image
        The picture, in the data's units: a tensor for a tensor, and otherwise a NumPy array.
    status
        "converged" if the iterates stopped moving, or "completed" if every planned step was taken.
    history
        Each step's change and time; of the last tile, if there were tiles.
    sensor
        As given or estimated.
    noise
        The standard deviation that was assumed on a typical measurement.
    residual
        The RMS of what the sensor would record of `image`, minus y.
    choices
        In words: the predictor, denoiser, solver and term, and whatever was found wrong with the data.
    error_bars
        The half-width of each value's 90% interval, if asked for.
    parts
        For a batch, each picture's own Result. The other details are then the first picture's.
    operator
        The instrument as the data told it, if they did: `Coils` with the maps that were found, or the PSF.
    psf
        The blur that was undone, as a NumPy array; with a first axis of channels if theirs differ.
    """

    image: Any
    status: str
    history: tuple[Step, ...] = ()
    sensor: Sensor = field(default_factory=lambda: Sensor(noise=0.0))
    noise: float = 0.0
    residual: float = 0.0
    choices: dict[str, str] = field(default_factory=dict)
    error_bars: Any = None
    parts: tuple[Result, ...] = ()
    operator: Operator | None = None
    psf: np.ndarray | None = None

    @classmethod
    def of_channels(cls, parts: Sequence[Result]) -> Result:
        """One result from those of independent channels, each a tensor (1, 1, H, W)."""
        first = next((part for part in parts if part.choices), parts[0])
        bars = [part.error_bars for part in parts]
        psfs = [part.psf for part in parts if part.psf is not None]
        differ = len(psfs) == len(parts) and not all(np.array_equal(psf, psfs[0]) for psf in psfs)
        return replace(
            first,
            psf=stacked_psfs(psfs) if differ else first.psf,
            image=torch.cat([part.image for part in parts], 1),
            status="converged" if all(part.status == "converged" for part in parts) else "completed",
            sensor=Sensor.joined([part.sensor for part in parts]),
            noise=math.sqrt(fmean(part.noise**2 for part in parts)),
            residual=math.sqrt(fmean(part.residual**2 for part in parts)),
            choices=merged_choices(parts),
            error_bars=torch.cat(bars, 1) if all(map(len, bars)) else None,
        )


def stacked_psfs(psfs: Sequence[np.ndarray]) -> np.ndarray:
    """Along a new first axis, each padded so that its centre stays its centre."""
    whole = np.max([psf.shape for psf in psfs], 0)
    starts = [whole // 2 - np.array(psf.shape) // 2 for psf in psfs]
    each = zip(psfs, starts, strict=True)
    return np.stack([np.pad(psf, np.c_[start, whole - start - psf.shape]) for psf, start in each])


def merged_choices(parts: Sequence[Result]) -> dict[str, str]:
    """The first's choices, and what only a later one has to say."""
    choices: dict[str, str] = {}
    for part in parts:
        choices |= part.choices | choices
    return choices
