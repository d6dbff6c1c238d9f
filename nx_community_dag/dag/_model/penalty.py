"""The default edge penalty, in units of twice the log-likelihood."""

import math

import numpy as np
from scipy.special import chdtrc

from ...runtime.types import Array
from .._data.standardized import StandardizedData

_TRUE_PER_FALSE_EDGE = 8  # selected edges that are required for each expected false one


def compute_density_penalty(
    standardized: StandardizedData, pair_count: int, edge_count: int
) -> float:
    """Return BIC's penalty plus the prior odds against an edge, at this density of edges."""
    odds = max(pair_count / max(edge_count, 1) - 1, 1)
    return (math.log(standardized.row_count) + 2 * math.log(odds)) * _compute_small_sample_factor(
        standardized
    )


def compute_initial_penalty(standardized: StandardizedData, pair_count: int) -> float:
    """Return the penalty while the density is unknown: for p edges, and at least twice BIC's."""
    density_penalty = compute_density_penalty(standardized, pair_count, len(standardized.names))
    return max(density_penalty, 2 * math.log(standardized.row_count))


def raise_penalty_above_noise(
    standardized: StandardizedData, pair_count: int, edge_penalty: float, ratios: Array
) -> float:
    """Return `edge_penalty`, raised above the weakest `ratios` if they are likely false."""
    ratios = np.sort(ratios[ratios >= edge_penalty])
    expected_false = (
        _TRUE_PER_FALSE_EDGE
        * pair_count
        * chdtrc(1, ratios / _compute_small_sample_factor(standardized))
    )
    dropped = int(np.argmin(np.arange(len(ratios) + 1) + np.append(expected_false, 0)))
    if not dropped:
        return edge_penalty
    last = float(ratios[dropped - 1])
    return min(last + 2, (last + float(np.append(ratios, np.inf)[dropped])) / 2)


def _compute_small_sample_factor(standardized: StandardizedData) -> float:
    """Return the approximate factor by which a likelihood ratio exceeds its chi-squared limit."""
    return standardized.row_count / (standardized.degrees_of_freedom - 2)
