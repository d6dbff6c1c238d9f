"""Divisive clustering: remove the most central edge until a component splits (Girvan-Newman)."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse.csgraph import connected_components

from ...graph.compact import Adjacency
from ...runtime.parallel import (
    limit_blas_threads,
    map_threads,
    raise_if_cancelled,
    run_interruptibly,
    split_range,
)
from ...runtime.types import Array
from .betweenness import (
    MutableGraph,
    accumulate_betweenness,
    disconnect_nodes,
    make_workspace,
)

MAX_CURRENT_FLOW_NODES = 10_000  # the dense inverse Laplacian of a component then takes 800 MB
_TIE_TOLERANCE = 1e-10  # relative; rounding must not decide between equally central edges
_MAX_TASKS = 8
_OPERATIONS_PER_CALL = 1 << 24  # between checks for cancellation


class EdgeRemoval:
    """The components of a graph while edges are removed by shortest-path betweenness.

    `adjacency` is symmetric. Its weights are lengths or, if `parallel_edges`, edge counts.
    """

    def __init__(self, adjacency: Adjacency, parallel_edges: bool = False) -> None:
        rows = adjacency.get_row_indices()
        is_upper = rows < adjacency.indices
        self.endpoints = np.column_stack([rows[is_upper], adjacency.indices[is_upper]])
        weights = adjacency.weights[is_upper] if len(adjacency.weights) else np.empty(0)
        self.edge_counts = weights if parallel_edges else np.empty(0)
        sources = self.endpoints.ravel().astype(np.uint32)
        order = np.argsort(sources, kind="stable")
        degrees = np.bincount(sources, minlength=adjacency.node_count)
        self.graph = MutableGraph(
            np.cumsum(degrees) - degrees,
            np.cumsum(degrees),
            sources[order],
            sources[order ^ 1],
            (order // 2).astype(np.uint32),
            np.empty(0) if parallel_edges else weights,
        )
        self.scores = np.zeros(len(self.endpoints))  # 0 for a removed edge
        self.workspaces = [make_workspace(self.graph)]
        self.component_count, self.labels = connected_components(
            adjacency.drop_weights().to_scipy(), connection="strong"
        )
        _, first_nodes = np.unique(self.labels, return_index=True)
        self.labels = np.argsort(np.argsort(first_nodes))[self.labels]
        self.stale_components: list[tuple[Array, int]] = []  # the nodes and entry count of each
        for node in first_nodes[degrees[first_nodes] > 0].tolist():
            self._disconnect_nodes(node, node)

    def remove_most_central_edge(self) -> None:
        """Remove one edge. If its component splits, the smaller part takes the next label."""
        edge = self._find_most_central_edge()
        if len(self.edge_counts) and self.edge_counts[edge] > 1:
            self.edge_counts[edge] -= 1
            return
        u, v = self.endpoints[edge].tolist()
        self.scores[edge] = 0
        if not self._disconnect_nodes(u, v):
            self._disconnect_nodes(v, u)
            parts = [nodes for nodes, _ in self.stale_components]
            self.labels[min(parts, key=lambda part: (len(part), part.min()))] = self.component_count
            self.component_count += 1

    def _disconnect_nodes(self, u: int, v: int) -> bool:
        """Remove any edge `(u, v)`, mark the component of `u` stale, and return if it has `v`."""
        workspace = self.workspaces[0]
        node_count, entry_count, is_connected = disconnect_nodes(
            self.graph, u, v, workspace, self.scores
        )
        self.stale_components.append((workspace.order[:node_count].copy(), entry_count))
        return is_connected

    def _find_most_central_edge(self) -> int:
        # A removal changes no score outside its own component.
        while self.stale_components:
            nodes, entry_count = self.stale_components.pop()
            if entry_count:
                self._score_component(nodes, entry_count)
        scores = self.scores / self.edge_counts if len(self.edge_counts) else self.scores
        max_score = scores.max(initial=0)
        if not 0 < max_score < np.inf:
            raise OverflowError(
                "edge betweenness overflows: two nodes have over 1e308 shortest paths"
            )
        return int((scores >= max_score * (1 - _TIE_TOLERANCE)).argmax())

    def _score_component(self, nodes: Array, entry_count: int) -> None:
        chunks = split_range(len(nodes), entry_count / 2, _MAX_TASKS)
        if len(chunks) == 1:
            accumulate_betweenness(self.graph, nodes, self.workspaces[0], self.scores)
            return
        self.workspaces += [make_workspace(self.graph) for _ in chunks[len(self.workspaces) :]]

        def score_chunk(task: int) -> Array:
            scores = np.zeros(len(self.scores))
            for sources in _split_batches(nodes[chunks[task]], entry_count):
                accumulate_betweenness(self.graph, sources, self.workspaces[task], scores)
            return scores

        self.scores += sum(map_threads(score_chunk, range(len(chunks))))


class CurrentFlowEdgeRemoval(EdgeRemoval):
    """Edge removal by current-flow betweenness. Weights are conductances."""

    def _score_component(self, nodes: Array, entry_count: int) -> None:
        node_count, graph = len(nodes), self.graph
        if node_count > MAX_CURRENT_FLOW_NODES:
            raise ValueError(
                f"current-flow betweenness takes components of at most {MAX_CURRENT_FLOW_NODES:,} "
                f"nodes, but G has one of {node_count:,}"
            )
        nodes = np.sort(nodes)
        entries = np.flatnonzero(self.labels[graph.sources] == self.labels[nodes[0]])
        edges = np.unique(graph.edges[entries[entries < graph.stops[graph.sources[entries]]]])
        u, v = np.searchsorted(nodes, self.endpoints[edges]).T
        conductances = graph.weights[edges] if len(graph.weights) else np.ones(len(edges))
        unit = conductances.max()  # currents do not depend on it
        laplacian = np.zeros((node_count, node_count))
        laplacian[u, v] = laplacian[v, u] = -conductances / unit
        np.fill_diagonal(laplacian, -laplacian.sum(axis=1))
        laplacian[0, 0] *= 2  # grounds node 0, which changes no potential difference
        # The sum of |x[s] - x[t]| over all pairs is a linear function of the sorted x.
        coefficients = np.arange(1.0 - node_count, node_count, 2)

        def score_chunk(chunk: slice) -> None:
            differences = potentials[u[chunk]] - potentials[v[chunk]]
            differences.sort(axis=1)
            self.scores[edges[chunk]] = conductances[chunk] / unit * (differences @ coefficients)

        with limit_blas_threads():
            potentials = run_interruptibly(np.linalg.inv, laplacian)
            map_threads(score_chunk, split_range(len(edges), node_count, len(edges)))


def _split_batches(sources: Array, entry_count: int) -> Iterator[Array]:
    batch_size = max(1, _OPERATIONS_PER_CALL // entry_count)
    for start in range(0, len(sources), batch_size):
        raise_if_cancelled()
        yield sources[start : start + batch_size]
