"""The linear Gaussian local score, whose families are sweep tableaus. See `local_score`."""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.jit import inline_subroutine, subroutine
from ...runtime.types import Array
from .._data.constraints import FORBIDDEN, PENALIZED, UNPENALIZED
from .._model.sweep import SINGULAR, Tableau, is_regressor, reset_tableau, sweep
from .search_arrays import MARGINAL_COUNT, OPERATION_COUNT, SCREENING_DISCOUNT, SearchArrays

_WEAK_EDGE_GAIN = 1e9  # exceeds any variance, so edges below min_weight are dropped first


class GaussianScore(NamedTuple):
    """Minus twice the log-likelihood, plus a penalty for each edge."""

    row_count: float
    precisions: Array  # with equal variances, n times each variance over the noise's; else empty
    penalties: Array  # by edge status
    max_parents: int
    std: Array
    min_weight: float  # of a penalized edge


@inline_subroutine
def compute_min_variance_reduction(
    score: GaussianScore, node: int, residual_variance: float, edge_penalty: float
) -> float:
    """Return the reduction in `residual_variance` that lowers the deviance by `edge_penalty`."""
    if len(score.precisions):
        return float(edge_penalty / score.precisions[node])
    return -residual_variance * math.expm1(-edge_penalty / score.row_count)


@inline_subroutine
def _compute_threshold(search: SearchArrays, tableau: Tableau, node: int, status: int) -> float:
    """Return the variance reduction at which a new edge with this `status` lowers the score."""
    score, variance = search.score, tableau.residual_variance[0]
    return compute_min_variance_reduction(score, node, variance, score.penalties[status])


def load_parents(tableau: Tableau, search: SearchArrays, node: int) -> None:
    """Load the candidates of `node`, and sweep its parents."""
    candidates, state = search.candidates, search.state
    offset = candidates.indptr[node]
    column_count = candidates.indptr[node + 1] - offset
    for index in range(column_count):
        neighbor = tableau.columns[index] = candidates.neighbors[offset + index]
        allowed = candidates.status[offset + index] != FORBIDDEN
        tableau.usable[index] = allowed & (state.rank[neighbor] < state.rank[node])
    reset_tableau(tableau, node, column_count)
    penalized_count = 0  # the capacity beyond max_parents is reserved for unpenalized edges
    for index in range(column_count):
        if state.parent[offset + index]:
            is_penalized = candidates.status[offset + index] < UNPENALIZED
            penalized_count += is_penalized
            if not is_penalized or penalized_count <= search.score.max_parents:
                sweep(tableau, index)
    search.worklist.counts[OPERATION_COUNT] += column_count * (tableau.sizes[1] + 4)


@inline_subroutine
def _is_below_min_weight(score: GaussianScore, child: int, parent: int, coefficient: float) -> bool:
    return bool(abs(coefficient) * score.std[child] < score.min_weight * score.std[parent])


@inline_subroutine
def _compute_net_gain(
    search: SearchArrays, tableau: Tableau, node: int, index: int, threshold: float
) -> float:
    """Return the variance reduction of column `index` beyond `threshold`, a penalized edge's."""
    score, candidates = search.score, search.candidates
    status = candidates.status[candidates.indptr[node] + index]
    covariance, variance = tableau.partial_covariance[index], tableau.partial_variance[index]
    if variance < SINGULAR or status == FORBIDDEN:
        return 0.0
    if status >= UNPENALIZED:
        return float(status)  # exceeds any variance, and is largest for a required edge
    if tableau.sizes[1] >= score.max_parents:
        return 0.0
    if _is_below_min_weight(score, node, tableau.columns[index], covariance / variance):
        return 0.0
    if status != PENALIZED:
        threshold = _compute_threshold(search, tableau, node, status)
    return float(covariance**2 / variance - threshold)


def select_parents(tableau: Tableau, search: SearchArrays, node: int) -> float:
    """Drop and add usable parents while that lowers the score of `node`, and return the score."""
    score, offset = search.score, search.candidates.indptr[node]
    covariance, variance = tableau.partial_covariance, tableau.partial_variance
    for _ in range(4 * tableau.sizes[0] + 4):
        best, max_gain, total_penalty = -1, 0.0, 0.0
        for row_index in range(tableau.sizes[1]):
            index = tableau.regressors[row_index]
            status = search.candidates.status[offset + index]
            penalty = score.penalties[status]
            total_penalty += penalty
            if not tableau.usable[index]:
                best, max_gain = index, math.inf
            elif status < UNPENALIZED and max_gain < math.inf:
                increase = covariance[index] ** 2 / -variance[index]
                new_variance = tableau.residual_variance[0] + increase
                gain = compute_min_variance_reduction(score, node, new_variance, penalty) - increase
                if _is_below_min_weight(score, node, tableau.columns[index], covariance[index]):
                    gain = _WEAK_EDGE_GAIN - increase
                if gain > max_gain:
                    best, max_gain = index, gain
        if best < 0:
            threshold = _compute_threshold(search, tableau, node, PENALIZED) * (1 + 1e-9)
            for index in range(tableau.sizes[0]):
                if tableau.usable[index] and (
                    covariance[index] ** 2 > threshold * variance[index]
                    or search.candidates.status[offset + index] != PENALIZED
                ):
                    gain = _compute_net_gain(search, tableau, node, index, threshold)
                    if gain > max_gain:
                        best, max_gain = index, gain
        elif _WEAK_EDGE_GAIN / 10 < max_gain < math.inf:
            tableau.usable[best] = False  # else two weak edges could replace each other forever
        if best < 0:
            break
        sweep(tableau, best)
        search.worklist.counts[OPERATION_COUNT] += tableau.sizes[0] * (tableau.sizes[1] + 4)
    if len(score.precisions):
        return float(score.precisions[node] * tableau.residual_variance[0] + total_penalty)
    return float(score.row_count * math.log(tableau.residual_variance[0]) + total_penalty)


def is_parent(tableau: Tableau, index: int) -> bool:
    return is_regressor(tableau, index)


def improves_score(tableau: Tableau, search: SearchArrays, node: int, index: int) -> bool:
    threshold = _compute_threshold(search, tableau, node, PENALIZED)
    return _compute_net_gain(search, tableau, node, index, threshold) > 0


def mark_improvements(tableau: Tableau, search: SearchArrays, node: int) -> None:
    threshold = _compute_threshold(search, tableau, node, PENALIZED) * (1 + 1e-9)
    for index in range(tableau.sizes[0]):
        search.state.improves_score[search.candidates.indptr[node] + index] = (
            not is_regressor(tableau, index)
            and _compute_net_gain(search, tableau, node, index, threshold) > 0
        )


def screen_node(
    tableau: Tableau, search: SearchArrays, node: int, is_allowed: Array, selected: Array
) -> None:
    score, state, p = search.score, search.state, len(tableau.columns)
    edge_penalty = SCREENING_DISCOUNT * score.penalties[PENALIZED]
    for index in range(p):
        tableau.columns[index] = index
    reset_tableau(tableau, node, p)
    for entry in range(search.candidates.indptr[node], search.candidates.indptr[node + 1]):
        if state.parent[entry]:
            sweep(tableau, np.int64(search.candidates.neighbors[entry]))  # type: ignore[arg-type]
    for stage in range(2):
        for other in range(p):
            is_earlier = state.rank[other] <= state.rank[node]
            tableau.usable[other] = is_allowed[other] and (stage == 0 or is_earlier)
        step_count = min(len(selected) - MARGINAL_COUNT, score.max_parents)
        for count in range(step_count if stage else MARGINAL_COUNT):
            variance = tableau.residual_variance[0]
            threshold = compute_min_variance_reduction(score, node, variance, edge_penalty)
            best = _find_best_column(tableau, threshold)
            if best < 0:
                break
            selected[stage * MARGINAL_COUNT + count], tableau.usable[best] = best, False
            if stage:
                sweep(tableau, best)


@subroutine
def _find_best_column(tableau: Tableau, threshold: float) -> int:
    """Return the usable column with the largest variance reduction above `threshold`, or -1."""
    best, partial_covariance, variance = -1, tableau.partial_covariance, tableau.partial_variance
    for index in range(tableau.sizes[0]):
        if (
            partial_covariance[index] ** 2 > threshold * variance[index]
            and tableau.usable[index]
            and variance[index] > SINGULAR
        ):
            best, threshold = index, partial_covariance[index] ** 2 / variance[index] * (1 + 1e-9)
    return best
