"""The one place that picks a back end."""

import math
from numbers import Integral, Real

from gsnr.errors import InputError, check_choice
from gsnr.graphs.base import Graph
from gsnr.graphs.named import GraphLike, as_graph
from gsnr.linalg.hardware import fits_memory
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
        if fits_memory(BYTES_PER_ENTRY * width * (count or part.space.size)):
            return "blocks", f"the {shared[0].transform.name} transform splits T into {width}x{width} blocks"
        return "filter", "the blocks of so many modes would not fit in memory"
    if part.space.size <= DENSE_SIZE:
        return "dense", f"no transform splits T, and n = {part.space.size:,} is small"
    if count is not None and count * part.space.size <= _ITERATIVE_VALUES:
        return (
            "iterative",
            f"no transform splits T, and {count:,} modes of {part.space.size:,} values are few",
        )
    return "filter", f"no transform splits T, and a basis at n = {part.space.size:,} would be slow and large"


def null_modes(
    operator: Operator, graph: GraphLike | None = None, p: float | None = 0.1, backend: str = "auto"
) -> NullModes:
    """The smoothest directions that an instrument cannot see.

    Parameters
    ----------
    operator
        The instrument.
    graph
        A name, a Graph or a Laplacian matrix. By default "colour" where the operator treats the colours
        differently, as a mosaic does, and "4nn" elsewhere.
    p
        How many: a count, a fraction of n, or None for all.
    backend
        "blocks", "dense", "iterative" or "filter". By default it is chosen from structure and size.
    """
    check_choice("back end", backend, BACKENDS)
    check_operator(operator)
    if graph is None:
        graph = "colour" if operator.space.colour and not operator.structure.channelwise else "4nn"
    graph = as_graph(graph, operator.space, operator.surrogate.structure.border)
    count = mode_count(p, operator.space.size)
    part = operator.with_channels(None) if graph.channelwise else operator
    copies = operator.space.size // part.space.size
    if (nullity := operator.nullity) is not None:
        check_count(count, nullity)
    wanted = None if count is None else count // copies + 1  # one more tells the gap at the cut
    backend, reason = _choose(part, graph, wanted) if backend == "auto" else (backend, "it was asked for")
    if backend == "filter":
        return FilterModes(operator, graph, reason, count, part)
    return ExplicitModes(
        operator, graph, backend, reason, _EXPLICIT[backend](part, graph, wanted), count, copies
    )
