"""Tests of the conditional independences that a DAG implies."""

import networkx as nx
import numpy as np

from ...runtime.parallel import raise_if_cancelled
from .._model.sweep import SINGULAR
from .edge_tests import compute_t_pvalues
from .independence import Query, compute_independence_pvalues
from .model_checks import CheckedDAG

MAX_REJECTIONS = 1_000


def find_rejected_independences(checked: CheckedDAG, alpha: float) -> list[tuple[Query, float]]:
    """Test each node against each non-descendant given its parents, with Bonferroni's correction.

    Returns the strongest rejection of each pair with its p-value, for at most `MAX_REJECTIONS`
    pairs, the strongest first.
    """
    fitted, data = checked.fitted, checked.fitted.standardized
    p, correlation = len(data.names), data.correlation
    graph = nx.empty_graph(p, nx.DiGraph)
    graph.add_edges_from(fitted.edges.T.tolist())
    is_excluded = np.eye(p, dtype=np.bool_)  # [node, its descendants], then its parents too
    for node in reversed(list(nx.topological_sort(graph))):
        is_excluded[node] |= is_excluded[list(graph[node])].any(axis=0)
    is_excluded[fitted.children, fitted.parents] = True
    test_count = p * p - int(np.count_nonzero(is_excluded))
    candidates = []
    for node in range(p):
        raise_if_cancelled()
        parents, others = fitted.get_parents(node), np.flatnonzero(~is_excluded[node])
        loadings = correlation[np.ix_(parents, others)]
        weights = np.linalg.lstsq(correlation[np.ix_(parents, parents)], loadings)[0]
        variances = 1 - (weights * loadings).sum(axis=0)
        covariances = correlation[node, others] - correlation[node, parents] @ weights
        squares = covariances**2 / np.maximum(variances, SINGULAR) / fitted.residual_variances[node]
        squares = np.minimum(squares * (variances > SINGULAR), 1)
        pvalues = compute_t_pvalues(squares, fitted.degrees_of_freedom[node] - 1) * test_count
        rejected = np.flatnonzero(pvalues < alpha)
        for index in rejected[np.argsort(-squares[rejected])[:MAX_REJECTIONS]].tolist():
            query = Query(int(others[index]), node, tuple(parents.tolist()))
            candidates.append((float(pvalues[index]), -squares[index], query))
    by_pair: dict[frozenset[int], tuple[Query, float]] = {}
    for pvalue, _, query in sorted(candidates):
        if len(by_pair) < MAX_REJECTIONS:
            by_pair.setdefault(frozenset(query[:2]), (query, pvalue))
    results = list(by_pair.values())
    if checked.rows is not None and not checked.is_gaussian:
        robust = compute_independence_pvalues(checked.rows, [query for query, _ in results])
        results = [
            (query, max(pvalue, robust_pvalue * test_count))
            for (query, pvalue), robust_pvalue in zip(results, robust.tolist(), strict=True)
        ]
    return sorted((result for result in results if result[1] < alpha), key=lambda result: result[1])
