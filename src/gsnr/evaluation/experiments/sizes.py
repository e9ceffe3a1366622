"""How large the experiments are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_SOLVERS = ("pgd", "red", "dip", "dps", "diffpir", "mpgd", "search", "timed")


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
    steps=dict(zip(_SOLVERS, (50, 100, 300, 25, 20, 20, 60, 20), strict=True)),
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
    steps=dict(zip(_SOLVERS, (800, 1600, 2000, 1000, 100, 100, 500, 1000), strict=True)),
)
