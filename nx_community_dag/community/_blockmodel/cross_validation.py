"""Network cross-validation (Chen and Lei): hold out the edges inside one fold of the nodes."""

import numpy as np
import scipy.sparse as sp

from ...graph.compact import Adjacency
from ...runtime.parallel import map_threads
from ...runtime.types import Array, ProgressCallback
from .._linalg.embedding import (
    ROUGH,
    build_double_cover,
    cluster_rows,
    compute_embedding,
    extract_singular_pairs,
)
from .direction import has_senders_and_receivers
from .edge_weights import build_unweighted_graphs
from .preprocessing import sum_block_weights

_FOLD_COUNT = 3
_MAX_STALLED_ITERATIONS = 3  # larger values of k to try after the best so far


def count_by_cross_validation(
    adjacency: Adjacency,
    directed: bool,
    max_k: int,
    rng: np.random.Generator,
    update_progress: ProgressCallback,
) -> int:
    """Return the smallest `k` whose held-out likelihood is not significantly below the best."""
    if max_k < 2 or adjacency.node_count < 2 * _FOLD_COUNT or not len(adjacency.indices):
        return min(max_k, 1)
    graphs = build_unweighted_graphs(adjacency, directed) + [adjacency.drop_weights()] * directed
    min_k = 2 if directed and has_senders_and_receivers(adjacency.drop_weights()) else 1
    return max(
        min_k, *(_select_k(graph.to_scipy(), max_k, rng, update_progress) for graph in graphs)
    )


def _select_k(
    matrix: sp.csr_array, max_k: int, rng: np.random.Generator, update_progress: ProgressCallback
) -> int:
    fold_indices = rng.permutation(matrix.shape[0]) % _FOLD_COUNT
    folds = [
        _Fold(matrix, fold_indices == index, fold_rng)
        for index, fold_rng in enumerate(rng.spawn(_FOLD_COUNT))
    ]
    best_k, best_scores, totals = 0, np.empty(0), [-np.inf]
    for k in range(1, max_k + 1):
        peak = int(np.argmax(totals))  # small gains may add up to a significant one
        if k > peak + _MAX_STALLED_ITERATIONS + peak // 4:
            break
        jobs = [(fold, k) for fold in folds]
        scores = np.concatenate(map_threads(lambda job: job[0].score_nodes(job[1]), jobs))
        totals.append(scores.sum())
        update_progress()
        # Each edge is in two nodes' scores, so these two standard errors are about 1.4 true ones.
        if k == 1 or (scores - best_scores).sum() > 2 * np.linalg.norm(scores - best_scores) + k:
            best_k, best_scores = k, scores
    return best_k


class _Fold:
    """Labels for all nodes from the rows outside the fold, scored on the edges inside it."""

    def __init__(self, matrix: sp.csr_array, held_out: Array, rng: np.random.Generator) -> None:
        self.held_out, self.rng = held_out, rng
        self.training, self.test = matrix[~held_out], matrix[held_out][:, held_out]
        self.degrees = self.training.sum(axis=0)
        self.adjacency = Adjacency.from_scipy(sp.diags_array((~held_out).astype(float)) @ matrix)
        self.points = np.empty((len(held_out), 0))

    def score_nodes(self, k: int) -> Array:
        """Return the log-likelihood of each held-out node's neighbours, given the degrees."""
        in_degrees = self.test.sum(axis=0)
        if not self.training.nnz:
            return np.zeros(len(in_degrees))
        labels = self._cluster_nodes(k)
        rates = _estimate_rates(sum_block_weights(self.adjacency, labels, k))
        blocks, edges = labels[self.held_out], self.test.tocoo()
        normalizers = (rates @ np.bincount(blocks, in_degrees, k))[blocks]
        normalizers -= in_degrees * rates[blocks, blocks]  # there are no self-loops
        logs = np.log(rates[blocks[edges.row], blocks[edges.col]] / normalizers[edges.row])
        return np.bincount(edges.row, logs, len(in_degrees))

    def _cluster_nodes(self, k: int) -> Array:
        if k == 1:
            return np.zeros(len(self.held_out), np.int32)
        if self.points.shape[1] < k:
            cover = build_double_cover(self.training)
            spectrum = compute_embedding(cover, cover.sum_rows(), 4 * k + 4, self.rng, ROUGH)
            vectors = extract_singular_pairs(spectrum).vectors
            self.points = vectors[self.training.shape[0] :, : 2 * k + 2]
        return cluster_rows(self.points[:, :k], self.degrees, k, self.rng, True, 4, by_degree=True)


def _estimate_rates(counts: Array) -> Array:
    """Return the posterior mean rates, under exponential priors with an inner and an outer mean."""
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    inner = (counts.trace() + 1) / (expected.trace() + 1)
    outer = (counts.sum() - counts.trace() + 1) / (counts.sum() - expected.trace() + 1)
    return np.asarray((counts + 1) / (expected + 1 / np.where(np.eye(len(counts)), inner, outer)))
