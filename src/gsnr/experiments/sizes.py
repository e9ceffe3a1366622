"""How large the experiments are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Size:
    """How much work everything gets."""

    largest_side: int
    tested: int  # pictures
    tuned: int
    training_steps: int
    batch_pixels: int
    network: str
    lip_dncnn: tuple[int, int]  # width and depth
    strong_denoiser: str
    steps: Mapping[str, int]  # of each kind of solver
    timed_sides: Sequence[int] = (128, 256, 512)


SMALL = Size(
    largest_side=64,
    tested=16,
    tuned=8,
    training_steps=400,
    batch_pixels=2**14,
    network="compact",
    lip_dncnn=(24, 5),
    strong_denoiser="auto",
    steps={
        "pgd": 50,
        "red": 100,
        "dip": 300,
        "dps": 25,
        "diffpir": 20,
        "mpgd": 20,
        "search": 60,
        "timed": 20,
    },
)
# The paper's 50 epochs of 10,000 pictures, 32 at a time.
FULL = Size(
    largest_side=128,
    tested=100,
    tuned=8,
    training_steps=15_625,
    batch_pixels=32 * 64**2,
    network="unet",
    lip_dncnn=(64, 17),
    strong_denoiser="drunet",
    steps={
        "pgd": 800,
        "red": 1600,
        "dip": 2000,
        "dps": 1000,
        "diffpir": 100,
        "mpgd": 100,
        "search": 500,
        "timed": 1000,
    },
)
