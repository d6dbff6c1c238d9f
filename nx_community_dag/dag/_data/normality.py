"""Tests of normality from a sample's skewness and kurtosis."""

import math

import numpy as np
from scipy.special import ndtr

from ...runtime.types import Array

_MIN_ROW_COUNT = 8


def compute_normality_pvalues(skewness: Array, excess_kurtosis: Array, row_count: int) -> Array:
    """Return the Bonferroni combination of the tests of skewness and of kurtosis.

    These are D'Agostino's and Anscombe and Glynn's tests. The p-values are 1 below eight rows.
    """
    if row_count < _MIN_ROW_COUNT:
        return np.ones(len(skewness))
    scores = np.maximum(
        np.abs(_transform_skewness(skewness, row_count)),
        np.abs(_transform_kurtosis(excess_kurtosis, row_count)),
    )
    return np.asarray(np.minimum(4 * ndtr(-scores), 1))


def _transform_skewness(skewness: Array, n: int) -> Array:
    """Return standard normal scores, by a Johnson SU fit to the null distribution."""
    variance = 6 * (n - 2) / ((n + 1) * (n + 3))
    kurtosis = (
        3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    )
    w_squared = math.sqrt(2 * (kurtosis - 1)) - 1
    scaled = skewness * math.sqrt((w_squared - 1) / (2 * variance))
    return np.asarray(np.arcsinh(scaled) / math.sqrt(math.log(w_squared) / 2))


def _transform_kurtosis(excess: Array, n: int) -> Array:
    """Return standard normal scores, by a reciprocal chi-squared fit to the null distribution."""
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    skewness = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9))
    skewness *= math.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    shape = 6 + 8 / skewness * (2 / skewness + math.sqrt(1 + 4 / skewness**2))
    standardized = (excess + 6 / (n + 1)) / math.sqrt(variance)
    denominator = np.maximum(1 + standardized * math.sqrt(2 / (shape - 4)), 1e-12)
    cube_root = np.cbrt((1 - 2 / shape) / denominator)
    return np.asarray((1 - 2 / (9 * shape) - cube_root) / math.sqrt(2 / (9 * shape)))
