"""Graphs and block counts in the form that the block-model methods take."""

import heapq

import numpy as np

from ...graph.compact import Adjacency, CompactGraph
from ...graph.convert import AnyGraph, read_graph
from ...graph.operations import symmetrize
from ...runtime.types import Array
from ...runtime.validation import check_count, check_flag

# The limits of the methods that store a k by k or an n by k matrix.
MAX_BLOCKS = 2000
MAX_NODES_TIMES_BLOCKS = 200_000_000


def read_adjacency(
    G: AnyGraph, weight: str | None, compress_weights: bool
) -> tuple[CompactGraph, Adjacency]:
    """Return the graph, and its edges without self-loops or zero weights, at mean weight 1."""
    compress_weights = check_flag("compress_weights", compress_weights)
    graph, adjacency = read_graph(G, weight)
    is_loop = adjacency.get_row_indices() == adjacency.indices
    if is_loop.any() or not adjacency.weights.all():
        matrix = adjacency.to_scipy().copy()
        matrix.data[is_loop] = 0
        matrix.eliminate_zeros()
        adjacency = Adjacency.from_scipy(matrix)
    weights = adjacency.weights
    if not len(weights) or weights.min() == weights.max():
        return graph, adjacency.drop_weights()
    return graph, adjacency._replace(weights=normalize_weights(weights, compress_weights))


def normalize_weights(weights: Array, compress_weights: bool) -> Array:
    """Return the positive `weights`, compressed if requested, at mean 1."""
    if weights.min() == weights.max():
        return np.ones(len(weights))
    weights = np.maximum(weights / weights.max(), 1e-300)
    if compress_weights:
        weights = np.log1p(weights / np.median(weights))
    # Single precision hides the rounding errors of a change of unit.
    return np.asarray(np.maximum(weights / weights.mean(), 1e-12).astype(np.float32), np.float64)


def read_symmetric_adjacency(
    G: AnyGraph, weight: str | None, compress_weights: bool
) -> tuple[CompactGraph, Adjacency]:
    """Like `read_adjacency`, with the two directions of an edge summed."""
    graph, adjacency = read_adjacency(G, weight, compress_weights)
    return graph, symmetrize(adjacency, graph.is_directed())


def select_entries(adjacency: Adjacency, selected: Array) -> Adjacency:
    """Return the entries of `adjacency` where the boolean array `selected` is true."""
    indptr = np.concatenate([[0], np.cumsum(selected)])[adjacency.indptr]
    weights = adjacency.weights[selected] if len(adjacency.weights) else adjacency.weights
    return Adjacency(indptr, adjacency.indices[selected], weights)


def get_max_block_count(node_count: int) -> int:
    """Return the largest `k` for which a dense method may run on `node_count` nodes."""
    return min(node_count, MAX_BLOCKS, MAX_NODES_TIMES_BLOCKS // max(node_count, 1))


def check_k(k: object, node_count: int, name: str = "k") -> int:
    """Return `k` as an int, if a dense method can split `node_count` nodes into `k` blocks."""
    count = check_count(name, k, maximum=node_count or np.inf)
    if node_count and count > (limit := get_max_block_count(node_count)):
        raise ValueError(
            f"{name} is {count:,}, but the limit for {node_count:,} nodes is {limit:,}: at most "
            f"{MAX_BLOCKS:,} blocks, and nodes times blocks at most {MAX_NODES_TIMES_BLOCKS:,}"
        )
    return count


def fill_blocks(labels: Array, k: int, degrees: Array) -> Array:
    """Return labels that use all `k` blocks: an empty one takes the largest block's lower half."""
    sizes = np.bincount(labels, minlength=k)
    if sizes.all():
        return labels
    labels = labels.copy()
    members = np.split(np.lexsort((degrees, labels)), np.cumsum(sizes)[:-1])
    heap = [(-size, block) for block, size in enumerate(sizes.tolist())]
    heapq.heapify(heap)
    for empty in np.flatnonzero(sizes == 0).tolist():
        _, largest = heapq.heappop(heap)
        members[empty], members[largest] = np.split(members[largest], [len(members[largest]) // 2])
        labels[members[empty]] = empty
        for block in (empty, largest):
            heapq.heappush(heap, (-len(members[block]), block))
    return labels


def sum_block_weights(adjacency: Adjacency, labels: Array, k: int) -> Array:
    """Return the (k, k) total weight from each block to each block."""
    sources = (labels.astype(np.int64) * k).repeat(np.diff(adjacency.indptr))
    weights = adjacency.weights if len(adjacency.weights) else None
    totals = np.bincount(sources + labels[adjacency.indices], weights, k * k)
    return totals.reshape(k, k).astype(np.float64)


def compute_variance_fraction(adjacency: Adjacency) -> float:
    """Return the variance of an unweighted graph's entries over their mean. Near 1 if sparse."""
    degrees = adjacency.sum_rows()
    loops = degrees**2 / degrees.sum()  # expected from the degrees, although there are none
    return max(1 - float(loops.sum() ** 2 - loops @ loops) / len(adjacency.indices), 0.05)
