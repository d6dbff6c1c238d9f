"""The description length of a graph under a Poisson block model, in nats.

It is the cost of the labels, less one log Bayes factor against a single block for each edge type.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from ...runtime.types import Array
from .typed_graph import BlockStatistics, Total

ASSORTATIVE_SHAPES = np.array([1.0, 8.0, 64.0, 512.0, 1e6])  # the last gives all blocks one rate
GENERAL_SHAPES = np.array([0.25, 1.0, 8.0, 64.0, 512.0])


class RateFit(NamedTuple):
    """Poisson rates with a common gamma prior, for each edge type."""

    log_bayes_factor: float  # against rates of 1, summed over the types
    shape: Array  # (types, 1)
    mean: Array  # (types, 1)

    def estimate_rates(self, counts: Array, expected: Array) -> Array:
        """Return the posterior mean of each rate."""
        return np.asarray((counts + self.shape) / (expected + self.shape / self.mean))


def get_inner_edges(totals: Array) -> tuple[Array, Array]:
    """Return the (types, k) edges inside each block: observed, and expected without blocks."""
    inner, out, into, self_pairs = totals.T
    return inner, np.maximum(out * into - self_pairs, 0)


def get_pair_edges(statistics: BlockStatistics) -> tuple[Array, Array]:
    """Return the (types, k * k) edges between blocks: observed, and expected without blocks.

    The diagonal is zero. Both triangles of an undirected type count all edges of the block pair.
    """
    assert statistics.pair_counts is not None
    _, out, into, _ = statistics.totals.T
    scale = (1 + statistics.symmetric[:, None, None]) * (1 - np.eye(len(statistics.sizes)))
    expected = out[:, :, None] * into[:, None] * scale
    return (statistics.pair_counts * scale).reshape(len(out), -1), expected.reshape(len(out), -1)


def fit_rate_prior(
    counts: Array, expected: Array, shapes: Array, weights: Array | float = 1.0
) -> RateFit:
    """Fit the prior of the rates ``counts / expected``, with the best of `shapes` for each type.

    `weights` scales the log Bayes factor of each type.
    """
    total_counts = counts.sum(axis=1, keepdims=True)
    rate_count = np.count_nonzero(expected, axis=1)[:, None]
    mean = (total_counts + 1) / (expected.sum(axis=1, keepdims=True) + 1)
    shape = shapes[:, None, None]
    terms = gammaln(counts + shape) - gammaln(shape) + expected
    terms += counts * np.log(mean / shape) - (counts + shape) * np.log1p(expected * mean / shape)
    evidence = terms.sum(axis=2) * weights
    # The fitted mean costs half the logarithm of its Fisher information.
    information = 1 / (1 / (shape * rate_count + 1e-9) + 1 / (total_counts + 1e-9))
    evidence -= np.log1p(np.maximum(information[..., 0] * weights - 1, 0)) / 2
    return RateFit(float(evidence.max(axis=0).sum()), shapes[evidence.argmax(axis=0), None], mean)


def compute_pooled_evidence(counts: Array, expected: Array) -> float:
    """Return the log Bayes factor of one rate per type, with an exponential prior of mean 1."""
    counts, expected = np.maximum(counts, 0), np.maximum(expected, 0)
    return float((gammaln(counts + 1) - (counts + 1) * np.log1p(expected) + expected).sum())


def compute_edge_evidence(statistics: BlockStatistics) -> float:
    """Return the log Bayes factor of the edges given the blocks, against a single block."""
    if len(statistics.sizes) == 1:
        return 0.0
    inner, expected = get_inner_edges(statistics.totals)
    edge_counts = statistics.edge_counts
    if statistics.pair_counts is None:
        # A block that is not denser than expected in any type takes the rate between blocks.
        assortative = (inner > expected).any(axis=0)
        inner, expected = inner[:, assortative], expected[:, assortative]
        evidence = fit_rate_prior(inner, expected, ASSORTATIVE_SHAPES).log_bayes_factor
        evidence += compute_pooled_evidence(
            edge_counts - inner.sum(axis=1), edge_counts - expected.sum(axis=1)
        )
    else:
        evidence = fit_rate_prior(inner, expected, GENERAL_SHAPES).log_bayes_factor
        evidence += fit_pair_prior(statistics).log_bayes_factor
    return evidence - compute_pooled_evidence(edge_counts, edge_counts)


def fit_pair_prior(statistics: BlockStatistics) -> RateFit:
    """Fit the prior of the general model's rates between blocks."""
    weights = 1 / (1 + statistics.symmetric)
    return fit_rate_prior(*get_pair_edges(statistics), GENERAL_SHAPES, weights)


def compute_label_cost(sizes: Array) -> float:
    """Return the cost of k, of the block sizes and of the partition, less that of one block."""
    n, k = float(sizes.sum()), len(sizes)
    size_cost = math.lgamma(n) - math.lgamma(k) - math.lgamma(max(n - k, 0) + 1)
    partition_cost = math.lgamma(n + 1) - float(gammaln(sizes + 1).sum()) - math.lgamma(k + 1)
    return math.log(k) + size_cost + partition_cost


def compute_saving(statistics: BlockStatistics) -> float:
    """Return the description length of a single block less that of the partition."""
    return compute_edge_evidence(statistics) - compute_label_cost(statistics.sizes)


def prefers_general(assortative_saving: float, general_saving: float) -> bool:
    """Whether the assortative model achieves less than half of the general model's saving."""
    return general_saving > max(2 * assortative_saving, assortative_saving)


def get_volumes(statistics: BlockStatistics) -> Array:
    """Return the (2 * types, k) exposure that each block offers to each channel."""
    volumes = statistics.totals[..., [Total.IN, Total.OUT]]
    return volumes.reshape(len(volumes), -1).T
