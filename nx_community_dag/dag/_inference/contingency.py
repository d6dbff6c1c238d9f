"""The G-test of independence within the strata of categorical variables.

Its degrees of freedom are the exact mean of the statistic given each stratum's margins, which keeps
it valid in sparse tables.
"""

import math

import numpy as np
from scipy.special import chdtrc

from ...runtime.jit import kernel, subroutine
from ...runtime.types import Array

_MAX_EXACT_MEAN = 30  # above this expected count, a cell's mean contribution is its limit
_MAX_CELLS = 1 << 22


def compute_contingency_pvalue(codes: Array, level_counts: Array) -> float:
    """Test the first two rows of the (k, n) `codes` for independence given the others."""
    strata, stratum_count = np.zeros(codes.shape[1], np.int64), 1
    for row, level_count in zip(codes[2:], level_counts[2:].tolist(), strict=True):
        strata, stratum_count = strata * level_count + row, stratum_count * level_count
        if stratum_count > codes.shape[1]:
            used, strata = np.unique(strata, return_inverse=True)
            stratum_count = len(used)
    shape = (stratum_count, *level_counts[:2].tolist())
    if math.prod(shape) > _MAX_CELLS:  # far more cells than any table has rows to fill
        return 1.0
    cells = (strata * shape[1] + codes[0]) * shape[2] + codes[1]
    tables = np.bincount(cells, minlength=math.prod(shape)).reshape(shape)
    statistic, mean = _sum_statistics(tables, tables.sum(axis=2), tables.sum(axis=1))
    # One rare event has a mean far below 1, but the tail of one degree of freedom.
    return float(chdtrc(max(mean, 1), max(statistic, 0)))


@kernel
def _sum_statistics(tables: Array, row_sums: Array, column_sums: Array) -> tuple[float, float]:
    """Return G and its permutation mean for the (stratum, row, column) `tables`."""
    statistic = mean = 0.0
    for stratum in range(len(tables)):
        total = 0
        for row_sum in row_sums[stratum]:
            total += row_sum
        for row, row_sum in enumerate(row_sums[stratum]):
            for column, column_sum in enumerate(column_sums[stratum]):
                if 0 < row_sum < total and 0 < column_sum < total:
                    count = tables[stratum, row, column]
                    if count:
                        statistic += count * math.log(count * total / (row_sum * column_sum))
                    mean += _compute_expected_term(row_sum, column_sum, total)
    return 2 * statistic, 2 * mean


@subroutine
def _compute_expected_term(row_sum: int, column_sum: int, total: int) -> float:
    """Return the hypergeometric mean of ``count * log(count / expected)``."""
    expected = row_sum * column_sum / total
    if expected > _MAX_EXACT_MEAN:
        return (total - row_sum) * (total - column_sum) / (2 * total * (total - 1))
    first = max(0, row_sum + column_sum - total)
    probability, mass, weighted_sum = 1.0, 0.0, 0.0
    for count in range(
        first, min(row_sum, column_sum, int(expected + 8 * math.sqrt(expected)) + 8) + 1
    ):
        mass += probability
        weighted_sum += probability * count * math.log(max(count, 1) / expected)
        probability *= (row_sum - count) * (column_sum - count)
        probability /= (count + 1) * (total - row_sum - column_sum + count + 1)
    return weighted_sum / mass
