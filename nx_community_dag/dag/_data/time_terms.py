"""The covariates of time in a lagged DAG: a trend, seasons and an intercept for each series."""

import itertools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import chdtri

from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array, Node
from ..equivalence import collect_parents
from ..table import Table
from .factors import Factor
from .lags import MAX_LAGGED_CELLS, TimeSeries, build_projector
from .preprocessing import CHECK_LEVEL
from .projection import Projector
from .seasons import build_trend_and_seasons, count_trend_terms

_MAX_RANK_FRACTION = 0.75  # of the rows, that the terms in the equations may use


class TimeTerms(NamedTuple):
    """The trend and seasons that the tests include, and which terms the equations include."""

    basis: sp.csr_array  # (term, row)
    is_shared: bool = False  # whether `basis` has one indicator for each time, for all series
    detrended: bool = False
    series_intercepts: bool = False


@dataclass(frozen=True)
class _TermName:
    """The name of an added covariate."""

    description: str

    def __repr__(self) -> str:
        return f"<{self.description}>"


def select_time_terms(series: TimeSeries, max_lag: int, edges: list[Any]) -> TimeTerms:
    """Return the terms that any variable needs, given its parents among the lagged `edges`.

    The seasons' frequencies were selected, so their level is divided by the number of rows.
    """
    rows, names = np.flatnonzero(series.times >= max_lag), series.variables
    nodes = [(name, lag) for lag in range(max_lag + 1) for name in names]
    index = {node: i for i, node in enumerate(nodes)}
    parents = collect_parents(range(len(names)), ((index[u], index[v]) for u, v in edges))
    values = np.vstack([series.completed_values[:, rows - lag] for lag in range(max_lag + 1)])
    innovations = np.zeros(series.completed_values.shape)
    for child, members in parents.items():
        projector = Projector(values[sorted(members)])
        innovations[child, rows] = projector.compute_residuals(values[[child]])
    basis, is_shared = _build_basis(series, innovations)
    indicators = series.series_indicators[:, rows]
    terms = sp.vstack([indicators, basis[:, rows]], format="csr")
    log_variances, ranks = np.empty((3, len(names))), np.empty(3)
    for model, design in enumerate((sp.csr_array(np.ones((1, len(rows)))), indicators, terms)):
        projector = build_projector(values[:0], design)
        residuals, ranks[model] = projector.compute_residuals(values), projector.rank
        for child, members in parents.items():
            raise_if_cancelled()
            family = residuals[[*sorted(members), child]]
            factor = np.linalg.cholesky(family @ family.T + 1e-6 * np.eye(len(family)))
            log_variances[model, child] = 2 * np.log(factor[-1, -1])
    # Bartlett's scaling of the likelihood ratio
    degrees_of_freedom = (
        len(rows) - (ranks[1:] + ranks[:-1])[:, None] / 2 - list(map(len, parents.values()))
    )
    statistics = (-np.diff(log_variances, axis=0) * degrees_of_freedom).max(axis=1, initial=0)
    levels = CHECK_LEVEL / max(len(names), 1) / np.array([1, len(rows)])
    is_needed = statistics > chdtri(np.maximum(np.diff(ranks), 1), levels)
    series_intercepts, detrended = (
        is_needed & (ranks[1:] <= _MAX_RANK_FRACTION * len(rows))
    ).tolist()
    return TimeTerms(basis, is_shared, detrended, series_intercepts)


def _build_basis(series: TimeSeries, innovations: Array) -> tuple[sp.csr_array, bool]:
    """Return each series' trend and seasons or, if fewer, the times' indicators; and which."""
    lengths = np.bincount(series.series).tolist()
    if sum(max(count_trend_terms(length), 1) for length in lengths) >= max(lengths):
        return sp.eye_array(max(lengths), format="csr")[:, series.times], True
    bases = [
        build_trend_and_seasons(series.completed_values[:, start:stop], innovations[:, start:stop])
        for start, stop in itertools.pairwise([0, *itertools.accumulate(lengths)])
    ]
    return sp.block_diag(list(map(sp.csr_array, bases)), format="csr"), False


def add_time_terms(
    table: Table, series: TimeSeries, max_lag: int, selected: TimeTerms
) -> tuple[Table, list[Node]]:
    """Return `table` with the selected terms, and their names."""
    is_used, names = series.times >= max_lag, list[Node]()
    codes = {"series": series.series} if selected.series_intercepts else {}
    if selected.detrended and selected.is_shared:
        codes["time"] = series.times
    elif selected.detrended:
        terms = selected.basis[:, is_used]
        if terms.shape[0] * terms.shape[1] > MAX_LAGGED_CELLS:
            raise ValueError(
                f"the series need {terms.shape[0]:,} terms of trend and season in "
                f"{terms.shape[1]:,} rows, and the limit is {MAX_LAGGED_CELLS:,} values; remove "
                "each series' trend first, or pass fewer series"
            )
        names += [_TermName(f"trend or season {index}") for index in range(terms.shape[0])]
        is_missing = table.is_missing
        if is_missing is not None:
            is_missing = np.insert(is_missing, [-1] * len(names), False, axis=1)
        rows = np.hstack([table.rows, terms.T.toarray()])
        table = replace(table, names=(*table.names, *names), rows=rows, is_missing=is_missing)
    factors: dict[Node, Factor] = {}
    for description, values in codes.items():
        levels, used_codes = np.unique(values[is_used], return_inverse=True)
        factors[_TermName(description)] = Factor(used_codes, tuple(map(str, levels)))
    return replace(table, factors=table.factors | factors), [*names, *factors]
