"""The test that a whole directed path is present."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import networkx as nx

from ..runtime.dispatch import dispatchable
from ..runtime.parallel import map_fits
from ..runtime.types import Node
from ..runtime.validation import check_choice, check_count, check_flag, check_fraction
from ._data.constraints import FORBIDDEN, Edge, read_constraints, read_edges, to_edge_indices
from ._data.standardized import StandardizedData
from ._inference.digraph import to_digraph
from ._search.learners import Learner
from .equivalence import check_dag
from .learn import learn_dag
from .linkage import LinkageResult, get_constraint_options, run_linkage_test, split_test_options


@dataclass(frozen=True)
class PathwayTest:
    """The result of `pathway_test`.

    Attributes
    ----------
    statistic : float
        The smallest of the links' statistics.
    pvalue : float
    links : DiGraph
        The path. Each edge has ``pvalue`` (of that direction), ``pvalue_adjacent`` (of either)
        and ``status``: "supported", "linked, direction unresolved", "linked, direction reversed",
        "no link found", or, where the prior knowledge leaves it untestable, "ruled out by tiers"
        or "ruled out by knowledge".
    """

    statistic: float
    pvalue: float
    links: nx.DiGraph = field(repr=False)


@dispatchable
def pathway_test(
    data: Any,
    path: Iterable[Node] | nx.Graph,
    *,
    learner: Learner = learn_dag,
    directed: bool = True,
    breakpoints: int = 1,
    alpha: float = 0.05,
    null: Literal["search", "drop"] = "search",
    robust: bool = True,
    progress: bool | None = None,
    **options: Any,
) -> PathwayTest:
    """Test that some edge of `path` is missing. A small p-value supports the whole path.

    Parameters
    ----------
    data, progress
        As in `learn_dag`.
    path : list of nodes, list of edges, or graph
    learner, null, robust, **options
        As in `linkage_test`, which tests each link.
    directed : bool
        If false, ask only whether each node is linked to the next.
    breakpoints : int
        How many edges the null takes to be missing. The weakest link's p-value is raised to this
        power, so only 1 is valid whatever the truth.
    alpha : float
        The level at which the links' ``status`` is worded.

    Returns
    -------
    PathwayTest

    Examples
    --------
    >>> data = ncd.sample_dag(nx.DiGraph([("a", "b"), ("b", "c")]), 500, seed=0)
    >>> ncd.pathway_test(data, ["a", "b", "c"], noise="equal").pvalue < 0.001
    True
    >>> ncd.pathway_test(data, ["a", "b", "c"]).links["a"]["b"]["status"]
    'linked, direction unresolved'
    """
    alpha, directed = check_fraction("alpha", alpha), check_flag("directed", directed)
    check_choice("null", null, ["search", "drop"])
    standardized, options = split_test_options(data, learner, options, robust)
    edges = _read_path(path, standardized, directed)
    breakpoints = check_count("breakpoints", breakpoints, 1, len(edges))

    exclusions = _find_excluded_links(edges, standardized, options)

    def test_link(hypothesis: list[Edge]) -> LinkageResult:
        return run_linkage_test(standardized, hypothesis, learner, null == "search", options)

    hypotheses = [[edge] for edge in edges] + [[(u, v), (v, u)] for u, v in edges]
    results = map_fits(test_link, hypotheses, "pathway_test", progress)
    links, ratios = nx.DiGraph(), []
    for (u, v), one_way, either_way in zip(edges, results, results[len(edges) :], strict=False):
        forward, adjacent = one_way.ratio, either_way.ratio
        status = "supported" if forward.pvalue < alpha else "no link found"
        if (u, v) in exclusions:
            status, forward = exclusions[u, v], forward._replace(pvalue=1.0, statistic=0.0)
        elif adjacent.pvalue < alpha <= forward.pvalue:
            backwards = to_digraph(either_way.alternative).get_edge_data(v, u, {}).get("oriented")
            status = f"linked, direction {'reversed' if backwards else 'unresolved'}"
        links.add_edge(u, v, pvalue=forward.pvalue, pvalue_adjacent=adjacent.pvalue, status=status)
        ratios.append(forward if directed else adjacent)
    max_pvalue = max(ratio.pvalue for ratio in ratios)
    return PathwayTest(min(ratio.statistic for ratio in ratios), max_pvalue**breakpoints, links)


def _find_excluded_links(
    edges: list[Edge], standardized: StandardizedData, options: dict[str, Any]
) -> dict[Edge, str]:
    """Return the status of each link that is forbidden, or is on a path against the tiers."""
    constraints = read_constraints(standardized, **get_constraint_options(options))
    path, tiers, exclusions = nx.DiGraph(edges), constraints.tier_by_node, {}
    for u, v in edges:
        earlier = [tiers[node] for node in (u, *nx.ancestors(path, u)) if node in tiers]
        later = [tiers[node] for node in (v, *nx.descendants(path, v)) if node in tiers]
        parents, children = to_edge_indices([(u, v)], standardized)
        if earlier and later and max(earlier) > min(later):
            exclusions[u, v] = "ruled out by tiers"
        elif (constraints.get_status(children, parents) == FORBIDDEN).any():
            exclusions[u, v] = "ruled out by knowledge"
    return exclusions


def _read_path(
    path: Iterable[Node] | nx.Graph, standardized: StandardizedData, directed: bool
) -> list[Edge]:
    is_graph = isinstance(path, nx.Graph)
    if isinstance(path, str | set | frozenset) or (
        is_graph and directed and not nx.is_directed(path)
    ):
        raise TypeError("path must be a list of nodes in order, a list of edges, or a DiGraph")
    steps: list[Any] = list(nx.edges(path) if is_graph else path)
    if not (
        is_graph
        or all(isinstance(step, tuple) and step not in standardized.nodes for step in steps)
    ):
        steps = list(itertools.pairwise(steps))
    if not (edges := read_edges(steps, "path", standardized)):
        raise ValueError("path must have at least two nodes")
    check_dag(nx.DiGraph(edges), "path")
    return edges
