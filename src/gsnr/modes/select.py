"""The one place that picks a back end."""

import math
from numbers import Integral, Real
from typing import Any

from gsnr.errors import InputError, check_choice
from gsnr.graphs.base import Graph
from gsnr.graphs.named import as_graph
from gsnr.linalg.memory import fits_memory
from gsnr.modes.base import ExplicitModes, NullModes, check_count
from gsnr.modes.blocks import BYTES_PER_ENTRY, block_basis, shared_blocks
from gsnr.modes.dense import dense_basis
from gsnr.modes.filter import FilterModes
from gsnr.modes.iterative import iterative_basis
from gsnr.operators.base import Operator, check_operator

_EXPLICIT = {"blocks": block_basis, "dense": dense_basis, "iterative": iterative_basis}
BACKENDS = ("auto", *_EXPLICIT, "filter")
DENSE_SIZE = 4608  # about ten seconds on two cores
_ITERATIVE_VALUES = 2_000_000  # modes x n: about as long


def mode_count(p: float | None, size: int) -> int | None:
    """p as a count: a whole number is one already, a float is a fraction of n, and None means all."""
    if p is None:
        return None
    if isinstance(p, bool) or not isinstance(p, Real) or not 0 < p < math.inf or (p > 1 and p % 1):
        raise InputError(f"p is a count of modes or a fraction of n between 0 and 1, not {p!r}")
    return int(p) if isinstance(p, Integral) or p > 1 else max(1, round(p * size))


def _choose(part: Operator, graph: Graph, count: int | None) -> tuple[str, str]:
    shared = shared_blocks(part, graph)
    if shared:
        width = shared[0].index.shape[1]
        if fits_memory(BYTES_PER_ENTRY * width * (count or part.size)):
            return "blocks", f"the {shared[0].transform.name} transform splits T into {width}x{width} blocks"
        return "filter", "the blocks of so many modes would not fit in memory"
    if part.size <= DENSE_SIZE:
        return "dense", f"no transform splits T, and n = {part.size:,} is small"
    if count is not None and count * part.size <= _ITERATIVE_VALUES:
        return "iterative", f"no transform splits T, and {count:,} modes of {part.size:,} values are few"
    return "filter", f"no transform splits T, and a basis at n = {part.size:,} would be slow and large"


def null_modes(
    operator: Operator, graph: Any = None, p: float | None = 0.1, backend: str = "auto"
) -> NullModes:
    """The p smoothest directions that `operator` cannot see.

    `graph` is a name, a Graph or a Laplacian matrix; by default "colour" where the operator treats
    the three channels differently, as a mosaic does, and "4nn" elsewhere. `p` is a count, a fraction of n,
    or None for all.
    """
    check_choice("back end", backend, BACKENDS)
    check_operator(operator)
    if graph is None:
        graph = "colour" if operator.channels == 3 and not operator.planar else "4nn"
    graph = as_graph(graph, operator.shape, operator.twin.border)
    count = mode_count(p, operator.size)
    part = operator.on_one_channel() if graph.planar else operator
    copies = operator.size // part.size
    if (nullity := operator.nullity) is not None:
        check_count(count, nullity)
    wanted = None if count is None else count // copies + 1  # one more tells the gap at the cut
    backend, reason = _choose(part, graph, wanted) if backend == "auto" else (backend, "it was asked for")
    if backend == "filter":
        return FilterModes(operator, graph, reason, count, part)
    return ExplicitModes(
        operator, graph, backend, reason, _EXPLICIT[backend](part, graph, wanted), count, copies
    )
