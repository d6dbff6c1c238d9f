"""P-values of edges, before any correction for multiplicity.

Adjacent variables are dependent given any set of others, and other pairs are independent given the
parents of one of them. So the p-value of a learned edge is the larger from its endpoints' parents.
As the search may have reversed edges, it is raised further to the largest over sets of neighbours.
Where a model check fails, the robust independence test must reject on each of these sets too.
"""

from collections.abc import Iterator
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.special import betainc, gammaincc, ndtri

from ...runtime.types import Array
from .._data.standardized import StandardizedData
from .._model.fitted import FittedDAG
from ..equivalence import collect_parents, find_v_structure_edges
from .conditioning_sets import ConditioningSets, search_conditioning_sets
from .independence import Query, compute_independence_pvalues
from .model_checks import CheckedDAG

_MAX_TRIANGLES = 5  # of one edge
_MAX_SHAPE_ERROR = 0.03  # skewness plus kurtosis of a correlation that has about a t distribution


class AdjacencyTests(NamedTuple):
    """The tests of each learned edge."""

    parent_pvalues: Array  # the larger from the endpoints' parents
    pvalues: Array  # the largest over all sets


def compute_raw_pvalues(fitted: FittedDAG) -> Array:
    """Return each edge's likelihood-ratio test: the t test, or the F test of several terms."""
    increase = fitted.relative_rss_increase
    degrees_of_freedom = (fitted.degrees_of_freedom - fitted.widths + 1)[
        fitted.children
    ] / fitted.missing_inflation
    pvalues = betainc(
        np.maximum(degrees_of_freedom, 1) / 2, fitted.parameter_counts / 2, 1 / (1 + increase)
    )
    return np.where(degrees_of_freedom > 0, pvalues, 1)


def compute_given_pvalues(checked: CheckedDAG) -> Array:
    """Return each edge's p-value given its child's other parents, in a DAG that no search chose."""
    fitted = checked.fitted
    pvalues = compute_raw_pvalues(fitted)
    is_grouped = fitted.standardized.has_near_copy[fitted.parents]
    if checked.rows is None:
        return pvalues
    indices = np.flatnonzero(is_grouped | (not checked.is_gaussian))
    queries = [make_query(fitted, *edge) for edge in fitted.edges.T[indices].tolist()]
    robust = compute_independence_pvalues(checked.rows, queries)
    pvalues[indices] = np.maximum(robust, np.where(is_grouped, 0, pvalues)[indices])
    return pvalues


def make_query(fitted: FittedDAG, parent: int, child: int) -> Query:
    """Return the query of an edge given the parents of `child` in `fitted`.

    Near-copies of an endpoint are left out, unless the edge is between near-copies.
    """
    groups, others = fitted.standardized.collinear_groups, fitted.get_parents(child)
    if groups[parent] != groups[child]:
        others = others[(groups[others] != groups[parent]) & (groups[others] != groups[child])]
    return Query(parent, child, tuple(others[others != parent].tolist()))


def run_adjacency_tests(
    checked: CheckedDAG, pair_count: int, named: Array | None = None
) -> AdjacencyTests:
    """Test each edge of a DAG that a search among `pair_count` pairs has selected.

    The edges at the indices `named` were not selected, so their tests never stop early.
    """
    fitted, edges = checked.fitted, checked.fitted.edges
    edge_count, has_near_copy = edges.shape[1], fitted.standardized.has_near_copy[edges].any(axis=0)
    tester = _AdjacencyTester(checked)
    is_named = np.isin(np.arange(edge_count), [] if named is None else named)
    test_counts = np.where(is_named, 1, pair_count)
    # Above this bound even the q-value is 1.
    parent_pvalues = tester.test_edges(edges, None, edge_count / test_counts)
    raw_pvalues = np.where(has_near_copy, 0, compute_raw_pvalues(fitted))
    parent_pvalues = np.maximum(parent_pvalues, raw_pvalues)
    is_kept, is_fixed = np.ones(edge_count, np.bool_), np.zeros(edge_count, np.bool_)
    if not checked.is_gaussian:
        # The linear search adds edges to absorb misfit. Among so many neighbours, some set would
        # cancel any edge, so only those that passed count, and v-structures keep their direction.
        is_kept = parent_pvalues * test_counts < 1
        kept = [(u, v) for u, v in edges.T[is_kept].tolist()]
        fixed = find_v_structure_edges(collect_parents(range(len(fitted.rss)), kept), kept)
        is_fixed = np.array([edge in fixed for edge in kept], np.bool_) & ~has_near_copy[is_kept]
    pvalues = parent_pvalues.copy()
    searched_pvalues = tester.test_edges(edges[:, is_kept], is_fixed, 1 / test_counts[is_kept])
    pvalues[is_kept] = np.maximum(pvalues[is_kept], searched_pvalues)
    if fitted.blocks is not None:
        kept_edges = edges[:, is_kept]
        queries = [
            *_generate_triangle_queries(fitted, kept_edges),
            *_generate_nominal_queries(fitted, kept_edges),
        ]
        indices = np.flatnonzero(is_kept)[[index for index, _ in queries]]
        assert checked.rows is not None
        block_pvalues = compute_independence_pvalues(checked.rows, [query for _, query in queries])
        np.maximum.at(pvalues, indices, block_pvalues)
    return AdjacencyTests(parent_pvalues, pvalues)


def _generate_triangle_queries(fitted: FittedDAG, edges: Array) -> Iterator[tuple[int, Query]]:
    """Yield each edge's index with a query given a common neighbour that may be its mediator.

    Partial correlations cannot select the sets of a triangle with a nominal node or a curve.
    """
    graph, is_irregular = nx.Graph(edges.T.tolist()), fitted.widths > 1
    is_irregular[fitted.edges[:, fitted.is_curved]] = True
    for index, (u, v) in enumerate(edges.T.tolist()):
        for w in sorted(nx.common_neighbors(graph, u, v))[:_MAX_TRIANGLES]:
            if is_irregular[[u, v, w]].any():
                members = {w, *fitted.get_parents(u).tolist()} - {v}
                yield index, Query(u, v, tuple(sorted(members)))


def _generate_nominal_queries(fitted: FittedDAG, edges: Array) -> Iterator[tuple[int, Query]]:
    """Yield each edge's index with the sets selected given its nominal common neighbours.

    A site or batch that shifts many columns may have been fitted as their child.
    """
    blocks, graph, is_nominal = fitted.blocks, nx.Graph(fitted.edges.T.tolist()), fitted.widths > 1
    assert blocks is not None
    indices_by_neighbors: dict[tuple[int, ...], list[int]] = {}
    for index, (u, v) in enumerate(edges.T.tolist()):
        neighbors = tuple(w for w in sorted(nx.common_neighbors(graph, u, v)) if is_nominal[w])
        if neighbors and not is_nominal[[u, v]].any():
            indices_by_neighbors.setdefault(neighbors, []).append(index)
    matrix, first_columns = blocks.correlations[0], blocks.indptr[:-1]
    is_fixed, groups = np.zeros(len(fitted.parents), np.bool_), fitted.standardized.collinear_groups
    for neighbors, indices in indices_by_neighbors.items():
        columns = np.concatenate([np.arange(*blocks.indptr[w : w + 2]) for w in neighbors])
        cross = matrix[np.ix_(columns, first_columns)]
        precision = np.linalg.pinv(matrix[np.ix_(columns, columns)], 1e-9, hermitian=True)
        partial = matrix[np.ix_(first_columns, first_columns)] - cross.T @ precision @ cross
        partial += 1e-6 * np.eye(len(partial))
        partial /= np.sqrt(np.outer(partial.diagonal(), partial.diagonal()))
        sets = search_conditioning_sets(partial, fitted.edges, is_fixed, edges[:, indices], groups)
        for row, index in enumerate(indices):
            for members in dict.fromkeys(sets.get_set(row, endpoint) for endpoint in range(2)):
                u, v = edges[:, index].tolist()
                yield index, Query(u, v, tuple(sorted({*members, *neighbors})))


def compute_qvalues(pvalues: Array, test_count: int) -> Array:
    """Return Benjamini and Hochberg's adjusted `pvalues`, the other tests having p-values of 1."""
    order = np.argsort(-pvalues, kind="stable")
    qvalues = np.empty_like(pvalues)
    ranks = np.arange(len(order), 0, -1)
    qvalues[order] = np.minimum.accumulate(pvalues[order] * test_count / ranks)
    return np.asarray(np.minimum(qvalues, 1))


class _AdjacencyTester:
    """Tests edges on the conditioning sets that Gaussian partial correlations select."""

    def __init__(self, checked: CheckedDAG) -> None:
        self.checked, self.data = checked, checked.fitted.standardized
        self.robust_pvalues: dict[Query, float] = {}

    def test_edges(self, edges: Array, is_fixed: Array | None, max_pvalues: Array) -> Array:
        """Return the p-value of each of the (2, m) `edges`.

        `is_fixed` is as in `search_conditioning_sets`. A Gaussian p-value above `max_pvalues` is
        final. An edge between collinear groups is tested without their other members.
        """
        groups, pvalues = self.data.collinear_groups, np.zeros(edges.shape[1])
        is_internal = groups[edges[0]] == groups[edges[1]]
        for indices, (graph, origins), labels in (
            (np.flatnonzero(~is_internal), _share_edges_in_groups(edges, groups), groups),
            (np.flatnonzero(is_internal), (edges, np.arange(len(pvalues))), np.arange(len(groups))),
        ):
            if not indices.size:
                continue
            pairs, fixed = edges[:, indices], None if is_fixed is None else is_fixed[origins]
            sets = search_conditioning_sets(self.data.correlation, graph, fixed, pairs, labels)
            pvalues[indices] = self._test_sets(pairs, sets, max_pvalues[indices]).max(axis=1)
        return pvalues

    def _test_sets(self, pairs: Array, sets: ConditioningSets, max_pvalues: Array) -> Array:
        """Return the (pair, endpoint) p-values."""
        sizes = np.count_nonzero(sets.members >= 0, axis=2)
        pvalues = compute_t_pvalues(sets.squares, self.data.degrees_of_freedom - 1 - sizes)
        if self.checked.rows is None:
            return allow_for_skewness(self.data, pairs[..., None], pvalues)
        if (blocks := self.data.blocks) is not None:  # one correlation does not describe these
            is_nominal = (np.diff(blocks.indptr)[pairs] > 1).any(axis=0)
            pvalues[
                is_nominal | (blocks.curve_status[*pairs] | blocks.curve_status[*pairs[::-1]] > 0)
            ] = 0
        if not self.checked.is_gaussian:
            rows = np.flatnonzero(pvalues.max(axis=1) < max_pvalues)
            queries = [
                Query(u, v, sets.get_set(row, endpoint))
                for row, (u, v) in zip(rows.tolist(), pairs.T[rows].tolist(), strict=True)
                for endpoint in range(2)
            ]
            new = [query for query in dict.fromkeys(queries) if query not in self.robust_pvalues]
            new_pvalues = compute_independence_pvalues(self.checked.rows, new)
            self.robust_pvalues.update(zip(new, new_pvalues.tolist(), strict=True))
            robust = np.reshape([self.robust_pvalues[query] for query in queries], (-1, 2))
            pvalues[rows] = np.maximum(pvalues[rows], robust)
        return pvalues


def _share_edges_in_groups(edges: Array, groups: Array) -> tuple[Array, Array]:
    """Return the edges between groups, copied to each member at one end, and their origins.

    An origin is the index in `edges` of the edge that was copied.
    """
    sizes = np.bincount(groups)
    if sizes.max(initial=0) < 2:
        return edges, np.arange(edges.shape[1])
    members = np.split(np.argsort(groups, kind="stable"), sizes.cumsum()[:-1])
    external = [(u, v, i) for i, (u, v) in enumerate(edges.T.tolist()) if groups[u] != groups[v]]
    shared = {frozenset(edge[:2]): edge for edge in external}
    for u, v, index in external:
        copies = [(w, v) for w in members[groups[u]].tolist()]
        for pair in copies + [(u, w) for w in members[groups[v]].tolist()]:
            shared.setdefault(frozenset(pair), (*pair, index))
    columns = np.array(list(shared.values()), np.int64).reshape(-1, 3).T
    return columns[:2], columns[2]


def compute_t_pvalues(squares: Array, degrees_of_freedom: Array) -> Array:
    """Return two-sided p-values from squared partial correlations."""
    pvalues = betainc(np.maximum(degrees_of_freedom, 1) / 2, 0.5, 1 - squares)
    return np.where(degrees_of_freedom > 0, pvalues, 1)


def allow_for_skewness(data: StandardizedData, pairs: Array, pvalues: Array) -> Array:
    """Return `pvalues` under a gamma tail with the moments of a correlation of skewed columns.

    This is all the protection that `Moments` allow.
    """
    skewness = np.abs(data.skewness[pairs].prod(axis=0)) / np.sqrt(data.row_count)
    kurtosis = np.maximum(data.kurtosis[pairs].prod(axis=0), 0) / data.row_count
    shape = 4 / np.maximum(np.maximum(skewness**2, kurtosis / 1.5), 1e-6)
    gamma_pvalues = 2 * gammaincc(shape, shape - ndtri(pvalues / 2) * np.sqrt(shape))
    is_skewed = skewness + kurtosis > _MAX_SHAPE_ERROR
    return np.where(is_skewed, np.maximum(pvalues, gamma_pvalues), pvalues)
