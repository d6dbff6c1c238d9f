"""Comparing two partitions under the best matching of their communities."""

from itertools import chain

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from ..graph.partition import Communities, read_groups, to_labels
from ..runtime.types import Array, Node


def align_communities(reference: Communities, communities: Communities) -> list[set[Node]]:
    """Reorder `communities` so that each has the index of its counterpart in `reference`.

    The matching maximises the overlap on the common nodes, of which there must be at least one. A
    reference community without a counterpart leaves an empty set at its index. Communities without
    a counterpart come last.

    Examples
    --------
    >>> ncd.align_communities([{1, 2}, {3, 4, 5}], [{4, 5}, {1, 2, 3}])
    [{1, 2, 3}, {4, 5}]
    >>> ncd.align_communities([{1, 2}, {3, 4}, {5, 6}], [{5, 6}, {1, 2}])
    [{1, 2}, set(), {5, 6}]
    """
    reference_groups, groups = read_groups(reference), read_groups(communities, ordered=False)
    reference_labels, labels, partners = _match_common_nodes(reference_groups, groups)
    matched = set(labels[partners[labels] == reference_labels].tolist())
    aligned: list[set[Node]] = [set() for _ in reference_groups]
    for index, group in enumerate(groups):
        if index in matched:
            aligned[partners[index]] = set(group)
        elif group:
            aligned.append(set(group))
    return aligned


def partition_accuracy(truth: Communities, communities: Communities) -> float:
    """Return the fraction of correctly assigned nodes, under the best matching of communities.

    The partitions may have any numbers of communities. They are compared on their common nodes, of
    which there must be at least one.

    Examples
    --------
    >>> ncd.partition_accuracy([{1, 2}, {3, 4, 5}], [{4, 5}, {1, 2, 3}])
    0.8
    """
    true_labels, labels, partners = _match_common_nodes(
        read_groups(truth, ordered=False), read_groups(communities, ordered=False)
    )
    return float(np.mean(partners[labels] == true_labels)) if len(labels) else 1.0


def match_labels(reference: Array, labels: Array, k: int) -> Array:
    """Return the permutation of `k` labels that agrees most with `reference`. -1 is no label."""
    both = (reference >= 0) & (labels >= 0)
    coordinates = (labels[both].astype(np.int32), reference[both].astype(np.int32))
    overlap = sp.csr_array((np.ones(len(coordinates[0])), coordinates), shape=(k, k))
    # An entry that exceeds the rest of its row and column is in every best matching. Removing
    # those first spares the quadratic-time solver most of a long list of small communities.
    entries = overlap.tocoo()
    dominant = (
        3 * entries.data > overlap.sum(axis=1)[entries.row] + overlap.sum(axis=0)[entries.col]
    )
    partners = np.full(k, -1)
    partners[entries.row[dominant]] = entries.col[dominant]
    rows, columns = np.flatnonzero(partners < 0), np.setdiff1d(np.arange(k), partners)
    # A dummy column of negligible weight for each label guarantees a full matching.
    dummies = sp.eye_array(len(rows)) / (2 * k + 1)
    padded = sp.hstack([overlap[rows][:, columns], dummies], format="csr")
    chosen = min_weight_full_bipartite_matching(padded, maximize=True)[1]
    chosen[chosen >= len(rows)] = np.setdiff1d(np.arange(len(rows)), chosen)
    partners[rows] = columns[chosen]
    return partners


def _match_common_nodes(
    first: list[list[Node]], second: list[list[Node]]
) -> tuple[Array, Array, Array]:
    """Return both labels of the common nodes, and the label in `first` of each one in `second`."""
    nodes = dict.fromkeys(chain.from_iterable(first + second))
    index = dict(zip(nodes, range(len(nodes)), strict=True))
    first_labels, second_labels = (to_labels(index, x, partial=True)[0] for x in (first, second))
    common = (first_labels >= 0) & (second_labels >= 0)
    if index and not common.any():
        raise ValueError("the two partitions have no node in common")
    partners = match_labels(first_labels, second_labels, max(len(first), len(second)))
    return first_labels[common], second_labels[common], partners
