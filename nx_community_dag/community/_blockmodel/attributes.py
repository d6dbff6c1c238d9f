"""The attribute term of the description length.

Each column is a Poisson count whose mean is the node's total in the column's group, times the
column's frequency in that group, times a rate of the node's block. The rates of a tag, or of all
values of a variable, share a gamma prior of mean 1. One of its possible shapes fixes them at 1.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import gammaln

from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array
from .attribute_kernels import Counts, add_block_counts, remove_own_counts

_SHAPES = np.array([1e9, 32.0, 4.0, 0.5])  # the first stands for rates of 1
_MAX_RATE_COUNT = 1 << 22  # beyond this many columns times blocks, the rarest columns are unused
_MIXTURE_ITERATIONS = 20


class Profiles(NamedTuple):
    """The gamma posteriors of the blocks' rates."""

    log_bayes_factor: float  # against rates of 1; zero if the attributes are better left unused
    shapes: Array  # (columns, k)
    rates: Array  # (columns, k)


class AttributeTable:
    """Counts of tags and of the values of variables, with the most frequent columns first.

    Parameters
    ----------
    groups : array
        For each column, the index of its variable. All tags share one index.
    is_tag : array
        For each column, whether it has a prior of its own.
    positions : array
        For each bin of a numeric variable its standardised rank, and NaN for other columns.
    """

    def __init__(
        self, matrix: sp.csr_array, groups: Array, is_tag: Array, positions: Array
    ) -> None:
        totals = matrix.sum(axis=0)
        order = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
        self.groups, self.is_tag = groups[order], is_tag[order]
        self.matrix, self.positions, self.totals = matrix[:, order], positions[order], totals[order]
        self.frequencies = self.totals / np.bincount(self.groups, self.totals)[self.groups]
        keys = np.where(self.is_tag, -1 - np.arange(len(order)), self.groups)
        self._priors = np.unique(keys, return_inverse=True)[1]
        self._group_indicator = build_indicator(self.groups)
        self._prior_indicator = build_indicator(self._priors)
        indptr, columns = self.matrix.indptr.astype(np.int64), self.matrix.indices.astype(np.int32)
        # A node has at most one value of a variable, and then a total of 1.
        tag_lengths = (self.matrix @ self.is_tag.astype(np.float64)).repeat(np.diff(indptr))
        expected = np.where(self.is_tag[columns], tag_lengths, 1) * self.frequencies[columns]
        self._counts = Counts(indptr, columns, self.matrix.data, expected)

    def select_nodes(self, nodes: Array) -> Self | None:
        """Return the table of `nodes`, or None if they have no values."""
        if len(nodes) == self.matrix.shape[0] and (np.diff(nodes) > 0).all():
            return self
        matrix = self.matrix[nodes]
        return type(self)(matrix, self.groups, self.is_tag, self.positions) if matrix.nnz else None

    def compute_evidence(self, labels: Array) -> float:
        """Return the log Bayes factor of the attributes given `labels`, against a single block."""
        return self.fit_profiles(*to_marginals(labels), int(labels.max()) + 1).log_bayes_factor

    def fit_profiles(self, support: Array, marginals: Array, k: int) -> Profiles:
        """Fit the rates to nodes that have the `marginals` in the blocks of their `support`."""
        column_count = min(len(self.totals), max(_MAX_RATE_COUNT // k, 1))
        observed = np.zeros((column_count, k))
        add_block_counts(self._counts, support, marginals, observed)
        groups = self.groups[:column_count]
        lengths = self._group_indicator[:column_count].T @ observed
        # The margins of `observed` allow for unused columns, and for nodes without a block.
        fractions = lengths / np.maximum(lengths.sum(axis=1, keepdims=True), 1e-300)
        expected = observed.sum(axis=1, keepdims=True) * fractions[groups]
        rows, _ = nonzero = np.nonzero(observed)
        counts, means = observed[nonzero], expected[nonzero]
        evidence = np.zeros((column_count, len(_SHAPES)))
        for index, shape in enumerate(_SHAPES[1:], 1):
            raise_if_cancelled()
            terms = gammaln(counts + shape) - math.lgamma(shape) - counts * np.log(shape + means)
            evidence[:, index] = (expected - shape * np.log1p(expected / shape)).sum(axis=1)
            evidence[:, index] += np.bincount(rows, terms, column_count)
        log_bayes_factor, posterior = _fit_shape_mixture(
            self._prior_indicator[:column_count].T @ evidence
        )
        # One gamma prior with the variance of the mixture stands in for it.
        shapes = 1 / (posterior @ (1 / _SHAPES))[self._priors[:column_count], None]
        return Profiles(log_bayes_factor, observed + shapes, expected + shapes)

    def score_blocks(
        self, profiles: Profiles, support: Array, marginals: Array, dense: bool
    ) -> Array:
        """Return each node's log-likelihood ratio in all blocks if `dense`, else in `support`.

        The `profiles` were fitted to `support` and `marginals`. A node's own counts are left out.
        """
        corrections = np.zeros(marginals.shape)
        remove_own_counts(self._counts, *profiles[1:], support, marginals, corrections)
        if not dense:
            parts = [
                np.take_along_axis(scores, support[rows], axis=1)
                for rows, scores in self.generate_scores(profiles, self.matrix)
            ]
            return np.asarray(np.concatenate(parts) + corrections)
        scores = np.concatenate([s for _, s in self.generate_scores(profiles, self.matrix)])
        nodes, slots = np.nonzero(marginals)
        scores[nodes, support[nodes, slots]] += corrections[nodes, slots]
        return scores

    def generate_scores(
        self, profiles: Profiles, matrix: sp.csr_array
    ) -> Iterator[tuple[slice, Array]]:
        """Yield ranges of the rows of `matrix`, and their log-likelihood ratios in all blocks."""
        column_count, k = profiles.shapes.shape
        means, indicator = profiles.shapes / profiles.rates, self._group_indicator[:column_count]
        frequencies = self.frequencies[:column_count, None]
        normalizers = indicator.T @ (frequencies * means), indicator.T @ frequencies
        groups = self.groups[:column_count]
        log_ratios = np.log(means * (normalizers[1][groups] / normalizers[0][groups]))
        if column_count < matrix.shape[1]:
            matrix = matrix[:, :column_count]
        row_count = max(_MAX_RATE_COUNT // k, 1)
        for first in range(0, matrix.shape[0], row_count):
            raise_if_cancelled()
            rows = slice(first, first + row_count)
            yield rows, (matrix if row_count >= matrix.shape[0] else matrix[rows]) @ log_ratios

    def build_features(self) -> sp.csr_array:
        """Return features for k-means: unit TF-IDF rows, indicators and standardised ranks."""
        is_numeric = ~np.isnan(self.positions)
        idf = np.where(self.is_tag, np.log1p(self.matrix.shape[0] / self.totals), 0)
        norms = np.sqrt(self.matrix.power(2) @ idf**2)
        weights = np.where(is_numeric, self.positions, np.where(self.is_tag, idf, 1))
        entries = self.matrix.tocoo()
        values = entries.data * weights[entries.col]
        # The tags together have the variance of as many variables as an average node has tags.
        scales = norms.mean() / np.maximum(norms, 1e-300) / max(idf.max(), 1e-300)
        values *= np.where(self.is_tag[entries.col], scales[entries.row], 1)
        keys = np.where(is_numeric, -1 - self.groups, np.arange(len(is_numeric)))
        features = np.unique(keys, return_inverse=True)[1]
        shape = (self.matrix.shape[0], features.max() + 1)
        return sp.csr_array(
            (values.astype(np.float32), (entries.row, features[entries.col])), shape
        )


def to_marginals(labels: Array) -> tuple[Array, Array]:
    """Return the support and marginals of certain `labels`. The label -1 has no probability."""
    return np.maximum(labels, 0).astype(np.int32)[:, None], (labels >= 0)[:, None] * 1.0


def build_indicator(labels: Array) -> sp.csr_array:
    """Return the matrix with a 1 in each row, in the column of its label."""
    arrays = (np.ones(len(labels)), labels, np.arange(len(labels) + 1))
    return sp.csr_array(arrays, shape=(len(labels), labels.max() + 1))


def _fit_shape_mixture(evidence: Array) -> tuple[float, Array]:
    """Fit the shapes' probabilities by EM, given each prior's log Bayes factor for each shape.

    Returns the total log Bayes factor, and each prior's posterior over the shapes.
    """
    offsets = evidence.max(axis=1, keepdims=True)
    likelihoods = np.exp(evidence - offsets) + 1e-300
    weights = np.full(len(_SHAPES), 1 / len(_SHAPES))
    for _ in range(_MIXTURE_ITERATIONS):
        weights = weights * (1 / (likelihoods @ weights) @ likelihoods) / len(evidence) + 1e-12
    totals = likelihoods @ weights
    # Each free probability costs half the logarithm of its sample size.
    cost = (len(_SHAPES) - 1) * math.log1p(len(evidence)) / 2
    log_bayes_factor = float(np.log(totals).sum() + offsets.sum()) - cost
    return max(log_bayes_factor, 0.0), likelihoods * weights / totals[:, None]
