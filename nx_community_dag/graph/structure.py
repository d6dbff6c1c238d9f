"""The layers and the two sides of a graph."""

from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components, shortest_path

from ..runtime.types import Array
from .compact import Adjacency, CompactGraph
from .convert import AnyGraph, check_weights, from_networkx


def read_layers(
    G: AnyGraph, weight: str | None, layer: str, *, signed: bool = False
) -> tuple[CompactGraph, dict[Any, Adjacency]]:
    """Return a snapshot of `G`, and the adjacency of each value of the edge attribute `layer`."""
    is_compact = isinstance(G, CompactGraph)
    graph = G if is_compact else from_networkx(G, weight=weight, layer=layer, signed=signed)
    graph.adjacency_for(weight)  # checks the name
    if layer != graph.layer:
        raise ValueError(
            f"this CompactGraph was made with layer={graph.layer!r}; convert the graph again with "
            f"layer={layer!r}"
        )
    layers = {
        label: adjacency._replace(weights=counts) if weight is None else adjacency
        for label, (adjacency, counts) in graph._layers
    }
    for adjacency in layers.values() if is_compact and not signed else ():
        check_weights(adjacency.to_scipy(), graph.nodes, signed)
    return graph, layers


def find_sides(graph: CompactGraph) -> Array:
    """Return whether each node of a bipartite `graph` is on side 1, which is the columns.

    The sides are those of the node attribute ``bipartite`` or else, if the graph is connected, its
    two-colouring with the first node on side 0.
    """
    adjacency, sides = graph.adjacency_for(None).drop_weights(), graph._sides
    if sides is None:
        matrix = adjacency.to_scipy()
        if connected_components(matrix, directed=False)[0] != 1:
            raise ValueError(
                "the sides of a disconnected graph are ambiguous; give every node the attribute "
                "'bipartite', with the value 0 or 1"
            )
        sides = shortest_path(matrix, directed=False, unweighted=True, indices=0) % 2 == 1
    rows = adjacency.get_row_indices()
    if (invalid := np.flatnonzero(sides[rows] == sides[adjacency.indices])).size:
        edge = graph.nodes[rows[invalid[0]]], graph.nodes[adjacency.indices[invalid[0]]]
        raise ValueError(f"the graph is not bipartite: edge {edge!r} is within one side")
    return np.asarray(sides)
