"""Regression of one variable on a changing set of others, by the sweep operator.

Only the rows of the swept variables are stored, so adding or dropping a regressor costs the
regressor count times the column count, and gives the effect of every other single change.
"""

from typing import NamedTuple

import numpy as np

from ...runtime.jit import inline_subroutine, kernel, subroutine
from ...runtime.types import Array

SINGULAR = 1e-11  # a residual variance at the level of rounding error


class Tableau(NamedTuple):
    """One thread's work arrays. Regressors and pivots are indices into `columns`."""

    correlation: Array
    columns: Array  # the variables that may be regressors
    rows: Array  # (regressor, column)
    partial_covariance: (
        Array  # residual covariance with the target; for a regressor, its coefficient
    )
    partial_variance: (
        Array  # residual variance; for a regressor, minus its entry of the inverse matrix
    )
    pivot_row: Array
    regressors: Array  # indices into columns
    usable: Array  # the caller's flag for each column
    sizes: Array  # column count and regressor count
    residual_variance: Array  # the target's residual variance


def make_tableau(correlation: Array, max_regressors: int) -> Tableau:
    """Allocate a tableau for any columns of `correlation` and up to `max_regressors` regressors."""
    p = len(correlation)
    return Tableau(
        correlation,
        np.empty(p, np.uint32),
        np.empty((max_regressors + 1, p)),
        np.empty(p),
        np.empty(p),
        np.empty(p),
        np.empty(max_regressors + 1, np.int64),
        np.empty(p, np.bool_),
        np.zeros(2, np.int64),
        np.ones(1),
    )


@subroutine
def reset_tableau(tableau: Tableau, target: int, column_count: int) -> None:
    """Start with no regressors. The caller has filled ``tableau.columns[:column_count]``."""
    tableau.sizes[0], tableau.sizes[1], tableau.residual_variance[0] = column_count, 0, 1.0
    row = tableau.correlation[target]
    for index in range(column_count):
        tableau.partial_covariance[index], tableau.partial_variance[index] = (
            row[tableau.columns[index]],
            1.0,
        )


@subroutine
def add_column(tableau: Tableau, column_count: int, column: int) -> int:
    """Append `column` unless it is among the first `column_count`, and return the new count."""
    for index in range(column_count):
        if tableau.columns[index] == column:
            return column_count
    tableau.columns[column_count] = column
    return column_count + 1


@inline_subroutine
def is_regressor(tableau: Tableau, index: int) -> bool:
    return bool(tableau.partial_variance[index] < 0)


@inline_subroutine
def _clip(value: float, low: float, high: float) -> float:
    """Enforce exact bounds, so that rounding or NaN cannot change which columns are regressors."""
    value = value if value > low else low
    return value if value < high else high


@subroutine
def load_pivot_row(tableau: Tableau, pivot: int) -> None:
    """Fill `pivot_row` with the partial covariances of the unswept `pivot`."""
    column_count, source, row = (
        tableau.sizes[0],
        tableau.correlation[tableau.columns[pivot]],
        tableau.pivot_row,
    )
    for index in range(column_count):
        row[index] = source[tableau.columns[index]]
    for row_index in range(tableau.sizes[1]):
        row[tableau.regressors[row_index]] = 0
    for row_index in range(tableau.sizes[1]):
        factor, swept = (
            source[tableau.columns[tableau.regressors[row_index]]],
            tableau.rows[row_index],
        )
        for index in range(column_count):
            row[index] -= factor * swept[index]


@subroutine
def sweep(tableau: Tableau, pivot: int) -> None:
    """Add or drop the regressor `pivot`. A collinear one, or one over capacity, is not added."""
    column_count, row, adding = (
        tableau.sizes[0],
        tableau.pivot_row,
        not is_regressor(tableau, pivot),
    )
    if adding:
        is_full = tableau.sizes[1] == len(tableau.regressors)
        if tableau.partial_variance[pivot] < SINGULAR or is_full:
            return
        load_pivot_row(tableau, pivot)
    else:
        row_index, last = 0, tableau.sizes[1] - 1
        while tableau.regressors[row_index] != pivot:
            row_index += 1
        for index in range(column_count):
            row[index] = tableau.rows[row_index, index]
            tableau.rows[row_index, index] = tableau.rows[last, index]
        tableau.regressors[row_index], tableau.sizes[1] = tableau.regressors[last], last
    inverse, sign = 1 / tableau.partial_variance[pivot], 1.0 if adding else -1.0
    for row_index in range(tableau.sizes[1]):
        swept = tableau.rows[row_index]
        factor = swept[pivot] * inverse
        for index in range(column_count):
            swept[index] -= factor * row[index]
        swept[pivot] = sign * factor
    factor = tableau.partial_covariance[pivot] * inverse
    tableau.residual_variance[0] = _clip(
        tableau.residual_variance[0] - factor * tableau.partial_covariance[pivot], SINGULAR, 1.0
    )
    partial_covariance, partial_variance = tableau.partial_covariance, tableau.partial_variance
    for index in range(column_count):
        partial_covariance[index] -= factor * row[index]
        updated = partial_variance[index] - row[index] * row[index] * inverse
        partial_variance[index] = (
            -_clip(-updated, 1.0, 1e99) if partial_variance[index] < 0 else _clip(updated, 0.0, 1.0)
        )
    partial_covariance[pivot], partial_variance[pivot] = sign * factor, -inverse
    if adding:
        swept = tableau.rows[tableau.sizes[1]]
        for index in range(column_count):
            swept[index] = row[index] * inverse
        swept[pivot] = -inverse
        tableau.regressors[tableau.sizes[1]] = pivot
        tableau.sizes[1] += 1


class Regressions(NamedTuple):
    """Each variable on its parents, in standard units. Edges are sorted by child."""

    parents: Array
    children: Array
    coefficients: Array
    variance_inflation: Array  # a coefficient's variance over the noise variance; NaN if collinear
    residual_variances: Array  # for each variable


def sort_edges(edges: Array, p: int) -> Array:
    """Return the (2, m) `edges` sorted by child, after checking them against the node count."""
    parents, children = edges = np.ascontiguousarray(edges[:, np.lexsort(edges)])
    keys = np.ravel_multi_index((children, parents), (p, p))  # checks the range
    if (keys[1:] == keys[:-1]).any() or (parents == children).any():
        raise ValueError("edges contains a duplicate or a self-loop")
    return edges


def fit_regressions(correlation: Array, edges: Array) -> Regressions:
    """Fit least squares for the (2, m) parents and children in `edges`."""
    parents, children = sort_edges(edges, len(correlation))
    counts = np.bincount(children, minlength=len(correlation))
    m = len(parents)
    result = Regressions(
        parents.copy(), children.copy(), np.empty(m), np.empty(m), np.ones(len(counts))
    )
    _fit_regressions(make_tableau(correlation, int(counts.max(initial=0))), counts, result)
    return result


@kernel
def _fit_regressions(tableau: Tableau, counts: Array, result: Regressions) -> None:
    offset = 0
    for child, count in enumerate(counts):
        for index in range(count):
            tableau.columns[index] = result.parents[offset + index]
        reset_tableau(tableau, child, count)
        for index in range(count):
            sweep(tableau, index)
        for index in range(count):
            swept = is_regressor(tableau, index)
            result.coefficients[offset + index] = (
                tableau.partial_covariance[index] if swept else 0.0
            )
            result.variance_inflation[offset + index] = (
                -tableau.partial_variance[index] if swept else np.nan
            )
        result.residual_variances[child] = tableau.residual_variance[0]
        offset += count
