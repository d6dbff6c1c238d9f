"""Checks of the arguments that several plots take."""

from collections.abc import Collection, Sequence
from typing import Any

import networkx as nx
import numpy as np

from ...dag.export import Edge, read_result_graph
from ...graph.partition import read_node_attribute
from ...runtime.labels import is_labelled, read_mapping
from ...runtime.types import Array, Node
from ...runtime.validation import format_items
from .canvas import check_matplotlib


def read_plot_dag(dag: nx.DiGraph) -> tuple[nx.DiGraph, list[Edge]]:
    """Return `dag`, which must have nodes, in a reproducible order, and its edges."""
    check_matplotlib()
    dag, edges = read_result_graph(dag)
    if not dag:
        raise ValueError("dag has no nodes to draw")
    return dag, edges


def index_edge_ends(dag: nx.DiGraph, edges: Sequence[Edge]) -> Array:
    """Return the (m, 2) indices in `dag` of each edge's source and target."""
    index = {node: i for i, node in enumerate(dag)}
    return np.array([(index[e.source], index[e.target]) for e in edges], int).reshape(-1, 2)


def read_node_mapping(name: str, value: Any, G: Any) -> dict[Node, Any]:
    """Return the argument `name`: a mapping or Series by node, or a node attribute's name."""
    if isinstance(value, str):
        return read_node_attribute(G, value)
    if not is_labelled(value):
        raise TypeError(
            f"{name} must be a mapping by node or the name of a node attribute, "
            f"not {type(value).__name__}"
        )
    return read_mapping(name, value)


def read_node_values(name: str, value: Any, G: Any, nodes: Sequence[Node]) -> list[Any]:
    """Return the value of each of `nodes` in the argument `name`, which may have further keys."""
    mapping = read_node_mapping(name, value, G)
    if missing := [node for node in nodes if node not in mapping]:
        raise ValueError(f"{name} has no value for the nodes {format_items(missing)}")
    return [mapping[node] for node in nodes]


def read_node_labels(labels: Any, G: Any) -> dict[Node, Any]:
    """Return the argument `labels` as a dict. Further keys let one mapping serve subgraphs."""
    mapping = read_node_mapping("labels", labels, G)
    check_any_key("labels", mapping, G, "nodes")
    return mapping


def check_any_key(name: str, keys: Collection[Any], valid_keys: Any, kind: str) -> None:
    """Raise `ValueError` if there are `keys` and `valid_keys` contains none of them."""
    if keys and not any(key in valid_keys for key in keys):
        raise ValueError(f"the keys of {name} must be {kind} of the graph: {format_items(keys)}")


def read_positions(pos: Any, G: Any, nodes: Sequence[Node]) -> Array:
    """Return the argument `pos` as an (n, 2) array in the order of `nodes`."""
    values = read_node_values("pos", pos, G, nodes)
    for node, value in zip(nodes, values, strict=True):
        point = np.asarray(value)
        if point.shape != (2,) or point.dtype.kind not in "iuf" or not np.isfinite(point).all():
            raise ValueError(f"pos must be two finite numbers, but for {node!r} it is {value!r}")
    return np.array(values, float)
