"""The pictures that the shipped weights learn from: photographs, reduced copies and synthetic scenes."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter
from torch import Tensor

from gsnr.training.examples import Patches

HELD_OUT_EVERY = 10  # every tenth file is kept out, for validation and for calibrating error bars


def split(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files to train on, and those held out."""
    files = sorted(folder.iterdir())
    held_out = files[HELD_OUT_EVERY // 2 :: HELD_OUT_EVERY]
    return [file for file in files if file not in held_out], held_out


def as_tensor(picture: Image.Image, reduction: float = 1.0) -> Tensor:
    size = round(picture.width * reduction), round(picture.height * reduction)
    pixels = np.array(picture.convert("RGB").resize(size, Image.Resampling.LANCZOS))
    return (torch.from_numpy(pixels).permute(2, 0, 1) / 255).half().contiguous()


def dead_leaves(palette: Tensor, rng: np.random.Generator, side: int = 192) -> Tensor:
    """Overlapping discs, polygons and stripes in a photograph's colours: the clean edges that it lacks."""
    large = 3 * side
    colours = (palette.flatten(1).T.float() * 255).byte().numpy()
    canvas = Image.new("RGB", (large, large))
    draw = ImageDraw.Draw(canvas)
    smallest = rng.uniform(8, 30)
    for radius in np.minimum(smallest / np.sqrt(rng.random(int(3 * (large / smallest) ** 2 / 4))), large / 3):
        centre, kind = rng.uniform(0, large, 2), rng.random()
        colour = tuple(colours[rng.integers(len(colours))].tolist())
        if kind < 0.45:
            draw.ellipse([*(centre - radius), *(centre + radius)], fill=colour)
        elif kind < 0.9:
            draw.polygon((centre + radius * rng.uniform(-1.5, 1.5, (4, 2))).ravel().tolist(), fill=colour)
        else:
            angle, gap = rng.uniform(0, np.pi), rng.uniform(7, 30)
            along, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
            for offset in np.arange(-radius, radius, gap):
                ends = centre + offset * across + 2 * radius * np.array([-along, along])
                draw.line(ends.ravel().tolist(), fill=colour, width=int(gap / 2))
    return as_tensor(canvas, 1 / 3)


def woven(picture: Tensor, rng: np.random.Generator, side: int = 160) -> Tensor:
    """Part of a photograph under fine curved stripes: the cloth, fences and fur that few of them show."""
    picture = picture[:, :side, :side].float()

    def smooth(width: float) -> np.ndarray:
        field = gaussian_filter(rng.normal(size=picture.shape[1:]), width)
        return field / field.std()

    down, across = np.mgrid[: picture.shape[1], : picture.shape[2]]
    for _ in range(rng.integers(1, 3)):
        angle, period = rng.uniform(0, np.pi), np.exp(rng.uniform(np.log(2.6), np.log(12)))
        position = down * np.cos(angle) + across * np.sin(angle) + rng.uniform(0, 8) * smooth(18)
        depth = rng.uniform(0.15, 0.7) * np.clip(3 * smooth(25) + 1.5, 0, 1) * (1 + 0.2 * smooth(3))
        picture = picture * torch.from_numpy(1 + depth * np.sin(2 * np.pi * position / period))
    return picture.clamp(0, 1).half()


def dyed(x: Tensor, generator: torch.Generator) -> Tensor:
    """Patches in deep colours, some with detail that one channel does not share with the others."""

    def draw(*shape: int) -> Tensor:
        return torch.rand(len(x), *shape, 1, 1, generator=generator)

    x = x.lerp(x.roll(1, 0), 0.6 * draw(3) ** 2 * (draw(1) < 0.2))
    return torch.where(draw(1) < 0.5, x ** (0.6 * 4 ** draw(3)), x)


class Photographs:
    """Colour patches, with channels shuffled and saturation raised so that vivid scenes are familiar."""

    def __init__(
        self,
        data: Path,
        reductions: tuple[float, ...] = (1.0, 0.7),
        leaves: int = 150,
        weaves: int = 0,
        lossless: int = 2,
    ) -> None:
        natural = [Image.open(file) for file in split(data / "natural")[0]]
        pictures = [as_tensor(picture, reduction) for picture in natural for reduction in reductions]
        # The lossless pictures are few and small, and the only ones free of JPEG's smoothed colour.
        pictures += lossless * [as_tensor(Image.open(file)) for file in split(data / "lossless")[0]]
        rng = np.random.default_rng(0)
        pictures += [dead_leaves(pictures[rng.integers(len(pictures))], rng) for _ in range(leaves)]
        pictures += [
            woven(pictures[rng.integers(len(natural) * len(reductions))], rng) for _ in range(weaves)
        ]
        self._patches = Patches(pictures)

    def draw(self, count: int, side: int, generator: torch.Generator, vivid: float = 0.25) -> Tensor:
        x = self._patches.draw(count, (side, side), generator)
        changed = torch.rand(count, 1, 1, 1, generator=generator) < vivid
        order = torch.rand(count, 3, 1, 1, generator=generator).argsort(1).expand_as(x)
        grey = x.mean(1, keepdim=True)
        saturation = 1 + 1.5 * torch.rand(count, 1, 1, 1, generator=generator)
        return torch.where(changed, (grey + saturation * (x.gather(1, order) - grey)).clamp(0, 1), x)


class GreyPictures:
    """Grey patches: the brightness of photographs, and a share of MRI slices."""

    def __init__(self, data: Path, photographs: Photographs) -> None:
        self._photographs = photographs
        self._slices = Patches([as_tensor(Image.open(file))[:1] for file in split(data / "mri")[0]])

    def draw(self, count: int, side: int, generator: torch.Generator, mri: float = 0.12) -> Tensor:
        photographs = self._photographs.draw(count, side, generator).mean(1, keepdim=True)
        slices = self._slices.draw(count, (side, side), generator)
        return torch.where(torch.rand(count, 1, 1, 1, generator=generator) < mri, slices, photographs)
