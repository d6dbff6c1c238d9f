"""The coefficient of one variable in a regression, under alternative adjustment sets."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtr, stdtrit

from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array
from .._data.imputation import impute_table
from .._data.projection import Projector
from .._data.standardized import StandardizedData, get_table
from .._data.transforms import build_curve_basis, compute_rms, count_curve_terms, standardize_rows
from .sweep import SINGULAR

_IMPUTATION_COUNT = 10


class Coefficient(NamedTuple):
    estimate: float
    stderr: float
    degrees_of_freedom: float

    def compute_interval(self, level: float) -> tuple[float, float]:
        """Return the t interval with coverage `level`."""
        radius = float(stdtrit(self.degrees_of_freedom, (1 + level) / 2)) * self.stderr
        return self.estimate - radius, self.estimate + radius

    def compute_pvalue(self) -> float:
        """Return the two-sided p-value of the t test that the coefficient is 0."""
        if not self.estimate:
            return 1.0
        return float(2 * stdtr(self.degrees_of_freedom, -abs(self.estimate) / self.stderr))


class AdjustedRegression:
    """Regressions of the column `target` on the column `source` and varying sets of others."""

    def __init__(
        self, standardized: StandardizedData, source: int, target: int, downstream: list[int]
    ) -> None:
        """`downstream` are the target and the possible mediators."""
        self.standardized, self.pair, self.downstream = standardized, [source, target], downstream
        self.completions = [standardized]
        if (table := standardized.table) is not None and table.is_missing is not None:
            self.completions += [
                replace(standardized, table=impute_table(table, seed))
                for seed in range(1, _IMPUTATION_COUNT)
            ]

    def fit_coefficient(self, adjusted: Sequence[int], *, uses_curves: bool = False) -> Coefficient:
        """Return the coefficient, pooled over the imputations of any missing values."""
        fits = [self._fit_completion(data, adjusted, uses_curves) for data in self.completions]
        if len(fits) == 1:
            return fits[0]
        estimates, stderrs, fit_degrees_of_freedom = np.array(fits).T
        # Rubin's rule, with the variance between stochastic EM chains doubled: they omit at most
        # half of that between proper imputations.
        between = (2 + 1 / len(fits)) * estimates.var(ddof=1)
        variance = np.mean(stderrs**2) + between
        degrees_of_freedom = 1 / (
            1 / fit_degrees_of_freedom.min() + (between / variance) ** 2 / (len(fits) - 1)
        )
        return Coefficient(float(estimates.mean()), math.sqrt(variance), float(degrees_of_freedom))

    def _fit_completion(
        self, data: StandardizedData, adjusted: Sequence[int], uses_curves: bool
    ) -> Coefficient:
        """Return the coefficient, with the larger of its classical and sandwich standard errors."""
        if data.table is None:
            indices = [*self.pair, *adjusted]
            matrix = data.correlation[np.ix_(indices, indices)].copy()
            _sweep_columns(matrix, range(2, len(indices)))
            degrees_of_freedom = data.degrees_of_freedom - len(adjusted) - 1
            return _make_coefficient(
                matrix[:2, :2], data.std[self.pair], degrees_of_freedom, None, False
            )
        residuals, degrees_of_freedom = self._compute_residuals(data, adjusted, uses_curves)
        scales = data.std[self.pair]
        residuals /= scales[:, None]
        covariance = residuals @ residuals.T / residuals.shape[1]
        return _make_coefficient(
            covariance, scales, degrees_of_freedom, residuals, data.checks_autocorrelation
        )

    def _compute_residuals(
        self, data: StandardizedData, adjusted: Sequence[int], uses_curves: bool
    ) -> tuple[Array, int]:
        """Return the (2, n) residuals of the source and target, and the degrees of freedom."""
        table, rows = get_table(data, "total_effect"), self.standardized.preprocessed
        assert rows is not None
        kept = np.ones(len(table.rows), np.bool_)
        if rows.kinds.is_intervened is not None:
            # Setting the target, or a possible mediator, changes the effect in those rows.
            kept = ~rows.kinds.is_intervened[self.downstream].any(axis=0)
        values = table.rows.T[rows.columns[[*self.pair, *adjusted]]][:, kept]
        if not kept.any():
            return np.zeros((2, 1)), 0
        terms = [values[2:][~rows.kinds.is_nominal[list(adjusted)]]]
        terms.append(
            table.rows.T[[c for c in data.covariate_columns if c < len(table.names)]][:, kept]
        )
        for node, column in zip(adjusted, values[2:], strict=True):
            if rows.kinds.is_nominal[node]:
                terms.append(column == np.unique(column)[:, None])
            elif uses_curves and rows.layout.has_terms[node]:
                terms.append(build_curve_basis(column, count_curve_terms(len(column))))
        design = np.vstack(terms)
        design = standardize_rows(design) if data.center else design / compute_rms(design)[:, None]
        indicators = csr_array(table.indicators[kept].T) if table.factors else None
        projector = Projector(
            np.vstack([np.ones((int(data.center), design.shape[1])), design]), indicators
        )
        responses = values[:2] - values[:2].mean(axis=1, keepdims=True) * data.center
        return projector.compute_residuals(responses), design.shape[1] - projector.rank - 1

    def find_extreme_sets(
        self, fixed: Sequence[int], optional: Sequence[int], level: float
    ) -> list[list[int]]:
        """Return `fixed` with the subsets of `optional` that extend the interval furthest.

        Each bound is optimised by adding or dropping one column at a time, from none and from all.
        """
        columns = [*self.pair, *optional, *fixed]
        matrix = self.standardized.correlation[np.ix_(columns, columns)]
        count = 2 + len(optional)
        _sweep_columns(matrix, range(count, len(columns)))
        empty = matrix[:count, :count]
        full = _sweep_columns(empty.copy(), range(2, count))
        degrees_of_freedom = self.standardized.degrees_of_freedom - len(fixed) - 1
        sets = []
        for start in (empty, full) if len(optional) < degrees_of_freedom / 2 else (empty,):
            for sign in (-1, 1):
                swept = _maximize_bound(start.copy(), sign, degrees_of_freedom, level)
                sets.append([*fixed, *np.asarray(optional, int)[swept].tolist()])
        return sets


def _make_coefficient(
    covariance: Array,
    scales: Array,
    degrees_of_freedom: int,
    residuals: Array | None,
    allows_serial: bool,
) -> Coefficient:
    """Regress the second of two variables on the first. `scales` convert them to their units."""
    if degrees_of_freedom < 1 or covariance[0, 0] < SINGULAR:
        return Coefficient(0.0, math.inf, 1)
    slope, inflation = covariance[0, 1] / covariance[0, 0], 1.0
    variance = max(covariance[1, 1] / covariance[0, 0] - slope**2, SINGULAR) / degrees_of_freedom
    if residuals is not None:
        x, y = residuals
        scores = x * (y - slope * x) / (x @ x)
        variance = max(variance, scores @ scores * len(x) / degrees_of_freedom)
        inflation = _compute_serial_inflation(scores) if allows_serial else 1.0
    scale = scales[1] / scales[0]
    stderr = math.sqrt(variance * inflation) * scale
    return Coefficient(float(slope * scale), float(stderr), max(degrees_of_freedom / inflation, 1))


def compute_t_statistics(
    standardized: StandardizedData, regressors: Sequence[int], target: int
) -> Array:
    """Return the absolute t statistic of each of `regressors` in the regression of `target`."""
    columns = [*regressors, target]
    matrix = standardized.correlation[np.ix_(columns, columns)]
    _sweep_columns(matrix, range(len(regressors)))
    degrees_of_freedom = max(standardized.degrees_of_freedom - len(regressors), 0)
    variances = np.maximum(-matrix.diagonal()[:-1] * matrix[-1, -1], SINGULAR)
    return np.asarray(np.abs(matrix[-1, :-1]) * np.sqrt(degrees_of_freedom / variances))


def _compute_serial_inflation(scores: Array) -> float:
    """Return the variance of the sum of AR(1) `scores` over that of independent ones."""
    autocorrelation = scores[1:] @ scores[:-1] / max(scores @ scores, np.finfo(float).tiny)
    if autocorrelation < 2 / math.sqrt(len(scores)):  # within two standard errors of 0
        return 1.0
    return float((1 + autocorrelation) / (1 - autocorrelation))


def _sweep_columns(matrix: Array, pivots: Iterable[int]) -> Array:
    """Add or drop each of `pivots` as a regressor, in place. Its diagonal is negative if added."""
    for pivot in pivots:
        raise_if_cancelled()
        if abs(diagonal := matrix[pivot, pivot]) > SINGULAR:
            row = matrix[pivot].copy()
            matrix -= np.outer(row, row / diagonal)
            matrix[pivot] = matrix[:, pivot] = row / abs(diagonal)
            matrix[pivot, pivot] = -1 / diagonal
    return matrix


def _maximize_bound(matrix: Array, sign: int, degrees_of_freedom: int, level: float) -> Array:
    """Sweep greedily to maximise ``sign * estimate + radius``; return the mask of regressors."""
    best_bound, quantile = -math.inf, stdtrit(max(degrees_of_freedom, 1), (1 + level) / 2)
    while True:
        # Entry 0 stands for no change, and entry j + 1 for sweeping column j + 2.
        diagonal = matrix.diagonal()[2:]
        inverse = np.append(0, 1 / np.where(np.abs(diagonal) > SINGULAR, diagonal, np.inf))
        x, y = matrix[0, 1:], matrix[1, 1:]
        source_variance = np.maximum(matrix[0, 0] - x * x * inverse, SINGULAR)
        slope = (matrix[0, 1] - x * y * inverse) / source_variance
        variance = np.maximum((matrix[1, 1] - y * y * inverse) / source_variance - slope**2, 0)
        bounds = sign * slope + quantile * np.sqrt(variance / max(degrees_of_freedom, 1))
        bounds[1:][
            (diagonal > 0) & (np.count_nonzero(diagonal < 0) >= degrees_of_freedom / 2)
        ] = -np.inf
        best = int(bounds.argmax())
        if best == 0 or bounds[best] <= best_bound + 1e-9:
            return np.asarray(diagonal < 0)
        best_bound = bounds[best]
        _sweep_columns(matrix, [best + 1])
