"""Clique enumeration: Bron-Kerbosch with pivoting, on bit sets of one neighborhood at a time."""

from typing import NamedTuple

import numpy as np

from ...graph.compact import Adjacency
from ...runtime.jit import inline_subroutine, kernel
from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array, ProgressCallback

_OPERATIONS_PER_CALL = 1 << 22  # between checks for cancellation
_BUFFER_SIZE = 1 << 16


class _Search(NamedTuple):
    """The explicit stack of the search, so that a kernel call can resume it.

    Bit `i` of a bit set (int64 words) stands for the `i`-th successor of the root node.
    """

    bits: Array  # (n,) the bit of each node, or -1
    neighbors: Array  # by bit, a bit set
    candidates: Array  # by depth, a bit set: Bron and Kerbosch's P
    excluded: Array  # by depth: their X
    branches: Array  # by depth: the candidates not adjacent to the pivot, still to be tried
    clique: Array  # by depth, a node
    cursor: Array  # the root node and the depth, which is -1 between roots


def find_covering_cliques(
    adjacency: Adjacency, min_size: int, update_progress: ProgressCallback
) -> tuple[Array, Array]:
    """Return the concatenated members, and the sizes, of cliques with at least `min_size` nodes.

    They include every maximal one. Each is maximal among its first node's successors in the
    order of degree, of which there are at most sqrt(2m).
    """
    node_count, rows = adjacency.node_count, adjacency.get_row_indices()
    ranks = np.diff(adjacency.indptr) * node_count + np.arange(node_count)
    is_forward = ranks[rows] < ranks[adjacency.indices]
    out_degrees = np.bincount(rows[is_forward], minlength=node_count)
    indptr = np.concatenate([[0], np.cumsum(out_degrees)])
    successors = Adjacency(indptr, adjacency.indices[is_forward], np.empty(0))
    max_size = int(out_degrees.max(initial=0)) + 1
    neighbors, candidates, excluded, branches = np.empty((4, max_size, max_size // 64 + 1), int)
    bits, clique = np.full(node_count, -1, np.int32), np.empty(max_size, np.int32)
    search = _Search(bits, neighbors, candidates, excluded, branches, clique, np.array([-1, -1]))
    members, sizes = np.empty((2, _BUFFER_SIZE + max_size), np.int32)
    chunks = []
    while search.cursor[0] < node_count:
        raise_if_cancelled()
        member_count, clique_count = _continue_search(successors, min_size, search, members, sizes)
        chunks.append((members[:member_count].copy(), sizes[:clique_count].copy()))
        update_progress()
    members, sizes = map(np.concatenate, zip(*chunks, strict=True))
    return members, sizes


@inline_subroutine
def _count_bits(word: int) -> int:
    word -= (word >> 1) & 0x5555555555555555  # LLVM reduces these lines to one instruction
    word = (word & 0x3333333333333333) + ((word >> 2) & 0x3333333333333333)
    return ((word + (word >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56


@inline_subroutine
def _find_lowest_bit(word: int) -> int:
    return _count_bits(~word & (word - 1))


@inline_subroutine
def _load_neighborhood(successors: Adjacency, root: int, search: _Search, word_count: int) -> int:
    """Set up depth 0 of the search from `root`, and return the number of operations."""
    indptr, indices, _ = successors
    start, stop, operation_count = indptr[root], indptr[root + 1], 0
    search.clique[0] = root
    for word in range(word_count):
        search.candidates[0, word] = search.excluded[0, word] = 0
    for bit in range(stop - start):
        search.bits[indices[start + bit]] = bit
        search.candidates[0, bit >> 6] |= 1 << (bit & 63)
        for word in range(word_count):
            search.neighbors[bit, word] = 0
    for bit in range(stop - start):
        node = indices[start + bit]
        operation_count += indptr[node + 1] - indptr[node]
        for entry in range(indptr[node], indptr[node + 1]):
            other = search.bits[indices[entry]]
            if other >= 0:
                search.neighbors[bit, other >> 6] |= 1 << (other & 63)
                search.neighbors[other, bit >> 6] |= 1 << (bit & 63)
    for entry in range(start, stop):
        search.bits[indices[entry]] = -1
    return operation_count


@inline_subroutine
def _take_branch(search: _Search, depth: int, word_count: int) -> int:
    """Set up `depth + 1` for the next branch at `depth`, and return its bit, or -1 if none."""
    for word in range(word_count):
        branches = search.branches[depth, word]
        if branches:
            bit, mask = 64 * word + _find_lowest_bit(branches), branches & -branches
            for index in range(word_count):
                neighbors = search.neighbors[bit, index]
                search.candidates[depth + 1, index] = search.candidates[depth, index] & neighbors
                search.excluded[depth + 1, index] = search.excluded[depth, index] & neighbors
            search.branches[depth, word] ^= mask
            search.candidates[depth, word] ^= mask
            search.excluded[depth, word] |= mask
            return bit
    return -1


@inline_subroutine
def _select_pivot(search: _Search, depth: int, word_count: int, candidate_count: int) -> int:
    """Return the candidate or excluded bit with the most candidate neighbors, or -1 if none."""
    pivot, max_degree = -1, -1
    for word in range(word_count):
        remaining = search.candidates[depth, word] | search.excluded[depth, word]
        while remaining and (pivot < 0 or max_degree < candidate_count - 1):
            bit, degree = 64 * word + _find_lowest_bit(remaining), 0
            remaining &= remaining - 1
            for index in range(word_count):
                degree += _count_bits(
                    search.candidates[depth, index] & search.neighbors[bit, index]
                )
            if degree > max_degree:
                pivot, max_degree = bit, degree
    return pivot


@kernel
def _continue_search(
    successors: Adjacency, min_size: int, search: _Search, members: Array, sizes: Array
) -> tuple[int, int]:
    """Write the next cliques to `members` and `sizes`, and return how much of each is filled."""
    indptr = successors.indptr
    root, depth = search.cursor[0], search.cursor[1]
    member_count = clique_count = operation_count = 0
    while operation_count < _OPERATIONS_PER_CALL and member_count + len(search.clique) <= len(
        members
    ):
        root += depth < 0
        if root == len(search.bits):
            break
        degree = indptr[root + 1] - indptr[root]
        word_count = degree // 64 + 1
        operation_count += degree * word_count
        if depth < 0:
            if degree + 1 < min_size:
                continue
            operation_count += _load_neighborhood(successors, root, search, word_count)
        else:
            bit = _take_branch(search, depth, word_count)
            if bit < 0:
                depth -= 1
                continue
            search.clique[depth + 1] = successors.indices[indptr[root] + bit]
        size, candidate_count = depth + 2, 0
        for word in range(word_count):
            candidate_count += _count_bits(search.candidates[depth + 1, word])
        if size + candidate_count < min_size:
            continue
        pivot = _select_pivot(search, depth + 1, word_count, candidate_count)
        if pivot >= 0:
            depth += 1
            for word in range(word_count):
                non_neighbors = ~search.neighbors[pivot, word]
                search.branches[depth, word] = search.candidates[depth, word] & non_neighbors
        else:
            for index in range(size):
                members[member_count + index] = search.clique[index]
            sizes[clique_count] = size
            member_count, clique_count = member_count + size, clique_count + 1
    search.cursor[0], search.cursor[1] = root, depth
    return member_count, clique_count
