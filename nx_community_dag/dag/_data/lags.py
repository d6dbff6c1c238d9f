"""Tables of shifted columns, and the trends, seasons and intercepts of their series."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.fft
import scipy.sparse as sp

from ...runtime.types import Array, Node
from ...runtime.validation import format_items
from ..moments import Moments
from ..table import MISSING_LEVEL, Table, read_table
from .environments import add_environments, convert_to_factor
from .factors import Factor
from .projection import Projector
from .readers import MAX_COLUMNS
from .standardized import StandardizedData
from .transforms import standardize_rows

MAX_LAGGED_CELLS = 50_000_000
_MIN_ROW_COUNT = 5


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """A table whose rows are grouped by series, and in time order within each."""

    table: Table
    covariates: tuple[Node, ...]
    series: Array  # each row's series, in ascending order
    times: Array  # each row's index within its series

    @property
    def variables(self) -> list[Node]:
        """The columns that are nodes."""
        return [name for name in self.table.names if name not in self.covariates]

    def shift_columns(self, max_lag: int) -> Table:
        """Return the columns ``(name, lag)``, in the rows that have `max_lag` predecessors."""
        table, rows = self.table, np.flatnonzero(self.times >= max_lag)
        lags, width = range(max_lag + 1), len(table.names)
        values = np.empty((len(lags), width, len(rows)))
        for lag in lags:
            values[lag] = table.rows.T[:, rows - lag]
        shifted = values.reshape(-1, len(rows)).T
        factors: dict[Node, Factor] = {
            (name, lag): factor._replace(codes=factor.codes[rows - lag])
            for lag in lags
            for name, factor in table.factors.items()
        }
        is_missing = np.column_stack([np.isnan(shifted), np.zeros(len(rows), np.bool_)])
        for factor in factors.values():
            if MISSING_LEVEL in factor.levels:
                is_missing[:, -1] |= factor.codes == factor.levels.index(MISSING_LEVEL)
        return Table(
            names=tuple((name, lag) for lag in lags for name in table.names),
            rows=shifted,
            factors=factors,
            levels={(name, lag): levels for lag in lags for name, levels in table.levels.items()},
            nominal=frozenset((name, lag) for lag in lags for name in table.nominal),
            is_missing=is_missing if is_missing.any() else None,
            environment=None if table.environment is None else (table.environment, 0),
            intervened={(name, 0): codes for name, codes in table.intervened.items()},
        )

    def list_lagged_covariates(self, table: Table) -> list[Node]:
        """Return the columns of a result of `shift_columns` that are covariates."""
        names: Sequence[Any] = [*table.names, *table.factors]
        return [name for name in names if name[0] in self.covariates]

    @cached_property
    def completed_values(self) -> Array:
        """The (variable, row) standardised values, with 0 where one is missing."""
        values = self.table.rows.T[[self.table.index_by_name[name] for name in self.variables]]
        means = np.nanmean(values, axis=1, keepdims=True)
        return standardize_rows(np.where(np.isnan(values), means, values))

    @cached_property
    def series_indicators(self) -> sp.csr_array:
        """The (series, row) indicators."""
        return sp.eye_array(int(self.series[-1]) + 1, format="csr")[:, self.series]


def build_projector(covariates: Array, terms: sp.csr_array) -> Projector:
    """Return the regression on `covariates` and `terms`, as dense rows if that is faster."""
    if terms.shape[0] * terms.shape[1] <= 8 * terms.nnz:
        return Projector(np.vstack([covariates, terms.toarray()]))
    return Projector(covariates, terms)


def deflate_shape_moments(standardized: StandardizedData, series: TimeSeries) -> StandardizedData:
    """Return `standardized` with its skewness and kurtosis shrunk for serial dependence.

    In a Gaussian series their variances grow by the sums of the autocorrelations' third and fourth
    powers, and their tails lengthen. Dividing by those sums, and not by their roots, allows for
    both. The model checks still test the normality of the residuals in full.
    """
    values, row_count = series.completed_values, len(series.times)
    length = scipy.fft.next_fast_len(2 * row_count, real=True)
    power = np.abs(scipy.fft.rfft(values.astype(np.float32), length)) ** 2
    autocorrelations = scipy.fft.irfft(power, length)[:, 1 : math.isqrt(row_count)] / row_count
    squares, index = autocorrelations**2, {name: i for i, name in enumerate(series.variables)}
    nodes: Sequence[Any] = standardized.names
    sums = np.array([np.vecdot(squares, np.abs(autocorrelations)), np.vecdot(squares, squares)])
    scales = (1 + 2 * sums)[:, [index[name] for name, _ in nodes]]
    return replace(
        standardized,
        skewness=standardized.skewness / scales[0],
        kurtosis=standardized.kurtosis / scales[1],
    )


def read_time_series(
    data: Any,
    max_lag: int,
    series_column: Node | None,
    covariates: tuple[Node, ...],
    environment_column: Node | None = None,
    intervention_targets: Any = None,
) -> TimeSeries:
    """Read `data` with its empty rows, and check that it has rows and variation for `max_lag`."""
    if isinstance(data, Moments):
        raise TypeError(
            "lags need the rows of the data in time order, which Moments do not contain"
        )
    if environment_column is not None:
        covariates = (*covariates, environment_column)
    elif intervention_targets is not None:
        raise TypeError("intervention_targets needs the environment_column of their conditions")
    labels = () if series_column is None else (series_column,)
    try:
        table = read_table(data, covariates + labels, keep_empty_rows=True)
    except ValueError as error:
        if labels and str(error).startswith(f"covariates contains {series_column!r},"):
            raise ValueError(
                str(error).replace("covariates contains", "series_column is")
            ) from None
        raise
    if environment_column is not None:
        table = add_environments(table, environment_column, intervention_targets, covariates)
    series = np.zeros(len(table.rows), np.int64)
    if series_column is not None:
        table, series = _split_series_column(table, series_column, series_column in covariates)
    order = np.argsort(series, kind="stable")
    series = series[order]
    times = np.arange(len(series)) - np.searchsorted(series, series)
    _check_time_index(data, order, times)
    if series_column is not None:
        table = replace(table.take(order), resampled=False)
    _check_size(len(table.names), int(np.count_nonzero(times >= max_lag)), max_lag)
    result = TimeSeries(table, covariates, series, times)
    _check_innovations(result)
    return result


def _split_series_column(table: Table, column: Node, is_kept: bool) -> tuple[Table, Array]:
    """Return `table`, with `column` only if it `is_kept`, and the series by first appearance."""
    if column not in table.factors:
        table = convert_to_factor(table, column)
    factor = table.factors[column]
    if MISSING_LEVEL in factor.levels:
        raise ValueError(
            f"series_column {column!r} has missing values; give each row its series, including "
            "rows that are otherwise empty"
        )
    _, first_rows, codes = np.unique(factor.codes, return_index=True, return_inverse=True)
    factors = {name: f for name, f in table.factors.items() if is_kept or name != column}
    return replace(table, factors=factors), first_rows.argsort().argsort()[codes]


def _check_time_index(data: Any, order: Array, times: Array) -> None:
    """Raise `ValueError` if a pandas index of dates contradicts the order of the rows."""
    has_dates = nw.dependencies.is_pandas_dataframe(data) and hasattr(data.index, "asi8")
    if has_dates and ((np.diff(data.index.asi8[order]) <= 0) & (times[1:] > 0)).any():
        raise ValueError(
            "the dates in the index of data do not increase within each series; sort the rows by "
            "time, and name the series_column if there are several series"
        )


def _check_size(column_count: int, row_count: int, max_lag: int) -> None:
    if row_count < _MIN_ROW_COUNT:
        raise ValueError(
            f"too few rows: {row_count} have max_lag={max_lag} earlier rows in their series, and "
            f"at least {_MIN_ROW_COUNT} are needed"
        )
    lagged_count = column_count * (max_lag + 1)
    if lagged_count > MAX_COLUMNS // 4 or lagged_count * row_count > MAX_LAGGED_CELLS:
        raise ValueError(
            f"max_lag={max_lag} gives {lagged_count:,} lagged columns of {row_count:,} rows; the "
            f"limits are {MAX_COLUMNS // 4:,} columns and {MAX_LAGGED_CELLS:,} values"
        )


def _check_innovations(series: TimeSeries) -> None:
    """Raise `ValueError` for a varying column that its previous value determines."""
    names = []
    for name in series.variables:
        column = series.table[name]
        steps = np.diff(column)[series.times[1:] > 0]
        if not len(steps := steps[~np.isnan(steps)]):
            raise ValueError(f"column {name!r} has no two consecutive values that are not missing")
        if np.ptp(steps) < 1e-9 * (np.nanmax(column) - np.nanmin(column)):
            names.append(name)
    if names:
        raise ValueError(
            f"columns {format_items(names)} are constant or change by a constant step within each "
            "series, like a time or a subject's attribute; drop them or name them in covariates="
        )
