"""Which hypothesised edges can be tested together, and against which graph."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array
from .._data.constraints import FORBIDDEN, REQUIRED, EdgeConstraints
from .._model.cycles import to_sparse_graph


def split_testable_sets(
    edges: Array, hypothesis: Array, constraints: EdgeConstraints
) -> list[Array]:
    """Split the hypothesised edges that close no cycle with `edges` into jointly acyclic sets.

    A path against the tiers counts as a cycle. All arrays are (2, m), and earlier edges go to
    earlier sets.
    """
    nodes, indices = np.unique(hypothesis, return_inverse=True)
    graph = _build_order_graph(edges, constraints)
    reaches = np.isfinite(dijkstra(graph, indices=nodes, unweighted=True)[:, nodes])
    pending, sets = [(u, v) for u, v in indices.T.tolist() if not reaches[v, u]], []
    while pending:
        closure, taken, remaining = reaches.copy(), [], []
        for u, v in pending:
            if closure[v, u]:
                remaining.append((u, v))
                continue
            taken.append((u, v))
            if not closure[u, v]:
                closure[closure[:, u]] |= closure[v]
        pending = remaining
        sets.append(nodes[np.array(taken).T])
    return sets


def canonicalize_orientation(
    edges: Array, significant_edges: Array, hypothesis: Array, constraints: EdgeConstraints
) -> Array:
    """Return `edges`, reoriented within their equivalence class independently of the data.

    Among equivalent graphs a search selects the one that favours the unpenalized edges, which
    inflates their statistic. This selects one that leaves more of them testable, with ties broken
    by index. `significant_edges` would be selected anyway, so they count as part of the graph.
    """
    p, targets, edges = len(constraints.tier), set(hypothesis[1].tolist()), edges.copy()
    parents: list[set[int]] = [set() for _ in range(p)]
    for u, v in np.hstack([edges, significant_edges]).T.tolist():
        parents[v].add(u)

    def count_testable() -> int:
        raise_if_cancelled()
        return sum(
            tested.shape[1] for tested in split_testable_sets(edges, hypothesis, constraints)[:1]
        )

    def obeys_tiers() -> bool:
        if not constraints.tier_by_node:
            return True
        graph = _build_order_graph(edges, constraints)
        return bool(connected_components(graph, connection="strong")[0] == graph.shape[0])

    is_reversible = constraints.get_status(edges[0], edges[1]) != FORBIDDEN
    is_reversible &= ~np.isin([1, p] @ edges, [p, 1] @ hypothesis)  # it would become a duplicate
    indices = np.flatnonzero(
        is_reversible & (constraints.get_status(edges[1], edges[0]) != REQUIRED)
    ).tolist()
    max_count, moved = count_testable(), True
    while moved:
        moved = False
        for index in indices:
            u, v = edges[:, index].tolist()
            matters = u in targets or v in targets or 1 < max_count < hypothesis.shape[1]
            if not matters or parents[v] != parents[u] | {u}:
                continue
            edges[:, index] = v, u
            if ((count := count_testable()), v < u) > (max_count, u < v) and obeys_tiers():
                max_count, moved = count, True
                parents[v].remove(u)
                parents[u].add(v)
            else:
                edges[:, index] = u, v
    return edges


def _build_order_graph(edges: Array, constraints: EdgeConstraints) -> csr_array:
    """Return `edges` with the auxiliary nodes and edges that order the tiers."""
    node_count = len(constraints.tier)
    if constraints.tier_by_node:
        edges = np.hstack([edges, constraints.build_order_edges()])
        node_count += int(constraints.tier.max(initial=0)) + 1
    return to_sparse_graph(edges, node_count)
