"""A graph made for a picture, on a scene that has a margin around it."""

from dataclasses import dataclass

from torch import Tensor

from gsnr.graphs.base import Graph


@dataclass(frozen=True)
class Inset(Graph):
    """`graph` on the frame. Pixels outside it get the highest frequency, so that their modes come last."""

    graph: Graph
    frame: tuple[range, range]

    def __post_init__(self) -> None:
        for name in ("name", "bound", "planar", "seed"):
            object.__setattr__(self, name, getattr(self.graph, name))

    def __call__(self, x: Tensor) -> Tensor:
        rows, columns = (slice(side.start, side.stop) for side in self.frame)
        result = self.bound * x
        result[..., rows, columns] = self.graph(x[..., rows, columns])
        return result
