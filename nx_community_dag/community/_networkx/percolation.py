"""Clique percolation: the components of cliques that share at least `k - 1` nodes.

A breadth-first search over the cliques, with a prefix filter. With all members in one order,
rarest first, two such cliques share a node even without the last `k - 2` members of each. Only
those prefixes are indexed, so the long clique lists of hubs are seldom read.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ...graph.compact import Adjacency
from ...runtime.jit import kernel
from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array, Node, ProgressCallback

_OPERATIONS_PER_CALL = 1 << 22  # between checks for cancellation


class _Search(NamedTuple):
    labels: Array  # by clique: the first clique of its component, or -1 if not reached
    queue: Array
    compared_with: Array  # by clique: the last clique that it was compared with
    member_of: Array  # by node: the last dequeued clique that contains it
    stops: Array  # by node: the end of its row of the index, from which reached cliques are removed
    cursor: Array  # the head and tail of the queue, and the first clique that may be unreached


def percolate_cliques(
    nodes: Sequence[Node], members: Array, sizes: Array, k: int, update_progress: ProgressCallback
) -> list[list[Node]]:
    """Return the nodes of each community, given cliques with at least `k` distinct nodes.

    `members` is their concatenation, as indices of `nodes`.
    """
    if not len(members):
        return []
    ranks = np.argsort(np.argsort(np.bincount(members), kind="stable")).astype(np.int32)
    indptr = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
    shape = clique_count, node_count = len(sizes), len(ranks)
    incidence = sp.csr_array((np.ones(len(members), bool), ranks[members], indptr), shape)
    cliques = Adjacency.from_scipy(incidence)
    in_prefix = np.arange(len(members)) < np.repeat(indptr[1:] - (k - 2), sizes)
    prefixes = sp.csr_array((in_prefix, cliques.indices, indptr), shape).T.tocsr()
    prefixes.eliminate_zeros()
    index = Adjacency.from_scipy(prefixes)
    labels, queue, compared_with = np.full((3, clique_count), -1)
    member_of, stops = np.full(node_count, -1), index.indptr[1:].copy()
    search = _Search(labels, queue, compared_with, member_of, stops, np.zeros(3, np.int64))
    while search.cursor[0] < clique_count:
        raise_if_cancelled()
        _continue_search(cliques, index, k, search, _OPERATIONS_PER_CALL)
        update_progress()
    _, labels = np.unique(labels, return_inverse=True)
    communities = sp.csr_array((incidence.data, (np.repeat(labels, sizes), members)))
    flat_nodes = list(map(nodes.__getitem__, communities.indices.tolist()))
    bounds = communities.indptr.tolist()
    return [flat_nodes[start:stop] for start, stop in itertools.pairwise(bounds)]


@kernel
def _continue_search(
    cliques: Adjacency, index: Adjacency, k: int, search: _Search, max_operations: int
) -> None:
    labels, queue, compared_with, member_of, stops, cursor = search
    head, tail, root, operation_count = cursor[0], cursor[1], cursor[2], 0
    while head < len(queue) and operation_count < max_operations:
        if head == tail:
            while labels[root] >= 0:
                root += 1
            labels[root] = queue[tail] = root
            tail += 1
        clique = queue[head]
        head += 1
        for entry in range(cliques.indptr[clique], cliques.indptr[clique + 1]):
            member_of[cliques.indices[entry]] = clique
        for entry in range(cliques.indptr[clique], cliques.indptr[clique + 1] - (k - 2)):
            node = cliques.indices[entry]
            operation_count += 1 + stops[node] - index.indptr[node]
            for slot in range(stops[node] - 1, index.indptr[node] - 1, -1):
                other = index.indices[slot]
                if labels[other] < 0 and compared_with[other] != clique:
                    compared_with[other], overlap = clique, 0
                    for member in range(cliques.indptr[other], cliques.indptr[other + 1]):
                        overlap += member_of[cliques.indices[member]] == clique
                    if overlap >= k - 1:
                        labels[other], queue[tail] = labels[clique], other
                        tail += 1
                if labels[other] >= 0:
                    stops[node] -= 1
                    index.indices[slot] = index.indices[stops[node]]
    cursor[0], cursor[1], cursor[2] = head, tail, root
