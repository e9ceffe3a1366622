"""The openly licensed pictures that the shipped weights learn from, and the variants made of them."""

import io
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import synthetic
from numpy.random import Generator
from PIL import Image
from scipy.ndimage import gaussian_filter
from synthetic import SIDE, resized

HELD_OUT_EVERY = 10  # every tenth file is kept out, for validation
CELL = 16  # the side of the squares among which patches choose their centres
Made = list[tuple[str, np.ndarray]]  # pictures, each with its kind
Entry = tuple[str, np.ndarray, np.ndarray]  # a kind, pixels (H, W, 3) in float16, and each cell's weight
_FILTERS = (
    Image.Resampling.LANCZOS,
    Image.Resampling.LANCZOS,
    Image.Resampling.BICUBIC,
    Image.Resampling.BOX,
)
_DRAWN = {"text": 160, "fluorescence": 320, "stars": 200, "phantom": 160}
_LEAVES_EACH, _WEAVES_EACH = 16, 4  # for each photograph


def split[T](items: list[T]) -> tuple[list[T], list[T]]:
    """Those to train on, and those held out."""
    held = slice(HELD_OUT_EVERY // 2, None, HELD_OUT_EVERY)
    return [item for index, item in enumerate(items) if index not in range(len(items))[held]], items[held]


def photographs(data: Path) -> tuple[list[Path], list[Path]]:
    return split([file for folder in ("scenes", "gb82") for file in sorted((data / folder).iterdir())])


def slices(data: Path) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Those of the MRI head, in 0..1."""
    return split(
        [plane / np.float32(plane.max()) for plane in np.load(data / "mri_studyforrest.npz")["volume"]]
    )


def read(file: Path) -> np.ndarray:
    with Image.open(file) as picture:
        return np.asarray(picture.convert("RGB"), np.float32) / 255


def as_jpeg(x: np.ndarray, quality: int) -> np.ndarray:
    buffer = io.BytesIO()
    Image.fromarray(np.uint8(np.rint(x.clip(0, 1) * 255))).save(buffer, "JPEG", quality=quality)
    return np.asarray(Image.open(buffer), np.float32) / 255


def _developed(x: np.ndarray, factor: float, rng: Generator) -> np.ndarray:
    """The picture at another size, as a softer or a sharper camera would give it."""
    x = resized(x, max(factor, SIDE / min(x.shape[:2])), _FILTERS[rng.integers(len(_FILTERS))])
    sharpening = rng.choice([0, 0, rng.uniform(-1, 0), rng.uniform(0, 0.8)])
    return x + sharpening * (x - gaussian_filter(x, (0.8, 0.8, 0))) if sharpening else x


def _photograph(file: Path, rng: Generator) -> Made:
    x = read(file)
    made = [
        ("photograph", x),
        *(("photograph", _developed(x, f, rng)) for f in (0.85, 0.7, 0.58, 0.46, 0.36)),
    ]
    # Most pictures that people have were once JPEG files, whose colour is smoother than their brightness.
    made += [("jpeg", as_jpeg(_developed(x, f, rng), int(rng.integers(80, 98)))) for f in (0.95, 0.65, 0.5)]
    leaves = [synthetic.dead_leaves(rng, x) for _ in range(_LEAVES_EACH)]
    made += [
        ("leaves", one if rng.random() < 0.7 else as_jpeg(one, int(rng.integers(85, 98)))) for one in leaves
    ]
    return made + [("woven", synthetic.woven(rng, made[3][1])) for _ in range(_WEAVES_EACH)]


def _original(file: Path, rng: Generator) -> Made:
    """A scene from its full-size file, reduced just enough to hide that file's compression."""
    x = resized(read(file), 0.45)
    return [("photograph", x), ("jpeg", as_jpeg(_developed(x, 0.8, rng), int(rng.integers(80, 98))))]


def _nuclei(file: Path, rng: Generator) -> Made:
    x = resized(read(file), rng.uniform(0.45, 0.7))  # which averages away much of their own noise
    return [("nuclei", x / x.max())]


def _slice(plane: np.ndarray, rng: Generator) -> Made:
    """At the resolutions and contrasts of other scanners."""
    sizes = (resized(gaussian_filter(plane, rng.uniform(0, 0.9)), rng.uniform(0.55, 1.1)) for _ in range(4))
    return [("scan", (x.clip(0) / x.max()) ** rng.uniform(0.7, 1.5)) for x in sizes]


def _drawn(kind: str, rng: Generator) -> Made:
    return [(kind, getattr(synthetic, kind)(rng)) for _ in range(8)]


def _entry(kind: str, x: np.ndarray) -> Entry:
    x = np.atleast_3d(x).clip(0, 1)
    x = np.pad(x, [*((0, max(SIDE - size, 0)) for size in x.shape[:2]), (0, 0)], "reflect")
    rows, columns = (size // CELL for size in x.shape[:2])
    slope = np.hypot(*np.gradient(x[: rows * CELL, : columns * CELL, x.shape[2] // 2]))
    # Clear skies teach little, so patches lean towards detail.
    weights = slope.reshape(rows, CELL, columns, CELL).mean((1, 3)).clip(0, 0.05) + 0.003
    return kind, np.broadcast_to(x.astype(np.float16), (*x.shape[:2], 3)), weights


def _run(job: Callable[[Generator], Made], seed: int) -> list[Entry]:
    return [_entry(*made) for made in job(np.random.default_rng(seed))]


def training_pictures(data: Path, every: int = 1) -> list[Entry]:
    """All that is trained on, made on every core; or a part of it, from one source in `every`."""
    kept, held = photographs(data)
    originals = [
        file for file in sorted((data / "budgie").iterdir()) if file.stem not in {f.stem for f in held}
    ]
    ct = [plane.clip(-1000) + 1000.0 for plane in np.load(data / "ct_head.npz")["volume"]]
    groups = [
        [partial(_original, file) for file in originals],
        [partial(_photograph, file) for file in kept],
        *([partial(_drawn, kind)] * (count // 8) for kind, count in _DRAWN.items()),
        [partial(_nuclei, file) for file in sorted((data / "nuclei").iterdir())],
        [partial(_slice, plane) for plane in (*slices(data)[0], *ct[::2])],
    ]
    jobs = [job for group in groups for job in group[::every]]
    with ProcessPoolExecutor() as pool:
        return [entry for entries in pool.map(_run, jobs, range(len(jobs))) for entry in entries]
