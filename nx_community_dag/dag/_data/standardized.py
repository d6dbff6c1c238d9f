"""The data as every DAG routine reads it: a correlation matrix without covariates or constants."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...runtime.jit import kernel
from ...runtime.parallel import map_threads, run_interruptibly, split_range
from ...runtime.types import Array, Node
from ...runtime.validation import check_flag, format_items
from ..moments import Moments, compute_moments
from ..table import (
    Level,
    Table,
    check_complete_numeric,
    check_covariates,
    read_covariate_names,
    read_table,
)
from .dependencies import ROUNDING_VARIANCE, check_linear_dependencies, find_rounded_sums
from .environments import add_environments
from .readers import MAX_COLUMNS, check_column_count
lazy from .blocks import BlockLayout, NodeBlocks, check_block_width
lazy from .imputation import impute_table
lazy from .normality import compute_normality_pvalues
lazy from .preprocessing import CHECK_LEVEL, PreprocessedRows

type Autocorrelation = Literal["auto", False]

_MIN_DEGREES_OF_FREEDOM = 3
NEAR_COPY_CORRELATION = 0.995  # each column explains 99% of the other's variance
_MAX_RARE_ROWS = 10  # columns that vary in so few rows can coincide in a sample


@dataclass(frozen=True, eq=False, repr=False)
class StandardizedData:
    """Checked data.

    The varying columns are ordered by their values alone, so that no result depends on the order
    of the user's columns.
    """

    nodes: tuple[Node, ...]  # all variables, in the user's order
    names: tuple[Node, ...]  # the varying ones, by index
    correlation: Array
    std: Array  # root mean square after the covariates are removed
    intercepts: dict[Node, float]  # of each variable's regression on the covariates
    covariate_columns: list[int]  # indices into the moments' columns
    covariate_weights: Array  # (covariate column, varying column) coefficients of that regression
    skewness: Array
    kurtosis: Array  # excess
    row_count: int
    degrees_of_freedom: int  # rows minus the rank of the intercept and covariates
    table: Table | None
    covariates: tuple[Node, ...]
    center: bool
    bootstrap: bool = False  # drawn with replacement, which doubles the variance of estimates
    checks_autocorrelation: bool = True  # False if the user declares the rows independent
    search_blocks: NodeBlocks | None = None  # in `search_data`, if it needs the family score

    @cached_property
    def index_by_name(self) -> dict[Node, int]:
        """The index of each varying column."""
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def preprocessed(self) -> PreprocessedRows | None:
        """The rows of the varying columns, or None for `Moments`."""
        if (table := self.table) is None:
            return None
        pvalues = compute_normality_pvalues(self.skewness, self.kurtosis, self.row_count)
        return PreprocessedRows(
            table,
            [table.index_by_name[name] for name in self.names],
            [column for column in self.covariate_columns if column < len(table.names)],
            center=self.center,
            is_normal=bool((pvalues * len(pvalues) >= CHECK_LEVEL).all()),
            checks_autocorrelation=self.checks_autocorrelation,
        )

    @cached_property
    def blocks(self) -> NodeBlocks | None:
        """The blocks to fit in place of `correlation`, if that would give wrong results."""
        table = self.table
        if table is None or not (table.nominal or table.intervened or table.is_missing is not None):
            return self.search_blocks
        rows = self.preprocessed
        assert rows is not None
        layout = BlockLayout(rows.kinds, None, self.row_count)
        return layout.build_blocks(rows.generate_original_columns(layout), np.empty((0, 0)))

    def replace_curves(self, curve_status: Array | None) -> StandardizedData:
        """Return the data with this [child, parent] status of the smooth terms, or none."""
        curved, rows = replace(self), copy.copy(self.preprocessed)
        assert rows is not None
        rows.curve_status = curve_status
        vars(curved)["preprocessed"] = rows
        return curved

    @property
    def search_data(self) -> StandardizedData:
        """The moments of the preprocessed rows. On Gaussian tables these are the data itself."""
        return self._transformed_data or self

    @cached_property
    def collinear_groups(self) -> Array:
        """A label for each column, which it shares only with its near-copies and theirs."""
        p = len(self.names)

        def find_pairs(chunk: slice) -> Array:
            is_near_copy = np.abs(self.correlation[chunk]) > NEAR_COPY_CORRELATION
            return np.flatnonzero(is_near_copy) + int(chunk.start) * p

        pairs = np.concatenate(map_threads(find_pairs, split_range(p, p, max_chunks=p)))
        if len(pairs) <= p:  # the diagonal
            return np.arange(p)
        graph = coo_array((np.ones(len(pairs)), np.divmod(pairs, p)), shape=(p, p))
        return np.asarray(connected_components(graph, directed=False)[1], np.int64)

    @cached_property
    def has_near_copy(self) -> Array:
        """Whether each column is in a collinear group of two or more."""
        return np.asarray(np.bincount(self.collinear_groups)[self.collinear_groups] > 1)

    @cached_property
    def _transformed_data(self) -> StandardizedData | None:
        if (rows := self.preprocessed) is None or not (rows.is_transformed or rows.needs_blocks):
            return None
        blocks = rows.build_search_blocks() if rows.needs_blocks else None
        if not rows.is_transformed:
            return replace(self, table=None, search_blocks=blocks)
        matrix, degrees_of_freedom = rows.compute_scatter()
        # A column that the trend or the covariates now determine becomes uncorrelated.
        norms = np.sqrt(matrix.diagonal())
        is_varying = norms > 1e-7 * np.sqrt(self.row_count) * rows.values.std(axis=1)
        norms = np.where(is_varying, norms, np.inf)
        matrix /= norms
        matrix /= norms[:, None]
        np.fill_diagonal(matrix, 1)
        return replace(
            self,
            correlation=matrix,
            std=np.where(is_varying, norms / np.sqrt(self.row_count), self.std),
            degrees_of_freedom=max(degrees_of_freedom, _MIN_DEGREES_OF_FREEDOM),
            table=None,
            search_blocks=blocks,
        )


def standardize_data(
    data: Any,
    covariates: Iterable[Node] | None,
    center: bool,
    max_columns: int = MAX_COLUMNS,
    *,
    autocorrelation: Autocorrelation = "auto",
    environment_column: Node | None = None,
    intervention_targets: Any = None,
    numeric_purpose: str | None = None,
) -> StandardizedData:
    """Check any kind of `data` with at most `max_columns` variables, and reduce it.

    `numeric_purpose` names a caller that needs complete numeric rows.
    """
    checks_autocorrelation = _check_autocorrelation(autocorrelation)
    if isinstance(data, StandardizedData):
        check_column_count(len(data.nodes), max_columns)
        if numeric_purpose is not None and data.table is not None:
            check_complete_numeric(data.table, numeric_purpose)
        is_unchanged = checks_autocorrelation or not data.checks_autocorrelation
        return data if is_unchanged else replace(data, checks_autocorrelation=False)
    covariates, center = read_covariate_names(covariates), check_flag("center", center)
    if environment_column is not None:
        covariates = read_covariate_names([*covariates, environment_column])
    if intervention_targets is not None and (
        environment_column is None or isinstance(data, Moments)
    ):
        raise TypeError(
            "intervention_targets needs rows, and the environment_column of their conditions"
        )
    table = None if isinstance(data, Moments) else read_table(data, covariates)
    if table is not None and not table.resampled:
        if environment_column is not None:
            table = add_environments(table, environment_column, intervention_targets, covariates)
        if numeric_purpose is not None:
            check_complete_numeric(table, numeric_purpose)
        check_block_width(table)
        table = impute_table(table)
    row_count = data.n_samples if table is None else len(table.rows)
    _check_row_count(row_count, center)
    names = data.names if table is None else table.names + table.level_names
    check_covariates(covariates, names)
    nodes = [
        i for i, name in enumerate(names) if not isinstance(name, Level) and name not in covariates
    ]
    check_column_count(len(nodes), max_columns)
    moments: Moments = data if table is None else compute_moments(table)
    if overflowing := [names[index] for index in np.flatnonzero(~np.isfinite(moments.tails[1]))]:
        raise ValueError(f"columns {format_items(overflowing)} overflow float64; rescale them")
    covariate_columns = _find_covariate_columns(names, covariates, center)
    scatter, intercepts, weights, rank = _remove_covariates(moments, covariate_columns, center)
    _check_row_count(row_count, rank + center, covariates)
    varying, squares = np.array(nodes, np.int64), moments.scatter.diagonal()
    varying = varying[squares[varying] > row_count * (2e-16 * moments.mean[varying]) ** 2]
    explained = scatter.diagonal()[varying] <= ROUNDING_VARIANCE * squares[varying]
    is_original = table is None or not table.resampled
    if is_original and explained.any():
        raise ValueError(
            f"columns {format_items([names[index] for index in varying[explained]])} are an exact "
            f"function of the covariates {format_items(covariates)}"
        )
    varying, correlation, duplicates = _compute_ordered_correlation(scatter, varying[~explained])
    variance = squares[varying] / row_count
    standardized = StandardizedData(
        nodes=tuple(names[index] for index in nodes),
        names=tuple(names[index] for index in varying.tolist()),
        correlation=correlation,
        std=np.sqrt(scatter.diagonal()[varying] / row_count),
        intercepts=dict(zip(names, intercepts.tolist(), strict=True)),
        covariate_columns=covariate_columns,
        covariate_weights=weights[:, varying],
        skewness=moments.tails[0, varying] / row_count / variance / np.sqrt(variance),
        kurtosis=moments.tails[1, varying] / row_count / variance / variance - 3,
        row_count=row_count,
        degrees_of_freedom=row_count - rank - center,
        table=table,
        covariates=covariates,
        center=center,
        checks_autocorrelation=checks_autocorrelation,
    )
    if is_original:
        # An indicator of a few rows has a kurtosis of row_count over their number.
        support = row_count / (standardized.kurtosis + 3)
        is_common = support > min(_MAX_RARE_ROWS, row_count / 10)
        duplicates, sums = duplicates[:, is_common[duplicates].all(axis=0)], []
        if table is not None:  # sums of level codes have no meaning
            is_common &= np.array([n not in table.levels for n in standardized.names], np.bool_)
            sums = find_rounded_sums(table.rows, varying, correlation, standardized.std)
        max_rank = standardized.degrees_of_freedom
        check_linear_dependencies(
            correlation, standardized.names, duplicates, is_common, max_rank, sums
        )
    return standardized


def list_collinear_groups(standardized: StandardizedData) -> list[list[Node]]:
    """Return the groups of near-copies among the search values, in the user's order."""
    data, groups = standardized.search_data, dict[int, list[Node]]()
    grouped = {data.names[index] for index in np.flatnonzero(data.has_near_copy)}
    for node in filter(grouped.__contains__, data.nodes):
        groups.setdefault(data.collinear_groups[data.index_by_name[node]], []).append(node)
    return list(groups.values())


def get_table(standardized: StandardizedData, purpose: str) -> Table:
    """Return the rows of `standardized`, or raise an error that names `purpose`."""
    if standardized.table is None:
        raise TypeError(f"{purpose} needs the rows of the data, which Moments do not contain")
    return standardized.table


def compute_residual_rows(standardized: StandardizedData, purpose: str) -> Array:
    """Return the (n, p) varying columns minus their regression on the intercept and covariates.

    The columns are in the order of `names` and in the data's units.
    """
    table = get_table(standardized, purpose)
    rows = table.rows[:, [table.index_by_name[name] for name in standardized.names]]
    rows -= [standardized.intercepts[name] for name in standardized.names]
    if standardized.covariate_columns:
        design = table.build_design(standardized.covariate_columns)
        rows -= design @ standardized.covariate_weights
    return rows


def resample_data(standardized: StandardizedData, rows: Array) -> StandardizedData:
    """Standardize the subsample `rows`, or a bootstrap sample if there are `row_count`."""
    rank = standardized.row_count - standardized.degrees_of_freedom
    if len(rows) - rank < _MIN_DEGREES_OF_FREEDOM:
        raise ValueError(
            f"too few rows: n_samples={standardized.row_count} leaves {len(rows)} for each refit"
        )
    table = get_table(standardized, "resampling").take(rows)
    resampled = standardize_data(table, standardized.covariates, standardized.center)
    is_bootstrap = len(rows) == standardized.row_count
    resampled = replace(
        resampled,
        bootstrap=is_bootstrap,
        checks_autocorrelation=standardized.checks_autocorrelation,
    )
    if (
        standardized.preprocessed is None
        or (status := standardized.preprocessed.curve_status) is None
    ):
        return resampled
    indices = np.array([standardized.index_by_name[name] for name in resampled.names], np.int64)
    return resampled.replace_curves(status[np.ix_(indices, indices)])


def _check_autocorrelation(value: object) -> bool:
    """Return whether `value` asks for the test of serial dependence."""
    if isinstance(value, str) and value == "auto":
        return True
    if isinstance(value, bool | np.bool_) and not value:
        return False
    raise ValueError(f"autocorrelation must be 'auto' or False, not {value!r}")


def _check_row_count(row_count: int, rank: int, covariates: Sequence[Node] = ()) -> None:
    if row_count - rank < _MIN_DEGREES_OF_FREEDOM:
        cause = (
            f"The covariates {format_items(covariates)} have too many columns or levels; convert "
            "a date to a number, or group it"
            if covariates
            else "A row must be an observation and a column a variable"
        )
        raise ValueError(
            f"too few rows: the data has {row_count}, and at least "
            f"{rank + _MIN_DEGREES_OF_FREEDOM} are needed. {cause}"
        )


def _find_covariate_columns(
    names: Sequence[Node], covariates: Sequence[Node], center: bool
) -> list[int]:
    """Return the covariates' indices. With `center`, a factor's first level is the reference."""
    references: dict[Node, str] = {}
    for name in names:
        if isinstance(name, Level):
            references[name.column] = min(references.get(name.column, name.value), name.value)
    if unlisted := [column for column in references if column not in covariates]:
        raise TypeError(
            f"columns {format_items(unlisted)} are categorical: add them to covariates="
        )
    return [
        index
        for index, name in enumerate(names)
        if name in covariates
        or (isinstance(name, Level) and not (center and name.value == references[name.column]))
    ]


def _remove_covariates(
    moments: Moments, columns: list[int], center: bool
) -> tuple[Array, Array, Array, int]:
    """Regress on `columns`; return the residual scatter, intercepts, coefficients and rank."""
    scatter, intercepts = moments.scatter, moments.mean
    if not center:
        scatter = scatter + moments.n_samples * np.outer(intercepts, intercepts)
        intercepts = np.zeros_like(intercepts)
    if not columns:
        return scatter, intercepts, np.empty((0, len(scatter))), 0
    squares = scatter.diagonal()[columns]
    scales = 1 / np.sqrt(squares + (squares == 0))
    correlation = scatter[np.ix_(columns, columns)] * scales * scales[:, None]
    eigenvalues, eigenvectors = run_interruptibly(np.linalg.eigh, correlation)
    nonzero = eigenvalues > 1e-10
    basis = scales[:, None] * eigenvectors[:, nonzero] / np.sqrt(eigenvalues[nonzero])
    loadings = basis.T @ scatter[columns]
    explained, weights = loadings.T @ loadings, basis @ loadings
    residual = np.subtract(scatter, explained, out=explained)
    return residual, intercepts - intercepts[columns] @ weights, weights, basis.shape[1]


def _compute_ordered_correlation(scatter: Array, columns: Array) -> tuple[Array, Array, Array]:
    """Sort `columns` by decreasing sum of squared correlations.

    Returns them, their correlation matrix, and its (2, m) perfectly correlated pairs.
    """
    p, scatter = len(columns), np.ascontiguousarray(scatter)
    scales, chunks = 1 / np.sqrt(scatter.diagonal()[columns]), split_range(p, p)
    square_sums, duplicate, correlation = np.empty(p), np.full(p, -1), np.empty((p, p))

    def summarize_chunk(chunk: slice) -> None:
        start, stop = chunk.start, chunk.stop
        _summarize_correlations(scatter, columns, scales, start, stop, square_sums, duplicate)

    def gather_chunk(chunk: slice) -> None:
        _gather_correlations(scatter, columns, scales, chunk.start, chunk.stop, correlation)

    map_threads(summarize_chunk, chunks)
    order, copies = (
        np.argsort(-square_sums, kind="stable"),
        np.flatnonzero(duplicate > np.arange(p)),
    )
    columns, scales = columns[order], scales[order]
    map_threads(gather_chunk, chunks)
    return columns, correlation, np.argsort(order)[np.array([copies, duplicate[copies]])]


@kernel
def _summarize_correlations(
    scatter: Array,
    columns: Array,
    scales: Array,
    start: int,
    stop: int,
    square_sums: Array,
    duplicate: Array,
) -> None:
    """Store the sum of squared correlations of each column, and its last duplicate."""
    for i in range(start, stop):
        row, total = scatter[columns[i]], 0.0
        for j in range(len(columns)):
            square = (row[np.uint64(columns[j])] * scales[i] * scales[j]) ** 2
            total += square
            if square > 1 - ROUNDING_VARIANCE:
                duplicate[i] = j
        square_sums[i] = total


@kernel
def _gather_correlations(
    scatter: Array, columns: Array, scales: Array, start: int, stop: int, out: Array
) -> None:
    for i in range(start, stop):
        row = scatter[columns[i]]
        for j in range(len(columns)):
            out[i, j] = row[np.uint64(columns[j])] * (scales[i] * scales[j])
        out[i, i] = 1
