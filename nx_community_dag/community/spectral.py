"""Spectral clustering."""

from typing import Literal

import numpy as np

from ..graph.compact import Adjacency
from ..graph.convert import AnyGraph
from ..graph.partition import to_sets_by_size
from ..runtime.dispatch import dispatchable
from ..runtime.progress import open_progress_bar
from ..runtime.random_state import make_rng
from ..runtime.types import Array, Node, ProgressCallback, Seed
from ..runtime.validation import check_choice, check_flag, check_number
from ._blockmodel.preprocessing import check_k, fill_blocks, read_symmetric_adjacency
from ._linalg.embedding import PRECISE, cluster_rows, compute_embedding

type Regularization = float | Literal["auto"] | None


@dispatchable
def spectral_communities(
    G: AnyGraph,
    k: int,
    *,
    degree_corrected: bool = True,
    regularization: Regularization = "auto",
    weight: str | None = "weight",
    compress_weights: bool = True,
    seed: Seed = None,
    progress: bool | None = None,
) -> list[set[Node]]:
    """Find `k` communities by spectral clustering.

    Runs k-means, best of 20 starts, on the `k` eigenvectors of largest absolute eigenvalue, as in
    Lei and Zhu (2017). Direction is ignored: the two directions of an edge add up. Weights are
    used. `sbm_communities` is more accurate, and describes the parameters not listed here.

    Parameters
    ----------
    degree_corrected : bool
        Scale each node's row to unit length first (spherical clustering).
    regularization : "auto", float or None
        Divide the adjacency matrix on both sides by the root of the degree plus this many mean
        degrees; ``"auto"`` is 1. ``None`` takes the plain adjacency matrix, as Lei and Zhu do.
    compress_weights : bool
        Replace each weight by ``log1p(weight / median)``, so that a few very large weights do not
        dominate the others.

    Returns
    -------
    list of sets
        Exactly `k` communities, largest first.

    Examples
    --------
    >>> ncd.spectral_communities(nx.barbell_graph(4, 0), 2, seed=0)
    [{0, 1, 2, 3}, {4, 5, 6, 7}]
    """
    constant = check_regularization(regularization)
    degree_corrected = check_flag("degree_corrected", degree_corrected)
    graph, adjacency = read_symmetric_adjacency(G, weight, compress_weights)
    k = check_k(k, len(graph))
    if not len(graph):
        return []
    with open_progress_bar("spectral clustering", progress) as update_progress:
        labels = compute_spectral_labels(
            adjacency, k, degree_corrected, constant, make_rng(seed), update_progress
        )
    return to_sets_by_size(graph.nodes, labels)


def check_regularization(regularization: Regularization) -> float | None:
    """Return the constant to add to degrees, in mean degrees."""
    if isinstance(regularization, str):
        check_choice("regularization", regularization, ["auto"])
        return 1.0
    return None if regularization is None else check_number("regularization", regularization)


def compute_spectral_labels(
    adjacency: Adjacency,
    k: int,
    spherical: bool,
    regularization: float | None,
    rng: np.random.Generator,
    update_progress: ProgressCallback = lambda: None,
) -> Array:
    """Return labels that use all `k` blocks."""
    degrees = adjacency.sum_rows()
    labels = np.zeros(adjacency.node_count, np.int32)
    if 1 < k < adjacency.node_count and degrees.any():
        scaling = None if regularization is None else degrees
        spectrum = compute_embedding(
            adjacency,
            scaling,
            k,
            rng,
            PRECISE,
            regularization=regularization or 0,
            update_progress=update_progress,
        )
        start_count = 20 if k <= 50 else max(1, 1000 // k)
        labels = cluster_rows(spectrum.vectors[:, :k], degrees, k, rng, spherical, start_count)
    return fill_blocks(labels, k, degrees)
