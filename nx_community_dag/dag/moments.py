"""Sufficient statistics, so that rows are read once and need not fit in memory."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations_with_replacement
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike
lazy import dask

from ..runtime.labels import is_labelled, read_mapping
from ..runtime.parallel import limit_blas_threads, map_threads, split_range
from ..runtime.progress import open_progress_bar
from ..runtime.types import Array, Node
from ..runtime.validation import check_count, check_ordered, check_unique, format_items
from ._data.factors import check_levels
from ._data.readers import check_column_count
from .table import Level, Table, check_complete_numeric, read_covariate_names, read_table

_TILE = 512  # columns in one matrix product
_ROW_BLOCK_SIZE = 1 << 16  # values in a row block, which stays in the cache while it is centred


@dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """Means and cross products of a table, which the DAG functions take in place of its rows.

    Make them with `from_chunks`, `from_dask` or `from_covariance`.

    Attributes
    ----------
    names : tuple
        The columns.
    n_samples : int
    mean : array
    scatter : array
        Sums of products of the centred columns.
    tails : array
        Sums of their third and of their fourth powers, by which p-values allow for skew.
    """

    names: tuple[Node, ...]
    n_samples: int
    mean: Array
    scatter: Array
    tails: Array

    @classmethod
    def from_chunks(
        cls,
        iterable: Iterable[Any],
        *,
        covariates: Iterable[Node] | None = None,
        progress: bool | None = None,
    ) -> Moments:
        """Read a table chunk by chunk, with one chunk in memory at a time.

        Parameters
        ----------
        iterable : iterable of arrays, frames or mappings
            Such as ``pandas.read_csv(path, chunksize=100_000)``. Columns are matched by name.
        covariates : iterable, optional
            The text or categorical columns. Name them again to the function that gets the result.
        progress : bool, optional

        Examples
        --------
        >>> rows = np.random.default_rng(0).normal(size=(1000, 3))
        >>> ncd.Moments.from_chunks(np.split(rows, 4))
        <Moments: 1,000 rows, 3 columns>
        """
        if isinstance(iterable, Mapping) or (
            hasattr(iterable, "shape") and len(iterable.shape) < 3
        ):
            raise TypeError("iterable must yield tables, but it is one table; pass [table]")
        total, names = None, read_covariate_names(covariates)
        with open_progress_bar("moments", progress) as update_progress:
            for chunk in iterable:
                total = _merge_chunks(total, _compute_chunk_moments(chunk, names))
                update_progress()
        return _check_nonempty(total)

    @classmethod
    def from_dask(cls, frame_or_array: Any, *, covariates: Iterable[Node] | None = None) -> Moments:
        """Compute the moments of a Dask frame or array where its partitions are.

        Needs the extra ``dask``. `covariates` is as in `from_chunks`.
        """
        if not dask.is_dask_collection(frame_or_array):
            raise TypeError(f"from_dask takes a Dask frame or array, not {type(frame_or_array)}")
        if frame_or_array.ndim != 2:
            raise ValueError("from_dask takes a table with two dimensions")
        if hasattr(frame_or_array, "rechunk"):
            frame_or_array = frame_or_array.rechunk({1: -1})
        names = read_covariate_names(covariates)
        parts = [
            dask.delayed(_compute_chunk_moments)(part, names)
            for part in np.ravel(frame_or_array.to_delayed())
        ]
        while len(parts) > 1:
            parts = [
                dask.delayed(reduce)(_merge_chunks, parts[i : i + 8])
                for i in range(0, len(parts), 8)
            ]
        return _check_nonempty(parts[0].compute())

    @classmethod
    def from_covariance(
        cls,
        cov: ArrayLike,
        n_samples: int,
        *,
        mean: ArrayLike | None = None,
        ddof: int = 1,
        names: Iterable[Node] | None = None,
    ) -> Moments:
        """Return the moments of a covariance or correlation matrix, assuming normal columns.

        Parameters
        ----------
        cov : array or pandas frame
        n_samples : int
            The number of rows behind it.
        mean : array, mapping or Series, optional
            Zero by default.
        ddof : int
            `cov` was divided by ``n_samples - ddof``.
        names : iterable, optional
            By default a frame's columns, or 0 to p - 1. They rename the columns in order.

        Examples
        --------
        >>> moments = ncd.Moments.from_covariance([[1, 0.6], [0.6, 1]], 200, names=["x", "y"])
        >>> ncd.learn_dag(moments).number_of_edges()
        1
        """
        n = check_count("n_samples", n_samples, 2)
        matrix = np.asarray(_align_covariance(cov))
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"cov must be a square matrix, but its shape is {matrix.shape}")
        check_column_count(p := len(matrix))
        check_ordered("names", names)
        columns = tuple(getattr(cov, "columns", range(p)))
        labels = columns if names is None else tuple(names)
        if labels != columns and hasattr(cov, "columns") and set(labels) == set(columns):
            raise ValueError("names reorders the columns of cov; omit it, or reindex cov")
        means = _read_means(mean, labels, columns)
        if len(labels) != p or means.shape != (p,) or not np.isfinite(means).all():
            raise ValueError(f"names and mean must have {p} items each, and mean must be finite")
        check_unique("names", labels)
        scatter = _read_covariance(matrix.astype(float)) * (n - check_count("ddof", ddof, 0, n - 1))
        return cls(
            labels, n, means, scatter, np.array([np.zeros(p), 3 * scatter.diagonal() ** 2 / n])
        )

    def __repr__(self) -> str:
        return f"<Moments: {self.n_samples:,} rows, {len(self.names):,} columns>"


def compute_moments(table: Table) -> Moments:
    """Return the moments of a non-empty table, with an indicator column for each factor level."""
    n, p = table.rows.shape
    block_row_count = max(_ROW_BLOCK_SIZE // max(p, 1), min(8 * p, 20_000))

    def compute_chunk(chunk: slice) -> Moments:
        rows = table.rows[chunk]
        row_blocks = (
            _compute_block_moments(table.names, rows[i : i + block_row_count])
            for i in range(0, len(rows), block_row_count)
        )
        return reduce(_combine_moments, row_blocks)

    chunks = split_range(n, p, max_chunks=1 if p > _TILE else min(8, -(-n // block_row_count)))
    moments = reduce(_combine_moments, map_threads(compute_chunk, chunks))
    return _append_indicators(moments, table) if table.factors else moments


def _append_indicators(moments: Moments, table: Table) -> Moments:
    """Add the factors' levels to the numeric columns' `moments`, without dense indicators."""
    n, indicators = moments.n_samples, table.indicators
    mean = indicators.sum(axis=0) / n
    cross = np.zeros((len(mean), len(moments.mean)))
    for chunk in split_range(n, len(moments.mean) / 16, max_chunks=n):
        cross += indicators[chunk].T @ (table.rows[chunk] - moments.mean)
    level_scatter = (indicators.T @ indicators).toarray() - n * np.outer(mean, mean)
    variance = mean * (1 - mean)
    tails = n * variance * [1 - 2 * mean, 1 - 3 * variance]
    return Moments(
        moments.names + table.level_names,
        n,
        np.append(moments.mean, mean),
        np.block([[moments.scatter, cross.T], [cross, level_scatter]]),
        np.hstack([moments.tails, tails]),
    )


@np.errstate(over="ignore", invalid="ignore")  # reported by column, once the moments are used
def _compute_block_moments(names: tuple[Node, ...], rows: Array) -> Moments:
    centred = rows - rows[0]  # so that a constant column becomes exactly zero
    shift = centred.mean(axis=0)
    centred -= shift
    p = len(names)
    scatter, tails = np.empty((p, p)), np.empty((2, p))

    @np.errstate(over="ignore", invalid="ignore")
    def multiply_tiles(tiles: tuple[slice, slice]) -> None:
        left, right = tiles
        scatter[left, right] = product = centred[:, left].T @ centred[:, right]
        if left != right:
            scatter[right, left] = product.T
        else:
            squares = centred[:, left] ** 2
            tails[:, left] = [
                np.einsum("ij,ij->j", squares, x) for x in (centred[:, left], squares)
            ]

    tiles = [slice(start, start + _TILE) for start in range(0, p, _TILE)]
    map_threads(multiply_tiles, combinations_with_replacement(tiles, 2))
    return Moments(names, len(rows), rows[0] + shift, scatter, tails)


@np.errstate(over="ignore", invalid="ignore")
def _combine_moments(a: Moments, b: Moments) -> Moments:
    """Apply Chan's update: shift each part's central sums to the common mean, and add them."""
    n, difference = a.n_samples + b.n_samples, b.mean - a.mean
    tails = np.zeros_like(a.tails)
    for part, offset in ((a, -difference * b.n_samples / n), (b, difference * a.n_samples / n)):
        second, (third, fourth), count = part.scatter.diagonal(), part.tails, part.n_samples
        tails[0] += third + 3 * offset * second + count * offset**3
        tails[1] += fourth + 4 * offset * third + 6 * offset**2 * second + count * offset**4
    scatter = np.outer(difference, difference)
    scatter *= a.n_samples * b.n_samples / n
    scatter += a.scatter
    scatter += b.scatter
    return Moments(a.names, n, a.mean + difference * (b.n_samples / n), scatter, tails)


def _compute_chunk_moments(chunk: Any, covariates: Sequence[Node]) -> Moments | None:
    if isinstance(chunk, Moments):
        return chunk
    table = read_table(chunk, covariates)
    check_complete_numeric(table, "Moments")
    with limit_blas_threads():
        return compute_moments(table) if len(table.rows) else None


def _merge_chunks(a: Moments | None, b: Moments | None) -> Moments | None:
    """Combine two chunks, whose columns may be in another order and whose levels may differ."""
    if a is None or b is None:
        return a or b
    if unmatched := [name for name in set(a.names) ^ set(b.names) if not isinstance(name, Level)]:
        raise ValueError(
            f"columns {format_items(sorted(unmatched, key=str))} are not in every chunk"
        )
    names = tuple(dict.fromkeys(a.names + b.names))
    levels = [name for name in names if isinstance(name, Level)]
    for column in dict.fromkeys(level.column for level in levels):
        check_levels(column, [level.value for level in levels if level.column == column])
    return _combine_moments(_reindex_moments(a, names), _reindex_moments(b, names))


def _reindex_moments(moments: Moments, names: tuple[Node, ...]) -> Moments:
    if moments.names == names:
        return moments
    index_by_name = {name: index for index, name in enumerate(moments.names)}
    order = [index_by_name.get(name, -1) for name in names]  # an unseen level is a column of zeros
    scatter = np.pad(moments.scatter, (0, 1))[np.ix_(order, order)]
    tails = np.pad(moments.tails, ((0, 0), (0, 1)))[:, order]
    return Moments(names, moments.n_samples, np.append(moments.mean, 0)[order], scatter, tails)


def _check_nonempty(moments: Moments | None) -> Moments:
    if moments is None:
        raise ValueError("the data has no rows")
    return moments


def _align_covariance(cov: Any) -> Any:
    """Return a frame whose index contains its column names with its rows in their order."""
    if not nw.dependencies.is_pandas_dataframe(cov) or set(cov.index) != set(cov.columns):
        return cov
    return cov.loc[cov.columns] if cov.index.is_unique else cov


def _read_means(mean: Any, labels: tuple[Node, ...], columns: tuple[Node, ...]) -> Array:
    """Return `mean` in column order. A mapping or Series is keyed by `labels` or by `columns`."""
    if not is_labelled(mean):
        return np.zeros(len(labels)) if mean is None else np.array(mean, float)
    values = read_mapping("mean", mean)
    for keys in (labels, columns):
        if values.keys() == set(keys):
            return np.array([values[key] for key in keys], float)
    raise ValueError(f"mean has the keys {format_items(values)}, not {format_items(labels)}")


def _read_covariance(matrix: Array) -> Array:
    if not np.isfinite(matrix).all():
        raise ValueError("cov has NaN or infinite entries")
    std = np.sqrt(np.abs(matrix.diagonal())) + (matrix.diagonal() == 0)
    correlation = matrix / std / std[:, None]
    if not np.allclose(correlation, correlation.T, atol=1e-6):
        raise ValueError("cov is not symmetric")
    if scipy.linalg.lapack.dpotrf(correlation + 1e-6 * np.eye(len(matrix)))[1]:
        raise ValueError("cov is not positive semi-definite, so it is not a covariance matrix")
    return np.asarray((matrix + matrix.T) / 2)
