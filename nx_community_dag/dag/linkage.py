"""The likelihood-ratio test that some edges are all absent."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import networkx as nx
import numpy as np

from ..runtime.dispatch import dispatchable
from ..runtime.types import Array
from ..runtime.validation import check_choice, check_flag, format_items
from ._data.constraints import (
    CONSTRAINT_OPTIONS,
    FORBIDDEN,
    Edge,
    Edges,
    read_constraints,
    read_edges,
    to_edge_indices,
)
from ._data.standardized import StandardizedData
from ._inference.digraph import to_digraph
from ._inference.hypothesis_tests import find_eligible_edges, run_edge_set_test
from ._inference.likelihood_ratio import LikelihoodRatio
from ._inference.model_checks import CheckedDAG
from ._inference.testability import canonicalize_orientation
from ._model.fitted import FittedDAG
from ._model.learned import LearnedDAG
from ._search.learners import Learner, refit_graph, split_options
from .learn import learn_dag, search_dag
from .table import check_complete_numeric

_MAX_EXCHANGES = 3


@dataclass(frozen=True)
class LinkageTest:
    """The result of `linkage_test`.

    Attributes
    ----------
    statistic : float
        Twice the Gaussian log-likelihood ratio.
    df : int
        The number of edges tested together. It is 0, and `pvalue` 1, if none is testable.
    pvalue : float
    null, alternative : DiGraph
        The graphs fitted without and with the edges.
    """

    statistic: float
    df: int
    pvalue: float
    null: nx.DiGraph = field(repr=False)
    alternative: nx.DiGraph = field(repr=False)


@dispatchable
def linkage_test(
    data: Any,
    edges: Edges,
    *,
    learner: Learner = learn_dag,
    null: Literal["search", "drop"] = "search",
    robust: bool = True,
    **options: Any,
) -> LinkageTest:
    """Test that none of `edges` is present, with the rest of the graph unknown.

    The graph is learned with the edges free of penalty, and again without them. An edge that would
    close a cycle, or that the prior knowledge rules out, is not testable. Edges that close a cycle
    only together are tested in separate sets, with Bonferroni's correction. The edges must have
    been chosen without looking at these rows.

    If the model checks fail, the robust independence test must reject too. A direction follows the
    rule of the edge attribute ``oriented``: it needs knowledge, or noise that is independent of the
    parents together with structure or a stated ``noise="equal"``.

    Parameters
    ----------
    data
        As in `learn_dag`.
    edges : graph or list of pairs
        An undirected graph tests both directions, which asks only whether there is a link.
    learner : callable
        `learn_dag`, `mle_dag`, or a function that passes its arguments on to one of them.
    null : "search" or "drop"
        "search" learns the graph again under the null, so that a reversed edge can replace one of
        `edges`. If equal variances are assumed and the data reject them, the test must also pass
        with `learn_dag` and unequal variances.
        "drop" only deletes the edges, as ``clrdag`` does; it can confirm a backwards edge.
    robust : bool
        If false, skip the preprocessing and the model checks. With ``learner=mle_dag`` and
        ``null="drop"`` that is exactly the published Gaussian test, on any data.
    **options
        For the learner.

    Returns
    -------
    LinkageTest

    References
    ----------
    Li, Shen and Pan, JASA 115, 2020, and JMLR 24, 2023.

    Examples
    --------
    >>> data = ncd.sample_dag(nx.DiGraph([("x", "y")]), 500, seed=0)
    >>> ncd.linkage_test(data, nx.Graph([("x", "y")])).pvalue < 0.001
    True

    Two variables do not show which is the cause:

    >>> round(ncd.linkage_test(data, [("x", "y")]).pvalue, 2)
    1.0
    """
    check_choice("null", null, ["search", "drop"])
    standardized, options = split_test_options(data, learner, options, robust)
    hypothesis = read_edges(edges, "edges", standardized)
    result = run_linkage_test(standardized, hypothesis, learner, null == "search", options)
    return LinkageTest(
        result.ratio.statistic,
        result.ratio.df,
        result.ratio.pvalue,
        to_digraph(result.null),
        to_digraph(result.alternative),
    )


class LinkageResult(NamedTuple):
    """A test, with graphs that have no p-values or orientations yet."""

    ratio: LikelihoodRatio
    null: LearnedDAG
    alternative: LearnedDAG


def split_test_options(
    data: Any, learner: Learner, options: dict[str, Any], robust: bool
) -> tuple[StandardizedData, dict[str, Any]]:
    """Return the data, without its rows unless `robust`, and `options` with lists of edges."""
    robust = check_flag("robust", robust)
    standardized, options = split_options(data, learner, options)
    for name in ("required", "forbidden", "unpenalized"):
        options[name] = read_edges(options.get(name), name, standardized)
    if not robust and standardized.table is not None:
        check_complete_numeric(standardized.table, "robust=False")
    return standardized if robust else replace(standardized, table=None), options


def run_linkage_test(
    standardized: StandardizedData,
    hypothesis: list[Edge],
    learner: Learner,
    searches_null: bool,
    options: dict[str, Any],
) -> LinkageResult:
    """Test `hypothesis`, with `options` from `split_test_options`."""
    check_hypothesis(hypothesis, options)
    is_directed = searches_null and set(hypothesis) != {(v, u) for u, v in hypothesis}
    fits = _HypothesisFits(standardized, hypothesis, learner, options, is_directed)
    result = fits.run_test(searches_null)
    if searches_null and result.ratio.pvalue < 1 and has_rejected_assumption(fits.alternative):
        unequal_options = get_constraint_options(options) | {"noise": "unequal"}
        unequal = _HypothesisFits(standardized, hypothesis, learn_dag, unequal_options, is_directed)
        return max(result, unequal.run_test(True), key=lambda result: result.ratio.pvalue)
    return result


def check_hypothesis(hypothesis: list[Edge], options: dict[str, Any]) -> None:
    """Raise `ValueError` unless `hypothesis` has edges, and none is a self-loop or required."""
    if not hypothesis:
        raise ValueError("edges is empty, so there is nothing to test")
    if self_loops := [(u, v) for u, v in hypothesis if u == v]:
        raise ValueError(f"the edges {format_items(self_loops)} are self-loops")
    if conflicts := set(hypothesis).intersection(options["required"]):
        raise ValueError(
            f"the edges {format_items(sorted(conflicts, key=str))} are required, so they cannot be "
            "tested"
        )


def get_constraint_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the `options` that state prior knowledge."""
    return {name: options[name] for name in CONSTRAINT_OPTIONS if name in options}


def has_rejected_assumption(learned: LearnedDAG) -> bool:
    """Return whether `learned` has equal noise variances that the data reject."""
    return learned.equal and learned.fitted.rejects_equal_variances()


def run_learner(
    learner: Learner,
    standardized: StandardizedData,
    options: dict[str, Any],
    *,
    tests_direction: bool = False,
) -> LearnedDAG:
    """Run `learner`; `learn_dag` skips its p-values and orientations.

    With `tests_direction`, the noise variances are equal only if the user has stated that.
    """
    if learner is learn_dag:
        if tests_direction and options.get("noise", "auto") == "auto":
            options = options | {"noise": "unequal"}
        return search_dag(standardized, **options)
    dag = learner(standardized, **options)
    equal, assumes_equal = dag.graph["noise"] == "equal", dag.graph["equal_noise_assumed"]
    if tests_direction and equal and not assumes_equal:
        return run_learner(learner, standardized, options | {"noise": "unequal"})
    parameters = {name: dag.graph[name] for name in ("tau", "mu") if name in dag.graph}
    fitted = refit_graph(dag, standardized if parameters else standardized.search_data)
    constraints = read_constraints(standardized, **get_constraint_options(options))
    penalty = dag.graph["penalty"]
    return LearnedDAG(
        standardized,
        fitted,
        constraints,
        equal,
        assumes_equal,
        penalty,
        parameters,
        dag,
        dag.graph["noise"] == "non_gaussian",
    )


class _HypothesisFits:
    """The graphs with and without a hypothesis, under one noise model and one penalty."""

    def __init__(
        self,
        standardized: StandardizedData,
        hypothesis: list[Edge],
        learner: Learner,
        options: dict[str, Any],
        is_directed: bool,
    ) -> None:
        self.standardized, self.learner = standardized, learner
        self.edges = to_edge_indices(hypothesis, standardized)
        self.key = np.array([len(standardized.names), 1])  # maps (2, m) edges to integers
        self.alternative_options = {"unpenalized": options["unpenalized"] + hypothesis}
        self.null_options = {"forbidden": options["forbidden"] + hypothesis}
        self.alternative = run_learner(
            learner, standardized, options | self.alternative_options, tests_direction=is_directed
        )
        self.options = options | self.alternative.tuning_options

    def run_test(self, searches_null: bool) -> LinkageResult:
        searched = self._search_null() if searches_null else None
        alternative, constraints = self.alternative, self.alternative.constraints
        dropped, edges = self._prepare_test()
        checked = CheckedDAG(self.standardized, alternative.fitted)
        is_eligible = np.ones(edges.shape[1], np.bool_)
        if searches_null:
            is_eligible = find_eligible_edges(edges, constraints, checked)

        def get_max_statistic(full: FittedDAG) -> float:
            return np.inf if searched is None else self._compute_advantage(full, searched.fitted)

        ratio, full = run_edge_set_test(
            dropped,
            edges,
            constraints,
            checked,
            is_eligible,
            equal=alternative.equal,
            get_max_statistic=get_max_statistic,
        )
        null = searched or self._replace_fit(dropped)
        return LinkageResult(ratio, null, alternative if full is None else self._replace_fit(full))

    def _prepare_test(self) -> tuple[FittedDAG, Array]:
        """Return the null fit, and the allowed hypothesised edges, significant ones first."""
        alternative, constraints = self.alternative, self.alternative.constraints
        fitted, dropped = alternative.fitted, self._drop_hypothesis()
        edges = self.edges[:, constraints.get_status(self.edges[1], self.edges[0]) != FORBIDDEN]
        is_strong = fitted.compute_likelihood_ratios(alternative.equal) > alternative.penalty
        exceeds_penalty = np.isin(self.key @ edges, self.key @ fitted.edges[:, is_strong])
        ordered = edges[:, np.lexsort([*edges, ~exceeds_penalty])]
        if not alternative.equal:
            base = canonicalize_orientation(
                dropped.edges, edges[:, exceeds_penalty], ordered, constraints
            )
            dropped = FittedDAG(fitted.standardized, base)
        return dropped, ordered

    def _drop_hypothesis(self) -> FittedDAG:
        fitted = self.alternative.fitted
        return FittedDAG(fitted.standardized, fitted.edges[:, ~self._is_hypothesised(fitted.edges)])

    def _is_hypothesised(self, edges: Array) -> Array:
        return np.isin(self.key @ edges, self.key @ self.edges)

    def _search_null(self) -> LearnedDAG:
        """Search under the null. Each search restarts from the other's local optimum."""
        compute_score = self.alternative.compute_score
        null = self._refit(self.null_options, self.alternative)
        for _ in range(_MAX_EXCHANGES):
            if compute_score(null.fitted) > compute_score(self._drop_hypothesis()) - 1e-6:
                break
            candidate = self._refit(self.alternative_options, null)
            if compute_score(candidate.fitted) > compute_score(self.alternative.fitted) - 1e-6:
                break
            self.alternative, null = candidate, self._refit(self.null_options, candidate)
        return null

    def _compute_advantage(self, full: FittedDAG, null: FittedDAG) -> float:
        """Return the score of `null` minus that of `full`, not penalizing reversed hypotheses."""
        reversals = full.edges[::-1, self._is_hypothesised(full.edges)]
        reversals = reversals[:, np.isin(self.key @ reversals, self.key @ null.edges)]
        model = self.alternative
        return (
            model.compute_score(null) - model.compute_penalty(reversals) - model.compute_score(full)
        )

    def _replace_fit(self, fitted: FittedDAG) -> LearnedDAG:
        if np.array_equal(fitted.edges, self.alternative.fitted.edges):
            return self.alternative
        return replace(self.alternative, fitted=fitted, graph=None)

    def _refit(self, options: dict[str, Any], initial: LearnedDAG) -> LearnedDAG:
        options = self.options | options | {"initial": initial.named_edges}
        learned = run_learner(self.learner, self.standardized, options)
        # `mle_dag` derives its penalty from each fit's noise variance.
        return replace(learned, penalty=self.alternative.penalty)
