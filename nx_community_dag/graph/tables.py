"""Edge tables and biadjacency matrices as `CompactGraph`, without a NetworkX graph between."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from ..runtime.labels import is_missing
from ..runtime.parallel import map_threads
from ..runtime.series import factorize_series, read_frame
from ..runtime.types import Array, Node
from ..runtime.validation import check_flag, check_unique, copy_sparse_array, format_items
from .compact import Adjacency, CompactGraph, check_entry_count
from .convert import check_weights, read_nodes
from .edge_arrays import build_adjacency, build_layers


def from_edge_table(
    frame: Any,
    source: Any = "source",
    target: Any = "target",
    *,
    weight: Any = None,
    layer: Any = None,
    directed: bool = False,
    signed: bool = False,
) -> CompactGraph:
    """Make a `CompactGraph` from a table with one row for each edge.

    Nodes are in order of first appearance. Repeated rows are parallel edges, whose weights are
    summed; in an undirected graph, so are ``(u, v)`` and ``(v, u)``.

    Parameters
    ----------
    frame : pandas, polars or Arrow table
    source, target : column name
    weight : column name, optional
        Later calls use it with ``weight="weight"``, their default, or with this name.
    layer : column name, optional
        The relation or period of each edge. Pass the same name as ``layer=`` to a block model.
    directed : bool
    signed : bool
        Whether negative weights are allowed.

    Examples
    --------
    >>> import pandas as pd
    >>> ncd.from_edge_table(pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"]}))
    <CompactGraph: undirected, 3 nodes, 2 edges>
    """
    directed, signed = check_flag("directed", directed), check_flag("signed", signed)
    if (table := read_frame(frame)) is None:
        raise TypeError(
            f"frame must be a pandas, polars or Arrow table, not {type(frame).__name__}"
        )
    names = {"source": source, "target": target, "weight": weight, "layer": layer}
    for parameter, name in names.items():
        if name not in table.columns and (name is not None or parameter in ("source", "target")):
            raise ValueError(
                f"{parameter}={name!r} is not a column; the columns are "
                f"{format_items(table.columns)}"
            )
    check_unique("source, target, weight and layer", [n for n in names.values() if n is not None])
    check_entry_count(len(table) * (1 if directed else 2))
    nodes, endpoints = _read_endpoints([table.get_column(source), table.get_column(target)])
    weights = np.empty(0)
    if weight is not None:
        weights = _read_weight_column(table.get_column(weight))
        check_weights(sp.coo_array((weights, endpoints), shape=(len(nodes),) * 2), nodes, signed)
    counts = build_adjacency(len(nodes), endpoints, np.empty(0), directed)
    adjacency = (
        build_adjacency(len(nodes), endpoints, weights, directed) if len(weights) else counts
    )
    layers = {}
    if layer is not None:
        codes, labels = _read_label_column(table.get_column(layer))
        layers = build_layers(len(nodes), endpoints, weights, directed, codes, labels)
    multiplicity = counts.weights if len(counts.weights) else None
    return CompactGraph(
        nodes, weight, adjacency, directed, multiplicity, layer, tuple(layers.items()), None, True
    )


def from_biadjacency_matrix(
    B: Any,
    *,
    row_order: Iterable[Node] | None = None,
    column_order: Iterable[Node] | None = None,
    signed: bool = False,
) -> CompactGraph:
    """Make a bipartite `CompactGraph` whose two sides are the rows and the columns of `B`.

    Parameters
    ----------
    B : dense or sparse array, or pandas frame
        ``B[i, j]`` is the weight between row `i` and column `j`. A zero is no edge.
    row_order, column_order : iterable, optional
        The node of each row and of each column; no node may be both. By default they are a
        frame's labels, or else the rows are numbered from 0 and the columns after them.
    signed : bool
        Whether negative entries are allowed.

    Examples
    --------
    >>> graph = ncd.from_biadjacency_matrix([[1, 0, 2], [0, 1, 0]], row_order=["ann", "bob"])
    >>> list(graph)
    ['ann', 'bob', 2, 3, 4]
    """
    row_labels = column_labels = None
    if nw.dependencies.is_pandas_dataframe(B):
        row_labels, column_labels = (_get_axis_labels(axis) for axis in B.axes)
    elif (table := read_frame(B)) is not None:
        B, column_labels = table.to_numpy(), [*table.columns]
    values = B if sp.issparse(B) else np.asarray(B)
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise TypeError(
            f"B must be a 2-D array of real numbers, not of shape {values.shape} and dtype "
            f"{values.dtype}"
        )
    row_count, column_count = values.shape
    check_entry_count(row_count + column_count)
    matrix = copy_sparse_array("B", values if sp.issparse(values) else sp.csr_array(values))
    matrix.eliminate_zeros()
    nodes = (
        *_read_side("row_order", row_order, row_labels, range(row_count)),
        *_read_side(
            "column_order", column_order, column_labels, range(row_count, sum(values.shape))
        ),
    )
    check_unique("the nodes of row_order and column_order together", nodes)
    symmetric = sp.block_array([[None, matrix], [matrix.T, None]], format="csr")
    check_weights(symmetric, nodes, check_flag("signed", signed))
    sides = np.repeat([False, True], values.shape)
    return CompactGraph(nodes, "weight", Adjacency.from_scipy(symmetric), False, _sides=sides)


def _get_axis_labels(axis: Any) -> list[Node] | None:
    is_default = type(axis).__name__ == "RangeIndex" and (axis.start, axis.step) == (0, 1)
    return None if is_default else axis.tolist()


def _read_side(name: str, order: Any, labels: list[Node] | None, default: range) -> Iterable[Node]:
    if order is None:
        return default if labels is None else labels
    nodes = read_nodes(name, order, len(default))
    if labels is not None and list(nodes) != labels and set(nodes) == set(labels):
        raise ValueError(f"{name} reorders the labels of B; omit it, or reindex B")
    return nodes


def _read_label_column(series: nw.Series[Any]) -> tuple[Array, list[Any]]:
    codes, values = factorize_series(series)
    is_invalid = codes < 0
    if not series.dtype.is_integer() and series.dtype != nw.String:
        is_invalid |= np.isin(codes, np.flatnonzero(list(map(is_missing, values))))
    if is_invalid.any():
        raise ValueError(f"column {series.name!r} has a missing value in row {is_invalid.argmax()}")
    return codes, values


def _read_endpoints(columns: list[nw.Series[Any]]) -> tuple[tuple[Node, ...], Array]:
    """Return the nodes in order of first appearance, and the (2, m) indices of the endpoints."""
    (source_codes, sources), (target_codes, targets) = map_threads(_read_label_column, columns)
    if sources and isinstance(sources[0], str) != isinstance(targets[0], str):
        text, others = (sources, targets) if isinstance(sources[0], str) else (targets, sources)
        if common := set(text).intersection(map(str, others)):
            raise ValueError(
                f"columns {columns[0].name!r} and {columns[1].name!r} contain "
                f"{min(common, key=str)!r} as text in one and as a number in the other; convert "
                "both to one type"
            )
    nodes = list(dict.fromkeys(chain(sources, targets)))
    index = dict(zip(nodes, range(len(nodes)), strict=True))
    target_indices = np.fromiter(map(index.__getitem__, targets), np.int32, len(targets))
    endpoints = np.column_stack([source_codes.astype(np.int32), target_indices[target_codes]])
    first_positions = np.full(len(nodes), endpoints.size)
    np.minimum.at(first_positions, endpoints.ravel(), np.arange(endpoints.size))
    order = np.argsort(first_positions)
    ranks = np.argsort(order).astype(np.int32)
    return tuple(map(nodes.__getitem__, order.tolist())), ranks[endpoints].T


def _read_weight_column(series: nw.Series[Any]) -> Array:
    if not (series.dtype.is_numeric() or series.dtype == nw.Boolean) and len(series):
        raise ValueError(
            f"the weight column {series.name!r} must be numeric, but its dtype is {series.dtype} "
            f"and it contains {series.item(0)!r}"
        )
    return np.asarray(series.cast(nw.Float64).to_numpy())
