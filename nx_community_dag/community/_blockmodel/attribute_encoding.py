"""Numeric, categorical and count columns as one table of counts."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ...runtime.parallel import raise_if_cancelled
from ...runtime.types import Array
from .attributes import AttributeTable

_MIN_TAG_COUNT = 16  # with fewer sparse columns, a node's total is data and not just its length
_MAX_BINS = 16


def encode_attributes(parts: list[Any]) -> AttributeTable | None:
    """Return the table of sparse matrices, float matrices and integer arrays of categories.

    Columns that are mostly zero are tags. Each other column is a variable, with a count column for
    each category or bin. Returns None if no column can distinguish nodes.
    """
    variables = [(part, False) for part in parts if part.ndim == 1]
    tag_parts, dense_columns = [], []
    for matrix in (part for part in parts if part.ndim == 2):
        if sp.issparse(matrix) and matrix.shape[1] > matrix.nnz:  # drop the empty columns
            used, indices = np.unique(matrix.indices, return_inverse=True)
            matrix = sp.csr_array(
                (matrix.data, indices, matrix.indptr), (matrix.shape[0], len(used))
            )
        sparse_part, dense_part = _split_by_density(matrix)
        tag_parts += [(matrix, *sparse_part)]
        dense_columns += list(dense_part.T)
    if sum(len(columns) for _, columns, _ in tag_parts) < _MIN_TAG_COUNT:
        for matrix, columns, _ in tag_parts:
            dense_columns += list(_to_dense(matrix[:, columns]).T)
        tag_parts = []
    variables += [(_bin_values(column), True) for column in dense_columns]
    tables: list[tuple[sp.csr_array, Array | None]]
    tables = [_encode_tags(sp.hstack([t for *_, t in tag_parts], "csr"))] if tag_parts else []
    tables += [_encode_variable(codes, ordered) for codes, ordered in variables]
    tables = [table for table in tables if table[0].shape[1] > 1]
    if not tables:
        return None
    widths = [counts.shape[1] for counts, _ in tables]
    groups = np.arange(len(tables), dtype=np.int32).repeat(widths)
    is_tag = np.repeat([positions is None for _, positions in tables], widths)
    positions = np.concatenate(
        [np.full(counts.shape[1], np.nan) if p is None else p for counts, p in tables]
    )
    counts = sp.hstack([counts for counts, _ in tables], "csr") if tables[1:] else tables[0][0]
    return AttributeTable(sp.csr_array(counts), groups, is_tag, positions)


def _to_dense(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix)


def _split_by_density(matrix: Any) -> tuple[tuple[Array, sp.csr_array], Array]:
    """Return the indices and the non-zero values of the mostly zero columns, and the others."""
    if sp.issparse(matrix):
        is_nonzero, is_missing = matrix.data != 0, np.isnan(matrix.data)
        nonzero_counts, missing_counts = (
            np.bincount(matrix.indices[mask], minlength=matrix.shape[1])
            for mask in (is_nonzero & ~is_missing, is_missing)
        )
    else:
        missing_counts = np.isnan(matrix).sum(axis=0)
        nonzero_counts = np.count_nonzero(matrix, axis=0) - missing_counts
    is_dense = 2 * nonzero_counts > matrix.shape[0] - missing_counts
    columns = np.flatnonzero(~is_dense & (nonzero_counts > 0))
    tags = sp.csr_array(matrix[:, columns])
    tags.data[np.isnan(tags.data)] = 0
    tags.eliminate_zeros()
    return (columns, tags), _to_dense(matrix[:, np.flatnonzero(is_dense)])


def _encode_tags(tags: sp.csr_array) -> tuple[sp.csr_array, None]:
    """Return compressed counts with the variance of a Poisson count, whatever their unit."""
    if (tags.data < 0).any():
        tags = sp.csr_array(sp.hstack([tags.maximum(0), (-tags).maximum(0)], "csr"))
        tags.eliminate_zeros()
    tags = tags[:, np.flatnonzero(np.bincount(tags.indices, minlength=tags.shape[1]) > 1)]
    if tags.nnz and np.ptp(tags.data):
        values = np.logaddexp(0, np.log(tags.data) - np.log(np.median(tags.data)))
        tags.data = np.maximum(values * (values.sum() / (values @ values)), 1e-6)
    else:
        tags.data = np.ones(tags.nnz)
    return tags, None


def _encode_variable(codes: Array, ordered: bool) -> tuple[sp.csr_array, Array]:
    """Return the indicators of the values, and their standardised ranks if they are `ordered`."""
    raise_if_cancelled()
    frequencies = np.bincount(codes + 1, minlength=1)
    frequencies[0] = 0  # missing
    is_used = frequencies > 1
    is_present = is_used[codes + 1]
    columns = (np.cumsum(is_used) - 1)[codes[is_present] + 1]
    indptr = np.concatenate([[0], np.cumsum(is_present)])
    counts = sp.csr_array((np.ones(len(columns)), columns, indptr), (len(codes), is_used.sum()))
    if not ordered or is_used.sum() < 2:
        return counts, np.full(is_used.sum(), np.nan)
    ranks = np.flatnonzero(is_used)
    return counts, (ranks - ranks[columns].mean()) / ranks[columns].std()


def _bin_values(column: Array) -> Array:
    """Return each value's bin, or -1 for NaN. The bin count is the cube root of the values."""
    is_present, codes = ~np.isnan(column), np.full(len(column), -1)
    values, inverse, counts = np.unique(column[is_present], return_inverse=True, return_counts=True)
    bin_count = int(np.clip(len(inverse) ** (1 / 3), 2, _MAX_BINS))
    bins = np.arange(len(values))
    if len(values) > bin_count:
        bins = ((np.cumsum(counts) - counts / 2) / len(inverse) * bin_count).astype(np.int64)
    codes[is_present] = bins[inverse]
    return codes
