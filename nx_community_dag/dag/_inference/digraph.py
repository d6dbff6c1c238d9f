"""Conversion of a learned DAG to the annotated DiGraph that users get."""

from collections.abc import Callable

import networkx as nx
import numpy as np

from ...runtime.types import Array
from .._data.constraints import Edge
from .._data.standardized import list_collinear_groups
from .._model.fitted import FittedDAG
from .._model.learned import LearnedDAG
from .edge_tests import (
    AdjacencyTests,
    compute_given_pvalues,
    compute_qvalues,
    compute_raw_pvalues,
    run_adjacency_tests,
)
from .model_checks import CheckedDAG
from .non_gaussian import compute_direction_statistics, load_linear_values
from .orientation import find_confounded_edges, find_orientation_reasons

_SIGNIFICANCE_LEVEL = 0.05
_CONSTANT_EDGE = frozendict(
    weight=0.0,
    stderr=0.0,
    weight_standardized=0.0,
    partial_r2=0.0,
    relation="linear",
    pvalue=1.0,
    qvalue=1.0,
    pvalue_raw=1.0,
    oriented=False,
    oriented_by="nothing",
)


def to_digraph(
    learned: LearnedDAG,
    given: list[Edge] | None = None,
    test_edges: Callable[[CheckedDAG, int], AdjacencyTests] = run_adjacency_tests,
) -> nx.DiGraph:
    """Return the DAG with all its attributes. `given` lists the edges if no search chose them.

    Weights are fitted to the table as it is; tests and directions use its preprocessed rows.
    """
    if learned.graph is not None:
        return learned.graph
    standardized, constraints = learned.standardized, learned.constraints
    fitted = learned.fitted.refit(standardized)
    checked = CheckedDAG(standardized, learned.fitted)
    pair_count = max(constraints.count_pairs(), 1)
    if given is None:
        test_count = pair_count
        tests = test_edges(checked, test_count)
        unadjusted, pvalues = tests.parent_pvalues, np.minimum(tests.pvalues * test_count, 1)
    else:
        test_count = len(fitted.parents)
        unadjusted = pvalues = compute_given_pvalues(checked)
    is_eligible = checked.supports_direction(fitted.edges)
    # A hidden common cause adds to two noise variances, so Bartlett's test covers it if they are
    # assumed equal. The test by independences would also flag paths that cancel.
    if not learned.assumes_equal or checked.fitted.rejects_equal_variances():
        is_eligible &= ~find_confounded_edges(checked.fitted, pair_count)
    if not checked.is_gaussian:  # an edge may then be an artefact of the linear search
        is_eligible &= pvalues < _SIGNIFICANCE_LEVEL
    noise_statistics = None
    if learned.non_gaussian:
        noise_statistics = compute_direction_statistics(fitted, load_linear_values(standardized))
    reasons = find_orientation_reasons(
        checked.fitted,
        constraints,
        is_eligible,
        equal=learned.assumes_equal,
        rows=checked.rows,
        is_significant=pvalues < _SIGNIFICANCE_LEVEL,
        noise_statistics=noise_statistics,
    )
    qvalues = compute_qvalues(unadjusted, test_count)
    attributes = _build_edge_attributes(fitted, checked.fitted, pvalues, qvalues, reasons)
    # Only the edges of constant columns are missing.
    for edge in constraints.required:
        attributes.setdefault(edge, dict(_CONSTANT_EDGE, oriented=True, oriented_by="knowledge"))
    for edge in given or ():
        attributes.setdefault(edge, dict(_CONSTANT_EDGE))
    dag = _build_nodes(fitted, learned.equal)
    dag.graph.update(
        noise="non_gaussian" if learned.non_gaussian else "equal" if learned.equal else "unequal",
        equal_noise_assumed=learned.assumes_equal,
        n_samples=standardized.row_count,
        log_likelihood=fitted.compute_log_likelihood(learned.equal),
        penalty=float(learned.penalty),
        model_checks=checked.status,
        **learned.parameters,
    )
    nx.set_node_attributes(dag, constraints.tier_by_node, "tier")
    index = {node: index for index, node in enumerate(standardized.nodes)}
    dag.add_edges_from(
        (u, v, attributes[u, v])
        for u, v in sorted(attributes, key=lambda edge: (index[edge[0]], index[edge[1]]))
    )
    group_by_node = {
        node: number
        for number, group in enumerate(list_collinear_groups(standardized))
        for node in group
    }
    nx.set_node_attributes(dag, group_by_node, "collinear_group")
    return dag


def _build_edge_attributes(
    fitted: FittedDAG, searched: FittedDAG, pvalues: Array, qvalues: Array, reasons: list[str]
) -> dict[Edge, dict[str, object]]:
    """`fitted` is linear in the table's units, and `searched` has the selected curves."""
    noise_variances = (fitted.residual_variances / fitted.degrees_of_freedom)[fitted.children]
    variances = fitted.variance_inflation * fitted.missing_inflation * noise_variances
    is_curved, is_nominal = searched.is_curved, (fitted.widths[fitted.edges] > 1).any(axis=0)
    increases = np.where(is_curved, searched.relative_rss_increase, fitted.relative_rss_increase)
    partial_r2 = increases / (1 + increases)
    table, names = fitted.standardized.table, fitted.standardized.names
    is_labelled = np.array([table is not None and name in table.levels for name in names], np.bool_)
    is_categorical = is_labelled[fitted.edges].any(axis=0)
    columns = [
        np.where(is_nominal, np.sqrt(partial_r2), fitted.weights),
        np.sqrt(variances) * fitted.weight_scales * ~fitted.redundant,
        np.where(is_nominal, np.sqrt(partial_r2), fitted.coefficients),
        partial_r2,
        np.where(is_curved, "nonlinear", np.where(is_categorical, "categorical", "linear")),
        pvalues,
        qvalues,
        np.where(is_curved, compute_raw_pvalues(searched), compute_raw_pvalues(fitted)),
        np.not_equal(reasons, "nothing") if reasons else np.empty(0),
        np.array(reasons),
    ]
    rows = [
        dict(zip(_CONSTANT_EDGE, values, strict=True))
        for values in zip(*(column.tolist() for column in columns), strict=True)
    ]
    for index in np.flatnonzero(is_nominal):
        del rows[index]["stderr"]
    return {
        (names[u], names[v]): row for (u, v), row in zip(fitted.edges.T.tolist(), rows, strict=True)
    }


def _build_nodes(fitted: FittedDAG, equal: bool) -> nx.DiGraph:
    standardized = fitted.standardized
    means = np.array([standardized.intercepts[name] for name in standardized.names])
    parent_terms = fitted.weights * means[fitted.parents] * (fitted.widths[fitted.parents] == 1)
    intercepts = means - np.bincount(fitted.children, parent_terms, len(means))
    variances = fitted.rss / fitted.degrees_of_freedom
    if equal:
        variances[:] = fitted.pooled_variance
    parameters = dict(
        zip(standardized.names, np.array([intercepts, variances]).T.tolist(), strict=True)
    )
    input_attributes = standardized.table.node_attributes if standardized.table is not None else {}
    dag = nx.DiGraph()
    for node in standardized.nodes:
        intercept, variance = parameters.get(node, (standardized.intercepts[node], 0.0))
        dag.add_node(node)
        dag.nodes[node].update(
            input_attributes.get(node, ()), intercept=intercept, noise_variance=variance
        )
        dag.nodes[node].pop("collinear_group", None)  # an input graph's describes other data
    if (table := standardized.table) is not None:
        for node in table.levels.keys() & dag.nodes:
            dag.nodes[node].update(level_count=len(table.levels[node]))
            if node in table.nominal:
                del dag.nodes[node]["intercept"], dag.nodes[node]["noise_variance"]
            elif table.levels[node]:
                dag.nodes[node]["reference_level"] = table.levels[node][0]
    return dag
