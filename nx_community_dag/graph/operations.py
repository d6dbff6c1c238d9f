"""Array operations on adjacencies and labels that several algorithms share."""

import numpy as np

from ..runtime.types import Array
from .compact import Adjacency


def symmetrize(adjacency: Adjacency, directed: bool) -> Adjacency:
    """Return ``A + A.T`` if `directed`, else `adjacency` itself."""
    if not directed:
        return adjacency
    matrix = adjacency.to_scipy()
    return Adjacency.from_scipy(matrix + matrix.T)


def compute_degrees(adjacency: Adjacency, directed: bool) -> Array:
    """Return the (n, 2) weighted out- and in-degrees; half of the degree each, if undirected."""
    out_degrees = adjacency.sum_rows()
    if directed:
        in_degrees = np.bincount(adjacency.indices, adjacency.get_weights(), adjacency.node_count)
        return np.column_stack([out_degrees, in_degrees])
    return np.repeat((out_degrees + get_loop_weights(adjacency)) / 2, 2).reshape(-1, 2)


def get_loop_weights(adjacency: Adjacency) -> Array:
    """Return the weight of each node's self-loop."""
    if not len(adjacency.weights):  # booleans cost an eighth of the memory of unit weights
        adjacency = adjacency._replace(weights=np.ones(len(adjacency.indices), np.bool_))
    return np.asarray(adjacency.to_scipy().diagonal(), np.float64)


def renumber_labels(labels: Array) -> Array:
    """Return `labels` mapped to 0, 1, 2 and so on, in the same order."""
    return (np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - 1)[labels]
