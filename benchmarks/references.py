"""Measurements with a truth or a reference beside them, for `trust.py`."""

import io
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import cases
import h5py
import numpy as np
import tifffile
import torch
import volumes
from PIL import Image
from scipy import ndimage
from scipy.io import loadmat
from scipy.signal import fftconvolve
from sensors import to_light, to_srgb
from skimage.transform import iradon

import gsnr
from gsnr.files import read_picture

type Judged = tuple[np.ndarray, np.ndarray, np.ndarray]  # the result, its bars and the truth


@dataclass(frozen=True)
class Example:
    truth: np.ndarray
    operator: gsnr.Operator
    y: np.ndarray
    sensor: gsnr.Sensor = field(default_factory=gsnr.Sensor)
    matched: Callable[..., Judged] = lambda *judged: judged  # brings the three into one frame and unit


def clipped(x, bars, truth):
    return x.clip(0, 1), bars, truth


def shifted(x, bars, truth):
    """A measured or estimated PSF fixes the picture only up to a shift, found to a quarter of a pixel."""
    x, inner = x.clip(0, 1), np.s_[..., 20:-20, 20:-20]
    whole = min(
        product(range(-12, 13), repeat=2), key=lambda by: np.sum((np.roll(x, by, (1, 2)) - truth)[inner] ** 2)
    )
    shifts = np.add([0, *whole], list(product([0], *2 * [np.arange(-0.5, 0.6, 0.25)])))
    best = min(shifts, key=lambda by: np.sum((ndimage.shift(x, by, order=1) - truth)[inner] ** 2))
    return ndimage.shift(x, best, order=1)[inner], ndimage.shift(bars, best, order=1)[inner], truth[inner]


def scaled(x, bars, truth):
    scale = np.sum(abs(x) * truth) / np.sum(abs(x) ** 2)
    return scale * abs(x), scale * bars, truth


def as_jpeg(x: np.ndarray, quality: int) -> tuple[np.ndarray, gsnr.Sensor]:
    pixels = np.uint8(np.rint(x.clip(0, 1) * 255)).transpose(1, 2, 0)
    Image.fromarray(pixels).save(stream := io.BytesIO(), "JPEG", quality=quality)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "y.jpg").write_bytes(stream.getvalue())
        picture = read_picture(file)
    return picture.pixels[0], gsnr.Sensor(srgb=True, jpeg=picture.jpeg)


def through_camera(x: np.ndarray, psf: np.ndarray, quality: int, random: np.random.Generator) -> Example:
    """Blur in linear light, shot noise, clipped highlights, the sRGB curve and JPEG."""
    light, frame = 1.5 * to_light(x), np.s_[:, 16:-16, 16:-16]
    passed = fftconvolve(light, psf[None] / psf.sum(), "same", (1, 2)).clip(0)[frame]
    y, sensor = as_jpeg(to_srgb(random.poisson(passed * 5000) / 5000), quality)
    return Example(to_srgb(light.clip(0, 1))[frame], gsnr.Blur(y.shape, psf), y, sensor, clipped)


def as_thumbnail(x: np.ndarray) -> Example:
    picture = Image.fromarray(np.uint8(np.rint(x * 255)).transpose(1, 2, 0))
    small = picture.resize((picture.width // 2, picture.height // 2), Image.Resampling.LANCZOS)
    y, sensor = as_jpeg(np.transpose(small, (2, 0, 1)) / 255, 75)
    return Example(x, gsnr.Downsample(x.shape, 2), y, sensor, clipped)


def through_function(x: np.ndarray, random: np.random.Generator) -> Example:
    """A snapshot of four shifted exposures, each behind its own random shutter, binned along the rows."""
    shutters = torch.from_numpy(random.random((4, *x.shape)) < 0.5)

    def forward(picture):
        shifts = torch.stack([picture.roll((step, step // 2), (-2, -1)) for step in range(4)])
        return (shifts * shutters).mean(0).unflatten(-1, (-1, 2)).mean(-1)

    operator = gsnr.Function(forward, x.shape)
    return Example(x, operator, gsnr.simulate(x, operator, 0.005))


def widefield_psf() -> np.ndarray:
    """Scalar diffraction: NA 1.3, oil, 520 nm, voxels of 200 × 80 × 80 nm."""
    square = np.add.outer(*2 * [np.fft.fftfreq(128, 0.08) ** 2])
    phase = np.sqrt(((1.515 / 0.52) ** 2 - square).clip(0)) * 0.2 * np.arange(-10, 11)[:, None, None]
    pupils = (square <= (1.3 / 0.52) ** 2) * np.exp(2j * np.pi * phase)
    psf = np.fft.fftshift(abs(np.fft.ifft2(pupils)) ** 2, (1, 2))[:, 44:85, 44:85]
    return psf / psf.sum()


def through_microscope(x: np.ndarray, photons: int, random: np.random.Generator) -> Example:
    truth, y = volumes.exposed(x, psf := widefield_psf(), photons, random)
    return Example(truth[None] + volumes.OFFSET, gsnr.Blur((1, *x.shape), psf), np.float32(y[None]))


def _photographs(data: Path, side: int) -> list[np.ndarray]:
    files = sorted((data / "test/cbsd68").glob("*.png"))
    return [cases._middle(file, "RGB", side) for file in files[1 :: len(files) // 6][:6]]


def _simulated(name: str) -> Callable[[Path], Iterator[Example]]:
    def examples(data: Path) -> Iterator[Example]:
        case = cases.load(data / "test", name)
        return (Example(x, case.operator, y) for x, y in zip(case.truths, case.measurements, strict=True))

    return examples


def function(data: Path) -> Iterator[Example]:
    random = np.random.default_rng(0)
    return (through_function(x.mean(0, keepdims=True), random) for x in _photographs(data, 192))


def confocal(data: Path) -> Iterator[Example]:
    for file in sorted((data / "real/confocal/noisy").glob("*.tif")):
        y, truth = (tifffile.imread(file.parents[1] / kind / file.name)[None] for kind in ("noisy", "clean"))
        yield Example(truth / 255, gsnr.Denoising(y.shape), y / np.float32(255), matched=clipped)


def shake(data: Path, blind: bool = False) -> Iterator[Example]:
    for file in sorted((data / "real/levin").glob("*.mat")):
        x, y, psf = (loadmat(file)[name] for name in "xyf")
        operator = gsnr.Blur((1, *y.shape), "auto" if blind else psf[::-1, ::-1])
        yield Example(x[None], operator, np.float32(y[None]), matched=shifted)


def camera(data: Path) -> Iterator[Example]:
    random, radius = np.random.default_rng(0), np.hypot(*np.mgrid[-4:5, -4:5])
    psfs = (
        np.load(data / "test/kernels/Levin09.npz")["k2"],
        (3.5 - radius).clip(0, 1),
        np.exp(-(radius**2) / 2),
    )
    for index, x in enumerate(_photographs(data, 288)):
        yield through_camera(x, psfs[index % 3], (90, 75)[index % 2], random)


def widefield(data: Path) -> Iterator[Example]:
    random = np.random.default_rng(0)
    for file, photons in product(sorted((data / "real/volumes").glob("*.tif")), (50, 1000)):
        yield through_microscope(
            ndimage.gaussian_filter(np.float64(tifffile.imread(file)), 0.5), photons, random
        )


def coils(data: Path) -> Iterator[Example]:
    k = np.moveaxis(loadmat(data / "real/mri/brain_alias_8ch.mat")["DATA"][:, 44:212], -1, 0)
    truth = np.linalg.norm(np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(k, (1, 2))), (1, 2)), axis=0)[None]
    line = np.arange(168)
    for chosen in (line % 4 == 0, np.random.default_rng(0).random(168) < 0.25):
        sampled = np.broadcast_to(chosen | (abs(line - 83.5) < 10), k.shape[1:])
        operator = gsnr.Coils(gsnr.KSpace(truth.shape, sampled), len(k))
        yield Example(truth, operator, np.complex64(k * sampled), matched=scaled)


def spiral(data: Path) -> Iterator[Example]:
    scan = loadmat(data / "real/mri/spiral.mat")
    k, samples = np.stack([scan["k"].real, scan["k"].imag], -1), np.moveaxis(scan["data"], -1, 0)
    pictures = gsnr.Trajectory((8, 320, 320), k.reshape(-1, 2)).adjoint((samples * scan["w"]).reshape(8, -1))
    operator = gsnr.Coils(gsnr.Trajectory((1, 320, 320), k[:, ::3].reshape(-1, 2)), 8)
    y = np.complex64(samples[..., ::3].reshape(8, -1))
    yield Example(np.linalg.norm(pictures, axis=0)[None], operator, y, matched=scaled)


def ct(data: Path) -> Iterator[Example]:
    with h5py.File(data / "real/ct/tooth.h5") as file:
        counts, dark, flat = (file[f"exchange/data{name}"][:, 0] for name in ("", "_dark", "_white"))
        angles = file["exchange/theta"][:]
    lines = -np.log((counts - dark.mean(0)) / (flat.mean(0) - dark.mean(0)))
    lines = ndimage.shift(lines, (0, -0.5), order=1)[:, 73:519].reshape(181, 223, 2).mean(2)
    truth, inside = iradon(lines.T, angles), np.hypot(*np.mgrid[-111:112, -111:112]) < 108
    for views in (np.s_[:180:9], np.s_[:180:4]):
        operator = gsnr.Radon(truth.shape, angles[views])
        yield Example(truth, operator, lines[views], matched=lambda *each: tuple(one[inside] for one in each))


CASES: dict[str, Callable[[Path], Iterator[Example]]] = {
    **{name: _simulated(name) for name in cases.FOLDERS},
    "function": function,
    "confocal": confocal,
    "shake": shake,
    "blind": lambda data: shake(data, blind=True),
    "camera": camera,
    "thumbnail": lambda data: map(as_thumbnail, _photographs(data, 256)),
    **{case.__name__: case for case in (widefield, coils, spiral, ct)},
}
