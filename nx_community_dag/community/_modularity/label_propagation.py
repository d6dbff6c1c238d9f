"""Label propagation: each node takes the most common label among its neighbors."""

import itertools

import numpy as np

from ...graph.compact import Adjacency
from ...runtime.jit import kernel
from ...runtime.parallel import map_threads, raise_if_cancelled, split_rows
from ...runtime.types import Array
from .kernels import (
    Clustering,
    MoveRule,
    NeighborWeights,
    QualityGraph,
    prefetch_rows,
    relabel_active_nodes,
)
from .local_moves import (
    MAX_TASKS,
    draw_node_order,
    make_neighbor_weights,
    run_local_moves,
)

_NO_WEIGHTS = np.empty((0, 2))
_MAX_DIRECTED_SWEEPS = 10_000  # on a directed cycle, labels take about n * n sweeps to merge


def propagate_labels(
    adjacency: Adjacency, directed: bool, rule: MoveRule, rng: np.random.Generator
) -> Array:
    """Return the labels once the nodes, visited in random order, have stopped changing theirs."""
    level = QualityGraph(adjacency, _NO_WEIGHTS, 0.0)
    clustering = Clustering(np.arange(adjacency.node_count, dtype=np.int32), _NO_WEIGHTS)
    run_local_moves(
        level,
        clustering,
        draw_node_order(level, rng),
        rng,
        rule=rule,
        revisit_all=directed,
        reshuffle=directed,  # in a fixed order, labels would rotate around a cycle and never merge
        max_sweeps=_MAX_DIRECTED_SWEEPS + adjacency.node_count if directed else np.inf,
    )
    return clustering.labels


def propagate_semisynchronously(adjacency: Adjacency, degrees: Array) -> Array:
    """Return the labels of Cordasco and Gargano's variant, which updates one color at a time."""
    node_count, rng = adjacency.node_count, np.random.default_rng(0)  # the rule draws nothing
    labels, active = np.arange(node_count, dtype=np.int32), np.ones(node_count + 1, np.bool_)
    buffers = [make_neighbor_weights(node_count, rng) for _ in range(MAX_TASKS)]
    stages = _plan_stages(adjacency, degrees)
    deactivate = False  # while many nodes change, visiting all is cheaper than tracking them

    def relabel_chunk(job: tuple[Array, NeighborWeights]) -> int:
        raise_if_cancelled()
        return relabel_active_nodes(adjacency, labels, job[0], active, job[1], deactivate)

    while change_count := sum(
        sum(map_threads(relabel_chunk, zip(chunks, buffers, strict=False))) for chunks in stages
    ):
        deactivate = deactivate or 4 * change_count < node_count
    return labels


def _plan_stages(adjacency: Adjacency, degrees: Array) -> list[list[Array]]:
    """Return the nodes by greedy color, in stages of chunks that can be updated concurrently.

    A large color class is one stage of several chunks. Consecutive small ones form one chunk.
    """
    node_count = adjacency.node_count
    colors, forbidden_for = np.full(node_count, node_count, np.int32), np.full(node_count + 1, -1)
    order = _argsort_counts((degrees.max(initial=0) - degrees).astype(np.int64))
    _color_greedily(adjacency, order, colors, forbidden_for)
    order = _argsort_counts(colors)
    offsets = np.cumulative_sum(np.diff(adjacency.indptr).take(order), include_initial=True)
    class_bounds = np.cumulative_sum(np.bincount(colors), include_initial=True).tolist()
    stages, pending_start = [], 0
    for start, stop in itertools.pairwise(class_bounds):
        chunks = split_rows(offsets[start : stop + 1] - offsets[start], MAX_TASKS)
        if len(chunks) > 1:
            stages += [[order[pending_start:start]], [order[start:stop][rows] for rows in chunks]]
            pending_start = stop
    return [*stages, [order[pending_start:]]]


def _argsort_counts(counts: Array) -> Array:
    narrow_type = np.min_scalar_type(counts.max(initial=0))  # up to 16 bits, NumPy sorts by radix
    return np.argsort(counts.astype(narrow_type), kind="stable").astype(np.int32)


@kernel
def _color_greedily(
    adjacency: Adjacency, order: Array, colors: Array, forbidden_for: Array
) -> None:
    for index in range(len(order)):
        prefetch_rows(adjacency, order, index)
        node = order[index]
        start, stop = adjacency.indptr[node], adjacency.indptr[node + 1]
        used_colors = 0  # a bit mask, which needs no stores, covers the first 62 colors
        for entry in range(start, stop):
            used_colors |= 1 << min(colors[np.uint32(adjacency.indices[np.uint64(entry)])], 62)
        color = 0
        while color < 62 and used_colors >> color & 1:
            color += 1
        if color == 62:
            for entry in range(start, stop):
                forbidden_for[colors[adjacency.indices[entry]]] = node
            while forbidden_for[color] == node:
                color += 1
        colors[node] = color
