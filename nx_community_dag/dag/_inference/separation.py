"""Separating sets in the presence of hidden causes, searched around a DAG that fits the data.

That DAG contains every adjacency of the true ancestral graph, and extra edges that absorb the
confounding. If any set separates a pair, then a subset of one endpoint's Markov blanket does, and
it needs only nodes that lie on a path between the two.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.special import ndtri

from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array
from .._model.sweep import SINGULAR
from .edge_tests import allow_for_skewness, compute_t_pvalues
from .independence import Query, compute_independence_pvalues
from .model_checks import CheckedDAG
from .pag_rules import ARROW, TAIL, Marks, TripleKind

SEPARATION_LEVEL = 0.01  # a set that gives a larger p-value is taken to separate the pair
_MARGIN = 8.0  # between the chi-squared statistics with and without a triple's middle node
_MAX_CANDIDATES = 10  # of each endpoint; all their subsets are searched
_MAX_ROBUST_CANDIDATES = 3  # common neighbours, where correlations cannot rank the subsets


class Separation(NamedTuple):
    """The conditioning set with the largest p-value for a pair."""

    pvalue: float
    conditioning_set: tuple[int, ...]


class SeparationTester:
    """Tests the edges and the triples of a checked DAG."""

    def __init__(self, checked: CheckedDAG) -> None:
        self.checked, self.data = checked, checked.fitted.standardized
        self.dag = nx.empty_graph(len(self.data.names), nx.DiGraph)
        self.dag.add_edges_from(checked.fitted.edges.T.tolist())
        self.ranks = {node: rank for rank, node in enumerate(nx.topological_sort(self.dag))}
        self.separations: dict[frozenset[int], Separation] = {}
        self.pvalues: dict[Query, float] = {}
        nodes = np.arange(len(self.dag))
        self.supports_collider = checked.supports_direction(np.array([nodes, nodes]))
        # Correlations do not describe the dependences of a nominal or curved variable.
        self.is_nonlinear = np.zeros(len(nodes), np.bool_)
        if (blocks := self.data.blocks) is not None:
            self.is_nonlinear = np.diff(blocks.indptr) > 1
            self.is_nonlinear[checked.fitted.edges[:, checked.fitted.is_curved]] = True

    def test_edges(self, marks: Marks) -> tuple[Array, Array]:
        """Return whether each edge of the DAG is separated, and its largest p-value.

        Only ancestors are needed to separate a pair, and no ancestor connects it. So the `marks` of
        the DAG's skeleton exclude most sets, some of which would cancel a true edge by accident.
        A tail may be wrong, though, so the p-value also covers the sets that omit its cause.
        """
        unrestricted: list[Query] = []
        stages: tuple[list[Query], list[Query]] = [], []
        possible_causes = nx.DiGraph(
            (u, v) for v in marks for u in marks[v] if marks[v][u] != ARROW
        )
        possible_causes.add_nodes_from(marks)
        for edges in nx.biconnected_component_edges(self.dag.to_undirected()):
            component = set(itertools.chain(*edges))
            subgraph = possible_causes.subgraph(component).copy()
            for u, v in edges:
                raise_if_cancelled()
                ancestors = nx.ancestors(subgraph, u) | nx.ancestors(subgraph, v)
                causes = {w for end in (u, v) for w, mark in marks[end].items() if mark == TAIL}
                for node, partner in ((u, v), (v, u)):
                    sets = self._select_sets(node, partner, ancestors, causes)
                    for stage, members in enumerate(sets):
                        stages[min(stage, 1)].append(_make_query(u, v, members))
                    if causes:
                        sets = self._select_sets(node, partner, ancestors | causes, set())
                        unrestricted += [_make_query(u, v, members) for members in sets]
        separated = set[frozenset[int]]()
        for stage_queries in stages:  # a pair that parents separate needs no further tests
            queries = [query for query in stage_queries if frozenset(query[:2]) not in separated]
            for query, pvalue in zip(queries, self._compute_pvalues(queries), strict=True):
                pair, separation = frozenset(query[:2]), Separation(pvalue, query.conditioning_set)
                self.separations[pair] = max(self.separations.get(pair, separation), separation)
                if pvalue > SEPARATION_LEVEL:
                    separated.add(pair)
        pvalues = {pair: separation.pvalue for pair, separation in self.separations.items()}
        queries = [query for query in unrestricted if frozenset(query[:2]) not in separated]
        for query, pvalue in zip(queries, self._compute_pvalues(queries), strict=True):
            pvalues[frozenset(query[:2])] = max(pvalues[frozenset(query[:2])], pvalue)
        pairs = list(map(frozenset, self.checked.fitted.edges.T.tolist()))
        is_separated = np.array([pair in separated for pair in pairs], np.bool_)
        return is_separated, np.array([pvalues[pair] for pair in pairs])

    def classify_triple(self, u: int, middle: int, v: int) -> TripleKind:
        """Compare the dependence of the non-adjacent `u` and `v` with and without `middle`."""
        if self.data.has_near_copy[[u, middle, v]].any():
            return TripleKind.AMBIGUOUS
        if (separation := self.separations.get(frozenset((u, v)))) is not None:
            members = set(separation.conditioning_set)
        else:
            members = set(self.dag.pred[max(u, v, key=self.ranks.__getitem__)])
        queries = [_make_query(u, v, members - {middle}), _make_query(u, v, members | {middle})]
        pvalues = self._compute_pvalues(queries)
        without_middle, with_middle = ndtri(np.maximum(pvalues, 1e-300) / 2) ** 2
        if max(pvalues) <= SEPARATION_LEVEL or abs(with_middle - without_middle) < _MARGIN:
            return TripleKind.AMBIGUOUS
        if with_middle < without_middle:
            # A set that removed an edge of the DAG may have cancelled it by accident.
            return TripleKind.NON_COLLIDER if separation is None else TripleKind.AMBIGUOUS
        return TripleKind.COLLIDER if self.supports_collider[middle] else TripleKind.AMBIGUOUS

    def _select_sets(
        self, node: int, partner: int, ancestors: set[int], causes: set[int]
    ) -> list[set[int]]:
        """Return subsets of the Markov blanket of `node`: its parents, and the best alternatives.

        Those contain the definite `causes` of the pair, and otherwise only possible `ancestors`.
        """
        dag, groups = self.dag, self.data.collinear_groups
        excluded = {groups[node], groups[partner]} if groups[node] != groups[partner] else set()
        parents, children = list(dag.pred[node]), list(dag.succ[node])
        partner_neighbors = set(nx.all_neighbors(dag, partner))
        shared = [other for other in parents + children if other in partner_neighbors]
        spouses = [other for child in children for other in dag.pred[child]]
        blanket = [
            other
            for other in dict.fromkeys(shared + parents + children + spouses)
            if other not in (node, partner) and groups[other] not in excluded
        ]
        candidates = [other for other in blanket if other in ancestors and other not in causes]
        parent_set = set(parents).intersection(blanket)
        if not shared:
            return [parent_set]
        searched = candidates[:_MAX_CANDIDATES]
        fixed = [other for other in candidates[_MAX_CANDIDATES:] if other in parent_set]
        fixed += [other for other in blanket if other in causes]
        best = find_weakest_subset(self.data.correlation, node, partner, searched, fixed)
        sets = [parent_set, best]
        if self.is_nonlinear[[node, partner, *searched]].any():
            toggled = [other for other in candidates if other in shared][:_MAX_ROBUST_CANDIDATES]
            sets += [
                parent_set.symmetric_difference(subset)
                for size in range(1, len(toggled) + 1)
                for subset in itertools.combinations(toggled, size)
            ]
        return sets

    def _compute_pvalues(self, queries: Sequence[Query]) -> list[float]:
        if new := [query for query in dict.fromkeys(queries) if query not in self.pvalues]:
            if self.checked.rows is not None and not self.checked.is_gaussian:
                pvalues = compute_independence_pvalues(self.checked.rows, new)
            else:
                squares = [compute_partial_correlation(self.data.correlation, q) ** 2 for q in new]
                sizes = np.array([len(query.conditioning_set) for query in new])
                degrees_of_freedom = self.data.degrees_of_freedom - 1 - sizes
                pvalues = compute_t_pvalues(np.minimum(squares, 1), degrees_of_freedom)
                if self.checked.rows is None:
                    pairs = np.array([query[:2] for query in new]).T
                    pvalues = allow_for_skewness(self.data, pairs, pvalues)
            self.pvalues.update(zip(new, pvalues.tolist(), strict=True))
        return [self.pvalues[query] for query in queries]


def _make_query(u: int, v: int, members: set[int]) -> Query:
    return Query(min(u, v), max(u, v), tuple(sorted(members)))


def compute_partial_correlation(correlation: Array, query: Query) -> float:
    """Return the partial correlation of the endpoints of `query` given its conditioning set."""
    indices = np.array([query.u, query.v, *query.conditioning_set])
    matrix = correlation[indices[:, None], indices]
    matrix.flat[:: len(indices) + 1] += SINGULAR
    precision = np.linalg.inv(matrix)
    return float(-precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1]))


def find_weakest_subset(
    correlation: Array, u: int, v: int, candidates: list[int], fixed: list[int]
) -> set[int]:
    """Return `fixed` and the subset of `candidates` with the least partial correlation of u and v.

    Each candidate doubles a stack of partial covariance matrices, so a subset costs constant time.
    """
    indices = np.array([*fixed, *candidates, u, v])
    stack = correlation[indices[:, None], indices, None]
    for step in range(len(indices) - 2):
        pivots, remainder = stack[0, 1:], stack[1:, 1:]
        conditioned = remainder - pivots[:, None] * (pivots / np.maximum(stack[0, 0], SINGULAR))
        stack = conditioned if step < len(fixed) else np.concatenate([remainder, conditioned], 2)
    best = int(np.argmin(stack[0, 1] ** 2 / np.maximum(stack[0, 0] * stack[1, 1], SINGULAR**2)))
    return {*fixed, *(node for bit, node in enumerate(candidates) if best >> bit & 1)}
