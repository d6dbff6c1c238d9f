"""The graph that kernels read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import scipy.sparse as sp

from ..runtime.types import Array, Node

MAX_ENTRIES = 2**31 - 1  # indices are int32


def check_entry_count(count: int) -> None:
    """Raise `ValueError` if an adjacency cannot store `count` entries or rows."""
    if count > MAX_ENTRIES:
        raise ValueError(
            f"a graph may have at most {MAX_ENTRIES:,} nodes and as many stored entries (two for "
            f"an undirected edge), but this call needs {count:,}"
        )


class Adjacency(NamedTuple):
    """Compressed sparse rows with fixed types, so that each kernel compiles once."""

    indptr: Array  # int64, one more than there are nodes
    indices: Array  # int32, ascending in each row
    weights: Array  # float64, or empty where every weight is 1

    @classmethod
    def from_scipy(cls, matrix: sp.csr_array) -> Adjacency:
        """Return the arrays of a matrix that has no duplicate entries."""
        check_entry_count(max(matrix.shape[0], matrix.nnz))
        matrix.sort_indices()
        weights = np.empty(0) if (matrix.data == 1).all() else np.asarray(matrix.data, np.float64)
        return cls(matrix.indptr.astype(np.int64), np.asarray(matrix.indices, np.int32), weights)

    @property
    def node_count(self) -> int:
        """The number of nodes."""
        return len(self.indptr) - 1

    def get_weights(self) -> Array:
        """Return the weight of each entry."""
        return self.weights if len(self.weights) else np.ones(len(self.indices))

    def get_row_indices(self) -> Array:
        """Return the row index of each entry."""
        return np.repeat(np.arange(self.node_count, dtype=np.int32), np.diff(self.indptr))

    def sum_rows(self) -> Array:
        """Return the total weight of each row."""
        if len(self.weights):
            return np.asarray(self.to_scipy() @ np.ones(self.node_count))
        return np.diff(self.indptr).astype(np.float64)

    def drop_weights(self) -> Adjacency:
        """Return the same entries, each of weight 1."""
        return self._replace(weights=np.empty(0))

    def induce_subgraph(self, nodes: Array) -> Adjacency:
        """Return the subgraph on `nodes`, which must be ascending."""
        return Adjacency.from_scipy(self.to_scipy()[nodes][:, nodes])

    def to_scipy(self) -> sp.csr_array:
        """Return a matrix that shares these arrays, and so must not be changed in place."""
        check_entry_count(len(self.indices))
        arrays = (self.get_weights(), self.indices, self.indptr.astype(np.int32))
        return sp.csr_array(arrays, shape=(self.node_count, self.node_count))


class Layer(NamedTuple):
    """The edges with one value of the layer attribute."""

    adjacency: Adjacency
    multiplicity: Array  # parallel edge count of each entry, or empty if all are 1


@dataclass(frozen=True, eq=False, repr=False)
class CompactGraph:
    """A read-only graph stored in arrays, which every community function takes in place of `G`.

    Make one with `from_networkx`, `from_scipy_sparse_array`, `from_edge_table` or
    `from_biadjacency_matrix`. It is a snapshot: later edits to its source do not reach it. NetworkX
    sends calls on it to this backend with no ``backend=``.

    Attributes
    ----------
    nodes : sequence
        The nodes, in order.
    weight : str or None
        The name of the edge attribute that it contains as weights.
    layer : str or None
        The name of the edge attribute that it contains as layers.
    """

    __networkx_backend__ = "community_dag"

    nodes: Sequence[Node]
    weight: str | None
    _arcs: Adjacency  # an undirected edge is in both rows, and a self-loop is stored once
    _directed: bool
    _multiplicity: Array | None = None  # parallel edge count of each entry, in a multigraph
    layer: str | None = None
    _layers: tuple[tuple[Any, Layer], ...] = ()  # with their labels
    _sides: Array | None = None  # whether each node is on side 1 of a bipartite graph
    _has_default_weight: bool = False  # whether "weight" selects the weights, whatever their name

    def adjacency_for(self, weight: str | None) -> Adjacency:
        """Return the arrays for a call with this ``weight`` argument."""
        if weight is None:
            counts = self._multiplicity
            return (
                self._arcs.drop_weights() if counts is None else self._arcs._replace(weights=counts)
            )
        is_default = self.weight is None or self._has_default_weight
        if weight == self.weight or (weight == "weight" and is_default):
            return self._arcs
        raise ValueError(
            f"this CompactGraph was made with weight={self.weight!r} and does not contain "
            f"{weight!r}: pass weight={self.weight!r}, or convert the graph again"
        )

    @cached_property
    def index(self) -> dict[Node, int]:
        """The index of each node."""
        return dict(zip(self.nodes, range(len(self)), strict=True))

    @cached_property
    def _is_signed(self) -> bool:
        return bool(self._arcs.weights.min(initial=0) < 0)

    def to_networkx(self) -> nx.Graph:
        """Return the graph as an ``nx.Graph`` or ``nx.DiGraph``, with parallel edges summed.

        With layers it is a multigraph, which has an edge for each layer of a pair.
        """
        graph_types = (
            (nx.Graph, nx.DiGraph) if self.layer is None else (nx.MultiGraph, nx.MultiDiGraph)
        )
        G = nx.empty_graph(self.nodes, graph_types[self._directed])
        if self._sides is not None:
            sides = zip(self.nodes, self._sides.astype(int).tolist(), strict=True)
            nx.set_node_attributes(G, dict(sides), "bipartite")
        names = [self.weight or "weight", *["weight"] * self._has_default_weight]
        layers = [({self.layer: label}, layer.adjacency) for label, layer in self._layers]
        for attributes, adjacency in layers or [({}, self._arcs)]:
            entries = adjacency.get_row_indices(), adjacency.indices, adjacency.get_weights()
            G.add_edges_from(
                (self.nodes[u], self.nodes[v], attributes | dict.fromkeys(names, value))
                for u, v, value in zip(*(array.tolist() for array in entries), strict=True)
                if self._directed or u <= v
            )
        return G

    def is_directed(self) -> bool:
        """Whether edges have a direction."""
        return self._directed

    def is_multigraph(self) -> bool:
        """Whether the source could contain parallel edges. Their weights were summed."""
        return self._multiplicity is not None

    def number_of_nodes(self) -> int:
        """The number of nodes."""
        return len(self.nodes)

    def number_of_edges(self) -> int:
        """The number of edges, parallel ones included."""
        counts = self.adjacency_for(None).to_scipy()
        return int(counts.sum() if self._directed else (counts.sum() + counts.trace()) / 2)

    def __len__(self) -> int:
        return len(self.nodes)

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __contains__(self, node: Node) -> bool:
        return node in self.index

    def __repr__(self) -> str:
        graph_type = "directed" if self._directed else "undirected"
        return f"<CompactGraph: {graph_type}, {len(self)} nodes, {self.number_of_edges()} edges>"
