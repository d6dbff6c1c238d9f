"""The recommended learner."""

import math
from collections.abc import Iterable
from typing import Any, Literal

import networkx as nx
import numpy as np

from ..runtime.dispatch import dispatchable
from ..runtime.progress import open_progress_bar
from ..runtime.random_state import make_rng, make_rng_state
from ..runtime.types import Array, Node, Seed
from ..runtime.validation import check_choice, check_count, check_number
from ._data.constraints import (
    PENALIZED,
    Edges,
    Tiers,
    WithinTiers,
    read_constraints,
    read_dag,
    to_edge_indices,
)
from ._data.environments import InterventionTargets
from ._data.standardized import Autocorrelation, StandardizedData
from ._inference.digraph import to_digraph
from ._inference.non_gaussian import load_linear_values, reorient_edges
from ._model.fitted import MIN_VARIABLES_FOR_EQUAL_NOISE, NOISE_MODELS, FittedDAG
from ._model.learned import LearnedDAG, SelectedNoise
from ._model.penalty import (
    compute_density_penalty,
    compute_initial_penalty,
    raise_penalty_above_noise,
)
from ._search.curves import Relations
from ._search.learners import prepare_data
from ._search.order_search import OrderSearch


@dispatchable
def learn_dag(
    data: Any,
    *,
    noise: Literal["auto", "equal", "unequal", "non_gaussian"] = "auto",
    penalty: float | None = None,
    restarts: int | None = None,
    initial: Edges | None = None,
    required: Edges | None = None,
    forbidden: Edges | None = None,
    candidates: Edges | None = None,
    unpenalized: Edges | None = None,
    tiers: Tiers | None = None,
    within_tiers: WithinTiers = True,
    covariates: Iterable[Node] | None = None,
    center: bool = True,
    autocorrelation: Autocorrelation = "auto",
    relations: Relations = "auto",
    environment_column: Node | None = None,
    intervention_targets: InterventionTargets | None = None,
    seed: Seed = 0,
    progress: bool | None = None,
) -> nx.DiGraph:
    """Learn a DAG by penalised maximum likelihood.

    Outliers, skewed columns and serial dependence are preprocessed before the search, and the
    p-values allow for them. Gaussian tables are searched as they are.

    Minimises ``-2 log-likelihood + penalty * edges`` by a search over orders of the variables. The
    graph is causal only if the relations are about additive and no common cause is left out.

    Parameters
    ----------
    data : array, frame, mapping, Moments or graph
        One row an observation: a 2-D array, a pandas or polars frame, a mapping of name to column,
        `Moments`, or a graph whose nodes contain their observations in ``samples``. Columns may be
        numeric, boolean, text, categorical or ordered categorical, and may have missing values,
        which are assumed to be missing at random.
    noise : "auto", "equal", "unequal" or "non_gaussian"
        Whether all variables have the same noise variance. "equal" is an assumption that orients
        every edge, and depends on the units. "auto" scores with equal variances if there are ten
        variables or more and Bartlett's test passes, but never marks an edge as oriented by that.
        "non_gaussian" is the assumption of linear relations with independent non-normal noise,
        which also orients every edge.
    penalty : float, optional
        Per edge; BIC's is ``log(n)``. By default it adapts to the graph's density.
    restarts : int, optional
        Rounds of perturbing the best graph, as many times as there are variables, and searching
        again. By default they continue while they lower the score.
    initial : DiGraph or list of pairs, optional
        A DAG to start from.
    required, forbidden, candidates, unpenalized : graph or list of pairs, optional
        Edges that must appear, that must not, that alone may, and that have no penalty. An
        undirected graph stands for both directions.
    tiers : list of sets, or mapping of node to tier, optional
        No directed path runs from a later tier to an earlier one. Unlisted nodes may be anywhere.
        Labels are numbers or an ordered categorical.
    within_tiers : bool, or one for each tier
        Whether nodes of the same tier may be adjacent.
    covariates : iterable, optional
        Columns that are not nodes but enter every equation, such as a batch. Text and categorical
        ones get an intercept for each level.
    center : bool
        Whether the equations have intercepts.
    autocorrelation : "auto" or False
        "auto" tests whether the rows are serially dependent, and allows for it if so. False
        declares them independent.
    relations : "auto", "linear" or "additive"
        "auto" fits a smooth curve to an edge where the score prefers it, in tables of at most 300
        variables. "additive" fits one to every edge from a numeric column.
    environment_column : column name, optional
        The experimental condition of each row. It is not a node; each condition has its own means.
    intervention_targets : mapping or Series, optional
        For a condition, the column or columns that it sets regardless of their parents.
    seed : int, random generator or None
    progress : bool, optional
        By default a bar appears after two seconds, on a terminal or in a notebook.

    Returns
    -------
    DiGraph
        An edge ``u -> v`` makes `u` a parent of `v`, and has these attributes:

        ``weight``, ``stderr``, ``weight_standardized``
            The least-squares coefficient, its standard error, and the coefficient in standard
            deviations. An edge of a nominal column has no ``stderr``, and both weights are the
            root of ``partial_r2``.
        ``relation``, ``partial_r2``
            "linear", "nonlinear" or "categorical", and the fraction of the child's remaining
            variance that the edge explains.
        ``pvalue``
            Tests that the two are not directly linked, allowing for the search. Filter on this.
        ``qvalue``
            Controls the false discovery rate instead, and so keeps more true edges.
        ``pvalue_raw``
            The t or F test in the fitted graph. It is too small for an edge that the search chose.
        ``oriented``, ``oriented_by``
            Whether the direction is established, and why: "knowledge", "structure",
            "intervention", "equal_variance", "non_gaussian" or "nothing".

        Nodes have ``intercept`` and ``noise_variance``, ``tier`` if they are in one, and
        ``collinear_group`` if they have near-copies. Categorical ones have ``level_count``, and
        the ``reference_level`` that is coded 0 unless they are nominal. The graph has ``noise``,
        ``equal_noise_assumed``, ``n_samples``, ``log_likelihood``, ``penalty`` and
        ``model_checks``: "passed", "failed" (the robust test gave the p-values) or "unavailable"
        (`Moments` have no rows to check). `diagnose_dag` gives the details.

    Examples
    --------
    >>> truth = nx.DiGraph([("rain", "wet"), ("sprinkler", "wet")])
    >>> dag = ncd.learn_dag(ncd.sample_dag(truth, 1000, seed=0))
    >>> list(dag.edges(data="oriented_by"))
    [('rain', 'wet', 'structure'), ('sprinkler', 'wet', 'structure')]
    """
    learned = search_dag(
        prepare_data(
            data,
            covariates=covariates,
            center=center,
            autocorrelation=autocorrelation,
            relations=relations,
            environment_column=environment_column,
            intervention_targets=intervention_targets,
            noise=noise,
        ),
        noise=noise,
        penalty=penalty,
        restarts=restarts,
        initial=initial,
        required=required,
        forbidden=forbidden,
        candidates=candidates,
        unpenalized=unpenalized,
        tiers=tiers,
        within_tiers=within_tiers,
        seed=seed,
        progress=progress,
    )
    return to_digraph(learned)


def search_dag(
    standardized: StandardizedData,
    *,
    noise: str = "auto",
    penalty: float | None = None,
    restarts: int | None = None,
    initial: Edges | None = None,
    seed: Seed = 0,
    progress: bool | None = None,
    **constraint_options: Any,
) -> LearnedDAG:
    """Run the search of `learn_dag`, without its p-values and orientations."""
    check_choice("noise", noise, NOISE_MODELS)
    penalty = None if penalty is None else check_number("penalty", penalty)
    restarts = None if restarts is None else check_count("restarts", restarts, 0)
    rng_state = make_rng_state(make_rng(seed))
    constraints = read_constraints(standardized, **constraint_options)
    initial_edges = None
    if initial is not None:
        initial_edges = to_edge_indices(read_dag(initial, "initial", standardized), standardized)
    data, p, edge_penalty = standardized.search_data, len(standardized.names), penalty
    if edge_penalty is None:
        edge_penalty = compute_initial_penalty(data, constraints.count_pairs())

    def make_result(edges: Array, equal: bool, final_penalty: float) -> LearnedDAG:
        assumes_equal = noise == "equal" and not isinstance(noise, SelectedNoise)
        fitted = FittedDAG(data, edges)
        return LearnedDAG(
            standardized,
            fitted,
            constraints,
            equal,
            assumes_equal,
            final_penalty,
            non_gaussian=noise == "non_gaussian",
        )

    if p < 2:
        return make_result(np.empty((2, 0), np.int64), noise == "equal", edge_penalty)
    with open_progress_bar("learn_dag", progress) as update_progress:
        search = OrderSearch(data, constraints, edge_penalty, update_progress)
        search.start(initial_edges)
        if noise == "equal" and initial_edges is not None:
            _alternate_variance_and_graph(search, rng_state)
        else:
            search.optimize(0, rng_state)
            if noise == "equal":
                _search_with_equal_variances(search, rng_state)
        if penalty is None:  # the perturbations must compare graphs under about the final penalty
            _adapt_penalty(search, rng_state)
        search.perturb(restarts, rng_state)
        if penalty is None:
            _adapt_penalty(search, rng_state)
        result = make_result(search.edges, search.equal, search.edge_penalty)
        if noise == "non_gaussian":
            edges = reorient_edges(result.fitted, load_linear_values(standardized), constraints)
            return make_result(edges, False, search.edge_penalty)
        if noise == "auto" and data.blocks is None and _may_have_equal_variances(result.fitted):
            _search_with_equal_variances(search, rng_state)
            if penalty is None:
                _adapt_penalty(search, rng_state)
            candidate = make_result(search.edges, True, search.edge_penalty)
            if candidate.fitted.refit(standardized).supports_equal_variances():
                return candidate
    return result


def _may_have_equal_variances(fitted: FittedDAG) -> bool:
    """Test whether the smallest marginal variance equals the noise variance, as a source's would.

    The geometric mean of the residual variances estimates that noise variance in any order.
    """
    data = fitted.standardized
    min_variance = data.std.min() ** 2 * data.row_count / data.degrees_of_freedom
    difference = math.log(min_variance) - np.log(fitted.rss / fitted.degrees_of_freedom).mean()
    tolerance = 0.02 + 7 * math.sqrt(2 / data.degrees_of_freedom)
    return len(data.names) >= MIN_VARIABLES_FOR_EQUAL_NOISE and math.fabs(difference) < tolerance


def _search_with_equal_variances(search: OrderSearch, rng_state: Array) -> None:
    """Continue under equal variances, from the better of the current order and a greedy one."""
    fitted = FittedDAG(search.standardized, search.edges)
    search.rescore(
        noise_variance=math.exp(np.log(fitted.rss).mean()) / search.standardized.row_count
    )
    search.descend(0, rng_state)
    edges, score = search.edges, search.total_score
    search.start_greedily()
    search.descend(0, rng_state)
    if score < search.total_score:
        search.start_from(edges)
    _alternate_variance_and_graph(search, rng_state)


def _alternate_variance_and_graph(search: OrderSearch, rng_state: Array) -> None:
    """Alternate between the common noise variance and the graph."""
    for _ in range(5):
        previous_rss = FittedDAG(search.standardized, search.edges).rss.mean()
        search.rescore(noise_variance=previous_rss / search.standardized.row_count)
        search.optimize(0, rng_state)
        if FittedDAG(search.standardized, search.edges).rss.mean() > 0.99 * previous_rss:
            break


def _adapt_penalty(search: OrderSearch, rng_state: Array) -> None:
    standardized, pair_count = search.standardized, search.constraints.count_pairs()
    search.rescore(
        edge_penalty=compute_density_penalty(standardized, pair_count, search.edges.shape[1])
    )
    search.optimize(0, rng_state)
    if standardized.blocks is not None:  # its edges differ in parameters, and so in null gains
        return
    fitted = FittedDAG(standardized, search.edges)
    is_penalized = search.constraints.get_status(fitted.children, fitted.parents) == PENALIZED
    edge_penalty = raise_penalty_above_noise(
        standardized,
        pair_count,
        search.edge_penalty,
        fitted.compute_likelihood_ratios(search.equal)[is_penalized],
    )
    if edge_penalty > search.edge_penalty:
        search.rescore(edge_penalty=edge_penalty)
        search.descend(0, rng_state)
