"""The demonstration: a sample photograph, measured and restored, and the figure of both."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import gsnr
from gsnr.errors import check_choice
from gsnr.files import CheckedFile, atomic_output, check_destination, read_picture
from gsnr.jobs.instrument import Instrument
from gsnr.jobs.task import Progress

if TYPE_CHECKING:
    from gsnr.operators.base import Operator

_FIGURE_SUFFIXES = (".png", ".jpg", ".pdf", ".svg")
_CREDIT = "Photograph: NASA, public domain"
_INK, _FAINT_INK = "#1c2128", "#6e7781"
_PANEL, _GAP, _TITLE, _LABEL, _FOOT = 2.56, 0.08, 0.4, 0.36, 0.26  # inches, of 100 pixels of the photograph


@dataclass(frozen=True, eq=False)
class Example:
    title: str
    truth: np.ndarray
    operator: "Operator"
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


def check_figure(path: Path, overwrite: bool) -> None:
    check_choice("kind of figure", path.suffix.lower(), _FIGURE_SUFFIXES)
    check_destination(path, overwrite=overwrite)


def save_figure(path: Path, panels: list[Panel], overwrite: bool) -> None:
    from matplotlib.figure import Figure

    step = _PANEL + _GAP
    width, height = _LABEL + len(panels) * step, _TITLE + 2 * step + _FOOT - _GAP
    figure = Figure((width, height), dpi=200)
    for column, panel in enumerate(panels):
        halves = ("Measured", panel.before, panel.before_psnr), ("Restored", panel.after, panel.after_psnr)
        for row, (label, picture, psnr) in enumerate(halves):
            left, bottom = _LABEL + column * step, _FOOT + (1 - row) * step
            axes = figure.add_axes((left / width, bottom / height, _PANEL / width, _PANEL / height))
            shown = np.abs(picture) if np.iscomplexobj(picture) else picture
            axes.imshow(np.moveaxis(shown, 0, -1).clip(0, 1), interpolation="nearest")
            axes.set_axis_off()
            place: dict[str, Any] = {"transform": axes.transAxes, "ha": "right"}
            badge = {"boxstyle": "round,pad=0.3", "facecolor": _INK, "alpha": 0.8, "linewidth": 0}
            axes.text(0.96, 0.045, f"{psnr:.1f} dB", color="white", size=10, bbox=badge, **place)
            if row == 0:
                axes.set_title(panel.title, color=_INK, size=12, pad=8)
            if column == 0:
                axes.text(-0.03, 0.5, label, color=_INK, size=12, rotation=90, va="center", **place)
    figure.text(1 - _GAP / width, _GAP / height, _CREDIT, color=_FAINT_INK, size=8, ha="right")
    with atomic_output(path, overwrite=overwrite) as temporary, CheckedFile(temporary) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
