"""Kernels of the search over orders.

Each node selects its parents among its candidate neighbors that precede it, and records which other
candidates would improve its score. Moving a node along the order then needs a regression only where
it passes a parent, a child, or a node with such a record.
"""

import math
from typing import Any

from ...runtime.jit import kernel, subroutine
from ...runtime.random_state import draw_integer
from ...runtime.types import Array
from .._data.constraints import FORBIDDEN, REQUIRED
from .local_score import improves_score, is_parent, load_parents, mark_improvements, select_parents
from .search_arrays import (
    CHANGED_COUNT,
    OPERATION_COUNT,
    QUEUE_HEAD,
    QUEUE_LENGTH,
    OrderState,
    SearchArrays,
    Worklist,
)

_SCORE_TOLERANCE = 1e-6  # in twice the log-likelihood
_MAX_ADDED_EDGES = 5  # a trial reinsertion ends once it has added this many edges
_MAX_REVERSALS = 6  # in one perturbation


@subroutine
def _enqueue_node(worklist: Worklist, node: int) -> None:
    if not worklist.queued[node]:
        tail = worklist.counts[QUEUE_HEAD] + worklist.counts[QUEUE_LENGTH]
        worklist.queue[tail % len(worklist.queue)] = node
        worklist.queued[node] = True
        worklist.counts[QUEUE_LENGTH] += 1


@subroutine
def _store_parents(search: SearchArrays, family: Any, node: int, node_score: float) -> None:
    """Store the parents of `node` from `family`, and enqueue the affected nodes."""
    state, worklist, offset = search.state, search.worklist, search.candidates.indptr[node]
    for index in range(family.sizes[0]):
        entry, is_selected = offset + index, is_parent(family, index)
        if is_selected or state.parent[entry]:
            _enqueue_node(worklist, search.candidates.neighbors[entry])
        state.parent[entry] = is_selected
    mark_improvements(family, search, node)
    state.scores[node] = node_score
    _enqueue_node(worklist, node)
    if not worklist.is_changed[node]:
        worklist.changed[worklist.counts[CHANGED_COUNT]], worklist.is_changed[node] = node, True
        worklist.counts[CHANGED_COUNT] += 1


@subroutine
def _reinsert_node(search: SearchArrays, node: int, stop: int, commit: bool) -> tuple[float, int]:
    """Move `node` towards rank `stop`, and return the best score change on the way and its rank.

    With `commit` the node stays at the last allowed rank, and that score change is returned.
    """
    candidates, state, current = search.candidates, search.state, search.current
    entry_by_node = search.worklist.entry_by_node
    offset, start, tier = candidates.indptr[node], state.rank[node], candidates.tier[node]
    forward = stop > start
    for entry in range(offset, candidates.indptr[node + 1]):
        entry_by_node[candidates.neighbors[entry]] = entry
    load_parents(current, search, node)
    node_score, neighbor_change, added_edges = state.scores[node], 0.0, -current.sizes[1]
    best_change, best_rank, rank = 0.0, start, start
    while rank != stop and (commit or added_edges + current.sizes[1] < _MAX_ADDED_EDGES):
        next_rank = rank + 1 if forward else rank - 1
        other = state.order[next_rank]
        if tier >= 0 and candidates.tier[other] >= 0 and candidates.tier[other] != tier:
            break
        entry = entry_by_node[other]
        if entry >= 0:
            index, reverse_entry = entry - offset, candidates.reverse_entry[entry]
            if candidates.status[reverse_entry if forward else entry] == REQUIRED:
                break
            current.usable[index] = forward and candidates.status[entry] != FORBIDDEN
            if (
                improves_score(current, search, node, index)
                if forward
                else is_parent(current, index)
            ):
                node_score = select_parents(current, search, node)
            if state.parent[reverse_entry] if forward else state.improves_score[reverse_entry]:
                load_parents(search.neighbor, search, other)
                added_edges -= search.neighbor.sizes[1]
                search.neighbor.usable[reverse_entry - candidates.indptr[other]] = not forward
                other_score = select_parents(search.neighbor, search, other)
                neighbor_change += other_score - state.scores[other]
                added_edges += search.neighbor.sizes[1]
                if commit:
                    _store_parents(search, search.neighbor, other, other_score)
        if commit:
            state.order[rank], state.order[next_rank] = other, node
            state.rank[other], state.rank[node] = rank, next_rank
        rank = next_rank
        if neighbor_change + node_score - state.scores[node] < best_change - _SCORE_TOLERANCE:
            best_change, best_rank = neighbor_change + node_score - state.scores[node], rank
    if commit:
        best_change = neighbor_change + node_score - state.scores[node]
        _store_parents(search, current, node, node_score)
    for entry in range(offset, candidates.indptr[node + 1]):
        entry_by_node[candidates.neighbors[entry]] = -1
    search.worklist.counts[OPERATION_COUNT] += abs(rank - start)
    return best_change, best_rank


@subroutine
def _process_worklist(search: SearchArrays, operation_budget: int) -> float:
    """Move each queued node to its best rank, and return the total score change."""
    candidates, worklist, counts = search.candidates, search.worklist, search.worklist.counts
    total_change = 0.0
    while counts[QUEUE_LENGTH] and counts[OPERATION_COUNT] < operation_budget:
        node = worklist.queue[counts[QUEUE_HEAD]]
        counts[QUEUE_HEAD] = (counts[QUEUE_HEAD] + 1) % len(worklist.queue)
        counts[QUEUE_LENGTH] -= 1
        min_rank = max_rank = search.state.rank[node]
        for entry in range(candidates.indptr[node], candidates.indptr[node + 1]):
            rank = search.state.rank[candidates.neighbors[entry]]
            min_rank, max_rank = min(min_rank, rank), max(max_rank, rank)
        change, rank = _reinsert_node(search, node, min_rank, False)
        forward_change, forward_rank = _reinsert_node(search, node, max_rank, False)
        if forward_change < change - _SCORE_TOLERANCE:
            change, rank = forward_change, forward_rank
        if change < 0:
            total_change += _reinsert_node(search, node, rank, True)[0]
        worklist.queued[node] = False
    return total_change


@subroutine
def _copy_changes(search: SearchArrays, source: OrderState, target: OrderState) -> None:
    worklist, indptr = search.worklist, search.candidates.indptr
    for index in range(worklist.counts[CHANGED_COUNT]):
        node = worklist.changed[index]
        worklist.is_changed[node], target.scores[node] = False, source.scores[node]
        for entry in range(indptr[node], indptr[node + 1]):
            target.parent[entry] = source.parent[entry]
            target.improves_score[entry] = source.improves_score[entry]
    worklist.counts[CHANGED_COUNT] = 0
    for rank in range(len(source.order)):
        target.order[rank], target.rank[rank] = source.order[rank], source.rank[rank]


@subroutine
def _sample_neighbor(search: SearchArrays, node: int, rng_state: Array) -> int:
    """Return a uniformly drawn parent or child of `node`, or `node` if it has none."""
    candidates, parent = search.candidates, search.state.parent
    selected, neighbor_count = node, 0
    for entry in range(candidates.indptr[node], candidates.indptr[node + 1]):
        if parent[entry] or parent[candidates.reverse_entry[entry]]:
            neighbor_count += 1
            if draw_integer(rng_state, neighbor_count) == 0:
                selected = candidates.neighbors[entry]
    return selected


@subroutine
def _sample_perturbation_node(search: SearchArrays, rng_state: Array) -> int:
    """Return a random node. Large graphs favour nodes in triangles, which wrong orders create."""
    indptr, neighbors = search.candidates.indptr, search.candidates.neighbors
    parent, entry_by_node = search.state.parent, search.worklist.entry_by_node
    for _ in range(min(1 + len(entry_by_node) // 32, 50)):
        node, in_triangle = draw_integer(rng_state, len(entry_by_node)), False
        for entry in range(indptr[node], indptr[node + 1]):
            entry_by_node[neighbors[entry]] = entry if parent[entry] else -1
        for entry in range(indptr[node], indptr[node + 1]):
            if parent[entry]:
                for second in range(indptr[neighbors[entry]], indptr[neighbors[entry] + 1]):
                    in_triangle |= parent[second] and entry_by_node[neighbors[second]] >= 0
        for entry in range(indptr[node], indptr[node + 1]):
            entry_by_node[neighbors[entry]] = -1
        if in_triangle:
            break
    return node


@kernel
def improve_order(
    search: SearchArrays,
    best_state: OrderState,
    perturbation_count: int,
    operation_budget: int,
    rng_state: Array,
) -> int:
    """Process the worklist, then perturb; return the perturbations left when the budget ends.

    A perturbation reverses a few adjacent edges, processes the worklist again, and restores
    `best_state` if the score increased.
    """
    counts = search.worklist.counts
    counts[OPERATION_COUNT] = 0
    _process_worklist(search, operation_budget)
    if counts[QUEUE_LENGTH]:
        return perturbation_count
    _copy_changes(search, search.state, best_state)
    while perturbation_count and counts[OPERATION_COUNT] < operation_budget:
        perturbation_count -= 1
        change, node = 0.0, _sample_perturbation_node(search, rng_state)
        for _ in range(1 + draw_integer(rng_state, _MAX_REVERSALS)):
            other = _sample_neighbor(search, node, rng_state)
            if other != node:
                change += _reinsert_node(search, node, search.state.rank[other], True)[0]
            node = other
        change += _process_worklist(search, 20 * operation_budget)
        if change < _SCORE_TOLERANCE:
            _copy_changes(search, search.state, best_state)
        else:
            _copy_changes(search, best_state, search.state)
    return perturbation_count


@subroutine
def _refit_node(search: SearchArrays, node: int) -> None:
    load_parents(search.current, search, node)
    node_score = select_parents(search.current, search, node)
    _store_parents(search, search.current, node, node_score)


@kernel
def refit_nodes(search: SearchArrays, nodes: Array) -> None:
    """Select the parents of each of `nodes` in the current order, from its current ones."""
    for node in nodes:
        _refit_node(search, node)


@kernel
def order_greedily(search: SearchArrays, keys: Array, start: int, stop: int) -> None:
    """Assign ranks `start` to `stop`, each to the node with the least residual variance.

    The rows of `keys` (3, p) are a tier offset, the variance and the priority. A node without a
    rank has rank p.
    """
    candidates, state, p = search.candidates, search.state, len(search.state.order)
    for rank in range(start, stop):
        node = 0
        for other in range(p):
            node = other if keys[2, other] < keys[2, node] - 1e-12 else node
        state.order[rank], state.rank[node], keys[2, node] = node, rank, math.inf
        for entry in range(candidates.indptr[node], candidates.indptr[node + 1]):
            other = candidates.neighbors[entry]
            if state.rank[other] == p and state.improves_score[candidates.reverse_entry[entry]]:
                _refit_node(search, other)
                residual_variance = search.current.residual_variance[0]
                keys[2, other] = keys[0, other] + keys[1, other] * residual_variance
