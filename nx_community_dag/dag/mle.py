"""Li, Shen and Pan's constrained maximum likelihood estimate."""

import math
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import networkx as nx
import numpy as np
lazy from sklearn.exceptions import ConvergenceWarning

from ..runtime.dispatch import dispatchable
from ..runtime.progress import open_progress_bar
from ..runtime.types import Array, Node
from ..runtime.validation import check_count, check_number
from ._data.constraints import (
    ACTIVE,
    REQUIRED,
    UNPENALIZED,
    Edges,
    Tiers,
    WithinTiers,
    read_constraints,
    read_dag,
    to_edge_indices,
)
from ._data.standardized import Autocorrelation, standardize_data
from ._inference.digraph import to_digraph
from ._model.cycles import break_cycles
from ._model.fitted import FittedDAG
from ._model.learned import LearnedDAG
from ._model.penalty import compute_density_penalty
from ._search.admm import ConvexStep
from ._search.order_search import UNUSED_RNG_STATE, OrderSearch
from ._search.screening import find_reversal_candidates

MAX_VARIABLES = 2_000


@dispatchable
def mle_dag(
    data: Any,
    *,
    tau: float | None = None,
    mu: float | None = None,
    rho: float | None = None,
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
    tol: float = 1e-4,
    max_iter: int = 1000,
    dc_tol: float = 1e-8,
    dc_max_iter: int = 20,
    callback: Callable[[float], object] | None = None,
    progress: bool | None = None,
) -> nx.DiGraph:
    """Estimate a DAG with equal noise variances by DC programming and ADMM.

    Minimises ``RSS / 2 + mu * sum(min(|weight|, tau))`` over acyclic weights. Each DC step frees
    the present edges of their penalty and solves the convex problem that is left. It then drops
    edges below `tau`, activates the pairs whose acyclicity constraints bind, orients them by loss
    and refits. The new graph is accepted if the objective falls.

    The result depends on the columns' units. `learn_dag` is faster and assumes less.

    Parameters
    ----------
    data
        As in `learn_dag`, with at most 2,000 variables.
    tau : float, optional
        The smallest weight of an edge. By default it is well below what `n` rows can detect.
    mu : float, optional
        The L1 weight, so that an edge costs ``mu * tau``. By default that is the penalty which
        `learn_dag` sets from the graph's density.
    rho : float, optional
        The first value of ADMM's parameter, which then adapts.
    initial : DiGraph or list of pairs, optional
        By default the variables are ordered greedily, each time taking the one with the least
        residual variance, and regressed on those before them.
    required, forbidden, candidates, unpenalized, tiers, within_tiers, covariates, center, progress
        As in `learn_dag`. Required and unpenalized edges may be weaker than `tau`.
    autocorrelation
        As in `learn_dag`. The estimate uses the table as it is; p-values and directions use its
        preprocessed rows.
    tol, max_iter
        ADMM stops when its residuals' root mean square, in standard units, is below `tol`.
    dc_tol, dc_max_iter
        The DC steps stop when the objective falls by less than this fraction.
    callback : callable, optional
        Gets the objective after each DC step.

    Returns
    -------
    DiGraph
        As from `learn_dag`, with the graph attributes ``tau`` and ``mu`` too. Where the data
        reject equal variances, edges are ``oriented`` only by structure or knowledge.

    Warns
    -----
    sklearn.exceptions.ConvergenceWarning
        If either iteration limit was reached. The result is still a DAG.

    References
    ----------
    Yuan, Shen, Pan and Wang, Biometrika 106, 2019; Li, Shen and Pan, JASA 115, 2020.

    Examples
    --------
    >>> truth = ncd.random_dag(20, seed=0)
    >>> dag = ncd.mle_dag(ncd.sample_dag(truth, 1000, seed=0), tau=0.3, mu=1)
    >>> ncd.structural_hamming_distance(truth, dag)
    0
    """
    tau = None if tau is None else check_number("tau", tau, positive=True)
    mu = None if mu is None else check_number("mu", mu)
    rho = None if rho is None else check_number("rho", rho, positive=True)
    tol, dc_tol = check_number("tol", tol, positive=True), check_number("dc_tol", dc_tol)
    max_iter, dc_max_iter = (
        check_count("max_iter", max_iter),
        check_count("dc_max_iter", dc_max_iter),
    )
    standardized = standardize_data(
        data,
        covariates,
        center,
        MAX_VARIABLES,
        autocorrelation=autocorrelation,
        numeric_purpose="mle_dag",
    )
    constraints = read_constraints(
        standardized, required, forbidden, candidates, unpenalized, tiers, within_tiers
    )
    start = (
        None
        if initial is None
        else to_edge_indices(read_dag(initial, "initial", standardized), standardized)
    )
    edge_penalty = compute_density_penalty(
        standardized, constraints.count_pairs(), len(standardized.names)
    )
    tau = tau or math.sqrt(edge_penalty / standardized.row_count / 2)
    if len(standardized.names) < 2:
        empty = FittedDAG(standardized, np.empty((2, 0), np.int64))
        parameters = {"tau": tau, "mu": mu or 0.0}
        return to_digraph(LearnedDAG(standardized, empty, constraints, True, True, 0.0, parameters))
    with open_progress_bar("mle_dag", progress) as update_progress:
        problem = _Problem(
            OrderSearch(standardized, constraints, edge_penalty, update_progress), tau, mu, start
        )
        step = ConvexStep(standardized, constraints, tau, problem.mu, rho)
        for _ in range(dc_max_iter):
            solved = step.solve(problem.best.edges, tol, max_iter, update_progress)
            before = problem.compute_objective(problem.best)
            problem.activate_edges(step.weight_ratios, step.find_binding_pairs())
            after = problem.compute_objective(problem.best)
            if callback is not None:
                callback(after)
            if converged := after >= before * (1 - dc_tol):
                break
    if not (solved and converged):
        _warn_not_converged(f"max_iter={max_iter}" if converged else f"dc_max_iter={dc_max_iter}")
    best = problem.best
    penalty = 2 * problem.mu * tau / _compute_noise_variance(best)
    parameters = {"tau": tau, "mu": problem.mu}
    return to_digraph(LearnedDAG(standardized, best, constraints, True, True, penalty, parameters))


# Lets the functions that take a learner check its limits before they read the rows.
vars(mle_dag)["table_options"] = frozendict(
    max_columns=MAX_VARIABLES, numeric_purpose="mle_dag", relations="linear"
)


class _Problem:
    """The penalised objective, and the best graph so far."""

    def __init__(self, search: OrderSearch, tau: float, mu: float | None, start: Array | None):
        self.search, self.tau, self.entry_penalty = search, tau, search.edge_penalty
        standardized = search.standardized
        # With equal noise, the least marginal variance is a source's, and so the noise's.
        search.rescore(noise_variance=float(standardized.std.min()) ** 2)
        search.start(None)
        search.rescore(min_weight=tau)
        self.best = FittedDAG(standardized, search.edges)
        self.mu = (
            self.entry_penalty * _compute_noise_variance(self.best) / (2 * tau)
            if mu is None
            else mu
        )
        self._load_edges(self.best.edges if start is None else start, np.empty((2, 0), np.int64))
        self.best = FittedDAG(standardized, search.edges)

    def compute_objective(self, fitted: FittedDAG) -> float:
        is_penalized = (
            self.search.constraints.get_status(fitted.children, fitted.parents) < UNPENALIZED
        )
        magnitudes = np.minimum(np.abs(fitted.weights[is_penalized]), self.tau)
        return float(fitted.rss.sum() / 2 + self.mu * magnitudes.sum())

    def activate_edges(self, weight_ratios: Array, binding: Array) -> None:
        """Round a convex solution to a DAG, try the `binding` pairs, and keep it if better."""
        search, p, current_edges = self.search, len(weight_ratios), self.best.edges
        strengths = weight_ratios.copy()
        if search.constraints.edge_status.size:
            strengths[search.constraints.edge_status == REQUIRED] = np.inf
        kept = np.array(np.nonzero(strengths > 1 - 1e-9))
        rounded = break_cycles(kept[::-1], strengths[*kept], p)
        for start in (rounded, current_edges):
            self._load_edges(
                start, np.hstack([binding, find_reversal_candidates(current_edges, p)])
            )
            # Orient first: a low penalty or a minimum weight would hide a wrong direction.
            active_penalty = search.score.penalties[ACTIVE]
            for edge_penalty, min_weight in (
                (search.edge_penalty, 0.0),
                (active_penalty, self.tau),
            ):
                search.rescore(
                    edge_penalty=search.edge_penalty,
                    active_penalty=edge_penalty,
                    min_weight=min_weight,
                )
                search.descend(0, UNUSED_RNG_STATE)
            candidate = FittedDAG(search.standardized, search.edges)
            if self.compute_objective(candidate) < self.compute_objective(self.best):
                self.best = candidate
                return

    def _load_edges(self, edges: Array, pairs: Array) -> None:
        """Refit `edges` without the weak ones. A new edge must also exceed `entry_penalty`."""
        variance = _compute_noise_variance(self.best)
        active_penalty = 2 * self.mu * self.tau / variance
        search = self.search
        search.rescore(
            edge_penalty=max(active_penalty, self.entry_penalty),
            active_penalty=active_penalty,
            noise_variance=variance,
        )
        search.restrict(np.hstack([pairs, edges]), self.best.edges if pairs.size else edges)
        search.start_from(edges)


def _compute_noise_variance(fitted: FittedDAG) -> float:
    return float(fitted.rss.mean()) / fitted.standardized.row_count


def _warn_not_converged(limit: str) -> None:
    message = f"mle_dag stopped at {limit} before it converged; raise that limit"
    warnings.warn(message, ConvergenceWarning, stacklevel=2)
