"""The local score of nodes that are blocks of columns, with a cache. See `local_score`."""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.jit import inline_subroutine, subroutine
from ...runtime.types import Array
from .._data.blocks import NodeBlocks
from .._data.constraints import FORBIDDEN, PENALIZED, REQUIRED, UNPENALIZED
from .._model.family_score import (
    INFEASIBLE,
    FamilyWorkspace,
    make_workspace,
    score_family,
)
from .search_arrays import MARGINAL_COUNT, OPERATION_COUNT, SCREENING_DISCOUNT, SearchArrays

_MIN_GAIN = 1e-7
_LOOKUP_OPERATIONS = 10
_PARAMETER_COST = 2.0  # the mean of a chi-squared term, plus its share of the far tail


class BlockScore(NamedTuple):
    """The family score of `blocks`, plus a penalty for each edge."""

    blocks: NodeBlocks
    precisions: Array  # as in GaussianScore
    penalties: Array  # by edge status
    max_parents: int
    hash_keys: Array  # (2, p) random keys of each node as a child and as a parent


class BlockFamily(NamedTuple):
    columns: Array
    usable: Array
    is_parent: Array
    sizes: Array
    residual_variance: Array
    parents: Array
    key: Array  # the hash of the node and its parents
    work: FamilyWorkspace
    cached_keys: Array  # a direct-mapped cache of family scores
    cached_scores: Array


def make_block_family(blocks: NodeBlocks, cache_size: int) -> BlockFamily:
    """Allocate the work arrays for any family of `blocks`, with a cache of `cache_size` scores."""
    p = len(blocks.row_set)
    return BlockFamily(
        np.empty(p, np.int64),
        np.empty(p, np.bool_),
        np.empty(p, np.bool_),
        np.zeros(2, np.int64),
        np.ones(1),
        np.empty(p, np.int64),
        np.zeros(1, np.uint64),
        make_workspace(blocks),
        np.zeros(cache_size, np.uint64),
        np.empty(cache_size),
    )


@subroutine
def _compute_score(family: BlockFamily, blocks: NodeBlocks, node: int, toggled: int) -> float:
    count = 0
    for index in range(family.sizes[0]):
        if family.is_parent[index] != (index == toggled):
            family.parents[count] = family.columns[index]
            count += 1
    return score_family(blocks, family.work, node, family.parents, count)


@inline_subroutine
def _toggle_parent(family: BlockFamily, score: BlockScore, index: int) -> None:
    family.is_parent[index] = not family.is_parent[index]
    family.sizes[1] += 1 if family.is_parent[index] else -1
    family.key[0] ^= score.hash_keys[1, family.columns[index]]


@inline_subroutine
def _get_score(family: BlockFamily, score: BlockScore, node: int, toggled: int) -> float:
    """Return the family score with the column `toggled` added or dropped; -1 changes nothing."""
    key = family.key[0]
    if toggled >= 0:
        key ^= score.hash_keys[1, family.columns[toggled]]
    slot = (key >> np.uint64(32)) * np.uint64(len(family.cached_keys)) >> np.uint64(32)
    family.work.operation_count[0] += _LOOKUP_OPERATIONS
    if family.cached_keys[slot] != key:
        family.cached_keys[slot] = key
        family.cached_scores[slot] = _compute_score(family, score.blocks, node, toggled)
    family_score = float(family.cached_scores[slot])
    if len(score.precisions) and family_score < INFEASIBLE / 2:
        return float(score.precisions[node] * math.exp(family_score / score.blocks.row_counts[0]))
    return family_score


@inline_subroutine
def _get_penalty(score: BlockScore, node: int, parent: int, status: int) -> float:
    """Return the edge's penalty, scaled by the variance that missing values add to its gain."""
    if status >= UNPENALIZED:
        return 0.0
    indptr, inflation = score.blocks.indptr, score.blocks.variance_inflation[node, parent]
    parameter_count = (indptr[node + 1] - indptr[node]) * (indptr[parent + 1] - indptr[parent])
    extra_cost = _PARAMETER_COST * (parameter_count - 1) * (inflation - 1)
    return float(score.penalties[status] * inflation + extra_cost)


@inline_subroutine
def _compute_net_gain(
    family: BlockFamily, search: SearchArrays, node: int, index: int, family_score: float
) -> float:
    """Return by how much adding or dropping the column `index` lowers the penalized score."""
    status = search.candidates.status[search.candidates.indptr[node] + index]
    is_dropped = family.is_parent[index]
    if is_dropped and not family.usable[index]:
        return math.inf
    if status == REQUIRED:
        return 0.0 if is_dropped else 2 * INFEASIBLE
    is_full = status < UNPENALIZED and family.sizes[1] >= search.score.max_parents
    if not is_dropped and (status == FORBIDDEN or is_full):
        return 0.0
    gain = family_score - _get_score(family, search.score, node, index)
    if status == UNPENALIZED:  # present wherever it is feasible
        return gain - INFEASIBLE / 2 if is_dropped else gain + INFEASIBLE / 4
    penalty = _get_penalty(search.score, node, family.columns[index], status)
    return gain + (penalty if is_dropped else -penalty) - _MIN_GAIN


@inline_subroutine
def _count_operations(family: BlockFamily, search: SearchArrays) -> None:
    search.worklist.counts[OPERATION_COUNT] += family.work.operation_count[0]
    family.work.operation_count[0] = 0


def load_parents(family: BlockFamily, search: SearchArrays, node: int) -> None:
    candidates, state = search.candidates, search.state
    offset = candidates.indptr[node]
    family.sizes[0], family.sizes[1] = candidates.indptr[node + 1] - offset, 0
    family.key[0] = search.score.hash_keys[0, node]
    for index in range(family.sizes[0]):
        neighbor = family.columns[index] = candidates.neighbors[offset + index]
        allowed = candidates.status[offset + index] != FORBIDDEN
        family.usable[index] = allowed & (state.rank[neighbor] < state.rank[node])
        family.is_parent[index] = False
        if state.parent[offset + index]:
            _toggle_parent(family, search.score, index)


def select_parents(family: BlockFamily, search: SearchArrays, node: int) -> float:
    score, offset = search.score, search.candidates.indptr[node]
    for index in range(family.sizes[0]):
        if family.is_parent[index] and not family.usable[index]:
            _toggle_parent(family, score, index)
    family_score = _get_score(family, score, node, -1)
    for _ in range(4 * family.sizes[0] + 4):
        best, max_gain = -1, 0.0
        for is_dropping in (True, False):
            for index in range(family.sizes[0] if best < 0 else 0):
                if family.usable[index] and family.is_parent[index] == is_dropping:
                    gain = _compute_net_gain(family, search, node, index, family_score)
                    if gain > max_gain:
                        best, max_gain = index, gain
        if best < 0:
            break
        _toggle_parent(family, score, best)
        family_score = _get_score(family, score, node, -1)
    row_count = score.blocks.row_counts[score.blocks.row_set[node]]
    family.residual_variance[0] = (
        family_score / score.precisions[node]
        if len(score.precisions)
        else math.exp(min(family_score / row_count, 0))
    )
    for index in range(family.sizes[0]):
        if family.is_parent[index]:
            status = search.candidates.status[offset + index]
            family_score += _get_penalty(score, node, family.columns[index], status)
    _count_operations(family, search)
    return family_score


def is_parent(family: BlockFamily, index: int) -> bool:
    return bool(family.is_parent[index])


def improves_score(family: BlockFamily, search: SearchArrays, node: int, index: int) -> bool:
    family_score = _get_score(family, search.score, node, -1)
    return _compute_net_gain(family, search, node, index, family_score) > 0


def mark_improvements(family: BlockFamily, search: SearchArrays, node: int) -> None:
    family_score = _get_score(family, search.score, node, -1)
    for index in range(family.sizes[0]):
        search.state.improves_score[search.candidates.indptr[node] + index] = (
            not family.is_parent[index]
            and _compute_net_gain(family, search, node, index, family_score) > 0
        )
    _count_operations(family, search)


def screen_node(
    family: BlockFamily, search: SearchArrays, node: int, is_allowed: Array, selected: Array
) -> None:
    score, state, p = search.score, search.state, len(family.columns)
    family.sizes[0], family.sizes[1], family.key[0] = p, 0, score.hash_keys[0, node]
    for other in range(p):
        family.columns[other], family.is_parent[other] = other, False
    for entry in range(search.candidates.indptr[node], search.candidates.indptr[node + 1]):
        if state.parent[entry]:
            _toggle_parent(family, score, search.candidates.neighbors[entry])
    for stage in range(2):
        for other in range(p):
            is_eligible = stage == 0 or state.rank[other] <= state.rank[node]
            family.usable[other] = is_allowed[other] and is_eligible and not family.is_parent[other]
        step_count = min(len(selected) - MARGINAL_COUNT, score.max_parents)
        for count in range(step_count if stage else MARGINAL_COUNT):
            family_score, best, max_gain = _get_score(family, score, node, -1), -1, 0.0
            for other in range(p):
                if family.usable[other]:
                    penalty = SCREENING_DISCOUNT * _get_penalty(score, node, other, PENALIZED)
                    gain = family_score - _get_score(family, score, node, other) - penalty
                    if gain > max_gain:
                        best, max_gain = other, gain
            if best < 0:
                break
            selected[stage * MARGINAL_COUNT + count], family.usable[best] = best, False
            if stage:
                _toggle_parent(family, score, best)
