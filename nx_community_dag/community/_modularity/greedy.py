"""Clauset, Newman and Moore's greedy agglomeration of communities.

The loss (negative gain) of merging two adjacent communities is linear in the node weights of
each. One of them, normally the heavier, owns the pair, in a kinetic tournament tree: each
subtree stores its best
pair and the owner's weight at which that expires, so a hub grows without revisiting its pairs.
Growth of the other community only raises the loss. The stored loss is thus a lower bound, which
is corrected when it reaches the top of the heap of communities.
"""

import heapq
import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ...runtime.jit import inline_subroutine, kernel, subroutine
from ...runtime.parallel import raise_if_cancelled, split_range
from ...runtime.types import Array, ProgressCallback
from .heap import Heap, is_less, make_heap, remove_item, set_key
from .kernels import QualityGraph

_STEPS_PER_CALL = 20_000  # between checks for cancellation
_to_int64: Any = np.int64  # one integer type, so that each subroutine compiles once
_MAX_STACK_SIZE = 128  # three entries for each level of a complete binary tree

# Pair `p` has the ends `2p` and `2p + 1`. Each is a node of the tree of its community.
_END = np.dtype(
    [
        ("weight", "f8"),  # the edge weight of the pair; -inf unless this end owns it
        ("other_out", "f8"),  # the other community's node weights and rank when last corrected
        ("other_in", "f8"),
        ("expiry", "f8"),  # the owner's total node weight at which `best` expires
        ("other_rank", "i4"),
        ("community", "i4"),
        ("best", "i4"),  # the end with the least loss in this subtree
        ("parent", "i4"),
        ("left", "i4"),
        ("right", "i4"),
        ("next", "i4"),  # the linked list of the community's ends
        ("next_in_bucket", "i4"),  # of the hash table, which stores even ends
    ]
)
_COMMUNITY = np.dtype(
    [
        ("out_weight", "f8"),
        ("in_weight", "f8"),
        ("rank", "i4"),  # the highest of its members, by which NetworkX breaks ties
        ("root", "i4"),
        ("end_count", "i4"),
        ("merged_into", "i4"),
    ]
)


class _State(NamedTuple):
    ends: Array
    communities: Array
    buckets: Array  # hash table from two communities to their pair
    stack: Array
    scale: float


def merge_greedily(
    level: QualityGraph,
    ranks: Array,
    cutoff: int,
    best_n: int,
    update_progress: ProgressCallback,
    *,
    merge_on_zero_gain: bool = True,
) -> Array:
    """Merge while quality rises or more than `best_n` communities remain, but not below `cutoff`.

    The label of a community is its member of highest rank, and ties go to the lowest `ranks`.
    """
    node_count = level.adjacency.node_count
    upper = sp.triu(level.adjacency.to_scipy(), 1, format="coo")
    ends, communities = np.empty(2 * upper.nnz, _END), np.zeros(node_count, _COMMUNITY)
    ends["community"] = np.column_stack([upper.row, upper.col]).ravel()
    communities["out_weight"], communities["in_weight"] = level.node_weights.T
    communities["rank"], communities["merged_into"] = ranks, np.arange(node_count)
    buckets = np.full(1 << upper.nnz.bit_length(), -1, np.int32)
    state = _State(ends, communities, buckets, np.empty(_MAX_STACK_SIZE, np.int32), level.scale)
    for pairs in split_range(upper.nnz):
        raise_if_cancelled()
        _insert_pairs(state, upper.data, pairs.start, pairs.stop)
    heap = make_heap(node_count)
    max_loss = 0.0 if merge_on_zero_gain else -math.ulp(0)
    community_count, is_done = node_count, False
    while not is_done:
        raise_if_cancelled()
        community_count, is_done = _merge_best_pairs(
            state, heap, community_count, cutoff, best_n, max_loss
        )
        update_progress()
    roots = communities["merged_into"]
    while not np.array_equal(roots, roots[roots]):
        roots = roots[roots]
    return _merge_largest(np.argsort(ranks)[communities["rank"][roots]], best_n)


def _merge_largest(labels: Array, best_n: int) -> Array:
    """With no adjacent pair left, NetworkX reaches `best_n` by merging the largest communities."""
    sizes = np.bincount(labels)
    excess_count = int(np.count_nonzero(sizes)) - best_n
    if excess_count <= 0:
        return labels
    largest = heapq.nlargest(excess_count + 1, range(len(sizes)), key=sizes.__getitem__)
    return np.where(np.isin(labels, largest), largest[0], labels)


@inline_subroutine
def _get_total_weight(community: Any) -> float:
    return float(community.out_weight + community.in_weight)


@inline_subroutine
def _compute_loss(end: Any, owner: Any, scale: float) -> float:
    expected = owner.out_weight * end.other_in + owner.in_weight * end.other_out
    return float(scale * expected - end.weight)


@subroutine
def _set_weight(ends: Array, end: int, weight: float) -> None:
    """Set the weight of `end`, and invalidate the subtrees that contain it."""
    ends[end].weight = weight
    while end >= 0 and ends[end].expiry >= 0:
        ends[end].expiry = -1
        end = int(ends[end].parent)


@inline_subroutine
def _append_end(state: _State, end: int) -> None:
    """Make `end` the next leaf of its community's complete binary tree."""
    ends, leaf = state.ends, state.ends[end]
    community = state.communities[leaf.community]
    community.end_count += 1
    leaf.parent = leaf.left = leaf.right = leaf.next = -1
    leaf.weight, leaf.expiry, leaf.best = -math.inf, math.inf, end
    leaf.other_out = leaf.other_in = leaf.other_rank = 0
    if community.end_count == 1:
        community.root = end
        return
    parent, depth = community.root, 0
    leaf.next, ends[parent].next = ends[parent].next, end
    while community.end_count >> depth > 3:
        depth += 1
    for shift in range(depth, 0, -1):  # the bits of the leaf's number spell its path
        parent = ends[parent].right if community.end_count >> shift & 1 else ends[parent].left
    leaf.parent = parent
    if community.end_count & 1:
        ends[parent].right = end
    else:
        ends[parent].left = end


@subroutine
def _assign_pair(ends: Array, communities: Array, end: int, weight: float) -> None:
    """Make `end` the owner of its pair, with current values."""
    other = communities[ends[end ^ 1].community]
    if ends[end ^ 1].weight >= 0:
        _set_weight(ends, end ^ 1, -math.inf)
    ends[end].other_out, ends[end].other_in = other.out_weight, other.in_weight
    ends[end].other_rank = other.rank
    _set_weight(ends, end, weight)


@inline_subroutine
def _play_match(ends: Array, node: Any, child: Any, owner: Any, scale: float) -> None:
    """Compare the best ends of `node` and of its `child`, and bound when the result can change."""
    winner, loser = ends[node.best], ends[child.best]
    node.expiry = min(node.expiry, child.expiry)
    loss, other_loss = _compute_loss(winner, owner, scale), _compute_loss(loser, owner, scale)
    if is_less(other_loss, loser.other_rank, loss, winner.other_rank):
        node.best, winner, loser = child.best, loser, winner
    rate = scale * max(winner.other_out - loser.other_out, winner.other_in - loser.other_in)
    if rate > 0 and loser.weight >= 0:
        # Slightly early, so that rounding cannot skip an exact tie.
        margin = abs(other_loss - loss) / rate * (1 - 1e-6)
        node.expiry = min(node.expiry, _get_total_weight(owner) + margin)


@subroutine
def _update_community(state: _State, heap: Heap, community: int) -> None:
    """Replay the expired matches of `community` in post-order, and update its key in `heap`."""
    ends, stack, owner = state.ends, state.stack, state.communities[community]
    total_weight = _get_total_weight(owner)
    stack[0], stack_size = owner.root, int(owner.end_count > 0)
    while stack_size:
        end = stack[stack_size - 1]
        node, previous_size = ends[end], stack_size
        for child in (node.left, node.right):
            if child >= 0 and ends[child].expiry < total_weight:
                stack[stack_size] = child
                stack_size += 1
        if stack_size == previous_size:
            stack_size -= 1
            node.best, node.expiry = end, math.inf
            for child in (node.left, node.right):
                if child >= 0:
                    _play_match(ends, node, ends[child], owner, state.scale)
    if owner.end_count == 0 or ends[ends[owner.root].best].weight < 0:
        remove_item(heap, community)
    else:
        best = ends[ends[owner.root].best]
        low, high = min(owner.rank, best.other_rank), max(owner.rank, best.other_rank)
        tie_key = low * len(state.communities) + high
        set_key(heap, community, _compute_loss(best, owner, state.scale), tie_key)


@inline_subroutine
def _hash_pair(state: _State, end: int) -> int:
    a, b = state.ends[end].community, state.ends[end ^ 1].community
    return int((min(a, b) * 2654435761 + max(a, b) * 40503) & (len(state.buckets) - 1))


@inline_subroutine
def _register_pair(state: _State, end: int) -> int:
    """Add the pair of the even `end` to the hash table, or return the end of its duplicate."""
    ends, bucket = state.ends, _hash_pair(state, end)
    a, b = ends[end].community, ends[end + 1].community
    duplicate = int(state.buckets[bucket])
    while duplicate >= 0:
        c, d = ends[duplicate].community, ends[duplicate + 1].community
        if (a == c and b == d) or (a == d and b == c):
            return duplicate
        duplicate = int(ends[duplicate].next_in_bucket)
    ends[end].next_in_bucket, state.buckets[bucket] = state.buckets[bucket], end
    return end


@inline_subroutine
def _unregister_pair(state: _State, end: int) -> None:
    ends, bucket = state.ends, _hash_pair(state, end)
    previous = state.buckets[bucket]
    if previous == end:
        state.buckets[bucket] = ends[end].next_in_bucket
        return
    while ends[previous].next_in_bucket != end:
        previous = ends[previous].next_in_bucket
    ends[previous].next_in_bucket = ends[end].next_in_bucket


@kernel
def _insert_pairs(state: _State, weights: Array, start: int, stop: int) -> None:
    ends, communities = state.ends, state.communities
    for end in range(2 * start, 2 * stop):
        _append_end(state, end)
        if end & 1:
            _register_pair(state, end - 1)
            first, second = communities[ends[end - 1].community], communities[ends[end].community]
            is_first_heavier = _get_total_weight(first) >= _get_total_weight(second)
            _assign_pair(ends, communities, end - is_first_heavier, weights[end >> 1])


@inline_subroutine
def _merge_communities(state: _State, heap: Heap, first: int, second: int) -> int:
    """Move the pairs of the community with fewer ends to the other, and return their number."""
    ends, communities = state.ends, state.communities
    if communities[first].end_count < communities[second].end_count:
        first, second = second, first
    large, small = communities[first], communities[second]
    small.merged_into, large.rank = first, max(small.rank, large.rank)
    large.out_weight += small.out_weight
    large.in_weight += small.in_weight
    remove_item(heap, second)
    next_end = _to_int64(small.root)
    while next_end >= 0:
        end, next_end = next_end, _to_int64(ends[next_end].next)
        weight = max(ends[end].weight, ends[end ^ 1].weight)
        if weight < 0:
            continue
        _unregister_pair(state, end & ~1)
        ends[end].community, neighbor = first, ends[end ^ 1].community
        duplicate = _register_pair(state, end & ~1) if neighbor != first else -1
        if duplicate == end & ~1:
            _append_end(state, end)
            if ends[end ^ 1].weight < 0:
                _assign_pair(ends, communities, end, weight)
            continue
        ends[end].weight = -math.inf
        if ends[end ^ 1].weight >= 0:
            _set_weight(ends, end ^ 1, -math.inf)
        if duplicate >= 0:
            weight += max(ends[duplicate].weight, ends[duplicate + 1].weight)
            _assign_pair(
                ends, communities, duplicate + (ends[duplicate].community != first), weight
            )
    _update_community(state, heap, first)
    return int(small.end_count)


@kernel
def _merge_best_pairs(
    state: _State, heap: Heap, community_count: int, cutoff: int, best_n: int, max_loss: float
) -> tuple[int, bool]:
    """Run a bounded number of steps. Return the community count, and whether merging has ended."""
    ends, communities, step_count = state.ends, state.communities, 0
    if heap.size[0] == 0 and community_count == len(communities):  # the first call
        for community in range(len(communities)):
            _update_community(state, heap, community)
    while step_count < _STEPS_PER_CALL:
        if heap.size[0] == 0 or community_count <= cutoff:
            return community_count, True
        owner = _to_int64(heap.items[0])
        root = ends[communities[owner].root]
        end = _to_int64(root.best)
        neighbor = _to_int64(ends[end ^ 1].community)
        best, other = ends[end], communities[neighbor]
        is_current = best.other_out == other.out_weight and best.other_in == other.in_weight
        step_count += 1
        if root.expiry < 0:  # it has lost a pair
            _update_community(state, heap, owner)
        elif not is_current or best.other_rank != other.rank:
            is_transferred = _get_total_weight(other) > _get_total_weight(communities[owner])
            _assign_pair(ends, communities, end ^ is_transferred, best.weight)
            _update_community(state, heap, owner)
            if is_transferred:
                _update_community(state, heap, neighbor)
        elif heap.keys[0] > max_loss and community_count <= best_n:
            return community_count, True
        else:
            step_count += _merge_communities(state, heap, owner, neighbor)
            community_count -= 1
    return community_count, False
