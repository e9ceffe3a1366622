"""The demonstration: a sample photograph, measured and restored."""

from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import numpy as np

import gsnr
from gsnr.files import read_picture
from gsnr.jobs.instrument import Instrument
from gsnr.progress import Progress

if TYPE_CHECKING:
    from gsnr.operators.base import Operator


@dataclass(frozen=True, eq=False)
class Example:
    title: str
    truth: np.ndarray
    operator: Operator
    noise: float = 0.0


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    before: np.ndarray
    after: np.ndarray
    before_psnr: float
    after_psnr: float


def examples(instrument: Instrument) -> list[Example]:
    """The user's instrument, or else four common ones."""
    truth = read_picture(str(files("gsnr") / "samples" / "astronaut.png")).pixels[0]
    if instrument.kind is not None:
        truth = instrument.crop(truth)
        return [Example(f"--{instrument.kind}", truth, instrument.operator(truth.shape))]
    known = np.random.default_rng(0).random(truth.shape[1:]) < 0.2
    return [
        Example("Down-sampled 4 times", truth, gsnr.Downsample(truth.shape, 4)),
        Example("Camera shake and noise", truth, gsnr.Blur(truth.shape, _shake()), 0.01),
        Example("Bayer mosaic", truth, gsnr.Bayer(truth.shape)),
        Example("80% of pixels missing", truth, gsnr.Mask(truth.shape, known)),
    ]


def _shake(side: int = 17) -> np.ndarray:
    """The track of a hand that swings and curls back."""
    time = np.linspace(-1, 1, 500)
    down = 0.7 * np.sin(2.6 * time) * np.cos(1.5 * time) + 0.3 * time**2
    return np.histogram2d(down, 0.9 * time, side, [(-1, 1)] * 2)[0]


def restore_example(
    example: Example, noise: float | None, options: dict[str, Any], progress: Progress
) -> Panel:
    """The restoration gets the measurements and the operator, and estimates the noise itself."""
    operator, truth = example.operator, example.truth
    y = gsnr.simulate(truth, operator, example.noise if noise is None else noise, options["seed"])
    after = gsnr.restore(y, operator, progress=progress, **options).image
    if operator.as_picture(operator.measurements(y)[0]) is None:
        before = operator.pinv(y)
    elif y.ndim == 2:  # a mosaic, with each pixel in its own colour
        before = getattr(operator, "sampler", operator).adjoint(y)
    else:
        before = np.kron(y, np.ones((operator.shape[-1] // y.shape[-1],) * 2))
    return Panel(example.title, before, after, gsnr.psnr(before, truth), gsnr.psnr(after, truth))
