"""Starts of the search from the attributes, and the test of whether the edges support them."""

import math

import numpy as np
import scipy.sparse as sp

from ...graph.compact import Adjacency
from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array
from .._linalg.kmeans import normalize_rows, run_kmeans
from .attributes import AttributeTable, build_indicator

_POWER_ITERATIONS = 4
_MAX_SAMPLE_VALUES = 400_000  # the principal axes are those of a sample with this many values
_MIN_Z_SCORE = 4
_MIN_RESIDUAL_FRACTION = 0.25  # less may be due to the few nodes that the edges misassign


def embed_attributes(attributes: AttributeTable, dimension: int, rng: np.random.Generator) -> Array:
    """Return the nodes' leading principal components, by subspace iteration."""
    features = attributes.build_features()
    n, width = features.shape
    if width <= dimension:
        points = features.toarray()
    else:
        sample = features[rng.permutation(n)[: n * _MAX_SAMPLE_VALUES // features.nnz + dimension]]
        axes = rng.standard_normal((width, dimension), np.float32)
        for _ in range(_POWER_ITERATIONS):
            raise_if_cancelled()
            points = sample @ axes
            axes = np.linalg.qr(sample.T @ (points - points.mean(axis=0))).Q
        points = features @ axes
    return np.asarray(points - points.mean(axis=0))


def smooth_points(adjacency: Adjacency, points: Array, hop_counts: tuple[int, ...]) -> list[Array]:
    """Return the principal components after each number of averages over the neighbourhoods."""
    matrix = adjacency.drop_weights().to_scipy().astype(np.float32)
    scale = 1 / (np.diff(adjacency.indptr) + 1).astype(np.float32)[:, None]
    embeddings = []
    for hop_count in range(max(hop_counts) + 1):
        raise_if_cancelled()
        points = (matrix @ points + points) * scale if hop_count else points
        if hop_count in hop_counts:
            centered = points - points.mean(axis=0)
            embeddings.append(centered @ np.linalg.eigh(centered.T @ centered)[1][:, ::-1])
    return embeddings


def cluster_points(points: Array, k: int, spherical: bool, rng: np.random.Generator) -> Array:
    """Return at most `k` k-means clusters of the `k` leading components."""
    points = points[:, :k]
    return run_kmeans(normalize_rows(points) if spherical else points, k, rng, 4)


def has_residual_assortativity(adjacency: Adjacency, groups: Array, blocks: Array) -> bool:
    """Whether the edges depend on `groups` in a way that `blocks` do not explain.

    If `blocks` are those of a block model that holds, no function of the attributes does so.
    """
    degrees = np.diff(adjacency.indptr)
    observed = np.count_nonzero(groups[adjacency.indices] == groups.repeat(degrees))
    baseline = _expect_inner_entries(adjacency, groups, np.zeros_like(blocks))
    excess, entry_count = abs(observed - baseline), len(adjacency.indices)
    residual = observed - _expect_inner_entries(adjacency, groups, blocks)
    residual *= math.copysign(1, observed - baseline)
    std = math.sqrt(2 * max(baseline * (1 - baseline / entry_count), 1))  # an edge has two entries
    return bool(
        min(excess, residual) > _MIN_Z_SCORE * std and residual > _MIN_RESIDUAL_FRACTION * excess
    )


def _expect_inner_entries(adjacency: Adjacency, groups: Array, blocks: Array) -> float:
    """Return the expected entries inside `groups`, given the degrees and the `blocks`."""
    degrees, indicator = np.diff(adjacency.indptr).astype(np.float64), build_indicator(blocks)
    volumes = sp.csr_array((degrees, (blocks, groups))).toarray()
    fractions = volumes / np.maximum(volumes.sum(axis=1, keepdims=True), 1)
    pair_counts = sp.csr_array([[degrees.sum()]])
    if blocks.any():
        arrays = (np.ones(len(adjacency.indices)), blocks[adjacency.indices], adjacency.indptr)
        pair_counts = indicator.T.tocsr() @ sp.csr_array(arrays, shape=indicator.shape)
    # Inside a block, the pairs of a node with itself are in one group but have no edge.
    loops = np.bincount(blocks, degrees**2) / np.maximum(volumes.sum(axis=1), 1) ** 2
    bias = loops * (1 - (fractions**2).sum(axis=1)) / np.maximum(1 - loops, 1e-9)
    return float((pair_counts @ fractions * fractions).sum() - pair_counts.diagonal() @ bias)
