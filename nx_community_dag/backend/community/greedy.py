"""Greedy agglomeration by modularity."""

import contextlib
import math
from typing import Any

import numpy as np

from ...community._modularity.greedy import merge_greedily
from ...community._modularity.local_moves import QualityGraph
from ...community._modularity.quality import build_modularity_graph
from ...graph.compact import Adjacency, CompactGraph
from ...graph.convert import AnyGraph, read_graph
from ...graph.operations import renumber_labels
from ...graph.partition import to_sets
from ...runtime.progress import open_progress_bar
from ...runtime.types import Array, Node
from ..validation import UnsupportedInputError, check_real


def greedy_modularity_communities(
    G: AnyGraph,
    weight: str | None = None,
    resolution: float = 1,
    cutoff: int = 1,
    best_n: int | None = None,
    *,
    progress: bool | None = None,
) -> list[frozenset[Node]] | list[set[Node]]:
    graph, adjacency = read_graph(G, weight)
    node_count = len(graph)
    if not len(adjacency.indices):
        return [{node} for node in graph]
    best_n = node_count if best_n is None else best_n
    for name, value in (("cutoff", cutoff), ("best_n", best_n)):
        if not 1 <= check_real(name, value, finite=False) <= node_count:
            raise ValueError(f"{name} must be between 1 and {node_count}. Got {value}.")
    if best_n < cutoff:
        raise ValueError(f"Must have best_n >= cutoff. Got {best_n} < {cutoff}")
    if best_n == 1:
        return [set(graph)]
    level = _build_level(graph, adjacency, resolution)
    with open_progress_bar("greedy modularity", progress) as update_progress:
        labels = merge_greedily(
            level, _rank_nodes(graph), int(cutoff), int(best_n), update_progress
        )
    return _to_frozensets(graph, labels)


def naive_greedy_modularity_communities(
    G: AnyGraph, resolution: float = 1, weight: str | None = None, *, progress: bool | None = None
) -> list[frozenset[Node]]:
    graph, adjacency = read_graph(G, weight)
    level, ranks = _build_level(graph, adjacency, resolution), np.arange(len(graph))
    with open_progress_bar("greedy modularity", progress) as update_progress:
        labels = merge_greedily(
            level, ranks, 1, len(graph), update_progress, merge_on_zero_gain=False
        )
    return _to_frozensets(graph, labels)


def _build_level(graph: CompactGraph, adjacency: Adjacency, resolution: float) -> QualityGraph:
    resolution = check_real("resolution", resolution, finite=False)
    level = build_modularity_graph(adjacency, graph.is_directed(), resolution)
    # The kernel relies on finite losses that never fall as a community grows. Its node weights
    # sum to less than 2 in each direction.
    if resolution < 0 or not math.isfinite(8 * level.scale):
        raise UnsupportedInputError
    return level


def _rank_nodes(graph: CompactGraph) -> Array:
    """Return each node's index in sorted order, or in graph order if nodes are not comparable."""
    order = list(range(len(graph)))
    nodes: Any = graph.nodes
    with contextlib.suppress(TypeError):
        order = sorted(order, key=nodes.__getitem__)
    return np.argsort(order)


def _to_frozensets(graph: CompactGraph, labels: Array) -> list[frozenset[Node]]:
    communities = to_sets(graph.nodes, renumber_labels(labels))
    return sorted(map(frozenset, communities), key=len, reverse=True)
