"""Which groups of variables drive which."""

import itertools
from typing import Any, Literal

import networkx as nx
import numpy as np
from scipy.special import chdtrc

from ..graph.partition import Communities, read_groups, to_labels
from ..runtime.dispatch import dispatchable
from ..runtime.parallel import map_fits
from ..runtime.types import Array
from ..runtime.validation import check_choice
from ._data.constraints import FORBIDDEN, Edge, check_nodes, to_edge_indices
from ._data.standardized import StandardizedData
from ._inference.edge_tests import compute_given_pvalues
from ._inference.hypothesis_tests import find_eligible_edges, run_edge_set_test
from ._inference.likelihood_ratio import LikelihoodRatio
from ._inference.model_checks import CheckedDAG
from ._model.fitted import FittedDAG
from ._search.learners import Learner
from .learn import learn_dag
from .linkage import (
    check_hypothesis,
    get_constraint_options,
    has_rejected_assumption,
    run_learner,
    run_linkage_test,
    split_test_options,
)

_UNTESTABLE = LikelihoodRatio(1.0, 0.0, 0)


@dispatchable
def module_graph(
    data: Any,
    communities: Communities,
    *,
    learner: Learner = learn_dag,
    null: Literal["search", "drop"] = "search",
    robust: bool = True,
    progress: bool | None = None,
    **options: Any,
) -> nx.DiGraph:
    """Test, for each ordered pair of communities of variables, for an edge from one to the other.

    The graph is learned once, and again without each pair's edges. Two tests are combined with
    Bonferroni's correction: of the strongest learned edge, which must also beat every graph without
    such edges, and of all testable edges together, which detects many weak ones. Directions follow
    the rule of `linkage_test`.

    Find the communities on other rows than these. Communities found on the same rows were drawn
    around the very links that are tested, so the p-values would not hold.

    Parameters
    ----------
    data, progress
        As in `learn_dag`.
    communities : list of sets
        Disjoint sets of variables. Variables in none of them stay in the model.
    learner, null, robust, **options
        As in `linkage_test`. With ``null="drop"`` each pair gets exactly that test.

    Returns
    -------
    DiGraph
        Node ``i`` is ``communities[i]`` and has its ``size``. Every ordered pair has an edge with
        the ``statistic`` and ``df`` of the better test, its ``pvalue_raw``, and a ``pvalue`` with
        Bonferroni's correction for the number of pairs.

    Examples
    --------
    >>> truth = nx.gn_graph(6, seed=1).reverse()
    >>> truth = nx.disjoint_union(truth, truth)
    >>> truth.add_edge(5, 6)
    >>> rows = np.column_stack(list(ncd.sample_dag(truth, 2000, seed=0).values()))
    >>> skeleton = ncd.learn_dag(rows[:1000]).to_undirected()
    >>> modules = nx.community.greedy_modularity_communities(skeleton, cutoff=2, best_n=2)
    >>> drives = ncd.module_graph(rows[1000:], sorted(modules, key=min), noise="equal")
    >>> [(i, j) for i, j, pvalue in drives.edges(data="pvalue") if pvalue < 0.05]
    [(0, 1)]
    """
    check_choice("null", null, ["search", "drop"])
    standardized, options = split_test_options(data, learner, options, robust)
    groups = read_groups(communities)
    check_nodes(itertools.chain(*groups), "communities", standardized)
    to_labels({node: index for index, node in enumerate(standardized.nodes)}, groups, partial=True)
    if not all(groups):
        raise ValueError("communities contains an empty set")
    members = [[node for node in standardized.nodes if node in group] for group in map(set, groups)]

    pairs = list(itertools.permutations(range(len(members)), 2))
    tester = _ModuleTester(standardized, learner, options) if pairs and null == "search" else None

    def test_pair(pair: tuple[int, ...]) -> LikelihoodRatio:
        hypothesis = list(itertools.product(members[pair[0]], members[pair[1]]))
        if tester is None:
            return run_linkage_test(standardized, hypothesis, learner, False, options).ratio
        return tester.test_edges(hypothesis)

    graph = nx.DiGraph()
    graph.add_nodes_from((index, {"size": len(nodes)}) for index, nodes in enumerate(members))
    for pair, ratio in zip(
        pairs, map_fits(test_pair, pairs, "module_graph", progress), strict=True
    ):
        graph.add_edge(
            *pair,
            statistic=ratio.statistic,
            df=ratio.df,
            pvalue_raw=ratio.pvalue,
            pvalue=min(ratio.pvalue * len(pairs), 1.0),
        )
    return graph


class _ModuleTester:
    """One learned graph, against which all the edges from one module to another are tested.

    Leaving those edges unpenalized, as `linkage_test` does, would make the graph dense. That is
    slow, and hides the v-structures that give directions.
    """

    def __init__(
        self, standardized: StandardizedData, learner: Learner, options: dict[str, Any]
    ) -> None:
        learned = run_learner(learner, standardized, options, tests_direction=True)
        if has_rejected_assumption(learned):
            learner, options = learn_dag, get_constraint_options(options) | {"noise": "unequal"}
            learned = run_learner(learner, standardized, options)
        self.learner, self.learned = learner, learned
        self.options = options | learned.tuning_options | {"initial": learned.named_edges}
        self.checked = CheckedDAG(standardized, learned.fitted)
        self.edge_pvalues = compute_given_pvalues(self.checked)

    def test_edges(self, hypothesis: list[Edge]) -> LikelihoodRatio:
        """Test that none of the edges in `hypothesis` is present."""
        check_hypothesis(hypothesis, self.options)
        learned, constraints, null = self.learned, self.learned.constraints, self.learned.fitted
        edges = to_edge_indices(hypothesis, learned.standardized)
        edges = edges[:, constraints.get_status(edges[1], edges[0]) != FORBIDDEN]
        edges, key = edges[:, np.lexsort(edges)], [len(null.rss), 1]
        ratios = [_UNTESTABLE, _UNTESTABLE]
        if (present := np.flatnonzero(np.isin(key @ null.edges, key @ edges))).size:
            options = self.options | {"forbidden": self.options["forbidden"] + hypothesis}
            null = run_learner(self.learner, learned.standardized, options).fitted
            ratios[0] = self._test_strongest_edge(present, null, edges.shape[1])
        if (np.bincount(edges[1], minlength=len(null.rss)) < null.degrees_of_freedom - 1).all():
            is_eligible = find_eligible_edges(edges, constraints, self.checked)
            ratios[1] = run_edge_set_test(
                null, edges, constraints, self.checked, is_eligible, equal=learned.equal
            ).ratio
        best = min(ratios, key=lambda ratio: (ratio.pvalue, -ratio.df))
        return best._replace(pvalue=min(len(ratios) * best.pvalue, 1.0))

    def _test_strongest_edge(
        self, present: Array, null: FittedDAG, hypothesis_size: int
    ) -> LikelihoodRatio:
        """Test the learned edges at the indices `present`, which `null` was searched without.

        Adjacency is corrected for all hypothesised edges, and direction only for the learned ones.
        """
        learned = self.learned
        edges, penalty = learned.fitted.edges[:, present], learned.compute_penalty
        is_eligible = find_eligible_edges(edges, learned.constraints, self.checked)
        adjacency = np.where(is_eligible, self.edge_pvalues[present] * hypothesis_size, 1)
        # An edge that `null` drops, rather than reverses, is not charged its penalty.
        refunds = [
            0.0 if v in null.get_parents(u) else penalty(np.array([[u], [v]])) for u, v in edges.T
        ]
        advantage = learned.compute_score(null) - learned.compute_score(learned.fitted)
        ratios = learned.fitted.compute_likelihood_ratios(learned.equal)[present]
        statistics = np.clip(advantage + np.array(refunds), 0, ratios)
        pvalues = np.maximum(adjacency, chdtrc(1, statistics) * len(present))
        best = int(pvalues.argmin())
        return LikelihoodRatio(min(float(pvalues[best]), 1.0), float(statistics[best]), 1)
