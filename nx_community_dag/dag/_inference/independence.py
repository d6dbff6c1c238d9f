"""The test of conditional independence that every p-value on non-Gaussian data comes from.

It is a generalised covariance measure. Both variables, on the scale that the search reads, are
regressed on an additive smooth basis of the conditioning set and the covariates. Their bounded
residuals are correlated, and the p-value is the larger of two: from the t distribution, and from
the sign-flip distribution of the residuals' products, which allows for heavy tails and for a
variance that differs between rows. Two serially dependent variables are tested given a trend,
seasons and lags. If the row order may be that of an omitted sort key, which could be a collider,
they must also be dependent without those.

Rows with an outlier or a missing value in any variable of a query are left out, as are those that
intervene on an endpoint. That selects on each variable separately, which preserves conditional
independence.

A nominal or curved endpoint is tested by the best of its terms, with Bonferroni's correction. If
the conditioning set has an ordinal variable, the latent normal variables must be dependent too. A
query with only categorical variables is tested in their contingency table.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import vstack
from scipy.special import ndtr

from ...runtime.parallel import map_threads, raise_if_cancelled, split_range
from ...runtime.types import Array
from .._data.ordinal import LINEAR_COEFFICIENTS, compute_hermite_coefficients, compute_latent_score
from .._data.preprocessing import PreprocessedRows, RowBlock
from .._data.projection import Projector
from .._data.transforms import (
    build_smooth_basis,
    clip_residuals,
    compute_rms,
    count_smooth_terms,
    standardize_rows,
)
from .contingency import compute_contingency_pvalue

_CURVE_COMPONENTS = (
    0,
    2,
    6,
    7,
    8,
)  # the linear term, the square, and cosines that are not monotone
_MAX_LAGS = 3
_ROWS_PER_LAG = 50
_MIN_RESIDUAL_VARIANCE = 1e-12
_NEWTON_STEPS = 4
_DECISIVE_SCORE = 12.0  # a p-value of 4e-33, which needs no further blocks of rows
_CACHED_CELLS = 1 << 23


class Query(NamedTuple):
    """The null hypothesis that `u` and `v` are independent given `conditioning_set`.

    All are indices of distinct variables.
    """

    u: int
    v: int
    conditioning_set: tuple[int, ...]


class _Components(NamedTuple):
    """The tested terms of a query's endpoints, and how many pairs they were selected from."""

    u_term: int
    v_term: int
    pair_count: int


def compute_independence_pvalues(
    rows: PreprocessedRows, queries: Sequence[Query], max_block_count: int | None = None
) -> Array:
    """Return the p-value of each of `queries`. It is 1 where too few rows remain to test.

    A regression reads at most `max_block_count` blocks of rows.
    """
    pvalues, level_counts = np.empty(len(queries)), rows.kinds.level_counts
    variables = [[query.u, query.v, *query.conditioning_set] for query in queries]
    is_categorical = np.array([level_counts[indices].all() for indices in variables], np.bool_)
    is_categorical &= rows.uses_tables
    for index in np.flatnonzero(is_categorical):
        raise_if_cancelled()
        codes = rows.codes[variables[index]]
        if rows.kinds.is_missing is not None:
            codes = codes[:, ~rows.kinds.is_missing[variables[index]].any(axis=0)]
        pvalues[index] = compute_contingency_pvalue(codes, level_counts[variables[index]])
    others = [queries[index] for index in np.flatnonzero(~is_categorical).tolist()]
    pvalues[~is_categorical] = _test_by_regression(rows, others, max_block_count)
    return pvalues


def _test_by_regression(
    rows: PreprocessedRows, queries: Sequence[Query], max_block_count: int | None
) -> Array:
    """Combine the scores of the blocks of rows by Stouffer's method."""
    components: dict[Query, _Components] = {}
    sums = np.zeros((len(queries), 2, 3))  # (query, with or without time, null distribution)
    scores, pending = np.zeros(len(queries)), np.arange(len(queries))
    may_be_sorted = rows.is_serial.any() and rows.may_be_sorted
    for index in range(len(rows.block_slices[:max_block_count])):
        if not pending.size:
            break
        block = rows.load_block(index)
        static = _AdditiveRegression(rows, block, 0, components)
        lag_count = min(_MAX_LAGS, max(block.row_count // _ROWS_PER_LAG, 1))
        dynamic = static
        if rows.is_serial.any():
            dynamic = _AdditiveRegression(rows, block, lag_count, components)

        def add_scores(
            indices: Array,
            static: _AdditiveRegression = static,
            dynamic: _AdditiveRegression = dynamic,
        ) -> None:
            for query_index in indices.tolist():
                raise_if_cancelled()
                query = queries[query_index]
                is_serial = rows.is_serial_pair(query.u, query.v)
                scores = (dynamic if is_serial else static).compute_scores(query)
                if is_serial and may_be_sorted:
                    scores = np.array([scores, static.compute_scores(query)])
                sums[query_index] += scores

        # Short columns spend their time in the interpreter, where threads only compete.
        chunks = split_range(len(pending), block.row_count * (block.row_count > 2_000))
        map_threads(add_scores, [pending[chunk] for chunk in chunks])
        scores[pending] = np.abs(sums[pending]).min(axis=(1, 2)) / math.sqrt(index + 1)
        pending = pending[scores[pending] < _DECISIVE_SCORE]
    counts = [components[query].pair_count if query in components else 1 for query in queries]
    return np.asarray(np.minimum(2 * ndtr(-scores) * counts, 1))


class _AdditiveRegression:
    """The regressions of one block of rows. With lags they include its trend and seasons too."""

    def __init__(
        self,
        rows: PreprocessedRows,
        block: RowBlock,
        lag_count: int,
        components: dict[Query, _Components],
    ) -> None:
        self.rows, self.block, self.lag_count, self.components = rows, block, lag_count, components
        self.fixed_projector = projector = _build_fixed_projector(block, lag_count)
        term_count = max(count_smooth_terms(block.row_count, 1), 1)
        build = functools.partial(_build_terms, rows, block, projector, term_count, lag_count)
        cell_count = block.row_count * (1 + term_count + lag_count)
        cache = functools.lru_cache(_CACHED_CELLS // cell_count)
        self.get_terms = cache(build)
        # A bound method would form a cycle, and keep the caches alive until a garbage collection.
        self.get_adjusted_terms = cache(
            functools.partial(_build_adjusted_terms, self.get_terms, projector, term_count)
        )

    def compute_scores(self, query: Query) -> Array:
        """Return the signed standard normal scores of the t, sign-flip and latent tests."""
        variables = [query.u, query.v, *query.conditioning_set]
        terms, lags, hermite = zip(*map(self.get_terms, variables), strict=True)
        kept = self._select_rows(variables)
        available_count = int(np.count_nonzero(kept)) - self.fixed_projector.rank
        # A curve of one endpoint is not additive in covariates and factors, so the other's
        # regression must hold whether a variable acts with or without their effect on it.
        status, level_counts = self.rows.curve_status, self.rows.kinds.level_counts
        is_curved = status is not None and (status[query.u, query.v] or status[query.v, query.u])
        is_curved = is_curved and level_counts[variables[:2]].max() <= 2
        factors = tuple(w for w in query.conditioning_set if level_counts[w])
        adjusted = [w for w in query.conditioning_set if not level_counts[w]]
        if not (is_curved and (factors or self.fixed_projector.rank > 1)):
            adjusted = []
        term_count = 1 + count_smooth_terms(available_count, len(variables) - 2 + len(adjusted))
        is_nominal = self.rows.kinds.level_counts[variables] > 2
        regressors = [
            t if nominal else t[:term_count] for t, nominal in zip(terms, is_nominal, strict=True)
        ]
        regressors += [self.get_adjusted_terms(w, factors)[: term_count - 1] for w in adjusted]
        design = np.vstack([kept, *regressors[2:], *lags])
        design *= kept
        projector = Projector(design)
        degrees_of_freedom = available_count - projector.rank  # of the t test
        if degrees_of_freedom < 1:
            return np.zeros(3)
        if query not in self.components:
            self.components[query] = self._select_components(query, terms, projector, kept)
        u_term, v_term, _ = self.components[query]
        responses = np.array([terms[0][u_term], terms[1][v_term]]) * kept
        residuals = projector.compute_residuals(responses)
        bounded = self.fixed_projector.compute_residuals(clip_residuals(residuals)) * kept
        residuals = projector.compute_residuals(bounded)
        shrinkage = (1 - projector.compute_leverages()) * available_count / kept.sum()
        scores = _compute_covariance_scores(residuals, shrinkage, degrees_of_freedom)
        if self.lag_count or not self.rows.kinds.is_ordinal[variables[2:]].any():
            return np.append(scores, scores[0])
        linear = [
            t if nominal else t[:1] for t, nominal in zip(terms[2:], is_nominal[2:], strict=True)
        ]
        coefficients = [hermite[0][u_term], hermite[1][v_term]]
        coefficients += [
            row for h, t in zip(hermite[2:], linear, strict=True) for row in h[: len(t)]
        ]
        columns = standardize_rows(np.vstack([responses, *linear])[:, kept])
        return np.append(scores, compute_latent_score(columns, np.array(coefficients)))

    def _select_components(
        self, query: Query, terms: Sequence[Array], projector: Projector, kept: Array
    ) -> _Components:
        """Return the most dependent pair of an indicator or a smooth term of each endpoint."""
        status, indices = self.rows.curve_status, []
        for node, other, node_terms in ((query.u, query.v, terms[0]), (query.v, query.u, terms[1])):
            if self.rows.kinds.level_counts[node] > 2:
                indices.append(list(range(len(node_terms))))
            elif status is not None and status[other, node]:
                indices.append([index for index in _CURVE_COMPONENTS if index < len(node_terms)])
            else:
                indices.append([0])
        if (count := len(indices[0]) * len(indices[1])) == 1:
            return _Components(0, 0, 1)
        first, second = (
            clip_residuals(projector.compute_residuals(node_terms[selected] * kept))
            for node_terms, selected in zip(terms, indices, strict=False)
        )
        squares = (first @ second.T) ** 2 / (first**2 @ second.T**2 + _MIN_RESIDUAL_VARIANCE)
        row, column = np.unravel_index(squares.argmax(), squares.shape)
        return _Components(indices[0][row], indices[1][column], count)

    def _select_rows(self, variables: list[int]) -> Array:
        """Return whether each row, with its lags, is usable for the query on `variables`."""
        is_valid = ~self.block.is_excluded[variables].any(axis=0)
        if self.block.is_intervened is not None:
            is_valid &= ~self.block.is_intervened[variables[:2]].any(axis=0)
        kept = is_valid.copy()
        kept[: self.lag_count] = False
        for lag in range(1, self.lag_count + 1):
            kept[lag:] &= is_valid[:-lag]
        return np.asarray(kept)


def _build_fixed_projector(block: RowBlock, lag_count: int) -> Projector:
    """Return the regression that every query includes: on covariates and, with lags, on time."""
    covariates, indicators = standardize_rows(block.covariates), block.indicators
    row_count = block.row_count
    covariate_count = len(covariates) + (0 if indicators is None else indicators.shape[0])
    term_count = count_smooth_terms(row_count - covariate_count, len(covariates))
    design = [np.ones((1, row_count)), covariates]
    design += [build_smooth_basis(values, term_count) for values in covariates]
    if lag_count:
        covariate_lag_count = min(lag_count, row_count // (10 * covariate_count + 1))
        times = _get_lagged_times(row_count, covariate_lag_count)
        design += [block.time_basis, covariates[:, times].reshape(-1, row_count)]
        if indicators is not None:
            indicators = vstack([indicators, *(indicators[:, row] for row in times)], format="csr")
    return Projector(np.vstack(design), indicators)


def _build_terms(
    rows: PreprocessedRows,
    block: RowBlock,
    fixed_projector: Projector,
    term_count: int,
    lag_count: int,
    variable: int,
) -> tuple[Array, Array, Array]:
    """Return the terms of `variable`, its lags, and the terms' Hermite coefficients.

    The terms are its indicators, or a smooth basis that starts with its search scale. Terms and
    lags are residuals on `fixed_projector`, in units of their standard deviation there.
    """
    values = block.values[variable]
    if level_count := rows.kinds.level_counts[variable]:
        is_level = values == np.arange(level_count)[:, None] if level_count > 2 else values[None]
        lagged = terms = standardize_rows(is_level.astype(float))
    else:
        terms = np.vstack([standardize_rows(values[None]), build_smooth_basis(values, term_count)])
        if rows.uses_scores:
            terms[:2] = terms[[1, 0]]
        lagged = terms[:1]
    hermite = np.tile(LINEAR_COEFFICIENTS, (len(terms), 1))
    if rows.kinds.is_ordinal[variable]:
        hermite[0] = compute_hermite_coefficients(terms[0])
    lags = lagged[:, _get_lagged_times(len(values), lag_count)].reshape(-1, len(values))
    residuals = fixed_projector.compute_residuals(np.vstack([terms, lags]))
    rms = compute_rms(residuals)[:, None]
    residuals *= (rms**2 > _MIN_RESIDUAL_VARIANCE) / rms
    return residuals[: len(terms)], residuals[len(terms) :], hermite


def _build_adjusted_terms(
    get_terms: Callable[[int], tuple[Array, ...]],
    fixed_projector: Projector,
    term_count: int,
    variable: int,
    factors: tuple[int, ...],
) -> Array:
    """Return a smooth basis of the residual of `variable` on the covariates and `factors`."""
    values = get_terms(variable)[0][:1]
    if factors:
        indicators = np.vstack([get_terms(factor)[0] for factor in factors])
        values = Projector(indicators).compute_residuals(values)
    return fixed_projector.compute_residuals(build_smooth_basis(values[0], term_count))


def _get_lagged_times(row_count: int, lag_count: int) -> Array:
    """Return the (lag, row) indices at lags 1 to `lag_count`. Row 0 stands in for earlier ones."""
    return np.asarray(np.arange(row_count) - np.arange(1, lag_count + 1)[:, None]).clip(0)


def _compute_covariance_scores(
    residuals: Array, shrinkage: Array, degrees_of_freedom: int
) -> Array:
    """Return the t score and the sign-flip score of the covariance of the (2, n) `residuals`.

    `shrinkage` is one minus each row's leverage, by which its product understates the variance.
    """
    row_count, products = residuals.shape[1], residuals[0] * residuals[1]
    variances = np.vecdot(residuals, residuals) / row_count
    if variances.min() < _MIN_RESIDUAL_VARIANCE or not products.any():
        return np.zeros(2)
    correlation = products.sum() / row_count / math.sqrt(variances[0] * variances[1])
    variance_ratio = products @ products / (products @ (products / np.maximum(shrinkage, 0.01)))
    squares = [
        -(degrees_of_freedom - 0.5) * math.log1p(-min(correlation**2, 1 - 1e-15)),
        2 * _compute_sign_flip_exponent(products) * variance_ratio,
    ]
    return np.asarray(np.copysign(np.sqrt(squares), correlation))


def _compute_sign_flip_exponent(products: Array) -> float:
    """Return ``max_t [t s - K(t)]``, the saddlepoint exponent of the sum `s` of `products`.

    `K` is the cumulant generating function of that sum under random signs. Newton's method rises
    to the maximum from below, so stopping early errs towards a larger p-value.
    """
    total, magnitudes, squares = abs(products.sum()), np.abs(products), products**2
    tilt = total / squares.sum()
    for _ in range(_NEWTON_STEPS):
        means = np.tanh(tilt * magnitudes)
        if (gradient := total - magnitudes @ means) <= 1e-3 * total:
            break
        tilt += gradient / (squares @ (1 - means**2))
    arguments = tilt * magnitudes
    cumulant = (arguments + np.log1p(np.exp(-2 * arguments))).sum() - len(products) * math.log(2)
    return max(float(tilt * total - cumulant), 0.0)
