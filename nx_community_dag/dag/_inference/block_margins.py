"""The evidence against reversing each edge, where one partial correlation cannot express it."""

import numpy as np
from scipy.special import ndtri

from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array
from .._data.preprocessing import PreprocessedRows
from .._model.family_score import INFEASIBLE, evaluate_family, make_workspace
from .._model.fitted import FittedDAG
from .independence import Query, compute_independence_pvalues

_MAX_BLOCKS = 2  # 20,000 rows suffice for the evidence of a direction


def compute_structure_margins(
    fitted: FittedDAG, rows: PreprocessedRows, is_eligible: Array
) -> Array:
    """Return the (2, m) collider and chain margins of the eligible edges, as squared z scores.

    Reversing u -> v would need an edge to u from each other parent of v, which is dependent on u
    given v, and an edge to v from each parent of u.
    """
    terms: list[tuple[int, int, Query, Query | None]] = []
    for index in np.flatnonzero(is_eligible).tolist():
        u, v = fitted.parents[index].item(), fitted.children[index].item()
        above, beside = (
            set(fitted.get_parents(u).tolist()),
            set(fitted.get_parents(v).tolist()) - {u},
        )
        for w in beside - above:
            pair = min(u, w), max(u, w)
            baseline = Query(*pair, tuple(sorted(above)))
            terms.append((0, index, Query(*pair, tuple(sorted({v, *above}))), baseline))
        terms += [(1, index, Query(w, v, tuple(sorted(beside))), None) for w in above - beside]
    queries = list(dict.fromkeys(query for term in terms for query in term[2:] if query))
    pvalues = np.maximum(compute_independence_pvalues(rows, queries, _MAX_BLOCKS), 1e-300)
    squares = dict(zip([*queries, None], [*ndtri(pvalues / 2) ** 2, 0], strict=True))
    margins = np.zeros((2, len(is_eligible)))
    for kind, index, query, subtracted in terms:
        margins[kind, index] = max(margins[kind, index], squares[query] - squares[subtracted])
    return margins


def compute_intervention_margins(fitted: FittedDAG) -> Array:
    """Return by how much each edge scores better than its reverse, given both ends' parents.

    The two are equivalent, and the margin is 0, unless the ends are set in different rows.
    """
    margins, blocks = np.zeros(len(fitted.parents)), fitted.blocks
    if blocks is None or not blocks.row_set.any():
        return margins
    work = make_workspace(blocks)
    for index in np.flatnonzero(np.not_equal(*blocks.row_set[fitted.edges])):
        raise_if_cancelled()
        u, v = fitted.parents[index], fitted.children[index]
        others = np.setdiff1d(np.union1d(fitted.get_parents(u), fitted.get_parents(v)), u)
        scores = [
            evaluate_family(blocks, work, child, parents)
            for parent, child in ((u, v), (v, u))
            for parents in (others, np.union1d(others, parent))
        ]
        if max(scores) < INFEASIBLE / 2:
            margins[index] = np.dot(scores, [1, -1, -1, 1])
    return np.asarray(margins / fitted.missing_inflation)
