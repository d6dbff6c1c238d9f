"""The acyclicity constraints of a DC step, generated only when they are violated.

Around a cycle of m edges the weight ratios may sum to m - 1, where the ratio is 1 for an active
edge and ``|weight| / tau`` for another. With one minus its ratio as an edge's length, no cycle may
be shorter than 1.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from ...runtime.types import Array

_TINY = 1e-12  # represents a length of zero, which a sparse matrix would drop


def to_sparse_graph(edges: Array, p: int, lengths: Array | None = None) -> csr_array:
    """Return the (2, m) `edges` as a matrix for SciPy's graph routines."""
    lengths = np.ones(edges.shape[1]) if lengths is None else lengths
    return csr_array((lengths, tuple(edges)), shape=(p, p))


def find_cycle_closing_edges(active: Array) -> Array:
    """Return a [child, parent] mask of the edges that would close a cycle with `active`."""
    return np.asarray(np.isfinite(dijkstra(csr_array(active.T, dtype=float), unweighted=True)))


def find_short_cycles(
    weight_ratios: Array, active: Array, tolerance: float
) -> list[tuple[int, ...]]:
    """Return the shortest cycles below ``1 - tolerance``, as flat indices of their inactive edges.

    Both matrices are [child, parent]. A short cycle has at most one edge of length 1/2 or more, so
    it consists of one edge and a shortest path over the few edges whose ratio exceeds 1/2.
    """
    p = len(weight_ratios)
    lengths = np.where(active, _TINY, np.maximum(1 - weight_ratios, _TINY))
    edges = np.array(np.nonzero(lengths.T < 0.5))
    graph = to_sparse_graph(edges, p, lengths.T[*edges])
    cycle_lengths, previous = dijkstra(graph, return_predecessors=True, limit=1)
    cycle_lengths += lengths
    flat_indices = np.flatnonzero((cycle_lengths < 1 - tolerance) & ~active)
    cycles = []
    for flat_index in flat_indices[
        np.argsort(cycle_lengths.flat[flat_indices], kind="stable")[: 4 * p]
    ].tolist():
        (child, node), cycle = divmod(flat_index, p), [flat_index]
        while node != child:
            path_index = node * p + (node := previous.item(child, node))
            if not active.item(path_index):
                cycle.append(path_index)
        cycles.append(tuple(sorted(cycle)))
    return cycles


def break_cycles(edges: Array, strengths: Array, p: int) -> Array:
    """Return the (2, m) `edges` without each one that, from the weakest up, lies on a cycle."""
    edges = edges[:, np.argsort(strengths, kind="stable")]
    while True:
        source_components, target_components = connected_components(
            to_sparse_graph(edges, p), connection="strong"
        )[1][edges]
        if not (cyclic := np.flatnonzero(source_components == target_components)).size:
            return edges
        edges = np.delete(
            edges, cyclic[np.unique(source_components[cyclic], return_index=True)[1]], axis=1
        )
