"""Local moves, refinement and aggregation: the steps of Louvain, Leiden and label propagation."""

import math
from functools import partial

import numpy as np

from ...graph.compact import Adjacency
from ...runtime.parallel import map_threads, raise_if_cancelled, split_range, split_rows
from ...runtime.random_state import make_rng_state
from ...runtime.types import Array
from . import kernels
from .kernels import Clustering as Clustering
from .kernels import MoveRule as MoveRule
from .kernels import NeighborWeights
from .kernels import QualityGraph as QualityGraph

_BATCH_COUNT = 8  # threads see the labels as they were at the start of a batch
MAX_TASKS = 4  # the chunks of a batch, each with buffers as long as the graph
_NODE_RANGE_SIZE, _MAX_CACHED_ENTRIES = 32, 250_000
_MAX_THREADED_SWEEPS = 40  # moves based on stale labels can cycle, so later sweeps are sequential


def make_neighbor_weights(node_count: int, rng: np.random.Generator) -> NeighborWeights:
    """Return one thread's buffers for a graph with `node_count` nodes."""
    return NeighborWeights(
        np.zeros(node_count), np.empty(node_count, np.uint32), make_rng_state(rng)
    )


def make_clustering(level: QualityGraph, labels: Array | None = None) -> Clustering:
    """Return the clustering with these labels, or by default the singletons."""
    node_count = level.adjacency.node_count
    if labels is None:
        return Clustering(np.arange(node_count, dtype=np.int32), level.node_weights.copy())
    totals = [np.bincount(labels, column, node_count) for column in level.node_weights.T]
    return Clustering(labels.astype(np.int32), np.column_stack(totals))


def draw_node_order(level: QualityGraph, rng: np.random.Generator) -> Array:
    """Return the nodes shuffled; in a large graph as short ranges, for memory locality."""
    node_count = level.adjacency.node_count
    is_large = len(level.adjacency.indices) > _MAX_CACHED_ENTRIES
    size = _NODE_RANGE_SIZE if is_large and node_count > 100 * _NODE_RANGE_SIZE else 1
    starts = rng.permutation(-(-node_count // size)).astype(np.int32) * size
    order = (starts[:, None] + np.arange(size, dtype=np.int32)).ravel()
    return np.asarray(order[order < node_count])


def run_local_moves(
    level: QualityGraph,
    clustering: Clustering,
    order: Array,
    rng: np.random.Generator,
    *,
    rule: int = MoveRule.BEST_GAIN,
    revisit_all: bool = False,
    reshuffle: bool = False,
    max_sweeps: float = math.inf,
) -> bool:
    """Sweep the nodes in `order` until none moves, and return whether any did.

    After a sweep only the neighbors of moved nodes are visited, unless `revisit_all`.
    """
    adjacency, labels = level.adjacency, clustering.labels
    node_count, degrees = adjacency.node_count, np.diff(adjacency.indptr)
    buffers = [make_neighbor_weights(node_count, rng)]
    nodes, sweep_count = order, 0
    while len(nodes) and sweep_count < max_sweeps:
        entry_count = (
            len(adjacency.indices) if len(nodes) == node_count else int(degrees.take(nodes).sum())
        )
        is_threaded = (
            sweep_count < _MAX_THREADED_SWEEPS
            and len(nodes) > 100 * _BATCH_COUNT
            and len(split_range(entry_count)) >= _BATCH_COUNT // 2
        )
        if is_threaded and len(nodes) == node_count:
            # Fewer and denser labels keep the arrays by community in the CPU cache.
            kernels.compact_labels(clustering, np.zeros(node_count, np.int32))
        previous = labels.copy()
        if is_threaded:
            buffers += [
                make_neighbor_weights(node_count, rng) for _ in range(len(buffers), MAX_TASKS)
            ]
            for batch in np.array_split(nodes, _BATCH_COUNT):
                _move_batch(level, clustering, batch, rule, buffers)
        else:
            raise_if_cancelled()
            _move_chunk(level, clustering, nodes, rule, buffers[0], nodes[:0])
        moved = np.flatnonzero(previous != labels).astype(np.int32)
        if not len(moved):
            break
        sweep_count += 1
        if revisit_all or 4 * len(moved) > node_count:
            nodes = rng.permutation(order) if reshuffle else order
        elif sweep_count < max_sweeps:
            active = np.zeros(node_count + 1, np.bool_)
            active[moved] = rule != MoveRule.RANDOM  # they may have moved on stale labels
            _activate_neighbors(adjacency, labels, moved, active)
            nodes = order.compress(active.take(order))
    return sweep_count > 0


def _activate_neighbors(adjacency: Adjacency, labels: Array, moved: Array, active: Array) -> None:
    chunks = split_range(len(moved), len(adjacency.indices) / adjacency.node_count, MAX_TASKS)
    map_threads(
        lambda chunk: kernels.activate_neighbors(adjacency, labels, moved[chunk], active), chunks
    )


def _move_chunk(
    level: QualityGraph,
    clustering: Clustering,
    nodes: Array,
    rule: int,
    neighbors: NeighborWeights,
    targets: Array,
) -> None:
    if rule == MoveRule.BEST_GAIN:
        kernels.move_nodes(level, clustering, nodes, neighbors, targets)
    else:
        kernels.relabel_nodes(
            level.adjacency, clustering.labels, nodes, int(rule), neighbors, targets
        )


def _move_batch(
    level: QualityGraph,
    clustering: Clustering,
    batch: Array,
    rule: int,
    buffers: list[NeighborWeights],
) -> None:
    """Select the targets of `batch` in parallel, then apply them in order."""
    targets = np.empty_like(batch)
    chunk_size = -(-len(batch) // len(buffers))

    def select_targets(task: int) -> None:
        chunk = slice(task * chunk_size, (task + 1) * chunk_size)
        _move_chunk(level, clustering, batch[chunk], rule, buffers[task], targets[chunk])

    map_threads(select_targets, range(len(buffers)))
    if rule == MoveRule.BEST_GAIN:
        kernels.commit_moves(level, clustering, batch, targets)
    else:
        clustering.labels.put(batch, targets)


def refine_communities(
    level: QualityGraph, labels: Array, theta: float, rng: np.random.Generator
) -> Array:
    """Leiden's refinement: grow connected parts inside each community, and return their labels."""
    parts, node_count = make_clustering(level), len(labels)
    is_singleton = np.ones(node_count, np.bool_)
    order = draw_node_order(level, rng)
    # Communities do not interact here, so each task takes whole ones.
    task_count = len(split_range(len(level.adjacency.indices), max_chunks=8))
    tasks = (np.cumsum(np.bincount(labels)) * task_count // (node_count + 1)).astype(np.int8)
    tasks = tasks.take(labels.take(order))
    noise = rng.gumbel(scale=theta, size=kernels.NOISE_SIZE)
    merge = partial(kernels.merge_singletons, level, labels, parts, is_singleton, noise)
    jobs = [(task, make_neighbor_weights(node_count, rng)) for task in range(task_count)]
    map_threads(lambda job: merge(order.compress(tasks == job[0]), job[1]), jobs)
    return parts.labels


def aggregate_graph(level: QualityGraph, labels: Array, rng: np.random.Generator) -> QualityGraph:
    """Return the graph, without self-loops, whose nodes are the communities 0 to `labels.max()`."""
    adjacency, community_count = level.adjacency, int(labels.max()) + 1
    bounds = _to_offsets(np.bincount(labels))
    members = np.empty(len(labels), np.int32)
    kernels.sort_by_label(labels, bounds[:-1].copy(), members)
    offsets = _to_offsets(np.bincount(labels, np.diff(adjacency.indptr)).astype(np.int64))
    row_lengths = np.empty(community_count, np.int64)
    indices, weights = np.empty(offsets[-1], np.int32), np.empty(offsets[-1])

    def merge_rows(job: tuple[slice, NeighborWeights]) -> None:
        rows, neighbors = job
        start, row_bounds = offsets[rows.start], bounds[rows.start : rows.stop + 1]
        merged = Adjacency(row_lengths[rows], indices[start:], weights[start:])
        kernels.merge_rows(adjacency, labels, members, row_bounds, neighbors, merged)

    chunks = split_rows(offsets, max_chunks=MAX_TASKS)
    map_threads(
        merge_rows, [(rows, make_neighbor_weights(community_count, rng)) for rows in chunks]
    )
    indptr = _to_offsets(row_lengths)
    for rows in chunks[1:]:  # close the gaps between the chunks
        start, stop = indptr[rows.start], indptr[rows.stop]
        for array in (indices, weights):
            array[start:stop] = array[offsets[rows.start] :][: stop - start]
    merged = Adjacency(indptr, indices[: indptr[-1]], weights[: indptr[-1]])
    node_weights = np.column_stack([np.bincount(labels, column) for column in level.node_weights.T])
    return QualityGraph(merged, node_weights, level.scale)


def _to_offsets(lengths: Array) -> Array:
    return np.cumulative_sum(lengths, include_initial=True)
