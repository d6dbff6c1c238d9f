"""P-values of the edges of a lagged DAG.

An edge is tested given its child's parents, like any other. Serial dependence that those leave
would inflate the test, so it is also conditioned on lags beyond `max_lag`, on a trend and seasons,
and on an intercept for each series.
"""

import itertools
import math
from functools import cached_property
from typing import Any, override

import numpy as np
import scipy.sparse as sp
from scipy.special import chdtri, ndtr, ndtri

from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array
from .._data.lags import TimeSeries, build_projector
from .._data.preprocessing import PreprocessedRows
from .._data.transforms import compute_rms, standardize_rows
from .._model.fitted import FittedDAG
from ..table import Table
from .conditioning_sets import search_conditioning_sets
from .edge_tests import AdjacencyTests, compute_t_pvalues
from .independence import Query, compute_independence_pvalues
from .model_checks import CheckedDAG
from .separation import compute_partial_correlation

_MAX_EXTRA_LAGS = 3
_ROWS_PER_EXTRA_LAG = 20  # of the median series, which loses one row to each
_MAX_OMITTED_PARENTS = 3  # of one node, beyond max_lag
_OMITTED_PARENT_LEVEL = 0.05  # family-wise, for each node


class _DetrendedRows(PreprocessedRows):
    """Rows whose regressions all include sparse `terms`, which get no smooth basis."""

    def __init__(self, terms: sp.csr_array, *arguments: Any, **options: Any) -> None:
        self.terms = terms
        super().__init__(*arguments, **options)
        # Consecutive blocks, so that each needs the terms of only some series.
        bounds = np.linspace(0, self.row_count, len(self.block_slices) + 1, dtype=np.int64)
        self.block_slices = list(itertools.starmap(slice, itertools.pairwise(bounds.tolist())))
        self._first_block = self._build_block(0)

    @property
    @override
    def uses_tables(self) -> bool:
        return False

    @override
    def _get_indicators(self, rows: slice | Array) -> sp.csr_array:
        terms = self.terms[:, rows]
        return sp.csr_array(terms[np.flatnonzero(np.diff(terms.indptr))])


def _fill_missing_values(table: Table, tested_columns: list[int]) -> None:
    """Replace NaN by the column's median, in place, and keep only `tested_columns` marked missing.

    An incomplete extra lag is still a function of the past, so its row need not be left out.
    """
    assert table.is_missing is not None
    for column, is_missing in zip(table.rows.T, table.is_missing.T, strict=False):
        observed = np.sort(column[~is_missing])
        column[is_missing] = observed[len(observed) // 2] if len(observed) else 0
    table.is_missing[:, np.setdiff1d(np.arange(len(table.names)), tested_columns)] = False


def run_lagged_tests(
    series: TimeSeries, max_lag: int, time_basis: sp.csr_array, checked: CheckedDAG, pair_count: int
) -> AdjacencyTests:
    """Test each edge of a lagged DAG that a search among `pair_count` pairs has selected."""
    fitted, edges = checked.fitted, checked.fitted.edges
    nodes: tuple[Any, ...] = fitted.standardized.names
    if checked.checks is not None:  # a lagged node has no equation, and so no noise to check
        checked.checks.normality[[index for index, (_, lag) in enumerate(nodes) if lag]] = np.nan
    if not edges.size:
        return AdjacencyTests(np.empty(0), np.empty(0))
    tester = _LaggedTester(series, max_lag, time_basis, checked)
    is_lagged = tester.lags[edges[0]] > 0
    # A lagged node's parents are not in the graph, so only the other end supplies sets.
    ends = [(i, end) for i in range(len(is_lagged)) for end in range(int(is_lagged[i]), 2)]
    rows, pairs = np.array(ends)[:, 0], edges.T.tolist()
    parent_queries = [
        Query(
            pairs[i][0],
            pairs[i][1],
            tuple(sorted({*fitted.get_parents(pairs[i][end]).tolist()} - {*pairs[i]})),
        )
        for i, end in ends
    ]
    parent_pvalues = np.zeros(len(pairs))
    np.maximum.at(parent_pvalues, rows, tester.compute_pvalues(parent_queries))
    # The search may have reversed an edge within one time step.
    groups, correlation = np.arange(len(tester.lags)), fitted.standardized.correlation
    sets = search_conditioning_sets(correlation, edges, is_lagged, edges, groups)
    queries = [
        Query(pairs[i][0], pairs[i][1], sets.get_set(i, end))
        for i, end in ends
        if parent_pvalues[i] * pair_count < 1
    ]
    pvalues, indices = parent_pvalues.copy(), rows[parent_pvalues[rows] * pair_count < 1]
    np.maximum.at(pvalues, indices, tester.compute_pvalues(queries))
    return AdjacencyTests(parent_pvalues, pvalues)


class _LaggedTester:
    """Tests queries on the searched nodes, in a table with more lags.

    Its variables are the searched nodes, and then each of their names at each extra lag.
    """

    def __init__(
        self, series: TimeSeries, max_lag: int, time_basis: sp.csr_array, checked: CheckedDAG
    ) -> None:
        self.checked, self.pvalues = checked, dict[Query, float]()
        nodes: list[Any] = list(checked.fitted.standardized.names)
        self.lags = np.array([lag for _, lag in nodes])
        lengths = np.bincount(series.series)
        spare_count = int(np.median(lengths[lengths > max_lag])) - max_lag
        extra_count = min(math.ceil(max(spare_count - 2, 0) / _ROWS_PER_EXTRA_LAG), _MAX_EXTRA_LAGS)
        extra_lags = range(max_lag + 1, max_lag + 1 + extra_count)
        names = dict.fromkeys(name for name, _ in nodes)
        variables = nodes + [(name, lag) for name in names for lag in extra_lags]
        index = {variable: i for i, variable in enumerate(variables)}
        self.extra_lags = [[index[name, lag] for lag in extra_lags] for name, _ in nodes]
        self.table = table = series.shift_columns(max_lag + extra_count)
        self.columns = [table.index_by_name[variable] for variable in variables]
        covariates = series.list_lagged_covariates(table)
        self.covariate_columns = [table.index_by_name[c] for c in covariates if c in table]
        if table.is_missing is not None:
            _fill_missing_values(table, [*self.columns[: len(nodes)], *self.covariate_columns])
        is_used = series.times >= max_lag + extra_count
        terms = [series.series_indicators[:, is_used], time_basis[:, is_used]]
        self.terms = sp.vstack([*terms, table.indicators.T], format="csr")
        projector = build_projector(
            standardize_rows(table.rows.T[self.covariate_columns]), self.terms
        )
        self.rank, self.row_count = projector.rank, len(table.rows)
        self.residuals = projector.compute_residuals(standardize_rows(table.rows.T[self.columns]))
        self.residuals /= np.maximum(compute_rms(self.residuals), 1e-6)[:, None]
        self.omitted_parents = self._find_omitted_parents(checked.fitted)

    def compute_pvalues(self, queries: list[Query]) -> list[float]:
        """Return the p-value of each of `queries`, given the extra lags and the time terms too."""
        if new := [query for query in dict.fromkeys(queries) if query not in self.pvalues]:
            extended = list(map(self._extend_query, new))
            rank = self.rank
            if self.checked.is_gaussian and self.table.is_missing is None:
                pvalues = self._compute_gaussian_pvalues(extended)
            else:
                pvalues = compute_independence_pvalues(self._robust_rows, extended)
                # A series that spans two blocks has its terms fitted in both.
                terms_per_row = self.terms.nnz // self.row_count
                rank += (len(self._robust_rows.block_slices) - 1) * terms_per_row
            # Regressing on k terms of time biases a lagged correlation by about k / n (Nickell).
            bias = (self.lags[[query.u for query in new]] > 0) * rank / self.row_count**0.5
            pvalues = np.minimum(2 * ndtr(ndtri(pvalues / 2) + bias), 1)
            self.pvalues.update(zip(new, pvalues.tolist(), strict=True))
        return [self.pvalues[query] for query in queries]

    def _extend_query(self, query: Query) -> Query:
        u, v, members = query
        extra = [*self.extra_lags[u], *self.extra_lags[v]]
        extra += [*self.omitted_parents.get(u, ()), *self.omitted_parents.get(v, ())]
        return Query(u, v, (*members, *sorted(set(extra))))

    def _find_omitted_parents(self, fitted: FittedDAG) -> dict[int, list[int]]:
        """Return the extra lags of any variable that predict each node, given its parents."""
        node_count, omitted = len(self.lags), dict[int, list[int]]()
        if not len(candidates := self.residuals[node_count:]):
            return omitted
        threshold = chdtri(1, _OMITTED_PARENT_LEVEL / len(candidates)) / self.row_count
        products = self.residuals @ candidates.T / self.row_count
        for node in np.flatnonzero(self.lags == 0).tolist():
            raise_if_cancelled()
            selected, parents = omitted.setdefault(node, []), fitted.get_parents(node).tolist()
            for _ in range(_MAX_OMITTED_PARENTS):
                family = [*parents, *selected, node]
                gram = self.residuals[family] @ self.residuals[family].T / self.row_count
                factor = np.linalg.cholesky(gram + 1e-8 * np.eye(len(family)))
                loadings = np.linalg.solve(factor, products[family]) ** 2
                squares = loadings[-1] / np.maximum(1 - loadings[:-1].sum(axis=0), 1e-6)
                if squares.max() < threshold:
                    break
                selected.append(node_count + int(squares.argmax()))
        return omitted

    def _compute_gaussian_pvalues(self, queries: list[Query]) -> Array:
        squares, sizes = np.empty((2, len(queries)))
        for index, (u, v, members) in enumerate(queries):
            raise_if_cancelled()
            values, sizes[index] = self.residuals[[u, v, *members]], len(members)
            local_query = Query(0, 1, tuple(range(2, len(values))))
            correlation = values @ values.T / self.row_count
            squares[index] = compute_partial_correlation(correlation, local_query) ** 2
        return compute_t_pvalues(np.minimum(squares, 1), self.row_count - self.rank - 1 - sizes)

    @cached_property
    def _robust_rows(self) -> PreprocessedRows:
        searched = self.checked.rows
        assert searched is not None
        rows = _DetrendedRows(
            self.terms,
            self.table,
            self.columns,
            self.covariate_columns,
            center=True,
            is_normal=searched.is_normal,
            checks_autocorrelation=False,
        )
        if searched.curve_status is not None:
            rows.curve_status = np.pad(
                searched.curve_status, (0, len(self.columns) - len(self.lags))
            )
        return rows
