"""The test of a named set of edges against a null graph."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...runtime.types import Array
from .._data.constraints import FORBIDDEN, EdgeConstraints
from .._model.fitted import FittedDAG
from .edge_tests import run_adjacency_tests
from .likelihood_ratio import LikelihoodRatio, compute_likelihood_ratio
from .model_checks import CheckedDAG
from .testability import split_testable_sets


class EdgeSetTest(NamedTuple):
    """The best testable set's result, corrected for the number of sets, and its fit, if any."""

    ratio: LikelihoodRatio
    alternative: FittedDAG | None


def run_edge_set_test(
    null: FittedDAG,
    hypothesis: Array,
    constraints: EdgeConstraints,
    checked: CheckedDAG,
    is_eligible: Array,
    *,
    equal: bool,
    get_max_statistic: Callable[[FittedDAG], float] = lambda alternative: np.inf,
) -> EdgeSetTest:
    """Test whether adding the (2, m) edges of `hypothesis` improves on `null`.

    Only the edges in `is_eligible` can reject. Unless `checked` passes the model checks, one of
    them must also be significant in the robust independence test, with Bonferroni's correction.
    """
    best = EdgeSetTest(LikelihoodRatio(1.0, 0.0, 0), None)
    key = [len(null.rss), 1]
    sets = split_testable_sets(null.edges, hypothesis, constraints)
    for tested in sets:
        full = FittedDAG(null.standardized, np.hstack([null.edges, tested]))
        ratio = compute_likelihood_ratio(null, full, equal, get_max_statistic(full))
        candidates = np.flatnonzero(
            np.isin(
                key @ full.edges, np.intersect1d(key @ tested, key @ hypothesis[:, is_eligible])
            )
        )
        if not candidates.size:
            ratio = ratio._replace(pvalue=1.0)
        elif ratio.pvalue < best.ratio.pvalue and checked.rows and not checked.is_gaussian:
            # The search may have reversed edges, so these get the tests of a learned edge.
            tests = run_adjacency_tests(
                checked.replace_fit(full), max(constraints.count_pairs(), 1), candidates
            )
            pvalue = tests.pvalues[candidates].min() * tested.shape[1]
            ratio = ratio._replace(pvalue=max(ratio.pvalue, float(pvalue)))
        if best.alternative is None or ratio.pvalue < best.ratio.pvalue:
            best = EdgeSetTest(ratio, full)
    pvalue = min(best.ratio.pvalue * max(len(sets), 1), 1.0)
    return best._replace(ratio=best.ratio._replace(pvalue=pvalue))


def find_eligible_edges(edges: Array, constraints: EdgeConstraints, checked: CheckedDAG) -> Array:
    """Return whether the data may support each of the hypothesised (2, m) `edges`.

    An edge needs no evidence of direction if its reverse is hypothesised too, or is forbidden.
    """
    p = len(constraints.tier)
    is_undirected = np.isin([1, p] @ edges, [p, 1] @ edges)
    is_known = constraints.get_status(edges[0], edges[1]) == FORBIDDEN
    return np.asarray(is_undirected | is_known | checked.supports_direction(edges))
