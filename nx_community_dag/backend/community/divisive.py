"""Partitions by the removal of central edges."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import networkx as nx
import numpy as np

from ...community._networkx.divisive import CurrentFlowEdgeRemoval, EdgeRemoval
from ...graph.compact import Adjacency, CompactGraph
from ...graph.convert import AnyGraph, read_graph
from ...graph.partition import to_sets
from ...runtime.progress import open_progress_bar
from ...runtime.types import Node
from ..validation import UnsupportedInputError, check_real, check_undirected
from .results import to_sets_by_first_node


def girvan_newman(
    G: AnyGraph,
    most_valuable_edge: Callable[[nx.Graph], Any] | None = None,
    *,
    progress: bool | None = None,
) -> Iterator[tuple[set[Node], ...]]:
    if most_valuable_edge is not None:
        raise UnsupportedInputError
    if isinstance(G, nx.MultiDiGraph):  # opposite edges merge only if their keys are equal
        G = G.to_undirected(as_view=True)
    graph, adjacency = read_graph(G, None)
    if graph.is_directed():
        matrix = adjacency.to_scipy()
        adjacency = Adjacency.from_scipy(matrix.maximum(matrix.T))
    return _generate_partitions(graph, adjacency, progress)


def edge_betweenness_partition(
    G: AnyGraph, number_of_sets: int, *, weight: str | None = None, progress: bool | None = None
) -> list[set[Node]]:
    if (partition := _find_trivial_partition(G, number_of_sets)) is not None:
        return partition
    graph, adjacency = _read_positive_weights(G, weight)
    if graph.is_multigraph() and weight is not None:  # needs the least parallel weight, not the sum
        raise UnsupportedInputError
    removal = EdgeRemoval(adjacency, parallel_edges=weight is None)
    _split_components(removal, number_of_sets, progress)
    return to_sets_by_first_node(graph.nodes, removal.labels)


def edge_current_flow_betweenness_partition(
    G: AnyGraph, number_of_sets: int, *, weight: str | None = None, progress: bool | None = None
) -> list[set[Node]]:
    if (partition := _find_trivial_partition(G, number_of_sets)) is not None:
        return partition
    graph, adjacency = _read_positive_weights(G, weight)
    if graph.is_multigraph():
        raise UnsupportedInputError
    removal = CurrentFlowEdgeRemoval(adjacency)
    _split_components(removal, number_of_sets, progress)
    return to_sets(graph.nodes, removal.labels)


def _generate_partitions(
    graph: CompactGraph, adjacency: Adjacency, progress: bool | None
) -> Iterator[tuple[set[Node], ...]]:
    if not len(adjacency.indices):
        yield tuple({node} for node in graph)
        return
    removal = EdgeRemoval(adjacency, parallel_edges=True)
    for component_count in range(removal.component_count + 1, len(graph) + 1):
        _split_components(removal, component_count, progress)
        yield tuple(to_sets_by_first_node(graph.nodes, removal.labels))


def _find_trivial_partition(G: AnyGraph, number_of_sets: int) -> list[set[Node]] | None:
    """Check `number_of_sets`, and return the partition if it does not depend on the edges."""
    if check_real("number_of_sets", number_of_sets, finite=False) <= 0:
        raise nx.NetworkXError("number_of_sets must be >0")
    if number_of_sets == 1:
        return [set(G)]
    if number_of_sets > len(G):
        raise nx.NetworkXError("number_of_sets must be <= len(G)")
    return [{node} for node in G] if number_of_sets == len(G) else None


def _read_positive_weights(G: AnyGraph, weight: str | None) -> tuple[CompactGraph, Adjacency]:
    check_undirected(G)
    graph, adjacency = read_graph(G, weight)
    with np.errstate(over="ignore"):
        total_weight = float(adjacency.weights.sum())
    # An edge that adds nothing to a path length, even by rounding, makes path counts ambiguous.
    if adjacency.weights.min(initial=math.inf) <= math.ulp(total_weight):
        raise UnsupportedInputError
    return graph, adjacency


def _split_components(removal: EdgeRemoval, component_count: int, progress: bool | None) -> None:
    with open_progress_bar("edge removal", progress) as update_progress:
        while removal.component_count < component_count:
            removal.remove_most_central_edge()
            update_progress()
