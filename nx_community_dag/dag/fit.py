"""Weights and p-values for a DAG that is given."""

from collections.abc import Iterable
from typing import Any, Literal

import networkx as nx
import numpy as np

from ..runtime.dispatch import dispatchable
from ..runtime.types import Array, Node
from ..runtime.validation import format_items
from ._data.constraints import Edges, check_nodes, read_constraints, read_dag, to_edge_indices
from ._data.environments import InterventionTargets
from ._data.standardized import Autocorrelation, StandardizedData
from ._inference.digraph import to_digraph
from ._model.fitted import FittedDAG
from ._model.learned import LearnedDAG
from ._search.curves import Relations
from ._search.learners import prepare_data


@dispatchable
def fit_dag(
    G: Edges,
    data: Any,
    *,
    noise: Literal["auto", "equal", "unequal", "non_gaussian"] = "auto",
    covariates: Iterable[Node] | None = None,
    center: bool = True,
    autocorrelation: Autocorrelation = "auto",
    relations: Relations = "auto",
    environment_column: Node | None = None,
    intervention_targets: InterventionTargets | None = None,
) -> nx.DiGraph:
    """Fit the equations of a DAG from anywhere, by least squares.

    ``pvalue`` here tests an edge given its child's other parents, in a graph taken as right. It is
    valid if `G` was not chosen on these rows. It equals ``pvalue_raw``, the t test, if the model
    checks pass; otherwise the robust independence test must reject too. ``qvalue`` controls the
    false discovery rate among the edges of `G`.

    Parameters
    ----------
    G : DiGraph or list of (parent, child) pairs
        Its attributes are ignored.
    data, covariates, center, autocorrelation, relations, environment_column, intervention_targets
        As in `learn_dag`.
    noise
        As in `learn_dag`. It changes no weight, standard error or p-value.

    Returns
    -------
    DiGraph
        With the attributes that `learn_dag` gives. Edges of a constant column have weight 0 and
        p-value 1.

    Examples
    --------
    >>> truth = nx.DiGraph([("dose", "response", {"weight": 2.0})])
    >>> fitted = ncd.fit_dag(truth, ncd.sample_dag(truth, 5000, seed=0))
    >>> round(fitted["dose"]["response"]["weight"], 1)
    2.0
    """
    standardized = prepare_data(
        data,
        covariates=covariates,
        center=center,
        autocorrelation=autocorrelation,
        relations=relations,
        environment_column=environment_column,
        intervention_targets=intervention_targets,
        noise=noise,
    )
    if isinstance(G, nx.Graph):
        check_nodes(G, "G", standardized)
    edges = read_dag(G, "G", standardized)
    fitted = fit_given_edges(standardized, to_edge_indices(edges, standardized))
    equal = noise == "equal" or (noise == "auto" and fitted.supports_equal_variances())
    constraints = read_constraints(standardized)
    learned = LearnedDAG(
        standardized,
        fitted,
        constraints,
        equal,
        noise == "equal",
        non_gaussian=noise == "non_gaussian",
    )
    return to_digraph(learned, edges)


def fit_given_edges(standardized: StandardizedData, edges: Array) -> FittedDAG:
    """Fit the (2, m) `edges`, which the rows must be able to determine."""
    if underdetermined := [
        standardized.names[i]
        for i in np.flatnonzero(np.bincount(edges[1]) >= standardized.degrees_of_freedom)
    ]:
        raise ValueError(
            f"too few rows: {standardized.row_count} cannot fit all parents of "
            f"{format_items(underdetermined)}"
        )
    fitted = FittedDAG(standardized, edges)
    if collinear := dict.fromkeys(standardized.names[i] for i in fitted.children[fitted.redundant]):
        raise ValueError(
            f"one of the parents of {format_items(collinear)} is a linear combination of the others"
        )
    return fitted
