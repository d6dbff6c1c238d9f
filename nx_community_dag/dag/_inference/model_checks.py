"""Checks of each node's equation: linearity, independence of noise and parents, and normality.

The first two are smooth tests on cubic polynomials of a parent's ranks and of the bounded residual,
so they hold for any noise distribution.
"""

import copy
import functools
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc, gammaincc, ndtri

from ...runtime.parallel import map_threads, split_range
from ...runtime.types import Array
from .._data.normality import compute_normality_pvalues
from .._data.preprocessing import CHECK_LEVEL, LOCAL_LEVEL, PreprocessedRows
from .._data.standardized import StandardizedData
from .._data.transforms import compute_ranks, compute_rms, standardize_rows
from .._model.fitted import FittedDAG

_MAX_BLOCKS = 10  # 100,000 rows detect a misfit of 0.05% of the variance
_MAX_POOLED_COUNT = 200  # more p-values would detect the error of their own approximations
_HUBER_ITERATIONS = 4
_MIN_ROW_COUNT = 20


class ModelChecks(NamedTuple):
    """The p-values of each node's checks. Those about parents are NaN for a node without any."""

    linearity: Array
    noise_independence: Array
    normality: Array

    def rejects_gaussian_model(self) -> bool:
        """Return whether any check fails."""
        return any(_fails_check(pvalues, CHECK_LEVEL / len(self)) for pvalues in self)

    def find_dependent_noise(self) -> Array:
        """Return whether each node's noise depends on its parents."""
        is_suspect = _fails_check(self.noise_independence, CHECK_LEVEL)
        return np.asarray(self.noise_independence < (LOCAL_LEVEL if is_suspect else CHECK_LEVEL))


def _fails_check(pvalues: Array, level: float) -> bool:
    """Return whether a check fails at one node (Bonferroni) or across the nodes (Fisher)."""
    if not len(pvalues := pvalues[~np.isnan(pvalues)]):
        return False
    if pvalues.min() * len(pvalues) < level:
        return True
    count = min(len(pvalues), _MAX_POOLED_COUNT)
    return bool(gammaincc(count, -count * np.log(pvalues).mean()) < level)


class CheckedDAG:
    """A DAG fitted to the search values of a table, with the checks that its rows allow."""

    def __init__(self, standardized: StandardizedData, fitted: FittedDAG) -> None:
        self.fitted, self.rows = fitted.refit(standardized.search_data), standardized.preprocessed

    def replace_fit(self, fitted: FittedDAG) -> CheckedDAG:
        """Return other edges on the same rows, with the checks that have already run."""
        checked = copy.copy(self)
        checked.fitted = fitted.refit(self.fitted.standardized)
        return checked

    @functools.cached_property
    def checks(self) -> ModelChecks | None:
        """The checks of every node, or None without rows."""
        if self.rows is None:
            return None
        return check_equations(self.fitted, self.rows)

    @functools.cached_property
    def is_gaussian(self) -> bool:
        """Whether nothing contradicts the linear Gaussian model, so that its exact tests apply."""
        if self.rows is not None and (self.rows.needs_blocks or self.rows.kinds.is_ordinal.any()):
            return False
        return self.status != "failed"

    @functools.cached_property
    def status(self) -> str:
        """The graph attribute ``model_checks``."""
        if self.rows is not None and self.rows.is_transformed:
            return "failed"
        if self.checks is None:
            return "unavailable"
        return "failed" if self.checks.rejects_gaussian_model() else "passed"

    def supports_direction(self, edges: Array) -> Array:
        """Return whether the data may orient each of the (2, m) `edges`.

        That needs the child's noise to be independent of its parents, and no near-copy of an
        endpoint, to which the edge might belong instead.
        """
        is_supported = ~self.fitted.standardized.has_near_copy[edges].any(axis=0)
        if self.checks is not None:
            is_supported &= ~self.checks.find_dependent_noise()[edges[1]]
        return np.asarray(is_supported)


def compute_residuals(fitted: FittedDAG, values: Array, nodes: slice = slice(None)) -> Array:
    """Return the residuals of `nodes` for these (p, n) `values`, which are in the data's units."""
    p = len(values)
    start, stop, _ = nodes.indices(p)
    indptr = np.searchsorted(fitted.children, np.arange(start, stop + 1))
    edges = slice(indptr[0], indptr[-1])
    arrays = fitted.weights[edges], fitted.parents[edges], indptr - indptr[0]
    return np.asarray(values[nodes] - csr_array(arrays, shape=(stop - start, p)) @ values)


def compute_block_residuals(fitted: FittedDAG, rows: PreprocessedRows) -> Array:
    """Return the (p, n) residuals of the checked rows; for a nominal node, of its first indicator.

    A row that intervenes on a node takes another row's residual, which is independent of it.
    """
    assert fitted.blocks is not None
    stds, row_set, layout = fitted.blocks.stds, fitted.blocks.row_set, rows.layout
    errors = np.zeros((len(row_set), stds.shape[1]))
    for node, (regressors, responses, coefficients) in enumerate(fitted.families):
        scales = stds[row_set[node]]
        errors[node, responses[0]] = 1
        errors[node, regressors] = -coefficients[:, 0] * scales[responses[0]] / scales[regressors]
    parts, rng, sparse_errors = [], np.random.default_rng(0), csr_array(errors)
    for index in range(min(len(rows.block_slices), _MAX_BLOCKS)):
        block = rows.load_block(index)
        parts.append(sparse_errors @ block.compute_search_values(rows.uses_scores, layout)[0])
        if block.is_intervened is not None:
            for residuals, is_set in zip(parts[-1], block.is_intervened, strict=True):
                if is_set.any() and not is_set.all():
                    residuals[is_set] = rng.choice(residuals[~is_set], np.count_nonzero(is_set))
    return np.hstack(parts)


def _find_saturated_nodes(fitted: FittedDAG) -> Array:
    """Return whether each node's model is a contingency table, which assumes nothing."""
    if fitted.blocks is None:
        return np.zeros(len(fitted.rss), np.bool_)
    is_saturated = fitted.blocks.code_index >= 0
    is_saturated[fitted.children[~is_saturated[fitted.parents]]] = False
    return np.asarray(is_saturated)


def check_equations(fitted: FittedDAG, rows: PreprocessedRows) -> ModelChecks:
    """Check the equations of `fitted` on the search values of `rows`.

    A row in which a parent is an outlier does not count towards linearity or independence.
    """
    is_saturated = _find_saturated_nodes(fitted)
    if is_saturated.all():
        return ModelChecks(*np.full((3, len(is_saturated)), np.nan))
    block_count = min(len(rows.block_slices), _MAX_BLOCKS)
    blocks = [values for values, _ in rows.load_search_values(range(block_count))]
    values = np.hstack(blocks) if block_count > 1 else np.ascontiguousarray(blocks[0])
    is_outlier, projector = rows.load_row_flags(block_count)
    block_residuals = None if fitted.blocks is None else compute_block_residuals(fitted, rows)
    (p, row_count), parents, children = values.shape, fitted.parents, fitted.children
    is_kept = None
    if not (rows.is_normal and rows.center) or fitted.blocks is not None:
        adjacency = csr_array((np.ones(len(parents), np.bool_), (children, parents)), shape=(p, p))
        is_kept = ~(adjacency @ is_outlier)

    def summarize_nodes(chunk: slice) -> tuple[Array, _Polynomials, _Polynomials]:
        residuals = _standardize(
            compute_residuals(fitted, values, chunk)
            if block_residuals is None
            else block_residuals[chunk]
        )
        columns, squares = _standardize(values[chunk].copy()), residuals * residuals
        moments = np.array([np.vecdot(squares, residuals), np.vecdot(squares, squares)])
        if is_kept is None:
            return moments, _build_normal_polynomials(residuals), _build_normal_polynomials(columns)
        for index, node in enumerate(range(chunk.start, chunk.stop)):
            if len(regressors := values[fitted.get_parents(node)]) and not is_saturated[node]:
                residuals[index] = _refit_robustly(residuals[index], regressors, is_kept[node])
        return moments, _build_noise_polynomials(residuals), _build_rank_polynomials(columns)

    summaries = map_threads(summarize_nodes, split_range(p, row_count, max_chunks=p))
    moments, *sides = zip(*summaries, strict=True)
    noise, causes = (_Polynomials(*map(np.concatenate, zip(*side, strict=True))) for side in sides)

    def correlate_edges(chunk: slice) -> Array:
        noise_powers = _compute_powers(noise.positions[children[chunk]])
        if is_kept is not None:
            noise_powers *= is_kept[children[chunk], None]
            if projector.rank > 1:  # under heavy tails, errors of covariate weights are large
                flat = projector.compute_residuals(noise_powers.reshape(-1, row_count))
                noise_powers = flat.reshape(noise_powers.shape)
        return np.asarray(_compute_powers(causes.positions[parents[chunk]]) @ noise_powers.mT)

    chunks = split_range(len(parents), 4 * row_count, max_chunks=len(parents))
    products = np.concatenate(map_threads(correlate_edges, chunks)) / np.sqrt(row_count)
    scores = causes.coefficients[parents] @ products @ noise.coefficients[children].mT
    linearity, independence = _test_scores(
        scores * (row_count >= _MIN_ROW_COUNT),
        causes.slopes[parents],
        noise.slopes[children],
        causes.coefficients.any(axis=2).sum(axis=1)[parents],
        noise.coefficients.any(axis=2).sum(axis=1)[children],
    )
    skewness, kurtosis = np.hstack(moments).astype(float) / row_count
    pvalues = [
        _combine_by_node(linearity, children, p),
        _combine_by_node(independence, children, p),
        compute_normality_pvalues(skewness, kurtosis - 3, row_count),
    ]
    return ModelChecks(*np.where(is_saturated, np.nan, pvalues))


class _Polynomials(NamedTuple):
    """The orthonormal polynomials of degrees 1 to 3 in each of k bounded variables."""

    positions: Array  # (k, n) values, mapped monotonically to the interval from -1 to 1
    coefficients: Array  # (k, degree, power)
    slopes: Array  # (k, degree) response of a polynomial's mean to an error in a regression weight


def _standardize(values: Array) -> Array:
    """Return the rows of `values`, which is overwritten, in standard units as float32."""
    values -= values.mean(axis=1, keepdims=True)
    values *= 1 / compute_rms(values)[:, None]
    return values.astype(np.float32)


def _build_rank_polynomials(values: Array) -> _Polynomials:
    count = values.shape[1]
    positions = (compute_ranks(values) - (count - 1)).astype(np.float32) / count
    powers = _compute_powers(positions)
    coefficients = _orthonormalize_powers(powers)
    return _Polynomials(positions, coefficients, np.matvec(coefficients, np.matvec(powers, values)))


def _build_noise_polynomials(residuals: Array) -> _Polynomials:
    """Bound `residuals` smoothly: ranks would break their ties by the error of the weights."""
    centered = residuals - np.median(residuals, axis=1, keepdims=True)
    positions = _bound_smoothly(centered / (np.abs(centered).mean(axis=1, keepdims=True) + 1e-9))
    powers = _compute_powers(positions)
    coefficients = _orthonormalize_powers(powers)
    # The mean derivative of each power under a shift of the residuals.
    derivatives = np.matvec(powers, np.maximum(1 - powers[:, 2], 0) ** 1.5)
    shifts = np.roll(derivatives, 1, axis=1) * np.arange(4)
    return _Polynomials(positions, coefficients, np.matvec(coefficients, shifts))


def _build_normal_polynomials(values: Array) -> _Polynomials:
    """Use the population coefficients for standard normal `values`, which avoids a sort."""
    coefficients, slopes = (array.repeat(len(values), axis=0) for array in _get_normal_constants())
    return _Polynomials(_bound_smoothly(values), coefficients, slopes)


def _bound_smoothly(values: Array) -> Array:
    return np.asarray(values / np.sqrt(values * values + 1))


@functools.cache
def _get_normal_constants() -> tuple[Array, Array]:
    """Return the `coefficients` and `slopes` of one standard normal variable."""
    quantiles = ndtri(np.arange(0.5, 10_000) / 10_000)[None]
    powers = _compute_powers(_bound_smoothly(quantiles))
    coefficients = _orthonormalize_powers(powers)
    return coefficients, np.matvec(coefficients, np.matvec(powers, quantiles))


def _refit_robustly(residuals: Array, regressors: Array, is_kept: Array) -> Array:
    """Return the residuals of Huber's regression of `residuals` on the kept rows.

    Under heavy tails the error of least squares is large against the bulk of the noise, and would
    make the residuals depend on the parents.
    """
    design = np.vstack([np.ones(len(residuals)), standardize_rows(regressors)])
    for _ in range(_HUBER_ITERATIONS):
        residuals = residuals - np.median(residuals)
        threshold = max(float(np.median(np.abs(residuals))), 1e-6)
        weighted = design * (is_kept * threshold / np.maximum(np.abs(residuals), threshold))
        residuals -= np.linalg.lstsq(weighted @ design.T, weighted @ residuals)[0] @ design
    return residuals


def _compute_powers(positions: Array) -> Array:
    """Return the (k, 4, n) powers 0 to 3 of the (k, n) `positions`."""
    powers = np.empty((len(positions), 4, positions.shape[1]), np.float32)
    powers[:, 0], powers[:, 1] = 1, positions
    np.multiply(powers[:, 1], powers[:, 1], out=powers[:, 2])
    np.multiply(powers[:, 2], powers[:, 1], out=powers[:, 3])
    return powers


def _orthonormalize_powers(powers: Array) -> Array:
    """Return the (k, 3, 4) coefficients of the orthonormal polynomials of degrees 1 to 3.

    A variable with too few distinct values for a degree gets zeros there.
    """
    gram = (powers @ powers.mT).astype(float) / powers.shape[2]
    coefficients = np.tile(np.eye(4), (len(powers), 1, 1))
    for degree in range(4):
        current, lower = coefficients[:, degree], coefficients[:, :degree]
        current -= np.vecmat(np.matvec(lower, np.matvec(gram, current)), lower)
        variance = np.vecdot(current, np.matvec(gram, current))
        current *= ((variance > 1e-5) / np.sqrt(np.maximum(variance, 1e-5)))[:, None]
    return coefficients[:, 1:]


def _test_scores(
    scores: Array,
    parent_slopes: Array,
    noise_slopes: Array,
    parent_sizes: Array,
    noise_sizes: Array,
) -> tuple[Array, Array]:
    """Return each edge's p-values of linearity and of independence.

    `scores` is (edge, parent polynomial, noise polynomial), and standard normal under the null,
    except along the outer product of the slopes: the error of the fitted coefficient moves it
    there, so that direction is projected out. The sizes count the polynomials that are not zero.
    """
    parent_slopes, noise_slopes = (
        slopes / np.maximum(np.linalg.norm(slopes, axis=1, keepdims=True), 1e-300)
        for slopes in (parent_slopes, noise_slopes)
    )
    linear_parts = np.vecmat(parent_slopes, scores)
    curvature = (scores[..., 0] ** 2).sum(axis=1) - linear_parts[:, 0] ** 2
    dependence = (scores**2).sum(axis=(1, 2)) - np.vecdot(linear_parts, noise_slopes) ** 2
    return (
        _compute_chi2_pvalues(curvature, parent_sizes - 1),
        _compute_chi2_pvalues(dependence, parent_sizes * noise_sizes - 1),
    )


def _compute_chi2_pvalues(statistics: Array, degrees_of_freedom: Array) -> Array:
    pvalues = chdtrc(np.maximum(degrees_of_freedom, 1), np.maximum(statistics, 0))
    return np.where(degrees_of_freedom > 0, pvalues, 1)


def _combine_by_node(pvalues: Array, children: Array, node_count: int) -> Array:
    """Return the Bonferroni combination of the `pvalues` of the edges into each node."""
    minima = np.full(node_count, np.nan)
    np.fmin.at(minima, children, pvalues)
    return np.asarray(np.minimum(minima * np.bincount(children, minlength=node_count), 1))
