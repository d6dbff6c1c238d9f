"""Overlapping communities by clique percolation."""

import math
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

import networkx as nx
import numpy as np
from scipy.sparse.csgraph import connected_components

from ...community._networkx.cliques import find_covering_cliques
from ...community._networkx.percolation import percolate_cliques
from ...graph.convert import AnyGraph, read_graph
from ...runtime.progress import open_progress_bar
from ...runtime.types import Node, ProgressCallback
from ..validation import check_real, check_undirected
from .results import to_sets_by_first_node


def k_clique_communities(
    G: AnyGraph,
    k: int,
    cliques: Iterable[Collection[Node]] | None = None,
    *,
    progress: bool | None = None,
) -> Iterator[frozenset[Node]]:
    if check_real("k", k) < 2:
        raise nx.NetworkXError(f"k={k}, k must be greater than 1.")
    with open_progress_bar("clique percolation", progress) as update_progress:
        if cliques is None:
            communities = _percolate_graph(G, math.ceil(k), update_progress)
        else:
            communities = _percolate_given_cliques(cliques, math.ceil(k), update_progress)
    return (frozenset(community) for community in communities)


def _percolate_graph(
    G: AnyGraph, k: int, update_progress: ProgressCallback
) -> Iterable[Iterable[Node]]:
    check_undirected(G)
    graph, adjacency = read_graph(G, None)
    if k > len(graph):
        return []
    if k == 2:  # polynomial, unlike the enumeration of cliques
        _, labels = connected_components(adjacency.to_scipy(), connection="strong")
        return [nodes for nodes in to_sets_by_first_node(graph.nodes, labels) if len(nodes) > 1]
    members, sizes = find_covering_cliques(adjacency, k, update_progress)
    return percolate_cliques(graph.nodes, members, sizes, k, update_progress)


def _percolate_given_cliques(
    cliques: Iterable[Collection[Node]], k: int, update_progress: ProgressCallback
) -> Iterable[Iterable[Node]]:
    """Like NetworkX, this does not compare `cliques` with the graph."""
    node_sets = [node_set for node_set in map(set, cliques) if len(node_set) >= k]
    index: dict[Node, int] = {}
    members = [index.setdefault(node, len(index)) for node in chain.from_iterable(node_sets)]
    sizes = np.array(list(map(len, node_sets)))
    return percolate_cliques(list(index), np.array(members), sizes, k, update_progress)
