"""Causal structure when common causes may be hidden."""

import functools
from typing import Any

import networkx as nx
import numpy as np

from ..runtime.dispatch import dispatchable
from ..runtime.types import Array
from ._data.constraints import FORBIDDEN, REQUIRED, EdgeConstraints
from ._data.standardized import list_collinear_groups
from ._inference.edge_tests import compute_qvalues
from ._inference.model_checks import CheckedDAG
from ._inference.pag_rules import ARROW, CIRCLE, TAIL, Marks, Pair, orient_skeleton
from ._inference.separation import SeparationTester
from ._search.learners import check_option_names, split_options
from .learn import learn_dag, search_dag

_SIGNIFICANCE_LEVEL = 0.05
_MARK_ORDER = (TAIL, CIRCLE, ARROW)  # an arc points from the earlier mark to the later one


@dispatchable
def learn_pag(data: Any, **options: Any) -> nx.DiGraph:
    """Learn a partial ancestral graph (PAG), which allows for hidden common causes.

    It runs the search of `learn_dag`, removes the edges that some set of variables separates, and
    applies the orientation rules of FCI wherever the tests are decisive. It assumes that there are
    no cycles, and that the rows were not selected on the variables.

    Parameters
    ----------
    data : array, frame, mapping, Moments or graph
        As in `learn_dag`.
    **options
        Those of `learn_dag`, except `intervention_targets` and an "equal" or "non_gaussian"
        `noise`. A `required` edge is directed. An edge that `tiers`, `forbidden` or `candidates`
        exclude in one direction has an arrowhead at that source. A pair that they exclude in both
        directions is not adjacent, so it is also taken to have no hidden common cause.

    Returns
    -------
    DiGraph
        One arc for each adjacency. An arc with one arrowhead points at it. Arcs have:

        ``source_mark``, ``target_mark``
            "tail" if that node is a cause of the other, directly or not; "arrow" if it is not; and
            "circle" if that is undetermined. Two arrowheads mean a hidden common cause.
        ``pvalue``, ``qvalue``
            Test that some set of the other variables separates the two, allowing for the search.
            They control the family-wise error rate and the false discovery rate.

        The graph has ``n_samples``, ``penalty`` and ``model_checks``, as in `learn_dag`.

    Examples
    --------
    >>> truth = nx.DiGraph([("a", "x"), ("hidden", "x"), ("hidden", "y"), ("b", "y")])
    >>> data = ncd.sample_dag(truth, 2000, seed=0)
    >>> del data["hidden"]
    >>> arc = ncd.learn_pag(data)["x"]["y"]
    >>> arc["source_mark"], arc["target_mark"]
    ('arrow', 'arrow')
    """
    check_option_names("learn_pag", learn_dag, options)
    if (noise := options.get("noise")) in ("equal", "non_gaussian"):
        raise ValueError(
            f"noise={noise!r} assumes independent noise terms, which hidden common causes "
            "violate; omit it, or use learn_dag"
        )
    if options.get("intervention_targets") is not None:
        raise ValueError(
            "learn_pag does not take intervention_targets: an intervention also removes its "
            "target's hidden causes, so the conditions have different PAGs. Pass the rows of one "
            "condition, or use learn_dag"
        )
    standardized, options = split_options(data, learn_dag, options)
    options["noise"] = "unequal"
    learned = search_dag(standardized, **options)
    checked, constraints = CheckedDAG(standardized, learned.fitted), learned.constraints
    tester, edges = SeparationTester(checked), checked.fitted.edges
    is_separated, pvalues = tester.test_edges(_orient_edges(edges, tester, constraints))
    test_count = max(constraints.count_pairs(), 1)
    is_kept = ~is_separated | (constraints.get_status(*edges[::-1]) == REQUIRED)
    edges, pvalues = edges[:, is_kept], pvalues[is_kept]
    pairs = [(u, v) for u, v in edges.T.tolist()]
    marks = _orient_edges(edges, tester, constraints)
    known_marks = _find_known_marks(edges, constraints)
    # A tail claims an effect, which needs a significant adjacency.
    for u, v in edges.T[pvalues * test_count >= _SIGNIFICANCE_LEVEL].tolist():
        for other, node in {(u, v), (v, u)}.difference(known_marks):
            marks[other][node] = CIRCLE if marks[other][node] == TAIL else marks[other][node]

    names, index = standardized.names, {node: i for i, node in enumerate(standardized.nodes)}
    # A required edge of a constant column is not among `pairs`.
    arcs = dict.fromkeys(constraints.required, (TAIL, ARROW, 1.0, 1.0))
    adjusted = np.minimum(pvalues * test_count, 1), compute_qvalues(pvalues, test_count)
    for (u, v), (pvalue, qvalue) in zip(pairs, np.transpose(adjusted).tolist(), strict=True):
        (*_, source), (*_, target) = sorted(
            (_MARK_ORDER.index(marks[b][a]), (b, a) in known_marks, index[names[a]], a)
            for a, b in ((u, v), (v, u))
        )
        end_marks = marks[target][source], marks[source][target]
        arcs[names[source], names[target]] = (*end_marks, pvalue, qvalue)
    pag = nx.DiGraph(
        n_samples=standardized.row_count, penalty=learned.penalty, model_checks=checked.status
    )
    pag.add_nodes_from(standardized.nodes)
    nx.set_node_attributes(pag, constraints.tier_by_node, "tier")
    for number, group in enumerate(list_collinear_groups(standardized)):
        pag.add_nodes_from(group, collinear_group=number)
    for arc in sorted(arcs, key=lambda arc: (index[arc[0]], index[arc[1]])):
        attributes = zip(("source_mark", "target_mark", "pvalue", "qvalue"), arcs[arc], strict=True)
        pag.add_edge(*arc, **dict(attributes))
    return pag


def _orient_edges(edges: Array, tester: SeparationTester, constraints: EdgeConstraints) -> Marks:
    classify_triple = functools.cache(tester.classify_triple)
    known_marks = _find_known_marks(edges, constraints)
    return orient_skeleton(edges.T.tolist(), classify_triple, known_marks, constraints.tier)


def _find_known_marks(edges: Array, constraints: EdgeConstraints) -> dict[Pair, str]:
    """Return the mark at v of each pair (u, v) whose edge `constraints` orient."""
    known_marks = {}
    statuses = constraints.get_status(*edges[::-1]), constraints.get_status(*edges)
    for (u, v), status, reverse_status in zip(edges.T.tolist(), *statuses, strict=True):
        if status == REQUIRED:
            known_marks[v, u] = TAIL
        if status == REQUIRED or reverse_status == FORBIDDEN:
            known_marks[u, v] = ARROW
    return known_marks
