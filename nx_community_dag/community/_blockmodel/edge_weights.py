"""The unweighted graphs in which the spectral methods count blocks."""

import numpy as np

from ...graph.compact import Adjacency
from ...graph.operations import symmetrize


def threshold_at_mean_weight(adjacency: Adjacency) -> Adjacency:
    """Return the edges of more than mean weight, which show blocks that differ in weight."""
    is_strong = adjacency.weights > adjacency.weights.mean()
    positions = np.concatenate([[0], np.cumsum(is_strong)])
    return Adjacency(positions[adjacency.indptr], adjacency.indices[is_strong], np.empty(0))


def build_unweighted_graphs(adjacency: Adjacency, directed: bool) -> list[Adjacency]:
    """Return the undirected graph of all edges and, if weights vary, that of the strong ones."""
    symmetric = symmetrize(adjacency, directed)
    if len(adjacency.weights) and np.ptp(symmetric.get_weights()):
        return [symmetric.drop_weights(), threshold_at_mean_weight(symmetric)]
    return [symmetric.drop_weights()]
