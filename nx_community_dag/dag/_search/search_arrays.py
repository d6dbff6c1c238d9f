"""The arrays of the search over orders, which its kernels and the local scores share."""

from typing import Any, NamedTuple

from ...runtime.types import Array

QUEUE_HEAD, QUEUE_LENGTH, CHANGED_COUNT, OPERATION_COUNT = range(4)
MARGINAL_COUNT = 4  # variables that screening selects regardless of the order
SCREENING_DISCOUNT = 0.8  # fraction of the edge penalty at which a pair becomes a candidate


class CandidateNeighbors(NamedTuple):
    """The nodes that each node may be adjacent to, in CSR form."""

    indptr: Array
    neighbors: Array
    reverse_entry: Array  # the entry of the same pair in the neighbor's row
    status: Array  # of the edge from the neighbor
    tier: Array  # by node, or -1; nodes with a tier stay sorted by it


class OrderState(NamedTuple):
    order: Array
    rank: Array
    scores: Array  # by node
    parent: Array  # by entry
    improves_score: Array  # by entry


class Worklist(NamedTuple):
    """The nodes to reinsert, and those changed since the best state was saved."""

    queue: Array  # a ring buffer
    queued: Array
    changed: Array
    is_changed: Array
    counts: Array  # indexed by QUEUE_HEAD, QUEUE_LENGTH, CHANGED_COUNT and OPERATION_COUNT
    entry_by_node: Array  # work array: each node's entry in the moving node's row, or -1


class SearchArrays(NamedTuple):
    """`score` is a local score, and `current` and `neighbor` are work arrays of its type."""

    score: Any
    candidates: CandidateNeighbors
    state: OrderState
    worklist: Worklist
    current: Any  # the family of the moving node
    neighbor: Any  # the family of the node that it passes
