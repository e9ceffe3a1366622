"""A user's own Laplacian."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from torch import Tensor

from gsnr.errors import InputError
from gsnr.graphs.base import Graph
from gsnr.linalg.arrays import Data, to_tensor
from gsnr.linalg.executor import Region
from gsnr.linalg.sparse import SparseMap
from gsnr.space import Shape, Space


class Laplacian(Graph):
    """A user's own graph.

    Parameters
    ----------
    matrix
        Symmetric, sparse or dense, over one channel's pixels or all values, in row-major order.
    shape
        That of a picture, or its `Space`.
    """

    name = "given"

    def __init__(self, matrix: Data | scipy.sparse.sparray, shape: Shape) -> None:
        space = Space.of(shape)
        entries: Any = matrix if scipy.sparse.issparse(matrix) else to_tensor(matrix).numpy(force=True)
        pixels, values = math.prod(space.sides), space.size
        if entries.shape not in ((pixels, pixels), (values, values)) or np.iscomplexobj(entries):
            raise InputError(f"the Laplacian must be real and {pixels}x{pixels}, but is {entries.shape}")
        entries = scipy.sparse.csr_array(entries, dtype=float)
        self.bound = float(abs(entries).sum(axis=1).max())  # Gershgorin's
        if not 0 < self.bound < math.inf or entries.diagonal().min() < 0:
            raise InputError("the Laplacian must be finite and non-zero, with no negative degree: use D − A")
        if abs(entries - entries.T).max() > 1e-6 * self.bound:
            raise InputError("the Laplacian is not symmetric; pass its symmetric part (L + Lᵀ) / 2")
        self.channelwise = entries.shape[0] == pixels
        self.shape = space.sides if self.channelwise else space.shape
        self._map = SparseMap((entries + entries.T) / 2)

    def __call__(self, x: Tensor) -> Tensor:
        return self._map(x.flatten(-len(self.shape))).reshape(x.shape)

    def check(self, shape: tuple[int, ...]) -> None:
        if shape[-len(self.shape) :] != self.shape:
            raise InputError(f"the Laplacian is for pictures of shape {self.shape}, but this needs {shape}")


@dataclass(frozen=True)
class Inset(Graph):
    """`graph` on the frame. Pixels outside it get the highest frequency, so that their modes come last."""

    graph: Graph
    frame: Region

    def __post_init__(self) -> None:
        for name in ("name", "bound", "channelwise", "seed"):
            object.__setattr__(self, name, getattr(self.graph, name))

    def __call__(self, x: Tensor) -> Tensor:
        result = self.bound * x
        result[..., *self.frame] = self.graph(x[..., *self.frame])
        return result
