"""The total effect of one variable on another."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np

from ..runtime.dispatch import dispatchable
from ..runtime.parallel import map_fits
from ..runtime.random_state import make_rng
from ..runtime.types import Node, Seed
from ..runtime.validation import check_count, check_fraction, format_items
from ._data.constraints import (
    CONSTRAINT_OPTIONS,
    EdgeConstraints,
    Edges,
    check_nodes,
    read_constraints,
    read_dag,
)
from ._data.standardized import StandardizedData, get_table, resample_data
from ._model.regression import AdjustedRegression, compute_t_statistics
from ._search.learners import Learner, get_tuning_options, split_options
from .adjustment import build_direction_graphs, find_adjustment_set, find_reachable_nodes
from .learn import learn_dag


@dataclass(frozen=True)
class TotalEffect:
    """The result of `total_effect`.

    Attributes
    ----------
    estimate : float
        The coefficient of the source, adjusted for `adjustment_set`.
    interval : (float, float)
        Covers the intervals of all adjustment sets that the data and knowledge allow.
    level : float
    stderr : float
        Of `estimate` alone.
    pvalue : float
        Tests that the effect is 0. It is the largest over those adjustment sets.
    adjustment_set : tuple
        In the order of the columns. Covariates are always adjusted for, and are not listed.
    identified : bool
        Whether the order of the source and target, and the directions of the source's edges, are
        known. If not, `estimate` is that of one possible graph: report `interval`.
    """

    estimate: float
    interval: tuple[float, float]
    level: float
    stderr: float | None = None
    pvalue: float | None = None
    adjustment_set: tuple[Node, ...] | None = None
    identified: bool | None = None

    def __repr__(self) -> str:
        low, high = self.interval
        return (
            f"TotalEffect(estimate={self.estimate:.4g}, interval=({low:.4g}, {high:.4g}), "
            f"level={self.level}, identified={self.identified})"
        )


@dispatchable
def total_effect(
    data: Any,
    source: Node,
    target: Node,
    *,
    dag: Edges | None = None,
    level: float = 0.95,
    resamples: int | None = None,
    learner: Learner = learn_dag,
    seed: Seed = 0,
    progress: bool | None = None,
    **options: Any,
) -> TotalEffect:
    """Estimate how much `target` changes when `source` is increased by one.

    The estimate is a regression coefficient, so an edge that is too weak for the search neither
    forces it to 0 nor confounds it. It is adjusted for every variable that the knowledge places
    before `source`. A variable whose order is unknown could be a confounder or a mediator, so the
    interval covers both cases. Standard errors allow for unequal spread and serial dependence.

    Parameters
    ----------
    data, seed, progress
        As in `learn_dag`.
    source, target : node
    dag : DiGraph or list of pairs, optional
        A graph that is assumed correct, with all its directions.
    level : float
    resamples : int, optional
        If given, a direction is used only if it is also ``oriented`` in more than half of this
        many bootstrap refits. It has no effect with a `dag`.
    learner, **options
        As in `linkage_test`. With a `dag`, only those that describe the table apply, such as
        ``covariates``.

    Returns
    -------
    TotalEffect

    Examples
    --------
    >>> truth = nx.DiGraph([("age", "dose"), ("age", "risk"), ("dose", "risk", {"weight": 2})])
    >>> data = ncd.sample_dag(truth, 2000, seed=0)
    >>> effect = ncd.total_effect(data, "dose", "risk", tiers=[{"age"}, {"dose"}, {"risk"}])
    >>> round(effect.estimate, 1), effect.adjustment_set, effect.identified
    (2.0, ('age',), True)
    """
    level, rng = check_fraction("level", level), make_rng(seed)
    resamples = 0 if resamples is None else check_count("resamples", resamples)
    standardized, options = split_options(data, learner, options)
    check_nodes([source, target], "source or target", standardized)
    if source == target:
        raise ValueError(f"source and target are both {source!r}")
    if source not in standardized.index_by_name:
        raise ValueError(f"source {source!r} is constant, so the data cannot show its effect")
    nominal = frozenset() if standardized.table is None else standardized.table.nominal
    if invalid := [node for node in (source, target) if node in nominal]:
        raise ValueError(
            f"source and target must be numeric, ordered or two-level, but {format_items(invalid)} "
            "has more levels; compare one level with the rest"
        )
    effect = _EffectCases(standardized, source, target, level)
    if dag is not None:
        if options:
            raise TypeError(f"{format_items(options)} are learner options, but dag is given")
        graph = nx.empty_graph(standardized.nodes, nx.DiGraph)
        graph.add_edges_from(read_dag(dag, "dag", standardized))
        return effect.estimate_in_known_graph(graph)
    learned = learner(standardized, progress=progress, **options)
    _withdraw_weak_marks(learned, standardized)
    if resamples:
        refit_options = options | get_tuning_options(learned)  # repeated rows would bias both
        _withdraw_unstable_marks(
            learned, standardized, learner, refit_options, rng.spawn(resamples), progress
        )
    constraints = read_constraints(
        standardized, **{name: options[name] for name in CONSTRAINT_OPTIONS if name in options}
    )
    return effect.estimate_in_learned_graph(learned, constraints)


class _EffectCases:
    """The regressions of `target` on `source` that a graph allows."""

    def __init__(
        self,
        standardized: StandardizedData,
        source: Node,
        target: Node,
        level: float,
    ) -> None:
        self.standardized, self.source, self.target = standardized, source, target
        self.level = level
        self.no_effect = TotalEffect(0.0, (0.0, 0.0), level, 0.0, 1.0, (), True)

    def estimate_in_known_graph(self, dag: nx.DiGraph) -> TotalEffect:
        if not nx.has_path(dag, self.source, self.target):
            return self.no_effect
        mediators = nx.descendants(dag, self.source) & nx.ancestors(dag, self.target)
        return self._combine_cases(find_adjustment_set(dag, self.source, self.target), mediators)

    def estimate_in_learned_graph(
        self, dag: nx.DiGraph, constraints: EdgeConstraints
    ) -> TotalEffect:
        source, target = self.source, self.target
        oriented, possible = build_direction_graphs(dag)
        known_before, known_after = _find_known_order(constraints, source)
        if target in known_before or nx.has_path(oriented, target, source):
            return self.no_effect
        after = find_reachable_nodes(oriented, [source, *known_after])
        fixed = known_before | set(oriented.pred[source])
        # A dropped edge has no known direction, so all other nodes may be causes of the source.
        unordered = set(dag) - fixed - after - find_reachable_nodes(oriented, [target])
        mediators = nx.descendants(possible, source) & nx.ancestors(possible, target)
        neighbors = nx.node_boundary(possible.reverse(copy=False), {source, target} | mediators)
        descendants = find_reachable_nodes(dag, [source, target])
        return self._combine_cases(
            fixed | set(dag.pred[source]) - {target},
            mediators - fixed,
            fixed=fixed,
            optional=(neighbors | mediators) & unordered,
            widest=fixed | unordered - descendants,
            may_be_reversed=target not in after,
            is_reversed=nx.has_path(dag, target, source),
            identified=target in after and not unordered & set(possible[source]),
        )

    def _combine_cases(
        self,
        adjusted: set[Node],
        mediators: set[Node],
        *,
        fixed: Collection[Node] = (),
        optional: Collection[Node] = (),
        widest: Collection[Node] = (),
        may_be_reversed: bool = False,
        is_reversed: bool = False,
        identified: bool = True,
    ) -> TotalEffect:
        """Estimate with `adjusted`; also cover `widest`, and `fixed` with subsets of `optional`."""
        index, level = self.standardized.index_by_name, self.level
        if self.target not in index:
            return self.no_effect

        def to_indices(nodes: Collection[Node]) -> list[int]:
            return sorted(index[node] for node in nodes if node in index)

        regression = AdjustedRegression(
            self.standardized,
            index[self.source],
            index[self.target],
            to_indices({self.target, *mediators}),
        )
        main = regression.fit_coefficient(to_indices(adjusted))
        # The linear adjustment is the familiar one, and stands unless curves change the answer.
        curved = regression.fit_coefficient(to_indices(adjusted), uses_curves=True)
        uses_curves = abs(curved.estimate - main.estimate) > main.stderr and np.isfinite(
            curved.stderr
        )
        main = curved if uses_curves else main
        if np.isinf(main.stderr):
            raise ValueError(
                f"the effect of {self.source!r} cannot be estimated: the {len(adjusted)} variables "
                f"to adjust for determine it in these {self.standardized.row_count} rows"
            )
        sets = [to_indices(widest)] * (0 < len(widest) < self.standardized.degrees_of_freedom / 2)
        if optional:
            sets += regression.find_extreme_sets(to_indices(fixed), to_indices(optional), level)
        cases = [main] + [
            regression.fit_coefficient(s, uses_curves=uses_curves)
            for s in dict.fromkeys(map(tuple, sets))
        ]
        bounds = [bound for case in cases for bound in case.compute_interval(level)]
        bounds += [0.0] * may_be_reversed
        return TotalEffect(
            0.0 if is_reversed else main.estimate,
            (min(bounds), max(bounds)),
            level,
            0.0 if is_reversed else main.stderr,
            1.0 if may_be_reversed else max(case.compute_pvalue() for case in cases),
            () if is_reversed else tuple(n for n in self.standardized.nodes if n in adjusted),
            identified,
        )


def _find_known_order(constraints: EdgeConstraints, source: Node) -> tuple[set[Node], set[Node]]:
    """Return the nodes that tiers and required edges place before `source`, and after it."""
    tiers, order = constraints.tier_by_node, nx.DiGraph(constraints.required)
    separators = [object() for _ in range(max(tiers.values(), default=0) + 2)]
    order.add_node(source)
    nx.add_path(order, separators)
    for node, tier in tiers.items():
        nx.add_path(order, [separators[tier], node, separators[tier + 1]])
    auxiliary = set(separators)
    return nx.ancestors(order, source) - auxiliary, nx.descendants(order, source) - auxiliary


def _withdraw_weak_marks(dag: nx.DiGraph, standardized: StandardizedData) -> None:
    """Set ``oriented`` to False where the reversed edge would need only weak additional edges.

    The search drops t statistics below the root of the penalty. Up to three times that counts as
    weak: in simulations, a smaller factor let weak confounders reverse an edge.
    """
    min_statistic, index = 3 * math.sqrt(dag.graph["penalty"]), standardized.index_by_name
    for u, v, edge in dag.edges(data=True):
        if edge["oriented_by"] == "structure":
            u_parents, v_parents = ({index[w] for w in dag.pred[x] if w in index} for x in (u, v))
            v_parents.remove(index[u])
            parents = sorted(u_parents | v_parents)
            into_v = compute_t_statistics(standardized.search_data, parents, index[v])
            into_u = compute_t_statistics(standardized.search_data, [*parents, index[v]], index[u])
            added = [into_v[parents.index(w)] for w in u_parents - v_parents]
            added += [into_u[parents.index(w)] for w in v_parents - u_parents]
            edge["oriented"] = max(added, default=0) > min_statistic


def _withdraw_unstable_marks(
    dag: nx.DiGraph,
    standardized: StandardizedData,
    learner: Learner,
    options: dict[str, Any],
    rngs: list[np.random.Generator],
    progress: bool | None,
) -> None:
    """Set ``oriented`` to False where at most half of the bootstrap refits agree."""
    row_count = len(get_table(standardized, "total_effect with resamples").rows)

    def find_oriented_edges(rng: np.random.Generator) -> list[tuple[Node, Node]]:
        resampled = resample_data(standardized, np.sort(rng.integers(row_count, size=row_count)))
        edges = learner(resampled, **options).edges(data="oriented")
        return [(u, v) for u, v, oriented in edges if oriented]

    refits = map_fits(find_oriented_edges, rngs, "total_effect", progress)
    counts = Counter(edge for edges in refits for edge in edges)
    for u, v, attributes in dag.edges(data=True):
        attributes["oriented"] &= counts[u, v] > len(rngs) / 2
