"""Graphs by name."""

from collections.abc import Callable
from functools import partial

import scipy

from gsnr.errors import check_choice
from gsnr.graphs.base import Graph
from gsnr.graphs.explicit import Laplacian
from gsnr.graphs.grid import Colour, Grid, Identity, Normalised, Plate
from gsnr.linalg.arrays import Data
from gsnr.space import Space

type GraphLike = str | Graph | Data | scipy.sparse.sparray
GRAPHS: dict[str, Callable[..., Graph]] = {
    "4nn": partial(Grid, 4),
    "8nn": partial(Grid, 8),
    "8nn-free": lambda border, weights: Grid(8, "free", weights=weights),
    "plate": Plate,
    "colour": Colour,
    "sym": lambda border, weights: Normalised("sym", len(weights)),
    "rw": lambda border, weights: Normalised("rw", len(weights)),
    "identity": lambda **_: Identity(),
}


def as_graph(graph: GraphLike, space: Space, border: str) -> Graph:
    """`graph` on the pictures of `space`. A name takes the `border` that suits the operator."""
    if isinstance(graph, str):
        check_choice("graph", graph, GRAPHS)
        graph = GRAPHS[graph](border=border, weights=space.edge_weights)
    elif not isinstance(graph, Graph):
        graph = Laplacian(graph, space)
    graph.check(space.shape)
    return graph
