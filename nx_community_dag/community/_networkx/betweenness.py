"""Brandes's edge betweenness, on a graph from which edges can be removed."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...runtime.jit import inline_subroutine, kernel, subroutine
from ...runtime.types import Array
from .._modularity.heap import Heap, make_heap, remove_item, set_key


class MutableGraph(NamedTuple):
    """An undirected graph without self-loops. The entries of node `u` are `starts[u]:stops[u]`."""

    starts: Array
    stops: Array
    sources: Array  # uint32, by entry
    targets: Array  # uint32, by entry
    edges: Array  # uint32, by entry: the edge index, which both directions share
    weights: Array  # by edge index, or empty where every edge weighs 1


class Workspace(NamedTuple):
    """One thread's buffers for a shortest-path search."""

    distances: Array  # infinite between searches
    order: Array  # the reached nodes, by increasing distance
    path_entries: Array  # the entries on shortest paths, by the distance of their source
    path_counts: Array
    dependencies: Array  # (1 + Brandes's dependency) / path count
    heap: Heap


def make_workspace(graph: MutableGraph) -> Workspace:
    """Return buffers for any search of `graph`."""
    node_count = len(graph.starts)
    return Workspace(
        np.full(node_count, math.inf),
        np.empty(node_count + 1, np.uint32),
        np.empty(len(graph.targets) + 1, np.uint32),
        np.empty(node_count),
        np.empty(node_count),
        make_heap(node_count if len(graph.weights) else 0),
    )


@inline_subroutine
def _remove_entry(graph: MutableGraph, source: int, target: int) -> None:
    for entry in range(graph.starts[source], graph.stops[source]):
        if graph.targets[entry] == target:
            graph.stops[source] -= 1
            last = graph.stops[source]
            graph.targets[entry], graph.edges[entry] = graph.targets[last], graph.edges[last]
            return


@kernel
def disconnect_nodes(
    graph: MutableGraph, source: int, target: int, workspace: Workspace, scores: Array
) -> tuple[int, int, bool]:
    """Remove the edge between two nodes, if any, and zero the scores in the component of `source`.

    Return its node and entry counts, and whether it contains `target`. Its nodes are left at the
    start of `workspace.order`.
    """
    _remove_entry(graph, source, target)
    _remove_entry(graph, target, source)
    node_count, _ = _search_breadth_first(graph, source, workspace)
    entry_count, is_connected = 0, workspace.distances[target] < math.inf
    for index in range(node_count):
        node = workspace.order[index]
        workspace.distances[node] = math.inf
        entry_count += graph.stops[node] - graph.starts[node]
        for entry in range(graph.starts[node], graph.stops[node]):
            scores[graph.edges[entry]] = 0
    return node_count, entry_count, is_connected


@kernel
def accumulate_betweenness(
    graph: MutableGraph, sources: Array, workspace: Workspace, scores: Array
) -> None:
    """Add to each edge's score its fraction of the shortest paths from `sources` to each node."""
    distances, order, path_entries, path_counts, dependencies, _ = workspace
    for source in sources:
        if len(graph.weights):
            node_count, entry_count = _search_dijkstra(graph, np.int64(source), workspace)
        else:
            node_count, entry_count = _search_breadth_first(graph, np.int64(source), workspace)
        for index in range(node_count):
            distances[order[index]], path_counts[order[index]] = math.inf, 0
        path_counts[source] = 1
        for index in range(entry_count):
            entry = path_entries[index]
            path_counts[graph.targets[entry]] += path_counts[graph.sources[entry]]
        for index in range(node_count):
            dependencies[order[index]] = 1 / path_counts[order[index]]
        for index in range(entry_count):
            entry = path_entries[np.uint64(entry_count - 1 - index)]
            node, dependency = graph.sources[entry], dependencies[graph.targets[entry]]
            scores[graph.edges[entry]] += path_counts[node] * dependency
            dependencies[node] += dependency


@inline_subroutine
def _search_breadth_first(
    graph: MutableGraph, source: Any, workspace: Workspace
) -> tuple[int, int]:
    """Fill `distances`, `order` and `path_entries`, and return the lengths of the last two."""
    distances, order = workspace.distances, workspace.order
    distances[source], order[0] = 0, source
    head, node_count, entry_count = 0, 1, 0
    while head < node_count:
        node = order[head]
        head += 1
        distance = distances[node] + 1
        # No branches, which would be unpredictable; unsigned indices skip the wraparound check.
        for entry in range(graph.starts[node], graph.stops[node]):
            target = graph.targets[np.uint64(entry)]
            previous = distances[target]
            distances[target] = min(previous, distance)
            order[np.uint64(node_count)] = target
            node_count += previous > distance
            workspace.path_entries[np.uint64(entry_count)] = entry
            entry_count += previous >= distance
    return node_count, entry_count


@subroutine
def _search_dijkstra(graph: MutableGraph, source: Any, workspace: Workspace) -> tuple[int, int]:
    """As `_search_breadth_first`, with weights as lengths. Each must increase any path length."""
    distances, order, heap = workspace.distances, workspace.order, workspace.heap
    distances[source], node_count, entry_count = 0, 0, 0
    set_key(heap, source, 0.0, 0)
    while heap.size[0]:
        node = order[node_count] = heap.items[0]
        node_count += 1
        remove_item(heap, node)
        for entry in range(graph.starts[node], graph.stops[node]):
            distance = distances[node] + graph.weights[graph.edges[entry]]
            if distance < distances[graph.targets[entry]]:
                distances[graph.targets[entry]] = distance
                set_key(heap, graph.targets[entry], distance, 0)
    for index in range(node_count):
        node = order[index]
        for entry in range(graph.starts[node], graph.stops[node]):
            distance = distances[node] + graph.weights[graph.edges[entry]]
            workspace.path_entries[entry_count] = entry
            entry_count += distance == distances[graph.targets[entry]]
    return node_count, entry_count
