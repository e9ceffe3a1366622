"""The default solver: ADMM around a network that was trained inside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from gsnr.denoisers.recurrent import Recurrent
from gsnr.denoisers.wrappers import OnAnyPicture, on_any_picture
from gsnr.problem import Problem
from gsnr.solvers.pnp import ADMM


@dataclass(frozen=True)
class Unrolled:
    """ADMM whose network, if it is one that remembers, keeps its features from one step to the next."""

    network: Any
    strengths: Sequence[float]
    pull: float
    symmetries: Sequence[int] = (0,)

    def __len__(self) -> int:
        return len(self.strengths)

    def __call__(self, problem: Problem, x: Tensor) -> Iterator[Tensor]:
        denoiser = on_any_picture(self.network, self.symmetries)
        if getattr(self.network, "remembers", False):
            denoiser = OnAnyPicture(Recurrent(self.network, self.symmetries))
        return ADMM(denoiser, self.strengths, self.pull)(problem, x)
