"""Frames, mappings and arrays as columns of floats or of encoded objects."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from ...runtime.series import factorize_series, read_frame
from ...runtime.types import Array, Node
from ...runtime.validation import check_unique, copy_sparse_array

MAX_COLUMNS = 20_000
_MIN_TOTALLED_ROWS = 10


class EncodedColumn(NamedTuple):
    """A column that is not of a numeric dtype."""

    codes: Array  # each row's index into values, or -1 if it is missing
    values: list[Any]
    is_categorical: bool = False  # by its dtype, so that numbers are labels too
    is_ordered: bool = False


class Columns(NamedTuple):
    names: list[Node]
    numeric: Array  # (row, numeric column)
    encoded: dict[int, EncodedColumn]  # by index into names


def read_columns(data: Any) -> Columns:
    """Read a frame, a mapping of name to column, or a dense or sparse array."""
    if nw.dependencies.is_pandas_dataframe(data):
        check_column_count(data.shape[1])
        check_unique("the column names", data.columns)
        if all(isinstance(d, np.dtype) and d.kind in "biuf" for d in set(data.dtypes)):
            return Columns(list(data.columns), data.to_numpy(np.float64), {})  # one copy at most
        return _stack_columns(dict(data.items()))
    if (frame := read_frame(data)) is not None:
        return _stack_columns({column.name: column for column in frame.iter_columns()})
    if isinstance(data, Mapping):
        return _stack_columns(_align_series(data))
    return _read_array(data)


def drop_totals_row(columns: Columns) -> Columns:
    """Return `columns` without a last row that is the sum of the others, as spreadsheets add.

    Most of its numbers must be such sums, and one must be too large for a coincidence.
    """
    names, numeric, encoded = columns
    if len(numeric) <= _MIN_TOTALLED_ROWS:
        return columns
    rows, last_row = numeric[:-1], numeric[-1]
    is_large = np.abs(last_row) > 3 * np.fmax.reduce(np.abs(rows[:_MIN_TOTALLED_ROWS]))
    if not is_large.any():  # spares most tables a pass
        return columns
    with np.errstate(invalid="ignore", over="ignore"):
        is_sum = np.isclose(last_row, rows.sum(axis=0, where=~np.isnan(rows)), 1e-3, 0)
    if not (is_sum & is_large).any() or 2 * is_sum.sum() <= np.isfinite(last_row).sum():
        return columns
    return Columns(names, rows, {i: c._replace(codes=c.codes[:-1]) for i, c in encoded.items()})


def check_column_count(column_count: int, max_columns: int = MAX_COLUMNS) -> None:
    """Raise `ValueError` if `column_count` exceeds `max_columns`."""
    if column_count > max_columns:
        raise ValueError(
            f"data has {column_count:,} columns, and the limit is {max_columns:,}. A row must be "
            "an observation and a column a variable: is the table transposed?"
        )


def _read_array(data: Any) -> Columns:
    if sp.issparse(data):
        check_column_count(data.shape[-1])
        data = copy_sparse_array("data", data).toarray()
    values = _to_array(data)
    if values.dtype.names:
        return _stack_columns({name: values[name] for name in values.dtype.names})
    if values.ndim != 2:
        raise (TypeError if values.ndim == 0 else ValueError)(
            "data must be a 2-D array, a pandas, polars or Arrow table, a mapping of name to "
            f"column, Moments or a graph with 'samples', not {type(data).__name__} of shape "
            f"{values.shape}"
        )
    if isinstance(data, Sequence) and any(map(nw.dependencies.is_pandas_series, data)):
        raise TypeError("data is a list of Series, which may be rows or columns; pass a DataFrame")
    check_column_count(values.shape[1])
    if values.dtype.kind not in "biuf":
        return _stack_columns(dict(enumerate(values.T)))
    return Columns(list(range(values.shape[1])), np.asarray(values, np.float64), {})


def _stack_columns(data: Mapping[Any, Any]) -> Columns:
    check_column_count(len(data))
    numeric, encoded, length = [], {}, None
    for index, (name, column) in enumerate(data.items()):
        try:
            values = _read_column(column)
        except TypeError as error:
            raise TypeError(f"column {name!r} must contain numbers or labels: {error}") from None
        if isinstance(values, EncodedColumn):
            encoded[index], values = values, values.codes
        else:
            numeric.append(values)
        length = len(values) if length is None and values.ndim == 1 else length
        if values.shape != (length,):
            raise ValueError(
                f"column {name!r} has shape {values.shape}, but columns must be one-dimensional "
                "and equally long"
            )
    block = np.array(numeric, np.float64).reshape(len(numeric), length or 0).T
    return Columns(list(data), block, encoded)


def _read_column(column: Any) -> Array | EncodedColumn:
    if hasattr(column, "factorize"):
        return _read_pandas_column(column)
    series = nw.from_native(column, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series):
        values = _to_array(column)
        is_numeric = values.dtype.kind in "biuf" or values.ndim != 1
        return values if is_numeric else _encode_objects(list(values))
    if series.dtype.is_numeric() or series.dtype == nw.Boolean:
        return np.asarray(series.cast(nw.Float64).to_numpy())
    if series.dtype == nw.Enum or nw.is_ordered_categorical(series):
        encoded = _encode_objects(series.to_list(), series.cat.get_categories().to_list())
        return encoded._replace(is_categorical=True, is_ordered=True)
    return EncodedColumn(*factorize_series(series), series.dtype == nw.Categorical)


def _read_pandas_column(column: Any) -> Array | EncodedColumn:
    if column.dtype.name == "category":
        categorical = getattr(column, "array", column)
        return EncodedColumn(
            categorical.codes, categorical.categories.tolist(), True, bool(categorical.ordered)
        )
    if column.dtype.kind in "biuf":
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    codes, values = getattr(column, "array", column).factorize()
    return EncodedColumn(codes, values.tolist())


def _encode_objects(cells: list[Any], categories: Sequence[Any] = ()) -> EncodedColumn:
    index = {value: code for code, value in enumerate(dict.fromkeys([*categories, *cells]))}
    return EncodedColumn(np.fromiter(map(index.__getitem__, cells), np.intp), list(index))


def _align_series(data: Mapping[Node, Any]) -> Mapping[Node, Any]:
    """Return `data` with its pandas Series in the row order of the first."""
    series = {name: s for name, s in data.items() if nw.dependencies.is_pandas_series(s)}
    if not series:
        return data
    first_name, first = next(iter(series.items()))
    for name, column in series.items():
        if column.index.equals(first.index):
            continue
        has_same_labels = column.index.symmetric_difference(first.index).empty
        is_permutation = has_same_labels and column.index.is_unique and first.index.is_unique
        if len(series) < len(data) or not is_permutation:
            raise ValueError(
                f"the Series {name!r} and {first_name!r} in data have different indexes, so their "
                "rows cannot be matched; pass pandas.DataFrame(data)"
            )
        series[name] = column.reindex(first.index)
    return {**data, **series}


def _to_array(values: Any) -> Array:
    if np.ma.isMaskedArray(values):
        return np.where(np.ma.getmaskarray(values), np.nan, values.data)
    array = np.asarray(values)
    # NumPy converts numbers and NaN beside text to text.
    return np.asarray(values, object) if array.dtype.kind in "US" else array
