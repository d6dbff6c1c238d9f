"""Checks of a DAG against data, and the reasons why its directions stay open."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import networkx as nx
lazy import pandas as pd

from ..runtime.dispatch import dispatchable
from ..runtime.parallel import run_interruptibly
from ..runtime.types import Array, Node
from ..runtime.validation import check_fraction, format_items
from ._data.constraints import Edge, Edges, check_nodes, read_constraints, read_dag, to_edge_indices
from ._data.dependencies import find_dependent_groups
from ._data.environments import InterventionTargets
from ._data.standardized import (
    NEAR_COPY_CORRELATION,
    Autocorrelation,
    StandardizedData,
    list_collinear_groups,
)
from ._inference.implied import find_rejected_independences
from ._inference.model_checks import CheckedDAG, compute_residuals
from ._inference.orientation import find_confounded_edges, find_orientation_reasons
from ._search.curves import Relations
from ._search.learners import prepare_data
from .equivalence import cpdag
from .fit import fit_given_edges

_MAX_FACTORIZED_COLUMNS = 2_000
_MIN_GROUP_WEIGHT = 0.1  # in standard deviations
_MAX_LISTED = 5
_ADVICE_BY_CHECK = frozendict(
    linearity="the relation to a parent is curved; weight describes only its linear part",
    noise_independence="the noise depends on a parent; an edge may be reversed, or a cause missing",
    normality="the noise is not normal; pvalue allows for that, but pvalue_raw may be inexact",
    serial_independence="the rows are dependent; pvalue allows for that, but stderr does not",
)
_ADVICE_BY_REASON = frozendict(
    {
        "near-copy": "keep one column of each group, or state the direction",
        "dependent noise": "transform the columns, or state the direction with tiers=",
        "confounded": "the data suggest a hidden common cause; measure it",
        "Markov equivalence": "the reversed edge fits equally well; state it with tiers=",
        "weak evidence": "collect more rows, or orient the neighbouring edges with tiers=",
    }
)


class RejectedIndependence(NamedTuple):
    """The DAG implies that `u` and `v` are independent given `conditioning_set`; they are not."""

    u: Node
    v: Node
    conditioning_set: tuple[Node, ...]
    pvalue: float


@dataclass(frozen=True, repr=False)
class DAGDiagnosis:
    """The result of `diagnose_dag`. It prints as a short report.

    Attributes
    ----------
    nodes : dict of dicts
        For each node, the p-values of ``linearity``, ``noise_independence``, ``normality`` and
        ``serial_independence``, and ``outlier_count``. A small p-value is a failure; NaN means
        that the check does not apply, as without parents or from `Moments`.
    rejected_independences : list of (u, v, conditioning_set, pvalue)
        At most the strongest 1,000, with Bonferroni's correction. Each suggests a missing edge.
    near_deterministic_groups : list of lists
        Columns of which one is at least 99% determined by the others.
    unoriented_edges : dict
        For each edge whose direction is open, the reason: "near-copy", "dependent noise",
        "confounded", "Markov equivalence" or "weak evidence".
    model_checks : str
        "passed", "failed" or "unavailable", as in `learn_dag`.
    uses_normal_scores : bool
        Whether the relations are more linear between normal scores, which were then checked.
    alpha : float
    """

    nodes: dict[Node, dict[str, float]]
    rejected_independences: list[RejectedIndependence]
    near_deterministic_groups: list[list[Node]]
    unoriented_edges: dict[Edge, str]
    model_checks: str
    uses_normal_scores: bool
    alpha: float

    def to_frame(self) -> pd.DataFrame:
        """Return `nodes` as a pandas frame with one row for each node."""
        index = pd.Index(list(self.nodes), name="node", tupleize_cols=False)
        return pd.DataFrame(list(self.nodes.values()), index=index)

    def __repr__(self) -> str:
        lines = [f"Diagnosis of {len(self.nodes)} nodes: model checks {self.model_checks}"]

        def add_line(title: str, items: list[Any], advice: str) -> None:
            if items:
                lines.append(f"- {title}: {format_items(items, _MAX_LISTED)}\n    {advice}")

        if self.model_checks == "unavailable":
            lines.append("- Moments have no rows, so the checks of each node did not run")
        if self.uses_normal_scores:
            lines.append("- The relations are more linear between normal scores; try logarithms")
        level = self.alpha / max(len(self.nodes) * len(_ADVICE_BY_CHECK), 1)
        for name, advice in _ADVICE_BY_CHECK.items():
            failures = [node for node, checks in self.nodes.items() if checks[name] < level]
            add_line(f"Failed {name}", failures, advice)
        add_line(
            "Outliers in",
            [node for node, checks in self.nodes.items() if checks["outlier_count"]],
            "check those cells; p-values ignore them, but weights do not",
        )
        add_line(
            "Rejected independences",
            [rejection[:3] for rejection in self.rejected_independences],
            "each (u, v, conditioning set) suggests a missing edge or a hidden common cause",
        )
        add_line(
            "Near-deterministic groups",
            self.near_deterministic_groups,
            "the data cannot tell which of these columns an edge belongs to",
        )
        for reason, advice in _ADVICE_BY_REASON.items():
            edges = [edge for edge, cause in self.unoriented_edges.items() if cause == reason]
            add_line(f"Not oriented ({reason})", edges, advice)
        return "\n".join(lines)


@dispatchable
def diagnose_dag(
    dag: Edges,
    data: Any,
    *,
    alpha: float = 0.05,
    covariates: Iterable[Node] | None = None,
    center: bool = True,
    autocorrelation: Autocorrelation = "auto",
    relations: Relations = "auto",
    environment_column: Node | None = None,
    intervention_targets: InterventionTargets | None = None,
) -> DAGDiagnosis:
    """Check a DAG from anywhere against `data`, and explain its open directions.

    These are the checks from which `learn_dag` derives its p-values and orientations.

    Parameters
    ----------
    dag : DiGraph or list of (parent, child) pairs
        An edge's ``oriented`` attribute is kept; without one, the data decide. Columns that are not
        in `dag` count as isolated nodes.
    data, covariates, center, autocorrelation, relations, environment_column, intervention_targets
        As in `learn_dag`.
    alpha : float
        The family-wise level of the rejected independences, and of the failures in the report.

    Returns
    -------
    DAGDiagnosis

    Examples
    --------
    >>> data = ncd.sample_dag(nx.DiGraph([("a", "b"), ("b", "c")]), 500, seed=0)
    >>> diagnosis = ncd.diagnose_dag([("a", "b"), ("a", "c")], data)
    >>> diagnosis.rejected_independences[0].conditioning_set
    ('a',)
    >>> diagnosis.unoriented_edges["a", "b"]
    'Markov equivalence'
    """
    alpha = check_fraction("alpha", alpha)
    standardized = prepare_data(
        data,
        covariates=covariates,
        center=center,
        autocorrelation=autocorrelation,
        relations=relations,
        environment_column=environment_column,
        intervention_targets=intervention_targets,
    )
    if isinstance(dag, nx.Graph):
        check_nodes(dag, "dag", standardized)
    edges = read_dag(dag, "dag", standardized)
    checked = CheckedDAG(
        standardized, fit_given_edges(standardized, to_edge_indices(edges, standardized))
    )
    names = standardized.names
    rejections = [
        RejectedIndependence(names[u], names[v], tuple(names[w] for w in members), pvalue)
        for (u, v, members), pvalue in find_rejected_independences(checked, alpha)
    ]
    marks = nx.get_edge_attributes(dag, "oriented") if isinstance(dag, nx.Graph) else {}
    reasons = _explain_open_directions(checked, marks)
    return DAGDiagnosis(
        nodes=_collect_node_checks(standardized, checked),
        rejected_independences=rejections,
        near_deterministic_groups=_find_near_deterministic_groups(standardized),
        unoriented_edges={edge: reasons[edge] for edge in edges if edge in reasons},
        model_checks=checked.status,
        uses_normal_scores=checked.rows is not None and checked.rows.uses_scores,
        alpha=alpha,
    )


def _collect_node_checks(
    standardized: StandardizedData, checked: CheckedDAG
) -> dict[Node, dict[str, float]]:
    nodes = {
        node: dict.fromkeys(_ADVICE_BY_CHECK, math.nan) | {"outlier_count": 0}
        for node in standardized.nodes
    }
    if (rows := checked.rows) is not None and checked.checks is not None:
        columns: dict[str, Array] = checked.checks._asdict()
        if rows.curve_status is not None:  # the other checks allow for the curves
            linear = CheckedDAG(standardized.replace_curves(None), checked.fitted).checks
            columns["linearity"] = columns["linearity"] if linear is None else linear.linearity
        columns["outlier_count"] = rows.is_outlier.sum(axis=1)
        if standardized.checks_autocorrelation:
            residuals = compute_residuals(checked.fitted, rows.values)
            columns["serial_independence"] = rows.compute_serial_pvalues(residuals)
        for check, values in columns.items():
            for name, value in zip(standardized.names, values.tolist(), strict=True):
                nodes[name][check] = value
    return nodes


def _find_near_deterministic_groups(standardized: StandardizedData) -> list[list[Node]]:
    """Return the near-copies and, if there are enough rows, the larger dependencies."""
    data, groups = standardized.search_data, list_collinear_groups(standardized)
    if 2 < len(data.names) <= min(data.degrees_of_freedom // 2, _MAX_FACTORIZED_COLUMNS):
        max_variance = 1 - NEAR_COPY_CORRELATION**2
        for indices in run_interruptibly(
            find_dependent_groups, data.correlation, max_variance, _MIN_GROUP_WEIGHT
        ):
            members = {data.names[index] for index in indices}
            if not any(members.issubset(group) for group in groups):
                groups.append([node for node in data.nodes if node in members])
    return groups


def _explain_open_directions(checked: CheckedDAG, marks: dict[Edge, bool]) -> dict[Edge, str]:
    """Return the first reason that applies to each edge that is not oriented."""
    fitted, data = checked.fitted, checked.fitted.standardized
    constraints, edges = read_constraints(data), [(u, v) for u, v in fitted.edges.T.tolist()]
    pair_count = max(constraints.count_pairs(), 1)
    is_confounded = find_confounded_edges(fitted, pair_count)
    is_supported, equivalence_class = (
        checked.supports_direction(fitted.edges),
        cpdag(nx.DiGraph(edges)),
    )
    evidence = find_orientation_reasons(
        fitted, constraints, is_supported & ~is_confounded, equal=False, rows=checked.rows
    )
    reasons = {}
    for index, (u, v) in enumerate(edges):
        if not marks.get(edge := (data.names[u], data.names[v]), evidence[index] != "nothing"):
            applies = (
                data.has_near_copy[u] or data.has_near_copy[v],
                not is_supported[index],
                is_confounded[index],
                equivalence_class.has_edge(v, u),
                True,
            )
            reasons[edge] = list(_ADVICE_BY_REASON)[applies.index(True)]
    return reasons
