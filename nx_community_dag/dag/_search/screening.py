"""Screening of all variables for each one's candidate neighbors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...runtime.jit import kernel
from ...runtime.parallel import map_threads, split_range
from ...runtime.types import Array
from .._data.constraints import FORBIDDEN
from .local_score import screen_node
from .search_arrays import MARGINAL_COUNT, SearchArrays

_MAX_STEPS = 16


def screen_pairs(
    search: SearchArrays,
    make_family: Callable[[int], Any],
    edge_status: Array,
    nodes: Array,
    cost: float,
) -> Array:
    """Return (2, m) pairs of one of `nodes` and a variable that would improve its fit.

    These are the strongest few of all, and those that forward selection takes from its
    predecessors. Nodes of equal rank count as each other's predecessors. `make_family` allocates
    work arrays with capacity for additional parents, and one variable takes `cost` operations.
    """
    p = len(search.state.order)
    selected = np.full((len(nodes), MARGINAL_COUNT + _MAX_STEPS), -1)

    def screen_chunk(chunk: slice) -> None:
        family, is_allowed = make_family(_MAX_STEPS), np.empty(p, np.bool_)
        _screen_nodes(search, family, edge_status, nodes[chunk], is_allowed, selected[chunk])

    map_threads(screen_chunk, split_range(len(nodes), cost * p, max_chunks=256))
    rows, columns = np.nonzero(selected >= 0)
    return np.array([nodes[rows], selected[rows, columns]])


def find_reversal_candidates(edges: Array, p: int) -> Array:
    """Return (2, m) pairs that could become adjacent if one of `edges` were reversed.

    `edges` is sorted by child. The pairs are each endpoint with the other endpoint's parents, which
    screening misses where the current direction hides their dependence.
    """
    indptr = np.searchsorted(edges[1], np.arange(p + 1))
    endpoints, opposites = edges.ravel(), edges[::-1].ravel()
    counts = np.minimum(np.diff(indptr)[opposites], _MAX_STEPS)
    entries = np.arange(counts.sum()) + np.repeat(
        indptr[opposites] - counts.cumsum() + counts, counts
    )
    pairs = np.array([np.repeat(endpoints, counts), edges[0, entries]])
    return np.asarray(pairs[:, pairs[0] != pairs[1]])


@kernel
def _screen_nodes(
    search: SearchArrays,
    family: Any,
    edge_status: Array,
    nodes: Array,
    is_allowed: Array,
    selected: Array,
) -> None:
    for row, node in enumerate(nodes):
        for other in range(len(is_allowed)):
            is_forbidden = len(edge_status) and edge_status[node, other] == FORBIDDEN
            is_allowed[other] = other != node and not is_forbidden
        screen_node(family, search, node, is_allowed, selected[row])
