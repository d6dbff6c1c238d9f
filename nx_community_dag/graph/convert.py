"""NetworkX graphs and SciPy arrays as `CompactGraph`."""

import array
import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress, islice, repeat
from operator import contains, itemgetter, methodcaller
from typing import Any

import networkx as nx
import numpy as np
import scipy.sparse as sp

from ..runtime.jit import kernel
from ..runtime.labels import is_missing
from ..runtime.types import Array, Node
from ..runtime.validation import (
    check_flag,
    check_ordered,
    check_unique,
    copy_sparse_array,
    format_items,
)
from .compact import Adjacency, CompactGraph, Layer, check_entry_count
from .edge_arrays import build_layers

type AnyGraph = nx.Graph | CompactGraph


class WeightError(ValueError):
    """An edge weight that is negative, not finite or not a number."""

    def __init__(self, edge: object, value: object) -> None:
        super().__init__(edge, value)

    @property
    def is_negative(self) -> bool:
        """Whether the weight is invalid only because of its sign."""
        return _is_weight(self.args[1], signed=True)

    def __str__(self) -> str:
        requirement = (
            "this call needs non-negative weights. If negative edges are hostile or "
            "anticorrelated, use sbm_communities with signed=True"
            if self.is_negative
            else "weights must be finite numbers"
        )
        return (
            f"edge {self.args[0]!r} has weight {self.args[1]!r}, but {requirement}; "
            "pass weight=None to ignore the weights"
        )


class WeightFunctionError(TypeError):
    """A function passed as the name of an edge attribute."""


class EdgeAttributeError(ValueError):
    """The name of an edge attribute that no edge has."""


def from_networkx(
    G: nx.Graph, *, weight: str | None = "weight", layer: str | None = None, signed: bool = False
) -> CompactGraph:
    """Convert a NetworkX graph once, for use in many calls.

    Parameters
    ----------
    G : NetworkX graph
        Of any type. Parallel edges add up.
    weight : str or None
        The edge attribute to keep. An edge without it has weight 1, but a name other than
        "weight" must be on at least one edge.
    layer : str, optional
        The edge attribute that names each edge's layer, for block models with the same `layer`.
    signed : bool
        Whether negative weights are allowed.

    Examples
    --------
    >>> ncd.from_networkx(nx.karate_club_graph())
    <CompactGraph: undirected, 34 nodes, 78 edges>
    """
    if not isinstance(G, nx.Graph):
        raise TypeError(
            f"G must be a NetworkX graph, not {type(G).__name__}; "
            "from_scipy_sparse_array converts an adjacency matrix"
        )
    if callable(weight):
        raise WeightFunctionError("weight must name an edge attribute, and cannot be a function")
    graph = _convert_graph(G, get_node_order(G), weight, check_flag("signed", signed))
    layers = () if layer is None else tuple(_read_layers(G, graph, layer).items())
    return replace(graph, layer=layer, _layers=layers, _sides=_read_sides(G, graph.nodes))


def from_scipy_sparse_array(
    A: Any, *, nodes: Iterable[Node] | None = None, directed: bool = False, signed: bool = False
) -> CompactGraph:
    """Make a `CompactGraph` from an adjacency matrix, without building a NetworkX graph.

    Parameters
    ----------
    A : SciPy sparse array or matrix
        ``A[i, j]`` is the weight of the edge from `i` to `j`. Duplicate entries add up, and a
        zero is no edge.
    nodes : iterable, optional
        The node of each row; by default 0 to n - 1.
    directed : bool
        If false, `A` must be symmetric.
    signed : bool
        Whether negative entries are allowed.

    Examples
    --------
    >>> A = nx.to_scipy_sparse_array(nx.path_graph(3))
    >>> list(ncd.from_scipy_sparse_array(A, nodes="abc"))
    ['a', 'b', 'c']
    """
    directed, signed = check_flag("directed", directed), check_flag("signed", signed)
    if sp.issparse(A):
        if A.ndim != 2 or A.shape[0] != A.shape[1]:
            raise ValueError(f"A must be square, but its shape is {A.shape}")
        check_entry_count(max(A.shape[0], A.nnz))
    matrix = copy_sparse_array("A", A)
    names = range(A.shape[0]) if nodes is None else read_nodes("nodes", nodes, A.shape[0])
    check_weights(matrix, names, signed)
    if not matrix.data.all():
        matrix.eliminate_zeros()
    adjacency = Adjacency.from_scipy(matrix)
    if not directed and not _is_symmetric(adjacency, adjacency.indptr[:-1].copy()):
        adjacency = _remove_rounding_asymmetry(matrix, names)
    return CompactGraph(names, "weight", adjacency, directed)


def read_graph(
    G: AnyGraph, weight: str | None, *, signed: bool = False
) -> tuple[CompactGraph, Adjacency]:
    """Return a snapshot of `G`, and its adjacency for this `weight`."""
    graph = G if isinstance(G, CompactGraph) else from_networkx(G, weight=weight, signed=signed)
    adjacency = graph.adjacency_for(weight)
    if len(adjacency.weights) and not signed and weight is not None and graph._is_signed:
        check_weights(adjacency.to_scipy(), graph.nodes, signed)
    return graph, adjacency


def read_nodes(name: str, nodes: Any, count: int) -> tuple[Node, ...]:
    """Return the argument `name` as `count` unique nodes."""
    check_ordered(name, nodes)
    items = tuple(nodes.tolist() if hasattr(nodes, "tolist") else nodes)
    if len(items) != count:
        raise ValueError(f"{name} has {len(items)} items, but the matrix needs {count}")
    check_unique(name, items)
    return items


def _convert_graph(
    G: nx.Graph, nodes: Sequence[Node], weight: str | None, signed: bool
) -> CompactGraph:
    directed, is_view = G.is_directed(), _get_base_graph(G) is not G
    rows = list(map(G._adj.__getitem__, nodes))
    if is_view:  # view rows are slow to read, and a multigraph's count hidden edges
        rows = list(map(dict, rows))
    indptr = np.concatenate([[0], np.cumsum(np.fromiter(map(len, rows), np.int64, len(rows)))])
    check_entry_count(int(indptr[-1]))
    indices = _to_indices(nodes, chain.from_iterable(rows), int(indptr[-1]))
    layout = Adjacency(indptr, indices, np.empty(0))
    # An undirected edge is read once, from the end at which `G.edges` reports it.
    is_read = (layout.get_row_indices() <= indices) | directed

    def iterate_edges() -> Iterator[Any]:
        return compress(_chain_values(rows), is_read.tobytes())

    def build_adjacency(values: Array) -> Adjacency:
        matrix = layout.to_scipy().copy()
        if len(values):
            matrix.data[is_read] = values
        adjacency = Adjacency.from_scipy(matrix)
        if not directed and len(adjacency.weights):
            np.copyto(
                adjacency.weights,
                matrix.tocsc().data,
                where=adjacency.get_row_indices() > adjacency.indices,
            )
        return adjacency

    if is_view and not (
        directed or _is_symmetric(build_adjacency(np.empty(0)), indptr[:-1].copy())
    ):
        return _convert_graph(
            G.copy(), nodes, weight, signed
        )  # the filter passes some (u, v) and not (v, u)
    weights = np.empty(0) if weight is None else _read_weights(G, iterate_edges, weight, signed)
    if not G.is_multigraph():
        return CompactGraph(nodes, weight, build_adjacency(weights), directed)
    counts = np.fromiter(map(len, iterate_edges()), np.int64)
    totals = np.add.reduceat(weights, np.cumsum(counts) - counts) if len(weights) else counts
    return CompactGraph(
        nodes, weight, build_adjacency(totals), directed, build_adjacency(counts).weights
    )


def _read_layers(G: nx.Graph, graph: CompactGraph, layer: str) -> dict[Any, Layer]:
    edges = list(G.edges(data=True))
    labels = [attributes.get(layer) for _, _, attributes in edges]
    index = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    if list(index) == [None]:
        raise _make_attribute_error(G, "layer", layer)
    if any(map(is_missing, index)):
        edge = edges[list(map(is_missing, labels)).index(True)][:2]
        raise ValueError(f"edge {edge!r} has no value for layer={layer!r}")
    endpoints = _to_indices(
        graph.nodes, chain.from_iterable(map(itemgetter(0, 1), edges)), 2 * len(edges)
    )
    weights = [] if graph.weight is None else [edge[2].get(graph.weight, 1) for edge in edges]
    codes = np.fromiter(map(index.__getitem__, labels), np.int32, len(edges))
    return build_layers(
        len(graph),
        endpoints.reshape(-1, 2).T,
        np.array(weights, float),
        G.is_directed(),
        codes,
        list(index),
    )


def _read_sides(G: nx.Graph, nodes: Sequence[Node]) -> Array | None:
    """Return the node attribute ``bipartite``, if it is 0 or 1 on every node."""
    if not nodes or "bipartite" not in G.nodes[nodes[0]]:
        return None
    sides = [G.nodes[node].get("bipartite") for node in nodes]
    return np.array(sides, np.bool_) if all(side in (0, 1) for side in sides) else None


def _make_attribute_error(G: nx.Graph, parameter: str, name: str) -> EdgeAttributeError:
    names = dict.fromkeys(chain.from_iterable(map(itemgetter(2), G.edges(data=True))))
    return EdgeAttributeError(
        f"{parameter}={name!r}, but no edge has that attribute; the edge attributes are "
        f"[{format_items(names)}]"
    )


def _get_base_graph(G: nx.Graph) -> nx.Graph:
    """Return the graph that `G` is a view of, or else `G`."""
    while isinstance(getattr(G, "_graph", None), nx.Graph):
        G = G._graph
    return G


def get_node_order(G: nx.Graph) -> tuple[Node, ...]:
    """Return the nodes in insertion order. A view's own order may depend on PYTHONHASHSEED."""
    source = _get_base_graph(G)
    return tuple(G) if source is G else tuple(filter(set(G).__contains__, source))


def _to_indices(nodes: Sequence[Any], neighbors: Iterator[Node], count: int) -> Array:
    node_count = len(nodes)
    if set(map(type, nodes)) == {int} and min(nodes) >= 0 and max(nodes) < 8 * node_count:
        table = np.empty(max(nodes) + 1, np.int32)  # an array is a faster lookup than a dict
        table[np.array(nodes)] = np.arange(node_count)
        return table[np.fromiter(neighbors, np.int64, count)]
    index = dict(zip(nodes, range(node_count), strict=True))
    # One itemgetter call looks up a batch a third faster. A dummy key keeps its result a tuple.
    batches = iter(lambda: list(islice(neighbors, 1024)), [])
    values = (itemgetter(nodes[0], *batch)(index)[1:] for batch in batches)
    return np.fromiter(chain.from_iterable(values), np.int32, count)


def _chain_values(mappings: Iterable[Any]) -> Iterator[Any]:
    return chain.from_iterable(map(methodcaller("values"), mappings))


def _read_weights(
    G: nx.Graph, iterate_edges: Callable[[], Iterator[Any]], weight: str, signed: bool
) -> Array:
    """Return the weight of each edge, or an empty array if no edge has the attribute."""

    def iterate_attributes() -> Iterator[Any]:
        return _chain_values(iterate_edges()) if G.is_multigraph() else iterate_edges()

    if not any(map(contains, filter(None, iterate_attributes()), repeat(weight))):
        if weight != "weight" and not nx.is_empty(G):
            raise _make_attribute_error(G, "weight", weight)
        return np.empty(0)
    get = G.edge_attr_dict_factory().__class__.get
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        # Unlike NumPy, array.array does not parse text as a number.
        values = array.array("d", list(map(get, iterate_attributes(), repeat(weight), repeat(1))))
        if _are_valid_weights(weights := np.frombuffer(values), signed):
            return weights
    edges = G.edges(data=weight, default=1)
    raise next(WeightError((u, v), value) for u, v, value in edges if not _is_weight(value, signed))


def check_weights(matrix: sp.sparray, nodes: Sequence[Node], signed: bool) -> None:
    """Raise `WeightError` for an entry that is not finite or, unless `signed`, is negative."""
    if not _are_valid_weights(matrix.data, signed):
        entries = matrix.tocoo()
        invalid = np.argmin(np.isfinite(entries.data) & (signed | (entries.data >= 0)))
        edge = (nodes[entries.row[invalid]], nodes[entries.col[invalid]])
        raise WeightError(edge, float(entries.data[invalid]))


def _are_valid_weights(weights: Array, signed: bool) -> bool:
    minimum, maximum = weights.min(initial=0), weights.max(initial=0)
    return math.isfinite(minimum) and math.isfinite(maximum) and bool(signed or minimum >= 0)


def _is_weight(value: Any, signed: bool) -> bool:
    try:
        return _are_valid_weights(np.frombuffer(array.array("d", [value])), signed)
    except TypeError, ValueError, OverflowError:
        return False


def _remove_rounding_asymmetry(matrix: sp.csr_array, names: Sequence[Node]) -> Adjacency:
    excess = (abs(matrix - matrix.T) - 1e-9 * abs(matrix + matrix.T)).tocoo()
    if excess.data.max() > 0:
        worst = excess.data.argmax()
        u, v = names[excess.row[worst]], names[excess.col[worst]]
        raise ValueError(
            f"A is not symmetric: its entries for ({u!r}, {v!r}) and ({v!r}, {u!r}) differ; "
            "pass directed=True, or make it symmetric"
        )
    return Adjacency.from_scipy(matrix.maximum(matrix.T))


@kernel
def _is_symmetric(adjacency: Adjacency, cursor: Array) -> bool:
    """Match each entry above the diagonal to its reverse. `cursor` starts as ``indptr[:-1]``."""
    for row in range(len(cursor)):
        for entry in range(cursor[row], adjacency.indptr[row + 1]):
            column = adjacency.indices[entry]
            reverse_entry = cursor[column]
            if (
                reverse_entry == adjacency.indptr[column + 1]
                or adjacency.indices[reverse_entry] != row
            ):
                return False
            if (
                len(adjacency.weights)
                and adjacency.weights[reverse_entry] != adjacency.weights[entry]
            ):
                return False
            cursor[column] += 1
    return True
