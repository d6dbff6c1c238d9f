"""Stochastic EM for values that are missing at random.

Each sweep regresses every incomplete variable on all others, through one inverse covariance matrix
of the completed table, and draws its missing values again.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array
from ..table import Table
from .ordinal import MAX_ORDINAL_LEVELS
from .transforms import compute_rms

_MAX_INDICATORS = 100
_MAX_DONORS = 2_000
_DONOR_WINDOW = 5  # a draw takes one of this many donors on either side of the prediction
_MIN_SWEEPS, _MAX_SWEEPS = 5, 30
_OPERATION_BUDGET = 1e10  # on all cross products
_REMAINING_INFLUENCE = 0.02  # of the initial draws


class _IncompleteVariable(NamedTuple):
    column: int
    features: slice
    missing_rows: Array
    donor_rows: Array
    is_discrete: bool


def impute_table(table: Table, seed: int = 0) -> Table:
    """Return `table` with its missing values drawn anew. No draw depends on the columns' order."""
    if table.is_missing is None or not table.is_missing[:, :-1].any():
        return table
    values = np.where(table.is_missing[:, :-1], np.nan, table.rows).T.copy()
    level_counts = np.array(
        [len(table.levels[n]) if n in table.nominal else 0 for n in table.names]
    )
    order = sorted(range(len(values)), key=lambda index: str(table.names[index]))
    _impute_values(
        values, level_counts, _build_factor_predictors(table, values[order]), order, seed
    )
    return replace(table, rows=values.T)


def _build_factor_predictors(table: Table, values: Array) -> Array:
    """Return the indicators of the covariate factors or, if fewer, each column's level means."""
    indicators = table.indicators
    if indicators.shape[1] <= max(len(values), _MAX_INDICATORS):
        return np.asarray(indicators.T.toarray())
    is_observed = ~np.isnan(values)
    centered = np.where(is_observed, values - np.nanmean(values, axis=1, keepdims=True), 0)
    # Without a row's own value, which observed rows would otherwise predict from.
    sums = centered @ indicators @ indicators.T - len(table.factors) * centered
    counts = is_observed @ indicators @ indicators.T - len(table.factors) * is_observed
    return np.asarray(sums / (counts + 1))


def _impute_values(
    values: Array, level_counts: Array, predictors: Array, order: Sequence[int], seed: int
) -> None:
    """Replace NaN in the (p, n) `values` by draws from their conditional distribution, in place.

    A variable with a positive item of `level_counts` is nominal codes. `predictors` (q, n) are
    further complete columns, and the variables are visited in `order`.
    """
    rng, row_count = np.random.default_rng(seed), values.shape[1]
    widths = np.maximum(level_counts[order] - 1, 1)
    bounds = np.append(0, widths.cumsum())
    # Rows are gathered far more often than columns.
    features = np.empty((row_count, bounds[-1] + len(predictors)), np.float32)
    offsets, scales = np.empty((2, features.shape[1], 1))

    def store_features(columns: slice, encoded: Array) -> None:
        offsets[columns] = encoded.mean(axis=1, keepdims=True)
        centered = encoded - offsets[columns]
        scales[columns, 0] = compute_rms(centered)
        features[:, columns] = (centered / scales[columns]).T

    store_features(slice(bounds[-1], None), predictors)
    incomplete = []
    for index, start, stop in zip(order, bounds, bounds[1:], strict=False):
        is_missing = np.isnan(values[index])
        if is_missing.any():
            observed, missing = np.flatnonzero(~is_missing), np.flatnonzero(is_missing)
            donors = rng.permutation(observed)[:_MAX_DONORS]
            values[index, missing] = values[index, rng.choice(donors, len(missing))]
            is_discrete = len(np.unique(values[index, donors])) <= MAX_ORDINAL_LEVELS
            incomplete.append(
                _IncompleteVariable(index, slice(start, stop), missing, donors, is_discrete)
            )
        store_features(slice(start, stop), _encode_values(values[index], level_counts[index]))
    for _ in range(_count_sweeps(incomplete, features.shape)):
        mean, precision = _estimate_precision(features)
        for variable in incomplete:
            raise_if_cancelled()
            columns, level_count = variable.features, level_counts[variable.column]
            weights = -np.linalg.solve(precision[columns, columns], precision[columns]).T
            weights[columns] = 0
            weights *= scales[columns].T
            intercept = offsets[columns].T + mean[columns] * scales[columns].T - mean @ weights
            weights = weights.astype(np.float32)
            predictions = features.take(variable.missing_rows, axis=0) @ weights + intercept
            if level_count:
                draws = _draw_levels(predictions, rng)
            else:
                donor_predictions = (features[variable.donor_rows] @ weights + intercept)[:, 0]
                donor_values = values[variable.column, variable.donor_rows]
                draws = _draw_values(
                    predictions[:, 0], donor_predictions, donor_values, variable.is_discrete, rng
                )
            values[variable.column, variable.missing_rows] = draws
            encoded = (_encode_values(draws, level_count) - offsets[columns]) / scales[columns]
            features[variable.missing_rows, columns] = encoded.T


def compute_variance_inflation(observed_fraction: Array) -> Array:
    """Return a bound on a statistic's variance after imputation over that with complete data.

    The estimate from the complete rows has ``1 / observed_fraction`` times the variance, and one
    stochastic EM draw adds ``m / (1 + m)`` of that, where ``m = 1 - observed_fraction``.
    """
    missing_fraction = 1 - observed_fraction
    inflation = (1 + missing_fraction / (1 + missing_fraction)) / np.maximum(
        observed_fraction, 1e-9
    )
    return np.asarray(inflation)


def _encode_values(values: Array, level_count: int) -> Array:
    return values == np.arange(1, level_count)[:, None] if level_count else values[None]


def _count_sweeps(incomplete: list[_IncompleteVariable], shape: tuple[int, ...]) -> int:
    """EM converges at about the missing fraction of a pair of variables."""
    missing_fraction = max(len(variable.missing_rows) for variable in incomplete) / shape[0]
    rate = min(1 - (1 - missing_fraction) ** 2, 0.99)
    needed_count = 3 * math.ceil(math.log(_REMAINING_INFLUENCE) / math.log(rate))
    affordable_count = int(_OPERATION_BUDGET / (shape[0] * shape[1] ** 2))
    return max(_MIN_SWEEPS, min(needed_count, affordable_count, _MAX_SWEEPS))


def _estimate_precision(features: Array) -> tuple[Array, Array]:
    """Return the mean and inverse covariance, with a ridge that matters only for wide tables."""
    row_count, column_count = features.shape
    mean = features.mean(axis=0, dtype=np.float64)
    covariance = features.T @ features / row_count - np.outer(mean, mean)
    covariance[np.diag_indices(column_count)] += (column_count / row_count) ** 2 + 1e-5
    return mean, np.linalg.inv(covariance)


def _draw_levels(probabilities: Array, rng: np.random.Generator) -> Array:
    """Draw codes from the linear predictions of all levels' indicators but the first."""
    first = 1 - probabilities.sum(axis=1, keepdims=True)
    cumulative = np.hstack([first, probabilities]).clip(0).cumsum(axis=1)
    return np.asarray((cumulative < rng.random((len(first), 1)) * cumulative[:, -1:]).sum(axis=1))


def _draw_values(
    predictions: Array,
    donor_predictions: Array,
    donor_values: Array,
    is_discrete: bool,
    rng: np.random.Generator,
) -> Array:
    """Take the residual, or if `is_discrete` the value, of a donor with a similar prediction."""
    order = np.argsort(donor_predictions, kind="stable")
    sorted_predictions = donor_predictions[order]
    # Ties, as from categorical predictors, must all be eligible.
    first = np.searchsorted(sorted_predictions, predictions - 1e-12, "left") - _DONOR_WINDOW
    last = np.searchsorted(sorted_predictions, predictions + 1e-12, "right") + _DONOR_WINDOW
    donors = order[rng.integers(first.clip(0), last.clip(max=len(order)))]
    shifts = 0 if is_discrete else predictions - donor_predictions[donors]
    return np.asarray(donor_values[donors] + shifts)
