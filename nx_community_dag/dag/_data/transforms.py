"""Ranks, outlier bounds and smooth bases. Arrays have one row for each variable."""

import math

import numpy as np
from scipy.special import ndtri

from ...runtime.jit import kernel
from ...runtime.types import Array

_TAIL_FRACTION = 0.05
_FENCE_FACTOR = 1.5
_MAX_SMOOTH_TERMS = 18
_CURVE_TERMS = (1, 5, 2, 6, 7, 0, 3, 8)  # indices into the smooth basis, the most important first
_RESIDUAL_BOUND = 3.0


def compute_ranks(values: Array) -> Array:
    """Return twice the zero-based midranks along each row, as integers from 0 to ``2 n - 2``."""
    values = np.ascontiguousarray(values, np.float64)
    ranks = np.empty(values.shape, np.int32)
    _assign_midranks(values, values.argsort(axis=1), ranks)
    return ranks


def compute_normal_scores(values: Array) -> Array:
    """Return the standard normal quantiles of the midranks along each row."""
    count = values.shape[1]
    return np.asarray(ndtri(np.arange(1, 2 * count) / (2 * count))[compute_ranks(values)])


def compute_outlier_bounds(values: Array) -> Array:
    """Return the (2, k) minimum and maximum of each row's values that are not outliers.

    An outlier is beyond the central 90% of the values by 1.5 times that interval's length: 6.6
    standard deviations from a normal mean. A row whose central 90% is constant has no outliers.
    """
    ordered, index = np.sort(values, axis=1), int(_TAIL_FRACTION * values.shape[1] + 0.5)
    lower, upper = ordered[:, [index]], ordered[:, [-1 - index]]
    margin = np.where(upper > lower, _FENCE_FACTOR * (upper - lower), np.inf)
    first = (ordered < lower - margin).sum(axis=1)
    last = (ordered <= upper + margin).sum(axis=1) - 1
    return np.asarray(ordered[np.arange(len(values)), [first, last]])


def standardize_rows(values: Array) -> Array:
    """Return each row with mean 0 and variance 1. A constant row becomes 0."""
    centered = values - values[:, :1]
    centered -= centered.mean(axis=1, keepdims=True)
    centered /= compute_rms(centered)[:, None]
    return np.asarray(centered)


def compute_rms(values: Array) -> Array:
    """Return the root mean square of each row, or 1 where it is 0, for use as a divisor."""
    rms = np.sqrt(np.vecdot(values, values) / values.shape[1])
    return np.where(rms > 0, rms, 1)


def clip_residuals(residuals: Array) -> Array:
    """Return each row clipped at three times its root mean square."""
    bounds = _RESIDUAL_BOUND * compute_rms(residuals)[:, None]
    return np.asarray(residuals.clip(-bounds, bounds))


def estimate_linear_information(values: Array) -> float:
    """Return twice the mean information that each variable shares linearly with its best predictor.

    The entropy of a variable minus that of its residual bounds their mutual information from below,
    so that the scale on which it is larger fits a linear model better. It is estimated both for
    normal variables and from quantiles, which credits a linear relation with skewed noise.
    """
    values, count = standardize_rows(values), values.shape[1]
    correlation = values @ values.T / count
    np.fill_diagonal(correlation, 0)
    partners = np.abs(correlation).argmax(axis=1)
    slopes = correlation[np.arange(len(values)), partners, None]
    entropies = _estimate_entropies(values)
    bounds = [
        -np.log1p(-np.minimum(slopes[:, 0] ** 2, 1 - 1e-6)),
        2 * (entropies - _estimate_entropies(values - slopes * values[partners])),
        2 * (entropies[partners] - _estimate_entropies(values[partners] - slopes * values)),
    ]
    return float(np.max(bounds, axis=0).mean())


def _estimate_entropies(values: Array) -> Array:
    """Return each row's entropy from the spacings of its quantiles, with a floor for ties."""
    bin_count = math.isqrt(values.shape[1])
    indices = np.linspace(0, values.shape[1] - 1, bin_count + 1).round().astype(np.int64)
    spacings = np.diff(np.sort(values, axis=1)[:, indices], axis=1)
    return np.asarray(np.log(spacings * bin_count + 0.05).mean(axis=1))


def count_smooth_terms(row_count: int, variable_count: int) -> int:
    """Return the size of each variable's smooth basis in an additive regression.

    It grows as the fourth root of `row_count`, so that the product of two approximation errors
    vanishes faster than the standard error. All terms together use at most a quarter of the rows.
    """
    term_count = min(3 + round(1.5 * max(row_count, 0) ** 0.25), _MAX_SMOOTH_TERMS)
    return max(0, min(term_count, row_count // (4 * max(variable_count, 1)) - 1))


def build_smooth_basis(values: Array, term_count: int) -> Array:
    """Return `term_count` smooth functions of one variable, the most important first.

    The normal score, which comes first, and the powers follow the tails. Cosines of the ranks
    follow the bulk.
    """
    fractions = (compute_ranks(values[None])[0] + 1) / (2 * len(values))
    scores, scaled = ndtri(fractions), standardize_rows(values[None])[0]
    cosines = [np.ones(len(values)), np.cos(np.pi * fractions)]
    while len(cosines) < term_count - 3:
        cosines.append(2 * cosines[1] * cosines[-1] - cosines[-2])
    squares = scaled * scaled
    terms = [scores, squares, cosines[1], squares * scaled, scores * scores, *cosines[2:]]
    return np.array(terms)[:term_count]


def count_curve_terms(row_count: int) -> int:
    """Return the number of smooth terms by which the score may curve an edge."""
    return min(max(round(row_count**0.25), 3), len(_CURVE_TERMS))


def build_curve_basis(values: Array, term_count: int) -> Array:
    """Return centred smooth terms that add to a linear term in `values` or their normal scores."""
    basis = build_smooth_basis(values, max(_CURVE_TERMS) + 1)
    basis[0] += standardize_rows(values[None])[0]  # either linear term then gives the other
    return standardize_rows(basis[list(_CURVE_TERMS[:term_count])])


@kernel
def _assign_midranks(values: Array, order: Array, ranks: Array) -> None:
    """Fill `ranks` from `values` and their `order`. All have shape (k, n)."""
    count = order.shape[1]
    for row in range(len(order)):
        first = 0
        for last in range(count):
            if (
                last + 1 == count
                or values[row, order[row, last + 1]] != values[row, order[row, last]]
            ):
                for index in range(first, last + 1):
                    ranks[row, order[row, index]] = first + last
                first = last + 1
