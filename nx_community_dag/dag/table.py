"""The user's rows, checked and stored as floats and factor codes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
import scipy.sparse as sp

from ..runtime.types import Array, Node
from ..runtime.validation import format_items
from ._data.factors import Factor, convert_column
from ._data.readers import drop_totals_row, read_columns

_MIN_OBSERVED_COUNT = 3
MISSING_LEVEL = "(missing)"
_IDENTIFIER_NAME = re.compile(r"(Unnamed: 0)?|(?i:(.*[\W_])?id|index|row)|.*[a-z](Id|ID)")


@dataclass(frozen=True)
class Level:
    """The name of the indicator column for one value of a text or categorical covariate."""

    column: Node
    value: str


@dataclass(frozen=True, eq=False)
class Table(Mapping[Node, Array]):
    """Numeric columns and factors, one row an observation. It maps names to numeric columns.

    A categorical variable is a numeric column of codes. `factors` are the categorical covariates.
    """

    names: tuple[Node, ...]  # of the numeric columns
    rows: Array  # NaN where a value is missing and not yet imputed
    factors: dict[Node, Factor] = field(default_factory=dict)
    levels: dict[Node, tuple[str, ...]] = field(default_factory=dict)  # of categorical variables
    nominal: frozenset[Node] = frozenset()  # those with more than two levels and no order
    is_missing: Array | None = None  # (row, column), with a last column for any of the factors
    node_attributes: dict[Node, dict[str, Any]] = field(default_factory=dict)
    environment: Node | None = None  # the factor of the experimental conditions
    intervened: dict[Node, list[int]] = field(default_factory=dict)  # its codes, by target
    resampled: bool = False  # then columns may coincide without being an input error

    def take(self, rows: Array) -> Table:
        """Return the table of the indices in `rows`."""
        factors = {name: f._replace(codes=f.codes[rows]) for name, f in self.factors.items()}
        is_missing = None if self.is_missing is None else self.is_missing[rows]
        return replace(
            self, rows=self.rows[rows], factors=factors, is_missing=is_missing, resampled=True
        )

    @cached_property
    def index_by_name(self) -> dict[Node, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def level_names(self) -> tuple[Level, ...]:
        """The names of the columns of `indicators`."""
        return tuple(Level(name, level) for name, f in self.factors.items() for level in f.levels)

    @cached_property
    def indicators(self) -> sp.csr_array:
        """The sparse one-hot encoding of all factors."""
        blocks = [sp.eye_array(len(f.levels), format="csr")[f.codes] for f in self.factors.values()]
        return sp.hstack([sp.csr_array((len(self.rows), 0)), *blocks], format="csr")

    def build_design(self, columns: Sequence[int]) -> sp.csr_array:
        """Return the ascending `columns` of ``[rows, indicators]`` as a sparse matrix."""
        numeric = [index for index in columns if index < len(self.names)]
        levels = [index - len(self.names) for index in columns[len(numeric) :]]
        blocks = [sp.csr_array(self.rows[:, numeric]), self.indicators[:, levels]]
        return sp.hstack(blocks, format="csr")

    def __getitem__(self, name: Node) -> Array:
        return self.rows[:, self.index_by_name[name]]

    def __iter__(self) -> Iterator[Node]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def read_covariate_names(covariates: Iterable[Node] | None) -> tuple[Node, ...]:
    """Return `covariates` as a tuple. It may also be a single name."""
    if covariates is None:
        return ()
    if isinstance(covariates, str) or not isinstance(covariates, Iterable):
        return (covariates,)
    return tuple(dict.fromkeys(covariates))


def read_table(data: Any, covariates: Sequence[Node] = (), keep_empty_rows: bool = False) -> Table:
    """Read any `data` that has rows. Text and categorical `covariates` become factors."""
    if isinstance(data, Table):
        return data
    attributes: dict[Node, dict[str, Any]] = {}
    if isinstance(data, nx.Graph):
        if missing := [node for node, values in data.nodes.items() if "samples" not in values]:
            raise ValueError(
                f"data is a graph, but nodes {format_items(missing)} have no 'samples'"
            )
        attributes = {node: dict(values) for node, values in data.nodes.items()}
        data = {node: values.pop("samples") for node, values in attributes.items()}
    names, rows, encoded = drop_totals_row(read_columns(data))
    names = [name.item() if isinstance(name, np.generic) else name for name in names]
    check_covariates(covariates, names)
    table = Table(tuple(names), rows, node_attributes=attributes)
    if encoded:
        numeric = iter(rows.T)
        columns = {
            name: convert_column(name, encoded[index], name in covariates)
            if index in encoded
            else next(numeric)
            for index, name in enumerate(names)
        }
        table = _assemble_columns(table, columns, covariates)
    if not np.isfinite(table.rows).all() or any(
        (f.codes < 0).any() for f in table.factors.values()
    ):
        table = _mark_missing_values(table, keep_empty_rows)
    _check_identifiers(table, covariates)
    _check_not_covariance(table.rows)
    return table


def check_complete_numeric(table: Table, purpose: str) -> None:
    """Raise `ValueError` if `table` has missing values, categorical variables or interventions."""
    if table.levels:
        raise ValueError(
            f"{purpose} needs numeric variables, but columns {format_items(table.levels)} are "
            "categorical. Name them in covariates= if they mark batches, or pass the rows to "
            "learn_dag, which takes categorical variables"
        )
    if table.intervened:
        raise ValueError(f"{purpose} does not model interventions; use learn_dag")
    if table.is_missing is not None:
        incomplete = [table.names[i] for i in np.flatnonzero(table.is_missing[:, :-1].any(axis=0))]
        incomplete += [name for name, f in table.factors.items() if MISSING_LEVEL in f.levels]
        raise ValueError(
            f"{purpose} needs complete rows, but columns {format_items(incomplete)} have missing "
            "values. Pass the rows to learn_dag, which accepts missing values"
        )


def check_covariates(covariates: Sequence[Node], names: Iterable[Node]) -> None:
    """Raise `ValueError` unless each of `covariates` is a column."""
    columns = dict.fromkeys(name.column if isinstance(name, Level) else name for name in names)
    if unknown := [name for name in covariates if name not in columns]:
        raise ValueError(
            f"covariates contains {format_items(unknown)}, but the columns are "
            f"{format_items(columns)}"
        )


def _assemble_columns(
    table: Table, columns: dict[Node, Array | Factor], covariates: Sequence[Node]
) -> Table:
    numeric, factors, levels, nominal = {}, {}, {}, set()
    for name, column in columns.items():
        if not isinstance(column, Factor):
            numeric[name] = column
        elif name in covariates:
            factors[name] = column
        else:
            numeric[name] = np.where(column.codes < 0, np.nan, column.codes)
            levels[name] = column.levels
            if len(column.levels) > 2 and not column.is_ordered:
                nominal.add(name)
    rows = np.array(list(numeric.values())).reshape(len(numeric), len(table.rows)).T
    return Table(
        tuple(numeric), rows, factors, levels, frozenset(nominal), None, table.node_attributes
    )


def _mark_missing_values(table: Table, keep_empty_rows: bool) -> Table:
    """Drop empty rows and the empty columns of trailing separators, and record the other NaN."""
    if infinite := [table.names[i] for i in np.flatnonzero(np.isinf(table.rows).any(axis=0))]:
        raise ValueError(
            f"columns {format_items(infinite)} have infinite values; replace them by NaN if they "
            "are missing"
        )
    is_missing = np.isnan(table.rows)
    is_unnamed = [re.fullmatch(r"Unnamed: \d+|(_duplicated_\d+)?", str(n)) for n in table.names]
    is_padding = is_missing.all(axis=0) & np.array(is_unnamed, np.bool_)
    lacks_level = np.array([f.codes < 0 for f in table.factors.values()], np.bool_)
    lacks_level = lacks_level.reshape(len(table.factors), len(is_missing))
    is_nonempty = ~(is_missing.all(axis=1) & lacks_level.all(axis=0)) | keep_empty_rows
    names = tuple(name for name, drop in zip(table.names, is_padding, strict=True) if not drop)
    rows = table.rows
    if is_padding.any() or not is_nonempty.all():
        kept = np.ix_(is_nonempty, ~is_padding)
        rows, is_missing = rows[kept], is_missing[kept]
    observed_counts = np.count_nonzero(~is_missing, axis=0)
    is_sparse = observed_counts < min(_MIN_OBSERVED_COUNT, len(rows))
    if sparse := [names[index] for index in np.flatnonzero(is_sparse)]:
        raise ValueError(
            f"columns {format_items(sparse)} have fewer than {_MIN_OBSERVED_COUNT} values that are "
            "not missing; drop them"
        )
    factors = {name: _add_missing_level(f, is_nonempty) for name, f in table.factors.items()}
    mask = np.column_stack([is_missing, lacks_level.any(axis=0)[is_nonempty]])
    return replace(
        table, names=names, rows=rows, factors=factors, is_missing=mask if mask.any() else None
    )


def _add_missing_level(factor: Factor, rows: Array) -> Factor:
    codes = factor.codes[rows]
    if (codes >= 0).all():
        return factor._replace(codes=codes)
    return Factor(np.where(codes < 0, len(factor.levels), codes), (*factor.levels, MISSING_LEVEL))


def _check_identifiers(table: Table, covariates: Sequence[Node]) -> None:
    for name in table.names:
        if isinstance(name, str) and _IDENTIFIER_NAME.fullmatch(name) and name not in covariates:
            column = table[name]
            if (column == np.round(column)).all() and len(np.unique(column)) == len(column):
                raise ValueError(
                    f"column {name!r} looks like row numbers or an identifier; drop it, read the "
                    "file with index_col=, or rename it if it is a variable"
                )


def _check_not_covariance(block: Array) -> None:
    is_square = block.shape[0] == block.shape[1] > 3
    if is_square and (block.diagonal() > 0).all() and np.allclose(block, block.T, 1e-6, 0):
        raise ValueError(
            "data is square and symmetric, like a covariance or correlation matrix and unlike rows "
            "of observations; pass Moments.from_covariance(matrix, n_samples)"
        )
