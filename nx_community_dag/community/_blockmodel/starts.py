"""Spectral starts of the search."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from ...graph.compact import Adjacency
from ...graph.operations import renumber_labels
from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array, ProgressCallback
from .._linalg.embedding import (
    PRECISE,
    ROUGH,
    SolverTolerance,
    build_double_cover,
    cluster_rows,
    compute_embedding,
)
from .._linalg.kmeans import run_kmeans
from .edge_types import BlockData
from .objective import compute_saving
from .preprocessing import compute_variance_fraction, select_entries
from .typed_graph import TypedGraph, aggregate_blocks, sum_blocks

_MIN_NEGATIVE_FRACTION = 0.15  # of the squared eigenvalues; with less, blocks are assortative
_MAX_CATEGORY_CONTRASTS = 8
_MIN_CATEGORY_FRACTION = 0.05  # the contrast of a rarer category has spurious outliers
_MAX_CONTRAST_PRODUCTS = 10


class Embedding(NamedTuple):
    """Eigenvectors in descending order of absolute eigenvalue."""

    ratios: Array  # each eigenvalue over the bulk edge
    vectors: Array
    outlier_count: int  # the number of blocks that the eigenvalues clearly show

    @property
    def is_mirrored(self) -> bool:
        """Whether the spectrum is symmetric about zero, as that of a bipartite graph is."""
        return math.isclose(self.ratios.max(), -self.ratios.min(), rel_tol=0.01)

    def is_disassortative(self, k: int) -> bool:
        """Whether the `k` leading eigenvalues have a considerable negative part."""
        squares = self.ratios[:k] ** 2
        return bool(squares[self.ratios[:k] < 0].sum() > _MIN_NEGATIVE_FRACTION * squares.sum())


def embed_graph(
    data: BlockData,
    count: int,
    rng: np.random.Generator,
    update_progress: ProgressCallback,
    tolerance: SolverTolerance = ROUGH,
) -> list[Embedding]:
    """Embed the edges and, if their types show structure, the edges and the types together."""

    # The largest eigenvalue of the bulk fluctuates on the scale n^(-2/3).
    outlier_ratio = 1 + min(0.15, 0.03 + 10 * len(data.degrees) ** (-2 / 3))

    def embed(adjacency: Adjacency, count: int, variance_fraction: float = 1.0) -> Embedding:
        degrees = np.resize(data.degrees, adjacency.node_count)
        spectrum = compute_embedding(
            adjacency, degrees, count, rng, tolerance, update_progress=update_progress
        )
        sizes = np.hypot(spectrum.values, spectrum.residual_norms)
        bulk_edge = max(spectrum.bulk_edge * math.sqrt(variance_fraction), 1e-300)
        ratios = np.copysign(sizes, spectrum.values) / bulk_edge
        return Embedding(ratios, spectrum.vectors, int(np.sum(np.abs(ratios) > outlier_ratio)))

    unweighted = data.symmetric_adjacency.drop_weights()
    edges = embed(unweighted, count, compute_variance_fraction(unweighted))
    if edges.outlier_count >= count and not data.is_small:
        return [edges]
    contrasts = []
    contrast_count = _MAX_CATEGORY_CONTRASTS
    if edges.outlier_count > 1 and not data.is_small:
        # A contrast near the bulk edge converges slowly, and adds little to clear edges.
        tolerance = tolerance._replace(max_products=_MAX_CONTRAST_PRODUCTS)
        contrast_count = 3
    features = [values - values.mean() for values in _list_edge_features(data, contrast_count)]
    for index, values in enumerate(features):
        contrast = embed(unweighted._replace(weights=values), count)
        # Unlike a sign, a weight or a category may be lower inside assortative blocks. In a
        # bipartite graph the negative eigenvalues only mirror the positive ones.
        if not (edges.is_mirrored or (index == 0 and data.signs is not None)):
            contrast = contrast._replace(ratios=np.abs(contrast.ratios))
        contrasts.append(contrast)
    # If no node both sends and receives, directions only repeat the sides of a bipartite graph.
    if data.directions is not None and np.diff(data.adjacency.indptr)[data.adjacency.indices].any():
        flows = np.array([0.0, 0.0, 1.0, -1.0])[data.directions]
        # Edges of different signs or layers may point in opposite directions.
        for factor in [1, *(features[-1:] if data.categories is not None else ())]:
            matrix = select_entries(unweighted._replace(weights=flows * factor), flows != 0)
            ratios, vectors, _ = embed(build_double_cover(matrix.to_scipy()), 2 * count)
            # The negative half of a double cover's spectrum mirrors the positive half.
            ratios, vectors = ratios[ratios > 0], vectors[: len(data.degrees), ratios > 0]
            outlier_count = int(np.sum(ratios > outlier_ratio))
            contrasts.append(Embedding(ratios, vectors * math.sqrt(2), outlier_count))
    min_ratio = 1 if data.is_small or edges.outlier_count < 2 else outlier_ratio
    parts = [edges, *(part for part in contrasts if (np.abs(part.ratios) > min_ratio).any())]
    if len(parts) == 1:
        return parts
    ratios = np.concatenate([part.ratios for part in parts])
    order = np.argsort(-np.abs(ratios), kind="stable")[: 2 * count]
    vectors = np.hstack([part.vectors for part in parts])[:, order]
    # A contrast lacks the constant eigenvector.
    outlier_count = max(edges.outlier_count, *(part.outlier_count + 1 for part in contrasts))
    return [edges, Embedding(ratios[order], vectors, outlier_count)]


def _compute_strengths(data: BlockData) -> Array:
    """Return each entry's weight bin, counted from 1, times its sign."""
    strengths = np.ones(len(data.symmetric_adjacency.indices))
    strengths += 0 if data.weight_bins is None else data.weight_bins
    return strengths if data.signs is None else strengths * data.signs


def _list_edge_features(data: BlockData, max_category_count: int) -> list[Array]:
    """Return the signed weight bins, and the indicators of the most frequent categories."""
    features = [] if data.weight_bins is None else [data.weight_bins]
    if data.categories is None:
        return features
    fractions = np.bincount(data.categories) / len(data.categories)
    if data.signs is not None:
        features = [_compute_strengths(data)]
        if len(fractions) == np.count_nonzero(np.bincount(data.signs + 1)):
            return features
    frequent = np.argsort(-fractions, kind="stable")[: np.sum(fractions > _MIN_CATEGORY_FRACTION)]
    # The contrasts of two categories are opposite.
    frequent = frequent[: len(frequent) - 1 if len(frequent) < 3 else max_category_count]
    return features + [data.categories == category for category in frequent]


def cluster_embedding(
    data: BlockData, embedding: Embedding, k: int, general: bool, rng: np.random.Generator
) -> Array:
    """Return at most `k` k-means clusters of the eigenvectors, weighted by their eigenvalues."""
    usable = np.flatnonzero(general | (embedding.ratios >= min(0, embedding.ratios.max())))
    columns = usable[: min(max(k, embedding.outlier_count), 2 * k)]
    points = embedding.vectors[:, columns] * np.abs(embedding.ratios[columns]).astype(np.float32)
    spherical, start_count = data.degree_corrected, 2 if k <= 64 else 1
    return renumber_labels(cluster_rows(points, data.degrees, k, rng, spherical, start_count, True))


def cluster_strengths(data: BlockData, k: int, rng: np.random.Generator) -> Array:
    """Return plain spectral clusters of the signed weight bins, with all eigenvectors equal."""
    adjacency = data.symmetric_adjacency._replace(weights=_compute_strengths(data))
    degrees = adjacency._replace(weights=np.abs(adjacency.weights)).sum_rows()
    spectrum = compute_embedding(
        adjacency, degrees, 2 * k, rng, PRECISE if data.is_small else ROUGH
    )
    points = spectrum.vectors[:, np.argsort(-spectrum.values, kind="stable")[:k]]
    return renumber_labels(cluster_rows(points, degrees, k, rng, data.degree_corrected, 8))


def find_consensus(partitions: list[Array], k: int, rng: np.random.Generator) -> Array:
    """Return at most `k` clusters of the nodes that `partitions` mostly keep together."""
    indicators = np.hstack([np.eye(k, dtype=np.float32)[labels] for labels in partitions])
    return renumber_labels(run_kmeans(indicators, k, rng, 4))


def merge_general_blocks(graph: TypedGraph, labels: Array, k: int | None) -> Array:
    """Merge the blocks that connect most alike, down to `k` or while the description shortens."""
    blocks = aggregate_blocks(graph, labels)
    parents = np.arange(len(blocks.sizes))
    statistics = sum_blocks(blocks, parents, count_pairs=True)
    saving = compute_saving(statistics)
    while (block_count := len(statistics.sizes)) > (k or 1):
        raise_if_cancelled()
        counts = statistics.pair_counts
        assert counts is not None
        profiles = np.concatenate([counts, counts.swapaxes(1, 2)]).swapaxes(0, 1)
        separate = _compute_profile_likelihood(profiles)
        joint = np.array([_compute_profile_likelihood(row + profiles) for row in profiles])
        losses = separate + separate[:, None] - joint
        np.fill_diagonal(losses, np.inf)
        first, second = divmod(int(losses.argmin()), block_count)
        merged = renumber_labels(np.where(parents == second, first, parents))
        statistics = sum_blocks(blocks, merged, count_pairs=True)
        previous, saving = saving, compute_saving(statistics)
        if k is None and saving < previous:
            break
        parents = merged
    return np.asarray(parents[labels])


def _compute_profile_likelihood(profiles: Array) -> Array:
    """Return the multinomial log-likelihood of each block's (channels, k) edge counts."""
    totals = profiles.sum(axis=(1, 2))
    return np.asarray(xlogy(profiles, profiles).sum(axis=(1, 2)) - xlogy(totals, totals))
