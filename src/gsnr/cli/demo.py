"""`gsnr demo`: a sample photograph, measured and restored."""

from importlib.resources import files
from pathlib import Path

import numpy as np

import gsnr
from gsnr.cli.console import progress, say
from gsnr.cli.instruments.base import Instrument
from gsnr.cli.options import AUTOMATIC, UNSAID, Measuring, Output, Solving, instrument_of, keywords
from gsnr.files import check_destination, read_picture


def examples(instrument: Instrument, truth: np.ndarray) -> list[tuple[str, gsnr.Operator, float]]:
    """The title, operator and noise of the user's instrument, or else of four common ones."""
    if instrument.kind is not None:
        return [(f"--{instrument.kind}", instrument.operator(truth.shape), 0.0)]
    known = np.random.default_rng(0).random(truth.shape[1:]) < 0.2
    return [
        ("Down-sampled 4 times", gsnr.Downsample(truth.shape, 4), 0.0),
        ("Camera shake and noise", gsnr.Blur(truth.shape, _shake()), 0.01),
        ("Bayer mosaic", gsnr.Bayer(truth.shape), 0.0),
        ("80% of pixels missing", gsnr.Mask(truth.shape, known), 0.0),
    ]


def _shake(side: int = 17) -> np.ndarray:
    """The track of a hand that swings and curls back."""
    time = np.linspace(-1, 1, 500)
    down = 0.7 * np.sin(2.6 * time) * np.cos(1.5 * time) + 0.3 * time**2
    return np.histogram2d(down, 0.9 * time, side, [(-1, 1)] * 2)[0]


def _as_measured(y: np.ndarray, operator: gsnr.Operator) -> np.ndarray:
    """What the picture looks like before it is restored."""
    if operator.as_picture(operator.measurements(y)[0]) is None:
        return operator.pinv(y)
    if y.ndim == 2:  # a mosaic, with each pixel in its own colour
        return gsnr.Bayer(operator.shape, **operator.structure.layout).adjoint(y)
    return np.kron(y, np.ones((operator.shape[-1] // y.shape[-1],) * 2))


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

    from gsnr.report.demo import FIGURE_SUFFIXES, Panel, save_figure

    instrument, options = instrument_of(measuring, required=False), keywords(solving)
    check_destination(output, overwrite=overwrite, suffixes=FIGURE_SUFFIXES)
    truth = instrument.crop(read_picture(str(files("gsnr") / "samples" / "astronaut.png")).pixels[0])
    panels = []
    for title, operator, usual in examples(instrument, truth):
        noise = usual if instrument.noise is None else instrument.noise
        y = gsnr.simulate(truth, operator, noise, options.get("seed", 0))
        with progress(title) as report:  # it is not told the noise
            pictures = _as_measured(y, operator), gsnr.restore(y, operator, progress=report, **options).image
        panel = Panel(title, *pictures, *(gsnr.psnr(picture, truth) for picture in pictures))
        say(f"{title}: {panel.before_psnr:.1f} dB -> {panel.after_psnr:.1f} dB")
        panels.append(panel)
    save_figure(output, panels, overwrite)
    say(f"saved {output}")
