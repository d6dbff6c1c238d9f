"""Variables as blocks of columns in correlation matrices.

A nominal variable is its indicators, and a variable that may have a curved effect also has smooth
terms. With interventions there is one matrix for each set of rows in which a variable is not set.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...runtime.types import Array
from ..table import Table
from .imputation import compute_variance_inflation
from .ordinal import count_few_values
from .transforms import build_curve_basis, count_curve_terms

MAX_BLOCK_COLUMNS = 2_000  # with the indicators, before any smooth terms
_MAX_MATRIX_ENTRIES = 100_000_000
LINEAR, OPTIONAL, CURVED = range(3)  # the status of an edge's smooth terms


class NodeBlocks(NamedTuple):
    """The sufficient statistics of the family score."""

    correlations: Array  # (row set, column, column)
    stds: Array  # (row set, column)
    row_set: Array  # by node: the rows in which it is not intervened on
    row_counts: Array  # by row set, minus the rank of the intercept and covariates
    indptr: Array  # by node: its linear columns
    smooth_indptr: Array  # by node: its smooth terms
    curve_status: Array  # [child, parent]
    variance_inflation: Array  # [child, parent], from missing values
    codes: Array  # (counted node, row)
    code_index: Array  # by node: its row in codes, or -1 if contingency tables do not apply
    level_bits: Array  # (level, word) the rows with each level of the counted nodes, as bit sets
    first_level: Array  # by counted node: its first row in level_bits

    def get_columns(self, node: int, *, smooth: bool = False) -> range:
        """Return the linear columns of `node`, or its smooth terms."""
        indptr = self.smooth_indptr if smooth else self.indptr
        return range(indptr[node], indptr[node + 1])


class VariableKinds(NamedTuple):
    """What distinguishes the varying columns of a table from complete continuous ones."""

    level_counts: Array  # of a two-level or nominal variable, else 0
    is_ordinal: Array  # whether it has a few ordered values, but more than two
    is_missing: Array | None  # (variable, row), with a last row for the covariates
    is_intervened: Array | None  # (variable, row)

    @property
    def is_nominal(self) -> Array:
        return np.asarray(self.level_counts > 2)

    @property
    def changes_weights(self) -> bool:
        """Whether least squares on the completed numeric columns would give wrong results."""
        return (
            self.is_missing is not None
            or self.is_intervened is not None
            or bool(self.is_nominal.any())
        )


def check_block_width(table: Table) -> None:
    """Raise `ValueError` if `table` needs blocks, and has too many columns for them."""
    column_count = len(table.names) + sum(len(table.levels[name]) - 2 for name in table.nominal)
    needs_blocks = table.nominal or table.intervened or table.is_missing is not None
    if needs_blocks and column_count > MAX_BLOCK_COLUMNS:
        raise ValueError(
            f"data has {column_count:,} columns, counting each level but one of a category, and "
            f"the limit is {MAX_BLOCK_COLUMNS:,} with missing values, categories or interventions"
        )


def find_variable_kinds(
    table: Table, columns: Array, covariate_columns: list[int]
) -> VariableKinds:
    """Classify the `columns` of `table`. Any column with two values has two levels."""
    names = [table.names[column] for column in columns.tolist()]
    value_counts = count_few_values(table.rows.T, columns)
    level_counts = np.where(value_counts == 2, 2, 0)
    for index, name in enumerate(names):
        if name in table.nominal:
            level_counts[index] = len(table.levels[name])
    is_ordinal = (value_counts > 2) & (level_counts == 0) & (4 * value_counts <= len(table.rows))
    is_missing = is_intervened = None
    if table.is_missing is not None:
        lacks_covariate = table.is_missing[:, [*covariate_columns, -1]].any(axis=1)
        is_missing = np.vstack([table.is_missing.T[columns], lacks_covariate])
    if table.intervened:
        conditions = table.factors[table.environment].codes
        is_intervened = np.array(
            [np.isin(conditions, table.intervened.get(name, [])) for name in names]
        )
        is_intervened = is_intervened.reshape(len(names), len(conditions))
    return VariableKinds(level_counts, is_ordinal, is_missing, is_intervened)


class BlockLayout:
    """The columns of each variable: all linear ones in order, then all smooth terms."""

    def __init__(self, kinds: VariableKinds, curve_status: Array | None, row_count: int) -> None:
        p = len(kinds.level_counts)
        self.kinds = kinds
        self.curve_status = np.zeros((p, p), np.int8) if curve_status is None else curve_status
        self.term_count = count_curve_terms(row_count)
        self.has_terms = self.curve_status.any(axis=0)
        widths = [np.maximum(kinds.level_counts - 1, 1), self.term_count * self.has_terms]
        bounds = np.append(0, np.cumsum(widths))
        self.indptr, self.smooth_indptr = bounds[: p + 1], bounds[p:]
        self.owners = np.repeat(np.tile(np.arange(p), 2), np.ravel(widths))  # of each column

    def expand_values(self, values: Array, original: Array, center: bool) -> Array:
        """Return all columns. `original` gives the codes and ranks of the (p, n) `values`."""
        columns = np.empty((len(self.owners), values.shape[1]))
        columns[self.indptr[:-1]] = values
        for node in np.flatnonzero(self.kinds.is_nominal):
            indicators = columns[self.indptr[node] : self.indptr[node + 1]]
            indicators[:] = original[node] == np.arange(1, len(indicators) + 1)[:, None]
            indicators -= indicators.mean(axis=1, keepdims=True) * center
        for node in np.flatnonzero(self.has_terms):
            start = self.smooth_indptr[node]
            columns[start : start + self.term_count] = build_curve_basis(
                original[node], self.term_count
            )
        return columns

    def build_blocks(self, parts: Iterable[tuple[slice, Array, int]], codes: Array) -> NodeBlocks:
        """Sum the cross products of `parts`: rows, their residual columns, and the rank removed.

        `codes` are those of the variables with a level count, or empty to use no tables.
        """
        p, column_count = len(self.has_terms), len(self.owners)
        excluded, row_set = self._find_row_sets()
        if (len(excluded) + 1) * column_count**2 > _MAX_MATRIX_ENTRIES:
            raise ValueError(
                f"intervention_targets gives {len(excluded):,} different sets of rows for "
                f"{column_count:,} columns; sets times squared columns may be at most "
                f"{_MAX_MATRIX_ENTRIES:,}"
            )
        scatter = np.zeros((len(excluded) + 1, column_count, column_count))
        row_counts, squares = np.zeros(len(scatter)), np.zeros(column_count)
        for rows, columns, rank in parts:
            total, count = columns @ columns.T, columns.shape[1]
            scatter += total
            row_counts += count - rank
            squares += total.diagonal()
            for index, is_excluded in enumerate(excluded, 1):
                removed = columns[:, is_excluded[rows]]
                scatter[index] -= removed @ removed.T
                row_counts[index] -= removed.shape[1] * (1 - rank / count)
        variances = np.diagonal(scatter, axis1=1, axis2=2)
        norms = np.sqrt(np.where(variances > 1e-12 * squares, variances, np.inf))
        scatter /= norms[:, None]
        scatter /= norms[..., None]
        scatter[:, *np.diag_indices(column_count)] = 1  # a constant column is uncorrelated
        row_counts = np.maximum(row_counts, 1)
        stds = np.where(np.isfinite(norms), norms, 1e-150) / np.sqrt(row_counts)[:, None]
        is_counted = (self.kinds.level_counts > 0) & (len(codes) > 0)
        code_index = np.where(is_counted, is_counted.cumsum() - 1, -1)
        inflation = np.ones((p, p))
        if self.kinds.is_missing is not None:
            is_observed = (~self.kinds.is_missing[:-1]).astype(np.float32)
            fractions = (is_observed @ is_observed.T).astype(float) / is_observed.shape[1]
            inflation = compute_variance_inflation(fractions)
        return NodeBlocks(
            scatter,
            stds,
            row_set,
            row_counts,
            self.indptr.copy(),
            self.smooth_indptr.copy(),
            self.curve_status,
            inflation,
            np.ascontiguousarray(codes, np.uint8),
            code_index,
            *_pack_levels(codes, self.kinds.level_counts[is_counted]),
        )

    def _find_row_sets(self) -> tuple[list[Array], Array]:
        """Return the excluded rows of row sets 1, 2 and so on, and each variable's row set."""
        row_set, sets = np.zeros(len(self.has_terms), np.int64), dict[bytes, int]()
        if (is_intervened := self.kinds.is_intervened) is not None:
            for node in np.flatnonzero(is_intervened.any(axis=1)):
                row_set[node] = sets.setdefault(is_intervened[node].tobytes(), len(sets) + 1)
        return [np.frombuffer(key, np.bool_) for key in sets], row_set


def _pack_levels(codes: Array, level_counts: Array) -> tuple[Array, Array]:
    """Return `level_bits` and `first_level`."""
    bounds = np.append(0, level_counts.cumsum())
    bits = np.zeros((bounds[-1], -(-codes.shape[1] // 64) * 8), np.uint8)
    for row, start, stop in zip(codes, bounds, bounds[1:], strict=False):
        packed = np.packbits(row == np.arange(stop - start, dtype=np.uint8)[:, None], axis=1)
        bits[start:stop, : packed.shape[1]] = packed
    return bits.view(np.uint64) if bits.size else np.empty((0, 0), np.uint64), bounds
