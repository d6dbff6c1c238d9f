"""The search for the conditioning set that minimises a pair's Gaussian partial correlation."""

from typing import NamedTuple

import numpy as np

from ...runtime.jit import inline_subroutine, kernel, subroutine
from ...runtime.parallel import map_threads, split_range
from ...runtime.types import Array
from .._model.sweep import (
    SINGULAR,
    Tableau,
    add_column,
    load_pivot_row,
    make_tableau,
    reset_tableau,
    sweep,
)

_MAX_CHANGES = 3  # variables added to or dropped from an endpoint's parents
_MAX_REVERSAL_DEGREE = 20  # a node with more neighbours is not tried with each child reversed


class _Neighbors(NamedTuple):
    """A graph in CSR form, sorted by neighbour, and each node's collinear group."""

    indptr: Array
    other: Array
    is_parent: Array
    is_fixed: Array  # whether the greedy search takes the edge's direction as right
    groups: Array
    max_reversal_degree: int


class ConditioningSets(NamedTuple):
    """The best set found from each endpoint of each pair."""

    squares: Array  # (pair, endpoint) squared partial correlations
    members: Array  # (pair, endpoint, member) variables, padded with -1

    def get_set(self, pair_index: int, endpoint: int) -> tuple[int, ...]:
        members = self.members[pair_index, endpoint]
        return tuple(sorted(members[members >= 0].tolist()))


def search_conditioning_sets(
    correlation: Array, edges: Array, is_fixed: Array | None, pairs: Array, groups: Array
) -> ConditioningSets:
    """Search the neighbourhoods of the (2, k) `pairs`, each of which is among the (2, m) `edges`.

    The sets are those that an endpoint's parents might be if some edges were reversed: any one
    edge to a child, or a few of those that are not `is_fixed`. If that is None, they are just its
    parents. No set contains a variable that has the same label in `groups` as an endpoint.
    """
    p, edge_count, pair_count = len(correlation), edges.shape[1], pairs.shape[1]
    nodes, others = edges.ravel(), edges[::-1].ravel()
    order, degrees = np.lexsort((others, nodes)), np.bincount(nodes, minlength=p)
    graph = _Neighbors(
        np.append(0, degrees.cumsum()),
        others[order],
        order >= edge_count,
        np.ones(len(order), np.bool_) if is_fixed is None else np.tile(is_fixed, 2)[order],
        groups,
        0 if is_fixed is None else _MAX_REVERSAL_DEGREE,
    )
    max_size = 2 * int(np.bincount(edges[1]).max(initial=0)) + _MAX_CHANGES
    pairs = np.ascontiguousarray(pairs.T)
    squares = np.full((pair_count, 2), np.inf)
    members = np.full((pair_count, 2, max_size), -1, np.int32)

    def search_chunk(chunk: slice) -> None:
        tableau = make_tableau(correlation, max_size)
        _search_pairs(tableau, graph, pairs[chunk], squares[chunk], members[chunk])

    cost = float(degrees @ degrees) / max(edge_count, 1) * max_size
    map_threads(search_chunk, split_range(pair_count, cost))
    return ConditioningSets(np.clip(squares, 0, 1 - 1e-15), members)


@kernel
def _search_pairs(
    tableau: Tableau, graph: _Neighbors, pairs: Array, squares: Array, members: Array
) -> None:
    """Fill `squares` and `members` of `ConditioningSets` for these (k, 2) `pairs`."""
    for row in range(len(pairs)):
        for end in range(2):
            node, partner = pairs[row, end], pairs[row, 1 - end]
            first, stop = graph.indptr[node], graph.indptr[node + 1]
            for slot in range(first, stop):
                if graph.other[slot] == partner:
                    square = _search_greedily(tableau, graph, node, partner)
                elif (
                    stop - first <= graph.max_reversal_degree
                    and not graph.is_parent[slot]
                    and _is_allowed(graph, graph.other[slot], node, partner)
                ):
                    square = _condition_on_child(tableau, graph, node, partner, graph.other[slot])
                else:
                    continue
                if square < squares[row, end]:
                    squares[row, end] = square
                    for index in range(members.shape[2]):
                        members[row, end, index] = -1
                    for index in range(tableau.sizes[1]):
                        members[row, end, index] = tableau.columns[tableau.regressors[index]]


@inline_subroutine
def _is_allowed(graph: _Neighbors, variable: int, node: int, partner: int) -> bool:
    group = graph.groups[variable]
    return bool(group != graph.groups[node] and group != graph.groups[partner])


@subroutine
def _condition_on_child(
    tableau: Tableau, graph: _Neighbors, node: int, partner: int, child: int
) -> float:
    """Condition on the parents that `node` might have if its edge to `child` were reversed."""
    tableau.columns[0], tableau.columns[1], column_count = partner, child, 2
    for end in (node, child):
        for slot in range(graph.indptr[end], graph.indptr[end + 1]):
            if graph.is_parent[slot] and _is_allowed(graph, graph.other[slot], node, partner):
                column_count = add_column(tableau, column_count, graph.other[slot])
    reset_tableau(tableau, node, column_count)
    for index in range(1, column_count):
        sweep(tableau, index)
    return _compute_squared_correlation(tableau, 0)


@inline_subroutine
def _compute_squared_correlation(tableau: Tableau, index: int) -> float:
    """Return the squared partial correlation of the target with the column at `index`."""
    variance = tableau.partial_variance[index]
    if variance < SINGULAR:
        return 0.0
    return float(tableau.partial_covariance[index] ** 2 / variance / tableau.residual_variance[0])


@subroutine
def _search_greedily(tableau: Tableau, graph: _Neighbors, node: int, partner: int) -> float:
    """Condition on the parents of `node`, then add or drop its neighbours greedily.

    Children may enter only if they are adjacent to each other: no equivalent graph makes two
    non-adjacent children parents, and a hub's children together would screen off any of its edges.
    """
    first, column_count = graph.indptr[node], graph.indptr[node + 1] - graph.indptr[node]
    covariances, variances, tested = tableau.partial_covariance, tableau.partial_variance, 0
    for index in range(column_count):
        other = graph.other[first + index]
        tableau.columns[index] = other
        tableau.usable[index] = _is_allowed(graph, other, node, partner)
        tested = index if other == partner else tested
    reset_tableau(tableau, node, column_count)
    for index in range(column_count):
        if graph.is_parent[first + index] and tableau.usable[index]:
            sweep(tableau, index)
        tableau.usable[index] &= not graph.is_fixed[first + index]
    minimum = _compute_squared_correlation(tableau, tested)
    for _ in range(_MAX_CHANGES):
        load_pivot_row(tableau, tested)
        best = -1
        for index in range(column_count):
            covariance, shared, variance = (
                covariances[index],
                tableau.pivot_row[index],
                variances[index],
            )
            if tableau.usable[index] and abs(variance) > SINGULAR:
                numerator = (covariances[tested] - covariance * shared / variance) ** 2
                denominator = variances[tested] - shared**2 / variance
                denominator *= tableau.residual_variance[0] - covariance**2 / variance
                if denominator > SINGULAR**2 and numerator < minimum * denominator * (1 - 1e-9):
                    best, minimum = index, numerator / denominator
        if best < 0:
            break
        sweep(tableau, best)
        if not graph.is_parent[first + best]:
            child = tableau.columns[best]
            slot, last = graph.indptr[child], graph.indptr[child + 1] - 1
            for index in range(column_count):
                while slot < last and graph.other[slot] < tableau.columns[index]:
                    slot += 1
                is_adjacent = graph.other[slot] == tableau.columns[index]
                tableau.usable[index] &= is_adjacent or graph.is_parent[first + index]
    return float(minimum)
