"""The multilevel search of the assortative objective: node moves, merges and splits."""

import math

import numpy as np

from ...graph.compact import Adjacency
from ...graph.operations import renumber_labels
from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array
from .._modularity import local_moves
from .._modularity.multilevel import run_v_cycle
from .._modularity.quality import build_modularity_graph
from .node_moves import MoveState, sweep_nodes
from .objective import ASSORTATIVE_SHAPES, fit_rate_prior, get_inner_edges
from .preprocessing import select_entries
from .typed_graph import TypedGraph, aggregate_blocks, draw_node_order, sum_blocks

MIN_BLOCK_SIZE = 3  # with k given, no block is shrunk further
_MERGE_FRACTION = 0.3  # of the surplus blocks in one round, once there are fewer than 4 k
_NO_NODES, _NO_GAINS = np.empty(0, np.int32), np.empty(0)


def find_small_modules(adjacency: Adjacency, resolution: float, rng: np.random.Generator) -> Array:
    """Return the first level of modularity optimisation, which has no resolution limit."""
    quality = build_modularity_graph(adjacency, False, resolution)
    clustering = local_moves.make_clustering(quality)
    order = local_moves.draw_node_order(quality, rng)
    local_moves.run_local_moves(quality, clustering, order, rng, max_sweeps=4)
    return renumber_labels(clustering.labels)


def move_nodes(
    graph: TypedGraph,
    labels: Array,
    rng: np.random.Generator,
    *,
    min_block_size: int = 0,
    uniform_prior: bool = False,
    max_sweeps: int = 8,
) -> Array:
    """Return `labels` after greedy moves. With `uniform_prior` the labels' cost is constant."""
    state = _start_moves(graph, labels, uniform_prior)
    order = draw_node_order(len(labels), rng)
    for _ in range(max_sweeps):
        raise_if_cancelled()
        if not sweep_nodes(graph, state, order, min_block_size, _NO_NODES, _NO_NODES, _NO_GAINS):
            break
    return renumber_labels(state.labels)


def merge_blocks(graph: TypedGraph, labels: Array, rng: np.random.Generator) -> Array:
    """Return `labels` after moves of whole blocks, recursively, and then of single nodes."""
    blocks = aggregate_blocks(graph, labels)
    parents = move_nodes(blocks, np.arange(len(blocks.sizes)), rng, max_sweeps=3)
    if parents.max() + 1 < len(parents):
        parents = merge_blocks(blocks, parents, rng)
    return move_nodes(graph, parents[labels], rng)


def split_blocks(
    adjacency: Adjacency, labels: Array, selected: Array, rng: np.random.Generator
) -> Array:
    """Return `labels` with each `selected` block split by modularity, as a graph of its own."""
    nodes = np.flatnonzero(selected[labels])
    subgraph = adjacency if selected.all() else adjacency.induce_subgraph(nodes)
    blocks = labels[nodes]
    inner = blocks[subgraph.indices] == blocks.repeat(np.diff(subgraph.indptr))
    quality = build_modularity_graph(select_entries(subgraph, inner), False, 1)
    volumes = np.bincount(blocks, quality.node_weights[:, 0])
    scale = np.sqrt(volumes.sum() / np.maximum(volumes, 1e-100))[blocks, None]
    parts = run_v_cycle(quality._replace(node_weights=quality.node_weights * scale), rng)
    labels = labels.copy()
    labels[nodes] = len(selected) + parts
    return renumber_labels(labels)


def merge_to_count(
    graph: TypedGraph,
    labels: Array,
    k: int,
    uniform_prior: bool,
    rng: np.random.Generator,
    by_size: bool = False,
) -> Array:
    """Return `k` blocks: the cheapest merges are made first, and then revised at every level.

    `uniform_prior` is for a graph that supports fewer than `k` blocks, where the cost of the block
    sizes would shrink the surplus blocks to a few nodes. With `by_size`, the smallest blocks are
    merged first.
    """
    levels = [(graph, labels)]
    blocks = aggregate_blocks(graph, labels)
    while (block_count := len(blocks.sizes)) > k:
        raise_if_cancelled()
        merge_count = max(math.ceil(_MERGE_FRACTION * (block_count - k)), block_count - 4 * k)
        merge_count = block_count - k if by_size else merge_count
        merged = _merge_cheapest_pairs(blocks, merge_count, uniform_prior, by_size)
        if 2 * block_count <= len(levels[-1][1]):
            levels.append((blocks, merged))
        else:
            levels[-1] = (levels[-1][0], merged[levels[-1][1]])
        blocks = aggregate_blocks(blocks, merged)
    labels = np.arange(k)
    for level, parents in reversed(levels):
        labels = move_nodes(
            level, labels[parents], rng, min_block_size=MIN_BLOCK_SIZE, uniform_prior=uniform_prior
        )
    return labels


def _merge_cheapest_pairs(
    blocks: TypedGraph, merge_count: int, uniform_prior: bool, by_size: bool
) -> Array:
    """Return labels that merge up to `merge_count` nodes of `blocks` with their best partners."""
    identity = np.arange(len(blocks.sizes), dtype=np.int32)
    targets, gains = identity.copy(), np.full(len(identity), -np.inf)
    # A block may have no neighbour, so the smallest blocks and the largest are always candidates.
    extra_blocks = np.argsort(blocks.sizes, kind="stable")[[0, 1, -1]].astype(np.int32)
    state = _start_moves(blocks, identity, uniform_prior)
    sweep_nodes(blocks, state, identity, 0, extra_blocks, targets, gains)
    parents, sizes = identity.tolist(), blocks.sizes.tolist()
    mean_size = sum(sizes) / len(sizes)
    is_target = [False] * len(parents)
    for source in np.argsort(blocks.sizes if by_size else -gains, kind="stable")[
        :merge_count
    ].tolist():
        target = int(targets[source])
        # Two large blocks must not join each other by way of one small target.
        is_taken = is_target[target] and sizes[source] > max(sizes[target], mean_size)
        if not (is_target[source] or is_taken) and parents[target] == target:
            parents[source], is_target[target] = target, True
    return renumber_labels(np.array(parents))


def _start_moves(graph: TypedGraph, labels: Array, uniform_prior: bool) -> MoveState:
    blocks = sum_blocks(graph, labels)
    k, type_count = blocks.totals.shape[:2]
    inner, expected = get_inner_edges(blocks.totals)
    prior = fit_rate_prior(inner, expected, ASSORTATIVE_SHAPES)
    between = graph.edge_counts - [inner.sum(axis=1), expected.sum(axis=1)]
    return MoveState(
        labels=labels.astype(np.int32),
        totals=blocks.totals,
        sizes=blocks.sizes,
        between=np.ascontiguousarray(between.T),
        priors=np.hstack([prior.shape, prior.shape / prior.mean]),
        block_count=np.array([k]),
        node_count=float(blocks.sizes.sum()),
        size_weight=float(not uniform_prior),
        prunes=bool(4 * (graph.edge_counts @ (prior.mean[:, 0] < 1)) < graph.edge_counts.sum())
        or type_count == 1,
        active=np.ones(len(labels), np.bool_),
        neighbor_counts=np.zeros((k, type_count), np.int32),
        neighbor_totals=np.zeros(k, np.int32),
        candidates=np.empty(k + 1, np.int32),
    )
