"""Which edges of a fitted DAG are oriented, and by what evidence.

Meek's rules give the directions that are compelled if the graph is known. It is estimated, so each
step must also exceed the reversed edge's likelihood by a margin. That likelihood is the linear
model's without hidden causes, so only knowledge orients an edge at which that model fails.
"""

import itertools
from typing import NamedTuple

import numpy as np

from ...runtime.jit import kernel
from ...runtime.types import Array
from .._data.constraints import FORBIDDEN, REQUIRED, EdgeConstraints
from .._data.preprocessing import PreprocessedRows
from .._data.standardized import StandardizedData
from .._model.fitted import FittedDAG
from .._model.penalty import compute_density_penalty
from .._model.sweep import (
    SINGULAR,
    Tableau,
    add_column,
    is_regressor,
    make_tableau,
    reset_tableau,
    sweep,
)
from .._search.order_search import UNUSED_RNG_STATE, OrderSearch
from ..equivalence import (
    DirectedEdge,
    close_under_meek,
    collect_parents,
    find_v_structure_edges,
    is_adjacent,
)
from .block_margins import compute_intervention_margins, compute_structure_margins
from .edge_tests import compute_raw_pvalues, compute_t_pvalues
from .non_gaussian import NON_GAUSSIAN_MARGIN

_MARGIN = 8.0  # in twice the log-likelihood
_CHAIN_MARGIN = 5.0  # for an edge that follows an oriented one, which has already passed a test
_SEPARATION_LEVEL = 0.01  # a larger p-value counts as independence
_CONFOUNDING_LEVEL = 0.05  # family-wise, for the dependence given a suspected collider


class _Margins(NamedTuple):
    """For each edge, how much worse its reversal fits."""

    collider: Array  # because of the child's other parents
    chain: Array  # because of the parent's parents
    variance: Array  # under equal variances


def find_confounded_edges(fitted: FittedDAG, pair_count: int) -> Array:
    """Return whether the independences in the data contradict each edge's direction.

    Under a hidden common cause of u and v, the best DAG has u -> v and an extra edge w -> v from a
    neighbour w of u. Then w and v are independent given the parents of w other than u, and
    dependent given u. So u is a collider between them, and is a cause of neither.
    """
    data, edges = fitted.standardized, [(u, v) for u, v in fitted.edges.T.tolist()]
    parents, confounded = collect_parents(range(len(data.names)), edges), set()
    is_dependent = compute_raw_pvalues(fitted) * pair_count < _CONFOUNDING_LEVEL
    for w, v in itertools.compress(edges, is_dependent):
        for u in parents[v]:
            if is_adjacent(parents, u, w):
                columns = [w, v, *sorted(set(parents[w]) - {u})]
                if _test_partial_correlation(data, columns) > _SEPARATION_LEVEL:
                    confounded |= {(u, v), (u, w), (w, v)}
    return np.array([edge in confounded for edge in edges], np.bool_)


def _test_partial_correlation(data: StandardizedData, columns: list[int]) -> float:
    """Return the p-value of the first two of `columns` given the others."""
    matrix = data.correlation[np.ix_(columns, columns)] + SINGULAR * np.eye(len(columns))
    precision = np.linalg.inv(matrix)
    square = np.minimum(precision[0, 1] ** 2 / abs(precision[0, 0] * precision[1, 1]), 1)
    return float(compute_t_pvalues(square, np.array(data.degrees_of_freedom - len(columns) + 1)))


def find_orientation_reasons(
    fitted: FittedDAG,
    constraints: EdgeConstraints,
    is_eligible: Array,
    *,
    equal: bool,
    rows: PreprocessedRows | None = None,
    is_significant: Array | None = None,
    noise_statistics: Array | None = None,
) -> list[str]:
    """Return the value of `oriented_by` for each edge.

    The data orient only the edges in `is_eligible`. `equal` says whether the user has stated that
    the noise variances are equal. Interventions orient any edge that `is_significant`, and
    `noise_statistics` are the evidence of non-normal noise, if the user has allowed it. A fit to
    blocks needs its `rows`.
    """
    if equal and fitted.rejects_equal_variances():
        return _find_variance_free_reasons(fitted, constraints, is_eligible)
    sources, targets = fitted.parents, fitted.children
    edges = list(zip(sources.tolist(), targets.tolist(), strict=True))
    parents = collect_parents(range(len(fitted.rss)), edges)

    def select_edges(mask: Array) -> set[DirectedEdge]:
        return {edges[index] for index in np.flatnonzero(mask).tolist()}

    known = select_edges(
        (constraints.get_status(targets, sources) == REQUIRED)
        | (constraints.get_status(sources, targets) == FORBIDDEN)
    )
    margins, eligible = _compute_margins(fitted), select_edges(is_eligible) | known
    if fitted.blocks is not None and rows is not None:
        collider, chain = compute_structure_margins(fitted, rows, is_eligible)
        margins = _Margins(collider, chain, margins.variance / fitted.missing_inflation)
    intervened, intervention_margins = set[DirectedEdge](), compute_intervention_margins(fitted)
    if is_significant is not None:
        intervened = select_edges(is_significant & (intervention_margins > _MARGIN))
    contradicted = select_edges(intervention_margins < -_MARGIN)
    if noise_statistics is None:
        noise_statistics = np.zeros(len(edges))
    contradicted |= select_edges(noise_statistics < -NON_GAUSSIAN_MARGIN)
    eligible = eligible - contradicted | known | intervened
    evidence = {
        "structure": find_v_structure_edges(parents, select_edges(margins.collider > _MARGIN)),
        "knowledge": known,
        "intervention": intervened,
        "non_gaussian": select_edges(noise_statistics > NON_GAUSSIAN_MARGIN),
        "equal_variance": select_edges(margins.variance > _MARGIN) if equal else set(),
    }
    followers = select_edges(margins.chain > _CHAIN_MARGIN)
    reasons, oriented = (
        dict.fromkeys(intervened, "intervention") | dict.fromkeys(known, "knowledge"),
        set[DirectedEdge](),
    )
    for reason, direct in evidence.items():
        if direct := direct & eligible:
            oriented = close_under_meek(parents, eligible, oriented | direct, followers)
            reasons = dict.fromkeys(oriented, reason) | reasons
    return [reasons.get(edge, "nothing") for edge in edges]


def _find_variance_free_reasons(
    fitted: FittedDAG, constraints: EdgeConstraints, is_eligible: Array
) -> list[str]:
    """Keep the directions that also hold without equal variances, which can create colliders."""
    standardized, edges = fitted.standardized, fitted.edges
    edge_penalty = compute_density_penalty(standardized, constraints.count_pairs(), edges.shape[1])
    search = OrderSearch(standardized, constraints, edge_penalty, lambda: None)
    search.start(edges)
    search.optimize(0, UNUSED_RNG_STATE)
    unequal_fit = FittedDAG(standardized, search.edges)
    all_edges = np.ones(len(unequal_fit.parents), np.bool_)
    reasons = find_orientation_reasons(unequal_fit, constraints, all_edges, equal=False)
    confirmed = {
        tuple(edge)
        for edge, reason in zip(unequal_fit.edges.T.tolist(), reasons, strict=True)
        if reason != "nothing"
    }
    return [
        reason if reason == "knowledge" or tuple(edge) in confirmed else "nothing"
        for edge, reason in zip(
            edges.T.tolist(),
            find_orientation_reasons(fitted, constraints, is_eligible, equal=False),
            strict=True,
        )
    ]


def _compute_margins(fitted: FittedDAG) -> _Margins:
    standardized, sources, targets = fitted.standardized, fitted.parents, fitted.children
    indptr = np.searchsorted(targets, np.arange(len(standardized.names) + 1))
    moments = np.empty((len(sources), 2, 3))
    tableau = make_tableau(standardized.correlation, 2 * int(np.diff(indptr).max(initial=0)))
    _compute_partial_moments(tableau, indptr, sources, targets, moments)
    covariances, causes, effects = moments.T
    squares = np.minimum(covariances**2 / np.maximum(causes * effects, SINGULAR**2), 1 - 1e-15)
    given_above, given_both = -standardized.row_count * np.log1p(-squares)
    difference = (
        effects[1] * standardized.std[targets] ** 2 - causes[1] * standardized.std[sources] ** 2
    )
    return _Margins(
        collider=given_both - given_above,
        chain=fitted.compute_likelihood_ratios(equal=False) - given_both,
        variance=standardized.row_count * squares[1] * difference / (fitted.pooled_variance or 1),
    )


@kernel
def _compute_partial_moments(
    tableau: Tableau, indptr: Array, sources: Array, targets: Array, moments: Array
) -> None:
    """Store each edge's covariance and variances, given the source's parents, then both's."""
    for edge in range(len(sources)):
        source, target = sources[edge], targets[edge]
        tableau.columns[0], column_count = source, 1
        for node in (source, target):
            for slot in range(indptr[node], indptr[node + 1]):
                column_count = add_column(tableau, column_count, sources[slot])
        reset_tableau(tableau, target, column_count)
        for stage, stop in enumerate((1 + indptr[source + 1] - indptr[source], column_count)):
            for index in range(1, stop):
                if not is_regressor(tableau, index):
                    sweep(tableau, index)
            row = moments[edge, stage]
            row[0], row[1], row[2] = (
                tableau.partial_covariance[0],
                tableau.partial_variance[0],
                tableau.residual_variance[0],
            )
