"""Columns of pandas, polars and Arrow tables."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .types import Array


def read_frame(data: Any) -> nw.DataFrame[Any] | None:
    """Return a pandas, polars or Arrow table as a Narwhals frame, or None for anything else."""
    if type(data).__module__.startswith("pyarrow") and hasattr(data, "schema"):
        return nw.from_arrow(data, backend="pyarrow")  # also a record batch or a reader of them
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def factorize_series(series: nw.Series[Any]) -> tuple[Array, list[Any]]:
    """Return each row's index into the unique values, or -1 if it is null, and those values."""
    if series.implementation.is_pandas():
        codes, uniques = series.to_native().factorize()
        return codes, uniques.tolist()
    if series.dtype in (nw.Categorical, nw.Enum):
        series = series.cast(nw.String)
    values = series.drop_nulls().unique(maintain_order=True).to_list()
    if not values:
        return np.full(len(series), -1), values
    codes = series.replace_strict(values, range(len(values)), default=-1, return_dtype=nw.Int32)
    return codes.to_numpy(), values
