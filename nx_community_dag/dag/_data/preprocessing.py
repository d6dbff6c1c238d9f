"""The rows of a table, prepared for the search, the model checks and the independence test.

Normal columns with independent rows are left as they are. Otherwise outliers are bounded, the
columns are replaced by normal scores if that makes their relations more linear, and a trend, a
season and first-order autocorrelation are removed. Arrays have one row for each variable.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.special import betainc

from ...runtime.parallel import map_threads, split_range
from ...runtime.types import Array
from ..table import Table
from .blocks import MAX_BLOCK_COLUMNS, BlockLayout, NodeBlocks, find_variable_kinds
from .projection import Projector
from .time_series import (
    build_time_basis,
    compute_drift_pvalues,
    compute_first_autocorrelation,
    compute_white_noise_pvalues,
    equalize_local_variance,
    find_sorted_variables,
    has_quantile_shaped_trend,
    is_grouped,
)
from .transforms import (
    build_smooth_basis,
    clip_residuals,
    compute_normal_scores,
    compute_outlier_bounds,
    compute_rms,
    count_smooth_terms,
    estimate_linear_information,
    standardize_rows,
)

CHECK_LEVEL = 0.001  # of every model check
LOCAL_LEVEL = 0.05  # for each column, once the table as a whole has failed that check
_MIN_SERIAL_ROWS = 20
_MAX_BLOCK_ROWS = 10_000
_BLOCKS_PER_BATCH = 4
_MAX_SORT_COLUMNS = 4
_MAX_SCALE_COLUMNS = 500  # columns that the choice between values and normal scores looks at


class Scatter(NamedTuple):
    """The cross products of the values that the search reads."""

    matrix: Array
    degrees_of_freedom: int


class PreprocessedRows:
    """A table's varying columns, with their outlier bounds and serial dependence.

    Parameters
    ----------
    table : Table
    columns, covariate_columns : sequence of int
        Indices into `table.rows` of the variables and of the numeric covariates.
    center : bool
    is_normal : bool
        Whether all columns passed the test of normality.
    checks_autocorrelation : bool
        If false, the rows are taken to be independent.
    """

    def __init__(
        self,
        table: Table,
        columns: Sequence[int],
        covariate_columns: list[int],
        *,
        center: bool,
        is_normal: bool,
        checks_autocorrelation: bool,
    ) -> None:
        self.table, self.columns, self.center = table, np.array(columns, np.int64), center
        self.is_normal, covariates = is_normal, table.rows.T[covariate_columns]
        self.covariates = (
            standardize_rows(covariates)
            if center
            else covariates / compute_rms(covariates)[:, None]
        )
        self.row_count = row_count = len(table.rows)
        self.kinds = find_variable_kinds(table, self.columns, covariate_columns)
        self.curve_status: Array | None = None  # [child, parent], if any edge may be curved
        self.values = np.empty((len(columns), row_count))  # with the outliers bounded
        self.is_outlier = np.zeros(self.values.shape, np.bool_)
        self.is_sorted = np.zeros(len(columns), np.bool_)
        self._chunks = split_range(len(columns), row_count)
        map_threads(self._load_columns, self._chunks)
        self.is_serial = np.zeros(len(columns), np.bool_)
        if checks_autocorrelation and len(columns) > 1:
            pvalues = self.compute_serial_pvalues(self.values)
            if pvalues.min() * len(pvalues) < CHECK_LEVEL:
                is_serial = (pvalues < LOCAL_LEVEL) | self.is_sorted
                self.is_serial = is_serial & (is_serial.sum() > 1)  # one alone biases no test
        # Dependent rows are split into consecutive blocks. Others are interleaved, so that each
        # block of a sorted table spans its whole range.
        count = math.ceil(row_count / _MAX_BLOCK_ROWS)
        self.block_slices = [
            slice(row_count * index // count, row_count * (index + 1) // count)
            if self.is_serial.any()
            else slice(index, None, count)
            for index in range(count)
        ]
        self._first_block = self._build_block(0)
        if self.is_serial.any() and not self.is_serial.all():
            self._add_seasonal_columns()

    def _add_seasonal_columns(self) -> None:
        """Mark the columns that follow the others' trend or seasons, too weakly to show alone."""
        block = self._first_block
        time_basis, _ = block.remove_covariates(standardize_rows(block.time_basis))
        values, rank = block.remove_covariates(standardize_rows(block.values))
        projector = Projector(time_basis)
        degrees_of_freedom = block.row_count - max(rank, 1) - projector.rank
        if degrees_of_freedom < 1 or not projector.rank:
            return
        fractions = (compute_rms(projector.compute_residuals(values)) / compute_rms(values)) ** 2
        pvalues = betainc(degrees_of_freedom / 2, projector.rank / 2, np.minimum(fractions, 1))
        if (is_seasonal := (pvalues < LOCAL_LEVEL) & ~self.is_serial).any():
            self.is_serial |= is_seasonal
            self._first_block = self._build_block(0)

    def load_block(self, index: int) -> RowBlock:
        """Return the block of rows `block_slices[index]`."""
        return self._build_block(index) if index else self._first_block

    @cached_property
    def uses_scores(self) -> bool:
        """Whether the search reads normal scores, as their relations are clearly more linear."""
        if (
            self.is_normal
            or np.count_nonzero(~self.kinds.is_nominal) < 2
            or self.kinds.level_counts.all()
        ):
            return False
        block, step = self.load_block(0), math.ceil(len(self.values) / _MAX_SCALE_COLUMNS)
        count, is_nominal = block.row_count, self.kinds.is_nominal
        # Groups with different means make a column multimodal, which is no reason to transform it.
        indicators = map(_encode_levels, block.values[is_nominal])
        design = standardize_rows(np.vstack([np.empty((0, count)), *indicators])[: count // 4])
        projector = Projector(design)
        on_values, on_scores = (
            estimate_linear_information(
                projector.compute_residuals(
                    block.compute_search_values(use_scores)[0][~is_nominal][::step]
                )
            )
            for use_scores in (False, True)
        )
        sampling_error = 2 * on_values / math.sqrt(count) + math.log(count) / count
        return bool(on_scores > on_values + sampling_error)

    @cached_property
    def is_transformed(self) -> bool:
        """Whether the values that the search reads differ from the table's."""
        return bool(self.is_serial.any() or self.is_outlier.any() or self.uses_scores)

    @cached_property
    def may_be_sorted(self) -> bool:
        """Whether the serial dependence could come from sorting by a key that is not a column."""
        return has_quantile_shaped_trend(self.values[self.is_serial])

    def is_serial_pair(self, u: int, v: int) -> bool:
        """Return whether the order of the rows could make the variables `u` and `v` dependent.

        A sorted column has only low frequencies, so only drift in the other one can do that.
        """
        if not (self.is_serial[u] and self.is_serial[v]):
            return False
        if self.is_sorted[u] == self.is_sorted[v]:
            return True
        return bool(self._has_drift[v if self.is_sorted[u] else u])

    @cached_property
    def _has_drift(self) -> Array:
        return self.compute_serial_pvalues(self.values, compute_drift_pvalues) < LOCAL_LEVEL

    def load_search_values(self, indices: Iterable[int]) -> list[tuple[Array, int]]:
        """Return `RowBlock.compute_search_values` of the blocks at `indices`."""
        use_scores = self.uses_scores
        return map_threads(lambda i: self.load_block(i).compute_search_values(use_scores), indices)

    def compute_scatter(self) -> Scatter:
        """Return the cross products of the search values, summed over the blocks."""
        p = len(self.values)
        matrix, degrees_of_freedom = np.zeros((p, p)), 0
        for indices in itertools.batched(
            range(len(self.block_slices)), _BLOCKS_PER_BATCH, strict=False
        ):
            batch = self.load_search_values(indices)
            values = np.hstack([values for values, _ in batch])
            degrees_of_freedom += values.shape[1] - sum(rank for _, rank in batch)

            def add_products(chunk: slice, values: Array = values) -> None:
                matrix[chunk, : chunk.stop] += values[chunk] @ values[: chunk.stop].T

            map_threads(add_products, split_range(p, p * values.shape[1] / 4000))
        matrix = np.tril(matrix)
        matrix += np.tril(matrix, -1).T
        return Scatter(matrix, degrees_of_freedom)

    @property
    def layout(self) -> BlockLayout:
        """The columns of the variables on the scale that the search reads."""
        return BlockLayout(self.kinds, self.curve_status, self.load_block(0).row_count)

    @property
    def uses_tables(self) -> bool:
        """Whether contingency tables apply: they allow for neither covariates nor serial rows."""
        has_covariates = len(self.covariates) or self.table.factors
        if has_covariates or self.is_serial.any() or not self.center:
            return False
        return (
            len(self.values) <= MAX_BLOCK_COLUMNS and int(np.sum(self.kinds.level_counts > 0)) > 1
        )

    @property
    def needs_blocks(self) -> bool:
        """Whether the search needs the family score, and not the linear Gaussian one."""
        return self.kinds.changes_weights or self.uses_tables or self.curve_status is not None

    @cached_property
    def codes(self) -> Array:
        """The (p, n) level indices of the variables that have a level count."""
        is_nominal = self.kinds.is_nominal[:, None]
        is_upper = self.values > self.values.min(axis=1, keepdims=True)
        return np.where(is_nominal, self.values, is_upper).astype(np.uint8)

    def build_search_blocks(self) -> NodeBlocks:
        """Return the blocks of the search values."""
        layout = self.layout
        parts = (
            (rows, *self.load_block(index).compute_search_values(self.uses_scores, layout))
            for index, rows in enumerate(self.block_slices)
        )
        no_codes = np.empty((0, 0))
        return layout.build_blocks(
            parts, self.codes[self.kinds.level_counts > 0] if self.uses_tables else no_codes
        )

    def generate_original_columns(self, layout: BlockLayout) -> Iterator[tuple[slice, Array, int]]:
        """Yield each block's rows, its untransformed columns given covariates, and their rank."""
        for index, rows in enumerate(self.block_slices):
            block, values = self.load_block(index), self.table.rows[rows].T[self.columns]
            columns = layout.expand_values(values, block.values, self.center)
            columns -= columns.mean(axis=1, keepdims=True) * self.center
            yield rows, *block.remove_covariates(columns)

    def _get_indicators(self, rows: slice | Array) -> csr_array | None:
        return csr_array(self.table.indicators[rows].T) if self.table.factors else None

    def load_row_flags(self, block_count: int) -> tuple[Array, Projector]:
        """Return the exclusion flags and the covariates' regression for the first blocks' rows."""
        rows: slice | Array = slice(None)
        if len(self.block_slices) > 1:
            rows = np.r_[
                *(slice(*s.indices(self.row_count)) for s in self.block_slices[:block_count])
            ]
        covariates = self.covariates[:, rows]
        design = np.vstack([np.ones(covariates.shape[1]), covariates])
        return self._find_excluded(rows), Projector(design, self._get_indicators(rows))

    def _find_excluded(self, rows: slice | Array) -> Array:
        if (is_missing := self.kinds.is_missing) is None:
            return self.is_outlier[:, rows]
        return np.asarray(self.is_outlier[:, rows] | is_missing[:-1, rows] | is_missing[-1, rows])

    def _build_block(self, index: int) -> RowBlock:
        rows = self.block_slices[index]
        return RowBlock(
            np.ascontiguousarray(self.values[:, rows]),
            self._find_excluded(rows),
            None if self.kinds.is_intervened is None else self.kinds.is_intervened[:, rows],
            self.covariates[:, rows],
            self._get_indicators(rows),
            self.is_serial & ~self.is_sorted,
            self.is_sorted,
            self.center,
        )

    def _load_columns(self, chunk: slice) -> None:
        values = self.values[chunk]
        values[:] = self.table.rows.T[self.columns[chunk]]
        self.is_sorted[chunk] = find_sorted_variables(values)
        for index in chunk.start + np.flatnonzero(self.kinds.is_nominal[chunk]):
            self.is_sorted[index] = is_grouped(self.values[index])
        if not self.is_normal:
            is_numeric = self.kinds.level_counts[chunk] == 0
            lower, upper = bounds = np.repeat([-np.inf, np.inf], len(values)).reshape(2, -1, 1)
            bounds[:, is_numeric, 0] = compute_outlier_bounds(values[is_numeric])
            self.is_outlier[chunk] = (values < lower) | (values > upper)
            values.clip(lower, upper, out=values)

    def compute_serial_pvalues(
        self, series: Array, test: Callable[[Array], Array] = compute_white_noise_pvalues
    ) -> Array:
        """Test each column's `series` for serial dependence, given covariates and sort columns.

        Sorting by a column makes its relatives look autocorrelated, but not their residuals on it.
        """
        if self.row_count < _MIN_SERIAL_ROWS:
            return np.ones(len(series))
        is_sorted = self.is_sorted
        sort_columns = [
            *self.values[is_sorted & ~self.kinds.is_nominal][:_MAX_SORT_COLUMNS],
            *self.covariates[find_sorted_variables(self.covariates)][:1],
        ]
        design = [np.ones((1, self.row_count)), self.covariates]
        term_count = count_smooth_terms(self.row_count, len(sort_columns))
        for column in sort_columns:
            design += [standardize_rows(column[None]), build_smooth_basis(column, term_count)]
        design += map(
            _encode_levels, self.values[is_sorted & self.kinds.is_nominal][:_MAX_SORT_COLUMNS]
        )
        projector = Projector(np.vstack(design), self._get_indicators(slice(None)))
        degrees_of_freedom = max(self.row_count - projector.rank, 1)
        # Residuals of white noise are autocorrelated, as within small consecutive batches. Adding
        # the fitted values of other white noise makes them white again.
        noise = np.random.default_rng(0).standard_normal((1, self.row_count))
        fitted_noise = noise - projector.compute_residuals(noise)
        fitted_noise *= math.sqrt(self.row_count / degrees_of_freedom)

        def test_columns(chunk: slice) -> Array:
            residuals = series[chunk] - series[chunk].mean(axis=1, keepdims=True)
            if projector.rank == 1:
                residuals *= 1 / compute_rms(residuals)[:, None]
                return test(residuals if self.is_normal else clip_residuals(residuals))
            residuals = projector.compute_residuals(residuals)
            if is_sorted.any():
                residuals = equalize_local_variance(residuals)
            if not self.is_normal:
                residuals = projector.compute_residuals(clip_residuals(residuals))
            residuals /= compute_rms(residuals)[:, None]
            return test(residuals + fitted_noise)

        pvalues = np.concatenate(map_threads(test_columns, self._chunks))
        pvalues[is_sorted] = 1
        return pvalues


def _encode_levels(codes: Array) -> Array:
    """Return the indicators of all levels that occur in `codes` but the first."""
    return np.asarray(codes == np.unique(codes)[1:, None])


class RowBlock:
    """At most 10,000 rows, which bounds the memory and the cost of one regression."""

    def __init__(
        self,
        values: Array,
        is_excluded: Array,
        is_intervened: Array | None,
        covariates: Array,
        indicators: csr_array | None,
        is_serial: Array,
        is_sorted: Array,
        center: bool,
    ) -> None:
        self.indicators = indicators  # of the categorical covariates' levels
        self.values, self.covariates, self.is_intervened = values, covariates, is_intervened
        self.is_excluded = is_excluded  # from the tests: an outlier, or imputed
        self.is_serial, self.is_sorted = is_serial, is_sorted
        self.center, self.row_count = center, values.shape[1]

    @cached_property
    def time_basis(self) -> Array:
        """The trend and the seasons of the serially dependent columns."""
        if not self.is_serial.any():
            return np.empty((0, self.row_count))
        return build_time_basis(self.values[self.is_serial])

    def remove_covariates(self, values: Array) -> tuple[Array, int]:
        """Return the residuals of the centred `values`, and the rank of what was regressed out."""
        projector = Projector(self._design, self.indicators)
        is_needed = projector.rank > self.center
        return projector.compute_residuals(values) if is_needed else values, projector.rank

    @property
    def _design(self) -> Array:
        return np.vstack([np.ones((int(self.center), self.row_count)), self.covariates])

    def compute_search_values(
        self, use_scores: bool, layout: BlockLayout | None = None
    ) -> tuple[Array, int]:
        """Return the values that the search reads, and the rank of what was regressed out.

        With a `layout` they are its columns. One Prais-Winsten AR(1) filter serves all columns,
        because that preserves linear relations.
        """
        values = self.values - self.values.mean(axis=1, keepdims=True)
        if use_scores:
            values = standardize_rows(compute_normal_scores(values)) * values.std(axis=1)[:, None]
        if not self.center:
            values += self.values.mean(axis=1, keepdims=True)
        design, is_serial, is_sorted = self._design, self.is_serial, self.is_sorted
        if layout is not None:
            values = layout.expand_values(values, self.values, self.center)
            is_serial, is_sorted = is_serial[layout.owners], is_sorted[layout.owners]
        if not is_serial.any():
            return self.remove_covariates(values)
        time_basis = self.time_basis
        if is_sorted.any():  # the trend would otherwise absorb the effects of a sorted column
            sort_design = np.vstack([design, standardize_rows(values[is_sorted])])
            time_basis = Projector(sort_design, self.indicators).compute_residuals(time_basis)
        serial_design, indicators = np.vstack([design, time_basis]), self.indicators
        detrended = Projector(serial_design, indicators).compute_residuals(values[is_serial])
        autocorrelations = np.zeros(len(values))
        autocorrelations[is_serial] = compute_first_autocorrelation(detrended)
        coefficient = float(np.median(autocorrelations))
        diagonal = np.append(math.sqrt(1 - coefficient**2), np.ones(self.row_count - 1))
        ar1_filter = diags_array(
            [diagonal, np.full(self.row_count - 1, -coefficient)], offsets=[0, 1], format="csr"
        )
        values = np.ascontiguousarray(values @ ar1_filter)
        indicators = None if indicators is None else indicators @ ar1_filter
        for columns, regressors in ((~is_serial, design), (is_serial, serial_design)):
            projector = Projector(regressors @ ar1_filter, indicators)
            values[columns] = projector.compute_residuals(values[columns])
        return values, projector.rank
