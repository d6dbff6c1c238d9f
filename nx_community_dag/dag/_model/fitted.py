"""The least-squares fit of a given DAG, and tests of its noise variances."""

from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from ...runtime.types import Array
from .._data.standardized import StandardizedData
from .block_fit import Family, fit_blocks
from .sweep import fit_regressions, sort_edges

NOISE_MODELS = ("auto", "equal", "unequal", "non_gaussian")
MIN_VARIABLES_FOR_EQUAL_NOISE = (
    10  # with fewer variables the test of equal variances has too little power
)
_LEVEL = 0.001


class FittedDAG:
    """Each varying column regressed on its parents. Arrays by edge are sorted by child.

    With blocks, a nominal child has `widths` columns, and its variance is their determinant.
    """

    def __init__(self, standardized: StandardizedData, edges: Array) -> None:
        self.standardized, self.blocks = standardized, standardized.blocks
        p = len(standardized.names)
        if (blocks := self.blocks) is None:
            regressions = fit_regressions(standardized.correlation, edges)
        else:
            block_fit = fit_blocks(blocks, *sort_edges(edges, p))
            regressions = block_fit.regressions
        self.parents, self.children = parents, children = regressions.parents, regressions.children
        self.coefficients = regressions.coefficients
        self.residual_variances = regressions.residual_variances
        self.redundant = np.isnan(regressions.variance_inflation)
        self.variance_inflation = np.where(self.redundant, 1.0, regressions.variance_inflation)
        if blocks is None:
            self.families: list[Family] = []
            self.row_counts: Array
            self.widths, self.row_counts = np.ones(p, np.int64), np.full(p, standardized.row_count)
            self.parameter_counts = np.ones(len(parents), np.int64)
            self.is_curved = np.zeros(len(parents), np.bool_)
            self.missing_inflation = np.ones(len(parents))
            self.weight_scales = standardized.std[children] / standardized.std[parents]
            squares = standardized.row_count * standardized.std**2
            degrees_of_freedom = standardized.degrees_of_freedom - np.bincount(
                children[~self.redundant], minlength=p
            )
            # The fraction by which the child's residual variance would increase without each edge.
            self.relative_rss_increase = (
                self.coefficients**2 / self.variance_inflation / self.residual_variances[children]
            )
        else:
            _, self.families, self.relative_rss_increase, self.parameter_counts, self.is_curved = (
                block_fit
            )
            self.widths, ranks = np.diff(blocks.indptr), blocks.row_counts[blocks.row_set]
            self.row_counts = ranks * standardized.row_count / blocks.row_counts[0]
            self.missing_inflation = blocks.variance_inflation[children, parents]
            stds, sets = blocks.stds[:, blocks.indptr[:-1]], blocks.row_set
            self.weight_scales = stds[sets[children], children] / stds[sets[children], parents]
            squares = ranks * np.where(self.widths > 1, 1, stds[sets, np.arange(p)] ** 2)
            degrees_of_freedom = np.maximum(
                ranks - [len(family.regressors) for family in self.families], 0.5
            )
        self.rss: Array = squares * self.residual_variances
        self.degrees_of_freedom: Array = degrees_of_freedom

    @property
    def edges(self) -> Array:
        """The (2, m) parents and children."""
        return np.array([self.parents, self.children])

    def get_parents(self, child: int) -> Array:
        """Return the parents of `child`, in ascending order."""
        return self.parents[slice(*np.searchsorted(self.children, [child, child + 1]))]

    def refit(self, standardized: StandardizedData) -> FittedDAG:
        """Return the same edges fitted to `standardized`, which has the same columns."""
        return self if standardized is self.standardized else FittedDAG(standardized, self.edges)

    @cached_property
    def weights(self) -> Array:
        return np.asarray(self.coefficients * self.weight_scales)

    @cached_property
    def pooled_variance(self) -> float:
        return float(self.rss.sum() / max(self.degrees_of_freedom.sum(), 1))

    def compute_likelihood_ratios(self, equal: bool) -> Array:
        """Return each edge's contribution to twice the log-likelihood."""
        if equal and self.rss.size:
            return np.asarray(
                self.relative_rss_increase
                * self.rss[self.children]
                / self.rss.mean()
                * self.standardized.row_count
            )
        return np.asarray(self.row_counts[self.children] * np.log1p(self.relative_rss_increase))

    def compute_log_likelihood(self, equal: bool) -> float:
        """Return the log-likelihood, maximised over the noise variances."""
        n = self.row_counts
        rss = np.full_like(self.rss, self.rss.mean()) if equal and self.rss.size else self.rss
        return float(-n / 2 @ (np.log(2 * np.pi * np.maximum(rss, 1e-300) / n) + 1))

    def supports_equal_variances(self) -> bool:
        """Return whether Bartlett's test passes, with enough variables to have power."""
        return len(self.rss) >= MIN_VARIABLES_FOR_EQUAL_NOISE and not self.rejects_equal_variances()

    def rejects_equal_variances(self) -> bool:
        """Return whether Bartlett's test rejects equal noise variances."""
        p, degrees_of_freedom = len(self.rss), self.degrees_of_freedom
        if self.blocks is not None:
            degrees_of_freedom = degrees_of_freedom / self.blocks.variance_inflation.diagonal()
        if p < 2:
            return False
        variances = self.rss / self.degrees_of_freedom
        statistic = -(
            degrees_of_freedom
            * np.log(variances / np.average(variances, weights=degrees_of_freedom))
        ).sum()
        correction = 1 + ((1 / degrees_of_freedom).sum() - 1 / degrees_of_freedom.sum()) / (
            3 * (p - 1)
        )
        correction *= 1 + self.standardized.bootstrap
        return bool(chdtrc(p - 1, max(statistic, 0) / correction) < _LEVEL)
