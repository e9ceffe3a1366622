"""Graphs by name."""

from collections.abc import Callable
from typing import Any

from gsnr.errors import check_choice
from gsnr.graphs.base import Graph
from gsnr.graphs.colour import Colour
from gsnr.graphs.explicit import Laplacian
from gsnr.graphs.grid import Grid, Identity, Normalised, Plate

GRAPHS: dict[str, Callable[[str], Graph]] = {
    "4nn": lambda border: Grid(4, border),
    "8nn": lambda border: Grid(8, border),
    "8nn-free": lambda border: Grid(8, "free"),
    "plate": Plate,
    "colour": lambda border: Colour(border=border),
    "sym": lambda border: Normalised("sym"),
    "rw": lambda border: Normalised("rw"),
    "identity": lambda border: Identity(),
}


def as_graph(graph: Any, shape: tuple[int, ...], border: str) -> Graph:
    """A graph from its name, which takes the `border` that suits the operator, or from a Laplacian matrix."""
    if isinstance(graph, str):
        check_choice("graph", graph, GRAPHS)
        graph = GRAPHS[graph](border)
    elif not isinstance(graph, Graph):
        graph = Laplacian(graph, shape)
    graph.check(shape)
    return graph
