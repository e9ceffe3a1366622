"""`gsnr demo`: a sample photograph, measured and restored."""

import io
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import gsnr
from gsnr.cli.console import progress, say
from gsnr.cli.instruments.base import Instrument
from gsnr.cli.options import AUTOMATIC, UNSAID, Measuring, Output, Solving, instrument_of, keywords
from gsnr.files import check_destination, read_picture

if TYPE_CHECKING:  # a NamedTuple looks its types up, and these would load torch for the help
    from gsnr import Operator, Sensor


class Example(NamedTuple):
    title: str
    truth: np.ndarray
    operator: Operator
    y: np.ndarray
    sensor: Sensor  # only what a file would say of it; the rest is estimated


def examples(instrument: Instrument, truth: np.ndarray, seed: int) -> Iterator[Example]:
    """Measurements by the user's instrument, or else by four common ones."""

    def measured(title: str, operator: gsnr.Operator, x: np.ndarray = truth, **faults: Any) -> Example:
        sensor = gsnr.Sensor(noise=instrument.noise, **faults)
        return Example(
            title, x, operator, gsnr.simulate(x, operator, seed=seed, sensor=sensor), gsnr.Sensor()
        )

    shape = truth.shape
    if instrument.kind is not None:
        yield measured(f"--{instrument.kind}", instrument.operator(shape))
        return
    yield measured("Down-sampled 4 times", gsnr.Downsample(shape, 4))
    camera = {"light": "linear", "gain": 1 / 8000, "saturation": 1.0}
    yield _as_jpeg(measured("Shake, clipping and JPEG", gsnr.Blur(shape, _shake()), 1.2 * truth, **camera))
    yield measured("Bayer mosaic, photon noise", gsnr.Bayer(shape), gain=1 / 150)
    yield measured(
        "80% of pixels missing", gsnr.Mask(shape, np.random.default_rng(0).random(shape[1:]) < 0.2)
    )


def _as_jpeg(example: Example) -> Example:
    from PIL import Image

    from gsnr.files.jpeg import quantisation_of

    file = io.BytesIO()
    Image.fromarray(np.dstack(list(example.y.clip(0) * 255 + 0.5)).astype(np.uint8)).save(
        file, "jpeg", quality=90
    )
    with Image.open(file) as image:
        y = np.moveaxis(np.asarray(image, np.float32), -1, 0) / 255
        sensor = gsnr.Sensor(srgb=True, camera=True, jpeg=quantisation_of(image))
    return example._replace(truth=example.truth.clip(0, 1), y=y, sensor=sensor)


def _shake(side: int = 17) -> np.ndarray:
    """The track of a hand that swings and curls back."""
    time = np.linspace(-1, 1, 500)
    down = 0.7 * np.sin(2.6 * time) * np.cos(1.5 * time) + 0.3 * time**2
    return np.histogram2d(down, 0.9 * time, side, [(-1, 1)] * 2)[0]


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
    from gsnr.report.evidence import unrestored

    instrument, options = instrument_of(measuring, required=False), keywords(solving)
    check_destination(output, overwrite=overwrite, suffixes=FIGURE_SUFFIXES)
    truth = instrument.crop(read_picture(str(files("gsnr") / "samples" / "astronaut.png")).pixels[0])
    panels = []
    for title, x, operator, y, sensor in examples(instrument, truth, options.get("seed", 0)):
        with progress(title) as report:
            after = gsnr.restore(y, operator, progress=report, sensor=sensor, **options).image
        before = unrestored(operator.measurements(y)[0], operator)[0][0].numpy()
        panel = Panel(title, before, after, gsnr.psnr(before, x), gsnr.psnr(after, x))
        say(f"{title}: {panel.before_psnr:.1f} dB -> {panel.after_psnr:.1f} dB")
        panels.append(panel)
    save_figure(output, panels, overwrite)
    say(f"saved {output}")
