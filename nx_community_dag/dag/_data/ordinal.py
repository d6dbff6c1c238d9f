"""Correlations of the latent normal variables behind columns with few ordered values.

For functions f and g of standard normals with correlation r, Mehler's formula gives
``corr(f, g) = sum_k a_k b_k r^k``, where a and b are their normalised Hermite coefficients.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import factorial, ndtri

from ...runtime.types import Array

MAX_ORDINAL_LEVELS = 11  # a rating from 0 to 10
_TERM_COUNT = 40
_MAX_CORRELATION = 0.9999
_MIN_SLOPE = 0.01
_NEWTON_STEPS = 6
_DEGREES = np.arange(1, _TERM_COUNT + 1)
LINEAR_COEFFICIENTS = np.eye(1, _TERM_COUNT)[0]


class LatentCorrelation(NamedTuple):
    matrix: Array
    slopes: Array  # the derivative of the observed correlation by the latent one


def count_few_values(values: Array, rows: Array) -> Array:
    """Return the number of distinct values in each of `rows`, or 0 if it is not few."""
    counts = np.zeros(len(rows), np.int64)
    head = np.sort(values[rows, : 4 * MAX_ORDINAL_LEVELS], axis=1)
    for index in np.flatnonzero(np.count_nonzero(np.diff(head), axis=1) < MAX_ORDINAL_LEVELS):
        counts[index] = np.count_nonzero(np.diff(np.sort(values[rows[index]]))) + 1
    return np.where(counts <= MAX_ORDINAL_LEVELS, counts, 0)


def compute_hermite_coefficients(values: Array) -> Array:
    """Return the coefficients of the standardised `values` as a function of a standard normal."""
    levels, counts = np.unique(values, return_counts=True)
    thresholds = ndtri(counts.cumsum()[:-1] / counts.sum())
    jumps = np.diff(levels) * np.exp(-(thresholds**2) / 2) / np.sqrt(2 * np.pi)
    polynomials = np.polynomial.hermite_e.hermevander(thresholds, _TERM_COUNT - 1)
    return np.asarray(jumps @ polynomials / np.sqrt(factorial(_DEGREES)) / (values.std() or 1))


def estimate_latent_correlation(observed: Array, coefficients: Array) -> LatentCorrelation:
    """Return the latent correlations that give the `observed` ones, by Newton's method."""
    terms = coefficients[:, None] * coefficients
    latent = observed
    for _ in range(_NEWTON_STEPS):
        powers = np.vander(latent.ravel(), _TERM_COUNT, increasing=True).reshape(terms.shape)
        slopes = np.maximum(np.vecdot(powers, terms * _DEGREES), _MIN_SLOPE)
        latent = latent + (observed - latent * np.vecdot(powers, terms)) / slopes
        latent = latent.clip(-_MAX_CORRELATION, _MAX_CORRELATION)
    np.fill_diagonal(latent, 1)
    return LatentCorrelation(latent, slopes)


def compute_latent_score(columns: Array, coefficients: Array) -> float:
    """Return the z score of the latent partial correlation of the first two standardised `columns`.

    Its variance is that of the influence function of the observed correlations.
    """
    row_count = columns.shape[1]
    observed = columns @ columns.T / row_count
    np.fill_diagonal(observed, 1)
    latent, slopes = estimate_latent_correlation(observed, coefficients)
    weights = np.linalg.lstsq(latent[2:, 2:], latent[2:, :2], rcond=1e-8)[0]
    first, second = np.vstack([np.eye(2), -weights]).T
    gradient = np.outer(first, second) / slopes  # of the partial covariance, by observed entry
    np.fill_diagonal(gradient, 0)
    rescaling = gradient * observed
    influence = (columns * (gradient @ columns)).sum(axis=0)
    influence -= (rescaling.sum(axis=0) + rescaling.sum(axis=1)) @ columns**2 / 2
    return float(first @ latent @ second * np.sqrt(row_count) / max(influence.std(), 1e-12))
