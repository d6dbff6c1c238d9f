"""Export of a DAG or PAG to a table, to a partially directed graph and to dagitty.

The plots share `read_result_graph` and `get_strengths`, so figures and exports agree on each edge.
"""

import math
import numbers
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from scipy.special import stdtrit
lazy import pandas as pd

from ..graph.convert import get_node_order
from ..runtime.types import Array, Node
from ..runtime.validation import (
    check_choice,
    check_flag,
    check_fraction,
    check_unique,
    format_items,
)

_COEFFICIENT_ATTRIBUTES = ("weight", "stderr", "weight_standardized")
_MARKS = ("tail", "arrow", "circle")
_REVERSED_NAMES = frozendict(source_mark="target_mark", target_mark="source_mark")
_COLUMN_ORDER = (
    "source",
    "target",
    "weight",
    "stderr",
    "ci_low",
    "ci_high",
    "weight_standardized",
    "partial_r2",
    "relation",
    "pvalue",
    "qvalue",
    "pvalue_raw",
    "oriented",
    "oriented_by",
    "source_mark",
    "target_mark",
)
_REQUIRED_COLUMNS = ("source", "target", "weight", "stderr", "ci_low", "ci_high", "pvalue")
_SOURCE_SYMBOLS = frozendict(tail="", arrow="<", circle="@")
_TARGET_SYMBOLS = frozendict(tail="", arrow=">", circle="@")
# dagitty has no escape for control characters or a final backslash. It reserves two names, and
# fails on those of the properties of JavaScript's Object.prototype.
_INVALID_DAGITTY_NAME = re.compile(
    r".*[\x00-\x1f\x7f].*|.*\\|graph|node|constructor|hasOwnProperty|isPrototypeOf|valueOf"
    r"|propertyIsEnumerable|to(Locale)?String|__(proto|(define|lookup)[GS]etter)__",
    re.DOTALL,
)


def to_edge_table(dag: nx.DiGraph, *, level: float = 0.95) -> pd.DataFrame:
    """Return a pandas frame with a row for each edge, strongest first.

    Strength is ``partial_r2`` if every edge has it, else the size of ``weight_standardized`` or
    ``weight``. The two arcs of an unoriented edge, as in `to_pdag` and `cpdag`, share one row.

    Parameters
    ----------
    dag : DiGraph
        A DAG, a PAG or a summary of lags.
    level : float
        The confidence level of ``ci_low`` and ``ci_high``.

    Returns
    -------
    DataFrame
        ``source``, ``target``, ``weight``, ``stderr``, ``ci_low``, ``ci_high``, the other
        attributes of `learn_dag` in a fixed order, then further attributes by name. The interval is
        the t interval of ``weight`` given the graph, and NaN where there is no ``stderr``.

    Examples
    --------
    >>> dag = nx.DiGraph([("a", "c", {"weight": 0.2}), ("b", "c", {"weight": -0.9, "stderr": 0.1})])
    >>> ncd.to_edge_table(dag)[["source", "target", "ci_low", "ci_high"]].round(2)
      source target  ci_low  ci_high
    0      b      c    -1.1     -0.7
    1      a      c     NaN      NaN
    """
    level = check_fraction("level", level)
    dag, edges = read_result_graph(dag)
    weights, stderrs = get_edge_values(edges, "weight"), get_edge_values(edges, "stderr")
    parent_counts = np.array([dag.in_degree(edge.target) for edge in edges], float)
    degrees_of_freedom = np.maximum(dag.graph.get("n_samples", np.inf) - parent_counts - 1, 1)
    margins = stdtrit(degrees_of_freedom, (1 + level) / 2) * stderrs
    columns: dict[Any, Any] = {
        "source": [edge.source for edge in edges],
        "target": [edge.target for edge in edges],
        "ci_low": weights - margins,
        "ci_high": weights + margins,
    }
    names = dict.fromkeys(name for edge in edges for name in edge.attributes)
    if reserved := [name for name in columns if name in names]:
        raise ValueError(f"the edge attributes {format_items(reserved)} are reserved column names")
    for name in (*names, *_REQUIRED_COLUMNS):
        columns.setdefault(name, [edge.attributes.get(name, np.nan) for edge in edges])
    columns["oriented"] = [edge.is_oriented for edge in edges]
    column_order = [name for name in _COLUMN_ORDER if name in columns]
    column_order += sorted((name for name in names if name not in _COLUMN_ORDER), key=str)
    strengths = get_edge_values(edges, "partial_r2")
    if np.isnan(strengths).any():
        strengths = np.abs(get_strengths(edges, standardized=True).values)
    table = pd.DataFrame({name: columns[name] for name in column_order})
    return table.iloc[np.argsort(-strengths, kind="stable")].reset_index(drop=True)


def to_pdag(dag: nx.DiGraph) -> nx.DiGraph:
    """Return a copy of `dag` with both arcs of every edge that is not oriented.

    An added arc has the attributes of the original except ``weight``, ``stderr`` and
    ``weight_standardized``, which belong to one regression. In a PAG only an edge from a tail to an
    arrowhead is oriented.

    Parameters
    ----------
    dag : DiGraph
        A DAG, a PAG or a summary of lags. An edge without ``oriented`` counts as directed.

    Examples
    --------
    >>> dag = nx.DiGraph([("a", "b", {"oriented": False}), ("b", "c", {"oriented": True})])
    >>> sorted(ncd.to_pdag(dag).edges)
    [('a', 'b'), ('b', 'a'), ('b', 'c')]
    """
    dag, edges = read_result_graph(dag)
    pdag = dag.copy()
    for edge in edges:
        if not edge.is_oriented and not dag.has_edge(edge.target, edge.source):
            attributes = _reverse_attributes(edge.attributes, _COEFFICIENT_ATTRIBUTES)
            pdag.add_edges_from([(edge.target, edge.source, attributes)])
    return pdag


def to_dagitty(graph: nx.DiGraph) -> str:
    """Return `graph` as the text that dagitty reads, in R or at dagitty.net.

    An unoriented edge is ``--``, and the circles of a PAG are ``@``. Names are quoted, and the node
    ``(name, lag)`` of a lagged DAG is ``name[t-lag]``.

    Parameters
    ----------
    graph : DiGraph
        A DAG, a PAG or a summary of lags. An edge without ``oriented`` counts as directed.

    Raises
    ------
    ValueError
        If two nodes have the same text, or dagitty cannot represent a name.

    Examples
    --------
    >>> print(ncd.to_dagitty(nx.DiGraph([("age", "blood pressure", {"oriented": False})])))
    pdag {
    "age"
    "blood pressure"
    "age" -- "blood pressure"
    }
    """
    graph, edges = read_result_graph(graph, "graph")
    names = {node: format_node(graph, node) for node in graph}
    check_unique("the names of the nodes of graph, as text,", names.values())
    if invalid := [name for name in names.values() if _INVALID_DAGITTY_NAME.fullmatch(name)]:
        raise ValueError(
            f"dagitty cannot read the names {format_items(invalid)}, which are reserved, contain a "
            "control character or end in a backslash; rename them with nx.relabel_nodes"
        )
    quoted = {node: '"' + name.replace('"', '\\"') + '"' for node, name in names.items()}
    graph_type = "dag" if all(edge.is_oriented for edge in edges) else "pdag"
    if any(edge.has_marks for edge in edges):
        graph_type = "pag"
    statements = [*quoted.values(), *(_format_edge(edge, quoted) for edge in edges)]
    return "\n".join([f"{graph_type} {{", *statements, "}"])


def _format_edge(edge: Edge, names: Mapping[Node, str]) -> str:
    """Return dagitty's statement for `edge`."""
    source_symbol = _SOURCE_SYMBOLS[edge.source_mark]
    target_symbol = _TARGET_SYMBOLS[edge.target_mark]
    # A tail is a second dash, unless the other end is an arrowhead.
    has_tail = "tail" in edge.marks and "arrow" not in edge.marks
    operator = f"{source_symbol}{'--' if has_tail else '-'}{target_symbol}"
    return f"{names[edge.source]} {operator} {names[edge.target]}"


class Edge(NamedTuple):
    """An edge with a mark at each end. An unoriented edge of a DAG has two tails."""

    source: Node
    target: Node
    source_mark: str
    target_mark: str
    attributes: Mapping[Any, Any]

    @property
    def marks(self) -> tuple[str, str]:
        """The marks at the source and at the target."""
        return self.source_mark, self.target_mark

    @property
    def is_oriented(self) -> bool:
        """Whether the source is known to be a cause of the target."""
        return self.marks == ("tail", "arrow") and bool(self.attributes.get("oriented", True))

    @property
    def has_marks(self) -> bool:
        """Whether the edge belongs to a PAG."""
        return "source_mark" in self.attributes

    @property
    def has_coefficient(self) -> bool:
        """Whether ``weight`` is a signed coefficient, and not the root of ``partial_r2``."""
        is_unsigned = self.attributes.get("relation") == "categorical" or (
            "partial_r2" in self.attributes and "weight_standardized" not in self.attributes
        )
        return "stderr" in self.attributes or not is_unsigned


class Strengths(NamedTuple):
    """The values that set the edges' widths and order."""

    values: Array  # NaN where an edge has no weight
    is_signed: Array
    label: str

    @property
    def max_magnitude(self) -> float:
        """The largest absolute value, or 1 if there is none above 0."""
        return float(np.nanmax(np.abs(self.values), initial=0)) or 1.0


def read_result_graph(graph: nx.DiGraph, parameter: str = "dag") -> tuple[nx.DiGraph, list[Edge]]:
    """Return `graph`, or a copy of a view, and its edges. Two unoriented arcs are one edge."""
    if not isinstance(graph, nx.DiGraph) or graph.is_multigraph():
        raise TypeError(f"{parameter} must be a NetworkX DiGraph, not {type(graph).__name__}")
    if nx.is_frozen(graph):
        graph = _copy_view(graph)
    edges: dict[tuple[Node, Node], Edge] = {}
    for source, target, attributes in graph.edges(data=True):
        edge = Edge(source, target, *_read_marks((source, target), attributes), attributes)
        reverse = edges.get((target, source))
        if reverse is None:
            edges[source, target] = edge
        elif not (attributes or reverse.attributes or "max_lag" in graph.graph):  # as in cpdag
            edges[target, source] = reverse._replace(target_mark="tail")
        elif not _is_same_edge(edge, reverse):
            edges[source, target] = edge
        elif len(attributes) > len(reverse.attributes):  # this arc has the coefficient
            del edges[target, source]
            edges[source, target] = edge
    return graph, list(edges.values())


def _copy_view(view: nx.DiGraph) -> nx.DiGraph:
    """Return a copy in the base graph's node order: a view's own depends on PYTHONHASHSEED."""
    index = {node: i for i, node in enumerate(get_node_order(view))}
    graph = nx.DiGraph()
    graph.graph.update(view.graph)
    graph.add_nodes_from((node, view.nodes[node]) for node in index)
    graph.add_edges_from(sorted(view.edges(data=True), key=lambda e: (index[e[0]], index[e[1]])))
    return graph


def _reverse_attributes(attributes: Mapping[Any, Any], omitted: Collection[str]) -> dict[Any, Any]:
    """Return `attributes` without the `omitted` ones, and with the two marks exchanged."""
    return {
        _REVERSED_NAMES.get(name, name): value
        for name, value in attributes.items()
        if name not in omitted
    }


def get_edge_values(edges: Sequence[Edge], name: str) -> Array:
    """Return the numeric attribute `name` of each edge, or NaN where it is absent."""
    values = [edge.attributes.get(name) for edge in edges]
    for edge, value in zip(edges, values, strict=True):
        if value is not None and not (isinstance(value, numbers.Real) and math.isfinite(value)):
            raise ValueError(f"edge {edge[:2]!r} has {name} {value!r}, not a finite number")
    return np.array(values, float)


def get_strengths(edges: Sequence[Edge], *, standardized: bool) -> Strengths:
    """Return ``weight_standardized``, if requested and every coefficient has it, else ``weight``.

    On the standardised scale, a nonlinear or categorical edge has the root of ``partial_r2``.
    """
    weights = get_edge_values(edges, "weight")
    has_coefficient = np.array([edge.has_coefficient for edge in edges], bool)
    values = np.where(has_coefficient, get_edge_values(edges, "weight_standardized"), weights)
    if not standardized or np.isnan(values).any():
        return Strengths(np.where(has_coefficient, weights, np.nan), has_coefficient, "weight")
    # The linear coefficient of a curve can be 0, however strong the relation is.
    roots = np.sqrt(get_edge_values(edges, "partial_r2").clip(min=0))
    is_curve = np.array([edge.attributes.get("relation") == "nonlinear" for edge in edges], bool)
    is_curve &= ~np.isnan(roots)
    is_signed = has_coefficient & ~is_curve
    return Strengths(np.where(is_curve, roots, values), is_signed, "standardised weight")


def get_lag(graph: nx.DiGraph, node: Node) -> int | None:
    """Return the lag of `node`, if it is the ``(name, lag)`` of a lagged DAG."""
    if "max_lag" in graph.graph and isinstance(node, tuple) and len(node) == 2:
        return int(node[1]) if isinstance(node[1], numbers.Integral) else None
    return None


def format_lag(lag: int) -> str:
    """Return "t" for lag 0, "t-1" for lag 1, and so on."""
    return f"t-{lag}" if lag else "t"


def format_node(graph: nx.DiGraph, node: Any) -> str:
    """Return `node` as text, such as "price[t-1]" in a lagged DAG."""
    lag = get_lag(graph, node)
    return str(node) if lag is None else f"{node[0]}[{format_lag(lag)}]"


def _read_marks(ends: tuple[Node, Node], attributes: Mapping[Any, Any]) -> tuple[str, str]:
    if attributes.keys() & _REVERSED_NAMES.keys():
        for name in _REVERSED_NAMES:
            check_choice(f"{name} of edge {ends!r}", attributes.get(name), _MARKS)
        return attributes["source_mark"], attributes["target_mark"]
    is_oriented = check_flag(f"oriented of edge {ends!r}", attributes.get("oriented", True))
    return "tail", "arrow" if is_oriented else "tail"


def _is_same_edge(edge: Edge, reverse: Edge) -> bool:
    """Return whether two opposite arcs are one edge, as in `to_pdag`, and not a cycle."""
    expected = _reverse_attributes(edge.attributes, ())
    return edge.marks == reverse.marks[::-1] and all(
        np.array_equal(value, expected[name])
        for name, value in reverse.attributes.items()
        if name in expected
    )
