"""A test of whether a block model with given communities fits the graph."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtr

from ..graph.compact import Adjacency
from ..graph.convert import AnyGraph
from ..graph.partition import Communities, read_groups, to_labels
from ..runtime.dispatch import dispatchable
from ..runtime.progress import open_progress_bar
from ..runtime.random_state import make_rng
from ..runtime.types import Array, ProgressCallback, Seed
from ..runtime.validation import check_flag
from ._blockmodel.preprocessing import read_symmetric_adjacency
from ._linalg.embedding import compute_hub_damping

_ITERATION_COUNT = 150  # amplifies an eigenvalue 4% above the bulk 300-fold


@dataclass(frozen=True)
class BlockModelTest:
    """The result of `block_model_test`.

    Attributes
    ----------
    statistic : float
        About standard normal if the model holds, and large if it does not.
    pvalue : float
        Its upper tail.
    """

    statistic: float
    pvalue: float

    def __repr__(self) -> str:
        return f"BlockModelTest(statistic={self.statistic:.3g}, pvalue={self.pvalue:.3g})"


@dispatchable
def block_model_test(
    G: AnyGraph,
    communities: Communities | str,
    *,
    degree_corrected: bool = True,
    seed: Seed = None,
    progress: bool | None = None,
) -> BlockModelTest:
    """Test whether the nodes of each community connect alike, as the block model says they do.

    Two thirds of the nodes are scored along the strongest structure that `communities` leave
    unexplained among them. If the model holds, a remaining node's edges are independent of those
    scores, so its sums of them over two random halves of its neighbours are uncorrelated. The
    statistic is that correlation, standardised. Weights and direction are ignored.

    The nodes are split at random, so fix `seed` beforehand. Most real graphs are rejected at any
    number of blocks; the statistic still shows how far off a partition is. Other parameters are as
    in `sbm_communities`.

    Examples
    --------
    >>> G = nx.planted_partition_graph(3, 100, 0.3, 0.02, seed=0)
    >>> a, b, c = G.graph["partition"]
    >>> ncd.block_model_test(G, [a | b, c], seed=0).pvalue < 0.001
    True
    """
    graph, adjacency = read_symmetric_adjacency(G, None, True)
    labels, _ = to_labels(graph.index, read_groups(communities, G, ordered=False))
    degree_corrected = check_flag("degree_corrected", degree_corrected)
    used, labels = np.unique(labels, return_inverse=True)
    adjacency, rng = adjacency.drop_weights(), make_rng(seed)
    thirds = rng.permutation(len(graph)) % 3
    scored = np.flatnonzero(thirds > 0)
    subgraph = adjacency.induce_subgraph(scored)
    if not len(subgraph.indices):
        return BlockModelTest(0.0, 1.0)
    k = len(used)
    with open_progress_bar("block model test", progress, _ITERATION_COUNT) as update_progress:
        scores = _compute_residual_scores(subgraph, labels[scored], k, rng, update_progress)
    rows = adjacency.to_scipy()[thirds == 0][:, scored]
    halves = [thirds[scored] == half for half in (1, 2)]
    first, second = (
        _sum_neighbor_scores(rows[:, h], scores[h], labels[scored][h], k) for h in halves
    )
    tested = (first * second).sum(axis=1)
    statistics = [_standardize_sum(tested / np.maximum(rows.sum(axis=1), 1))]
    if not degree_corrected:  # then degrees must be alike too
        first, second = (
            _center_by_block(np.log1p(rows[:, h].sum(axis=1)), labels[thirds == 0], k)
            for h in halves
        )
        statistics.append(_standardize_sum(first * second))
    statistic = sum(statistics) / math.sqrt(len(statistics))
    return BlockModelTest(statistic, float(ndtr(-statistic)))


def _compute_residual_scores(
    adjacency: Adjacency,
    labels: Array,
    k: int,
    rng: np.random.Generator,
    update_progress: ProgressCallback,
) -> Array:
    """Return each node's coordinate along the strongest direction that the blocks do not span.

    It comes from power iteration on the regularised adjacency, whose cost does not depend on `k`.
    """
    matrix, degrees = adjacency.to_scipy(), adjacency.sum_rows()
    damping = compute_hub_damping(adjacency) ** 2 / (degrees + degrees.mean())
    weights, inverse_degrees = damping * degrees**2, 1 / np.maximum(degrees, 1)
    scores = rng.standard_normal(len(degrees))
    for _ in range(_ITERATION_COUNT):
        # A mean over neighbours, which the model makes constant within a block.
        scores = matrix @ (damping * degrees * scores) * inverse_degrees
        scores = _center_by_block(scores, labels, k, weights) * (degrees > 0)
        norm = math.sqrt(np.average(scores**2, weights=degrees))
        scores *= (norm > 1e-9) / max(norm, 1e-9)
        update_progress()
    return np.asarray(np.clip(scores, -2, 2))


def _sum_neighbor_scores(rows: sp.csr_array, scores: Array, labels: Array, k: int) -> sp.csr_array:
    """Return each row's sum of its neighbours' scores in each block, centred within the block."""
    centred = _center_by_block(scores, labels, k, rows.sum(axis=0))
    coordinates = (np.arange(len(labels)), labels)
    return rows @ sp.csr_array((centred, coordinates), shape=(len(labels), k))


def _center_by_block(values: Array, labels: Array, k: int, weights: Array | None = None) -> Array:
    weights = np.ones(len(values)) if weights is None else weights
    totals = np.maximum(np.bincount(labels, weights, k), 1e-300)
    return np.asarray(values - (np.bincount(labels, values * weights, k) / totals)[labels])


def _standardize_sum(terms: Array) -> float:
    size = float(np.linalg.norm(terms))
    return float(terms.sum()) / size if size > 1e-18 else 0.0
