"""Adjustment sets, for DAGs in which some directions may be unknown."""

from collections.abc import Iterable

import networkx as nx

from ..runtime.types import Node
from ..runtime.validation import format_items
from .equivalence import check_dag


def find_adjustment_set(dag: nx.DiGraph, source: Node, target: Node) -> set[Node]:
    """Return the nodes to adjust for in a regression of `target` on `source`.

    The set contains the parents of the nodes on causal paths from `source` to `target`, except
    those nodes and `source`. Among valid sets it gives the smallest variance in a linear model. It
    is valid for either direction of each edge whose ``oriented`` attribute is False; where those
    edges leave the mediators unknown, it is the parents of `source`.

    Parameters
    ----------
    dag : DiGraph
        An edge without ``oriented`` counts as directed.
    source, target : node

    Raises
    ------
    ValueError
        If `target` is a parent of `source`, so that no set is valid, or if the set depends on the
        direction of unoriented edges.

    Examples
    --------
    >>> dag = nx.DiGraph([("age", "dose"), ("age", "risk"), ("dose", "risk"), ("price", "dose")])
    >>> ncd.find_adjustment_set(dag, "dose", "risk")
    {'age'}
    """
    check_dag(dag)
    if unknown := [node for node in (source, target) if node not in dag]:
        raise ValueError(f"source or target {format_items(unknown)} not found in dag")
    if source == target:
        raise ValueError(f"source and target are both {source!r}")
    oriented, possible = build_direction_graphs(dag)
    if oriented.has_edge(target, source):
        raise ValueError(
            f"no adjustment set is valid: target {target!r} is a parent of source {source!r}, "
            "so the effect is 0"
        )
    unoriented = [node for node in possible[source] if possible.has_edge(node, source)]
    earlier = {source, *nx.ancestors(oriented, source)}
    remaining = nx.restricted_view(possible, earlier, [])
    ancestors = find_reachable_nodes(remaining.reverse(copy=False), [target])
    mediators = ancestors & find_reachable_nodes(remaining, [target, *oriented[source]])
    descendants = find_reachable_nodes(possible, mediators)
    if target in earlier or descendants & earlier:
        # A mediator may precede source, so only the parents of source are certain to be valid.
        mediators, ambiguous = {source}, unoriented
    else:
        ambiguous = [node for node in unoriented if node in ancestors]
    if ambiguous:
        raise ValueError(
            f"the adjustment set depends on the unoriented edges between {source!r} and "
            f"{format_items(ambiguous)}; orient them with tiers=, or use total_effect, whose "
            "interval covers each direction"
        )
    return {parent for node in mediators for parent in possible.pred[node]} - {source, *mediators}


def build_direction_graphs(dag: nx.DiGraph) -> tuple[nx.DiGraph, nx.DiGraph]:
    """Return the graph of the oriented edges, and that with the others in both directions too."""
    oriented = nx.empty_graph(dag, nx.DiGraph)
    oriented.add_edges_from(
        (u, v) for u, v, is_oriented in dag.edges(data="oriented", default=True) if is_oriented
    )
    # An edge that is parallel to an oriented path cannot be reversed.
    oriented.add_edges_from([(u, v) for u, v in dag.edges() if nx.has_path(oriented, u, v)])
    possible = nx.DiGraph(oriented)
    for u, v in dag.edges():
        if not oriented.has_edge(u, v):
            possible.add_edges_from([(u, v), (v, u)])
    return oriented, possible


def find_reachable_nodes(graph: nx.DiGraph, sources: Iterable[Node]) -> set[Node]:
    """Return `sources` and their descendants in `graph`."""
    starts = [node for node in sources if node in graph]
    return {node for layer in nx.bfs_layers(graph, starts) for node in layer}
