"""Louvain and Leiden: move nodes, aggregate communities into nodes, and repeat."""

import random
from collections.abc import Iterator

import numpy as np

from ...graph.operations import renumber_labels
from ...runtime.random_state import make_rng
from ...runtime.types import Array
from .local_moves import (
    Clustering,
    QualityGraph,
    aggregate_graph,
    draw_node_order,
    make_clustering,
    refine_communities,
    run_local_moves,
)
from .quality import compute_singleton_quality

# Up to this size a graph is swept exactly as in NetworkX, which then costs almost nothing.
_MAX_SMALL_NODES = 100
_V_CYCLE_SWEEPS = 3


def generate_louvain_levels(
    level: QualityGraph, min_gain: float, seed: random.Random
) -> Iterator[Array]:
    """Yield the labels of each level, until one gains no more than `min_gain` in edge weight."""
    is_small = level.adjacency.node_count <= _MAX_SMALL_NODES
    rng = np.random.default_rng(0) if is_small else make_rng(seed)
    labels = np.arange(level.adjacency.node_count, dtype=np.int32)
    quality, is_first = compute_singleton_quality(level), True
    while True:
        if is_small:
            nodes = list(range(level.adjacency.node_count))
            seed.shuffle(nodes)
            order = np.array(nodes, np.int32)
        else:
            order = draw_node_order(level, rng)
        clustering = make_clustering(level)
        has_moved = run_local_moves(level, clustering, order, rng, revisit_all=is_small)
        communities = renumber_labels(clustering.labels)
        labels = communities[labels]
        if has_moved or is_first:
            yield labels
        if not has_moved:
            return
        level, is_first = aggregate_graph(level, communities, rng), False
        previous_quality, quality = quality, compute_singleton_quality(level)
        if not quality - previous_quality > min_gain:
            return


def generate_leiden_levels(
    level: QualityGraph, theta: float, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield the labels of each level. Each community is connected, and a union of earlier ones."""
    initial_labels = run_v_cycle(level, rng)
    labels = np.arange(level.adjacency.node_count, dtype=np.int32)
    while True:
        clustering = make_clustering(level, initial_labels)
        run_local_moves(level, clustering, draw_node_order(level, rng), rng)
        communities = renumber_labels(clustering.labels)
        parts = renumber_labels(refine_communities(level, communities, theta, rng))
        labels = parts[labels]
        yield labels
        part_count = int(parts.max(initial=-1)) + 1
        if part_count == len(parts):
            return
        initial_labels = np.empty(part_count, np.int32)
        initial_labels[parts] = communities
        level = aggregate_graph(level, parts, rng)


def run_v_cycle(level: QualityGraph, rng: np.random.Generator) -> Array:
    """Return labels from a few sweeps on each level, while coarsening and again while refining.

    Many sweeps on the finest level let one label spread over two blocks, which is irreversible.
    """
    clustering = make_clustering(level)
    if _run_limited_sweeps(level, clustering, rng):
        labels = renumber_labels(clustering.labels)
        if labels.max() + 1 < len(labels):
            labels = run_v_cycle(aggregate_graph(level, labels, rng), rng)[labels]
        clustering = make_clustering(level, labels)
        _run_limited_sweeps(level, clustering, rng)
    return renumber_labels(clustering.labels)


def _run_limited_sweeps(
    level: QualityGraph, clustering: Clustering, rng: np.random.Generator
) -> bool:
    order = draw_node_order(level, rng)
    return run_local_moves(level, clustering, order, rng, max_sweeps=_V_CYCLE_SWEEPS)
