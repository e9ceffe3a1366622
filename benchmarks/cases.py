"""What quality is measured on: seven tasks on the middle 256x256 of six pictures, and three whole sets."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import loadmat

import gsnr

SIDE = 256
FOLDERS = {
    "sr-box": "cbsd68",
    "sr-bicubic": "cbsd68",
    "bayer": "mcmaster",
    "blur": "cbsd68",
    "inpaint": "cbsd68",
    "block-cs": "set11",
    "mri": "mri",
}


@dataclass(frozen=True)
class Case:
    operator: gsnr.Operator
    truths: list[np.ndarray]
    measurements: list[np.ndarray]

    def psnr(self, estimates) -> float:
        return float(np.mean([gsnr.psnr(*pair) for pair in zip(estimates, self.truths, strict=True)]))

    def restored(self, **options) -> list[np.ndarray]:
        restorer = gsnr.Restorer(self.operator, **options)
        return [restorer(y).image for y in self.measurements]


def _middle(file: Path, mode: str, side: int) -> np.ndarray:
    pixels = np.atleast_3d(Image.open(file).convert(mode)).transpose(2, 0, 1)
    top, left = (pixels.shape[1] - side) // 2, (pixels.shape[2] - side) // 2
    return pixels[:, top : top + side, left : left + side] / np.float32(255)


def _rounded(y: np.ndarray) -> np.ndarray:
    return np.float32(np.rint(y.clip(0, 1) * 255) / 255)


def _reduced_by_pillow(x: np.ndarray) -> np.ndarray:
    planes = (Image.fromarray(np.uint8(np.rint(plane * 255))) for plane in x)
    return np.stack(
        [plane.resize((plane.width // 4, plane.height // 4), Image.Resampling.BICUBIC) for plane in planes]
    ) / np.float32(255)


def load(data: Path, name: str, folder: str | None = None, others: bool = False) -> Case:
    """With `others`, up to twelve of the folder's remaining pictures instead of the usual six."""
    files = sorted((data / (folder or FOLDERS[name])).glob("*.png"))
    usual = files[:: max(len(files) // 6, 1)][:6]
    rest = [file for file in files if file not in usual]
    files = rest[:: max(len(rest) // 12, 1)][:12] if others else usual
    grey = name in ("block-cs", "mri")
    truths = [_middle(file, "L" if grey else "RGB", 231 if name == "block-cs" else SIDE) for file in files]
    shape = truths[0].shape
    match name:
        case "sr-bicubic":
            return Case(gsnr.Downsample(shape, 4), truths, list(map(_reduced_by_pillow, truths)))
        case "blur":
            psf = np.load(data / "kernels" / "Levin09.npz")["k2"]
            rim = len(psf) // 2
            blur = gsnr.Blur((3, SIDE + 2 * rim, SIDE + 2 * rim), psf)
            noise = 0.01 * np.random.default_rng(1).standard_normal((SIDE, SIDE, 3)).transpose(2, 0, 1)
            frames = [blur(_middle(file, "RGB", SIDE + 2 * rim))[:, rim:-rim, rim:-rim] for file in files]
            return Case(gsnr.Blur(shape, psf), truths, [_rounded(frame + noise) for frame in frames])
        case "sr-box":
            operator = gsnr.Downsample(shape, 4, "box")
        case "bayer":
            operator = gsnr.Bayer(shape)
        case "inpaint":
            operator = gsnr.Mask(shape, np.random.default_rng(0).random(shape[1:]) < 0.3)
        case "block-cs":
            operator = gsnr.Matrix(loadmat(data / "cs" / "phi_0_10_1089.mat")["phi"], shape, block=33)
        case _:
            sampled = np.fft.fftshift(loadmat(data / "mri" / "mask_20.mat")["mask_matrix"])
            operator = gsnr.KSpace(shape, sampled, real=True)
    return Case(operator, truths, [operator(x) if grey else _rounded(operator(x)) for x in truths])


def _whole(folder: Path, mode: str) -> list[np.ndarray]:
    pictures = (Image.open(file).convert(mode) for file in sorted(folder.glob("*.png")))
    return [np.atleast_3d(picture).transpose(2, 0, 1) / np.float32(255) for picture in pictures]


def whole_sets(data: Path) -> dict[str, tuple[list[Case], Callable[[np.ndarray, np.ndarray], float]]]:
    """A case for each picture of a set, and the score of an estimate against its truth."""

    def enlarging(x: np.ndarray) -> Case:
        x = x[:, : x.shape[1] // 4 * 4, : x.shape[2] // 4 * 4]
        return Case(gsnr.Downsample(x.shape, 4), [x], [_reduced_by_pillow(x)])

    def luma(*pair: np.ndarray) -> float:
        weights = np.array([65.481, 128.553, 24.966]) / 255  # BT.601, in its studio range
        return gsnr.psnr(*(np.tensordot(weights, _rounded(x), 1)[4:-4, 4:-4] for x in pair))

    def demosaicing(x: np.ndarray) -> Case:
        return Case(operator := gsnr.Bayer(x.shape), [x], [operator(x)])

    def sensing(x: np.ndarray) -> Case:
        padded = np.pad(x, [(0, 0), *((0, -side % 33) for side in x.shape[1:])])
        operator = gsnr.Matrix(loadmat(data / "cs" / "phi_0_10_1089.mat")["phi"], padded.shape, block=33)
        return Case(operator, [x], [operator(padded)])

    def framed(estimate: np.ndarray, x: np.ndarray) -> float:
        return gsnr.psnr(estimate[:, : x.shape[1], : x.shape[2]].clip(0, 1), x)

    return {
        "set5": (list(map(enlarging, _whole(data / "set5", "RGB"))), luma),
        "mcmaster": (list(map(demosaicing, _whole(data / "mcmaster", "RGB"))), framed),
        "set11": (list(map(sensing, _whole(data / "set11", "L"))), framed),
    }
