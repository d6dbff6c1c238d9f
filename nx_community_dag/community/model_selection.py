"""The number of blocks."""

import math
import sys
from typing import Literal

import numpy as np

from ..graph.compact import Adjacency
from ..graph.convert import AnyGraph
from ..graph.operations import symmetrize
from ..runtime.dispatch import dispatchable
from ..runtime.progress import open_progress_bar
from ..runtime.random_state import make_rng
from ..runtime.types import Array, ProgressCallback, Seed
from ..runtime.validation import check_choice, check_count, check_flag
from ._blockmodel.cross_validation import count_by_cross_validation
from ._blockmodel.direction import has_senders_and_receivers
from ._blockmodel.edge_weights import build_unweighted_graphs
from ._blockmodel.node_data import Attributes, FixedLabels
from ._blockmodel.node_problem import NodeProblem
from ._blockmodel.preprocessing import (
    compute_variance_fraction,
    get_max_block_count,
    read_adjacency,
)
from ._blockmodel.problem import Problem
from ._linalg.eigensolver import compute_leading_spectrum
from ._linalg.embedding import build_double_cover, compute_hub_damping

_MAX_PRODUCTS = 100
_MIN_HUB_DEGREE = 30


@dispatchable
def estimate_num_communities(
    G: AnyGraph,
    *,
    method: Literal["description_length", "bethe_hessian", "cv"] = "description_length",
    max_k: int | None = None,
    weight: str | None = "weight",
    compress_weights: bool = True,
    signed: bool = False,
    layer: str | None = None,
    attributes: Attributes = None,
    fixed_labels: FixedLabels = None,
    seed: Seed = None,
    progress: bool | None = None,
) -> int:
    """Estimate the number of blocks: 1 for a graph with no structure, 0 for one with no nodes.

    Real graphs have structure at many scales, so the count need not be that of the groups that one
    has names for. Other parameters are as in `sbm_communities`.

    Parameters
    ----------
    method : "description_length", "bethe_hessian" or "cv"
        The default counts the communities that `sbm_communities` finds with the same `seed`.
        ``"bethe_hessian"`` counts the negative eigenvalues of the Bethe Hessian at both signs of
        its parameter. ``"cv"`` is network cross-validation, which is slower and needs some hundred
        nodes. These two return the largest count among the unweighted edges, the edges of more than
        mean weight, and the directed edges. They do not take `signed`, `layer`, `attributes` or
        `fixed_labels`.
    max_k : int, optional
        An upper bound on the result.

    Examples
    --------
    >>> ncd.estimate_num_communities(nx.ring_of_cliques(4, 10), seed=0)
    4
    """
    check_choice("method", method, ["description_length", "bethe_hessian", "cv"])
    options = {"signed": check_flag("signed", signed), "layer": layer is not None}
    options |= {"attributes": attributes is not None, "fixed_labels": fixed_labels is not None}
    if method != "description_length" and any(options.values()):
        name = next(name for name, is_set in options.items() if is_set)
        raise ValueError(f'{name} needs method="description_length", not {method!r}')
    limit, rng = sys.maxsize if max_k is None else check_count("max_k", max_k), make_rng(seed)
    with open_progress_bar("number of blocks", progress) as update_progress:
        if method == "description_length":
            problem = Problem(G, "auto", True, weight, compress_weights, signed=signed, layer=layer)
            labels = NodeProblem(problem, attributes, fixed_labels).find_labels(
                None, rng, update_progress
            )
            return min(limit, len(np.unique(labels)))
        graph, adjacency = read_adjacency(G, weight, compress_weights)
        limit = min(limit, get_max_block_count(len(graph)))
        count = count_by_cross_validation if method == "cv" else _count_by_bethe_hessian
        return count(adjacency, graph.is_directed(), limit, rng, update_progress)


def _count_by_bethe_hessian(
    adjacency: Adjacency,
    directed: bool,
    max_k: int,
    rng: np.random.Generator,
    update_progress: ProgressCallback,
) -> int:
    """Return the largest count among the unweighted graphs of `adjacency`, from 1 to `max_k`."""
    if max_k < 2 or not len(adjacency.indices):
        return min(max_k, 1)
    # Hubs cause outlying eigenvalues, and a block model without them is still a block model.
    symmetric = symmetrize(adjacency, directed)
    degrees = np.diff(symmetric.indptr)
    hubs = (compute_hub_damping(symmetric) < 1) & (
        degrees > max(_MIN_HUB_DEGREE, 3 * degrees.mean())
    )
    if 0 < degrees[hubs].sum() < 0.45 * degrees.sum():  # else they are one side of the graph
        adjacency = adjacency.induce_subgraph(np.flatnonzero(~hubs))
    counts = [
        _count_negative_eigenvalues(
            graph, compute_variance_fraction(graph), max_k, rng, update_progress
        )
        for graph in build_unweighted_graphs(adjacency, directed)
    ]
    if directed:
        arcs = adjacency.drop_weights()
        cover, fraction = build_double_cover(arcs.to_scipy()), compute_variance_fraction(arcs)
        counts.append(
            _count_negative_eigenvalues(cover, fraction, 2 * max_k, rng, update_progress) // 2
        )
        counts.append(1 + has_senders_and_receivers(arcs))
    return min(max_k, max(1, *counts))


def _count_negative_eigenvalues(
    adjacency: Adjacency,
    variance_fraction: float,
    max_count: int,
    rng: np.random.Generator,
    update_progress: ProgressCallback,
) -> int:
    """Count the negative eigenvalues of `(r^2 - 1) I + D - r A`, at both signs of `r`.

    By Sylvester's law of inertia these are as many as the eigenvalues of absolute value above 1 of
    `r A`, scaled on both sides by the root of the diagonal part. `r^2` is the mean excess degree.
    In a dense graph an edge has less variance than mean, so `variance_fraction` scales the degrees.
    """
    degrees = adjacency.sum_rows()
    r2 = max(variance_fraction * (degrees @ degrees / degrees.sum() - 1), 1.2)
    scale = np.sqrt(math.sqrt(r2) / (r2 + variance_fraction * (degrees - 1)))
    # The bulk edge fluctuates, and in a tiny graph a few hubs extend its negative end.
    margin = 2 * np.count_nonzero(degrees) ** (-2 / 3)
    threshold, negative_threshold = 1 + min(margin, 0.06), 1 + min(margin, 0.2)

    def has_converged(values: Array, residual_norms: Array) -> bool:
        index = int(np.count_nonzero(np.abs(values) > threshold))
        return index >= count or bool(abs(values[index]) + 2 * residual_norms[index] < threshold)

    count = 13
    while True:
        values = compute_leading_spectrum(
            adjacency, scale, count, rng, has_converged, _MAX_PRODUCTS, update_progress
        ).values
        if np.count_nonzero(np.abs(values) > threshold) < count or count >= max_count:
            bipartite = math.isclose(values.max(), -values.min(), rel_tol=0.01)
            lower_bound = -threshold if bipartite else -negative_threshold
            return int(np.count_nonzero((values > threshold) | (values < lower_bound)))
        count = min(max_count, 2 * count + 2)
