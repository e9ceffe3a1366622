"""`gsnr demo`: a sample photograph, measured and restored."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

import gsnr
from gsnr.cli.console import progress, say
from gsnr.cli.instruments.base import Instrument
from gsnr.cli.options import AUTOMATIC, UNSAID, Measuring, Output, Solving, instrument_of, keywords
from gsnr.files import read_picture
from gsnr.restoration.settings import Progress


@dataclass(frozen=True, eq=False)
class Demonstration:
    title: str
    truth: np.ndarray
    operator: gsnr.Operator
    noise: float = 0.0


def examples(instrument: Instrument) -> list[Demonstration]:
    """The user's instrument, or else four common ones."""
    truth = read_picture(str(files("gsnr") / "samples" / "astronaut.png")).pixels[0]
    if instrument.kind is not None:
        truth = instrument.crop(truth)
        return [Demonstration(f"--{instrument.kind}", truth, instrument.operator(truth.shape))]
    known = np.random.default_rng(0).random(truth.shape[1:]) < 0.2
    return [
        Demonstration("Down-sampled 4 times", truth, gsnr.Downsample(truth.shape, 4)),
        Demonstration("Camera shake and noise", truth, gsnr.Blur(truth.shape, _shake()), 0.01),
        Demonstration("Bayer mosaic", truth, gsnr.Bayer(truth.shape)),
        Demonstration("80% of pixels missing", truth, gsnr.Mask(truth.shape, known)),
    ]


def _shake(side: int = 17) -> np.ndarray:
    """The track of a hand that swings and curls back."""
    time = np.linspace(-1, 1, 500)
    down = 0.7 * np.sin(2.6 * time) * np.cos(1.5 * time) + 0.3 * time**2
    return np.histogram2d(down, 0.9 * time, side, [(-1, 1)] * 2)[0]


def restore_example(
    example: Demonstration, noise: float | None, options: dict[str, Any], progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The restoration gets the measurements and the operator, and estimates the noise itself."""
    operator, truth = example.operator, example.truth
    y = gsnr.simulate(truth, operator, example.noise if noise is None else noise, options.get("seed", 0))
    after = gsnr.restore(y, operator, progress=progress, **options).image
    if operator.as_picture(operator.measurements(y)[0]) is None:
        before = operator.pinv(y)
    elif y.ndim == 2:  # a mosaic, with each pixel in its own colour
        before = gsnr.Bayer(operator.shape, **operator.structure.layout).adjoint(y)
    else:
        before = np.kron(y, np.ones((operator.shape[-1] // y.shape[-1],) * 2))
    return before, after


def demo(
    *,
    output: Output = Path("gsnr-demo.png"),
    overwrite: bool = False,
    measuring: Measuring = UNSAID,
    solving: Solving = AUTOMATIC,
) -> None:
    """Restore a sample picture, and save a before/after figure.

    Parameters
    ----------
    output
        The figure, as .png, .jpg, .pdf or .svg.
    overwrite
        Replace an existing figure.
    """

    from gsnr.report.demo import Panel, check_figure, save_figure

    instrument, options = instrument_of(measuring, required=False), keywords(solving)
    check_figure(output, overwrite)
    panels = []
    for example in examples(instrument):
        with progress(example.title) as report:
            pictures = restore_example(example, instrument.noise, options, report)
        panel = Panel(example.title, *pictures, *(gsnr.psnr(picture, example.truth) for picture in pictures))
        say(f"{example.title}: {panel.before_psnr:.1f} dB -> {panel.after_psnr:.1f} dB")
        panels.append(panel)
    save_figure(output, panels, overwrite)
    say(f"saved {output}")
