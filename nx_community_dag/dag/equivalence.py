"""Markov equivalence: which directions in a DAG are compelled."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import networkx as nx

from ..runtime.validation import format_items

type DirectedEdge = tuple[Any, Any]
type Parents = Mapping[Any, Collection[Any]]


def cpdag(dag: nx.DiGraph) -> nx.DiGraph:
    """Return the Markov equivalence class of `dag`, with an undirected edge in both directions.

    Examples
    --------
    >>> sorted(ncd.cpdag(nx.DiGraph([("a", "c"), ("b", "c"), ("x", "y")])).edges)
    [('a', 'c'), ('b', 'c'), ('x', 'y'), ('y', 'x')]
    """
    check_dag(dag)
    parents = {node: set(dag.pred[node]) for node in dag}
    edges = list(dag.edges())
    compelled = close_under_meek(parents, edges, find_v_structure_edges(parents, edges), set(edges))
    result = nx.DiGraph()
    result.add_nodes_from(dag)
    result.add_edges_from(edges + [(v, u) for u, v in edges if (u, v) not in compelled])
    return result


def check_dag(dag: nx.DiGraph, name: str = "dag") -> None:
    """Raise unless `dag` is a directed acyclic NetworkX graph."""
    if not isinstance(dag, nx.DiGraph):
        raise TypeError(f"{name} must be a NetworkX DiGraph, not {type(dag).__name__}")
    if not nx.is_directed_acyclic_graph(dag):
        raise ValueError(f"{name} has the cycle {format_items(nx.find_cycle(dag))}")


def collect_parents(nodes: Iterable[Any], edges: Iterable[DirectedEdge]) -> Parents:
    """Return the set of parents of each of `nodes`."""
    parents: dict[Any, set[Any]] = {node: set() for node in nodes}
    for u, v in edges:
        parents[v].add(u)
    return parents


def is_adjacent(parents: Parents, a: Any, b: Any) -> bool:
    """Return whether an edge connects `a` and `b` in either direction."""
    return a in parents[b] or b in parents[a]


def find_v_structure_edges(parents: Parents, edges: Iterable[DirectedEdge]) -> set[DirectedEdge]:
    """Return those of `edges` whose child has another parent that is not adjacent to theirs."""
    return {
        (u, v)
        for u, v in edges
        if any(w != u and not is_adjacent(parents, u, w) for w in parents[v])
    }


def close_under_meek(
    parents: Parents,
    edges: Iterable[DirectedEdge],
    oriented: set[DirectedEdge],
    chained: set[DirectedEdge],
) -> set[DirectedEdge]:
    """Return `oriented` and the edges whose reversal would then create a cycle or a v-structure.

    Only the `chained` edges may follow from an oriented edge into their parent.
    """
    oriented = set(oriented)
    incoming: dict[Any, list[DirectedEdge]] = {node: [] for node in parents}
    children: dict[Any, list[Any]] = {node: [] for node in parents}
    for u, v in edges:
        incoming[v].append((u, v))
        children[u].append(v)
    pending = [
        edge for edges in incoming.values() for edge in edges if edge not in oriented and oriented
    ]
    while pending:
        u, v = edge = pending.pop()
        if edge not in oriented and _is_compelled(parents, oriented, u, v, edge in chained):
            oriented.add(edge)
            # A rule can use it for an edge into v, or into a child of v.
            pending += [
                e for node in (v, *children[v]) for e in incoming[node] if e not in oriented
            ]
    return oriented


def _is_compelled(
    parents: Parents, oriented: set[DirectedEdge], u: Any, v: Any, chained: bool
) -> bool:
    if chained and any((w, u) in oriented and w not in parents[v] for w in parents[u]):
        return True
    shared = [x for x in parents[v] if (x, v) in oriented and is_adjacent(parents, u, x)]
    return any(
        (u, x) in oriented
        or any(
            w != x and not is_adjacent(parents, w, x) and not (w in parents[u] and x in parents[u])
            for w in shared
        )
        or any(
            (w, x) in oriented and is_adjacent(parents, w, u) and w not in parents[v]
            for w in parents[x]
        )
        for x in shared
    )
