"""Prior knowledge about edges, in the one form that all learners obey."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np

from ...runtime.labels import group_by_label, is_labelled, is_missing, read_mapping
from ...runtime.types import Array, Node
from ...runtime.validation import check_flag, check_ordered, format_items
from ..equivalence import check_dag
from .standardized import StandardizedData

type Edge = tuple[Node, Node]
type Edges = nx.Graph | Iterable[Edge]
type Tiers = Sequence[Iterable[Node]] | Mapping[Any, Any]
type WithinTiers = bool | Sequence[bool] | Mapping[Any, bool]

CONSTRAINT_OPTIONS = ("required", "forbidden", "candidates", "unpenalized", "tiers", "within_tiers")

# The status of an edge. ACTIVE is for `mle_dag`, where a selected edge has a lower penalty.
FORBIDDEN, PENALIZED, ACTIVE, UNPENALIZED, REQUIRED = range(5)


@dataclass(frozen=True)
class EdgeConstraints:
    """The status of each ordered pair of varying columns, and the columns' tiers."""

    edge_status: Array  # [child, parent]; empty if there are no constraints
    tier: Array  # of each varying column, or -1
    required: list[Edge]  # by name, since they may touch constant columns
    tier_by_node: dict[Node, int] = field(default_factory=dict)

    def get_status(self, children: Array, parents: Array) -> Array:
        """Return the status of each edge from `parents` to `children`."""
        if self.edge_status.size:
            return np.asarray(self.edge_status[children, parents])
        return np.full(len(parents), PENALIZED, np.int8)

    def count_pairs(self) -> int:
        """Return the number of pairs that may be adjacent."""
        if not self.edge_status.size:
            return len(self.tier) * (len(self.tier) - 1) // 2
        return int(np.count_nonzero(self.edge_status | self.edge_status.T)) // 2

    def build_order_edges(self) -> Array:
        """Return (2, m) edges whose topological orders are those that the constraints allow.

        They are the required edges, and edges through an auxiliary node p + t after each tier t.
        """
        p, nodes = len(self.tier), np.flatnonzero(self.tier >= 0)
        tiers, separators = self.tier[nodes], p + np.arange(self.tier.max(initial=0))
        return np.hstack(
            [
                np.array(np.nonzero(self.edge_status == REQUIRED))[::-1],
                [nodes, p + tiers],
                np.array([p + tiers - 1, nodes])[:, tiers > 0],
                [separators, separators + 1],
            ]
        )


def read_edges(edges: Edges | None, name: str, standardized: StandardizedData) -> list[Edge]:
    """Return the unique pairs of a graph or list. An undirected graph gives both directions."""
    pairs: list[Any] = list(
        edges.edges() if isinstance(edges, nx.Graph) else () if edges is None else edges
    )
    for pair in pairs:
        if isinstance(pair, str | Set | Mapping) or not hasattr(pair, "__len__") or len(pair) != 2:
            raise TypeError(
                f"{name} must be a graph or a list of pairs (parent, child), "
                f"but it contains {pair!r}"
            )
    if isinstance(edges, nx.Graph) and not edges.is_directed():
        pairs += [(v, u) for u, v in pairs]
    check_nodes([node for pair in pairs for node in pair], name, standardized)
    return list(dict.fromkeys((u, v) for u, v in pairs))


def check_nodes(nodes: Iterable[Node], name: str, standardized: StandardizedData) -> None:
    """Raise `ValueError` unless all `nodes` are variables of `standardized`."""
    unique_nodes = dict.fromkeys(nodes)
    variables = set(standardized.nodes) if unique_nodes else set()
    if unknown := [node for node in unique_nodes if node not in variables]:
        raise ValueError(f"{name} contains {format_items(unknown)}, not found in the data's nodes")


def read_dag(G: Edges, name: str, standardized: StandardizedData) -> list[Edge]:
    """Return the edges of a DAG on variables of `standardized`."""
    if isinstance(G, nx.Graph) and not G.is_directed():
        raise TypeError(f"{name} must be a directed graph, or a list of (parent, child) pairs")
    edges = read_edges(G, name, standardized)
    check_dag(nx.DiGraph(edges), name)
    return edges


def to_edge_indices(edges: Iterable[Edge], standardized: StandardizedData) -> Array:
    """Return the (2, m) indices of parents and children, without edges of constant columns."""
    index = standardized.index_by_name
    pairs = [(index[u], index[v]) for u, v in edges if u in index and v in index]
    return np.array(pairs, np.int64).reshape(-1, 2).T


def read_constraints(
    standardized: StandardizedData,
    required: Edges | None = None,
    forbidden: Edges | None = None,
    candidates: Edges | None = None,
    unpenalized: Edges | None = None,
    tiers: Tiers | None = None,
    within_tiers: WithinTiers = True,
    exogenous: Sequence[int] = (),
) -> EdgeConstraints:
    """Check the constraints against the data and against each other.

    `exogenous` are the indices of columns that may have no parents.
    """
    p = len(standardized.names)
    tier_by_node, allows_edges = read_tiers(tiers, within_tiers, standardized)
    tier = np.array([tier_by_node.get(name, -1) for name in standardized.names], np.int64)
    required = [] if required is None else read_dag(required, "required", standardized)
    forbidden = read_edges(forbidden, "forbidden", standardized)
    unpenalized = read_edges(unpenalized, "unpenalized", standardized)
    is_constrained = required or forbidden or unpenalized or tier_by_node or exogenous
    if not is_constrained and candidates is None:
        return EdgeConstraints(np.empty((0, 0), np.int8), tier, [])

    def locate_edges(edges: Iterable[Edge]) -> tuple[Array, ...]:
        return tuple(to_edge_indices(edges, standardized)[::-1])

    status = np.full((p, p), PENALIZED if candidates is None else FORBIDDEN, np.int8)
    if candidates is not None:
        candidates = read_edges(candidates, "candidates", standardized)
        status[locate_edges(candidates)] = PENALIZED
    _check_required_edges(required, forbidden, candidates, tier_by_node, allows_edges)
    for index, is_allowed in enumerate(allows_edges):
        status[np.ix_(tier == index, tier >= index + is_allowed)] = FORBIDDEN
    status[locate_edges(forbidden)] = FORBIDDEN
    status[list(exogenous)] = FORBIDDEN
    np.fill_diagonal(status, FORBIDDEN)
    indices = locate_edges(unpenalized)
    status[indices] = np.where(status[indices] == FORBIDDEN, FORBIDDEN, UNPENALIZED)
    status[locate_edges(required)] = REQUIRED
    return EdgeConstraints(status, tier, required, tier_by_node)


def _check_required_edges(
    required: list[Edge],
    forbidden: list[Edge],
    candidates: list[Edge] | None,
    tiers: dict[Node, int],
    allows_edges: list[bool],
) -> None:
    forbidden_set, candidate_set = (
        set(forbidden),
        set(required if candidates is None else candidates),
    )
    paths = nx.transitive_closure_dag(nx.DiGraph(required)).edges if tiers else ()
    conflicts = {
        "forbidden": [edge for edge in required if edge in forbidden_set],
        "not among the candidates": [edge for edge in required if edge not in candidate_set],
        "excluded by within_tiers": [
            (u, v)
            for u, v in required
            if u in tiers and tiers[u] == tiers.get(v) and not allows_edges[tiers[u]]
        ],
        "against the tiers": [
            (u, v) for u, v in paths if u in tiers and v in tiers and tiers[u] > tiers[v]
        ],
    }
    for reason, edges in conflicts.items():
        if edges:
            raise ValueError(f"the paths {format_items(edges)} are required, but also {reason}")


def read_tiers(
    tiers: Tiers | None, within_tiers: Any, standardized: StandardizedData
) -> tuple[dict[Node, int], list[bool]]:
    """Return each listed node's tier index, and whether each tier allows edges within it."""
    check_ordered("tiers", tiers)
    check_ordered("within_tiers", within_tiers)
    groups = (
        _group_tier_labels(tiers)
        if is_labelled(tiers)
        else dict(enumerate(() if tiers is None else tiers))
    )
    tier_by_node: dict[Node, int] = {}
    for index, group in enumerate(groups.values()):
        if isinstance(group, str) or not isinstance(group, Iterable):
            raise TypeError(f"each item of tiers must be a set of nodes, not {group!r}")
        for node in group:
            if tier_by_node.setdefault(node, index) != index:
                raise ValueError(f"node {node!r} is in two tiers")
    check_nodes(tier_by_node, "tiers", standardized)
    if is_labelled(within_tiers):
        flag_by_tier = read_mapping("within_tiers", within_tiers)
        if flag_by_tier.keys() != groups.keys():
            raise ValueError(
                f"within_tiers has the keys {format_items(flag_by_tier)}, but the tiers are "
                f"{format_items(groups)}"
            )
        flags = [flag_by_tier[label] for label in groups]
    elif isinstance(within_tiers, Iterable) and not isinstance(within_tiers, str):
        flags = list(within_tiers)
    else:
        flags = [check_flag("within_tiers", within_tiers)] * len(groups)
    if len(flags) != len(groups):
        raise ValueError(f"within_tiers must be a bool, or one for each of the {len(groups)} tiers")
    return tier_by_node, [check_flag("each item of within_tiers", flag) for flag in flags]


def _group_tier_labels(tiers: Any) -> dict[Any, Any]:
    """Return the nodes with each tier label, from the earliest tier to the latest."""
    groups = group_by_label("tiers", tiers)
    if missing := [node for node, label in tiers.items() if is_missing(label)]:
        raise ValueError(f"tiers has no tier for {format_items(missing)}; omit unconstrained nodes")
    if getattr(getattr(tiers, "dtype", None), "ordered", False):
        return groups
    if any(isinstance(label, str) for label in groups):
        raise TypeError(
            f"the order of the text labels {format_items(groups)} in tiers is ambiguous; use "
            "numbers, an ordered categorical Series, or a list of sets"
        )
    return {label: groups[label] for label in sorted(groups)}
