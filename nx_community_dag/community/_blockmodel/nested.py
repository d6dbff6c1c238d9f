"""Coarser levels: the assortative model applied to the edges between blocks."""

from collections.abc import Iterator

import numpy as np

from ...graph.compact import Adjacency
from ...runtime.types import Array
from .._modularity.multilevel import run_v_cycle
from .._modularity.quality import build_modularity_graph
from .merge_split import merge_blocks
from .objective import compute_saving
from .typed_graph import TypedGraph, aggregate_blocks, build_totals, sum_blocks


def generate_parent_labels(
    graph: TypedGraph, labels: Array, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield the parent of each block, level by level, while a level shortens the description."""
    while True:
        graph = _remove_inner_edges(aggregate_blocks(graph, labels))
        if len(graph.sizes) < 3 or not len(graph.indices):
            return
        matrix = (
            Adjacency(graph.indptr, graph.indices, graph.multiplicities * 1.0).to_scipy().copy()
        )
        matrix.sum_duplicates()
        starts = [np.arange(len(graph.sizes))]
        for resolution in (0.5, 1, 2, 4, 16):
            quality = build_modularity_graph(Adjacency.from_scipy(matrix), False, resolution)
            starts.append(run_v_cycle(quality, rng))
        candidates = [merge_blocks(graph, start, rng) for start in starts]
        savings = [compute_saving(sum_blocks(graph, c)) for c in candidates]
        labels = candidates[int(np.argmax(savings))]
        if max(savings) <= 0 or not 1 < labels.max() + 1 < len(labels):
            return
        yield labels


def _remove_inner_edges(blocks: TypedGraph) -> TypedGraph:
    """Return the graph in which each block is one node, which has no edge with itself."""
    inner, out, into, _ = np.moveaxis(blocks.totals, 2, 0)
    edge_counts = blocks.edge_counts - inner.sum(axis=0)
    totals = build_totals(out, into, edge_counts)
    return blocks._replace(totals=totals, sizes=np.ones(len(totals)), edge_counts=edge_counts)
