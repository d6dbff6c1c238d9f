"""Greedy node moves under the assortative objective. On a graph of blocks, a move is a merge."""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.jit import inline_subroutine, kernel
from ...runtime.types import Array
from .typed_graph import TypedGraph

_MIN_GAIN = 1e-6  # nats; a smaller gain may be a rounding error


class MoveState(NamedTuple):
    """A partition with the sufficient statistics that a move changes, and scratch space."""

    labels: Array  # (n,) int32
    totals: Array  # (k, types, len(Total))
    sizes: Array  # (k,)
    between: Array  # (types, 2) the observed and expected edges between blocks
    priors: Array  # (types, 2) the shape and rate of the gamma prior of the inner rates
    block_count: Array  # (1,) int64: the number of non-empty blocks
    node_count: float  # of the original graph
    size_weight: float  # the factor of the block sizes' term in the label cost
    prunes: bool  # whether edges attract, so that a block with few of a node's edges is skipped
    active: Array  # (n,) bool: the nodes to visit
    neighbor_counts: Array  # (k, types) edges from the current node; zero between nodes
    neighbor_totals: Array  # (k,) their sums over the types
    candidates: Array  # (k + 1,) int32


@inline_subroutine
def _log_gamma(x: float) -> float:
    """Stirling's series without its constant. The error is below 0.001 for ``x >= 1``."""
    inverse = 1 / x
    return (x - 0.5) * math.log(x) - x + inverse * (1 / 12 - inverse * inverse / 440)


@inline_subroutine
def _log_evidence(shape: float, rate: float) -> float:
    """The log normalising constant of a gamma distribution."""
    return _log_gamma(shape) - shape * math.log(rate)


@inline_subroutine
def _shift_node(graph: TypedGraph, state: MoveState, node: int, block: int, sign: float) -> None:
    """Add `node` to `block` (`sign` 1) or remove it (`sign` -1)."""
    state.block_count[0] -= state.sizes[block] > 0
    state.sizes[block] += sign * graph.sizes[node]
    state.block_count[0] += state.sizes[block] > 0
    totals = state.totals
    for t in range(len(state.between)):
        state.between[t, 0] += totals[block, t, 0]
        state.between[t, 1] += totals[block, t, 1] * totals[block, t, 2] - totals[block, t, 3]
        totals[block, t, 0] += sign * state.neighbor_counts[block, t]
        for total in range(4):
            totals[block, t, total] += sign * graph.totals[node, t, total]
        state.between[t, 0] -= totals[block, t, 0]
        state.between[t, 1] -= totals[block, t, 1] * totals[block, t, 2] - totals[block, t, 3]


@inline_subroutine
def _score_insertion(graph: TypedGraph, state: MoveState, node: int, block: int) -> float:
    """Return minus the description length with the removed `node` in `block`, plus a constant."""
    size, totals, own = state.sizes[block], state.totals, graph.totals
    score = state.size_weight * (_log_gamma(size + graph.sizes[node] + 1) - _log_gamma(size + 1))
    if size == 0 and state.size_weight:  # the change of the label cost from k to k + 1 blocks
        k = state.block_count[0]
        score -= math.log((state.node_count - k) / k / k)
    for t in range(len(state.between)):
        inner, out, into = totals[block, t, 0], totals[block, t, 1], totals[block, t, 2]
        added_edges = own[node, t, 0] + state.neighbor_counts[block, t]
        added_mean = (out + own[node, t, 1]) * (into + own[node, t, 2]) - out * into
        added_mean -= own[node, t, 3]
        shape = inner + state.priors[t, 0]
        rate = max(out * into - totals[block, t, 3], 0.0) + state.priors[t, 1]
        score += _log_evidence(shape + added_edges, rate + max(added_mean, 0.0))
        score -= _log_evidence(shape, rate)
        score += _log_evidence(
            state.between[t, 0] - added_edges + 1, max(state.between[t, 1] - added_mean, 0.0) + 1
        )
    return float(score)


@kernel
def sweep_nodes(
    graph: TypedGraph,
    state: MoveState,
    order: Array,
    min_block_size: int,
    extra_blocks: Array,
    targets: Array,
    gains: Array,
) -> int:
    """Move each active node of `order` to its best block, and return the number of moves.

    The candidates are the neighbours' blocks and `extra_blocks`, and no move leaves a block with
    fewer than `min_block_size` nodes. If `targets` is not empty, no node moves: its best other
    block and the gain of that move are written to `targets` and `gains`.
    """
    move_count, labels = 0, state.labels
    for node in order:
        if not state.active[node]:
            continue
        state.active[node] = False
        current, candidate_count, max_total = labels[node], 0, 0
        if state.sizes[current] < graph.sizes[node] + min_block_size:
            continue
        entries = range(np.uint64(graph.indptr[node]), np.uint64(graph.indptr[node + 1]))
        majority = 0
        for entry in entries:
            is_inner = labels[np.uint32(graph.indices[entry])] == current
            majority += graph.multiplicities[entry] * (5 * is_inner - 3)
        if majority > 0 and state.prunes:  # over three fifths of its edges are inside
            continue
        for entry in entries:
            block = np.uint32(labels[np.uint32(graph.indices[entry])])
            state.candidates[np.uint32(candidate_count)] = block
            candidate_count += state.neighbor_totals[block] == 0
            state.neighbor_totals[block] += graph.multiplicities[entry]
            edge_type = np.uint16(graph.channels[entry]) >> 1
            state.neighbor_counts[block, edge_type] += graph.multiplicities[entry]
            max_total = max(max_total, state.neighbor_totals[block])
        # A block with under a third of the best block's edges wins only if it is much smaller.
        min_total, min_size = state.prunes * max_total / 3, state.sizes[current] / 2
        best, best_score, current_score, removed = current, -math.inf, 0.0, False
        for index in range(candidate_count + len(extra_blocks)):
            if index < candidate_count:
                block = state.candidates[index]
                if state.neighbor_totals[block] < min_total and state.sizes[block] > min_size:
                    continue
            else:
                block = extra_blocks[index - candidate_count]
            if block == current or state.sizes[block] == 0:
                continue
            if not removed:
                _shift_node(graph, state, node, current, -1.0)
                current_score, removed = _score_insertion(graph, state, node, current), True
            score = _score_insertion(graph, state, node, block)
            if score > best_score:
                best, best_score = block, score
        if len(targets):
            targets[node], gains[node] = best, best_score - current_score
        elif best_score > current_score + _MIN_GAIN:
            labels[node] = best
            move_count += 1
            for entry in entries:
                neighbor = np.uint32(graph.indices[entry])
                state.active[neighbor] |= labels[neighbor] != best
        if removed:
            _shift_node(graph, state, node, labels[node], 1.0)
        for index in range(candidate_count):
            block = np.uint32(state.candidates[index])
            state.neighbor_totals[block] = 0
            for t in range(len(state.between)):
                state.neighbor_counts[block, t] = 0
    return move_count
