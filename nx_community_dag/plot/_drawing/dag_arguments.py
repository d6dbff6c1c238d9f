"""The arguments of `plot_dag`, and the node and edge attributes that it draws."""

import numbers
from collections import Counter
from collections.abc import Iterable, Sequence
from string import ascii_uppercase
from typing import Any

import networkx as nx
import numpy as np

from ...dag.export import (
    Edge,
    format_lag,
    format_node,
    get_edge_values,
    get_lag,
    get_strengths,
)
from ...runtime.labels import is_labelled, read_mapping
from ...runtime.types import Array
from ...runtime.validation import check_choice, check_fraction, format_items
from .arguments import check_any_key, read_node_labels
from .dag_edges import EdgeStyles
from .labels import format_label

_MAX_EDGE_LABELS = 1000


def read_edge_styles(edges: Sequence[Edge], alpha: float, significance: str) -> EdgeStyles:
    alpha = check_fraction("alpha", alpha)
    check_choice("significance", significance, ("pvalue", "qvalue"))
    values = get_edge_values(edges, significance)
    if significance == "qvalue" and edges and np.isnan(values).all():
        raise ValueError("significance is 'qvalue', but no edge of dag has that attribute")
    label = f"not significant ({significance[0]} > {alpha:g})"
    return EdgeStyles(edges, get_strengths(edges, standardized=True), ~(values > alpha), label)


def read_node_texts(dag: nx.DiGraph, labels: Any) -> tuple[list[str], int]:
    """Return each node's label, and the number of collinear groups that the labels mark."""
    given = {} if labels is None else read_node_labels(labels, dag)
    groups = nx.get_node_attributes(dag, "collinear_group")
    shared = [g for g, count in Counter(groups.values()).items() if count > 1 and g is not None]
    suffixes = {g: f" [{ascii_uppercase[i % 26] * (1 + i // 26)}]" for i, g in enumerate(shared)}
    texts = []
    for node in dag:
        text = str(given[node]) if node in given else format_label(format_node(dag, node))
        texts.append(text + suffixes.get(groups.get(node), ""))
    return texts, len(shared)


def read_edge_texts(edges: Sequence[Edge], edge_labels: Any) -> dict[int, str]:
    """Return the label of each edge that has one, by its index in `edges`."""
    if edge_labels is None:
        return {}
    if isinstance(edge_labels, str):
        values = [edge.attributes.get(edge_labels) for edge in edges]
        names = dict.fromkeys(name for edge in edges for name in edge.attributes)
        if edges and edge_labels not in names:
            raise ValueError(
                f"edge_labels is {edge_labels!r}, but the edge attributes are "
                f"[{format_items(names, 20)}]"
            )
    elif is_labelled(edge_labels):
        mapping, indices = read_mapping("edge_labels", edge_labels), _index_edges(edges)
        check_any_key("edge_labels", mapping, indices, "edges")
        by_index = {indices[key]: value for key, value in mapping.items() if key in indices}
        values = [by_index.get(index) for index in range(len(edges))]
    else:
        raise TypeError(
            "edge_labels must be a mapping by edge or the name of an edge attribute, "
            f"not {type(edge_labels).__name__}"
        )
    texts = {i: _format_value(value) for i, value in enumerate(values) if value is not None}
    if len(texts) > _MAX_EDGE_LABELS:
        raise ValueError(
            f"edge_labels labels {len(texts):,} edges, but the maximum is {_MAX_EDGE_LABELS:,}"
        )
    return texts


def _format_value(value: object) -> str:
    if isinstance(value, float | np.floating):
        rounded = float(f"{value:.2g}")
        return f"{rounded:g}" if abs(rounded) >= 1e-3 else f"{rounded:.0e}" if rounded else "0"
    return str(value)


def _index_edges(edges: Sequence[Edge]) -> dict[Any, int]:
    """Return the index of each (source, target). An unoriented edge has both orders."""
    indices = {(e.target, e.source): i for i, e in enumerate(edges) if not e.is_oriented}
    return indices | {(e.source, e.target): i for i, e in enumerate(edges)}


def read_highlight(dag: nx.DiGraph, edges: Sequence[Edge], highlight: Any) -> tuple[Array, Array]:
    """Return whether each node, and each edge, is in `highlight`."""
    indices = _index_edges(edges)
    if highlight is None:
        items = []
    elif isinstance(highlight, nx.Graph):
        items = [*highlight, *highlight.edges()]
    elif is_labelled(highlight):
        raise TypeError("highlight must list nodes and edges, and cannot be a mapping or a Series")
    elif isinstance(highlight, str) or not isinstance(highlight, Iterable) or highlight in dag:
        items = [highlight]
    elif isinstance(highlight, tuple) and len(highlight) == 2 and all(n in dag for n in highlight):
        items = [*highlight, *indices.keys() & {highlight}]
    else:
        items = [tuple(item) if isinstance(item, list) else item for item in highlight]
    if unknown := [item for item in items if item not in dag and item not in indices]:
        raise ValueError(f"highlight contains {format_items(unknown)}, not nodes or edges of dag")
    nodes = {item for item in items if item in dag}
    edge_indices = [indices[item] for item in items if item not in nodes]
    return np.array([node in nodes for node in dag]), np.isin(range(len(edges)), edge_indices)


def read_stages(dag: nx.DiGraph) -> tuple[Array, dict[float, str]]:
    """Return each node's time or else tier, NaN where it has none, and the title of each."""
    lags = [get_lag(dag, node) for node in dag]
    if names := {float(-lag): format_lag(lag) for lag in lags if lag is not None}:
        return -np.array(lags, float), names
    tiers = [tier for _, tier in dag.nodes(data="tier")]
    if invalid := [t for t in tiers if t is not None and not isinstance(t, numbers.Integral)]:
        raise ValueError(f"the node attribute tier must be an integer, not {invalid[0]!r}")
    return np.array(tiers, float), {float(t): f"tier {t}" for t in tiers if t is not None}
