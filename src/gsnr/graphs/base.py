"""What every graph offers."""

from abc import ABC, abstractmethod

from torch import Tensor

from gsnr.linalg.transforms import Transform


class Graph(ABC):
    """A symmetric Laplacian L, applied to pictures (..., H, W) or (..., C, H, W)."""

    name: str
    bound: float  # no eigenvalue is larger
    planar = True  # it treats every channel alike and apart
    coupling: Tensor | None = None  # if set, L = coupling ⊗ (the spatial graph that `symbol` describes)
    seed = 0  # orders the modes inside a repeated eigenvalue

    @abstractmethod
    def __call__(self, x: Tensor) -> Tensor:
        """L x."""

    def symbol(self, transform: Transform, height: int, width: int) -> Tensor | None:
        """The eigenvalues (H, W) of the spatial graph, if `transform` diagonalises it."""
        return None

    def check(self, shape: tuple[int, ...]) -> None:  # noqa: B027 - most graphs fit any picture
        """Refuse pictures that this graph cannot act on."""
