"""Scores and checks of a given partition or cover."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import networkx as nx
import numpy as np
import scipy.sparse as sp

from ...community._modularity.quality import compute_modularity, compute_overlapping_modularity
from ...graph.compact import CompactGraph
from ...graph.convert import AnyGraph, read_graph
from ...graph.operations import compute_degrees
from ...graph.partition import Communities, read_groups, to_labels
from ...runtime.labels import is_labelled
from ...runtime.types import Array, Node
from ..validation import check_real


def modularity(
    G: AnyGraph, communities: Communities, weight: str | None = "weight", resolution: float = 1
) -> float:
    graph, adjacency = read_graph(G, weight, signed=True)
    labels, _ = to_labels(graph.index, _read_communities(G, communities))
    return compute_modularity(
        adjacency, graph.is_directed(), labels, check_real("resolution", resolution)
    )


def bipartite_modularity(
    G: AnyGraph,
    communities: Communities,
    nodes: Iterable[Node],
    *,
    weight: str | None = "weight",
    resolution: float = 1,
) -> float:
    graph, adjacency = read_graph(G, weight, signed=True)
    labels, _ = to_labels(graph.index, _read_communities(G, communities))
    # Barber's null model is the directed one, with every edge directed away from `nodes`.
    is_source = np.zeros(len(graph), bool)
    is_source[_find_indices(graph, "nodes", nodes)] = True
    degrees = 2 * compute_degrees(adjacency, False) * np.column_stack([is_source, ~is_source])
    return compute_modularity(
        adjacency, False, labels, check_real("resolution", resolution), degrees
    )


def overlapping_modularity(
    G: AnyGraph, communities: Communities, *, weight: str | None = "weight", resolution: float = 1
) -> float:
    graph, adjacency = read_graph(G, weight, signed=True)
    groups = _read_communities(G, communities)
    members = _find_indices(graph, "communities", chain.from_iterable(groups))
    if not np.bincount(members, minlength=len(graph)).all():
        raise nx.NetworkXError("`communities` is not a valid cover of the nodes of G")
    labels = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    shape = len(graph), len(groups)
    membership = sp.csr_array((np.ones(len(members), bool), (members, labels)), shape)
    return compute_overlapping_modularity(
        adjacency, membership, check_real("resolution", resolution)
    )


def partition_quality(G: AnyGraph, partition: Communities) -> tuple[float, float]:
    graph, adjacency = read_graph(G, None)
    labels, _ = to_labels(graph.index, _read_communities(G, partition))
    rows = adjacency.get_row_indices()
    edge_counts = adjacency.get_weights() * (graph.is_directed() | (rows <= adjacency.indices))
    edge_count = int(edge_counts.sum())
    internal_count = int(edge_counts.sum(where=labels[rows] == labels[adjacency.indices]))
    if graph.is_multigraph():
        return internal_count / edge_count, -1.0
    node_count, divisor = len(graph), 1 if graph.is_directed() else 2
    external_pair_count = (node_count**2 - int((np.bincount(labels) ** 2).sum())) // divisor
    correct_count = internal_count + external_pair_count - (edge_count - internal_count)
    return internal_count / edge_count, correct_count / (node_count * (node_count - 1) // divisor)


def is_partition(G: AnyGraph, communities: Communities) -> bool:
    # NetworkX's code needs only `len` and `in`, which a CompactGraph has.
    return bool(nx.community.is_partition.orig_func(G, _read_communities(G, communities)))


def is_cover(G: AnyGraph, communities: Communities) -> bool:
    return bool(nx.community.is_cover.orig_func(G, _read_communities(G, communities)))


def _read_communities(G: AnyGraph, communities: Any) -> list[list[Node]]:
    """As `read_groups`, but in NetworkX a community may be a string of one-character nodes."""
    if not isinstance(communities, str) and not is_labelled(communities):
        communities = [list(group) if isinstance(group, str) else group for group in communities]
    return read_groups(communities, G)


def _find_indices(graph: CompactGraph, name: str, nodes: Iterable[Node]) -> Array:
    try:
        return np.fromiter(map(graph.index.__getitem__, nodes), np.int64)
    except KeyError as error:
        raise nx.NetworkXError(f"{name} contains {error.args[0]!r}, which is not in G") from None
