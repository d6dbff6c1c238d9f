"""Prior knowledge on names and on ``(name, lag)`` nodes, as constraints on the lagged table."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, cast

from ...runtime.types import Node
from ...runtime.validation import format_items
from .constraints import Edge, read_edges, read_tiers
from .standardized import StandardizedData

_EDGE_OPTIONS = ("required", "forbidden", "candidates", "unpenalized", "initial")


def read_lagged_constraints(
    names: Sequence[Node], max_lag: int, options: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the knowledge among `options` for the lagged nodes, none of which has parents."""
    lags = range(max_lag + 1)
    nodes_by_label: dict[Node, list[Any]] = {(n, lag): [(n, lag)] for n in names for lag in lags}
    if ambiguous := [name for name in names if name in nodes_by_label]:
        raise ValueError(
            f"columns {format_items(ambiguous)} are named like a lag of another column; pass the "
            "data without lagged columns"
        )
    nodes_by_label |= {name: [(name, lag) for lag in lags] for name in names}
    labels = cast(StandardizedData, SimpleNamespace(nodes=nodes_by_label))  # only `nodes` is read
    result: dict[str, Any] = {}
    for option in _EDGE_OPTIONS:
        if options.get(option) is not None:
            edges = read_edges(options[option], option, labels)
            result[option] = _expand_edges(option, edges, nodes_by_label)
    tiers, allows_edges = read_tiers(
        options.get("tiers"), options.get("within_tiers", True), labels
    )
    tier_by_node: dict[Node, int] = {}
    for label, tier in tiers.items():
        node = nodes_by_label[label][0]
        if node[1]:
            raise ValueError(
                f"tiers contains {label!r}, but time already orders the lags; list names, or nodes "
                "at lag 0"
            )
        if tier_by_node.setdefault(node, tier) != tier:
            raise ValueError(f"node {node!r} is in two tiers")
    named_tiers = {label: tier for label, tier in tiers.items() if len(nodes_by_label[label]) > 1}
    result.setdefault("forbidden", []).extend(
        ((source, lag), (target, 0))
        for source, source_tier in named_tiers.items()
        for target, tier in named_tiers.items()
        if source != target and source_tier >= tier + allows_edges[tier]
        for lag in lags[1:]
    )
    result["tiers"] = [
        [node for node, tier in tier_by_node.items() if tier == index]
        for index in range(len(allows_edges))
    ]
    return result | {"within_tiers": allows_edges}


def _expand_edges(
    option: str, edges: list[Edge], nodes_by_label: dict[Node, list[Any]]
) -> list[Edge]:
    """Return `edges` on lagged nodes. A name is lag 0 as a child, and every lag as a parent."""
    expanded: list[Edge] = []
    edge_set = set(edges)
    for source, target in edges:
        child = nodes_by_label[target][0]
        if not child[1]:
            expanded += [(parent, child) for parent in nodes_by_label[source] if parent != child]
        elif option != "forbidden" and (option == "required" or (target, source) not in edge_set):
            raise ValueError(
                f"{option} contains the edge {(source, target)!r}, but edges end at lag 0"
            )
    return expanded
