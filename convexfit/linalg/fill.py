"""Predict how far a sparse factorisation fills in, before paying for it.

Elimination ends on a dense *core*, about as large as the least set of nodes that cuts the matrix's graph in two. A band
or a mesh has a small one. Scattered entries leave a good share of all the nodes, and then the core decides the cost.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from ..errors import SolveError
from .interrupts import check_time
from .matrices import Array, Matrix
from .memory import check_memory

# All values are empirical.
SMALL_CORE = 1500  # a core up to this size is factorised in about a second
LARGEST_CORE = 10_000  # and one of this size in minutes, which a fit needs dozens of times
BYTES_PER_ENTRY = 16  # of a sparse factor: a value and an index
SAMPLED_LINES = 64
SCATTERED_SPAN = 0.1  # the share of a row or column over which its entries spread, if they are scattered
HUB_DEGREE = 10  # times √nodes: a node with more neighbours is eliminated last, as in AMD
CUTS = (0.25, 0.5, 0.75)  # the shares of the nodes that lie on one side
# A breadth-first cut is far too large for a tree, so nodes of low degree are eliminated first, in rounds.
LOW_DEGREE, MOST_ROUNDS = 8, 30
LEAST_ELIMINATED = 0.05  # a round must remove this share of the nodes


def is_scattered(A: Matrix) -> bool:
    """Whether A is large both ways and far from a band. It reads a few rows or columns, whose indices are in order."""
    if min(A.shape) <= SMALL_CORE or A.nnz <= max(A.shape):
        return False
    entries = np.linspace(0, A.nnz - 1, SAMPLED_LINES).astype(A.indptr.dtype)
    lines = np.searchsorted(A.indptr, entries, side="right") - 1
    spans = abs(A.indices[A.indptr[lines + 1] - 1] - A.indices[A.indptr[lines]])
    return bool(np.median(spans) > SCATTERED_SPAN * A.shape[A.format == "csr"])


def check_fill(S: sp.csr_array) -> None:
    """Refuse a factorisation with these rows that would not fit in memory, or would take hours."""
    core = core_size(S)
    needed = BYTES_PER_ENTRY * core**2 / 2
    what = f"Factorising this sparse problem would fill in a dense block of about {core:,} rows, which"
    advice = (
        "An iterative method needs no factorisation, if the problem is well conditioned and has only bounds and "
        "penalties on single coefficients. So add or raise a SumSquares penalty, or use fewer columns"
    )
    if core > LARGEST_CORE:
        raise SolveError(f"{what} needs {needed / 1e9:,.1f} GB and would take hours. {advice}.")
    check_memory(needed, what, advice)


def core_size(S: sp.csr_array) -> int:
    """About the size of the core of [[diagonal, Sᵀ], [S, diagonal]]. Up to SMALL_CORE it is only an upper estimate."""
    if (size := min(S.shape)) <= SMALL_CORE:
        return size
    pattern = sp.csr_array((np.ones(S.nnz, bool), S.indices, S.indptr), S.shape)
    graph = sp.block_array([[None, pattern.T], [pattern, None]], format="csr")
    is_hub = np.diff(graph.indptr) > HUB_DEGREE * np.sqrt(graph.shape[0])
    hubs = int(is_hub.sum())
    graph = graph[~is_hub][:, ~is_hub] if hubs else graph
    size = min(size, hubs + _separator_size(graph))
    if size <= SMALL_CORE:
        return size
    for _ in range(MOST_ROUNDS):
        check_time()
        is_chosen = _independent_nodes(graph)
        if is_chosen.sum() <= LEAST_ELIMINATED * len(is_chosen):
            break
        graph = _eliminated(graph, is_chosen)
    return min(size, hubs + _separator_size(graph))


def _separator_size(graph: sp.csr_array) -> int:
    """The nodes on the thinner side of a cut across a breadth-first search of the largest component."""
    from scipy.sparse.csgraph import breadth_first_order, connected_components

    if not graph.nnz:
        return 0
    labels = connected_components(graph, connection="strong")[1]  # the graph is symmetric, and this spares a copy
    order = breadth_first_order(graph, (labels == np.bincount(labels).argmax()).argmax(), return_predecessors=False)
    sizes = []
    for share in CUTS:
        is_inside = np.zeros(len(labels), bool)
        is_inside[order[: int(share * len(order))]] = True
        sizes.append(min(np.count_nonzero(side & (graph @ ~side)) for side in (is_inside, ~is_inside)))
    return int(max(sizes))


def _independent_nodes(graph: sp.csr_array) -> Array:
    """A mask of the nodes of low degree whose neighbours all have a higher one. Ties are broken at random."""
    degrees = np.diff(graph.indptr)
    keys = degrees + np.random.default_rng(0).random(len(degrees))
    least = np.full(len(degrees), np.inf)
    if graph.nnz:
        least[degrees > 0] = np.minimum.reduceat(keys[graph.indices], graph.indptr[:-1][degrees > 0])
    return (degrees <= LOW_DEGREE) & (keys < least)


def _eliminated(graph: sp.csr_array, is_chosen: Array) -> sp.csr_array:
    """The graph without the chosen nodes, in which the neighbours of each are joined to one another."""
    rest = graph[~is_chosen]
    links = rest[:, is_chosen]
    joined = links @ links.T
    joined.data &= joined.indices != np.repeat(np.arange(joined.shape[0]), np.diff(joined.indptr))
    return rest[:, ~is_chosen] + joined
