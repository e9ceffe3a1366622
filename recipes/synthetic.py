"""Synthetic pictures. Each function returns (side, side, 3) or (side, side) in 0..1, in float32."""

import string
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter, map_coordinates

SIDE = 256
_FINE = 2 * SIDE  # shapes are drawn at this size and reduced, so that their edges are not jagged
_FONTS = (
    "DejaVuSans",
    "DejaVuSans-Bold",
    "DejaVuSansMono",
    "DejaVuSerif",
    "STIXGeneral",
    "STIXGeneralItalic",
)


def log_uniform(rng: Generator, low: float, high: float, size: int | None = None) -> np.ndarray:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def resized(x: np.ndarray, factor: float, method: int = Image.Resampling.LANCZOS) -> np.ndarray:
    size = round(x.shape[1] * factor), round(x.shape[0] * factor)
    planes = np.atleast_3d(x).transpose(2, 0, 1).astype(np.float32)
    result = np.stack([Image.fromarray(plane).resize(size, method) for plane in planes], -1)
    return result if x.ndim == 3 else result[..., 0]


def _cloud(rng: Generator, slope: float, side: int = SIDE) -> np.ndarray:
    """Noise of unit variance whose amplitude falls as frequency to the power `slope`."""
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    field = np.fft.irfft2(np.fft.rfft2(rng.normal(size=(side, side))) * (frequency + 2 / side) ** -slope)
    return ((field - field.mean()) / field.std()).astype(np.float32)


def _curve(rng: Generator, start: np.ndarray, length: float, bend: float) -> list[float]:
    heading = rng.uniform(0, 7) + np.cumsum(rng.normal(0, bend, 24) + rng.normal(0, bend))
    steps = length / 24 * np.stack([np.cos(heading), np.sin(heading)], 1)
    return (start + np.cumsum(steps, 0)).ravel().tolist()


def _peaked(x: np.ndarray) -> np.ndarray:
    return (x.clip(0) / max(x.max(), 1e-6)).astype(np.float32)


def _leaf_map(rng: Generator, count: int, smallest: float) -> np.ndarray:
    """Which of `count` overlapping discs, blobs, polygons, boxes and stalks is on top at each pixel."""
    canvas = Image.new("I", (_FINE, _FINE))
    draw, shares, tilt = ImageDraw.Draw(canvas), rng.dirichlet(np.ones(5)), rng.normal(0, 0.15)
    around = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    radii = np.minimum(smallest / rng.random(count) ** 0.55, _FINE / 3)
    for leaf, (radius, kind) in enumerate(zip(radii, rng.choice(5, count, p=shares), strict=True)):
        centre, turn = rng.uniform(0, _FINE, 2), rng.uniform(0, 7)
        if kind == 0:
            draw.line(_curve(rng, centre, 8 * radius, 0.06), leaf, int(log_uniform(rng, 1, 10)), "curve")
            continue
        if kind == 1:
            outline = rng.uniform(-1.5, 1.5, 4) + 1j * rng.uniform(-1.5, 1.5, 4)
        elif kind == 2:  # buildings keep to a few directions
            outline, turn = (
                np.array([1, 1, -1, -1]) + 1j * np.array([1, -1, -1, 1]) * rng.uniform(0.1, 1.8),
                tilt,
            )
        else:
            lobes = sum(rng.normal(0, 0.4 / k) * np.cos(k * around + rng.uniform(0, 7)) for k in range(2, 7))
            outline = (np.cos(around) + 1j * np.sin(around) * rng.uniform(0.3, 1)) * (1 + lobes * (kind == 4))
        outline = complex(*centre) + radius * outline * np.exp(1j * turn)
        draw.polygon(outline.view(float).tolist(), leaf)
    return np.asarray(canvas)


def dead_leaves(rng: Generator, photograph: np.ndarray) -> np.ndarray:
    """Overlapping shapes in a photograph's colours: shaded, striped, or cut out of it."""
    smallest = log_uniform(rng, 6, 45)
    count = int(0.5 * (_FINE / smallest) ** 2) + 20
    leaf = _leaf_map(rng, count, smallest)
    down, across = np.mgrid[:_FINE, :_FINE].astype(np.float32)
    rows, columns = (rng.integers(size, size=count) for size in photograph.shape[:2])
    colours = photograph[rows, columns]
    colours += (rng.random((count, 3)) - colours) * rng.random((count, 1)) * rng.choice([0, 0.3, 1])
    cut = photograph[
        (rows[leaf] + down.astype(int)) % photograph.shape[0],
        (columns[leaf] + across.astype(int)) % photograph.shape[1],
    ]
    textured = (rng.random(count) * (rng.random(count) < rng.uniform(0.2, 1))).astype(np.float32)
    x = colours[leaf] + textured[leaf][..., None] * (cut - colours[leaf])
    angle, period = rng.uniform(0, np.pi, count), log_uniform(rng, 5, 40, count)
    along = (
        down * np.cos(angle)[leaf] + across * np.sin(angle)[leaf] + rng.uniform(0, 8) * _cloud(rng, 3, _FINE)
    )
    wave = np.sin(2 * np.pi * along / period[leaf]) * log_uniform(rng, 1, 8, count)[leaf]
    depth = rng.uniform(0.1, 0.7, count) * (rng.random(count) < rng.choice([0, 0.1, 0.4]))
    shade = rng.normal(0, 0.12, count)[leaf] * _cloud(rng, rng.uniform(1.2, 2.6), _FINE)
    x = (x * (1 + depth[leaf] * wave.clip(-1, 1) + shade)[..., None]).astype(np.float32).clip(0, 1)
    # A lens blurs light, not its coded values.
    x = gaussian_filter(x**2, (*[log_uniform(rng, 0.3, 2)] * 2, 0)) ** 0.5
    return resized(x, 0.5).clip(0, 1)


def woven(rng: Generator, photograph: np.ndarray) -> np.ndarray:
    """Part of a photograph under fine curved stripes: the cloth, fences and fur that few of them show."""
    top, left = (rng.integers(size - SIDE + 1) for size in photograph.shape[:2])
    x, (down, across) = photograph[top : top + SIDE, left : left + SIDE], np.mgrid[:SIDE, :SIDE]
    for _ in range(rng.integers(1, 3)):
        angle, period = rng.uniform(0, np.pi), log_uniform(rng, 2.6, 12)
        position = down * np.cos(angle) + across * np.sin(angle) + rng.uniform(0, 8) * _cloud(rng, 3.2)
        depth = rng.uniform(0.15, 0.7) * np.clip(3 * _cloud(rng, 3) + 1, 0, 1) * (1 + 0.2 * _cloud(rng, 1.5))
        x = x * (1 + depth * np.sin(2 * np.pi * position / period))[..., None]
    return x.clip(0, 1).astype(np.float32)


@cache
def _font(name: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path()) / "fonts" / "ttf" / f"{name}.ttf", size)


def text(rng: Generator) -> np.ndarray:
    """Lines of random letters, as on a screen or a scanned page."""
    canvas, top = Image.new("L", (_FINE, _FINE)), 0
    draw, letters = (
        ImageDraw.Draw(canvas),
        list(4 * string.ascii_lowercase + string.printable[:80] + 28 * " "),
    )
    while top < _FINE:
        size = 2 * int(log_uniform(rng, 8, 44))
        font = _font(rng.choice(_FONTS), size)
        for _ in range(rng.integers(1, 6)):
            draw.text((rng.uniform(-20, 40), top), "".join(rng.choice(letters, 1200 // size)), 255, font)
            top += round(1.25 * size)
        draw.line((0, top, rng.uniform(-_FINE, 2 * _FINE), top), 255, int(rng.integers(1, 5)))
    scanned = rng.random() < 0.6
    canvas = canvas.rotate(scanned * rng.normal(0, 5), Image.Resampling.BICUBIC)
    ink = gaussian_filter(np.asarray(canvas, np.float32) / 255, scanned * rng.uniform(0.4, 1.8))
    tint = rng.choice([0.1, 0.7])
    ends = rng.uniform(0.75, 1) - tint * rng.random(3), rng.uniform(0, 0.2) + tint * rng.random(3)
    paper, pen = ends if rng.random() < 0.75 else ends[::-1]
    x = paper + (pen - paper) * resized(ink, 0.5, Image.Resampling.BOX)[..., None]
    return (x * (1 + scanned * 0.03 * _cloud(rng, 1.8))[..., None]).clip(0, 1).astype(np.float32)


def _points(rng: Generator, fluxes: np.ndarray, side: int) -> np.ndarray:
    sky = np.zeros((side, side), np.float32)
    np.add.at(sky, tuple(rng.integers(side, size=(2, len(fluxes)))), fluxes)
    return sky


def fluorescence(rng: Generator) -> np.ndarray:
    """Filaments, membranes, nuclei and spots, in and out of focus."""
    x = np.zeros((_FINE, _FINE), np.float32)
    for kind in rng.choice(4, rng.integers(1, 4), p=[0.4, 0.15, 0.25, 0.2]):
        canvas = Image.new("F", (_FINE, _FINE))
        draw = ImageDraw.Draw(canvas)
        if kind == 0:
            length, bend, width = log_uniform(rng, 20, 500), log_uniform(rng, 0.02, 0.3), rng.integers(1, 6)
            for _ in range(int(log_uniform(rng, 4000, 40000) / length)):
                draw.line(
                    _curve(rng, rng.uniform(0, _FINE, 2), length, bend), rng.uniform(0.2, 1), int(width)
                )
        elif kind < 3:
            radius = log_uniform(rng, 6, 70)
            for _ in range(int(rng.uniform(0.03, 0.4) * (_FINE / radius) ** 2) + 2):
                centre, radii, level = (
                    rng.uniform(0, _FINE, 2),
                    radius * rng.uniform(0.6, 1.3, 2),
                    rng.random(),
                )
                draw.ellipse(
                    [*(centre - radii), *(centre + radii)], level * (0.1 if kind == 1 else 1), level, 3
                )
        layer = np.asarray(canvas)
        if kind == 3:
            layer = gaussian_filter(
                _points(rng, rng.lognormal(0, 0.6, int(log_uniform(rng, 30, 3000))), _FINE), 1.2
            )
        elif kind:
            warp = np.mgrid[:_FINE, :_FINE] + 5 * np.stack([_cloud(rng, 2.6, _FINE) for _ in range(2)])
            layer = map_coordinates(layer, warp, order=1, mode="mirror")
        layer = layer * np.exp(rng.uniform(0.1, 0.6) * _cloud(rng, rng.uniform(0.8, 2), _FINE))
        x += rng.uniform(0.3, 1) * _peaked(gaussian_filter(layer, log_uniform(rng, 0.8, 4)))
    x = resized(x, 0.5)
    x = _peaked(x + rng.uniform(0, 1.5) * gaussian_filter(x, rng.uniform(3, 12)))
    return x ** rng.choice([1, 1, 0.7, 0.5]).astype(np.float32)  # a stabilised variance is a square root


def stars(rng: Generator) -> np.ndarray:
    """Stars, galaxies and nebulae, over a wide range of brightness."""
    sky = _points(rng, rng.pareto(rng.uniform(0.8, 1.8), int(log_uniform(rng, 30, 4000))).clip(0, 300), _FINE)
    seeing = log_uniform(rng, 1, 4.5)
    sky = resized(
        gaussian_filter(sky, seeing) + rng.uniform(0, 0.5) * gaussian_filter(sky, 2.5 * seeing), 0.5
    )
    sky, position = sky / np.quantile(sky, 0.999), np.arange(SIDE)[:, None] + 1j * np.arange(SIDE)
    clumps = np.exp(rng.uniform(0, 0.4) * _cloud(rng, 1.6))
    for _ in range(rng.integers(12)):
        offset = (position - complex(*rng.uniform(0, SIDE, 2))) * np.exp(1j * rng.uniform(0, 7))
        radius = np.hypot(np.hypot(offset.real, offset.imag * rng.uniform(1, 4)), seeing / 2)
        sky += log_uniform(rng, 0.05, 1) * clumps * np.exp(-radius / log_uniform(rng, 1.5, 15))
    sky += rng.choice([0, 0.02, 0.08]) * np.exp(0.7 * _cloud(rng, rng.uniform(1.5, 2.2)))
    return _peaked(np.arcsinh(sky.clip(0, rng.uniform(1, 4)) * log_uniform(rng, 0.3, 10)))


def phantom(rng: Generator) -> np.ndarray:
    """Tissues with folded borders inside layered shells, or else plain ellipses, on black."""
    position = (np.arange(_FINE)[:, None] + 1j * np.arange(_FINE)) / (_FINE / 2) - 1 - 1j
    organic = rng.random() < 0.7
    radius = np.hypot(position.real, position.imag * rng.uniform(1, 1.3)) + organic * 0.02 * _cloud(
        rng, 2.6, _FINE
    )
    folds = gaussian_filter(_cloud(rng, 0.6, _FINE), rng.uniform(3, 9))
    tissue = np.digitize(np.abs(folds / folds.std() + 0.4 * _cloud(rng, 2.5, _FINE)), [0.12, 0.65])
    x = rng.uniform(0.05, 0.8, 3)[tissue * organic]
    for _ in range(rng.integers(3, 16)):
        offset = (position - complex(*rng.uniform(-0.6, 0.6, 2))) * np.exp(1j * rng.uniform(0, 7))
        x[np.hypot(offset.real, offset.imag * rng.uniform(1, 4)) < log_uniform(rng, 0.02, 0.3)] = rng.random()
    for shell in (edges := rng.uniform(0.65, 0.8) + np.cumsum(rng.uniform(0.01, 0.06, 5)))[:-1]:
        x[radius > shell] = rng.random() ** 1.5
    x = x * (radius < edges[-1]) * np.exp(organic * 0.12 * _cloud(rng, rng.uniform(1, 1.8), _FINE))
    return _peaked(resized(gaussian_filter(x, rng.uniform(0.5, 2)), 0.5))
