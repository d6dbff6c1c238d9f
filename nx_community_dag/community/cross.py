"""Cross clustering (Lei and Zhu): assign nodes by their edges to communities of the others."""

from collections.abc import Callable, Iterable, Mapping

import networkx as nx
import numpy as np

from ..graph.compact import Adjacency, CompactGraph
from ..graph.convert import AnyGraph
from ..graph.operations import symmetrize
from ..graph.partition import Communities, read_groups, to_labels, to_sets, to_sets_by_size
from ..runtime.dispatch import dispatchable
from ..runtime.jit import kernel
from ..runtime.labels import is_labelled
from ..runtime.parallel import map_threads, split_range
from ..runtime.progress import open_progress_bar
from ..runtime.random_state import make_rng
from ..runtime.types import Array, Node, Seed
from ..runtime.validation import check_count, check_flag
from ._blockmodel.preprocessing import (
    check_k,
    fill_blocks,
    read_symmetric_adjacency,
    sum_block_weights,
)
from ._linalg.kmeans import normalize_rows, run_lloyd
from .metrics import match_labels
from .spectral import Regularization, check_regularization, compute_spectral_labels

type Method = Callable[[nx.Graph, int], Communities]


@dispatchable
def cross_communities(
    G: AnyGraph,
    k: int,
    *,
    folds: int = 10,
    initial: Method | None = None,
    degree_corrected: bool = True,
    regularization: Regularization = "auto",
    weight: str | None = "weight",
    compress_weights: bool = True,
    seed: Seed = None,
    progress: bool | None = None,
) -> list[set[Node]]:
    """Find `k` communities by V-fold cross clustering (Lei and Zhu, 2017).

    For each fold of the nodes, the graph without it is clustered, and the fold is assigned by
    `cross_cluster`. Folds are merged by matching their labellings of the whole graph, which is
    right for any block matrix. The two directions of an edge add up, and weights are used. Other
    parameters are as in `spectral_communities`.

    Parameters
    ----------
    folds : int
        From 2 to the number of nodes.
    initial : callable, optional
        ``initial(subgraph, k)`` replaces the spectral step. It gets an ``nx.Graph`` without the
        fold, one fold at a time, and returns at most `k` communities.

    Returns
    -------
    list of sets
        Exactly `k` communities, largest first.

    Examples
    --------
    >>> ncd.cross_communities(nx.barbell_graph(5, 0), 2, folds=5, seed=0)
    [{0, 1, 2, 3, 4}, {5, 6, 7, 8, 9}]
    """
    constant = check_regularization(regularization)
    degree_corrected = check_flag("degree_corrected", degree_corrected)
    if initial is not None and not callable(initial):
        raise TypeError(f"initial must be a function of a graph and k, not {initial!r}")
    graph, adjacency = read_symmetric_adjacency(G, weight, compress_weights)
    n, rng = len(graph), make_rng(seed)
    k = check_k(k, n)
    if not n:
        return []
    folds = check_count("folds", folds, 2, max(n, 2))
    if k == 1:
        return [set(graph)]
    fold_indices = rng.permutation(n) % folds
    generators = rng.spawn(folds)

    def label_fold(fold: int) -> Array:
        held_out, training_nodes = (
            np.flatnonzero(fold_indices == fold),
            np.flatnonzero(fold_indices != fold),
        )
        labels, blocks = np.full(n, -1, np.int32), min(k, len(training_nodes))
        if initial is None:
            training = adjacency.induce_subgraph(training_nodes)
            clusters = compute_spectral_labels(
                training, blocks, degree_corrected, constant, generators[fold]
            )
            labels[training_nodes] = np.where(
                degree_corrected & (np.diff(training.indptr) == 0), -1, clusters
            )
        else:
            labels[training_nodes] = _call_initial(
                initial, _build_subgraph(G, graph, weight, training_nodes), blocks
            )
        labels[held_out] = _assign_by_connection(adjacency, labels, k, held_out, degree_corrected)
        update_progress()
        return labels

    reference, merged = None, np.empty(n, np.int32)
    # A user's function may not be safe in threads, and small fits would only queue for the GIL.
    batch_size = 1 if initial or len(split_range(len(adjacency.indices), 8)) == 1 else 16
    with open_progress_bar("cross clustering", progress, folds) as update_progress:
        for first in range(0, folds, batch_size):
            batch = range(first, min(first + batch_size, folds))
            for fold, labels in zip(batch, map_threads(label_fold, batch), strict=True):
                reference = labels if reference is None else reference
                renamed = np.append(match_labels(reference, labels, k), -1)
                merged[fold_indices == fold] = renamed[labels[fold_indices == fold]]
    _assign_remaining(adjacency, merged, k, np.flatnonzero(merged < 0), degree_corrected)
    return to_sets_by_size(graph.nodes, fill_blocks(merged, k, np.diff(adjacency.indptr)))


@dispatchable
def cross_cluster(
    G: AnyGraph,
    reference: Communities | str,
    nodes: Iterable[Node] | None = None,
    *,
    degree_corrected: bool = True,
    weight: str | None = "weight",
    compress_weights: bool = True,
    seed: Seed = None,
) -> list[set[Node]]:
    """Partition `nodes` by their mean connection to each of the `reference` communities.

    k-means starts from the reference communities' own connections, so no random numbers are
    drawn and `seed` changes nothing. The two directions of an edge add up, and weights are used.
    Other parameters are as in `spectral_communities`.

    Parameters
    ----------
    reference : iterable of sets, mapping, Series or str
        Disjoint communities, which may cover only part of `G`.
    nodes : iterable, optional
        By default all nodes. With a full `reference` that is self-cross refinement.

    Returns
    -------
    list of sets
        One for each reference community, in their order. It is empty if none of `nodes` is like
        that community.

    Examples
    --------
    >>> ncd.cross_cluster(nx.barbell_graph(4, 0), [{6, 7}, {0, 1}], [2, 3, 4, 5])
    [{4, 5}, {2, 3}]
    """
    graph, adjacency = read_symmetric_adjacency(G, weight, compress_weights)
    known, k = to_labels(graph.index, read_groups(reference, G), partial=True)
    degree_corrected = check_flag("degree_corrected", degree_corrected)
    if isinstance(nodes, str | bytes) or (is_labelled(nodes) and not isinstance(nodes, Mapping)):
        raise TypeError(f"nodes must be a list or a set of nodes, not a {type(nodes).__name__}")
    chosen = np.arange(len(graph))
    if nodes is not None:
        chosen = np.flatnonzero(to_labels(graph.index, [set(nodes)], partial=True)[0] == 0)
    labels = np.full(len(graph), -1, np.int32)
    if len(chosen):
        k = check_k(k, len(graph), "the number of reference communities")
        labels[chosen] = _assign_by_connection(adjacency, known, k, chosen, degree_corrected)
        unassigned = chosen[labels[chosen] < 0]
        known = np.where(known >= 0, known, labels)
        _assign_remaining(adjacency, known, k, unassigned, degree_corrected)
        labels[unassigned] = known[unassigned]
    return to_sets(graph.nodes, labels, k)


def _assign_by_connection(
    adjacency: Adjacency, known: Array, k: int, nodes: Array, spherical: bool
) -> Array:
    """Return the block of each of `nodes`, given the `known` blocks of others. -1 is no block."""
    sizes = np.maximum(np.bincount(known + 1, minlength=k + 1)[1:], 1)
    points = np.zeros((len(nodes), k))
    _sum_connections(adjacency, known, nodes, points)
    points /= sizes
    centres = sum_block_weights(adjacency, known + 1, k + 1)[1:, 1:] / np.outer(sizes, sizes)
    # A community with no edges in the reference is taken to attract the nodes adjacent to it.
    unconnected = np.flatnonzero(~centres.any(axis=1))
    centres[unconnected, unconnected] = points.max(axis=0)[unconnected] / 2
    if not spherical:
        return run_lloyd(points, centres)
    connected = points.any(axis=1)
    labels = np.full(len(nodes), -1, np.int32)
    if connected.any():
        labels[connected] = run_lloyd(normalize_rows(points[connected]), normalize_rows(centres))
    return labels


def _assign_remaining(
    adjacency: Adjacency, labels: Array, k: int, unassigned: Array, spherical: bool
) -> None:
    """Assign nodes with no edge to the reference by those assigned since, or to the largest."""
    if len(unassigned):
        labels[unassigned] = _assign_by_connection(adjacency, labels, k, unassigned, spherical)
        labels[labels < 0] = np.bincount(labels[labels >= 0], minlength=k).argmax()


@kernel
def _sum_connections(adjacency: Adjacency, known: Array, nodes: Array, points: Array) -> None:
    for row, node in enumerate(nodes):
        for entry in range(adjacency.indptr[node], adjacency.indptr[node + 1]):
            block = known[adjacency.indices[entry]]
            if block >= 0:
                points[row, block] += adjacency.weights[entry] if len(adjacency.weights) else 1.0


def _build_subgraph(G: AnyGraph, graph: CompactGraph, weight: str | None, kept: Array) -> nx.Graph:
    """Return the `kept` nodes with their attributes, and the uncompressed weights between them."""
    adjacency = symmetrize(graph.adjacency_for(weight), graph.is_directed()).induce_subgraph(kept)
    nodes = [graph.nodes[position] for position in kept]
    subgraph = CompactGraph(nodes, weight, adjacency, False).to_networkx()
    if isinstance(G, nx.Graph):
        subgraph.add_nodes_from((node, G.nodes[node]) for node in nodes)
    return subgraph


def _call_initial(initial: Method, subgraph: nx.Graph, k: int) -> Array:
    index = {node: position for position, node in enumerate(subgraph)}
    labels, count = to_labels(index, read_groups(initial(subgraph, k), ordered=False))
    if count > k:
        raise ValueError(f"initial returned {count} communities, but it was asked for {k}")
    return labels
