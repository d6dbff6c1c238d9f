"""Selection of the ordered pairs between which the score may fit a smooth curve.

A linear relation with non-normal noise looks curved in the reverse direction, where a curve would
win on the Gaussian score. So a pair is eligible only if the reverse direction is not linear with
independent noise. Unequal spread also favours reversed curves, so a curve must in addition follow
an edge of the linear search, explain more than the linear term does, or leave independent noise.
"""

import math
from typing import Any, Literal

import numpy as np
from scipy.special import chdtri

from ...runtime.parallel import raise_if_cancelled
from ...runtime.random_state import make_rng, make_rng_state
from ...runtime.types import Array
from .._data.blocks import CURVED, OPTIONAL
from .._data.constraints import read_constraints
from .._data.preprocessing import CHECK_LEVEL, PreprocessedRows
from .._data.projection import Projector
from .._data.standardized import StandardizedData
from .._data.transforms import (
    build_curve_basis,
    clip_residuals,
    compute_ranks,
    compute_rms,
    standardize_rows,
)
from .._model.fitted import FittedDAG
from .._model.penalty import compute_initial_penalty
from .order_search import UNUSED_RNG_STATE, OrderSearch

type Relations = Literal["auto", "linear", "additive"]

RELATIONS = ("auto", "linear", "additive")
MAX_CURVE_VARIABLES = 300
_MIN_ROW_COUNT = 50
_MAX_CURVES_PER_NODE = 6
_TEST_TERM_COUNT = 5


def select_curves(standardized: StandardizedData, relations: str) -> StandardizedData:
    """Return `standardized` with the smooth terms that `relations` allows."""
    p, rows = len(standardized.names), standardized.preprocessed
    is_possible = rows is not None and p <= MAX_CURVE_VARIABLES and rows.row_count >= _MIN_ROW_COUNT
    if relations == "additive" and not is_possible:
        raise ValueError(
            f"relations='additive' needs at least {_MIN_ROW_COUNT} rows, not Moments, and at most "
            f"{MAX_CURVE_VARIABLES} variables; the data has {standardized.row_count:,} and {p:,}"
        )
    if relations == "linear" or rows is None or not is_possible or p < 2:
        return standardized
    is_numeric = rows.kinds.level_counts == 0
    if relations == "additive":
        return standardized.replace_curves(np.tile(np.int8(CURVED) * is_numeric, (p, 1)))
    if not is_numeric.any() or (rows.is_normal and not _has_curved_dependence(standardized, rows)):
        return standardized
    is_eligible = _find_curved_pairs(standardized.search_data, rows)
    return (
        standardized.replace_curves(np.int8(OPTIONAL) * is_eligible)
        if is_eligible.any()
        else standardized
    )


def _has_curved_dependence(standardized: StandardizedData, rows: PreprocessedRows) -> bool:
    """Test two curves in each normal column against the others, which spares most a search."""
    values = rows.load_block(0).compute_search_values(rows.uses_scores)[0]
    values = (values / compute_rms(values)[:, None]).astype(np.float32)
    p, row_count = values.shape
    residuals, statistics = values, np.zeros((p, p), np.float32)
    if row_count > 2 * p:  # on all other columns, so that strong linear parents hide nothing
        precision = np.linalg.inv(standardized.search_data.correlation + 1e-6 * np.eye(p))
        residuals = precision.astype(np.float32) @ values
        residuals /= compute_rms(residuals)[:, None]
    for terms in (np.abs(values), values.clip(-0.7, 0.7)):  # an even and an odd function
        terms -= terms.mean(axis=1, keepdims=True)
        terms -= values * (np.vecdot(terms, values) / row_count)[:, None]
        statistics += (terms @ residuals.T / compute_rms(terms)[:, None]) ** 2 / row_count
    np.fill_diagonal(statistics, 0)
    return bool(statistics.max() > _compute_threshold(p, 2))


def _compute_threshold(p: int, term_count: int | Array) -> Array:
    return np.asarray(chdtri(term_count, CHECK_LEVEL / p**2))


def _find_curved_pairs(data: StandardizedData, rows: PreprocessedRows) -> Array:
    """Return the [child, parent] pairs whose curve improves on a linear search."""
    constraints, block = read_constraints(data), rows.load_block(0)
    penalty = compute_initial_penalty(data, constraints.count_pairs())
    search = OrderSearch(data, constraints, penalty, lambda: None)
    search.start(None)
    search.optimize(0, UNUSED_RNG_STATE)
    search.perturb(None, make_rng_state(make_rng(0)))
    fitted, layout = FittedDAG(data, search.edges), rows.layout
    columns = block.compute_search_values(rows.uses_scores, layout)[0]
    columns /= compute_rms(columns)[:, None]
    p, row_count = len(data.names), block.row_count
    is_used = (
        np.ones((p, row_count), np.bool_) if block.is_intervened is None else ~block.is_intervened
    )
    is_used &= ~block.is_excluded

    def select_rows(node: int, regressors: list[int]) -> Array:
        return np.asarray(is_used[node] & ~block.is_excluded[regressors].any(axis=0))

    def compute_residuals(node: int, regressors: list[int], terms: Any = ()) -> Array:
        """Regress `node` on `regressors` and orthonormal `terms`; excluded rows get 0."""
        is_regressor = np.zeros(p, np.bool_)
        is_regressor[regressors] = True
        linear = columns[is_regressor[layout.owners]]
        design = np.vstack([np.ones(row_count), linear, *np.multiply(terms, math.sqrt(row_count))])
        kept = select_rows(node, regressors)
        responses = columns[layout.indptr[node] : layout.indptr[node + 1]] * kept
        return clip_residuals(Projector(design * kept).compute_residuals(responses))

    def has_dependent_noise(node: int, cause: int, terms: Any = ()) -> bool:
        """Test the noise of `node`, given its parents and `cause`, against `cause`."""
        regressors = [*fitted.get_parents(node).tolist(), cause]
        pair = np.array([compute_residuals(node, regressors, terms)[0], block.values[cause]])
        return _is_dependent(pair[:, select_rows(node, regressors)])

    numeric = np.flatnonzero(rows.kinds.level_counts == 0)
    bases = np.array([_build_orthonormal_basis(block.values[node]) for node in numeric])
    residuals = np.vstack(
        [
            _orthonormalize(compute_residuals(child, fitted.get_parents(child).tolist()))
            for child in range(p)
        ]
    )
    products = (residuals @ bases.reshape(-1, row_count).T).reshape(
        len(residuals), len(numeric), -1
    )
    gains, widths = np.zeros((p, p)), np.diff(layout.indptr)
    gains[:, numeric] = np.add.reduceat((products[..., 1:] ** 2).sum(axis=2), layout.indptr[:-1])
    gains = row_count * gains - _compute_threshold(p, _TEST_TERM_COUNT * widths[:, None])
    np.fill_diagonal(gains, 0)
    is_edge, is_eligible = np.zeros((2, p, p), np.bool_)
    is_edge[fitted.children, fitted.parents] = True
    for child in range(p):
        raise_if_cancelled()
        strongest = np.argsort(-gains[child], kind="stable")[:_MAX_CURVES_PER_NODE]
        for parent in strongest[gains[child, strongest] > 0].tolist():
            is_numeric = rows.kinds.level_counts[child] == 0
            if is_numeric and not has_dependent_noise(parent, child):
                continue
            basis = bases[np.searchsorted(numeric, parent)]
            others = [node for node in fitted.get_parents(child).tolist() if node != parent]
            without, linear, curved = (
                (compute_residuals(child, others, terms) ** 2).sum()
                for terms in ((), basis[:1], basis)
            )
            is_eligible[child, parent] = (
                is_edge[child, parent]
                or linear - curved > without - linear
                or (is_numeric and not has_dependent_noise(child, parent, basis))
            )
    return is_eligible


def _is_dependent(pair: Array) -> bool:
    """Test cosines of the ranks of the two rows, which are bounded, at the level of the checks."""
    if (count := pair.shape[1]) < _MIN_ROW_COUNT:
        return False
    angles = np.pi * (compute_ranks(pair) + 1) / (2 * count)
    orders = np.arange(1, _TEST_TERM_COUNT)[:, None]
    first, second = (_orthonormalize(standardize_rows(np.cos(orders * row))) for row in angles)
    return bool(count * ((first @ second.T) ** 2).sum() > chdtri(len(orders) ** 2, CHECK_LEVEL))


def _build_orthonormal_basis(values: Array) -> Array:
    """Return the linear term and the smooth terms of `values`, orthonormal in that order."""
    terms = standardize_rows(np.vstack([values, build_curve_basis(values, _TEST_TERM_COUNT)]))
    return _orthonormalize(terms)


def _orthonormalize(terms: Array) -> Array:
    """Apply Gram-Schmidt to the rows. A row that adds nothing becomes almost zero."""
    gram = terms @ terms.T
    factor = np.linalg.cholesky(gram + 1e-6 * (1 + gram.max()) * np.eye(len(gram)))
    return np.asarray(np.linalg.inv(factor) @ terms)
