"""Least squares for families whose nodes are blocks of columns."""

import itertools
from typing import NamedTuple

import numpy as np

from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array
from .._data.blocks import NodeBlocks
from .family_score import evaluate_family, make_workspace
from .sweep import Regressions

_RIDGE = 1e-10  # keeps collinear indicators and deterministic children finite


class Family(NamedTuple):
    """The regression of the columns `responses` on `regressors`, in standard units."""

    regressors: list[int]
    responses: range
    coefficients: Array  # (regressor, response)


class BlockRegressions(NamedTuple):
    """`regressions` has the determinant as the residual variance of several columns."""

    regressions: Regressions
    families: list[Family]
    relative_rss_increase: Array  # by edge: the reciprocal of Wilks' lambda, minus 1
    parameter_counts: Array  # by edge
    is_curved: Array  # by edge


def fit_blocks(blocks: NodeBlocks, parents: Array, children: Array) -> BlockRegressions:
    """Fit the edges, which are sorted by child. A coefficient is that of the first columns."""
    p, edge_count = len(blocks.row_set), len(parents)
    indptr, is_curved = np.searchsorted(children, np.arange(p + 1)), np.zeros(edge_count, np.bool_)
    coefficients, inflation, increases = np.empty((3, edge_count))
    variances, parameter_counts, families = np.ones(p), np.empty(edge_count, np.int64), []
    work = make_workspace(blocks) if blocks.curve_status[children, parents].any() else None
    for child, (first, stop) in enumerate(itertools.pairwise(indptr.tolist())):
        raise_if_cancelled()
        if work is not None and blocks.curve_status[child, parents[first:stop]].any():
            evaluate_family(blocks, work, child, parents[first:stop])
            is_curved[first:stop] = work.is_curved[: stop - first]
        groups = [
            [
                *blocks.get_columns(parent),
                *(blocks.get_columns(parent, smooth=True) if curved else ()),
            ]
            for parent, curved in zip(
                parents[first:stop].tolist(), is_curved[first:stop], strict=True
            )
        ]
        regressors, responses = [*itertools.chain(*groups)], blocks.get_columns(child)
        columns, count = np.array([*regressors, *responses]), len(regressors)
        matrix = blocks.correlations[blocks.row_set[child]][columns[:, None], columns]
        matrix.flat[:: len(columns) + 1] += _RIDGE
        inverse = np.linalg.inv(matrix[:count, :count])
        weights = inverse @ matrix[:count, count:]
        residual = matrix[count:, count:] - matrix[count:, :count] @ weights
        residual.flat[:: len(responses) + 1] += _RIDGE
        variances[child] = np.clip(np.linalg.det(residual), 1e-300, 1)
        families.append(Family(regressors, responses, weights))
        start = 0
        for edge, group in enumerate(groups, first):
            rows = slice(start, start := start + len(group))
            explained = weights[rows].T @ np.linalg.solve(inverse[rows, rows], weights[rows])
            increases[edge] = max(np.linalg.det(residual + explained) / variances[child] - 1, 0)
            coefficients[edge], inflation[edge] = (
                weights[rows.start, 0],
                inverse[rows.start, rows.start],
            )
            parameter_counts[edge] = len(group) * len(responses)
    regressions = Regressions(parents, children, coefficients, inflation, variances)
    return BlockRegressions(regressions, families, increases, parameter_counts, is_curved)
